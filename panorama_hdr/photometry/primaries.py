"""Changes of RGB primaries that leave luminance alone."""

import numpy as np

Primaries = tuple[float, ...]  # CIE 1931 (x, y) of red, green, blue and white: eight numbers

REC709_PRIMARIES: Primaries = (0.64, 0.33, 0.30, 0.60, 0.15, 0.06, 0.3127, 0.3290)
RADIANCE_PRIMARIES: Primaries = (0.64, 0.33, 0.29, 0.60, 0.15, 0.06, 1 / 3, 1 / 3)
REC2020_PRIMARIES: Primaries = (0.708, 0.292, 0.170, 0.797, 0.131, 0.046, 0.3127, 0.3290)
ACESCG_PRIMARIES: Primaries = (0.713, 0.293, 0.165, 0.830, 0.128, 0.044, 0.32168, 0.33767)  # AP1
XYZ_PRIMARIES: Primaries = (1.0, 0.0, 0.0, 1.0, 0.0, 0.0, 1 / 3, 1 / 3)

_BRADFORD = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])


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
    """Float32 `rgb` [..., 3] in other primaries. White is adapted in X and Z only, which keeps Y.

    >>> convert_primaries(np.ones(3, np.float32), REC709_PRIMARIES, RADIANCE_PRIMARIES).round(5).tolist()
    [1.0, 1.0, 1.0]
    """
    if np.allclose(source, target, rtol=0, atol=1e-4):
        return rgb
    return rgb @ np.linalg.solve(_to_adapted_xyz(target), _to_adapted_xyz(source)).T.astype(np.float32)


def _to_adapted_xyz(primaries: Primaries) -> np.ndarray:
    """To XYZ in which white is (1, 1, 1). ACES tools adapt by Bradford's matrix, so there X and Z follow it."""
    matrix = rgb_to_xyz(primaries)
    if np.allclose(primaries[6:], ACESCG_PRIMARIES[6:], rtol=0, atol=1e-4):
        gains = (_BRADFORD @ rgb_to_xyz(REC709_PRIMARIES).sum(1)) / (_BRADFORD @ matrix.sum(1))
        matrix[::2] = np.linalg.solve(_BRADFORD, gains[:, None] * _BRADFORD @ matrix)[::2]
    return matrix / matrix.sum(axis=1, keepdims=True)
