"""The tables that describe a folder of training data."""

import csv
from collections.abc import Sequence
from pathlib import Path

from panorama_hdr.files.atomic import atomic_path
from panorama_hdr.training.panoramas import INDEX


def write_index(folder: Path, header: Sequence[str], rows: Sequence[Sequence[str]], name: str = INDEX) -> None:
    # A spreadsheet would run a cell that starts like a formula.
    safe = [[f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell for cell in row] for row in rows]
    with atomic_path(folder / name) as temporary, temporary.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *safe])
