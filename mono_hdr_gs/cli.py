"""The `mono-hdr-gs` command."""

import dataclasses
import sys
import time
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from tyro.conf import arg

import mono_hdr_gs as api
import panorama_hdr
from panorama_hdr.command_line import format_lux, run_commands
from panorama_hdr.progress import console_reporter

if TYPE_CHECKING:
    from mono_hdr_gs.lighting.illuminance import SceneLux

RunFolder = Annotated[Path, arg(metavar="RUN")]
Vector = Annotated[tuple[float, float, float] | None, arg(metavar="X Y Z")]
PhotoName = Annotated[str | None, arg(metavar="NAME")]
Count = Annotated[int | None, arg(metavar="N")]
Folder = Annotated[Path | None, arg(metavar="DIR")]
Device = Annotated[
    Literal["cpu", "cuda"] | None, arg(metavar="cpu|cuda", help="CUDA if there is a card, unless given.")
]


def demo(out: Annotated[Path, arg(metavar="DIR")] = Path("mono-hdr-gs-demo"), device: Device = None) -> None:
    """Train on a small room that ships with the package, and write views, a PLY, a panorama and the lux.

    Args:
        out: The folder to write.
    """
    with console_reporter() as report:
        result = api.run_demo(out, device, report)
    print(f"Wrote views/, scene.ply, panorama.exr, panorama.png and lux.json in {out}")
    print(f"Held-out views: {result.scores.ldr_psnr:.1f} dB PSNR")
    print(f"Illuminance: {_describe(result.reading)}", *result.reading.notes, sep="\n")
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


def render(
    run: RunFolder,
    /,
    views: Literal["test", "train", "orbit"],
    out: Annotated[Path, arg(metavar="DIR")],
    ev: Annotated[float, arg(metavar="STOPS")] = 0.0,
    device: Device = None,
) -> None:
    """Write views as linear EXR, and as PNG at the photo's exposure.

    Args:
        run: A trained run.
        views: The held-out photos' views, the training photos' views, or a loop of new ones.
        out: The folder to write.
        ev: Brighten the PNGs by this many stops.
    """
    with console_reporter() as report:
        api.render_views(api.load_run(run, device), views, out, ev, report)


def panorama(
    run: RunFolder,
    /,
    out: Annotated[Path, arg(metavar="FILE.exr|.hdr")],
    at: Vector = None,
    at_photo: PhotoName = None,
    up: Vector = None,
    forward: Vector = None,
    width: Annotated[int, arg(metavar="N")] = 2048,
    device: Device = None,
) -> None:
    """Write the HDR lat-long panorama at a point.

    Args:
        run: A trained run.
        out: The file to write.
        at: The point, in the COLMAP model's frame. The middle of the cameras if left out.
        at_photo: Use the point where this photo was taken.
        up: The direction of the top row. The scene's estimated up if left out.
        forward: The direction of the centre. The first photo's heading if left out.
        width: In pixels; the height is half of it.
    """
    from panorama_hdr.files.hdr import check_hdr_suffix

    check_hdr_suffix(out)
    image = api.render_panorama(api.load_run(run, device), at, at_photo=at_photo, up=up, forward=forward, width=width)
    panorama_hdr.write_hdr(out, image)


def lux(
    run: RunFolder,
    /,
    at: Vector = None,
    at_photo: PhotoName = None,
    normal: Vector = None,
    json: bool = False,
    device: Device = None,
) -> None:
    """Print the illuminance at a point, with a 90% interval.

    Args:
        run: A trained run.
        at: The point, in the COLMAP model's frame. The middle of the cameras if left out.
        at_photo: Use the point where this photo was taken.
        normal: Which way the meter faces. Up if left out.
        json: Print one JSON object.
    """
    reading = api.measure_lux(api.load_run(run, device), at, at_photo=at_photo, normal=normal)
    if json:
        print(dumps(dataclasses.asdict(reading)))
    else:
        print(_describe(reading), *reading.notes, sep="\n")


def _describe(reading: "SceneLux") -> str:
    if reading.lower_bound:
        return f"at least {format_lux(reading.lux_seen)} lx (calibration: {reading.calibration})"
    return (
        f"{format_lux(reading.lux)} lx (calibration: {reading.calibration})\n"
        f"90% interval: {format_lux(reading.lux_low)} to {format_lux(reading.lux_high)} lx\n"
        f"Measured {reading.measured_share:.0%}, inferred {reading.inferred_share:.0%}, "
        f"never seen {reading.unseen_share:.0%}"
    )


def calibrate(run: RunFolder, /, meters: Annotated[Path, arg(metavar="FILE.csv")], device: Device = None) -> None:
    """Fit a run's absolute scale and clipped sources to light-meter readings.

    Args:
        run: A trained run.
        meters: A table with the columns x,y,z,nx,ny,nz,lux or photo,lux.
    """
    print(f"{run}: calibrated; white clips at {api.calibrate(run, meters, device).clip_cd_m2:.4g} cd/m2")


def export(
    run: RunFolder, /, out: Annotated[Path, arg(metavar="FILE.ply")], hdr: bool = False, device: Device = None
) -> None:
    """Write the Gaussians as a splat PLY.

    Args:
        run: A trained run.
        out: The file to write.
        hdr: Store linear radiance in place of the colours that ordinary viewers expect.
    """
    with console_reporter() as report:
        api.export_ply(api.load_run(run, device), out, hdr, report)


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


def main() -> None:
    """Entry point of the console script."""
    commands = (demo, train, render, panorama, lux, calibrate, export)
    run_commands(
        {command.__name__: command for command in commands} | {"eval": evaluate},
        prog="mono-hdr-gs",
        description="HDR Gaussians, panoramas and lux from single-exposure photos.",
    )
