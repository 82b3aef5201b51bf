"""Tables as spreadsheets save them: any separator, letter case and column order, with titles and blank rows."""

import csv
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from panorama_hdr.errors import InputError


@dataclass(frozen=True)
class Table:
    delimiter: str
    rows: dict[int, dict[str, str]]  # by line number, then by lower-case column name


def read_table(path: Path, layouts: Sequence[Sequence[str]], optional: Sequence[str], max_bytes: int) -> Table:
    """The rows below the first line that names every column of one of `layouts`."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    if path.stat().st_size > max_bytes:
        raise InputError(f"{path}: over the limit of {max_bytes:,} bytes for this table")
    try:
        return _parse(path, path.read_text("utf-8-sig").splitlines(keepends=True), layouts, optional)
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as CSV UTF-8") from error
    except csv.Error as error:
        raise InputError(f"{path}: not a readable table ({error})") from error


def folded(name: str) -> str:
    """A file's name without its letter case, or the way that its accents happen to be encoded."""
    return unicodedata.normalize("NFC", name).casefold()


def _parse(path: Path, lines: list[str], layouts: Sequence[Sequence[str]], optional: Sequence[str]) -> Table:
    known = [*(name for layout in layouts for name in layout), *optional]
    for start, line in enumerate(lines):
        for delimiter in ",;\t" if any(layout[-1] in line.casefold() for layout in layouts) else "":
            header = [cell.casefold() for cell in next(_split([line], delimiter))[1]]
            if not any(set(layout) <= set(header) for layout in layouts):
                continue
            if repeated := [name for name in known if header.count(name) > 1]:
                raise InputError(f"{path}, line {start + 1}: the column {repeated[0]} appears twice")
            rows = {}
            for offset, cells in _split(lines[start + 1 :], delimiter):
                if not any(cells) or (cells[0].startswith("#") and not any(cells[1:])):
                    continue
                if any(cells[len(header) :]):
                    raise InputError(f"{path}, line {start + 1 + offset}: has more values than the header has columns")
                rows[start + 1 + offset] = dict(zip(header, cells, strict=False))
            return Table(delimiter, rows)
    raise InputError(f"{path}: no header line with the columns {' or '.join(map(','.join, layouts))}")


def _split(lines: list[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    return ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
