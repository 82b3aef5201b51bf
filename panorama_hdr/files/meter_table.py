"""Reading light-meter readings from a table, as spreadsheets save it."""

import csv
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from panorama_hdr.errors import InputError

MAX_BYTES = 1_000_000
MAX_READINGS = 1000

_PLACE_COLUMNS = ("x", "y", "z", "nx", "ny", "nz")
_NUMBER = re.compile(r"[+-]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)(e[+-]?[0-9]+)?", re.IGNORECASE)
_COULD_BE_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2}([.,])[0-9]{3}")


@dataclass(frozen=True)
class MeterReading:
    """Either `photo`, for a meter facing up where that photo was taken, or `position` and `normal`."""

    source: str  # the file and line, for messages
    lux: float
    photo: str | None = None
    position: tuple[float, ...] | None = None
    normal: tuple[float, ...] | None = None


def read_meter_table(path: Path) -> list[MeterReading]:
    """Columns are x,y,z,nx,ny,nz,lux or photo,lux, in any order or case, between commas, semicolons or tabs."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: over the limit of {MAX_BYTES:,} bytes for a table of readings")
    try:
        delimiter, rows = _parse_rows(path, path.read_text("utf-8-sig").splitlines(keepends=True))
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as CSV UTF-8") from error
    except csv.Error as error:
        raise InputError(f"{path}: not a readable table ({error})") from error
    if not 0 < len(rows) <= MAX_READINGS:
        raise InputError(f"{path}: has {len(rows)} readings; it needs from 1 to {MAX_READINGS}")
    cells = [row.get(column, "") for row in rows.values() for column in (*_PLACE_COLUMNS, "lux")]
    plain = "".join(cell for cell in cells if not _COULD_BE_THOUSANDS.fullmatch(cell))
    decimal_marks = {mark for mark in ".," if mark in plain} or ({"."} if delimiter == "," else set())
    if len(decimal_marks) > 1:
        raise InputError(f"{path}: the numbers mix points and commas; use one decimal mark and no thousands separator")
    return [_reading(f"{path}, line {line}", row, decimal_marks) for line, row in rows.items()]


def _parse_rows(path: Path, lines: list[str]) -> tuple[str, dict[int, dict[str, str]]]:
    """The delimiter, and the cells of each row below the header by line number."""
    for start, line in enumerate(lines):
        for delimiter in ",;\t" if "lux" in line.casefold() else "":
            header = [cell.casefold() for cell in next(_split([line], delimiter))[1]]
            if "lux" not in header or not ("photo" in header or set(_PLACE_COLUMNS) <= set(header)):
                continue
            if repeated := [name for name in (*_PLACE_COLUMNS, "photo", "lux") if header.count(name) > 1]:
                raise InputError(f"{path}, line {start + 1}: the column {repeated[0]} appears twice")
            rows = {}
            for offset, cells in _split(lines[start + 1 :], delimiter):
                if not any(cells) or (cells[0].startswith("#") and not any(cells[1:])):
                    continue
                if any(cells[len(header) :]):
                    raise InputError(f"{path}, line {start + 1 + offset}: has more values than the header has columns")
                rows[start + 1 + offset] = dict(zip(header, cells, strict=False))
            return delimiter, rows
    raise InputError(f"{path}: no header line with the columns x,y,z,nx,ny,nz,lux or photo,lux")


def _split(lines: list[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    return ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)


def _reading(source: str, row: dict[str, str], decimal_marks: set[str]) -> MeterReading:
    def number(column: str) -> float:
        text = row.get(column, "").replace("−", "-")
        if not _NUMBER.fullmatch(text) or not math.isfinite(value := float(text.replace(",", "."))):
            raise InputError(f"{source}: {column} must be a number, not {text[:40]!r}")
        if (match := _COULD_BE_THOUSANDS.fullmatch(text)) and match[1] not in decimal_marks:
            raise InputError(f"{source}: {text!r} may hold a thousands separator; drop it, or add a zero at the end")
        return value

    if (lux := number("lux")) <= 0:
        raise InputError(f"{source}: lux must be above zero, not {lux:g}")
    if row.get("photo") and not any(map(row.get, _PLACE_COLUMNS)):
        return MeterReading(source, lux, photo=row["photo"])
    if "photo" in row and not any(map(row.get, _PLACE_COLUMNS)):
        raise InputError(f"{source}: the photo's name is missing")
    place = tuple(map(number, _PLACE_COLUMNS))
    if not any(place[3:]):
        raise InputError(f"{source}: the normal is 0,0,0, which has no direction")
    return MeterReading(source, lux, position=place[:3], normal=place[3:])
