"""Training a run, from a capture to the saved result."""

import logging
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from typing import Literal

import numpy as np
import torch

from mono_hdr_gs.capture.brackets import ExposureChoice
from mono_hdr_gs.capture.loading import Capture, check_holdout, find_poses, load_capture
from mono_hdr_gs.capture.pixels import PhotoStore
from mono_hdr_gs.capture.survey import Survey
from mono_hdr_gs.capture.truth import TruthStore, truth_paths
from mono_hdr_gs.lighting.meters import meter_pose
from mono_hdr_gs.pipeline.calibration import apply_readings
from mono_hdr_gs.pipeline.methods import Job
from mono_hdr_gs.posing.pose_photos import POSED, pose_photos
from mono_hdr_gs.posing.triangulation import triangulated
from mono_hdr_gs.raster.devices import DeviceName, choose_device, memory_errors_explained
from mono_hdr_gs.scene import storage
from mono_hdr_gs.scene.manifest import MANIFEST, Manifest, read_manifest, write_manifest
from mono_hdr_gs.scene.run import Run
from mono_hdr_gs.training.levels import level_cameras
from mono_hdr_gs.training.recipe import Recipe, load_recipe, read_settings, stored_recipe
from panorama_hdr.errors import InputError
from panorama_hdr.files.meter_table import read_meter_table
from panorama_hdr.progress import Progress, Reporter, quiet

_log = logging.getLogger("mono_hdr_gs")
_ONE_EXPOSURE_STOPS = 0.1


def train(
    scene: Path | str,
    out: Path | str,
    *,
    holdout: int | None = None,
    steps: int | None = None,
    preset: str | None = None,
    config: Path | str | None = None,
    meters: Path | str | None = None,
    images: Path | str | None = None,
    exposures: Path | str | None = None,
    camera_model: str | None = None,
    frames: int | None = None,
    hdr_truth: Path | str | None = None,
    exposure_index: int | Literal["all"] | None = None,
    device: DeviceName | None = None,
    resume: bool = False,
    report: Reporter = quiet,
) -> Run:
    """Trains HDR Gaussians on a capture, recovers its clipped light, saves the run `out`, and returns it.

    Args:
        scene: A folder of photos, with or without a COLMAP model or transforms.json; such a JSON file; or a video.
        out: A new or empty folder, unless resuming.
        holdout: Keeps photos 0, N, 2N, ... by name out of training.
        steps: Replaces the recipe's number of steps.
        preset: "fast", "default", "quality", "paper" or "paper-nerf".
        config: A TOML file of settings that replace the preset's.
        meters: A table of light-meter readings, which fix the scale and the clipped sources.
        images: The photos' folder, if it is not images/: a downsized or a linear set, for example.
        exposures: A table of exposures in place of EXIF; exposures.csv in the scene by default.
        camera_model: The COLMAP camera model to solve for, if there are no poses.
        frames: How many frames to take from a video.
        hdr_truth: For the paper presets, a folder with the true STEM.exr of each training view.
        exposure_index: Trains and tests on one of the training exposures, 0 being the darkest, or on all of them.
        device: CUDA if there is a card, unless given.
        resume: Carries on from the run's last checkpoint, with the settings that it was started with.
        report: Called with the progress.

    Raises:
        InputError: For any mistake in the input, before training starts.
    """
    scene, folder, target = Path(scene), Path(out), choose_device(device)
    readings = read_meter_table(Path(meters)) if meters else []
    _check_folder(folder, resume)
    with storage.exclusive(folder):
        manifest = read_manifest(folder) if _check_folder(folder, resume) else None
        holdout = manifest.holdout if manifest and holdout is None else holdout
        check_holdout(holdout)
        chosen, table, settings = (Path(path) if path else None for path in (images, exposures, config))
        method = read_settings(preset or "default", settings, steps)["converters"]  # fails before minutes of posing
        choice: ExposureChoice = exposure_index
        if choice is None:
            choice = manifest.exposure_index if manifest else None if method == "physical" else "middle"
        if not (poses := find_poses(scene, whole_brackets=choice is not None)):
            poses = pose_photos(scene, folder, chosen, holdout, camera_model, frames, _log.warning, report)
        elif camera_model or frames:
            raise InputError(f"{poses.source}: already has poses, so --camera-model and --frames do not apply")
        capture = load_capture(scene, holdout, _log.warning, chosen, table, poses, choice)
        if not len(capture.points) and not (folder / storage.TENSORS).exists():
            capture = triangulated(capture)
        for reading in readings:
            meter_pose(capture.survey, reading)
        recipe = load_recipe(capture.survey, preset or "default", settings, steps)
        if manifest:
            asked = recipe if preset or config else None
            recipe = _resumed_recipe(folder, manifest, capture.survey, asked, steps)
            capture = replace(capture, survey=manifest.survey)
            if hdr_truth and not manifest.truth_folder:
                raise InputError(f"{folder}: cannot resume with --hdr-truth, as it was started without")
        else:
            manifest = Manifest(str(scene.resolve()), holdout, asdict(recipe), capture.survey, exposure_index=choice)
            manifest = replace(manifest, photo_folder=_relative_if_inside(capture.photo_folder, folder))
        if hdr_truth:
            manifest = replace(manifest, truth_folder=str(Path(hdr_truth).resolve()))
        if readings and recipe.converters != "physical" and not manifest.truth_folder:
            raise InputError(f"{meters}: without --hdr-truth the paper's HDR is arbitrary, so no reading can scale it")

        if not _is_finished(folder, manifest):
            truths = _truth_files(manifest, recipe)
            with memory_errors_explained(
                f"Any checkpoint in {folder} is intact: use --resume with more memory free or with --device cpu, "
                "or start again with fewer `gaussians` in a --config file."
            ):
                _fit(capture, recipe, manifest, truths, folder, target, report)
        if readings and not apply_readings(folder, readings, target):
            _log.warning(f"{meters}: no reading could be used")
        return storage.read_run(folder, target)


def _relative_if_inside(photos: Path, run: Path) -> str:
    photos, run = photos.resolve(), run.resolve()
    return str(photos.relative_to(run) if run in photos.parents else photos)


def _check_folder(folder: Path, resume: bool) -> bool:
    """Whether there is a run to carry on. Anything else already in the folder is an error."""
    if (folder / MANIFEST).exists():
        if not resume:
            raise InputError(f"{folder}: a run is already there; add --resume to carry it on, or choose another --out")
        return True
    if folder.is_file() or storage.has_content(folder, POSED):
        raise InputError(f"{folder}: already exists and is not a run or an empty folder; choose another --out")
    if (folder / POSED).exists() and not resume:
        raise InputError(
            f"{folder}: holds poses from an earlier try; add --resume to use them, or choose another --out"
        )
    return False


def _resumed_recipe(
    folder: Path, manifest: Manifest, survey: Survey, asked: Recipe | None, steps: int | None
) -> Recipe:
    before, now, exposed = manifest.survey.views, survey.views, bool(manifest.survey.reference_mid_grey_cd_m2)
    identities = [
        [(view.name, view.camera, view.held_out, exposed and view.mid_grey_cd_m2) for view in views]
        for views in (before, now)
    ]
    poses = [[view.world_to_camera for view in views] for views in (before, now)]
    if identities[0] != identities[1] or not np.allclose(poses[0], poses[1]):
        raise InputError(
            f"{folder}: cannot resume: the photos, poses, exposures or --holdout differ from those it started with"
        )
    recipe = stored_recipe(folder / MANIFEST, manifest.recipe)
    if steps not in (None, recipe.steps) or (asked and replace(asked, steps=recipe.steps) != recipe):
        raise InputError(f"{folder}: cannot resume with other settings; leave out --steps, --preset and --config")
    return recipe


def _fit(
    capture: Capture,
    recipe: Recipe,
    manifest: Manifest,
    truths: dict[str, Path],
    folder: Path,
    device: torch.device,
    report: Reporter,
) -> None:
    survey, cameras = capture.survey, level_cameras(capture.survey, recipe)
    if any(view.camera.excess_over(recipe.max_photo_px) > 1 for view in survey.training_views):
        _log.warning(f"Training on photos shrunk to {recipe.max_photo_px} pixels; max_photo_px in --config sets this")
    stops = np.ptp(np.log2([survey.exif_gain(view) or 1 for view in survey.training_photos]))
    if recipe.converters != "physical" and stops > _ONE_EXPOSURE_STOPS:
        _log.warning(f"The paper's method assumes one exposure, but the photos span {stops:.1f} stops")
    with ExitStack() as stores:
        photos, count = stores.enter_context(PhotoStore(cameras, folder, capture)), len(survey.training_photos)
        photos.fill(survey, lambda done: report(Progress("Reading photos", done, count)))
        if truth := stores.enter_context(TruthStore(cameras, folder, truths)) if truths else None:
            truth.fill(survey, lambda done: report(Progress("Reading HDR truth", done, count)))
        write_manifest(folder, manifest)
        Job(capture, recipe, photos, truth, folder, device, report).run()


def _truth_files(manifest: Manifest, recipe: Recipe) -> dict[str, Path]:
    if not manifest.truth_folder:
        return {}
    if recipe.converters == "physical":
        raise InputError("--hdr-truth is for the paper presets; to train the others on HDR pictures, use --images DIR")
    photos = manifest.survey.training_photos
    return dict(zip((view.name for view in photos), truth_paths(Path(manifest.truth_folder), photos), strict=True))


def _is_finished(folder: Path, manifest: Manifest) -> bool:
    if not (folder / storage.TENSORS).exists():
        return False
    run = storage.read_run(folder, torch.device("cpu"))
    return run.knows_highlights or (run.is_arbitrary and not manifest.truth_folder and run.step >= run.steps)
