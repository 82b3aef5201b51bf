"""Finding the sky in a photo. Stereo cannot place a blank one, and left near, it would hang over the street."""

import cv2
import numpy as np
from numpy.typing import NDArray

_DAYLIGHT_CD_M2 = 400  # at mid grey; rooms are photographed at a tenth of this
_MAX_STEP_CODES = 7
_BLUE_CODES, _BRIGHT_CODE, _GREY_CODES = 35, 190, 10
_TOP_SHARE, _MAX_SHARE_BELOW = 0.08, 0.03
_MIN_SHARE, _MAX_LANDMARKS_PER_PIXEL = 0.01, 5e-4


def sky_mask(
    picture: NDArray[np.uint8], rises: NDArray, landmarks: NDArray, mid_grey_cd_m2: float | None
) -> NDArray[np.bool_]:
    """Smooth regions of an RGB `picture` that reach its top, keep above the horizon and hold hardly any landmarks.

    They must be blue or, at a daylight exposure, white. `rises` [H, W] is each ray's height at depth 1, and the rows
    of `landmarks` start with a pixel's x and y.
    """
    if mid_grey_cd_m2 and mid_grey_cd_m2 < _DAYLIGHT_CD_M2:
        return np.zeros(rises.shape, bool)
    soft = cv2.GaussianBlur(picture, (0, 0), 1)
    red, green, blue = np.moveaxis(soft.astype(int), -1, 0)
    coloured = (blue > red + _BLUE_CODES) & (blue >= green) & (green > red)
    white = (green > _BRIGHT_CODE) & (blue > red - _GREY_CODES) & bool(mid_grey_cd_m2)
    smooth = cv2.morphologyEx(soft[..., 2], cv2.MORPH_GRADIENT, np.ones((3, 3))) <= _MAX_STEP_CODES
    count, regions = cv2.connectedComponents(((coloured | white) & smooth).view(np.uint8))
    sizes = np.bincount(regions.ravel(), minlength=count)
    points = np.bincount(regions[landmarks[:, 1].astype(int), landmarks[:, 0].astype(int)], minlength=count)
    below = np.bincount(regions[rises < 0], minlength=count)
    sky = np.isin(np.arange(count), regions[rises > rises.max() - _TOP_SHARE * np.ptp(rises)])
    sky &= (sizes > _MIN_SHARE * regions.size) & (below < _MAX_SHARE_BELOW * sizes)
    sky &= points < 2 + _MAX_LANDMARKS_PER_PIXEL * sizes
    return sky[regions] & (regions > 0)
