"""How much light reaches a surface from the scene as photographed, and from each source."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mono_hdr_gs.recovery.emitters import Emitters, lobes
from mono_hdr_gs.recovery.ray_kernel import SolidGrid
from mono_hdr_gs.recovery.sightings import Array
from mono_hdr_gs.recovery.surfaces import CUBE, Surfaces

_RAYS = 256
_CLEARANCE = 1.5 * CUBE  # rays ignore what lies this close to the surface that they leave or reach
_MIN_COSINE = 0.03
_BATCH = 128


@dataclass(frozen=True)
class Irradiance:
    """Over π, so that a matte surface's radiance is its albedo times this."""

    photographed: Array  # [R, 3]
    per_lobe: Array  # [R, K, 2] for each unit of a source's luminance above the reference clip level
    unshadowed: Array  # [R, K, 2] the same if nothing were in the way
    enclosure: Array  # [R] the share of the hemisphere in which there is a surface


def gather(surfaces: Surfaces, emitters: Emitters, points: Array, normals: Array, up: Array) -> Irradiance:
    solid = SolidGrid.of(surfaces.solid_points, CUBE)
    opaque = SolidGrid.of(surfaces.solid_points[surfaces.shading], CUBE)
    spans = [slice(start, start + _BATCH) for start in range(0, len(points), _BATCH)]
    hits = np.concatenate([_hemisphere_hits(solid, points[span], normals[span]) for span in spans])
    found = (hits >= 0).sum(1)
    # Rays that meet nothing went where no photo looked, and count as the mean of the others.
    photographed = np.vstack([surfaces.solid_radiance, np.zeros(3)])[hits].sum(1) + surfaces.solid_radiance.mean(0)
    factors = np.concatenate([_form_factors(opaque, emitters, points[span], normals[span], up) for span in spans])
    return Irradiance(photographed / (found + 1)[:, None], factors[..., :2], factors[..., 2:], found / _RAYS)


def _hemisphere_hits(grid: SolidGrid, points: Array, normals: Array) -> NDArray[np.int32]:
    """Rays spread by the golden angle over the unit disc and lifted onto the hemisphere, so weighted by cosine."""
    radii, angles = np.sqrt((np.arange(_RAYS) + 0.5) / _RAYS), np.arange(_RAYS) * np.pi * (3 - 5**0.5)
    local = np.column_stack([radii * np.cos(angles), radii * np.sin(angles), np.sqrt(1 - radii**2)])
    across = np.cross(normals, np.random.default_rng(0).normal(size=normals.shape))
    across /= np.linalg.norm(across, axis=1, keepdims=True)
    directions = local @ np.stack([across, np.cross(normals, across), normals], 1)
    starts = np.broadcast_to(_CLEARANCE / local[:, 2], directions.shape[:2])
    return grid.first_hits(points, directions, starts, np.full(starts.shape, np.inf))


def _form_factors(grid: SolidGrid, emitters: Emitters, points: Array, normals: Array, up: Array) -> Array:
    offsets = emitters.points - points[:, None]
    distances = np.sqrt(np.einsum("rpi,rpi->rp", offsets, offsets)) + 1e-9
    directions = offsets / distances[..., None]
    cosines = np.einsum("rpi,ri->rp", directions, normals).clip(min=0)
    mounted = emitters.mounted[emitters.sources]
    strengths = lobes(-directions, emitters.axes[emitters.sources], mounted, up)
    ends = distances - _CLEARANCE / np.where(mounted, strengths[..., 0].clip(min=_MIN_COSINE), 0.5)
    starts = np.where(cosines > 0, _CLEARANCE / cosines.clip(min=_MIN_COSINE), np.inf)
    lit = grid.first_hits(points, directions, starts, ends) < 0
    # A disc's form factor, which stays below 1 however near the patch is.
    factors = strengths * emitters.areas * cosines[..., None] / (np.pi * distances[..., None] ** 2 + emitters.areas)
    return np.eye(len(emitters))[:, emitters.sources] @ np.dstack([factors * lit[..., None], factors])
