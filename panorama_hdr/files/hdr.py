"""HDR images on disk, and what their headers say about scale and projection."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, cast, get_args

import numpy as np

from panorama_hdr.errors import InputError
from panorama_hdr.files.atomic import atomic_path
from panorama_hdr.files.exr import read_exr, write_exr
from panorama_hdr.files.radiance import read_radiance, write_radiance
from panorama_hdr.files.stored import (
    FISHEYE_ATTRIBUTES,
    PROJECTION,
    WHITE_LUMINANCE,
    Attributes,
    StoredImage,
    fisheye_attributes,
)
from panorama_hdr.photometry.luminance import EFFICACY
from panorama_hdr.photometry.primaries import ACESCG_PRIMARIES, REC709_PRIMARIES, convert_primaries
from panorama_hdr.photometry.sphere import Fisheye

Projection = Literal["latlong", "fisheye", "perspective"]
PrimariesName = Literal["rec709", "acescg"]

_SCALE = "luminanceScale"  # "absolute" or "relative", for people who read the header
WIDE_LENS = "wideLens"  # an attribute: the model and parameters of a lens that no projection here describes
_RESERVED = {WHITE_LUMINANCE, PROJECTION, _SCALE, *FISHEYE_ATTRIBUTES}
_PRIMARIES = {"rec709": REC709_PRIMARIES, "acescg": ACESCG_PRIMARIES}
_READERS = {".exr": read_exr, ".hdr": read_radiance}
_WRITERS = {".exr": write_exr, ".hdr": write_radiance}


@dataclass(frozen=True)
class HdrImage:
    """Linear Rec.709 light, with what is known about it.

    Attributes:
        radiance: Float32 [H, W, 3].
        absolute: Whether a pixel of (1, 1, 1) is 179 cd/m². Otherwise the scale is arbitrary.
        projection: How pixels map to directions. Anything but a panorama or an ideal fisheye is "perspective".
        coverage: Float32 [H, W], from 0 (never observed) to 1. Only EXR stores it.
        attributes: Further header entries, such as `lux`, `luxLow`, `luxHigh` and `luxBound`.
        fisheye: The lens, if the projection is "fisheye".
        alpha: Float32 [H, W], if an EXR has it. It is read but never written.
        depth: Float32 [H, W], the `Z` channel. Only EXR stores it.
    """

    radiance: np.ndarray
    absolute: bool
    projection: Projection
    coverage: np.ndarray | None = None
    attributes: Mapping[str, float | str] = field(default_factory=dict)
    fisheye: Fisheye = field(default_factory=Fisheye)
    alpha: np.ndarray | None = None
    depth: np.ndarray | None = None


def check_hdr_suffix(path: Path | str) -> None:
    """Raise InputError unless `path` ends in .exr or .hdr, in any case. Call it before long work."""
    if Path(path).suffix.lower() not in _WRITERS:
        raise InputError(f"{path}: an HDR file's name must end in .exr or .hdr")


def check_primaries(path: Path | str, primaries: PrimariesName) -> None:
    """Raise InputError unless the file at `path` can be written in these primaries. Call it before long work."""
    if primaries not in _PRIMARIES:
        raise InputError(f"--primaries must be {' or '.join(_PRIMARIES)}, not {primaries!r}")
    if primaries != "rec709" and Path(path).suffix.lower() != ".exr":
        raise InputError(f"{path}: --primaries {primaries} is for EXR files only")


def read_hdr(path: Path | str, white_luminance_cd_m2: float | None = None) -> HdrImage:
    """Read an .exr or .hdr file; every pixel of the result is finite.

    `white_luminance_cd_m2`, the luminance of a pixel of (1, 1, 1), replaces whatever scale the file states.
    """
    path = Path(path)
    check_hdr_suffix(path)
    try:
        with np.errstate(over="ignore", invalid="ignore"):  # overflow shows as infinite pixels, which are refused
            return _interpret(_READERS[path.suffix.lower()](path), white_luminance_cd_m2)
    except OSError as error:
        raise InputError(f"{path}: cannot read: {error.strerror or error}") from error
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error


def write_hdr(path: Path | str, image: HdrImage, primaries: PrimariesName = "rec709") -> None:
    """Write an .exr or .hdr file atomically. An image with NaN or infinite pixels is refused.

    An EXR may be in ACEScg `primaries`, with the same luminance; `read_hdr` converts it back.
    """
    path = Path(path)
    check_hdr_suffix(path)
    check_primaries(path, primaries)
    attributes: Attributes = {
        name: value if isinstance(value, str) else float(value)
        for name, value in image.attributes.items()
        if name not in _RESERVED
    }
    attributes |= {PROJECTION: image.projection, _SCALE: "absolute" if image.absolute else "relative"}
    if image.projection == "perspective" and WIDE_LENS in attributes:
        attributes[PROJECTION] = WIDE_LENS
    if image.absolute:
        attributes[WHITE_LUMINANCE] = EFFICACY
    if image.projection == "fisheye":
        attributes |= fisheye_attributes(image.fisheye)
    radiance = np.asarray(image.radiance, np.float32)
    try:
        _check_pixels(radiance, image.coverage)
        if image.depth is not None and image.depth.shape != radiance.shape[:2]:
            raise ValueError("depth must hold one value for each pixel")
        rgb = convert_primaries(radiance, REC709_PRIMARIES, _PRIMARIES[primaries])
        stored = StoredImage(rgb, attributes, image.coverage, _PRIMARIES[primaries], depth=image.depth)
        with atomic_path(path) as temporary:
            _WRITERS[path.suffix.lower()](temporary, stored)
    except ValueError as error:
        raise InputError(f"{path}: cannot write: {error}") from error


def _interpret(stored: StoredImage, white_luminance_cd_m2: float | None) -> HdrImage:
    stated: Mapping[str, Any] = stored.attributes
    try:
        radiance = convert_primaries(stored.rgb, stored.primaries, REC709_PRIMARIES)
    except ValueError as error:
        raise ValueError(f"the stated primaries are not a colour space ({error})") from error

    white = stated.get(WHITE_LUMINANCE) if white_luminance_cd_m2 is None else white_luminance_cd_m2
    if white is not None:
        if isinstance(white, str) or not 0 < white < math.inf:
            raise ValueError(f"the white luminance must be a positive number, not {white!r}")
        radiance *= white / EFFICACY
    _check_pixels(radiance, stored.coverage)

    height, width = radiance.shape[:2]
    projection = stated.get(PROJECTION)
    if projection not in get_args(Projection):  # most tools mark a panorama by its shape alone
        projection = "latlong" if width == 2 * height and projection != WIDE_LENS else "perspective"
    fisheye = Fisheye()
    if projection == "fisheye":
        try:
            fisheye = Fisheye(*(stated[name] for name in FISHEYE_ATTRIBUTES))
        except (KeyError, TypeError) as error:
            raise ValueError(f"a fisheye needs the attributes {', '.join(FISHEYE_ATTRIBUTES)}") from error
    attributes = {name: value for name, value in stated.items() if name not in _RESERVED}
    absolute, projection = white is not None, cast(Projection, projection)
    return HdrImage(radiance, absolute, projection, stored.coverage, attributes, fisheye, stored.alpha, stored.depth)


def _check_pixels(radiance: np.ndarray, coverage: np.ndarray | None) -> None:
    if radiance.ndim != 3 or radiance.shape[2] != 3 or not radiance.size:
        raise ValueError(f"radiance must have the shape [H, W, 3], not {list(radiance.shape)}")
    if not np.isfinite([radiance.min(), radiance.max()]).all():
        rows, columns = np.nonzero(~np.isfinite(radiance).all(axis=-1))
        raise ValueError(f"{len(rows)} pixel(s) are NaN or infinite, the first at x={columns[0]}, y={rows[0]}")
    if coverage is not None and (coverage.shape != radiance.shape[:2] or not np.isfinite(coverage).all()):
        raise ValueError("coverage must hold one finite value for each pixel")
