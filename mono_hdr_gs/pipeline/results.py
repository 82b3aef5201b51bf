"""The public functions that take pictures, light and files from a run. Positions are in the input model's frame."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from mono_hdr_gs.lighting.illuminance import SceneLux, require_absolute, scene_lux
from mono_hdr_gs.lighting.panorama_intervals import interval_attributes
from mono_hdr_gs.lighting.probes import checked_direction, checked_vector, draw_probe, panorama_axes, pose_attributes
from mono_hdr_gs.output.depth import panorama_planes, with_depth
from mono_hdr_gs.output.ply import linear_gaussians, write_ply
from mono_hdr_gs.output.viewer_fit import fit_for_viewers
from mono_hdr_gs.raster.devices import DeviceName, choose_device, memory_errors_explained
from mono_hdr_gs.scene.run import Run
from mono_hdr_gs.scene.storage import read_run
from panorama_hdr.errors import InputError
from panorama_hdr.files.atomic import atomic_path
from panorama_hdr.files.hdr import HdrImage
from panorama_hdr.files.stored import MEAN_COVERAGE
from panorama_hdr.progress import Progress, Reporter, quiet

Vector = Sequence[float]

_log = logging.getLogger("mono_hdr_gs")


@memory_errors_explained()
def load_run(folder: Path | str, device: DeviceName | None = None) -> Run:
    """Opens a saved run, on CUDA if there is a card unless `device` is given. The photos are not needed."""
    run = read_run(Path(folder), choose_device(device))
    if run.step < run.steps:
        _log.warning(f"{folder}: trained for only {run.step} of {run.steps} steps; train --resume finishes it")
    return run


@memory_errors_explained()
def render_panorama(
    run: Run,
    at: Vector | None = None,
    *,
    at_photo: str | None = None,
    up: Vector | None = None,
    forward: Vector | None = None,
    width: int = 2048,
    depth: bool = False,
    rgb_only: bool = False,
) -> HdrImage:
    """The lat-long panorama at a point, with its coverage and, if asked, its depth. `write_hdr` saves it.

    The top row looks along `up`, the centre along `forward`, and three quarters across along forward × up. The
    defaults are the middle of the cameras, the scene's estimated up and the first photo's heading. `rgb_only` keeps
    only the coverage's mean, for renderers such as Mitsuba that refuse a file with further channels.
    """
    if depth and rgb_only:
        raise InputError("give --depth or --rgb-only, not both")
    position, axes = _position(run, at, at_photo), panorama_axes(run, up, forward)
    probe = draw_probe(run, position, axes, width)
    unrecovered = not run.knows_highlights and probe.clipped.any()
    attributes = pose_attributes(position, axes) | interval_attributes(run, position, axes)
    attributes |= {"calibration": run.calibration} | ({"luxBound": "lower"} if unrecovered else {})
    radiance = torch.from_numpy(probe.radiance).mul_(run.radiance_scale).numpy()
    image = HdrImage(radiance, run.calibration != "relative", "latlong", probe.coverage, attributes)
    if rgb_only:
        mean_coverage = float(probe.coverage.mean(dtype=np.float64))
        return replace(image, coverage=None, attributes={**attributes, MEAN_COVERAGE: mean_coverage})
    return with_depth(image, run, panorama_planes(run, position, axes, width), along_axis=False) if depth else image


@memory_errors_explained()
def measure_lux(
    run: Run, at: Vector | None = None, *, at_photo: str | None = None, normal: Vector | None = None
) -> SceneLux:
    """The illuminance at a point, by default in the middle of the cameras and facing up.

    Raises:
        InputError: If the run has no absolute scale; the message says how to calibrate it.
    """
    require_absolute(run)
    position = _position(run, at, at_photo)
    direction = checked_direction("--normal", run.survey.up if normal is None else normal)
    return scene_lux(run, position, direction)


@memory_errors_explained()
def export_ply(run: Run, out: Path | str, hdr: bool = False, report: Reporter = quiet) -> None:
    """Writes a splat PLY: for ordinary viewers, or with `hdr`, with linear radiance as its colour."""
    path = Path(out)
    if path.suffix.lower() != ".ply":
        raise InputError(f"{path}: the file's name must end in .ply")
    comments = ["mono-hdr-gs", "up " + " ".join(f"{x:.6f}" for x in run.survey.up)]
    if hdr:
        scale = "relative" if run.calibration == "relative" else "whiteLuminance 179"
        comments.append(f"colour linear Rec.709, {scale}")
    with atomic_path(path) as temporary:  # opened first, so that an unwritable place fails before the work
        if hdr:
            gaussians = linear_gaussians(run)
        else:
            gaussians = fit_for_viewers(run, lambda done, steps: report(Progress("Fitting for viewers", done, steps)))
        write_ply(temporary, gaussians, run.survey, comments)


def _position(run: Run, at: Vector | None, at_photo: str | None) -> NDArray[np.float64]:
    if at_photo is None:
        return checked_vector("--at", run.survey.centre if at is None else at)
    if at is not None:
        raise InputError("give --at or --at-photo, not both")
    try:
        return run.survey.view_named(at_photo).position
    except InputError as error:
        raise InputError(f"{run.name}: {error}") from error
