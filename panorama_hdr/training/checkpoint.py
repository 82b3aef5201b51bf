"""A training folder: what was asked for, the last checkpoint, and at the end the weights."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from torch import Tensor

from panorama_hdr.errors import InputError
from panorama_hdr.files.atomic import atomic_path
from panorama_hdr.network.model import Network, load_tensors, read_tensors, write_tensors
from panorama_hdr.training.recipe import Recipe

SETTINGS, CHECKPOINT = "training.json", "checkpoint.safetensors"
_VERSION = 1


@dataclass(frozen=True)
class Settings:
    data: list[str]
    recipe: Recipe
    start: str  # "shipped", "scratch" or a path
    vgg16: str | None


@dataclass(frozen=True)
class Position:
    stage: int
    step: int
    optimiser: dict[str, Tensor]


def write_settings(folder: Path, settings: Settings) -> None:
    with atomic_path(folder / SETTINGS) as temporary:
        temporary.write_text(json.dumps({"version": _VERSION, **asdict(settings)}, indent=1) + "\n", "utf-8")


def read_settings(folder: Path) -> Settings:
    path = folder / SETTINGS
    if not path.is_file():
        raise InputError(f"{folder}: holds no training to resume")
    try:
        stored = json.loads(path.read_bytes())
        if (version := stored.pop("version")) != _VERSION:
            raise InputError(f"{path}: this training has format {version}; upgrade mono-hdr-gs to resume it")
        return Settings(**stored | {"recipe": Recipe(**stored["recipe"])})
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path}: the file is damaged ({error})") from error


def write_checkpoint(folder: Path, network: Network, position: Position) -> None:
    metadata = {"stage": str(position.stage), "step": str(position.step)}
    write_tensors(folder / CHECKPOINT, network.state_dict() | position.optimiser, metadata)


def read_checkpoint(folder: Path, network: Network) -> Position:
    """Loads the checkpoint into `network`. Without one, training starts again from its first step."""
    if not (path := folder / CHECKPOINT).exists():
        return Position(0, 0, {})
    tensors, metadata = read_tensors(path)
    optimiser = {name: tensors.pop(name) for name in list(tensors) if "/" in name}
    load_tensors(path, network, tensors)
    if not all(metadata.get(name, "").isdecimal() for name in ("stage", "step")):
        raise InputError(f"{path}: the file is damaged: it does not say how far training had come")
    return Position(int(metadata["stage"]), int(metadata["step"]), optimiser)
