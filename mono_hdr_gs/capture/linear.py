"""Linear EXR and Radiance pictures, which training sees as an exact sRGB camera's bracket."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from panorama_hdr.camera.exposure import MID_GREY_CODE
from panorama_hdr.camera.response import linear_to_srgb, srgb_to_linear
from panorama_hdr.errors import InputError
from panorama_hdr.files.hdr import read_hdr
from panorama_hdr.photometry.luminance import EFFICACY, luminance_cd_m2

BRACKET_STEP_STOPS, MAX_DARKER_SHOTS = 4, 4
_MID_GREY = float(srgb_to_linear(MID_GREY_CODE))
_ENCODE = np.rint(255 * linear_to_srgb(np.arange(65536) / 65535)).astype(np.uint8)


@dataclass(frozen=True)
class LinearSummary:
    width: int
    height: int
    absolute: bool
    median_cd_m2: float
    peak_cd_m2: float

    def darker_shots(self, mid_grey_cd_m2: float) -> int:
        """How many steps down it takes until the peak no longer clips."""
        stops = math.log2(max(self.peak_cd_m2 * _MID_GREY / mid_grey_cd_m2 / 0.95, 1))
        return min(math.ceil(stops / BRACKET_STEP_STOPS), MAX_DARKER_SHOTS)


def summarise(path: Path) -> LinearSummary:
    image = read_hdr(path)
    luminance = luminance_cd_m2(image.radiance[::4, ::4])
    lit = luminance[luminance > 0]  # renders often have a black background
    peak = EFFICACY * float(cv2.blur(image.radiance, (3, 3)).max())  # a firefly is not worth a darker shot
    height, width = image.radiance.shape[:2]
    return LinearSummary(width, height, image.absolute, float(np.median(lit)) if len(lit) else 0.0, peak)


def shared_mid_grey_cd_m2(folder: Path, summaries: Sequence[LinearSummary]) -> float:
    if len({summary.absolute for summary in summaries}) > 1:
        raise InputError(f"{folder}: some pictures state an absolute scale and others do not")
    if not (medians := [summary.median_cd_m2 for summary in summaries if summary.median_cd_m2]):
        raise InputError(f"{folder}: every picture is black")
    return float(np.median(medians))


def exposed(radiance: NDArray[np.float32], mid_grey_cd_m2: float) -> NDArray[np.uint8]:
    levels = np.clip(radiance * np.float32(65535 * EFFICACY * _MID_GREY / mid_grey_cd_m2) + 0.5, 0, 65535)
    return _ENCODE[levels.astype(np.uint16)]
