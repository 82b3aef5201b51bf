"""Remove path-tracing noise from shading with an edge-avoiding à-trous filter guided by variance."""

import cv2
import numba
import numpy as np

from tools.rooms.meshes import unit

STRIDES = (1, 2, 4, 8, 16, 24)
SHADING_SIGMAS = 4.5  # differences within this many standard errors count as noise
PLANE_TOLERANCE_M = 0.015
NORMAL_SHARPNESS = 24.0


def smooth_shading(halves: np.ndarray, normals: np.ndarray, points_m: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Filter the mean of two independent estimates (2, height, width, 3), among the pixels that are `valid`."""
    shading = halves.mean(axis=0).astype(np.float32)
    variance = (np.square((halves[0] - halves[1]).mean(axis=-1)) / 4).astype(np.float32)
    # Now and then both halves err alike, and only the pixel's neighbours give it away.
    variance = np.maximum(variance, np.square((shading - cv2.medianBlur(shading, 3)).mean(axis=-1)) / 4)
    variance = np.maximum(variance, cv2.GaussianBlur(variance, (0, 0), 2.5))
    normals, points_m = unit(normals).astype(np.float32), points_m.astype(np.float32)
    for stride in STRIDES:
        shading, variance = _filter(shading, variance, normals, points_m, valid, stride, False)
    # Pixels on creases and thin parts found no like neighbours and are still noisy. Let those borrow from any.
    return _filter(shading, variance, normals, points_m, valid, 1, True)[0]


@numba.njit(fastmath=True, cache=True)
def _filter(
    shading: np.ndarray,
    variance: np.ndarray,
    normals: np.ndarray,
    points_m: np.ndarray,
    valid: np.ndarray,
    stride: int,
    borrow: bool,
) -> tuple[np.ndarray, np.ndarray]:
    height, width = variance.shape
    taps = np.array([1.0, 4.0, 6.0, 4.0, 1.0])
    result, result_variance = shading.copy(), variance.copy()
    colour = np.zeros(3)
    for y, x in np.ndindex(height, width):
        if not valid[y, x]:
            continue
        colour[:] = 0
        weights = spread = 0.0
        for i, j in np.ndindex(5, 5):
            v, u = y + (i - 2) * stride, x + (j - 2) * stride
            if not (0 <= v < height and 0 <= u < width and valid[v, u]):
                continue
            bend = off_plane_m = step = 0.0
            for c in range(3):
                bend += (normals[y, x, c] - normals[v, u, c]) ** 2 / 2
                off_plane_m += normals[y, x, c] * (points_m[v, u, c] - points_m[y, x, c])
                step += (shading[v, u, c] - shading[y, x, c]) / 3
            mismatch = NORMAL_SHARPNESS * bend + abs(off_plane_m) / PLANE_TOLERANCE_M
            if borrow:
                penalty = min(mismatch, 1.5) + step**2 / (SHADING_SIGMAS**2 * variance[y, x] + 1e-12)
            else:  # both variances count: were bright, noisy pixels shunned by dark ones, light would be lost
                penalty = mismatch + step**2 / (SHADING_SIGMAS**2 * (variance[y, x] + variance[v, u]) + 1e-12)
            weight = taps[i] * taps[j] * np.exp(-min(penalty, 30.0))
            weights += weight
            spread += weight**2 * variance[v, u]
            for c in range(3):
                colour[c] += weight * shading[v, u, c]
        for c in range(3):
            result[y, x, c] = colour[c] / weights
        result_variance[y, x] = spread / weights**2
    return result, result_variance
