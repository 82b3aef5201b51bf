"""Reading light-meter readings from a table, as spreadsheets save it."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

from panorama_hdr.errors import InputError
from panorama_hdr.files.tables import read_table

MAX_BYTES = 1_000_000
MAX_READINGS = 1000
MAX_LUX = 1e7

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


def read_meter_table(path: Path, max_readings: int = MAX_READINGS) -> list[MeterReading]:
    """Columns are x,y,z,nx,ny,nz,lux or photo,lux, in any order or case, between commas, semicolons or tabs."""
    table = read_table(path, [(*_PLACE_COLUMNS, "lux"), ("photo", "lux")], (), MAX_BYTES * max_readings // MAX_READINGS)
    delimiter, rows = table.delimiter, table.rows
    if not 0 < len(rows) <= max_readings:
        raise InputError(f"{path}: has {len(rows)} readings; it needs from 1 to {max_readings}")
    cells = [row.get(column, "") for row in rows.values() for column in (*_PLACE_COLUMNS, "lux")]
    plain = "".join(cell for cell in cells if not _COULD_BE_THOUSANDS.fullmatch(cell))
    decimal_marks = {mark for mark in ".," if mark in plain} or ({"."} if delimiter == "," else set())
    if len(decimal_marks) > 1:
        raise InputError(f"{path}: the numbers mix points and commas; use one decimal mark and no thousands separator")
    return [_reading(f"{path}, line {line}", row, decimal_marks) for line, row in rows.items()]


def read_photo_readings(path: Path, max_readings: int = MAX_READINGS) -> list[tuple[str, str, float]]:
    """The source, photo and lux of each row of a table in which every row names a photo."""
    rows = []
    for reading in read_meter_table(path, max_readings):
        if reading.photo is None:
            raise InputError(f"{reading.source}: here a reading needs the columns photo,lux, not a position")
        rows.append((reading.source, reading.photo.replace("\\", "/"), reading.lux))
    return rows


def check_reading(lux: float | None) -> None:
    if lux is not None and not 1 / MAX_LUX < lux < MAX_LUX:
        raise InputError(f"--lux must be a reading above 0 and below {MAX_LUX:,.0f}, not {lux:g}")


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
