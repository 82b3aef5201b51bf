"""The command line: python -m tools.paper SCENES --out DIR."""

import json
import sys
from pathlib import Path

import tyro

from mono_hdr_gs.metrics import Lpips, LpipsNetwork
from mono_hdr_gs.raster.devices import DeviceName, choose_device
from panorama_hdr.errors import InputError
from tools.paper.methods import METHODS, MethodName, Options, measure, write_text
from tools.paper.scenes import find_scenes
from tools.paper.table import markdown

_RESULTS = "results.json"


def main(
    scenes: list[Path],
    /,
    out: Path,
    methods: tuple[MethodName, ...] = tuple(METHODS),
    steps: int | None = None,
    exposure_index: int = 1,
    lpips: LpipsNetwork | None = None,
    device: DeviceName | None = None,
) -> None:
    """Train every method on every scene, and print the table. Repeat the command to carry on where it stopped.

    Args:
        scenes: Scenes, or folders of them. HDR truth is read from truth/, exr/, train_hdr/ and test_hdr/ in each.
        out: The folder for the runs, table.md and results.json.
        methods: The rows.
        steps: In place of each preset's number.
        exposure_index: The one exposure to train on where a scene has brackets, 0 being the darkest.
        lpips: Also measure LPIPS, with this network.
        device: CUDA if there is a card, unless given.
    """
    if any(out.glob("*")) and not (out / _RESULTS).is_file():
        raise InputError(f"{out}: already holds other files; choose another --out")
    found, options = find_scenes(scenes), Options(steps, exposure_index, lpips, device)
    if lpips:
        Lpips(lpips, choose_device(device))  # fails before the training
    if not (out / _RESULTS).is_file():
        write_text(out / _RESULTS, "{}\n")
    results = json.loads((out / _RESULTS).read_bytes())  # rows that are not asked for again are kept
    for name, scene in found.items():
        for method in methods:
            print(f"{name}: {method}", file=sys.stderr, flush=True)
            if row := measure(scene, method, out / name, options):
                rows = results.get(name, {}) | {method: row}
                results[name] = {key: rows[key] for key in METHODS if key in rows}
                write_text(out / _RESULTS, json.dumps(results, indent=1) + "\n")
                write_text(out / "table.md", markdown(results))
    print(markdown(results), end="")


if __name__ == "__main__":
    try:
        tyro.cli(main, prog="python -m tools.paper")
    except InputError as error:
        sys.exit(f"error: {error}")
