"""The patches of a panorama or fisheye that are far brighter than the rest."""

from dataclasses import dataclass

import cv2
import numpy as np

from panorama_hdr.photometry.reprojection import Grid

_CONTRAST = 5  # times the mean luminance of the rest
_JOINING_DEG = 2.0  # parts this close, like the panes of a window, are one source
_MIN_SHARE = 0.005


@dataclass(frozen=True)
class BrightSource:
    """
    Attributes:
        direction: The unit vector to the middle of its light, in the image's frame.
        solid_angle_sr: Its size.
        luminance: Its mean, in cd/m² if the image is absolute.
        share: Its part of all the light that arrives, from every direction in the image.
        lux_share: Its part of the illuminance on the chosen surface.
        coverage: How much of its light lies where the image was observed.
    """

    direction: tuple[float, ...]
    solid_angle_sr: float
    luminance: float
    share: float
    lux_share: float
    coverage: float


def find_bright_sources(
    luminance: np.ndarray, coverage: np.ndarray | None, grid: Grid, normal: np.ndarray, most: int
) -> list[BrightSource]:
    """The `most` that give the most light, greatest first, in `luminance` [H, W] with no negative values."""
    x, y = grid.pixels()
    solid_angles, directions = grid.solid_angles(x, y) * grid.shows(x, y), grid.directions(x, y)
    flux = luminance * solid_angles
    lux = flux * np.maximum(np.tensordot(normal.astype(np.float32), directions, 1), 0)
    total_flux, total_lux = float(flux.sum(dtype=np.float64)), float(lux.sum(dtype=np.float64))
    if not total_flux:
        return []
    observed = solid_angles if coverage is None or not coverage.any() else solid_angles * coverage
    threshold = float(luminance.max())
    for _ in range(4):  # capping at the last round's threshold keeps a sun from hiding the lamps
        threshold = _CONTRAST * float((np.minimum(luminance, threshold) * observed).sum() / max(observed.sum(), 1e-30))
    bright = (luminance > threshold) & (flux > 0)
    labels = _patches(bright, grid)[bright]

    def totals(values: np.ndarray) -> np.ndarray:
        return np.bincount(labels, values[bright])

    fluxes, sizes, luxes = totals(flux), totals(solid_angles), totals(lux)
    seen = fluxes if coverage is None else totals(flux * coverage)
    middles = np.stack([totals(flux * along) for along in directions], 1)
    return [
        BrightSource(
            tuple((middles[index] / max(np.linalg.norm(middles[index]), 1e-300)).tolist()),
            float(sizes[index]),
            float(fluxes[index] / sizes[index]),
            float(fluxes[index] / total_flux),
            float(luxes[index] / total_lux) if total_lux else 0.0,
            float(seen[index] / fluxes[index]),
        )
        for index in np.argsort(-fluxes)[:most]
        if fluxes[index] >= _MIN_SHARE * total_flux
    ]


def _patches(bright: np.ndarray, grid: Grid) -> np.ndarray:
    """A label [H, W] for each patch. In a panorama they join across the seam and over the poles."""
    reach = min(round(np.radians(_JOINING_DEG) / 2 / grid.pitch), grid.width // 2)
    margin = 0 if grid.fisheye else reach
    mask = cv2.copyMakeBorder(bright.view(np.uint8), 0, 0, margin, margin, cv2.BORDER_WRAP)
    mask = cv2.dilate(mask, np.ones((2 * reach + 1,) * 2, np.uint8))[:, margin : margin + grid.width]
    if grid.fisheye:
        return cv2.connectedComponents(mask)[1]
    mask[[0, -1]] = mask[[0, -1]].max(1, keepdims=True)
    count, labels = cv2.connectedComponents(mask)
    joined = np.arange(count)
    for left, right in set(zip(labels[:, 0].tolist(), labels[:, -1].tolist(), strict=True)):
        if left and right:
            joined[joined == joined[right]] = joined[left]
    return joined[np.asarray(labels, np.int32)]
