"""The commands that measure light."""

import dataclasses
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from tyro.conf import arg

import mono_hdr_gs as api
from mono_hdr_gs.cli.arguments import Device, PhotoName, RunFolder, Vector
from panorama_hdr.command_line import format_lux

if TYPE_CHECKING:
    from mono_hdr_gs.lighting.illuminance import SceneLux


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
        print(describe_lux(reading), *reading.notes, sep="\n")


def describe_lux(reading: "SceneLux") -> str:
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


COMMANDS = {"lux": lux, "calibrate": calibrate}
