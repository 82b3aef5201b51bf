"""From linear Rec.709 radiance to luminance."""

import numpy as np

EFFICACY = 179.0  # lm/W: Radiance's luminous efficacy, so the cd/m² of a pixel of (1, 1, 1)
REC709 = np.array([0.2126, 0.7152, 0.0722])  # luminance weights of ITU-R BT.709


def luminance_cd_m2(radiance: np.ndarray) -> np.ndarray:
    """Luminance [...] of linear Rec.709 `radiance` [..., 3] in Radiance units.

    >>> luminance_cd_m2(np.array([[1, 1, 1], [0, 1, 0]])).round(2).tolist()
    [179.0, 128.02]
    """
    return radiance @ (EFFICACY * REC709)
