"""A view's pixels, from its photo or linear picture, and which of them to ignore."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from mono_hdr_gs.capture.folders import LINEAR_SUFFIXES
from mono_hdr_gs.capture.linear import exposed
from panorama_hdr.errors import InputError
from panorama_hdr.files.hdr import read_hdr
from panorama_hdr.files.photos import read_photo_with_alpha, upright
from panorama_hdr.photometry.luminance import EFFICACY


@dataclass(frozen=True)
class PhotoPixels:
    values: NDArray  # [H, W, 3] uint8 sRGB codes, or float32 radiance
    ignored: NDArray[np.uint8]  # [H, W] 255 where masked or transparent

    def codes(self, mid_grey_cd_m2: float | None) -> NDArray[np.uint8]:
        """A linear picture is exposed for that mid grey, or else for its own median."""
        if self.values.dtype == np.uint8:
            return self.values
        return exposed(self.values, mid_grey_cd_m2 or EFFICACY * max(float(np.median(self.values[::8, ::8])), 1e-9))


def is_linear(name: Path | str) -> bool:
    return Path(name).suffix.lower() in LINEAR_SUFFIXES


def read_pixels(path: Path, mask: Path | None = None, orientation: int = 1) -> PhotoPixels:
    """On the stored grid, unless an EXIF `orientation` is given to apply."""
    if is_linear(path):
        image = read_hdr(path)
        shares = [plane for plane in (image.coverage, image.alpha) if plane is not None and plane.any()]
        values, shown = image.radiance, 255 * np.min(shares, axis=0) if shares else None
    else:
        values, shown = read_photo_with_alpha(path)
    ignored = np.zeros(values.shape[:2], np.uint8) if shown is None else np.uint8(255) * (shown < 128)
    values, ignored = upright(values, orientation), upright(ignored, orientation)
    return PhotoPixels(values, ignored if mask is None else ignored | _masked(mask, *ignored.shape))


def _masked(path: Path, height: int, width: int) -> NDArray[np.uint8]:
    colours, alpha = read_photo_with_alpha(path)
    mask = colours.max(axis=2) if alpha is None or alpha.all() else alpha
    if abs(mask.shape[1] * height - mask.shape[0] * width) > sum(mask.shape) + height + width:
        raise InputError(f"{path}: the mask is {mask.shape[1]}x{mask.shape[0]}, but its photo is {width}x{height}")
    masked = np.uint8(255) * (mask <= mask.max() // 2)  # masks are saved as 0 and 1, 0 and 255, or lossy JPEG
    return np.asarray(cv2.resize(masked, (width, height), interpolation=cv2.INTER_NEAREST_EXACT), np.uint8)
