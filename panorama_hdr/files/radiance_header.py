"""The text header of a Radiance picture. Faults in a header are raised as ValueError."""

import json
import math
import re
from dataclasses import dataclass
from typing import BinaryIO

from panorama_hdr.files.stored import (
    FISHEYE_ATTRIBUTES,
    PROJECTION,
    WHITE_LUMINANCE,
    Attributes,
    fisheye_attributes,
)
from panorama_hdr.photometry.luminance import EFFICACY
from panorama_hdr.photometry.primaries import RADIANCE_PRIMARIES, REC709_PRIMARIES, XYZ_PRIMARIES, Primaries
from panorama_hdr.photometry.sphere import Fisheye

_MAX_HEADER_BYTES = 2**20
_RGBE, _XYZE = "32-bit_rle_rgbe", "32-bit_rle_xyze"
_RESOLUTION = re.compile(r"([-+][XY]) +([0-9]{1,10}) +([-+][XY]) +([0-9]{1,10})")
_ATTRIBUTE_NAME = re.compile(r"[a-z][A-Za-z0-9_]*")  # Radiance's own variables are in capitals


@dataclass(frozen=True)
class RadianceHeader:
    """How to read the pixels: `shape` and `axes` (such as "-Y", "+X") are those of the stored scan lines."""

    shape: tuple[int, int]
    axes: tuple[str, str]
    gains: tuple[float, ...]  # stored value over radiance, for each channel
    primaries: Primaries
    attributes: Attributes


def read_header(stream: BinaryIO) -> RadianceHeader:
    """Parse the header and the resolution line, leaving `stream` at the first pixel."""
    lines = _header_lines(stream)
    resolution = _RESOLUTION.fullmatch(stream.readline(64).decode("latin-1").strip())
    if not resolution or resolution[1][1] == resolution[3][1]:
        raise ValueError("the resolution line is missing or malformed")

    # Lines indented by a tab are the history of other pictures. Their names keep the tab, so they never match.
    variables = [(name, value.strip()) for name, equals, value in (line.partition("=") for line in lines) if equals]
    last = dict(variables)
    attributes = {name: _attribute(value) for name, value in variables if is_attribute_name(name)}
    gains = [1.0, 1.0, 1.0]
    for name, value in variables:
        if name in ("EXPOSURE", "COLORCORR"):
            factors = _numbers(name, value, 1) * 3 if name == "EXPOSURE" else _numbers(name, value, 3)
            gains = [gain * factor for gain, factor in zip(gains, factors, strict=True)]
    if not all(1e-30 < gain < 1e30 for gain in gains):
        raise ValueError("the EXPOSURE= and COLORCORR= lines do not give a usable positive factor")

    primaries = REC709_PRIMARIES  # what graphics tools mean when they state nothing
    if "VIEW" in last:
        view = " ".join(value for name, value in variables if name == "VIEW")  # later lines amend earlier ones
        attributes = {WHITE_LUMINANCE: EFFICACY, **attributes, **_view_attributes(view)}
        primaries = RADIANCE_PRIMARIES
    if "PRIMARIES" in last:
        primaries = tuple(_numbers("PRIMARIES", last["PRIMARIES"], 8))
    if last.get("FORMAT") == _XYZE:  # whose Y is in cd/m² already
        primaries, gains = XYZ_PRIMARIES, [gain * EFFICACY for gain in gains]
    elif last.get("FORMAT", _RGBE) != _RGBE:
        raise ValueError(f"the pixel format {last['FORMAT'][:40]!r} is not supported")
    shape, axes = (int(resolution[2]), int(resolution[4])), (resolution[1], resolution[3])
    return RadianceHeader(shape, axes, tuple(gains), primaries, attributes)


def is_attribute_name(name: str) -> bool:
    return _ATTRIBUTE_NAME.fullmatch(name) is not None


def format_header(height: int, width: int, primaries: Primaries, attributes: Attributes) -> bytes:
    """A header and resolution line for top-down RGBE scan lines."""
    if refused := [name for name in attributes if not is_attribute_name(name)]:
        raise ValueError(f"attribute names in a Radiance header must be camelCase words, not {refused}")
    lines = ["#?RADIANCE", *(f"{name}={json.dumps(value)}" for name, value in attributes.items())]
    # VIEW= claims both an absolute scale and a projection, and has no type for lat-long.
    if WHITE_LUMINANCE in attributes and attributes[PROJECTION] == "fisheye":
        mapping, horizontal_deg, vertical_deg = (attributes[name] for name in FISHEYE_ATTRIBUTES)
        view_type = "-vta" if mapping == "angular" else "-vth"
        lines.append(f"VIEW= {view_type} -vp 0 0 0 -vd 0 0 -1 -vu 0 1 0 -vh {horizontal_deg} -vv {vertical_deg}")
    lines += ["PRIMARIES= " + " ".join(f"{value:.6f}" for value in primaries), f"FORMAT={_RGBE}"]
    return "\n".join([*lines, "", f"-Y {height} +X {width}", ""]).encode("ascii")


def _header_lines(stream: BinaryIO) -> list[str]:
    if stream.read(2) != b"#?":
        raise ValueError("not a Radiance picture")
    lines: list[str] = []
    remaining = _MAX_HEADER_BYTES
    while (line := stream.readline(remaining)).endswith(b"\n"):
        remaining -= len(line)
        if lines and not line.strip(b"\r\n"):
            return lines
        lines.append(line.decode("latin-1"))
    raise ValueError("the Radiance header has no end")


def _numbers(name: str, text: str, count: int) -> list[float]:
    try:
        numbers = [float(word) for word in text.split()[:count]]
    except ValueError:
        numbers = []
    if len(numbers) != count or not all(map(math.isfinite, numbers)):
        raise ValueError(f"{name} in the header needs {count} finite number(s), not {text[:40]!r}")
    return numbers


def _attribute(text: str) -> float | str:
    """A number, a JSON string, or failing those the text itself."""
    try:
        return json.loads(text) if text.startswith('"') else float(text)
    except ValueError:
        return text


def _view_attributes(view: str) -> Attributes:
    view_type = ["v", *re.findall(r"-vt(\S)", view)][-1]
    if view_type in "vl":
        return {PROJECTION: "perspective"}
    if view_type not in "ah":
        raise ValueError(f"the view type {'-vt' + view_type!r} is not supported; use a -vta or -vth fisheye")
    options = {"-vh": 45.0, "-vv": 45.0, "-vs": 0.0, "-vl": 0.0}  # Radiance's defaults
    for name, value in re.findall(r"(-v[hvsl])\s*(\S*)", view):
        (options[name],) = _numbers(name, value, 1)
    if options["-vs"] or options["-vl"]:
        raise ValueError("shifted fisheye views (-vs, -vl) are not supported")
    fisheye = Fisheye("angular" if view_type == "a" else "hemispherical", options["-vh"], options["-vv"])
    return fisheye_attributes(fisheye)
