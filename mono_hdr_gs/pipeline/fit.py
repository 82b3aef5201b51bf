"""Training a run, from a capture to the saved result."""

import logging
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch

from mono_hdr_gs.capture.loading import Capture, check_holdout, find_poses, load_capture
from mono_hdr_gs.capture.pixels import PhotoStore
from mono_hdr_gs.capture.survey import Survey
from mono_hdr_gs.lighting.meters import meter_pose
from mono_hdr_gs.pipeline.calibration import apply_readings
from mono_hdr_gs.posing.pose_photos import POSED, pose_photos
from mono_hdr_gs.raster.devices import DeviceName, choose_device, memory_errors_explained
from mono_hdr_gs.recovery.recover import recover_light
from mono_hdr_gs.scene import storage
from mono_hdr_gs.scene.run import Run
from mono_hdr_gs.training.camera_fit import CameraFit
from mono_hdr_gs.training.checkpoint import load_checkpoint
from mono_hdr_gs.training.levels import level_cameras
from mono_hdr_gs.training.loop import run_steps
from mono_hdr_gs.training.pose_fit import MISALIGNED_PX, PoseFit
from mono_hdr_gs.training.recipe import Recipe, load_recipe, read_settings, stored_recipe
from mono_hdr_gs.training.seeding import seed_state
from mono_hdr_gs.training.state import TrainingState
from mono_hdr_gs.training.trainer import Trainer
from panorama_hdr.errors import InputError
from panorama_hdr.files.meter_table import read_meter_table
from panorama_hdr.progress import Progress, Reporter, quiet

_log = logging.getLogger("mono_hdr_gs")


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
        preset: "fast", "default" or "quality".
        config: A TOML file of settings that replace the preset's.
        meters: A table of light-meter readings, which fix the scale and the clipped sources.
        images: The photos' folder, if it is not images/: a downsized or a linear set, for example.
        exposures: A table of exposures in place of EXIF; exposures.csv in the scene by default.
        camera_model: The COLMAP camera model to solve for, if there are no poses.
        frames: How many frames to take from a video.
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
        manifest = storage.read_manifest(folder) if _check_folder(folder, resume) else None
        holdout = manifest.holdout if manifest and holdout is None else holdout
        check_holdout(holdout)
        chosen = Path(images) if images else None
        if not (poses := find_poses(scene)):
            read_settings(
                preset or "default", Path(config) if config else None, steps
            )  # fails before minutes of posing
            poses = pose_photos(scene, folder, chosen, holdout, camera_model, frames, _log.warning, report)
        elif camera_model or frames:
            raise InputError(f"{poses.source}: already has poses, so --camera-model and --frames do not apply")
        capture = load_capture(scene, holdout, _log.warning, chosen, Path(exposures) if exposures else None, poses)
        for reading in readings:
            meter_pose(capture.survey, reading)
        recipe = load_recipe(capture.survey, preset or "default", Path(config) if config else None, steps)
        if manifest:
            asked = recipe if preset or config else None
            recipe = _resumed_recipe(folder, manifest, capture.survey, asked, steps)
            capture = replace(capture, survey=manifest.survey)
        else:
            manifest = storage.Manifest(str(scene.resolve()), holdout, asdict(recipe), capture.survey)
            photos, inside = capture.photo_folder.resolve(), folder.resolve()
            manifest = replace(
                manifest, photo_folder=str(photos.relative_to(inside) if inside in photos.parents else photos)
            )

        checkpointed = (folder / storage.TENSORS).exists()
        if not checkpointed or storage.read_run(folder, torch.device("cpu")).sources is None:
            with memory_errors_explained(
                f"Any checkpoint in {folder} is intact: use --resume with more memory free or with --device cpu, "
                "or start again with fewer `gaussians` in a --config file."
            ):
                _fit(capture, recipe, manifest, folder, target, report)
        if readings and not apply_readings(folder, readings, target):
            _log.warning(f"{meters}: no reading could be used")
        return storage.read_run(folder, target)


def _check_folder(folder: Path, resume: bool) -> bool:
    """Whether there is a run to carry on. Anything else already in the folder is an error."""
    if (folder / storage.MANIFEST).exists():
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
    folder: Path, manifest: storage.Manifest, survey: Survey, asked: Recipe | None, steps: int | None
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
    recipe = stored_recipe(folder / storage.MANIFEST, manifest.recipe)
    if steps not in (None, recipe.steps) or (asked and replace(asked, steps=recipe.steps) != recipe):
        raise InputError(f"{folder}: cannot resume with other settings; leave out --steps, --preset and --config")
    return recipe


def _fit(
    capture: Capture, recipe: Recipe, manifest: storage.Manifest, folder: Path, device: torch.device, report: Reporter
) -> None:
    views = capture.survey.training_views
    if any(view.camera.excess_over(recipe.max_photo_px) > 1 for view in views):
        _log.warning(f"Training on photos shrunk to {recipe.max_photo_px} pixels; max_photo_px in --config sets this")
    with PhotoStore(level_cameras(capture.survey, recipe), folder) as photos:
        photos.fill(capture, lambda done: report(Progress("Reading photos", done, len(capture.survey.training_photos))))
        storage.write_manifest(folder, manifest)
        if state := _starting_state(capture, photos, recipe, folder, device, report):
            cameras, owners = [levels[0] for levels in photos.cameras], [part.photo for part in capture.survey.parts]
            side_px = max(max(view.camera.width, view.camera.height) for view in capture.survey.training_photos)
            doubtful = recipe.pose_rate and capture.misfit * min(side_px, recipe.max_photo_px) > MISALIGNED_PX
            poses = PoseFit(state.poses, cameras, owners) if doubtful else None
            trainer = Trainer(
                photos,
                CameraFit(state, list(map(capture.survey.exif_gain, views)), None, capture.survey),
                recipe,
                state,
                poses,
            )
            run_steps(
                trainer, folder, lambda n, size: report(Progress("Training", n, recipe.steps, f"{size:,} Gaussians"))
            )
            del trainer, state, poses  # the optimiser's memory
        largest = min(range(len(recipe.shrink_factors)), key=recipe.shrink_factors.__getitem__)
        trained = storage.read_run(folder, device)
        photos.cameras = level_cameras(trained.survey, recipe)  # with their refined poses
        recovered = recover_light(trained, photos, largest, lambda *steps: report(Progress("Recovering light", *steps)))
        storage.write_recovered(folder, recovered)


def _starting_state(
    capture: Capture, photos: PhotoStore, recipe: Recipe, folder: Path, device: torch.device, report: Reporter
) -> TrainingState | None:
    """None if every step is done."""
    if (folder / storage.TENSORS).exists():
        finished = storage.read_run(folder, torch.device("cpu")).step >= recipe.steps
        return None if finished else load_checkpoint(folder, capture.survey, device)
    report(Progress("Finding surfaces", 0, 1))
    state = seed_state(capture, photos, recipe, device)
    report(Progress("Finding surfaces", 1, 1))
    return state
