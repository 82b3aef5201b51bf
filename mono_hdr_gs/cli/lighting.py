"""The commands that measure light."""

import dataclasses
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from tyro.conf import arg

import mono_hdr_gs as api
from mono_hdr_gs.cli.arguments import Count, Device, PhotoName, RunFolder, Vector
from panorama_hdr.errors import InputError
from panorama_hdr.progress import console_reporter

if TYPE_CHECKING:
    from mono_hdr_gs.lighting.illuminance import SceneLux

Length = Annotated[float | None, arg(metavar="LENGTH")]
Point = tuple[float, float, float]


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
    figure, *details = reading.in_words()
    return "\n".join([f"{figure} (calibration: {reading.calibration})", *details])


def grid(
    run: RunFolder,
    /,
    out: Annotated[Path | None, arg(metavar="FILE.csv|DIR")] = None,
    points: Count = None,
    spacing: Length = None,
    height: Length = None,
    margin: Length = None,
    centre: Vector = None,
    size: Annotated[tuple[float, float] | None, arg(metavar="WIDTH DEPTH")] = None,
    corners: Annotated[tuple[Point, Point, Point] | None, arg(metavar="X Y Z X Y Z X Y Z")] = None,
    normal: Vector = None,
    json: bool = False,
    device: Device = None,
) -> None:
    """Measure lux over a work plane: a table, a heat map, and the mean, minimum and uniformity.

    Lengths are in metres once `calibrate` has set them, and in the model's units until then.

    Args:
        run: A trained run.
        out: Where the CSV table goes. The heat map is the PNG beside it.
        points: About how many points. 400 if left out.
        spacing: The greatest distance between points, in place of --points.
        height: Above the floor. 0.8 m if left out, or without metres, about half the height of the cameras.
        margin: The strip along the walls that is left out. About 0.3 m if not given.
        centre: The middle of the plane, in the COLMAP model's frame, in place of --height.
        size: The sides of the plane, in place of the room's.
        corners: Any rectangle, level or not: a corner, then the two next to it.
        normal: Which way the meter faces. Square to the plane if left out.
        json: Print one JSON object.
    """
    from mono_hdr_gs.output.heat_map import describe_grid
    from mono_hdr_gs.pipeline.grid import grid_paths

    layout = api.GridLayout(points, spacing, height, margin, centre, size, corners, normal)
    paths = grid_paths(out) if out else ()  # refuses before the work
    with console_reporter() as report:
        result = api.measure_grid(api.load_run(run, device), layout, report)
    if out:
        api.write_grid(result, out)
    if json:
        print(dumps(result.as_dict()))
    else:
        print(*describe_grid(result), *result.notes, *(f"Wrote {path}" for path in paths), sep="\n")


def calibrate(
    run: RunFolder,
    /,
    meters: Annotated[Path | None, arg(metavar="FILE.csv")] = None,
    metres_per_unit: Annotated[float | None, arg(metavar="S")] = None,
    distance: Annotated[float | None, arg(metavar="METRES")] = None,
    between_photos: Annotated[tuple[str, str] | None, arg(metavar="NAME NAME")] = None,
    between_points: Annotated[tuple[Point, Point] | None, arg(metavar="X Y Z X Y Z")] = None,
    device: Device = None,
) -> None:
    """Tie a run to light-meter readings, to metres, or to both.

    Args:
        run: A trained run.
        meters: A table with the columns x,y,z,nx,ny,nz,lux or photo,lux. It sets the scale of the light.
        metres_per_unit: The length in metres of one unit of the COLMAP model.
        distance: A known distance, which sets the metres. Give its ends with one of the next two options.
        between_photos: The two photos that were taken that far apart.
        between_points: The two points, in the COLMAP model's frame, that are that far apart.
    """

    ends = between_photos or between_points
    if (distance is None) != (ends is None) or (between_photos and between_points):
        raise InputError("--distance goes with one of --between-photos and --between-points")
    if ends and metres_per_unit is not None:
        raise InputError("give --metres-per-unit or --distance, not both")
    scale = api.KnownDistance(ends[0], ends[1], distance) if ends and distance is not None else metres_per_unit
    result = api.calibrate(run, meters, device, metres_per_unit=scale)
    if meters:
        print(f"{run}: calibrated; white clips at {result.clip_cd_m2:.4g} cd/m2")
    if scale is not None:
        print(f"{run}: one unit is {result.metres_per_unit:.6g} m")


COMMANDS = {"lux": lux, "grid": grid, "calibrate": calibrate}
