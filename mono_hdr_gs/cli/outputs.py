"""The commands that write pictures and files."""

from pathlib import Path
from typing import Annotated, Literal

from tyro.conf import arg

import mono_hdr_gs as api
import panorama_hdr
from mono_hdr_gs.cli.arguments import Device, PhotoName, RunFolder, Vector
from panorama_hdr.progress import console_reporter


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
