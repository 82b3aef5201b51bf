"""Reading exposures.csv, which stands in for EXIF."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

from mono_hdr_gs.capture.folders import MAX_PHOTOS, NameIndex
from panorama_hdr.camera.exposure import Exposure
from panorama_hdr.errors import InputError
from panorama_hdr.files.tables import read_table

EXPOSURES = "exposures.csv"
EVERY_PHOTO = "*"
_DECIMAL = r"(\d+(?:[.,]\d+)?(?:e[+-]?\d+)?|[.,]\d+)"
_COLUMNS = {
    "shutter": (re.compile(rf"{_DECIMAL}(?: ?/ ?{_DECIMAL})? ?(?:s|sec|\")?"), 1e-7, 1e5, "1/125 or 0.008"),
    "aperture": (re.compile(rf"(?:[fƒ] ?/? ?)?{_DECIMAL}()"), 0.3, 512, "2.8 or f/2.8"),
    "iso": (re.compile(rf"(?:iso ?)?{_DECIMAL}()"), 10, 1e7, "400"),
}
# In ISO 12,800 and 1/1.000 s the mark can only group thousands: no camera has such fractions.
_THOUSANDS = {"iso": re.compile(r"(\d)[.,\s](\d{3})$"), "shutter": re.compile(r"(/ ?\d\d?)[.,\s](\d\d0)(?!\d)")}
_NOMINAL = {"aperture": 2.8, "iso": 100.0}


@dataclass(frozen=True)
class Exposures:
    """Unless `absolute`, the table lacks the aperture or ISO, and only the ratios of `mid_grey_cd_m2` are known."""

    mid_grey_cd_m2: dict[str, float]
    absolute: bool


def read_exposure_table(path: Path, photos: list[str]) -> Exposures:
    """Columns are photo and shutter, and for an absolute scale aperture and iso. The photo * stands for all others."""
    rows = read_table(path, [("photo", "shutter")], ("aperture", "iso"), 500 * MAX_PHOTOS).rows
    stated = [column for column in _COLUMNS if column == "shutter" or any(row.get(column) for row in rows.values())]
    index, levels = NameIndex(photos), dict[str, float]()
    for line, row in rows.items():
        source, name = f"{path}, line {line}", row.get("photo", "")
        if not (photo := name if name == EVERY_PHOTO else index.find(name)):
            raise InputError(f"{source}: no single photo is called {name[:200]!r}; use a name such as {photos[0]!r}")
        values = _NOMINAL | {column: _number(source, column, row.get(column, "")) for column in stated}
        level = Exposure(values["shutter"], values["aperture"], values["iso"]).mid_grey_cd_m2
        if levels.setdefault(photo, level) != level:
            raise InputError(f"{source}: {name!r} already has another exposure")
    if not levels:
        raise InputError(f"{path}: lists no exposures")
    others = dict.fromkeys(photos, levels.pop(EVERY_PHOTO)) if EVERY_PHOTO in levels else {}
    return Exposures(others | levels, len(stated) == len(_COLUMNS))


def _number(source: str, column: str, text: str) -> float:
    pattern, low, high, example = _COLUMNS[column]
    value = math.nan
    plain = (
        _THOUSANDS[column].sub(r"\1\2", text.casefold().lstrip("'=")[:100]) if column in _THOUSANDS else text.casefold()
    )
    if match := pattern.fullmatch(plain):
        top, bottom = (float(part.replace(",", ".")) for part in (match[1], match[2] or "1"))
        value = top / bottom if bottom else math.nan
    if not low <= value <= high:
        hint = " A spreadsheet may have turned a fraction into a date." if column == "shutter" else ""
        raise InputError(f"{source}: {column} must be like {example}, not {text[:40]!r}.{hint}")
    return value
