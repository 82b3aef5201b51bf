"""Reading a splat PLY from any tool."""

import io
import itertools
import logging
import re
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
import torch
from numpy.lib.recfunctions import structured_to_unstructured
from numpy.typing import NDArray
from plyfile import PlyData, PlyElement, PlyListProperty, PlyParseError

from mono_hdr_gs.raster.harmonics import CONSTANT_BAND, coefficient_count
from mono_hdr_gs.raster.interface import Gaussians
from panorama_hdr.errors import InputError
from panorama_hdr.photometry.luminance import EFFICACY

MAX_GAUSSIANS, MAX_HEADER_BYTES = 30_000_000, 2**16

_POSITION = ["x", "y", "z"]
_SHAPE = ["rot_0", "rot_1", "rot_2", "rot_3", "scale_0", "scale_1", "scale_2", "opacity"]
_COLOUR = ["f_dc_0", "f_dc_1", "f_dc_2"]
_USUAL_UP = (0.0, -1.0, 0.0)  # COLMAP's cameras have y down
_MAX_UNITS, _MAX_COLOUR, _MAX_LOGIT = 1e6, 1e12, 30.0
_LOG_SCALES = (-20.0, 10.0)  # in scene units
_CHUNK, _SAMPLES = 8192, 100_000
_ELEMENT = re.compile(rb"(?<=[\r\n])(\s*element\s+\S+\s+)(\S+)")

_log = logging.getLogger("mono_hdr_gs")


@dataclass(frozen=True)
class SplatFile:
    gaussians: Gaussians  # in scene units, (input − centre) / unit
    centre: tuple[float, ...]
    unit: float
    up: tuple[float, ...]
    linear: bool  # whether the colours are radiance, as `export --hdr` writes them, or gamma-encoded
    white_cd_m2: float | None  # the luminance of a colour of 1, if the file states it


def read_splat_ply(path: Path) -> SplatFile:
    """Gaussians with values that cannot be drawn, such as NaN, are left out with a warning."""
    try:
        if path.exists() and not path.is_file():
            raise ValueError("it is not an ordinary file")
        with path.open("rb") as file, np.errstate(all="ignore"):
            header, counts = _read_header(file)
            names = _splat_properties(header)
            rows = _read_vertices(file, header, counts, path.stat().st_size - file.tell())
            gaussians, centre, unit = _to_gaussians(rows, names)
    except OSError as error:
        raise InputError(f"{path}: cannot read: {error.strerror or error}") from error
    except (ValueError, PlyParseError) as error:
        raise InputError(f"{path}: {error}") from error
    if dropped := len(rows) - len(gaussians):
        _log.warning(f"{path}: left out {dropped:,} of {len(rows):,} Gaussians, whose values are NaN or out of range")
    colour = next((line for line in header.comments if line.startswith("colour linear Rec.709")), "")
    white_cd_m2 = EFFICACY if colour.endswith(f"whiteLuminance {EFFICACY:g}") else None
    return SplatFile(gaussians, tuple(centre.tolist()), unit, _stated_up(header.comments), bool(colour), white_cd_m2)


def _read_header(file: BinaryIO) -> tuple[PlyData, list[int]]:
    """The header with no rows, and each element's count. plyfile would allocate whatever a count asks for."""
    start = file.read(MAX_HEADER_BYTES)
    if not (newline := re.match(rb"ply(\r\n|\r|\n)", start)):
        raise ValueError("it is not a PLY file")
    text, end, _ = start.partition(newline[1] + b"end_header" + newline[1])
    if not end:
        raise ValueError(f"its header is cut short, or longer than {MAX_HEADER_BYTES // 1024} kB")
    file.seek(len(text + end))
    emptied = re.sub(rb"[\x80-\xff]", b"?", _ELEMENT.sub(rb"\g<1>0", text) + end)  # comments may be UTF-8
    try:
        header, counts = PlyData.read(io.BytesIO(emptied)), [int(count) for _, count in _ELEMENT.findall(text)]
    except (ValueError, LookupError, PlyParseError) as error:
        raise ValueError(f"its header is damaged: {error}") from error
    if len(counts) != len(header.elements) or min(counts, default=0) < 0:
        raise ValueError("its header is damaged: an element's count is not a count")
    return header, counts


def _splat_properties(header: PlyData) -> list[str]:
    """Those after the position, in the order of the rows of `Gaussians`."""
    if "vertex" not in header:
        raise ValueError("it has no vertex element, so it holds no splats")
    kinds = header["vertex"].dtype()
    present = set(kinds.names)
    if "packed_position" in present or "chunk" in header:
        raise ValueError("it is a compressed PLY; convert it to a plain one, with splat-transform for example")
    if not present & {*_SHAPE[:-1], *_COLOUR}:
        raise ValueError("it is a plain point cloud or mesh, not splats: its vertices have no scale, rotation or f_dc")
    if missing := [name for name in (*_POSITION, *_SHAPE, *_COLOUR) if name not in present]:
        raise ValueError(f"it is not a standard splat PLY: its vertices lack {', '.join(missing)}")
    rest = {name for name in present if name.startswith("f_rest_")}
    count = len(rest) // 3
    harmonics = [f"f_rest_{channel * count + k}" for k in range(count) for channel in range(3)]
    if count not in map(coefficient_count, range(4)) or rest != set(harmonics):
        raise ValueError(f"its {len(rest)} f_rest properties are not the harmonics of a degree from 0 to 3")
    names = [*_SHAPE, *_COLOUR, *harmonics]
    if quantised := [name for name in (*_POSITION, *names) if kinds[name].kind != "f"]:
        raise ValueError(f"it is quantised or not a standard splat PLY: {quantised[0]} is not a float")
    return names


def _read_vertices(file: BinaryIO, header: PlyData, counts: list[int], body_bytes: int) -> NDArray[np.void]:
    index = [element.name for element in header.elements].index("vertex")
    vertex, count = header.elements[index], counts[index]
    if not 0 < count <= MAX_GAUSSIANS:
        raise ValueError(f"it lists {count:,} Gaussians; the viewer opens from 1 to {MAX_GAUSSIANS:,}")
    if any(map(_has_lists, header.elements[: index + 1])):
        raise ValueError("it is not a standard splat PLY: it has list properties in or before its vertices")
    if header.text:
        rows = _parse_text(file, vertex, min(sum(counts[:index]), body_bytes), count)
        found = len(rows)
    else:
        kinds = [element.dtype(header.byte_order) for element in header.elements[: index + 1]]
        skipped = sum(kind.itemsize * n for kind, n in zip(kinds[:-1], counts, strict=False))
        found = max(0, body_bytes - skipped) // kinds[-1].itemsize
    if found < count:
        raise ValueError(f"it is cut short: it lists {count:,} Gaussians and holds {found:,}")
    return rows if header.text else np.memmap(file, kinds[-1], "r", file.tell() + skipped, (count,))


def _has_lists(element: PlyElement) -> bool:
    return any(isinstance(each, PlyListProperty) for each in element.properties)


def _parse_text(file: BinaryIO, vertex: PlyElement, skipped: int, count: int) -> NDArray[np.void]:
    """NumPy's parser, as plyfile's makes a Python call for every number. Doubles keep a far-off model's digits."""
    kind = [(name, "f8" if name in _POSITION else "f4") for name in vertex.dtype().names]
    with io.TextIOWrapper(file, "latin-1") as text, warnings.catch_warnings(action="ignore"):
        try:
            return np.loadtxt(itertools.islice(text, skipped, skipped + count), kind, comments=None, ndmin=1)
        except ValueError as error:
            raise ValueError(f"it is cut short or damaged: {str(error).partition(';')[0][:200]}") from error


def _to_gaussians(rows: NDArray[np.void], names: list[str]) -> tuple[Gaussians, NDArray[np.float64], float]:
    """With their centre and unit, which are medians so that stray Gaussians do not move them."""
    positions, table = np.empty((3, len(rows))), np.empty((len(names), len(rows)), np.float32)
    for start in range(0, len(rows), _CHUNK):  # transposing in pieces keeps both sides in the cache
        part = np.array(rows[start : start + _CHUNK])
        positions[:, start : start + _CHUNK] = structured_to_unstructured(part[_POSITION]).T
        table[:, start : start + _CHUNK] = structured_to_unstructured(part[names]).T
    rotations, log_scales, logits, shades = np.split(table, [4, 7, 8])
    rotations /= np.abs(rotations).max(0)
    logits.clip(-_MAX_LOGIT, _MAX_LOGIT, out=logits)  # an opacity of exactly 1 is written as infinity
    sound = np.isfinite(positions).all(0) & np.isfinite(rotations).all(0) & np.isfinite(logits[0])
    sound &= (log_scales < np.inf).all(0) & (shades.max(0) < _MAX_COLOUR) & (shades.min(0) > -_MAX_COLOUR)
    if not sound.any():
        raise ValueError("none of its Gaussians can be drawn: each has a value that is NaN or out of range")

    sample = np.flatnonzero(sound)[:: 1 + len(rows) // _SAMPLES]
    centre = np.median(positions[:, sample], 1)
    positions -= centre[:, None]
    size = np.exp(np.median(log_scales[:, sample].max(0)), dtype=np.float64)
    unit = float(max(np.median(np.hypot.reduce(positions[:, sample])), 2 * size))
    positions /= unit
    sound &= np.abs(positions).max(0) < _MAX_UNITS
    if not (1e-100 < unit < 1e100 and sound.any()):
        raise ValueError("none of its Gaussians can be drawn: their positions or sizes are out of range")
    np.clip(log_scales - np.float32(np.log(unit)), *_LOG_SCALES, out=log_scales)
    shades[:3] = 0.5 + CONSTANT_BAND * shades[:3]
    parts = positions.astype(np.float32), rotations, log_scales, logits, shades[:3], shades[3:]
    kept = parts if sound.all() else (part.compress(sound, 1) for part in parts)
    return Gaussians(*map(torch.from_numpy, kept)), centre, unit


def _stated_up(comments: list[str]) -> tuple[float, ...]:
    for comment in comments:
        if words := re.fullmatch(r"up\s+" + r"\s+".join([r"(-?\d{1,9}(?:\.\d*)?)"] * 3), comment.strip()):
            up = np.array(words.groups(), np.float64)
            if (length := np.linalg.norm(up)) > 1e-6:
                return tuple((up / length).tolist())
    return _USUAL_UP
