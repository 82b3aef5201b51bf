"""The commands that train and score."""

import dataclasses
import sys
import time
from json import dumps
from pathlib import Path
from typing import Annotated, Literal, get_args

from tyro.conf import arg

import mono_hdr_gs as api
from mono_hdr_gs.cli.arguments import Count, Device, Folder, RunFolder
from mono_hdr_gs.cli.lighting import describe_lux
from panorama_hdr.command_line import format_lux
from panorama_hdr.progress import console_reporter

Preset = Literal["fast", "default", "quality", "paper", "paper-nerf"]


def demo(out: Annotated[Path, arg(metavar="DIR")] = Path("mono-hdr-gs-demo"), device: Device = None) -> None:
    """Train on a small room that ships with the package, and write views, a PLY, a panorama and the lux.

    Args:
        out: The folder to write.
    """
    with console_reporter() as report:
        result = api.run_demo(out, device, report)
    print(f"Wrote views/, scene.ply, panorama.exr, panorama.png and lux.json in {out}")
    print(f"Held-out views: {result.scores.ldr_psnr:.1f} dB PSNR")
    print(f"Illuminance: {describe_lux(result.reading)}", *result.reading.notes, sep="\n")
    print(
        f"True value: {format_lux(result.true_lux)} lx, "
        f"of which {format_lux(result.true_lux_below_clip)} lx lie below the photos' clip level."
    )


def train(
    scene: Annotated[Path, arg(metavar="SCENE")],
    /,
    out: RunFolder,
    holdout: Count = None,
    steps: Count = None,
    preset: Annotated[Preset | None, arg(metavar="|".join(get_args(Preset)))] = None,
    config: Annotated[Path | None, arg(metavar="FILE.toml")] = None,
    meters: Annotated[Path | None, arg(metavar="FILE.csv")] = None,
    images: Folder = None,
    exposures: Annotated[Path | None, arg(metavar="FILE.csv")] = None,
    camera_model: Annotated[str | None, arg(metavar="MODEL")] = None,
    frames: Count = None,
    hdr_truth: Folder = None,
    exposure_index: Annotated[int | Literal["all"] | None, arg(metavar="N|all")] = None,
    device: Device = None,
    resume: bool = False,
) -> None:
    """Train HDR Gaussians on photos or a video, and recover the light that clipped in them.

    Args:
        scene: A folder of photos, with or without a COLMAP model or transforms.json; such a JSON file; or a video.
        out: The folder for the run; new or empty, unless resuming.
        holdout: Keep photos 0, N, 2N, ... by name out of training, as test views.
        steps: Train for this many steps in place of the preset's number.
        preset: The trade between time and quality, or one of the Mono-HDR-3D paper's methods.
        config: Settings that replace the preset's.
        meters: Light-meter readings that fix the absolute scale and the brightness of clipped sources.
        images: The photos' folder, if it is not images/: a downsized or a linear set, for example.
        exposures: A table photo,shutter,aperture,iso in place of EXIF; exposures.csv in the scene by default.
        camera_model: The COLMAP camera model to solve for, if there are no poses; OPENCV_FISHEYE for a fisheye.
        frames: How many frames to take from a video.
        hdr_truth: For the paper presets, a folder with the true STEM.exr of each training view.
        exposure_index: Train and test on one of the training exposures, 0 being the darkest, or on all of them.
        resume: Carry on from the run's last checkpoint.
    """
    start = time.monotonic()
    with console_reporter() as report:
        run = api.train(
            scene, out, holdout=holdout, steps=steps, preset=preset, config=config,
            meters=meters, images=images, exposures=exposures, camera_model=camera_model, frames=frames,
            hdr_truth=hdr_truth, exposure_index=exposure_index, device=device, resume=resume, report=report,
        )  # fmt: skip
    print(
        f"{out}: {run.steps:,} steps in {time.monotonic() - start:.0f} s", api.summarise(run), sep="\n", file=sys.stderr
    )


def evaluate(
    run: RunFolder,
    /,
    hdr_truth: Folder = None,
    scene: Folder = None,
    lpips: Annotated[Literal["alex", "vgg"] | None, arg(metavar="alex|vgg")] = None,
    json: bool = False,
    device: Device = None,
) -> None:
    """Score the held-out views, or the training views if none were held out.

    Args:
        run: A trained run.
        hdr_truth: A folder with the true STEM.exr of each view, for the HDR scores.
        scene: The capture's folder, if it has moved since training.
        lpips: Also measure LPIPS, with this network. It needs the lpips extra.
        json: Print one JSON object.
    """
    scores = api.evaluate_run(api.load_run(run, device), hdr_truth, scene, lpips)
    if json:
        print(dumps(dataclasses.asdict(scores)))
        return
    print(f"{scores.count} {scores.views} views, {scores.frames_per_second:.3g} frames a second")
    _print_quality("LDR", scores.ldr_psnr, scores.ldr_ssim, scores.ldr_lpips)
    for name, part in (("seen", scores.ldr_seen), ("unseen", scores.ldr_unseen)):
        if part:
            _print_quality(f"LDR, {name} exposures", part.psnr, part.ssim, part.lpips)
    if scores.hdr_scale:
        own = scores.hdr_psnr_mu_own_peak, scores.hdr_ssim_mu_own_peak, scores.hdr_lpips_mu_own_peak
        shared = scores.hdr_psnr_mu, scores.hdr_ssim_mu, scores.hdr_lpips_mu
        _print_quality(f"HDR mu-law, by the truth's peak ({scores.hdr_scale} scale)", *shared)
        _print_quality("HDR mu-law, each by its own peak", *own)


def _print_quality(name: str, psnr: float | None, ssim: float | None, lpips: float | None) -> None:
    print(f"{name}: PSNR {psnr:.2f} dB, SSIM {ssim:.4f}" + ("" if lpips is None else f", LPIPS {lpips:.4f}"))


COMMANDS = {"demo": demo, "train": train, "eval": evaluate}
