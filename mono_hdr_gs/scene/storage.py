"""A run on disk: run.json says what was trained and how, and scene.safetensors holds what was learned.

All that changes during training is in the one tensor file, so replacing it is a complete, atomic checkpoint.
"""

import json
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, astuple, dataclass, fields, replace
from pathlib import Path
from typing import Any, get_args

import numpy as np
import torch
from filelock import FileLock, Timeout
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from mono_hdr_gs.capture.brackets import ExposureChoice
from mono_hdr_gs.capture.cameras import Camera
from mono_hdr_gs.capture.linear import MAX_DARKER_SHOTS
from mono_hdr_gs.capture.survey import Scale, Survey, View
from mono_hdr_gs.raster.field.interface import Field
from mono_hdr_gs.raster.interface import Gaussians
from mono_hdr_gs.raster.scenes import Scene
from mono_hdr_gs.scene.converters import KNOTS, Converters
from mono_hdr_gs.scene.paper_converters import H2L_SIZE, L2H_SIZE, PaperConverters, TruthFit
from mono_hdr_gs.scene.run import DEPTH_MAP_PX, AnyConverters, Run
from mono_hdr_gs.scene.sources import NO_SOURCE, Metering, Sources, brightened
from panorama_hdr.errors import InputError
from panorama_hdr.files.atomic import PARTIAL_PREFIX, atomic_path

FORMAT, FORMAT_VERSION = "mono-hdr-gs run", 3
MANIFEST, TENSORS, LOCK = "run.json", "scene.safetensors", ".lock"

_MAX_LOG = 30
_ROWS = {
    "means": (3,),
    "rotations": (4,),
    "log_scales": (3,),
    "opacity_logits": (1,),
    "colours": (3,),
    "harmonics": (0, 9, 24, 45),
}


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
    with _damage_reported(path):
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
    covariance = _checked_covariance(np.array(stored["covariance"], np.float64), len(logs) + 1)
    if not (np.abs(logs) < _MAX_LOG).all():
        raise ValueError("a source's factor is out of range")
    return Metering(tuple(logs.tolist()), tuple(map(tuple, covariance.tolist())))


def _checked_covariance(covariance: NDArray[np.float64], size: int) -> NDArray[np.float64]:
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


def write_tensors(
    folder: Path,
    step: int,
    scene: Scene,
    converters: AnyConverters,
    log_gains: Tensor,
    extras: Mapping[str, Tensor],
) -> None:
    """`extras` are what resuming needs or, in a finished run, what recovery found."""
    tensors = prefixed("field" if isinstance(scene, Field) else "gaussians", scene)
    tensors |= {**_converter_tensors(converters), "log_gains": log_gains, **extras}
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    if not all(map(_is_finite, tensors.values())):
        raise InputError(f"{folder}: training diverged by step {step}, so it was not saved; lower the recipe's rates")
    with atomic_path(folder / TENSORS) as temporary:
        mode = temporary.stat().st_mode
        try:
            save_file(tensors, temporary, {"step": str(step)})
        except SafetensorError as error:
            raise OSError(str(error)) from error
        temporary.chmod(mode)  # safetensors leaves a file that only its owner can read


def _converter_tensors(converters: AnyConverters) -> dict[str, Tensor]:
    if isinstance(converters, Converters):
        curve = {"inverse_response": converters.inverse_response, "black_level": converters.black_level}
        return curve | {"vignetting": torch.tensor(converters.vignetting)}
    fit = {"truth_fit": torch.tensor(astuple(converters.truth))} if converters.truth else {}
    return {"plain_networks" if converters.plain else "networks": converters.weights, **fit}


def _converters_from(tensors: Mapping[str, Tensor]) -> AnyConverters:
    if "inverse_response" in tensors:
        converters = Converters(tensors["inverse_response"].view(KNOTS), tensors["black_level"].view(()))
        return replace(converters, vignetting=float(tensors.get("vignetting", 0)))
    plain, fit = (
        "plain_networks" in tensors,
        TruthFit(*tensors["truth_fit"].tolist()) if "truth_fit" in tensors else None,
    )
    if fit and (fit.gain <= 0 or fit.clip_cd_m2 < 0):
        raise ValueError("truth_fit is out of range")
    return PaperConverters(tensors["plain_networks" if plain else "networks"].view(L2H_SIZE + H2L_SIZE), plain, fit)


def write_finished(folder: Path, run: Run) -> None:
    found: dict[str, Any] = {"depth_maps": run.depth_maps, "pose_corrections": run.pose_corrections}
    if run.sources is not None:
        found |= {"sources.labels": run.sources.labels, "sources.covariance": run.sources.covariance}
    extras = {name: torch.as_tensor(values).float() for name, values in found.items() if values is not None}
    write_tensors(folder, run.step, run.scene, run.converters, torch.from_numpy(run.log_gains), extras)


def read_tensors(folder: Path, device: torch.device, extras: bool) -> tuple[int, dict[str, Tensor]]:
    """The step reached, and the tensors. All are finite float32."""
    path = folder / TENSORS
    if not path.is_file():
        raise InputError(f"{folder}: training stopped before its first checkpoint; run train again with --resume")
    with _damage_reported(path), safe_open(path, "pt") as file:
        names = [name for name in file.keys() if extras or not name.startswith("training.")]  # noqa: SIM118
        tensors = {name: file.get_tensor(name).clone() for name in names}  # a mapped file cannot be replaced everywhere
        if broken := [name for name, t in tensors.items() if t.dtype != torch.float32 or not _is_finite(t)]:
            raise ValueError(f"{broken[0]} is not all finite float32")
        return int(file.metadata()["step"]), {name: tensor.to(device) for name, tensor in tensors.items()}


def prefixed(prefix: str, scene: Scene) -> dict[str, Tensor]:
    return {f"{prefix}.{name}": tensor for name, tensor in scene.named().items()}


def gaussians_from(folder: Path, tensors: Mapping[str, Tensor], prefix: str) -> Gaussians:
    """Shapes are checked here because the kernels trust them."""
    with _damage_reported(folder / TENSORS):
        gaussians = Gaussians(*(tensors[f"{prefix}.{field.name}"] for field in fields(Gaussians)))
        for name, tensor in gaussians.named().items():
            if tensor.shape not in [(rows, len(gaussians)) for rows in _ROWS[name]]:
                raise ValueError(f"{prefix}.{name} has the shape {list(tensor.shape)}")
    return gaussians


def field_from(folder: Path, tensors: Mapping[str, Tensor]) -> Field:
    with _damage_reported(folder / TENSORS):
        field = Field(*(tensors[f"field.{part.name}"] for part in fields(Field)))
        field.check()
    return field


def read_run(folder: Path, device: torch.device, metered: bool = True) -> Run:
    """Without `metered`, the run is as it was before any meter readings."""
    manifest = read_manifest(folder)
    manifest = manifest if metered else replace(manifest, metered_clip_cd_m2=None, metering=None)
    step, tensors = read_tensors(folder, device, extras=False)
    scene = field_from(folder, tensors) if "field.planes" in tensors else gaussians_from(folder, tensors, "gaussians")
    sources, depth_maps = None, None
    with _damage_reported(folder / TENSORS):
        converters = _converters_from(tensors)
        log_gains = tensors["log_gains"].view(len(manifest.survey.training_views), 3).cpu().numpy()
        survey, corrections = manifest.survey, None
        if "pose_corrections" in tensors:
            corrections = tensors["pose_corrections"].view(len(survey.training_photos), 6).cpu().numpy()
            survey = survey.corrected(corrections)
        if "sources.labels" in tensors and isinstance(scene, Gaussians):
            sources = _sources_from(tensors, len(scene))
            shape = len(manifest.survey.depth_views), DEPTH_MAP_PX, DEPTH_MAP_PX
            depth_maps = tensors["depth_maps"].view(shape).cpu().numpy()
    if manifest.metering:
        if sources is None or isinstance(scene, Field) or len(sources) != len(manifest.metering.log_factors):
            raise InputError(f"{folder / MANIFEST}: its meter readings are for another scene; run calibrate again")
        scene = brightened(scene, sources.labels, np.exp(manifest.metering.log_factors))
    return Run(
        name=str(folder),
        photo_folder=str(folder.resolve() / (manifest.photo_folder or Path(manifest.capture_folder, "images"))),
        survey=survey,
        pose_corrections=corrections,
        scene=scene,
        converters=converters,
        log_gains=log_gains,
        max_photo_px=manifest.recipe["max_photo_px"],
        metered_clip_cd_m2=manifest.metered_clip_cd_m2,
        step=step,
        steps=manifest.recipe["steps"],
        sources=sources,
        metering=manifest.metering,
        depth_maps=depth_maps,
        metres_per_unit=manifest.metres_per_unit,
    )


def _sources_from(tensors: Mapping[str, Tensor], count: int) -> Sources:
    labels, covariance = tensors["sources.labels"].view(count).long(), tensors["sources.covariance"]
    if ((labels < NO_SOURCE) | (labels >= len(covariance))).any():
        raise ValueError("sources.labels is out of range")
    return Sources(labels, _checked_covariance(covariance.cpu().double().numpy(), len(covariance)))


def has_content(folder: Path, *besides: str) -> bool:
    """Whether anything but the leavings of a killed process is there."""
    return any(p.name not in (LOCK, *besides) and not p.name.startswith(PARTIAL_PREFIX) for p in folder.glob("*"))


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Creates the folder, and keeps other writers out. If nothing gets written, the new folder is removed."""
    existed, lock = folder.exists(), FileLock(folder / LOCK, timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout as error:
        raise InputError(f"{folder}: another process is writing this run") from error
    except OSError as error:
        raise InputError(f"{folder}: cannot write a run there: {error.strerror}") from error
    try:
        for leftover in folder.glob(f"{PARTIAL_PREFIX}*.safetensors"):
            leftover.unlink()
        yield
    finally:
        lock.release()
        if not existed and not has_content(folder):
            with suppress(OSError):
                (folder / LOCK).unlink(missing_ok=True)
                folder.rmdir()


def _is_finite(tensor: Tensor) -> bool:
    return not tensor.numel() or bool(torch.stack(tensor.aminmax()).isfinite().all())


@contextmanager
def _damage_reported(path: Path) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise
    except (ValueError, TypeError, LookupError, OverflowError, RuntimeError, SafetensorError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise InputError(f"{path}: the file is damaged: {cause}") from error
