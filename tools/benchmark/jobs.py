"""The API calls that the benchmark times."""

import time
from collections.abc import Callable
from pathlib import Path

import torch

from mono_hdr_gs import evaluate_run, export_ply, load_run, measure_lux, render_panorama, render_view, render_views
from mono_hdr_gs import train as train_run
from mono_hdr_gs.raster.devices import DeviceName, rasterise
from mono_hdr_gs.scene.converters import Converters
from mono_hdr_gs.training.loss import photo_loss
from panorama_hdr import write_hdr


def warm_up(scene: Path, out: Path, device: DeviceName | None) -> tuple[str, str]:
    """Compiles the kernels. Returns the device and its description."""
    run = train_run(scene, out, steps=8, device=device)
    render_panorama(run, width=64)
    kind = run.gaussians.device.type
    return kind, torch.cuda.get_device_name() if kind == "cuda" else f"{torch.backends.cpu.get_cpu_capability()} CPU"


def train(scene: Path, out: Path, preset: str, device: DeviceName) -> Callable[[], int]:
    return lambda: train_run(scene, out, holdout=8, preset=preset, device=device).step


def describe(folder: Path, device: DeviceName) -> str:
    run = load_run(folder, device)
    return f"{run.steps:,} steps, {len(run.gaussians):,} Gaussians, {evaluate_run(run).ldr_psnr:.2f} dB"


def output(name: str, folder: Path, scratch: Path, device: DeviceName) -> Callable[[], object]:
    """The call behind a command, on a run that is already loaded and has been drawn once."""
    run = load_run(folder, device)
    render_view(run, run.survey.views[0])
    calls: dict[str, Callable[[], object]] = {
        "render": lambda: render_views(run, "test", scratch / "output"),
        "render --views orbit": lambda: render_views(run, "orbit", scratch / "output.mp4"),
        "panorama": lambda: write_hdr(scratch / "output.exr", render_panorama(run, width=4096)),
        "lux": lambda: measure_lux(run),
        "export": lambda: export_ply(run, scratch / "output.ply"),
        "export --hdr": lambda: export_ply(run, scratch / "output.ply", hdr=True),
    }
    return calls[name]


def speeds(folder: Path, device: DeviceName) -> str:
    """Drawing alone: HDR frames a second, a frame with its loss and gradients, and a panorama before it is written."""
    run = load_run(folder, device)
    cameras = [run.survey.pinhole(view) for view in run.survey.test_views]
    converters = Converters.srgb().to(run.gaussians.device)
    learning = run.gaussians.map(lambda tensor: tensor.detach().requires_grad_())

    def draw() -> None:
        for camera in cameras:
            run.draw(camera)

    def differentiate() -> None:
        for camera in cameras:
            black = torch.zeros(4, camera.height, camera.width, dtype=torch.uint8, device=run.gaussians.device)
            image = rasterise(learning, converters.l2h, camera).image
            lens = image.new_ones(3), image.new_zeros(()), camera
            torch.autograd.grad(photo_loss(image, converters.h2l_curve, *lens, black, 0.2), learning.means)

    frame_s, gradient_s = (_mean_seconds(job) / len(cameras) for job in (draw, differentiate))
    panorama_s = _mean_seconds(lambda: render_panorama(run, width=4096))
    return f"{1 / frame_s:.1f} frames/s; {1000 * gradient_s:.1f} ms with gradients; 4096 panorama {panorama_s:.2f} s"


def _mean_seconds(job: Callable[[], object], at_least_s: float = 2.0) -> float:
    wait = torch.cuda.synchronize if torch.cuda.is_initialized() else lambda: None
    job()
    wait()
    start, repeats = time.perf_counter(), 0
    while time.perf_counter() - start < at_least_s:
        job()
        repeats += 1
    wait()
    return (time.perf_counter() - start) / repeats
