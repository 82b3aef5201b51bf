"""Posing a folder of photos or a video, and keeping the result in the run."""

import shutil
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import torch

from mono_hdr_gs.capture.colmap import read_colmap
from mono_hdr_gs.capture.folders import find_masks, list_photos, photo_folder
from mono_hdr_gs.capture.loading import MIN_TRAINING_VIEWS
from mono_hdr_gs.capture.photo_files import is_linear, read_pixels
from mono_hdr_gs.capture.poses import Poses
from mono_hdr_gs.posing.features import detect
from mono_hdr_gs.posing.video import VIDEO_SUFFIXES, extract_frames
from panorama_hdr.errors import InputError
from panorama_hdr.files.atomic import PARTIAL_PREFIX
from panorama_hdr.files.photos import PhotoHeader, read_photo_header
from panorama_hdr.progress import Progress, Reporter

if TYPE_CHECKING:
    from mono_hdr_gs.posing.mapping import Photo

MAX_UNPOSED_PHOTOS = 1500
POSED = "posed"  # the folder in a run that holds sparse/0, and for a video images/
_MAX_READERS = 8


def pose_photos(
    scene: Path,
    run: Path,
    images: Path | None,
    holdout: int | None,
    camera_model: str | None,
    frames: int | None,
    warn: Callable[[str], None],
    report: Reporter,
) -> Poses:
    """Poses from `run`/posed, which is made first if it is not there. It appears whole or not at all."""
    kept = run / POSED
    if not kept.is_dir():
        _check_options(camera_model, frames)
        for leftover in run.glob(f"{PARTIAL_PREFIX}{POSED}*"):
            shutil.rmtree(leftover)
        with tempfile.TemporaryDirectory(prefix=PARTIAL_PREFIX + POSED, dir=run) as scratch:
            made = Path(scratch, POSED)
            if video := _video(scene, images):
                extract_frames(video, made / "images", frames, lambda *n: report(Progress("Choosing frames", *n)))
            folder = made / "images" if video else photo_folder(scene, images)
            try:
                _solve(scene, folder, made, holdout, camera_model, warn, report)
            except (RuntimeError, ValueError) as error:  # how pycolmap reports a full disk, among other things
                raise InputError(f"{run}: finding poses failed: {error}") from error
            read_colmap(made)  # it does not notice when its model is cut short
            made.rename(kept)
    if not (poses := read_colmap(kept)):
        raise InputError(f"{kept}: its COLMAP model is gone; train into a new folder")
    return replace(poses, photo_folder=kept / "images" if (kept / "images").is_dir() else None)


def _check_options(camera_model: str | None, frames: int | None) -> None:
    import pycolmap

    models = [name for name, kind in pycolmap.CameraModelId.__members__.items() if kind.value >= 0]
    if camera_model and camera_model.upper() not in models:
        raise InputError(f"--camera-model must be one of {', '.join(models)}; not {camera_model[:40]!r}")
    if frames is not None and not MIN_TRAINING_VIEWS <= frames <= MAX_UNPOSED_PHOTOS:
        raise InputError(f"--frames must be from {MIN_TRAINING_VIEWS} to {MAX_UNPOSED_PHOTOS:,}, not {frames}")


def _video(scene: Path, images: Path | None) -> Path | None:
    """The scene itself, or the one video in a folder that has no photos."""
    if scene.is_file():
        if scene.suffix.lower() not in VIDEO_SUFFIXES:
            raise InputError(f"{scene}: give a folder of photos, a transforms.json or a video, not this file")
        return scene
    videos = [path for path in scene.iterdir() if path.suffix.lower() in VIDEO_SUFFIXES and path.name[0] != "."]
    return videos[0] if len(videos) == 1 and not list_photos(photo_folder(scene, images)) else None


def _solve(
    scene: Path,
    folder: Path,
    made: Path,
    holdout: int | None,
    camera_model: str | None,
    warn: Callable[[str], None],
    report: Reporter,
) -> None:
    from mono_hdr_gs.posing.mapping import Lens, Photo, solve

    names = list_photos(folder)
    if not MIN_TRAINING_VIEWS <= len(names) <= MAX_UNPOSED_PHOTOS:
        raise InputError(
            f"{scene}: has no COLMAP model or transforms.json, and {len(names):,} photos; "
            f"finding poses takes from {MIN_TRAINING_VIEWS} to {MAX_UNPOSED_PHOTOS:,}"
        )
    masks = (find_masks(scene, folder, names) if scene.is_dir() else None) or {}

    def examine(name: str) -> "Photo | InputError":
        try:
            pixels = read_pixels(folder / name, masks.get(name))
            header = PhotoHeader(0, 0, None, 1) if is_linear(name) else read_photo_header(folder / name)
        except InputError as error:
            return error
        height, width = pixels.ignored.shape
        model = (camera_model or ("EQUIRECTANGULAR" if width == 2 * height else "SIMPLE_RADIAL")).upper()
        if model == "EQUIRECTANGULAR" and width != 2 * height:
            return InputError(f"{folder / name}: a 360° photo is twice as wide as it is high, not {width}x{height}")
        features = detect(pixels.codes(None), pixels.ignored, model == "EQUIRECTANGULAR")
        return Photo(name, Lens(model, width, height, header.focal_mm, header.focal_35mm), features)

    photos = []
    with ThreadPoolExecutor(min(torch.get_num_threads(), _MAX_READERS)) as pool:
        for done, photo in enumerate(pool.map(examine, names), 1):
            warn(f"Skipping {photo}") if isinstance(photo, InputError) else photos.append(photo)
            report(Progress("Finding features", done, len(names)))
    if not camera_model and any(photo.lens.model == "EQUIRECTANGULAR" for photo in photos):
        warn("Taking 2:1 photos as 360° panoramas; if they are not, add --camera-model SIMPLE_RADIAL")
    held_out = set(names[::holdout] if holdout else ())
    training, later = ([photo for photo in photos if (photo.name in held_out) == wanted] for wanted in (False, True))
    model = solve(training, later, made.parent, lambda *step: report(Progress(*step))) if len(training) > 1 else None
    if model is None or sum(model.images[i].name not in held_out for i in model.reg_image_ids()) < MIN_TRAINING_VIEWS:
        raise InputError(
            f"{scene}: no poses could be found. Photos need sharp detail, to overlap by half or more, "
            "and to be taken from different places; for a fisheye, add --camera-model OPENCV_FISHEYE"
        )
    (made / "sparse/0").mkdir(parents=True)
    model.write(made / "sparse/0")
