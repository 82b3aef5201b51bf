"""Camera response curves: encoded pixel values in 0..1 against linear light, 1 being the clip level."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def srgb_to_linear(encoded: ArrayLike) -> NDArray[np.floating]:
    """The sRGB decoding of IEC 61966-2-1.

    >>> round(float(srgb_to_linear(118 / 255)), 3)
    0.181
    """
    code = np.asarray(encoded)
    return np.where(code <= 0.04045, code / 12.92, ((np.maximum(code, 0.04045) + 0.055) / 1.055) ** 2.4)


def linear_to_srgb(linear: ArrayLike) -> NDArray[np.floating]:
    """The sRGB encoding of IEC 61966-2-1.

    >>> round(float(linear_to_srgb(0.18)) * 255)
    118
    """
    light = np.asarray(linear)
    return np.where(light <= 0.0031308, 12.92 * light, 1.055 * np.maximum(light, 0.0031308) ** (1 / 2.4) - 0.055)
