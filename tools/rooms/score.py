"""Lux errors and interval coverage on rooms with ground truth: python -m tools.rooms.score ROOM..."""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import tyro

import mono_hdr_gs
from mono_hdr_gs.scene.run import Run
from panorama_hdr import read_hdr
from panorama_hdr.errors import InputError
from panorama_hdr.photometry.illuminance import illuminance_lux

_UP, _SIDEWAYS = (0, 1, 0), (1, 0, 0)


def score_probes(run: Run, room: Path) -> np.ndarray:
    """For each probe: the upward and vertical errors, whether the upward interval holds, and its high ÷ low."""
    rows = []
    for probe in json.loads((room / "truth/truth.json").read_bytes())["probes"]:
        up, side = (mono_hdr_gs.measure_lux(run, probe["position"], normal=normal) for normal in (_UP, _SIDEWAYS))
        vertical_lux = illuminance_lux(read_hdr(room / "truth" / probe["file"]).radiance, _SIDEWAYS)
        high = up.lux_high or np.inf
        errors = up.lux / probe["lux"] - 1, side.lux / vertical_lux - 1
        rows.append((*errors, up.lux_low <= probe["lux"] <= high, high / up.lux_low))
    return np.array(rows)


def summary(rows: np.ndarray) -> str:
    """
    >>> summary(np.array([[0.1, 0.05, 1, 2.0], [-0.3, -0.15, 0, 2.2]]))
    'error median 20%, worst 30%; vertical median 10%; interval holds 1 of 2, high ÷ low median 2.10, most 2.20'
    """
    errors, vertical, holds, ratios = np.abs(rows).T
    return (
        f"error median {np.median(errors):.0%}, worst {errors.max():.0%}; vertical median {np.median(vertical):.0%}; "
        f"interval holds {holds.sum():.0f} of {len(rows)}, "
        f"high ÷ low median {np.median(ratios):.2f}, most {ratios.max():.2f}"
    )


def main(rooms: list[Path], /) -> None:
    """Train on each room with every 8th photo held out, and score its lux without and with its meters.csv.

    Args:
        rooms: Folders as python -m tools.rooms writes them.
    """
    needed = (room / name for room in rooms for name in ("truth/truth.json", "meters.csv"))
    if missing := next((path for path in needed if not path.is_file()), None):
        raise InputError(f"{missing}: no such file")
    scores: dict[str, list[np.ndarray]] = {"no meters": [], "meters": []}
    for room in rooms:
        with tempfile.TemporaryDirectory() as folder:
            runs = mono_hdr_gs.train(room, folder, holdout=8), mono_hdr_gs.calibrate(folder, room / "meters.csv")
        for (kind, rows), run in zip(scores.items(), runs, strict=True):
            rows.append(score_probes(run, room))
            errors = " ".join(f"{error:+.0%}" for error in rows[-1][:, 0])
            print(f"{room.name}, {kind}: {errors}; {summary(rows[-1])}", flush=True)
    for kind, rows in scores.items() if rooms else ():
        print(f"All, {kind}: {summary(np.concatenate(rows))}")


if __name__ == "__main__":
    try:
        tyro.cli(main, prog="python -m tools.rooms.score")
    except InputError as error:
        sys.exit(f"error: {error}")
