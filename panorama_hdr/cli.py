"""The `panorama-hdr` command."""

import dataclasses
import sys
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from tyro.conf import OmitArgPrefixes, arg

import panorama_hdr as api
from panorama_hdr.command_line import format_lux, run_commands
from panorama_hdr.errors import InputError
from panorama_hdr.progress import console_reporter
from panorama_hdr.training.recipe import Recipe

if TYPE_CHECKING:
    from panorama_hdr import LuxReading, Reconstruction, Scores

PROG = "panorama-hdr"
DEFAULT_RECIPE = Recipe()

Photos = Annotated[list[Path], arg(metavar="PHOTO...")]
Folder = Annotated[Path, arg(metavar="DIR")]
Weights = Annotated[Path | None, arg(metavar="FILE", help="Weights from `train`, in place of the shipped ones.")]
Reading = Annotated[
    float | None,
    arg(metavar="READING", help="A light-meter reading at the camera, facing up or along a fisheye's axis, to match."),
]
Fov = Annotated[float | None, arg(metavar="DEGREES", help="The angle across a fisheye's circle; 180 if left out.")]
Pitch = Annotated[
    float | None, arg(metavar="DEGREES", help="How far above the horizon the centre looks: 90 for a fisheye facing up.")
]
Direction = Annotated[tuple[float, float, float] | None, arg(metavar="X Y Z")]
HdrFile = Annotated[Path, arg(metavar="FILE")]
WhiteLuminance = Annotated[
    float | None,
    arg(metavar="CD_M2", help="Luminance of a pixel of (1, 1, 1). It gives a relative file a scale, or replaces one."),
]


def reconstruct(
    photos: Photos,
    /,
    out: Folder,
    lux: Reading = None,
    projection: Literal["equirect", "fisheye"] = "equirect",
    fov: Fov = None,
    pitch: Pitch = None,
    weights: Weights = None,
    json: bool = False,
) -> None:
    """Rebuild HDR from single 360° or fisheye photos, and report their illuminance.

    Args:
        photos: JPEG, PNG, TIFF or WebP files. Each is handled on its own.
        out: The folder for STEM.exr.
        projection: A 360° photo, or a circular, equidistant fisheye inscribed in its frame.
        json: Print one JSON object.
    """
    if not photos:
        raise InputError("give at least one photo")
    lens, results, failures = api.Lens(projection, fov, pitch), {}, []
    with console_reporter() as progress:
        for path, result in api.reconstruct_photos(photos, out, lux, lens, weights, progress):
            if isinstance(result, InputError):
                failures.append(str(result))
                print(f"{PROG}: error: {result}", file=sys.stderr)
            elif json:
                results[str(path)] = {name: value for name, value in vars(result).items() if name != "image"}
            else:
                print(f"{path}: {_describe(result)}", *result.notes, sep="\n  ")
    if json:
        print(dumps({"results": results, "errors": failures}))
    if failures:
        sys.exit(f"{PROG}: {len(failures)} of {len(photos)} photos failed" if len(photos) > 1 else 1)


def merge(
    photos: Photos,
    /,
    out: Annotated[Path, arg(metavar="FILE.exr|.hdr")],
    lux: Reading = None,
    meters: Annotated[Path | None, arg(metavar="FILE.csv")] = None,
    seconds: Annotated[list[float] | None, arg(metavar="T...")] = None,
    projection: Annotated[Literal["equirect", "fisheye"] | None, arg(metavar="equirect|fisheye")] = None,
    fov: Fov = None,
) -> None:
    """Merge an exposure bracket from a tripod into HDR.

    Args:
        photos: Two or more photos of one view.
        out: The file to write.
        meters: Readings as photo,lux for this bracket and for files merged earlier; their least-squares scale is used.
        seconds: Each photo's shutter time, for photos without EXIF.
        projection: Needed for a fisheye. A 2:1 photo is taken as a panorama, and any other as a perspective view.
    """
    from panorama_hdr.files.hdr import check_hdr_suffix

    check_hdr_suffix(out)
    lens = api.Lens(projection or "equirect", fov) if projection or fov is not None else None
    with console_reporter() as progress:
        result = api.merge_bracket(photos, lux, meters, seconds, lens, progress)
    api.write_hdr(out, result.image)
    summary = "absolute scale" if result.image.absolute else "relative scale"
    if result.lux is not None:
        summary = f"{'at least ' if result.clipped else ''}{format_lux(result.lux)} lx"
    print(f"{out}: {summary}" + (f", scaled by {result.scale:.4g} to fit the readings" if lux or meters else ""))
    if result.clipped:
        print("  Some light clips even in the darkest photo. Add a darker one to measure it.")


def lux(
    file: HdrFile,
    /,
    normal: Direction = None,
    white_luminance: WhiteLuminance = None,
    json: bool = False,
) -> None:
    """Print the illuminance at the viewpoint of an HDR panorama or fisheye.

    Args:
        file: An .exr or .hdr file.
        normal: Which way the meter faces: +y is the top of the image, -z its centre and +x its right.
            Up if left out, or along the lens axis of a fisheye.
        json: Print one JSON object.
    """
    reading = api.measure_lux(file, normal, white_luminance)
    if json:
        print(dumps(dataclasses.asdict(reading)))
    else:
        print(f"{'at least ' if reading.lower_bound else ''}{_describe(reading)}", *reading.notes, sep="\n")


def convert(
    file: HdrFile,
    /,
    out: Annotated[Path, arg(metavar="FILE.exr|.hdr")],
    projection: Annotated[Literal["equirect", "fisheye"] | None, arg(metavar="equirect|fisheye")] = None,
    forward: Direction = None,
    up: Direction = None,
    width: Annotated[int | None, arg(metavar="N")] = None,
    fov: Fov = None,
    white_luminance: WhiteLuminance = None,
) -> None:
    """Change an HDR file's format, projection, direction or size, and keep its light.

    Args:
        file: An .exr or .hdr file.
        out: The file to write. An absolute .hdr fisheye is ready for evalglare.
        projection: The input's own if left out.
        forward: Where the centre looks: +y is the top of the input, -z its centre and +x its right. -z if left out.
        up: What is at the top. +y if left out.
        width: In pixels. 1024 for a new fisheye; otherwise the input's detail is kept.
    """
    result = api.convert_hdr(file, out, api.Viewing(projection, forward, up, width, fov), white_luminance)
    (rows, columns), scale = result.image.radiance.shape[:2], "absolute" if result.image.absolute else "relative"
    print(f"{out}: {columns}x{rows} {result.image.projection}, {scale} scale", *result.notes, sep="\n  ")


def report(
    file: HdrFile,
    /,
    out: Annotated[Path, arg(metavar="FILE.html|.png")],
    white_luminance: WhiteLuminance = None,
    limits: Annotated[tuple[float, float] | None, arg(metavar="LOW HIGH")] = None,
) -> None:
    """Write a lighting report: exposures, false colour, lux and the brightest sources.

    Args:
        file: An .exr or .hdr panorama or fisheye.
        out: One self-contained web page, or a picture.
        limits: The ends of the false-colour scale, in cd/m2, so that reports can be compared.
    """
    api.write_report(file, out, white_luminance, limits)
    print(f"Wrote {out}")


def train(
    data: Annotated[list[Path], arg(metavar="DATA...")],
    /,
    out: Folder,
    recipe: OmitArgPrefixes[Recipe] = DEFAULT_RECIPE,
    start: Annotated[Path | None, arg(metavar="FILE")] = None,
    from_scratch: bool = False,
    vgg16: Annotated[Path | None, arg(metavar="FILE")] = None,
    resume: bool = False,
    device: Annotated[Literal["cpu", "cuda"] | None, arg(metavar="cpu|cuda")] = None,
) -> None:
    """Train the network on HDR panoramas, or fine-tune it on a site's photos and lux readings.

    Args:
        data: Folders of .exr or .hdr panoramas, or a folder of 360° photos with a meters.csv.
        out: The folder for the weights; new or empty, unless resuming.
        start: Weights to start from, in place of the shipped ones.
        from_scratch: Start from random weights.
        vgg16: VGG-16 in safetensors format, which turns on the perceptual loss.
        resume: Carry on from the last checkpoint.
        device: CUDA if there is a card, unless given.
    """
    with console_reporter() as progress:
        result = api.train_network(data, out, recipe, start, from_scratch, vgg16, resume, device, progress)
    if result is None:
        return
    print(f"Wrote {result.weights}")
    if result.scores:
        print("On the held-out locations:", *_score_lines(result.scores), sep="\n  ")
    if result.calibrated:
        print("The interval was calibrated on those same shots.")
    elif not recipe.widening:
        print("Too few shots were held out to calibrate the interval, so it may be too narrow.")


def evaluate(
    data: Annotated[Path, arg(metavar="DATA")],
    /,
    weights: Weights = None,
    holdout: Annotated[int, arg(metavar="N")] = 1,
    cvvdp: bool = False,
    json: bool = False,
) -> None:
    """Score the network on HDR panoramas, or on a site's photos and lux readings.

    Args:
        data: A folder as `train` takes it.
        holdout: Score only the locations that `train --holdout N` keeps out. 1 scores all.
        cvvdp: Add ColorVideoVDP, which needs the cvvdp extra.
        json: Print one JSON object.
    """
    with console_reporter() as progress:
        scores = api.evaluate_network(data, weights, holdout, cvvdp, progress)
    print(dumps(dataclasses.asdict(scores)) if json else "\n".join(_score_lines(scores)))


def _describe(result: "LuxReading | Reconstruction") -> str:
    summary = "no lux" if result.lux is None else f"{format_lux(result.lux)} lx"
    if result.lux_low is not None or result.lux_high is not None:
        summary += f", 90% interval {format_lux(result.lux_low)} to {format_lux(result.lux_high)}"
    if result.inferred_share is not None:
        summary += f", {result.inferred_share:.0%} of the light inferred"
    return f"{summary} (calibration: {result.calibration})"


def _score_lines(scores: "Scores") -> list[str]:
    lines = [
        f"{scores.shots} shots: lux within 25% in {scores.within_25:.1%}, within 10% in {scores.within_10:.1%}; "
        f"median error {scores.median_lux_error:.1%}",
        f"The 90% interval holds in {scores.interval_holds:.1%}; its median high/low is {scores.interval_ratio:.2f}",
    ]
    if scores.mean_std is not None:
        lines.append(
            f"Mean standard deviation across a bracket: {scores.mean_std:.4g}, or {scores.mean_std_stops:.3f} stops"
        )
    if scores.pu21_psnr is not None:
        lines.append(f"PU21-PSNR: {scores.pu21_psnr:.2f} dB")
    if scores.cvvdp_jod is not None:
        lines.append(f"ColorVideoVDP: {scores.cvvdp_jod:.2f} JOD")
    return lines


def main() -> None:
    """Entry point of the console script."""
    commands = {
        "reconstruct": reconstruct,
        "merge": merge,
        "lux": lux,
        "convert": convert,
        "report": report,
        "train": train,
        "eval": evaluate,
    }
    run_commands(commands, prog=PROG, description="HDR and illuminance from 360° and fisheye photos.")
