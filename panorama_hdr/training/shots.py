"""Random single shots of HDR panoramas."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from panorama_hdr.photometry.luminance import REC709
from panorama_hdr.progress import Progress, Reporter
from panorama_hdr.training.cameras import Camera, random_camera
from panorama_hdr.training.panoramas import TYPICAL_MEDIAN_CD_M2, Entry, TruthCache


@dataclass(frozen=True)
class Shot:
    """
    Attributes:
        sensor: The true light [H, 2H, 3], where 1 is the clip level.
        codes: The uint8 photo.
        mid_grey_cd_m2: What the photo's EXIF would imply.
    """

    sensor: np.ndarray
    codes: np.ndarray
    camera: Camera
    mid_grey_cd_m2: float


def plausible_median_cd_m2(environment: str, rng: Generator, spread_stops: float) -> float:
    """A level for a panorama in relative units."""
    typical = TYPICAL_MEDIAN_CD_M2.get(environment) or rng.choice(list(TYPICAL_MEDIAN_CD_M2.values()))
    return typical * 2 ** rng.normal(0, spread_stops)


class Studio:
    """Photographs panoramas from several folders. Each folder gives an equal share of the shots."""

    def __init__(self, folders: Sequence[Sequence[Entry]]) -> None:
        self.folders, self.cache = folders, TruthCache()

    def load(self, report: Reporter) -> None:
        paths = [entry.path for entries in self.folders for entry in entries]
        for done, path in enumerate(paths, 1):
            self.cache.read(path)
            report(Progress("Reading", done, len(paths)))

    def scene(self, rng: Generator, small: bool = False) -> tuple[np.ndarray, Camera, float]:
        """The light on the sensor, where 1 clips; the camera; and the luminance of mid grey.

        A `small` scene has 256 rows, which takes a quarter of the time.
        """
        entries = self.folders[int(rng.integers(len(self.folders)))]
        entry = entries[int(rng.integers(len(entries)))]
        truth, camera = self.cache.read(entry.path), random_camera(rng)
        radiance = cv2.resize(truth.radiance, (512, 256), interpolation=cv2.INTER_AREA) if small else truth.radiance
        # One relative panorama in ten gets any level at all: there are streets at night and sunlit rooms.
        environment, spread_stops = (entry.environment, 1.5) if rng.random() < 0.9 else ("", 4)
        median_cd_m2 = truth.median_cd_m2 or plausible_median_cd_m2(environment, rng, spread_stops)
        median_over_mid_grey = 2 ** float(np.clip(rng.normal(-0.4, 1.7), -4, 3))
        colours = _colour_change(rng, radiance) * median_over_mid_grey / camera.curve[-1]
        return cv2.max(cv2.transform(radiance, colours), (0, 0, 0, 0)), camera, median_cd_m2 / median_over_mid_grey

    def shoot(self, rng: Generator, small: bool = False, any_contrast: bool = False) -> Shot:
        """`any_contrast` bends the scene's tones, so that the lineariser cannot know a curve by knowing the scene."""
        sensor, camera, mid_grey_cd_m2 = self.scene(rng, small)
        if any_contrast:
            pivot = float(camera.curve[-1])
            sensor = cv2.pow(sensor * pivot, rng.uniform(0.85, 1.15)) / pivot
        return Shot(sensor, camera.photograph(sensor, rng), camera, mid_grey_cd_m2)


def _colour_change(rng: Generator, radiance: np.ndarray) -> np.ndarray:
    """A matrix for white balance, part of the way to a grey world, and for saturation."""
    cast = np.log(np.minimum(radiance[8::16, 8::16], 4).mean(axis=(0, 1)) + 0.01)
    gains = np.exp(rng.normal(0, 0.07) * np.array([1, 0, -1.3]) + rng.normal(0, 0.02, 3) - rng.uniform(0, 0.4) * cast)
    saturation = math.exp(rng.normal(0, 0.1))
    return (gains / (gains @ REC709))[:, None] * (saturation * np.eye(3) + (1 - saturation) * REC709)
