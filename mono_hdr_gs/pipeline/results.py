"""The public functions that take pictures, light and files from a run. Positions are in the input model's frame."""

import logging
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray

from mono_hdr_gs.lighting.illuminance import SceneLux, require_absolute, scene_lux
from mono_hdr_gs.lighting.probes import checked_direction, checked_vector, draw_probe, panorama_axes
from mono_hdr_gs.output.orbit import orbit_views
from mono_hdr_gs.output.ply import linear_gaussians, write_ply
from mono_hdr_gs.output.viewer_fit import fit_for_viewers
from mono_hdr_gs.output.views import file_stems, render_view, write_view
from mono_hdr_gs.raster.devices import DeviceName, choose_device, memory_errors_explained
from mono_hdr_gs.scene.run import Run
from mono_hdr_gs.scene.storage import read_run
from panorama_hdr.errors import InputError
from panorama_hdr.files.atomic import atomic_path
from panorama_hdr.files.hdr import HdrImage
from panorama_hdr.progress import Progress, Reporter, quiet

Vector = Sequence[float]

_log = logging.getLogger("mono_hdr_gs")
_MAX_WRITERS = 4


@memory_errors_explained()
def load_run(folder: Path | str, device: DeviceName | None = None) -> Run:
    """Opens a saved run, on CUDA if there is a card unless `device` is given. The photos are not needed."""
    run = read_run(Path(folder), choose_device(device))
    if run.step < run.steps:
        _log.warning(f"{folder}: trained for only {run.step} of {run.steps} steps; train --resume finishes it")
    return run


@memory_errors_explained()
def render_views(
    run: Run, views: Literal["test", "train", "orbit"], out: Path | str, ev: float = 0.0, report: Reporter = quiet
) -> list[Path]:
    """Writes STEM.exr and STEM.png for each view into `out`, and returns their paths. `ev` brightens the PNGs."""
    folder, survey = Path(out), run.survey
    if views not in ("test", "train", "orbit"):
        raise InputError(f"--views must be test, train or orbit, not {views!r}")
    chosen = (
        orbit_views(survey) if views == "orbit" else survey.test_views if views == "test" else survey.training_photos
    )
    if not chosen:
        raise InputError(f"{run.name}: has no test views; train with --holdout N, or render --views train or orbit")
    if folder.suffix.lower() == ".mp4":
        raise InputError(f"{folder}: --out must be a folder; views are written as EXR and PNG files")
    if folder.resolve().is_relative_to(Path(run.photo_folder).resolve()) and not folder.resolve().is_relative_to(
        Path(run.name).resolve()
    ):
        raise InputError(f"{folder}: holds the capture's photos, which renders would replace or join")

    written: list[Path] = []
    writers = min(torch.get_num_threads(), _MAX_WRITERS)
    with ThreadPoolExecutor(writers) as pool:  # compressing the files takes longer than drawing them
        pending: deque[Future[list[Path]]] = deque()
        for done, (view, stem) in enumerate(zip(chosen, file_stems(chosen), strict=True), 1):
            pending.append(pool.submit(write_view, render_view(run, view, ev), folder, stem))
            while len(pending) > (writers if done < len(chosen) else 0):
                written += pending.popleft().result()
            report(Progress("Rendering", done, len(chosen)))
    return written


@memory_errors_explained()
def render_panorama(
    run: Run,
    at: Vector | None = None,
    *,
    at_photo: str | None = None,
    up: Vector | None = None,
    forward: Vector | None = None,
    width: int = 2048,
) -> HdrImage:
    """The lat-long panorama at a point, with its coverage. `write_hdr` saves it.

    The top row looks along `up`, the centre along `forward`, and three quarters across along forward × up. The
    defaults are the middle of the cameras, the scene's estimated up and the first photo's heading.
    """
    position, axes = _position(run, at, at_photo), panorama_axes(run, up, forward)
    probe = draw_probe(run, position, axes, width)
    unrecovered = run.sources is None and probe.clipped.any()
    vectors = {"position": position, "up": axes[1], "forward": -axes[2]}
    attributes = {name: " ".join(f"{x + 0:.12g}" for x in vector) for name, vector in vectors.items()}
    attributes |= {"calibration": run.calibration} | ({"luxBound": "lower"} if unrecovered else {})
    radiance = np.multiply(probe.radiance, run.radiance_scale, out=probe.radiance)
    return HdrImage(radiance, run.calibration != "relative", "latlong", probe.coverage, attributes)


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
