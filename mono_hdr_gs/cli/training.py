"""The commands that train and score."""

import dataclasses
import sys
import time
from json import dumps
from pathlib import Path
from typing import Annotated, Literal

from tyro.conf import arg

import mono_hdr_gs as api
from mono_hdr_gs.cli.arguments import Count, Device, Folder, RunFolder
from mono_hdr_gs.cli.lighting import describe_lux
from panorama_hdr.command_line import format_lux
from panorama_hdr.progress import console_reporter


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
    preset: Annotated[Literal["fast", "default", "quality"] | None, arg(metavar="fast|default|quality")] = None,
    config: Annotated[Path | None, arg(metavar="FILE.toml")] = None,
    meters: Annotated[Path | None, arg(metavar="FILE.csv")] = None,
    images: Folder = None,
    exposures: Annotated[Path | None, arg(metavar="FILE.csv")] = None,
    camera_model: Annotated[str | None, arg(metavar="MODEL")] = None,
    frames: Count = None,
    device: Device = None,
    resume: bool = False,
) -> None:
    """Train HDR Gaussians on photos or a video, and recover the light that clipped in them.

    Args:
        scene: A folder of photos, with or without a COLMAP model or transforms.json; such a JSON file; or a video.
        out: The folder for the run; new or empty, unless resuming.
        holdout: Keep photos 0, N, 2N, ... by name out of training, as test views.
        steps: Train for this many steps in place of the preset's number.
        preset: The trade between time and quality.
        config: Settings that replace the preset's.
        meters: Light-meter readings that fix the absolute scale and the brightness of clipped sources.
        images: The photos' folder, if it is not images/: a downsized or a linear set, for example.
        exposures: A table photo,shutter,aperture,iso in place of EXIF; exposures.csv in the scene by default.
        camera_model: The COLMAP camera model to solve for, if there are no poses; OPENCV_FISHEYE for a fisheye.
        frames: How many frames to take from a video.
        resume: Carry on from the run's last checkpoint.
    """
    start = time.monotonic()
    with console_reporter() as report:
        run = api.train(
            scene, out, holdout=holdout, steps=steps, preset=preset, config=config,
            meters=meters, images=images, exposures=exposures, camera_model=camera_model, frames=frames,
            device=device, resume=resume, report=report,
        )  # fmt: skip
    elapsed, count = time.monotonic() - start, len(run.gaussians)
    print(
        f"{out}: {count:,} Gaussians, {run.steps:,} steps, {elapsed:.0f} s; scale: {run.calibration}", file=sys.stderr
    )


def evaluate(
    run: RunFolder, /, hdr_truth: Folder = None, scene: Folder = None, json: bool = False, device: Device = None
) -> None:
    """Score the held-out views, or the training views if none were held out.

    Args:
        run: A trained run.
        hdr_truth: A folder with the true STEM.exr of each view, for PSNR-mu.
        scene: The capture's folder, if it has moved since training.
        json: Print one JSON object.
    """
    scores = api.evaluate_run(api.load_run(run, device), hdr_truth, scene)
    if json:
        print(dumps(dataclasses.asdict(scores)))
        return
    hdr = f", PSNR-mu {scores.hdr_psnr_mu:.2f} dB ({scores.hdr_scale} scale)" if scores.hdr_scale else ""
    print(f"{scores.count} {scores.views} views: PSNR {scores.ldr_psnr:.2f} dB, SSIM {scores.ldr_ssim:.4f}{hdr}")


COMMANDS = {"demo": demo, "train": train, "eval": evaluate}
