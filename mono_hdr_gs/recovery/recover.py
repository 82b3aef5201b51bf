"""From a trained scene and its photos to a scene whose clipped sources have their true brightness."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from mono_hdr_gs.capture.pixels import OUTSIDE, Planes
from mono_hdr_gs.lighting.coverage import MASKED, draw_depth_maps
from mono_hdr_gs.raster.interface import Pinhole
from mono_hdr_gs.recovery.beams import shape_beams
from mono_hdr_gs.recovery.emitters import Emitters, find_emitters
from mono_hdr_gs.recovery.network_prior import network_excess
from mono_hdr_gs.recovery.prior import expect
from mono_hdr_gs.recovery.refit import fit_overflow, is_short
from mono_hdr_gs.recovery.sightings import Array, Sighting, sight, source_pixels, typical_depth
from mono_hdr_gs.recovery.solve import estimate_sources
from mono_hdr_gs.recovery.surfaces import Surfaces, find_surfaces
from mono_hdr_gs.recovery.targets import Target, make_target
from mono_hdr_gs.recovery.transport import gather
from mono_hdr_gs.scene.run import Run
from mono_hdr_gs.scene.sources import NO_SOURCE, Sources
from mono_hdr_gs.training.trainer import Pictures

_MIN_CLIPPED_SHARE = 2e-5  # of all the pixels
_MIN_ADDED_SHARE = 0.005  # of the light in the photos
_MIN_RECEIVERS, _MIN_ENCLOSURE = 50, 0.65
_SHARE_OF_STEPS, _MAX_STEPS, _MAX_PIXEL_STEPS, _MAX_TARGETS = 0.12, 600, 250e6, 60


def recover_light(run: Run, photos: Pictures, level: int, report: Callable[[int, int], None]) -> Run:
    """`level` is that of the largest photos. `report` is called with the steps done and the steps in all."""
    unlabelled = torch.full_like(run.gaussians.means[0], NO_SOURCE, dtype=torch.int64)
    run = replace(run, sources=Sources(unlabelled, np.zeros((0, 0))), depth_maps=_unmasked_depths(run, photos))
    shots = [(view, photos.cameras[view][level], partial(photos.read, view, level)) for view in run.survey.depth_views]
    if np.mean([source_pixels(read()).mean() for _, _, read in shots]) < _MIN_CLIPPED_SHARE:
        return run
    pixels = np.mean([camera.width * camera.height for _, camera, _ in shots])
    steps = 1 + round(min(_SHARE_OF_STEPS * run.steps, _MAX_STEPS, max(_MAX_PIXEL_STEPS / pixels, 2 * _MAX_TARGETS)))
    report(0, steps + 1)
    run = _recover(run, shots, steps, lambda done: report(done, steps + 1))
    report(steps + 1, steps + 1)
    return run


def _recover(
    run: Run, shots: Sequence[tuple[int, Pinhole, Callable[[], Planes]]], steps: int, report: Callable[[int], None]
) -> Run:
    sightings = [sight(run, view, camera, read()) for view, camera, read in shots]
    unit, up = typical_depth(sightings), np.array(run.survey.up)
    sightings = [sighting.in_units_of(unit) for sighting in sightings]
    surfaces = find_surfaces(sightings, up)
    if not len(emitters := find_emitters(sightings, surfaces.planes, up)):
        return run
    receivers, enclosed = surfaces.receivers, _is_enclosed(surfaces, emitters, sightings, up)
    light = gather(surfaces, emitters, receivers.points, receivers.normals, up) if enclosed else None
    prior = expect(emitters, network_excess(run, emitters, unit), enclosed, up)
    estimate = estimate_sources(receivers, light, emitters, prior, up)
    radiance = np.full((len(emitters), 3), np.nan)
    radiance[~emitters.measured] = estimate.radiance
    if _added_share(sightings, emitters, np.fmax(radiance[:, 1], emitters.floors)) < _MIN_ADDED_SHARE:
        return run

    def targets_for(labels: Sequence[NDArray[np.int64]]) -> list[Target]:
        return [make_target(run, *shots[index], labels[index], radiance) for index in _best_views(sightings, labels)]

    targets = targets_for(emitters.labels)
    if (settled := emitters.measured & ~is_short(run, targets, len(emitters))).any():  # training drew these well
        targets = targets_for([np.where(np.append(settled, True)[own], NO_SOURCE, own) for own in emitters.labels])
    if not targets:
        return run
    gaussians, labels = fit_overflow(run, targets, len(emitters), steps, report)
    numbers = np.append(np.where(emitters.measured, NO_SOURCE, np.cumsum(~emitters.measured) - 1), NO_SOURCE)
    run = replace(run, scene=gaussians, sources=Sources(labels.new_tensor(numbers)[labels], estimate.covariance))
    return replace(run, scene=shape_beams(run, surfaces, emitters, estimate.lobes, unit)) if enclosed else run


def _added_share(sightings: list[Sighting], emitters: Emitters, luminance: Array) -> float:
    """The light that sources of this `luminance` [K] add to the photos, against what those recorded."""
    excess = np.append(luminance - 1, 0)
    added = sum((excess[labels] * s.clipped).sum() for s, labels in zip(sightings, emitters.labels, strict=True))
    return float(added / sum(sighting.radiance[..., 1].sum() for sighting in sightings))


def _best_views(sightings: list[Sighting], labels: Sequence[NDArray[np.int64]]) -> list[int]:
    """The sightings that show a source. If there are too many, the darkest and an even spread."""
    showing = [index for index, cells in enumerate(labels) if (cells != NO_SOURCE).any()]
    darkest = sorted(showing, key=lambda index: -sightings[index].clip_level)[: _MAX_TARGETS // 4]
    return sorted({*darkest, *showing[:: max(1, -(-len(showing) // _MAX_TARGETS))]})


def _unmasked_depths(run: Run, photos: Pictures) -> NDArray[np.float32]:
    """What a mask hides, or lies outside the lens, was not seen."""
    maps = draw_depth_maps(run)
    for cells, view in zip(maps, run.survey.depth_views, strict=True):
        cells[cv2.resize(photos.read(view, 0)[3], cells.shape, interpolation=cv2.INTER_NEAREST_EXACT) >= OUTSIDE] = (
            MASKED
        )
    return maps


def _is_enclosed(surfaces: Surfaces, emitters: Emitters, sightings: list[Sighting], up: Array) -> bool:
    """Whether the photos saw most of what is overhead. If not, a lamp or sun out of sight may be doing the lighting."""
    eyes = np.array([sighting.camera.position for sighting in sightings])
    overhead = gather(surfaces, emitters, eyes, np.tile(up, (len(eyes), 1)), up).enclosure
    return len(surfaces.receivers.points) >= _MIN_RECEIVERS and bool(np.median(overhead) > _MIN_ENCLOSURE)
