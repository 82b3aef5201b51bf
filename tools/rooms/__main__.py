"""The command line: python -m tools.rooms --out DIR --seed N."""

import sys
from importlib.util import find_spec
from pathlib import Path

import tyro

from panorama_hdr.errors import InputError
from tools.rooms.recipe import DEMO, Recipe

DEFAULT = Recipe()


def main(
    out: Path, recipe: tyro.conf.OmitArgPrefixes[Recipe] = DEFAULT, variant: str = "scalar_rgb", demo: bool = False
) -> None:
    """Path trace a furnished room into posed photos, with true radiance and lux.

    Args:
        out: The folder to create.
        variant: Mitsuba's back end. llvm_ad_rgb is faster, but needs a recent LLVM.
        demo: Make the capture that ships in mono_hdr_gs/demo_capture.
    """
    if demo and recipe != DEFAULT:
        raise InputError("--demo fixes the room and the camera; it combines only with --out and --variant")
    if not find_spec("mitsuba"):
        raise InputError("Mitsuba is missing; install it with: pip install -e '.[rooms]'")
    from tools.rooms.capture import generate  # imports Mitsuba, which --help should not need

    points = generate(out, DEMO if demo else recipe, variant, brief_truth=demo)
    print(f"Wrote {out}, with {points} triangulated points.")


if __name__ == "__main__":
    try:
        tyro.cli(main, prog="python -m tools.rooms")
    except InputError as error:
        sys.exit(f"error: {error}")
