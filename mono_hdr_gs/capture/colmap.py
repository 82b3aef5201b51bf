"""Reading a capture: photos in images/, and a COLMAP model in sparse/."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mono_hdr_gs.capture.binary_check import check_binary_model
from mono_hdr_gs.capture.cameras import Camera
from mono_hdr_gs.capture.survey import Survey, View, estimate_up
from panorama_hdr.errors import InputError
from panorama_hdr.files.photos import read_photo_header

MIN_TRAINING_VIEWS = 3
MAX_PHOTOS = 20_000
PHOTO_SUFFIXES = {".jpg", ".jpeg", ".png", ".tif", ".tiff", ".webp", ".bmp"}


@dataclass(frozen=True)
class Capture:
    folder: Path
    survey: Survey
    points: NDArray[np.float64]  # [P, 3] in scene units
    sightings: tuple[NDArray[np.int64], ...]  # for each training view, the points it saw

    def photo_path(self, view: View) -> Path:
        return self.folder / "images" / view.name


def load_capture(folder: Path, holdout: int | None, warn: Callable[[str], None]) -> Capture:
    """Reads the model and the photos' headers. With `holdout` N, photos 0, N, 2N, ... by name are test views."""
    if holdout is not None and holdout < 2:
        raise InputError(f"--holdout must be 2 or more, not {holdout}; leave it out to train on every photo")
    model_folder, model = _read_model(folder)
    posed = {image.name.replace("\\", "/"): image for image in model.images.values() if image.has_pose}
    names = _photo_names(folder / "images", set(posed))
    if unposed := [name for name in names if name not in posed]:
        warn(f"Skipping photos that have no pose in {model_folder}: {_some(unposed)}")
    held_out = set(names[::holdout] if holdout else ())
    cameras: dict[Camera, Camera] = {}
    views = [_view(folder / "images", name, posed[name], name in held_out, cameras) for name in sorted(posed)]
    training = [view for view in views if not view.held_out]
    if len(training) < MIN_TRAINING_VIEWS:
        raise InputError(
            f"{model_folder}: too few views: {len(training)} to train on, and {MIN_TRAINING_VIEWS} are needed"
        )

    points, sightings = _points(model, [posed[view.name].image_id for view in training])
    positions = np.array([view.position for view in training])
    survey = Survey(
        tuple(views),
        tuple(positions.mean(0).tolist()),
        _typical_distance(model_folder, positions, points, sightings),
        tuple(estimate_up(training).tolist()),
    )
    if (unknown := [view.name for view in training if not view.mid_grey_cd_m2]) and survey.reference_mid_grey_cd_m2:
        warn(f"Estimating the exposure of photos whose EXIF has none: {_some(unknown)}")
    return Capture(folder, survey, survey.to_scene(points), sightings)


def _read_model(folder: Path) -> tuple[Path, Any]:
    """The model with the most posed photos, since COLMAP numbers its models in no order of size."""
    import pycolmap  # after NumPy: imported first, it breaks zlib for the whole process

    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    places = [folder / "sparse", *sorted(folder.glob("sparse/*"))]
    kinds = [kind for kind in pycolmap.CameraModelId.__members__.values() if kind.value >= 0]
    counts = {kind.value: len(pycolmap.Camera.create_from_model_id(1, kind, 1, 1, 1).params) for kind in kinds}
    models = {}
    for place in places:
        if (place / "cameras.bin").is_file() or (place / "cameras.txt").is_file():
            check_binary_model(place, counts)
            try:
                models[place] = pycolmap.Reconstruction(place)
            except (ValueError, RuntimeError, IndexError, MemoryError) as error:
                raise InputError(f"{place}: the COLMAP model is damaged or incomplete ({error})") from error
    if not models:
        raise InputError(f"{folder}: no COLMAP model; expected cameras, images and points3D (.bin or .txt) in sparse/0")
    return max(models.items(), key=lambda item: item[1].num_reg_images())


def _photo_names(images: Path, posed: set[str]) -> list[str]:
    if not images.is_dir():
        raise InputError(f"{images}: no such folder; the photos belong there")
    if len(posed) > MAX_PHOTOS:
        raise InputError(f"{images}: {len(posed):,} photos are over the limit of {MAX_PHOTOS:,}")
    if outside := sorted(name for name in posed if Path(name).is_absolute() or ".." in Path(name).parts):
        raise InputError(f"{images}: the model names photos outside this folder: {_some(outside)}")
    if missing := sorted(name for name in posed if not (images / name).is_file()):
        raise InputError(f"{images}: photos that the model names are missing: {_some(missing)}")
    files = (path.relative_to(images) for path in images.rglob("*") if path.suffix.lower() in PHOTO_SUFFIXES)
    return sorted(posed | {path.as_posix() for path in files if not path.as_posix().startswith(".")})


def _view(images: Path, name: str, image: Any, held_out: bool, cameras: dict[Camera, Camera]) -> View:
    path, colmap = images / name, image.camera
    header, pose = read_photo_header(path), image.cam_from_world().matrix()
    if not np.isfinite(pose).all():
        raise InputError(f"{path}: its pose in the model is not a number")
    camera = Camera(colmap.model.name, colmap.width, colmap.height, tuple(colmap.params.tolist()))
    if (header.width, header.height) != (camera.width, camera.height):
        if abs(header.width * camera.height - header.height * camera.width) > camera.width + camera.height:
            raise InputError(
                f"{path}: the photo is {header.width}x{header.height}, but the model's camera is "
                f"{camera.width}x{camera.height}; was it rotated or cropped after posing?"
            )
        resized = camera.to_colmap()
        resized.rescale(header.width, header.height)
        camera = Camera(camera.model, header.width, header.height, tuple(resized.params.tolist()))
    camera = cameras.setdefault(camera, camera)  # shared, so that each pinhole is worked out once
    try:
        camera.check()
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    mid_grey = header.exposure.mid_grey_cd_m2 if header.exposure else None
    return View(name, camera, tuple(map(tuple, pose.tolist())), mid_grey, header.orientation, held_out)


def _points(model: Any, image_ids: list[int]) -> tuple[NDArray[np.float64], tuple[NDArray[np.int64], ...]]:
    seen: dict[int, list[int]] = {image_id: [] for image_id in image_ids}
    positions = np.zeros((model.num_points3D(), 3))
    for index, (_, point) in enumerate(sorted(model.points3D.items())):
        positions[index] = point.xyz
        for element in point.track.elements:
            seen.get(element.image_id, []).append(index)
    finite = np.isfinite(positions.sum(1))
    indices = (np.unique(np.array(points, np.int64)) for points in seen.values())
    return np.nan_to_num(positions, posinf=0, neginf=0), tuple(points[finite[points]] for points in indices)


def _typical_distance(
    model_folder: Path, cameras: NDArray[np.float64], points: NDArray[np.float64], sightings: tuple[NDArray, ...]
) -> float:
    baseline = float(np.linalg.norm(cameras - cameras.mean(0), axis=1).mean())
    pairs = zip(cameras, sightings, strict=True)
    distances = [np.median(np.linalg.norm(points[seen] - camera, axis=1)) for camera, seen in pairs if len(seen)]
    distance = float(np.median(distances)) if distances else 2 * baseline
    if not baseline > 1e-6 * distance or not distance > 0:
        raise InputError(f"{model_folder}: every photo was taken from the same point, so depth cannot be recovered")
    return distance


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
