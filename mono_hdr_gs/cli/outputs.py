"""The commands that write pictures and files."""

from pathlib import Path
from typing import Annotated, Literal

from tyro.conf import arg

import mono_hdr_gs as api
import panorama_hdr
from mono_hdr_gs.cli.arguments import Device, PhotoName, RunFolder, Vector
from panorama_hdr.progress import console_reporter

Primaries = Annotated[Literal["rec709", "acescg"], arg(metavar="rec709|acescg")]


def render(
    run: RunFolder,
    /,
    views: Annotated[str, arg(metavar="test|train|orbit|PATH.json")],
    out: Annotated[Path, arg(metavar="DIR|FILE.mp4|FILE.jpg")],
    ev: Annotated[float, arg(metavar="STOPS")] = 0.0,
    hdr: bool = False,
    primaries: Primaries = "rec709",
    device: Device = None,
) -> None:
    """Write views as linear EXR with depth and as PNG, or as a video.

    Args:
        run: A trained run.
        views: The held-out photos' views, the training photos' views, a loop of new ones, or a camera path.
        out: A folder for EXR and PNG files, a video, or one Ultra HDR still.
        ev: Brighten everything but the EXRs by this many stops.
        hdr: Make the video HDR10, or add Ultra HDR JPEGs to the folder.
        primaries: The colour space of the EXRs.
    """
    with console_reporter() as report:
        api.render_views(api.load_run(run, device), views, out, ev, report, hdr=hdr, primaries=primaries)


def panorama(
    run: RunFolder,
    /,
    out: Annotated[Path, arg(metavar="FILE.exr|.hdr")],
    at: Vector = None,
    at_photo: PhotoName = None,
    up: Vector = None,
    forward: Vector = None,
    width: Annotated[int, arg(metavar="N")] = 2048,
    primaries: Primaries = "rec709",
    depth: bool = False,
    rgb_only: bool = False,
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
        primaries: The colour space of an EXR.
        depth: Add each pixel's distance to an EXR, as the channel Z.
        rgb_only: Leave out the coverage channel, which Mitsuba refuses.
    """
    from panorama_hdr.files.hdr import check_hdr_suffix, check_primaries

    check_hdr_suffix(out)
    check_primaries(out, primaries)
    if depth and out.suffix.lower() != ".exr":
        raise api.InputError(f"{out}: --depth is for EXR files only")
    image = api.render_panorama(
        api.load_run(run, device),
        at,
        at_photo=at_photo,
        up=up,
        forward=forward,
        width=width,
        depth=depth,
        rgb_only=rgb_only,
    )
    panorama_hdr.write_hdr(out, image, primaries)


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


COMMANDS = {"render": render, "panorama": panorama, "export": export}
