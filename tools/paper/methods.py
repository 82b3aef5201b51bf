"""The table's rows: how each is trained and scored."""

import json
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import mono_hdr_gs
from mono_hdr_gs.metrics import LpipsNetwork
from mono_hdr_gs.raster.devices import DeviceName
from panorama_hdr.files.atomic import atomic_path
from tools.paper.scenes import Scene

MethodName = Literal["gs-truth", "gs", "nerf", "no-loop", "plain", "default", "multi"]


@dataclass(frozen=True)
class Method:
    title: str
    preset: str
    truth: Literal["needed", "if any", "never"]
    settings: str = ""


METHODS: dict[MethodName, Method] = {
    "gs-truth": Method("Mono-HDR-GS", "paper", "needed"),
    "no-loop": Method("Mono-HDR-GS, no closed loop", "paper", "if any", "loop_weight = 0"),
    "plain": Method("Mono-HDR-GS, plain MLPs", "paper", "if any", 'converters = "plain"'),
    "nerf": Method("Mono-HDR-NeRF", "paper-nerf", "if any"),
    "gs": Method("Mono-HDR-GS", "paper", "never"),
    "default": Method("Default", "default", "never"),
    "multi": Method("Default, multi-exposure", "default", "never"),
}


@dataclass(frozen=True)
class Options:
    steps: int | None
    exposure_index: int
    lpips: LpipsNetwork | None
    device: DeviceName | None


def measure(scene: Scene, name: MethodName, folder: Path, options: Options) -> dict[str, Any] | None:
    """The scores, or None if the scene lacks what the method needs. A run already in `folder` is carried on."""
    method, multi = METHODS[name], name == "multi"
    capture, truth = scene.multi_exposure if multi else scene.folder, scene.training_truth
    if capture is None or (method.truth == "needed" and not truth):
        return None
    truth, config, clock = None if method.truth == "never" else truth, folder / f"{name}.toml", folder / f"{name}.json"
    write_text(config, method.settings + "\n")
    fresh, start = not (folder / name).exists(), time.monotonic()
    run = mono_hdr_gs.train(
        capture, folder / name, holdout=None if multi and capture != scene.folder else scene.holdout,
        preset=method.preset, config=config, steps=options.steps, hdr_truth=truth,
        exposure_index="all" if multi else options.exposure_index if scene.has_brackets else None,
        device=options.device, resume=True,
    )  # fmt: skip
    if fresh:  # a resumed run's time is only a part
        write_text(clock, json.dumps(time.monotonic() - start))
    scores = asdict(mono_hdr_gs.evaluate_run(run, scene.test_truth, lpips=options.lpips))
    seconds = json.loads(clock.read_bytes()) if clock.exists() else None
    return {"method": method.title, "hdr_truth": bool(truth), "steps": run.steps, "train_seconds": seconds, **scores}


def write_text(path: Path, text: str) -> None:
    with atomic_path(path) as temporary:
        temporary.write_text(text, "utf-8")
