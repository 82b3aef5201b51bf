"""From a trained scene and its photos to a scene whose clipped sources have their true brightness."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from mono_hdr_gs.lighting.coverage import draw_depth_maps
from mono_hdr_gs.recovery.beams import shape_beams
from mono_hdr_gs.recovery.emitters import Emitters, find_emitters
from mono_hdr_gs.recovery.network_prior import network_excess
from mono_hdr_gs.recovery.prior import expect
from mono_hdr_gs.recovery.refit import fit_overflow
from mono_hdr_gs.recovery.sightings import Array, Sighting, sight, source_pixels, typical_depth
from mono_hdr_gs.recovery.solve import estimate_sources
from mono_hdr_gs.recovery.surfaces import Surfaces, find_surfaces
from mono_hdr_gs.recovery.targets import make_target
from mono_hdr_gs.recovery.transport import gather
from mono_hdr_gs.scene.run import Run
from mono_hdr_gs.scene.sources import NO_SOURCE, Sources
from mono_hdr_gs.training.trainer import Pictures

_MIN_CLIPPED_SHARE = 2e-5  # of all the pixels
_MIN_RECEIVERS, _MIN_ENCLOSURE = 50, 0.65
_SHARE_OF_STEPS, _MAX_STEPS = 0.08, 600


def recover_light(run: Run, photos: Pictures, level: int, report: Callable[[int, int], None]) -> Run:
    """`level` is that of the largest photos. `report` is called with the steps done and the steps in all."""
    unlabelled = torch.full_like(run.gaussians.means[0], NO_SOURCE, dtype=torch.int64)
    run = replace(run, sources=Sources(unlabelled, np.zeros((0, 0))), depth_maps=draw_depth_maps(run))
    views = run.survey.depth_views
    if np.mean([source_pixels(photos.read(view, level)).mean() for view in views]) < _MIN_CLIPPED_SHARE:
        return run
    steps, up = 1 + min(round(_SHARE_OF_STEPS * run.steps), _MAX_STEPS), np.array(run.survey.up)
    report(0, steps)
    sightings = [sight(run, view, photos.cameras[view][level], photos.read(view, level)) for view in views]
    unit = typical_depth(sightings)
    sightings = [sighting.in_units_of(unit) for sighting in sightings]
    surfaces = find_surfaces(sightings, up)
    emitters = find_emitters(sightings, surfaces.planes, up)
    if not len(emitters):
        report(steps, steps)
        return run
    receivers, enclosed = surfaces.receivers, _is_enclosed(surfaces, emitters, sightings, up)
    light = gather(surfaces, emitters, receivers.points, receivers.normals, up) if enclosed else None
    prior = expect(emitters, network_excess(run, emitters, unit), enclosed, up)
    estimate = estimate_sources(receivers, light, emitters, prior, up)

    radiance = np.full((len(emitters), 3), np.nan)
    radiance[~emitters.measured] = estimate.radiance
    targets = [
        make_target(run, view, photos.cameras[view][level], partial(photos.read, view, level), labels, radiance)
        for view, labels in zip(views, emitters.labels, strict=True)
        if (labels != NO_SOURCE).any()
    ]
    gaussians, labels = fit_overflow(run, targets, len(emitters), steps, lambda done: report(done, steps))
    numbers = np.append(np.where(emitters.measured, NO_SOURCE, np.cumsum(~emitters.measured) - 1), NO_SOURCE)
    run = replace(run, gaussians=gaussians, sources=Sources(labels.new_tensor(numbers)[labels], estimate.covariance))
    return replace(run, gaussians=shape_beams(run, surfaces, emitters, estimate.lobes, unit)) if enclosed else run


def _is_enclosed(surfaces: Surfaces, emitters: Emitters, sightings: list[Sighting], up: Array) -> bool:
    """Whether the photos saw most of what is overhead. If not, a lamp or sun out of sight may be doing the lighting."""
    eyes = np.array([sighting.camera.position for sighting in sightings])
    overhead = gather(surfaces, emitters, eyes, np.tile(up, (len(eyes), 1)), up).enclosure
    return len(surfaces.receivers.points) >= _MIN_RECEIVERS and bool(np.median(overhead) > _MIN_ENCLOSURE)
