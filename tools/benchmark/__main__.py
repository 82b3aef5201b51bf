"""Times the product on a capture, and on ten times the work made from it. Prints Markdown tables."""

import os
import platform
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import tyro

from tools.benchmark.measure import in_fresh_process, run_command

Part = Literal["commands", "photos", "pixels", "gaussians"]

_OUTPUTS = (
    ("render", "", ("--views", "test")),
    ("render --views orbit", ".mp4", ()),
    ("panorama", ".exr", ("--width", 4096)),
    ("lux", None, ()),
    ("export", ".ply", ()),
    ("export --hdr", ".ply", ()),
)


def benchmark(
    scene: Path,
    /,
    parts: tuple[Part, ...] = ("commands",),
    preset: Literal["fast", "default", "quality", "paper"] = "default",
    device: Literal["cpu", "cuda"] | None = None,
) -> None:
    """Benchmark mono-hdr-gs. Kernels are compiled before the clock starts. Needs Linux or macOS.

    Args:
        scene: A capture, as for `train`. Every 8th photo is held out.
        parts: `commands` times each command; the others repeat the job with 500 photos, 4K photos
            or 3 million Gaussians.
        preset: The training preset.
        device: CUDA if there is a card, unless given.
    """
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        chosen, hardware = in_fresh_process("jobs.warm_up", scene, folder / "warm", device).result
        print(f"{scene.name}, preset {preset}, on {hardware}; {os.cpu_count()} {platform.machine()} cores\n")
        print("| Job | Command line | Peak memory | API | Peak memory | Notes |\n" + "| --- " * 6 + "|", flush=True)
        for row in _rows(scene, folder, parts, preset, chosen):
            print("| " + " | ".join(row) + " |", flush=True)


def _rows(scene: Path, folder: Path, parts: tuple[Part, ...], preset: str, device: str) -> Iterator[list[str]]:
    run, options = folder / "run", ["--device", device]

    def train(label: str, capture: Path, out: Path, config: Path | None = None) -> list[str]:
        settings = ["--config", config] if config else []
        cost = run_command("train", capture, "--out", out, "--holdout", 8, "--preset", preset, *settings, *options)
        return [label, *cost.cells, "", "", in_fresh_process("jobs.describe", out, device).result]

    def outputs(label: str, source: Path) -> Iterator[list[str]]:
        for name, suffix, extra in _OUTPUTS:
            if (name == "lux" and preset == "paper") or (suffix == ".mp4" and label):
                continue
            out = ["--out", folder / f"output{suffix}"] if suffix is not None else []
            cost = run_command(*name.split(), source, *extra, *out, *options)
            api = in_fresh_process("jobs.output", name, source, folder, device)
            yield [name + label, *cost.cells, *api.cells, ""]
        yield ["drawing" + label, "", "", "", "", in_fresh_process("jobs.speeds", source, device).result]

    first = train("train", scene, run)
    if "commands" in parts:
        first[3:5] = in_fresh_process("jobs.train", scene, folder / "api", preset, device).cells
    yield first
    if device == "cuda":
        stock = in_fresh_process("stock_gsplat.prepare", scene)
        yield ["stock gsplat loop", "", "", *stock.cells, stock.result]
    in_fresh_process("workloads.make_absolute", run)
    if "commands" in parts:
        yield ["--help", *run_command("--help").cells, "", "", ""]
        yield from outputs("", run)
    if "photos" in parts:
        in_fresh_process("workloads.write_many_photos", run, folder / "many", 500, device)
        yield train("train, 500 photos", folder / "many", folder / "many_run")
    if "pixels" in parts:
        in_fresh_process("workloads.write_large_photos", scene, folder / "large", 3840)
        (folder / "large.toml").write_text("max_photo_px = 3840\n")
        yield train("train, 4K photos", folder / "large", folder / "large_run")
        yield train("train, 4K photos at full size", folder / "large", folder / "full_run", folder / "large.toml")
    if "gaussians" in parts:
        in_fresh_process("workloads.write_subdivided_run", run, folder / "dense", 3_000_000)
        yield from outputs(", 3M Gaussians", folder / "dense")


if __name__ == "__main__":
    tyro.cli(benchmark)
