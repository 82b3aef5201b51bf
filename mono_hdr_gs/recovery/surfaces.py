"""The room as light transport needs it: flat patches that receive light, and solid cubes that block and return it."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from mono_hdr_gs.recovery.cubes import Cubes
from mono_hdr_gs.recovery.planes import NO_PLANE, TOLERANCE, Planes, find_planes
from mono_hdr_gs.recovery.sightings import Array, Sighting
from panorama_hdr.photometry.luminance import REC709

CUBE = 0.03  # in typical depths, like every length here
REACH = 5.0  # from the middle of the cameras; anything further is distant

_PATCH = 0.05
_FULL_SUPPORT = 2  # photos that cover a patch; stray depths cover little of theirs
_MAX_RECEIVERS = 2500
_MAX_CELLS = 250_000
_MAX_DEPTH_STEP = 0.08  # between neighbouring cells
_SHELL = 0.08
_SAME_DEPTH = 1.07
_SHADING_SUPPORT = 1.0


@dataclass(frozen=True)
class Receivers:
    points: Array  # [R, 3]
    normals: Array  # [R, 3]
    planes: NDArray[np.int64]  # [R]
    radiance: Array  # [R, 3]
    roughness: Array  # [R] the deviation of log luminance within the patch


@dataclass(frozen=True)
class Surfaces:
    planes: Planes
    receivers: Receivers
    solid_points: Array  # [S, 3], one in each solid cube
    solid_radiance: Array  # [S, 3], no more than the reference clip level
    shading: NDArray[np.bool_]  # [S] which of them cast shadows


@dataclass(frozen=True)
class _Cells:
    points: Array  # [N, 3]
    normals: Array  # [N, 3]
    radiance: Array  # [N, 3]
    clipped: Array  # [N]
    areas: Array  # [N]
    smooth: NDArray[np.bool_]  # [N] near, and not on an edge, where blended depths hang in the air


def find_surfaces(sightings: list[Sighting], up: Array) -> Surfaces:
    stride = 1 + sum(sighting.depths.size for sighting in sightings) // _MAX_CELLS
    by_view = [_cells(sighting, stride) for sighting in sightings]
    cells = _Cells(*map(np.concatenate, zip(*(vars(view).values() for view in by_view), strict=True)))
    coarse = Cubes.around(cells.points, _PATCH)
    support = np.minimum(coarse.total(cells.areas * cells.smooth) / _PATCH**2, _FULL_SUPPORT)
    normals = _unit(coarse.mean(cells.normals))
    planes = find_planes(coarse.mean(cells.points), normals, support**2 + 1e-12, up)

    # Depth on bare walls is rough and rounds off the corners, so all that is near the room's shell is put on it.
    exits = [_exits(planes, s.camera.position, view.points) for s, view in zip(sightings, by_view, strict=True)]
    on_shell, shell_planes, heights = map(np.concatenate, zip(*exits, strict=True))
    inner = heights > _SHELL
    inner_planes = planes.nearest(cells.points, _unit(normals[coarse.members] + cells.normals))
    on_plane = np.where(inner, inner_planes, np.where(heights > -_SHELL, shell_planes, NO_PLANE))
    points = np.where(inner[:, None], planes.flatten(cells.points, inner_planes), on_shell).clip(-REACH, REACH)

    real = ~inner | cells.smooth & ~_seen_through(sightings, coarse.mean(cells.points))[coarse.members]
    solid, flat = Cubes.around(points[real], CUBE), real & (on_plane != NO_PLANE)
    solid_points = solid.mean(points[real])
    shading = (planes.clearance(solid_points) > _SHELL) & (solid.mean(cells.clipped[real]) < 0.2)
    return Surfaces(
        planes,
        _receivers(planes, points[flat], on_plane[flat], cells.radiance[flat], cells.clipped[flat]),
        solid_points,
        solid.mean(np.minimum(cells.radiance[real], 1)),
        shading & (solid.total(cells.areas[real]) > _SHADING_SUPPORT * CUBE**2),
    )


def _cells(sighting: Sighting, stride: int) -> _Cells:
    points = sighting.camera.position + sighting.rays * sighting.depths[..., None]
    blurred = cv2.GaussianBlur(points, (0, 0), 1.5)
    normals = _unit(np.cross(np.gradient(blurred, axis=0), np.gradient(blurred, axis=1)))
    smooth = (np.hypot(*np.gradient(np.log(sighting.depths))) < _MAX_DEPTH_STEP) & (np.abs(points).max(-1) < REACH)
    areas = stride * sighting.depths**2 / np.prod(sighting.camera.focal_px)
    parts: tuple[NDArray, ...] = points, normals, sighting.radiance, sighting.clipped, areas, smooth
    return _Cells(*(part[sighting.inside][::stride] for part in parts))


def _exits(planes: Planes, origin: Array, points: Array) -> tuple[Array, NDArray[np.int64], Array]:
    """Where the ray through each point leaves the room, by which plane, and how far above that plane the point is."""
    reach, exits = planes.exits(origin, points - origin)
    heights = np.where(reach < np.inf, (points * planes.normals[exits]).sum(1) - planes.offsets[exits], np.inf)
    return origin + (points - origin) * np.where(reach < np.inf, reach, 1)[:, None], exits, heights


def _seen_through(sightings: list[Sighting], points: Array) -> NDArray[np.bool_]:
    """Whether more photos show a surface behind each point than at it."""
    votes = np.zeros(len(points))
    for sighting in sightings:
        votes += 2 * sighting.looks_at(points, 1 / _SAME_DEPTH)[0] - 1.0 * sighting.looks_at(points, _SAME_DEPTH)[0]
    return votes >= 0


def _receivers(
    planes: Planes, points: Array, on_plane: NDArray[np.int64], radiance: Array, clipped: Array
) -> Receivers:
    patches = Cubes.around(points, _PATCH, on_plane)
    middles, levels = patches.mean(points), np.log(radiance @ REC709)
    roughness = np.sqrt(np.maximum(patches.mean(levels**2) - patches.mean(levels) ** 2, 0))
    usable = (patches.total(np.ones(len(points))) >= 3) & (patches.mean(clipped) < 0.01)
    usable &= planes.clearance(middles, patches.kinds) > TOLERANCE
    chosen = np.sort(np.random.default_rng(0).permutation(np.flatnonzero(usable))[:_MAX_RECEIVERS])
    kinds = patches.kinds[chosen]
    return Receivers(
        middles[chosen], planes.normals_of(kinds), kinds, patches.mean(radiance)[chosen], roughness[chosen]
    )


def _unit(vectors: Array) -> Array:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-30)
