"""The command that opens the browser viewer."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

from tyro.conf import arg

import mono_hdr_gs as api
from mono_hdr_gs.cli.arguments import Count, Device


def view(path: Annotated[Path, arg(metavar="RUN|FILE.ply")], /, port: Count = None, device: Device = None) -> None:
    """Fly through a run or a splat PLY in a browser, read its light and record camera paths.

    Args:
        path: A run, which may still be training, or a splat PLY from any tool.
        port: The port on 127.0.0.1. The first that is free from 8080 if left out.
    """

    with api.open_viewer(path, port, device) as viewer, suppress(KeyboardInterrupt):
        print(f"Open {viewer.url} in a browser. Ctrl-C stops the viewer.", flush=True)
        viewer.wait()


COMMANDS = {"view": view}
