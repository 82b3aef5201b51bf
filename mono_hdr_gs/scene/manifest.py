"""run.json, which says what was trained and how."""

import json
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, get_args

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError

from mono_hdr_gs.capture.brackets import ExposureChoice
from mono_hdr_gs.capture.cameras import Camera
from mono_hdr_gs.capture.linear import MAX_DARKER_SHOTS
from mono_hdr_gs.capture.survey import Scale, Survey, View
from mono_hdr_gs.scene.sources import Metering
from panorama_hdr.errors import InputError
from panorama_hdr.files.atomic import atomic_path

FORMAT, FORMAT_VERSION = "mono-hdr-gs run", 3
MANIFEST = "run.json"

_MAX_LOG = 30


@dataclass(frozen=True)
class Manifest:
    capture_folder: str
    holdout: int | None
    recipe: dict[str, Any]
    survey: Survey
    metered_clip_cd_m2: float | None = None
    metering: Metering | None = None
    photo_folder: str | None = None  # relative to the run if inside it; None for images/ in the capture
    metres_per_unit: float | None = None
    truth_folder: str | None = None  # of the HDR views that it trains on
    exposure_index: ExposureChoice = None


def write_manifest(folder: Path, manifest: Manifest) -> None:
    with atomic_path(folder / MANIFEST) as temporary:
        temporary.write_text(json.dumps({"format": FORMAT, "version": FORMAT_VERSION, **asdict(manifest)}) + "\n")


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    if not path.is_file():
        raise InputError(f"{folder}: not a run: it has no {MANIFEST}" if folder.exists() else f"{folder}: no such run")
    with damage_reported(path):
        stored = json.loads(path.read_bytes())
        if stored["format"] != FORMAT:
            raise ValueError(f"its format is {stored['format']!r}")
        if stored["version"] > FORMAT_VERSION:
            raise InputError(
                f"{path}: written in run format {stored['version']} by a newer release; upgrade to open it"
            )
        metered, metres = stored["metered_clip_cd_m2"], stored.get("metres_per_unit")
        if not (
            all(0 < (scale or 1) < math.inf for scale in (metered, metres)) and stored["recipe"]["max_photo_px"] >= 1
        ):
            raise ValueError("a scale is out of range")
        return Manifest(
            str(stored["capture_folder"]),
            stored["holdout"] and int(stored["holdout"]),
            {**stored["recipe"], **{key: int(stored["recipe"][key]) for key in ("steps", "max_photo_px")}},
            _parse_survey(stored["survey"]),
            float(metered) if metered else None,
            _parse_metering(stored["metering"]) if stored.get("metering") else None,
            str(stored["photo_folder"]) if stored.get("photo_folder") else None,
            float(metres) if metres else None,
            str(stored["truth_folder"]) if stored.get("truth_folder") else None,
            choice if (choice := stored.get("exposure_index")) in (None, "all", "middle") else int(choice),
        )


def _parse_metering(stored: Mapping[str, Any]) -> Metering:
    logs = np.array(stored["log_factors"], np.float64).reshape(-1)
    covariance = checked_covariance(np.array(stored["covariance"], np.float64), len(logs) + 1)
    if not (np.abs(logs) < _MAX_LOG).all():
        raise ValueError("a source's factor is out of range")
    return Metering(tuple(logs.tolist()), tuple(map(tuple, covariance.tolist())))


def checked_covariance(covariance: NDArray[np.float64], size: int) -> NDArray[np.float64]:
    sound = covariance.shape == (size, size) and (np.abs(covariance) < _MAX_LOG).all()
    if not sound or (np.linalg.eigvalsh(covariance) <= 0).any():
        raise ValueError("a covariance is misshapen or out of range")
    return covariance


def _parse_survey(stored: Mapping[str, Any]) -> Survey:
    cameras: dict[Camera, Camera] = {}
    views = []
    for view in stored["views"]:
        lens, mid_grey = view["camera"], view["mid_grey_cd_m2"]
        camera = Camera(str(lens["model"]), int(lens["width"]), int(lens["height"]), tuple(map(float, lens["params"])))
        pose = tuple((float(a), float(b), float(c), float(d)) for a, b, c, d in view["world_to_camera"])
        camera, exposure = cameras.setdefault(camera, camera), float(mid_grey) if mid_grey else None
        flags = int(view["orientation"]), bool(view["held_out"]), bool(view.get("posed_upright"))
        extras = int(view.get("darker_shots", 0)), str(view["truth"]) if view.get("truth") else None
        views.append(View(str(view["name"]), camera, pose, exposure, *flags, *extras))
    stated = [bool(view.mid_grey_cd_m2) for view in views if not view.held_out]
    if "scale" not in stored and 2 * sum(stated) <= len(stated):  # format 1 used EXIF only if most photos had it
        views = [replace(view, mid_grey_cd_m2=None) for view in views]
    (x, y, z), (up_x, up_y, up_z) = map(float, stored["centre"]), map(float, stored["up"])
    survey = Survey(tuple(views), (x, y, z), float(stored["unit"]), (up_x, up_y, up_z), stored.get("scale", "exif"))
    if best := stored.get("best_mid_grey_cd_m2"):
        survey = replace(survey, best_mid_grey_cd_m2=float(best))
    known = all(0 <= view.darker_shots <= MAX_DARKER_SHOTS and 1 <= view.orientation <= 8 for view in views)
    if not known or survey.scale not in get_args(Scale):
        raise ValueError("its scale, or a view's orientation or darker shots, is out of range")
    if not survey.training_photos:
        raise ValueError("it lists no training views")
    poses = np.array([view.world_to_camera for view in views]).reshape(len(views), 3, 4)
    scales = [survey.unit, math.hypot(*survey.up), float(best or 1), *(view.mid_grey_cd_m2 or 1 for view in views)]
    if not (np.isfinite(poses).all() and np.isfinite(survey.centre).all() and all(0 < x < math.inf for x in scales)):
        raise ValueError("a pose, exposure or scale is out of range")
    try:
        for camera in cameras:
            camera.check()
    except InputError as error:
        raise ValueError(error) from error
    return survey


@contextmanager
def damage_reported(path: Path) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise
    except (ValueError, TypeError, LookupError, OverflowError, RuntimeError, SafetensorError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise InputError(f"{path}: the file is damaged: {cause}") from error
