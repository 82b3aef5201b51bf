"""The hemisphere integral E = ∫ L·max(0, n·ω) dω, over an image that is constant within each pixel.

Images are lat-long unless a `Fisheye` is given. Normals are in the frame of `sphere` and may have any length.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from panorama_hdr.errors import InputError
from panorama_hdr.photometry.luminance import luminance_cd_m2
from panorama_hdr.photometry.sphere import Fisheye, latlong_vector_areas

Normal = Sequence[float] | np.ndarray

_MIN_CELLS = 256  # along each side: only cells cut by the surface's horizon are inexact, so they are kept small
_CELLS_PER_BAND = 2**17  # bounds the working memory at any image size


def unit_normal(normal: Normal, name: str = "the normal") -> np.ndarray:
    """`normal` [3] at length 1. Raises InputError if it has no direction."""
    vector = np.asarray(normal, dtype=np.float64)
    if vector.shape != (3,) or not np.isfinite(vector).all() or not vector.any():
        raise InputError(f"{name} must be three finite numbers, not all zero; got {vector.tolist()}")
    vector = vector / np.abs(vector).max()  # so that the squares neither overflow nor vanish
    return vector / np.linalg.norm(vector)


def cosine_weights(height: int, width: int, normal: Normal, fisheye: Fisheye | None = None) -> np.ndarray:
    """Cosine-weighted solid angle [H, W] of each pixel, in steradians. A whole hemisphere sums to π."""
    weights = np.empty((height, width))
    for rows, band in _weight_bands(height, width, normal, fisheye):
        weights[rows] = band
    return weights


def illuminance_lux(radiance: np.ndarray, normal: Normal, fisheye: Fisheye | None = None) -> float:
    """Illuminance on a surface facing `normal`, from `radiance` [H, W, 3] in Radiance units.

    Negative luminance, which lossy codecs leave beside bright sources, counts as darkness.
    By Lambert's cosine law, a uniform sky of luminance L gives πL:

    >>> round(illuminance_lux(np.ones((4, 8, 3)), (0, 1, 0)) / 179, 6)
    3.141593
    """
    height, width = radiance.shape[:2]
    bands = _weight_bands(height, width, normal, fisheye)
    return float(sum((band * np.maximum(luminance_cd_m2(radiance[rows]), 0)).sum() for rows, band in bands))


def covered_fraction(coverage: np.ndarray, normal: Normal, fisheye: Fisheye | None = None) -> float:
    """The share of the cosine-weighted hemisphere that an image saw, given each pixel's `coverage` [H, W] in 0..1."""
    height, width = coverage.shape
    bands = _weight_bands(height, width, normal, fisheye)
    return min(1.0, float(sum((band * coverage[rows]).sum() for rows, band in bands)) / np.pi)


def _weight_bands(
    height: int, width: int, normal: Normal, fisheye: Fisheye | None
) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield slices of rows with their weights, each pixel being summed over `down` × `across` cells."""
    unit = unit_normal(normal)
    vector_areas = fisheye.vector_areas if fisheye else latlong_vector_areas
    down, across = math.ceil(_MIN_CELLS / height), math.ceil(_MIN_CELLS / width)
    down += height * down % 2  # puts a cell edge on the equator, which makes ±y exact
    step = max(1, _CELLS_PER_BAND // (width * across * down))
    for start in range(0, height, step):
        stop = min(start + step, height)
        cells = vector_areas(height * down, width * across, range(start * down, stop * down)) @ unit
        yield slice(start, stop), np.maximum(cells, 0).reshape(-1, down, width, across).sum(axis=(1, 3))
