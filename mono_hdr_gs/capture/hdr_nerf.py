"""The HDR-NeRF dataset, as released and as repacked for HDR-GS, with the splits that their papers use.

A scene has five exposures at each pose, named POSE_0 to POSE_4.
"""

import json
import math
from dataclasses import replace
from pathlib import Path, PurePosixPath
from tokenize import TokenError

import numpy as np
from numpy.typing import NDArray

from mono_hdr_gs.capture.brackets import pose_and_shot, with_siblings
from mono_hdr_gs.capture.cameras import Camera
from mono_hdr_gs.capture.colmap import read_colmap
from mono_hdr_gs.capture.folders import MAX_PHOTOS, list_photos
from mono_hdr_gs.capture.poses import PosedPhoto, Poses
from mono_hdr_gs.capture.transforms import MAX_BYTES, from_opengl, read_transforms
from panorama_hdr.errors import InputError
from panorama_hdr.files.photos import read_photo_with_alpha

SHOTS, TRAINED = 5, (0, 2, 4)

_TABLE = "poses_bounds_exps.npy"
_USUAL, _NARROW = (1 / 8, 1 / 2, 2, 8, 32), (1 / 4, 1, 2, 4, 16)  # the only two spacings of the synthetic scenes


def read_hdr_nerf(scene: Path, whole_brackets: bool) -> Poses | None:
    """None unless the folder has one of the layouts.

    The release trains on one exposure drawn for each pose, unless `whole_brackets`; the repack always has three.
    """
    if (scene / "exposure_train.json").is_file():
        return _released_synthetic(scene, whole_brackets)
    real = (scene / _TABLE).is_file()
    folder = scene / ("input_images" if real else "images")
    if not real and not ((scene / "exr").is_dir() and (folder / f"0_{SHOTS - 1}.png").is_file()):
        return None
    files = list_photos(folder)
    if not files or len(files) % SHOTS or any((pose_and_shot(f) or "  ")[1] != n % SHOTS for n, f in enumerate(files)):
        raise InputError(f"{folder}: the HDR-NeRF layout needs photos POSE_0 to POSE_{SHOTS - 1} for every pose")
    rows = _read_table(scene / _TABLE, len(files)) if real else None
    if not (model := read_colmap(scene)):
        if rows is None:
            raise InputError(f"{scene}: the repacked HDR-NeRF layout needs its COLMAP model in sparse/0")
        return _released_real(scene, files, rows, whole_brackets)

    exposures = (
        rows[:, 17].tolist() if rows is not None else _synthetic_exposures(folder, files) * (len(files) // SHOTS)
    )
    posed = {PurePosixPath(photo.name).name: photo for photo in with_siblings(model.photos, files) or model.photos}
    photos = []
    for index, name in enumerate(files):  # sorted as text, so pose 10 comes before pose 1
        is_test, truth = bool(index // SHOTS % 2), None if real else f"exr/{name.rpartition('_')[0]}.exr"
        if name in posed and (is_test or index % SHOTS in TRAINED):
            photos.append(replace(posed[name], name=name, is_test=is_test, exposure=exposures[index], truth=truth))
    return replace(model, photos=photos, photo_folder=folder, is_selection=True)


def _drawn_shots(poses: int, whole_brackets: bool) -> list[tuple[int, ...]]:
    random = np.random.RandomState(1)  # HDR-NeRF's seed and generator, so that the draw is the published one
    return [TRAINED if whole_brackets else (int(random.choice(TRAINED)),) for _ in range(poses)]


def _released_synthetic(scene: Path, whole_brackets: bool) -> Poses:
    if not (poses := read_transforms(scene)):
        raise InputError(f"{scene}: the HDR-NeRF layout needs transforms_train.json beside exposure_train.json")
    photos = []
    for split in ("train", "test"):
        path, frames = scene / f"exposure_{split}.json", [p for p in poses.photos if p.is_test == (split == "test")]
        exposures = _read_exposures(path) if frames else {}
        chosen = _drawn_shots(len(frames), whole_brackets) if split == "train" else [tuple(range(SHOTS))] * len(frames)
        for number, (frame, shots) in enumerate(zip(frames, chosen, strict=True)):
            for name in (f"{Path(frame.name).as_posix()}_{shot}.png" for shot in shots):
                if name not in exposures:
                    raise InputError(f"{path}: has no exposure for {name[:200]!r}")
                truth = f"{split}_hdr/hdr_{number:03d}.exr"
                photos.append(replace(frame, name=name, exposure=exposures[name], truth=truth))
    return replace(poses, photos=photos, photo_folder=scene, is_selection=True)


def _read_exposures(path: Path) -> dict[str, float]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is over the limit of {MAX_BYTES:,} bytes")
        exposures = {str(PurePosixPath(name)): float(value) for name, value in json.loads(path.read_bytes()).items()}
        if not all(1e-12 < value < 1e12 for value in exposures.values()):
            raise ValueError("each must be a positive number")
    except (OSError, ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise InputError(f"{path}: not a readable table of exposures: {error}") from error
    return exposures


def _read_table(path: Path, photos: int) -> NDArray[np.float64]:
    try:
        with path.open("rb") as file:  # the header is checked first, as a false shape would be allocated
            version = np.lib.format.read_magic(file)
            reader = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
            shape, _, kind = reader(file)
        if shape != (photos, 18) or kind.kind not in "fiu" or photos > MAX_PHOTOS:
            raise ValueError(f"it is {shape} of {kind}, where {photos} photos need ({photos}, 18) numbers")
        rows = np.load(path, allow_pickle=False).astype(np.float64)
        if not (np.abs(rows) < 1e12).all() or rows[:, 17].min() <= 1e-12:
            raise ValueError("a number is out of range")
    except (ValueError, EOFError, SyntaxError, TypeError, TokenError) as error:
        raise InputError(f"{path}: not a table of poses and exposures: {error}") from error
    return rows


def _released_real(scene: Path, files: list[str], rows: NDArray[np.float64], whole_brackets: bool) -> Poses:
    """Even poses train. Every other photo is a test view, those poses' other exposures included."""
    shots, photos = _drawn_shots(-(-len(files) // (2 * SHOTS)), whole_brackets), []
    for index, (name, row) in enumerate(zip(files, rows, strict=True)):
        down, right, back, position, (height, width, focal) = row[:15].reshape(3, 5).T
        try:
            pose = from_opengl(np.column_stack([right, -down, back, position]))
        except ValueError as error:
            raise InputError(f"{scene / _TABLE}, row {index + 1}: {error}") from error
        camera = Camera("SIMPLE_PINHOLE", round(width), round(height), (float(focal), width / 2, height / 2))
        trains = index // SHOTS % 2 == 0 and index % SHOTS in shots[index // (2 * SHOTS)]
        photos.append(PosedPhoto(name, camera, pose, is_test=not trains, exposure=float(row[17])))
    return Poses(scene / _TABLE, photos, np.zeros((0, 3)), scene / "input_images", is_selection=True)


def _synthetic_exposures(folder: Path, files: list[str]) -> list[float]:
    """The repack states none, and sources disagree on four scenes, so two training photos say which spacing holds."""
    dark, middle = (read_photo_with_alpha(folder / files[shot])[0][::2, ::2] for shot in TRAINED[:2])
    telling = (dark > 15) & (middle < 240) if dark.shape == middle.shape else np.zeros(0, bool)
    if not telling.any():
        return list(_USUAL)
    low, high = ((codes[telling] / 255) ** 2.2 for codes in (dark, middle))  # undoes (x / (1 + x)) ^ (1 / 2.2)
    ratio = np.median(high * (1 - low) / ((1 - high) * low + 1e-12))
    return list(_NARROW if ratio < math.sqrt(_USUAL[2] / _USUAL[0] * _NARROW[2] / _NARROW[0]) else _USUAL)
