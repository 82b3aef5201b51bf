"""A run on disk: beside its manifest, scene.safetensors holds what was learned.

All that changes during training is in the one tensor file, so replacing it is a complete, atomic checkpoint.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import astuple, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock, Timeout
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from mono_hdr_gs.raster.field.interface import Field
from mono_hdr_gs.raster.interface import Gaussians
from mono_hdr_gs.raster.scenes import Scene
from mono_hdr_gs.scene.converters import KNOTS, Converters
from mono_hdr_gs.scene.manifest import MANIFEST, checked_covariance, damage_reported, read_manifest
from mono_hdr_gs.scene.paper_converters import H2L_SIZE, L2H_SIZE, PaperConverters, TruthFit
from mono_hdr_gs.scene.run import DEPTH_MAP_PX, AnyConverters, Run
from mono_hdr_gs.scene.sources import NO_SOURCE, Sources, brightened
from panorama_hdr.errors import InputError
from panorama_hdr.files.atomic import PARTIAL_PREFIX, atomic_path

TENSORS, LOCK = "scene.safetensors", ".lock"

_ROWS = {
    "means": (3,),
    "rotations": (4,),
    "log_scales": (3,),
    "opacity_logits": (1,),
    "colours": (3,),
    "harmonics": (0, 9, 24, 45),
}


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
    with damage_reported(path), safe_open(path, "pt") as file:
        names = [name for name in file.keys() if extras or not name.startswith("training.")]  # noqa: SIM118
        tensors = {name: file.get_tensor(name).clone() for name in names}  # a mapped file cannot be replaced everywhere
        if broken := [name for name, t in tensors.items() if t.dtype != torch.float32 or not _is_finite(t)]:
            raise ValueError(f"{broken[0]} is not all finite float32")
        return int(file.metadata()["step"]), {name: tensor.to(device) for name, tensor in tensors.items()}


def prefixed(prefix: str, scene: Scene) -> dict[str, Tensor]:
    return {f"{prefix}.{name}": tensor for name, tensor in scene.named().items()}


def gaussians_from(folder: Path, tensors: Mapping[str, Tensor], prefix: str) -> Gaussians:
    """Shapes are checked here because the kernels trust them."""
    with damage_reported(folder / TENSORS):
        gaussians = Gaussians(*(tensors[f"{prefix}.{field.name}"] for field in fields(Gaussians)))
        for name, tensor in gaussians.named().items():
            if tensor.shape not in [(rows, len(gaussians)) for rows in _ROWS[name]]:
                raise ValueError(f"{prefix}.{name} has the shape {list(tensor.shape)}")
    return gaussians


def field_from(folder: Path, tensors: Mapping[str, Tensor]) -> Field:
    with damage_reported(folder / TENSORS):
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
    with damage_reported(folder / TENSORS):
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
    return Sources(labels, checked_covariance(covariance.cpu().double().numpy(), len(covariance)))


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
