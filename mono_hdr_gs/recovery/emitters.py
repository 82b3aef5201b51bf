"""Light sources in 3D, from the cells of all the photos that are brighter than the reference clip level.

A photo gives a source's projected area from one side. How it shines in other directions is not known, so each source
has two lobes, either of which explains the photos, and light transport weighs them.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from mono_hdr_gs.recovery.cubes import Cubes
from mono_hdr_gs.recovery.planes import NO_PLANE, Planes
from mono_hdr_gs.recovery.sightings import Array, Sighting
from mono_hdr_gs.recovery.surfaces import REACH
from mono_hdr_gs.scene.sources import NO_SOURCE
from panorama_hdr.photometry.luminance import REC709

MAX_SOURCES = 40

_PATCH, _MAX_PATCHES = 0.035, 1200
_DARKER = 1.3  # a clip level this much higher makes a photo a darker one
_BRIGHT = 1.05  # reference clip levels
_DEPTH_SLACK = 1.3
_MIN_AGREEMENT = 0.35  # the share of the photos facing a source in which it clips; a glint moves between them
_MIN_LOBE = 0.15  # bounds the area of a lobe that the photos saw only from its side
_OVERHEAD_PRIORITY = 20  # a downlight matters more than a sun patch of many times its size
_UPRIGHT = 0.5  # sine


@dataclass(frozen=True)
class Emitters:
    """P patches, grouped into K sources."""

    points: Array  # [P, 3]
    sources: NDArray[np.int64]  # [P]
    areas: Array  # [P, 2] under each lobe
    axes: Array  # [K, 3] the way each source faces
    mounted: NDArray[np.bool_]  # [K] whether it lies in a wall, floor or ceiling
    measured: NDArray[np.bool_]  # [K] whether darker photos recorded it without clipping
    floors: Array  # [K] its luminance if measured, or else the least that it can be
    rims: Array  # [K] the luminance just outside it, as a share of the clip level
    labels: list[NDArray[np.int64]]  # for each sighting [h, w], the source in each cell or `NO_SOURCE`

    def __len__(self) -> int:
        return len(self.axes)


def lobes(directions: Array, axes: Array, mounted: NDArray[np.bool_], up: Array) -> Array:
    """Relative intensity [..., 2] along unit `directions` [..., P, 3] that leave P patches.

    The first lobe is a matte panel. The second is even in all directions, except that in a wall it is a window
    on the sky, which shines only downward.
    """
    panel = np.maximum((directions * axes).sum(-1), 0)
    skylight = panel * np.clip(0.7 - 3 * directions @ up, 0, 2)
    return np.stack([panel, np.where(mounted & (np.abs(axes @ up) < _UPRIGHT), skylight, 1)], -1)


def find_emitters(sightings: list[Sighting], planes: Planes, up: Array) -> Emitters:
    masks = [_bright_cells(sighting) for sighting in sightings]
    cells = np.concatenate([_describe(s, mask, planes) for s, mask in zip(sightings, masks, strict=True)])
    points, areas, luminance, clipped, rims = cells[:, :3], *cells[:, 3:].T
    views = np.repeat(np.arange(len(masks)), [mask.sum() for mask in masks])
    measured = (clipped == 0) | _seen_unclipped(sightings, points, views)

    side = _PATCH
    while len(patches := Cubes.around(points, side, measured.astype(np.int64))) > _MAX_PATCHES:
        side *= 1.2
    centres = patches.mean(points, areas)
    seen = np.stack([sighting.looks_at(centres, _DEPTH_SLACK)[0] for sighting in sightings])
    seen[views, patches.members] = True
    shown = patches.total(areas) / seen.sum(0)
    shown_in = np.zeros(seen.shape, bool)
    shown_in[views, patches.members] = True
    clusters = patches.clusters(shown_in.sum(0) >= _MIN_AGREEMENT * seen.sum(0))
    eyes = np.array([sighting.camera.position for sighting in sightings])
    heights = (points - eyes[views]) @ up
    sources = _rank(clusters, shown, seen, shown_in, patches.kinds > 0, patches.mean(heights) > 0)

    count, kept = sources.max(initial=NO_SOURCE) + 1, sources != NO_SOURCE
    by_cell = sources[patches.members]
    whole = Cubes(np.arange(count + 1), by_cell - NO_SOURCE)
    sizes = np.sqrt(np.bincount(sources[kept], shown[kept], count))
    source_planes = planes.mounts(whole.mean(points, areas)[1:], sizes)
    mounted, above_eyes = source_planes != NO_PLANE, whole.mean(heights, areas)[1:] > 0
    axes = np.where(mounted[:, None], planes.normals_of(source_planes), np.outer(np.where(above_eyes, -1, 1), up))

    toward = eyes[:, None] - centres[kept]
    toward /= np.maximum(np.linalg.norm(toward, axis=-1, keepdims=True), 1e-9)
    strengths = lobes(toward, axes[sources[kept]], mounted[sources[kept]], up)
    strengths = (strengths * seen[:, kept, None]).sum(0) / seen[:, kept].sum(0)[:, None]
    # Light per photo over area per photo: a cell on a source's edge has only part of its luminance.
    recorded = _per_photo(whole, views, areas * (luminance - 1) * (clipped == 0)) / _per_photo(whole, views, areas)
    is_measured = whole.mean(measured)[1:] > 0.5
    labels = [np.full(mask.shape, NO_SOURCE) for mask in masks]
    for view, (label, mask) in enumerate(zip(labels, masks, strict=True)):
        label[mask] = by_cell[views == view]
    return Emitters(
        points=centres[kept],
        sources=sources[kept],
        areas=shown[kept, None] / np.maximum(strengths, _MIN_LOBE),
        axes=axes,
        mounted=mounted,
        measured=is_measured,
        floors=np.where(is_measured, 1 + recorded, whole.mean(luminance, areas)[1:]),
        rims=whole.mean(rims, areas * (rims > 0))[1:],
        labels=labels,
    )


def _per_photo(sources: Cubes, views: NDArray[np.int64], values: Array) -> Array:
    """Each source's total of `values` in a photo that shows it well."""
    totals = np.zeros((len(sources), views.max(initial=0) + 1))
    np.add.at(totals, (sources.members, views), values)
    return (np.square(totals).sum(1) / np.maximum(totals.sum(1), 1e-30))[1:]


def _bright_cells(sighting: Sighting) -> NDArray[np.bool_]:
    return sighting.inside & (
        (sighting.clipped > 0) | (sighting.radiance @ REC709 > _BRIGHT * sighting.peak / sighting.clip_level)
    )


def _describe(sighting: Sighting, mask: NDArray[np.bool_], planes: Planes) -> Array:
    """[N, 7] for the cells in `mask`: position, projected area, luminance, clipped share and rim."""
    origin, rays, clipped = sighting.camera.position, sighting.rays[mask], sighting.clipped[mask]
    lengths = np.linalg.norm(rays, axis=1)
    depths = np.minimum.reduce([planes.exits(origin, rays)[0], sighting.glow_depths[mask], REACH / lengths])
    areas = np.where(clipped > 0, clipped, 1) * depths**2 / (lengths * np.prod(sighting.camera.focal_px))
    photographed = sighting.radiance @ REC709
    luminance = np.where(clipped > 0, np.maximum(sighting.glow[mask], sighting.clip_level), photographed[mask])
    clear = (sighting.clipped == 0).astype(np.float64)
    rims = cv2.blur(photographed * clear, (3, 3)) / np.maximum(cv2.blur(clear, (3, 3)), 0.01) / sighting.peak
    return np.column_stack([origin + rays * depths[:, None], areas, luminance, clipped, rims[mask].round(6)])


def _seen_unclipped(sightings: list[Sighting], points: Array, views: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Whether most of the darkest photos of each point, if darker than its own, show it clear of clipping."""
    own_levels = np.array([sighting.clip_level for sighting in sightings])[views]
    votes = np.zeros(len(points))
    for sighting in sightings:
        if len(brighter := np.flatnonzero(own_levels * _DARKER < sighting.clip_level)):
            seen, cells = sighting.looks_at(points[brighter], _DEPTH_SLACK)
            near_clipping = cv2.dilate(sighting.clipped, np.ones((3, 3)))[cells] > 0
            votes[brighter] += seen * np.where(near_clipping, -1, 1) * sighting.clip_level**2
    return votes > 0


def _rank(
    clusters: NDArray[np.int64],
    shown: Array,
    seen: NDArray,
    shown_in: NDArray,
    measured: NDArray[np.bool_],
    overhead: NDArray[np.bool_],
) -> NDArray[np.int64]:
    """Numbers the clusters that the photos agree on, largest first. `seen` and `shown_in` are [views, patches].

    Clipped clusters beyond the limit join one of two more sources: those overhead, and the rest.
    """
    groups = Cubes(*np.unique(clusters, return_inverse=True))
    facing, showing = (groups.mean(flags.T, shown) for flags in (seen, shown_in))
    clipped, high = groups.mean(measured) == 0, groups.mean(overhead) > 0.5
    agreed = (showing > 0).sum(1) >= np.maximum(_MIN_AGREEMENT * (facing > 0.5).sum(1), 1 + clipped)
    order = np.argsort(-groups.total(shown) * np.where(high, _OVERHEAD_PRIORITY, 1), stable=True)
    order = order[agreed[order]]
    numbers = np.full(len(groups), NO_SOURCE)
    numbers[order] = np.where(clipped[order], MAX_SOURCES - 1 - high[order], NO_SOURCE)
    numbers[order[: MAX_SOURCES - 2]] = np.arange(len(order))[: MAX_SOURCES - 2]
    return np.unique(np.append(numbers, NO_SOURCE), return_inverse=True)[1][groups.members] + NO_SOURCE
