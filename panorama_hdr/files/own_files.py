"""Results that a command may write again, told apart from a user's own HDR files by an attribute."""

from dataclasses import replace
from pathlib import Path

from panorama_hdr.errors import InputError
from panorama_hdr.files.hdr import HdrImage, write_hdr

_HEADER_BYTES = 4096


def write_own_hdr(path: Path, image: HdrImage, writer: str) -> None:
    write_hdr(path, replace(image, attributes={**image.attributes, "software": writer}))


def check_replaceable(path: Path, writer: str, mark: str | None = None) -> None:
    """Raise InputError if `path` exists and `writer` did not write it: a photo's true HDR often shares its stem.

    The writer's files hold its name near their start, or else `mark`.
    """
    if path.is_file():
        with path.open("rb") as file:
            if (mark or writer).encode() not in file.read(_HEADER_BYTES):
                raise InputError(f"{path}: exists and was not written by `{writer}`; move it, or choose another --out")


def check_distinct(source: Path, out: Path) -> None:
    """Raise InputError if `out` is the file being read, under any name."""
    if source.exists() and out.exists() and out.samefile(source):
        raise InputError(f"{out}: is the input file; choose another --out")
