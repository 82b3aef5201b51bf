"""Reading transforms.json as nerfstudio, instant-ngp and the Blender NeRF scenes write it."""

import json
import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from plyfile import PlyData, PlyParseError

from mono_hdr_gs.capture.cameras import Camera
from mono_hdr_gs.capture.folders import child
from mono_hdr_gs.capture.poses import PosedPhoto, Poses
from panorama_hdr.errors import InputError

MAX_BYTES = 100_000_000
_FROM_OPENGL = np.diag([1.0, -1.0, -1.0])  # their cameras have y up and look along −z
_PERSPECTIVE = ("OPENCV", "PINHOLE", "SIMPLE_PINHOLE", "SIMPLE_RADIAL", "RADIAL")


def read_transforms(place: Path) -> Poses | None:
    """From a JSON file, or a folder's transforms.json, or its transforms_train.json with transforms_test.json."""
    choices = [place] if place.is_file() else [child(place, "transforms.json"), child(place, "transforms_train.json")]
    path = next(filter(Path.is_file, choices), None)
    if path is None:
        return None
    photos, points = _read(path, is_test=False)
    if (
        path.name.casefold() == "transforms_train.json"
        and (tests := child(path.parent, "transforms_test.json")).is_file()
    ):
        training = {photo.name for photo in photos}
        photos += [photo for photo in _read(tests, is_test=True)[0] if photo.name not in training]
    return Poses(path, photos, points, _common_folder(path.parent, [photo.name for photo in photos]))


def _common_folder(root: Path, names: list[str]) -> Path | None:
    if not names or any(Path(name).is_absolute() for name in names):
        return None  # written on another machine, most likely
    folder = root / os.path.commonpath([Path(name).parent for name in names])
    return folder if os.path.isdir(folder) else None  # noqa: PTH112 (Path.is_dir raises on an overlong name)


def _read(path: Path, is_test: bool) -> tuple[list[PosedPhoto], NDArray[np.float64]]:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: over the limit of {MAX_BYTES:,} bytes for a file of poses")
    where = str(path)
    try:
        content, photos = json.loads(path.read_bytes()), []
        shared = {name: value for name, value in content.items() if name != "frames"}
        for number, frame in enumerate(list(content["frames"]), 1):
            where, settings = f"{path}, frame {number}", shared | frame
            mask = path.parent / settings["mask_path"].replace("\\", "/") if settings.get("mask_path") else None
            name = os.path.normpath(settings["file_path"].replace("\\", "/"))
            photos.append(
                PosedPhoto(name, _camera(settings), from_opengl(frame["transform_matrix"]), None, mask, is_test)
            )
        where = str(path)
        points = path.parent / content["ply_file_path"] if content.get("ply_file_path") else None
    except KeyError as error:
        raise InputError(f"{where}: {error} is missing") from error
    except (ValueError, TypeError, AttributeError, IndexError, ArithmeticError, RecursionError) as error:
        raise InputError(f"{where}: not a valid file of poses: {error}") from error
    return photos, _points(points) if points and os.path.isfile(points) else np.zeros((0, 3))  # noqa: PTH113


def from_opengl(matrix: Any) -> NDArray[np.float64]:
    """World to camera [3, 4], from camera to world. Raises `ValueError` unless that is a rigid motion."""
    camera_to_world = np.array(matrix, np.float64)[:3].reshape(3, 4)
    if not (np.abs(camera_to_world) < 1e30).all():
        raise ValueError("its transform_matrix is not all numbers")
    # A scaled Blender camera, or rounding, leaves axes that are not quite a rotation.
    left, stretches, right = np.linalg.svd(camera_to_world[:, :3])
    if np.linalg.det(camera_to_world[:, :3]) <= 0 or stretches[0] > 1.05 * stretches[2]:
        raise ValueError("its transform_matrix mirrors or skews")
    rotation = _FROM_OPENGL @ (left @ right).T
    return np.column_stack([rotation, -rotation @ camera_to_world[:, 3]])


def _camera(settings: Mapping[str, Any]) -> Camera:
    width, height = int(settings.get("w", 0)), int(settings.get("h", 0))
    model = str(settings.get("camera_model", "OPENCV_FISHEYE" if settings.get("is_fisheye") else "OPENCV")).upper()
    if odd := [name for name in ("equirectangular", "ftheta_p0") if settings.get(name)]:  # the first is equal-area
        raise ValueError(f"instant-ngp's {odd[0]} lens has no match in COLMAP")
    if model == "EQUIRECTANGULAR" or settings.get("latlong"):
        return Camera("EQUIRECTANGULAR", 2, 1, (2.0, 1.0))
    if not (width and height):
        if "camera_angle_x" not in settings:
            raise ValueError("it needs w and h, or camera_angle_x")
        return Camera("SIMPLE_PINHOLE", 0, 0, (0.5 / math.tan(settings["camera_angle_x"] / 2), 0, 0))
    focals = [
        float(settings.get(f"fl_{axis}") or side / 2 / math.tan(settings[f"camera_angle_{axis}"] / 2))
        for axis, side in (("x", width), ("y", height))
        if settings.get(f"fl_{axis}") or f"camera_angle_{axis}" in settings
    ]
    if not focals:
        raise ValueError("it needs fl_x or camera_angle_x")
    lens = focals[0], focals[-1], float(settings.get("cx", width / 2)), float(settings.get("cy", height / 2))
    listed = dict(zip(("k1", "k2", "k3", "k4", "p1", "p2"), settings.get("distortion_params", ()), strict=False))
    k1, k2, k3, k4, p1, p2 = (
        float(listed.get(name, settings.get(name, 0))) for name in ("k1", "k2", "k3", "k4", "p1", "p2")
    )
    if model == "OPENCV_FISHEYE":
        return Camera("THIN_PRISM_FISHEYE", width, height, (*lens, k1, k2, p1, p2, k3, k4, 0, 0))
    if model not in _PERSPECTIVE or k4:
        raise ValueError(f"its camera, {model[:40]}{' with k4' if k4 else ''}, has no match in COLMAP")
    if not any((k1, k2, k3, p1, p2)):
        return Camera("PINHOLE", width, height, lens)
    return Camera("FULL_OPENCV", width, height, (*lens, k1, k2, p1, p2, k3, 0, 0, 0))


def _points(path: Path) -> NDArray[np.float64]:
    try:
        vertices = PlyData.read(path)["vertex"]
        return np.column_stack([vertices[axis] for axis in "xyz"]).astype(np.float64)
    except (PlyParseError, KeyError, ValueError, MemoryError) as error:
        raise InputError(f"{path}: not a readable PLY of points ({error})") from error
