"""The command line: python -m tools.panoramas generate|site|download|ablate|fisheyes."""

import json
import sys
from pathlib import Path

from panorama_hdr.command_line import run_commands
from panorama_hdr.progress import console_reporter


def generate(out: Path, count: int = 5000, seed: int = 0) -> None:
    """Render rooms and landscapes as HDR panoramas to train on."""
    from tools.panoramas.generate import generate

    with console_reporter() as report:
        generate(out, count, seed, report)


def site(out: Path, places: int = 150, seed: int = 0, variant: str = "scalar_rgb") -> None:
    """Path trace one room into photos, lux readings and true HDR to fine-tune on. Needs the rooms extra."""
    from tools.panoramas.site import generate_site

    with console_reporter() as report:
        generate_site(out, places, seed, variant, report)


def download(out: Path, limit: int | None = None, api: str = "https://api.polyhaven.com") -> None:
    """Fetch Poly Haven's CC0 panoramas at 1024x512. Run it again to retry those that failed."""
    from tools.panoramas.polyhaven import download

    with console_reporter() as report:
        failures = download(out, limit, api, report)
    if failures:
        sys.exit("\n".join([*failures, f"{len(failures)} failed"]))


def ablate(data: list[Path], /, out: Path, steps: int = 600, holdout: int = 3) -> None:
    """Train and score the paper's ablations on folders of HDR panoramas; the first one's held-out part is scored."""
    from tools.panoramas.ablations import ablate

    with console_reporter() as report:
        table = ablate(data, out, steps, holdout, report)
    print(table)


def fisheyes(data: Path, /, holdout: int = 1, meter_constant: float = 15.4) -> None:
    """Score level fisheye JPEGs made from HDR panoramas with a real camera's response curve."""
    from tools.panoramas.fisheyes import score_fisheyes

    with console_reporter() as report:
        scores = score_fisheyes(data, holdout, meter_constant, report)
    print(json.dumps(scores))


if __name__ == "__main__":
    commands = {"generate": generate, "site": site, "download": download, "ablate": ablate, "fisheyes": fisheyes}
    run_commands(commands, "python -m tools.panoramas", "Data and experiments for the panorama network.")
