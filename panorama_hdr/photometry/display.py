"""From scene light to the light of an HDR display. 1 is reference white, where an ordinary picture clips."""

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

REFERENCE_WHITE_NITS = 203.0  # ITU-R BT.2408
PQ_PEAK_NITS = 10_000.0


def brightest_channel(rgb: NDArray[np.float32]) -> NDArray[np.float32]:
    red, green, blue = cv2.split(rgb)
    return np.maximum(np.maximum(red, green), blue, dtype=np.float32)


def roll_off(rgb: NDArray[np.float32], peak: float) -> NDArray[np.float32]:
    """`rgb` [H, W, 3], unchanged up to half of `peak`, then approaching it without a kink or a change of hue.

    >>> roll_off(np.float32([[[1, 2, 0], [4, 2, 0], [1e9, 0, 0]]]), peak=4).round(3).tolist()
    [[[1.0, 2.0, 0.0], [3.0, 1.5, 0.0], [4.0, 0.0, 0.0]]]
    """
    knee_share = (peak / 2) / np.maximum(brightest_channel(rgb), peak / 2)
    return np.asarray(rgb * cv2.merge([knee_share * (2 - knee_share)] * 3), np.float32)


def pq_signal(nits: ArrayLike) -> NDArray[np.float64]:
    """The inverse EOTF of SMPTE ST 2084, from 0 to 1.

    >>> pq_signal([100, 203, 1000, 10_000]).round(3).tolist()
    [0.508, 0.581, 0.752, 1.0]
    """
    power = (np.asarray(nits, np.float64) / PQ_PEAK_NITS) ** (2610 / 16384)
    return ((3424 + 77216 * power) / (4096 + 76544 * power)) ** (2523 / 32)
