"""From poses and a folder of photos to a `Capture`: matching names, sizes and exposures."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mono_hdr_gs.capture.brackets import (
    ExposureChoice,
    are_all_bracketed,
    at_one_exposure,
    best_exposure,
    with_siblings,
)
from mono_hdr_gs.capture.cameras import Camera
from mono_hdr_gs.capture.colmap import read_colmap
from mono_hdr_gs.capture.exposure_table import EXPOSURES, read_exposure_table
from mono_hdr_gs.capture.faces import faces_of
from mono_hdr_gs.capture.folders import MAX_PHOTOS, NameIndex, child, find_masks, list_photos, photo_folder, some
from mono_hdr_gs.capture.hdr_nerf import read_hdr_nerf
from mono_hdr_gs.capture.linear import shared_mid_grey_cd_m2, summarise
from mono_hdr_gs.capture.photo_files import PhotoPixels, is_linear, read_pixels
from mono_hdr_gs.capture.poses import PosedPhoto, Poses
from mono_hdr_gs.capture.survey import Scale, Survey, View, estimate_up
from mono_hdr_gs.capture.transforms import read_transforms
from panorama_hdr.errors import InputError
from panorama_hdr.files.photos import PhotoHeader, read_photo_header

MIN_TRAINING_VIEWS = 3
_MAX_UNTRACKED_POINTS = 20_000

Warn = Callable[[str], None]


@dataclass(frozen=True)
class Capture:
    photo_folder: Path
    survey: Survey
    points: NDArray[np.float64]  # [P, 3] in scene units
    sightings: tuple[NDArray[np.int64], ...]  # for each training view, the points that it may show
    masks: dict[str, Path]
    misfit: float  # as in `Poses`

    def read(self, photo: View) -> PhotoPixels:
        return read_pixels(self.photo_folder / photo.name, self.masks.get(photo.name), photo.turned_by)


def find_poses(scene: Path, whole_brackets: bool = False) -> Poses | None:
    """A COLMAP model if there is one, since it says which photo saw which point; otherwise a transforms file.

    The model that nerfstudio leaves in colmap/ comes last: its transforms file has the masks, and the frame in use.
    """
    if not scene.exists():
        raise InputError(f"{scene}: no such folder or file")
    if scene.is_file():
        return read_transforms(scene) if scene.suffix.lower() == ".json" else None
    if dataset := read_hdr_nerf(scene, whole_brackets):
        return dataset
    return read_colmap(scene) or read_transforms(scene) or read_colmap(child(scene, "colmap"))


def check_holdout(holdout: int | None) -> None:
    if holdout is not None and holdout < 2:
        raise InputError(f"--holdout must be 2 or more, not {holdout}; leave it out to train on every photo")


def load_capture(
    scene: Path,
    holdout: int | None,
    warn: Warn,
    images: Path | None = None,
    exposures: Path | None = None,
    poses: Poses | None = None,
    exposure_index: ExposureChoice = None,
) -> Capture:
    """Reads the poses, unless given, and the photos' headers. With `holdout` N, photos 0, N, 2N, ... are test views."""
    check_holdout(holdout)
    if not (poses := poses or find_poses(scene, exposure_index is not None)):
        raise InputError(f"{scene}: has no COLMAP model in sparse/, and no transforms.json")
    root = scene if scene.is_dir() else scene.parent
    folder = photo_folder(root, images, poses.photo_folder)
    files = list_photos(folder)
    table = exposures or next(filter(Path.is_file, [child(root, EXPOSURES)] if scene.is_dir() else []), None)
    posed = _matched(_with_brackets(poses, folder, files, table), folder, files, warn)
    held_out = set(files[::holdout]) if holdout else {name for name, photo in posed.items() if photo.is_test}
    _check_count(poses.source, len(posed.keys() - held_out))
    if holdout and not held_out & posed.keys():
        raise InputError(f"{folder}: --holdout {holdout} picks only photos that have no pose; choose another number")

    views, scale = _views(folder, posed, held_out, table, files)
    views = at_one_exposure(views, exposure_index)
    training = [view for view in views if not view.held_out]
    _check_count(poses.source, len(training))
    trained = {view.world_to_camera for view in training}
    if holdout and (leaks := [view.name for view in views if view.held_out and view.world_to_camera in trained]):
        warn(f"Some held-out photos share their pose with a training photo, so they test no new view: {some(leaks)}")
    if 0 < len(unknown := [view.name for view in training if not view.mid_grey_cd_m2]) < len(training):
        warn(f"Estimating the exposure of photos that state none: {some(unknown)}")

    positions = np.array([view.position for view in training])
    baseline = float(np.linalg.norm(positions - positions.mean(0), axis=1).mean())
    centre, up = tuple(positions.mean(0).tolist()), tuple(estimate_up(training).tolist())
    survey = Survey(tuple(views), centre, 2 * baseline, up, scale, best_exposure(training, folder))
    masks = {name: photo.mask for name, photo in posed.items() if photo.mask} or find_masks(root, folder, posed)
    if masks is not None and (bare := [view.name for view in training if view.name not in masks]):
        warn(f"Using the whole of photos that have no mask, such as masks/{bare[0]}.png: {some(bare)}")
    finite = np.isfinite(poses.points.sum(1))
    untracked = np.flatnonzero(finite)[:: 1 + len(finite) // _MAX_UNTRACKED_POINTS]
    tracks = {name: untracked if p.sightings is None else p.sightings[finite[p.sightings]] for name, p in posed.items()}
    capture = Capture(folder, survey, np.zeros((0, 3)), (), masks or {}, poses.misfit)
    with np.errstate(divide="ignore", invalid="ignore"):  # a unit of 0 is refused next
        capture = with_points(capture, np.where(finite[:, None], poses.points, 0), tracks)
    if not baseline > 1e-6 * capture.survey.unit > 0:
        raise InputError(f"{poses.source}: every photo was taken from the same point, so depth cannot be recovered")
    return capture


def with_points(capture: Capture, points: NDArray[np.float64], tracks: dict[str, NDArray[np.int64]]) -> Capture:
    """`points` are in the input frame, and `tracks` say which each photo saw. Their distance becomes the unit."""
    seen = ((view.position, points[tracks[view.name]]) for view in capture.survey.training_photos)
    distances = [np.median(np.linalg.norm(own - camera, axis=1)) for camera, own in seen if len(own)]
    survey = replace(capture.survey, unit=float(np.median(distances))) if distances else capture.survey
    sightings = tuple(tracks[view.name] for view in survey.training_views)
    return replace(capture, survey=survey, points=survey.to_scene(points), sightings=sightings)


def _check_count(source: Path, count: int) -> None:
    if count < MIN_TRAINING_VIEWS:
        raise InputError(f"{source}: too few views: {count} to train on, and {MIN_TRAINING_VIEWS} are needed")


def _matched(poses: Poses, folder: Path, files: list[str], warn: Warn) -> dict[str, PosedPhoto]:
    """The posed photos that exist, by their file's name, sorted."""
    if len(poses.photos) > MAX_PHOTOS:
        raise InputError(f"{poses.source}: {len(poses.photos):,} photos are over the limit of {MAX_PHOTOS:,}")
    index = NameIndex(files)
    found = [(index.find(photo.name), photo) for photo in poses.photos]
    if shared := [name for name, count in Counter(name for name, _ in found).items() if name and count > 1]:
        rivals = some([photo.name for name, photo in found if name == shared[0]])
        raise InputError(f"{folder / shared[0]}: could be any of several photos in {poses.source}: {rivals}")
    missing = sorted(photo.name for name, photo in found if not name and not photo.is_test)
    if 2 * len(missing) > sum(not photo.is_test for photo in poses.photos):
        raise InputError(f"{folder}: most photos that {poses.source} names are missing: {some(missing)}")
    if missing:
        warn(f"Skipping photos that are missing from {folder}: {some(missing)}")
    posed = {name: photo for name, photo in sorted(found, key=lambda pair: pair[0] or "") if name}
    if not poses.is_selection and (unposed := [name for name in files if name not in posed]):
        warn(f"Skipping photos that have no pose in {poses.source}: {some(unposed, 20)}")
    return posed


def _with_brackets(poses: Poses, folder: Path, files: list[str], table: Path | None) -> Poses:
    if poses.is_selection or not (photos := with_siblings(poses.photos, files)):
        return poses
    views, _ = _views(folder, {photo.name: photo for photo in photos}, set(), table, files)
    return replace(poses, photos=photos) if are_all_bracketed(views) else poses


def _views(
    folder: Path, posed: dict[str, PosedPhoto], held_out: set[str], table: Path | None, files: list[str]
) -> tuple[list[View], Scale]:
    if any(map(is_linear, posed)):
        return _linear_views(folder, posed, held_out)
    cameras = dict[Camera, Camera]()
    views = [_view(folder / n, n, posed[n], read_photo_header(folder / n), n in held_out, cameras) for n in posed]
    return _tabled(views, table, files) if table else _stated(views, posed)


def _linear_views(folder: Path, posed: dict[str, PosedPhoto], held_out: set[str]) -> tuple[list[View], Scale]:
    if ordinary := [name for name in posed if not is_linear(name)]:
        raise InputError(f"{folder}: mixes linear pictures with ordinary photos such as {ordinary[0]}; use one kind")
    summaries, views, cameras = {name: summarise(folder / name) for name in posed}, [], dict[Camera, Camera]()
    training = [summary for name, summary in summaries.items() if name not in held_out]
    mid_grey = shared_mid_grey_cd_m2(folder, training)
    for name, summary in summaries.items():
        header = PhotoHeader(summary.width, summary.height, None, 1)
        view = _view(folder / name, name, posed[name], header, name in held_out, cameras)
        darker_shots = 0 if view.held_out else summary.darker_shots(mid_grey)
        views.append(replace(view, mid_grey_cd_m2=mid_grey, darker_shots=darker_shots))
    return views, "file" if training[0].absolute else "relative"


def _stated(views: list[View], posed: dict[str, PosedPhoto]) -> tuple[list[View], Scale]:
    """A dataset's own exposures, which are relative, come before EXIF."""
    levels = {name: 1 / photo.exposure for name, photo in posed.items() if photo.exposure}
    return (
        ([replace(view, mid_grey_cd_m2=levels[view.name]) for view in views], "relative") if levels else (views, "exif")
    )


def _tabled(views: list[View], path: Path, files: list[str]) -> tuple[list[View], Scale]:
    """The table overrides EXIF. One without aperture or ISO cannot be compared with EXIF, which is then set aside."""
    table = read_exposure_table(path, files)
    levels = (table.mid_grey_cd_m2.get(view.name, view.mid_grey_cd_m2 if table.absolute else None) for view in views)
    views = [replace(view, mid_grey_cd_m2=level) for view, level in zip(views, levels, strict=True)]
    return views, "exif" if table.absolute else "relative"


def _view(
    path: Path, name: str, posed: PosedPhoto, header: PhotoHeader, held_out: bool, cameras: dict[Camera, Camera]
) -> View:
    if not np.isfinite(posed.world_to_camera).all():
        raise InputError(f"{path}: its pose in the model is not a number")
    # COLMAP poses the stored pixels. Other tools turn a photo upright first, which shows in their camera's shape.
    size = header.width, header.height
    upright = header.orientation > 4 and not posed.camera.has_shape(*size)
    if not posed.camera.has_shape(*size[:: -1 if upright else 1]):
        raise InputError(
            f"{path}: the photo is {header.width}x{header.height}, but the model's camera is "
            f"{posed.camera.width}x{posed.camera.height}; was it rotated or cropped after posing?"
        )
    try:
        camera = posed.camera.resized(*size[:: -1 if upright else 1])
        if camera not in cameras:  # shared, so that each pinhole is worked out once
            camera.check()
            if camera.is_wide and not faces_of(camera):
                raise InputError(f"its {camera.model} camera's distortion cannot be undone anywhere in the picture")
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    pose, mid_grey = (
        tuple(map(tuple, posed.world_to_camera.tolist())),
        header.exposure.mid_grey_cd_m2 if header.exposure else None,
    )
    camera = cameras.setdefault(camera, camera)
    return View(name, camera, pose, mid_grey, header.orientation, held_out, upright, truth=posed.truth)
