"""The `panorama-hdr` command."""

import dataclasses
from json import dumps
from pathlib import Path
from typing import Annotated

import tyro

import panorama_hdr
from panorama_hdr.command_line import format_lux, run_commands


def lux(
    file: Annotated[Path, tyro.conf.arg(metavar="FILE")],
    /,
    normal: Annotated[tuple[float, float, float] | None, tyro.conf.arg(metavar="X Y Z")] = None,
    white_luminance: Annotated[float | None, tyro.conf.arg(metavar="CD_M2")] = None,
    json: bool = False,
) -> None:
    """Print the illuminance at the viewpoint of an HDR panorama or fisheye.

    Args:
        file: An .exr or .hdr file.
        normal: Which way the meter faces: +y is the top of the image, -z its centre and +x its right.
            Up if left out, or along the lens axis of a fisheye.
        white_luminance: Luminance of a pixel of (1, 1, 1). Needed if the file states no scale; otherwise overrides it.
        json: Print one JSON object.
    """
    reading = panorama_hdr.measure_lux(file, normal, white_luminance)
    if json:
        print(dumps(dataclasses.asdict(reading)))
        return
    summary = f"{'at least ' if reading.lower_bound else ''}{format_lux(reading.lux)} lx"
    if reading.lux_low is not None or reading.lux_high is not None:
        summary += f", 90% interval {format_lux(reading.lux_low)} to {format_lux(reading.lux_high)}"
    print(f"{summary} (calibration: {reading.calibration})", *reading.notes, sep="\n")


def main() -> None:
    """Entry point of the console script."""
    run_commands({"lux": lux}, prog="panorama-hdr", description="Photometry on HDR panoramas and fisheyes.")
