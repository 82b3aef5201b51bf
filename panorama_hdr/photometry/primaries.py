"""Changes of RGB primaries that leave luminance alone."""

import numpy as np

Primaries = tuple[float, ...]  # CIE 1931 (x, y) of red, green, blue and white: eight numbers

REC709_PRIMARIES: Primaries = (0.64, 0.33, 0.30, 0.60, 0.15, 0.06, 0.3127, 0.3290)
RADIANCE_PRIMARIES: Primaries = (0.64, 0.33, 0.29, 0.60, 0.15, 0.06, 1 / 3, 1 / 3)
XYZ_PRIMARIES: Primaries = (1.0, 0.0, 0.0, 1.0, 0.0, 0.0, 1 / 3, 1 / 3)


def rgb_to_xyz(primaries: Primaries) -> np.ndarray:
    """The normalised primary matrix [3, 3] of SMPTE RP 177. Its middle row weighs luminance.

    Raises ValueError unless white lies inside the triangle of the three primaries.

    >>> rgb_to_xyz(RADIANCE_PRIMARIES)[1].round(3).tolist()
    [0.265, 0.67, 0.065]
    """
    x, y = np.reshape(primaries, (4, 2)).T
    if not (np.abs(primaries) < 10).all() or y[3] < 0.01:
        raise ValueError("chromaticities out of range")
    xyz = np.stack([x, y, 1 - x - y])
    amounts = np.linalg.solve(xyz[:, :3], xyz[:, 3] / y[3])
    if not ((amounts > 0).all() and (xyz[:, 3] > 0).all()):
        raise ValueError("white lies outside the primaries")
    return xyz[:, :3] * amounts


def convert_primaries(rgb: np.ndarray, source: Primaries, target: Primaries) -> np.ndarray:
    """Float32 `rgb` [..., 3] in other primaries. White is adapted by scaling X and Z, which keeps Y.

    >>> convert_primaries(np.ones(3, np.float32), REC709_PRIMARIES, RADIANCE_PRIMARIES).round(5).tolist()
    [1.0, 1.0, 1.0]
    """
    if np.allclose(source, target, rtol=0, atol=1e-4):
        return rgb
    from_source, from_target = (m / m.sum(axis=1, keepdims=True) for m in map(rgb_to_xyz, (source, target)))
    return rgb @ np.linalg.solve(from_target, from_source).T.astype(np.float32)
