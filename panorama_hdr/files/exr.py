"""OpenEXR files. Faults in a file are raised as ValueError, for `hdr` to report."""

from pathlib import Path
from typing import Any

import numpy as np
import OpenEXR

from panorama_hdr.files.limits import MAX_PIXELS, check_size
from panorama_hdr.files.quiet import quiet_decoder
from panorama_hdr.files.stored import PROJECTION, Attributes, StoredImage
from panorama_hdr.photometry.primaries import REC709_PRIMARIES, Primaries, rgb_to_xyz

_MAGIC = b"v/1\x01"
_MAX_SAMPLES = 5 * MAX_PIXELS  # the library decodes every channel of every part
_STRUCTURAL = {"pixelAspectRatio", "screenWindowWidth", "dwaCompressionLevel", "chunkCount", "version", "name"}


def read_exr(path: Path) -> StoredImage:
    """The first part of a file, at its finest level, on its display window."""
    with path.open("rb") as stream:
        if stream.read(len(_MAGIC)) != _MAGIC:
            raise ValueError("not an OpenEXR file")
    try:
        with quiet_decoder():
            with OpenEXR.File(str(path), header_only=True) as file:
                headers = [dict(part.header) for part in file.parts]
            _check_headers(path, headers)
            with OpenEXR.File(str(path), separate_channels=True) as file:
                if len(file.parts) != len(headers):  # the library drops parts that it cannot decode
                    raise ValueError("the pixels are truncated or damaged")
                planes = {name: _full_size(channel) for name, channel in file.channels().items()}
    except RuntimeError as error:
        raise ValueError("the OpenEXR header is truncated or damaged") from error

    header = headers[0]
    primaries = tuple(header.get("chromaticities", REC709_PRIMARIES))
    rgb, coverage, alpha, depth = _rgb(planes, primaries), planes.get("coverage"), planes.get("A"), planes.get("Z")
    if not np.array_equal(header["dataWindow"], header["displayWindow"]):
        coverage = _on_display_window(np.ones(rgb.shape[:2]) if coverage is None else coverage, header)
        rgb = _on_display_window(rgb, header)
        alpha, depth = (None if plane is None else _on_display_window(plane, header) for plane in (alpha, depth))
    return StoredImage(rgb, _attributes(header), coverage, primaries, alpha, depth)


def write_exr(path: Path, image: StoredImage) -> None:
    """Write float32 scan lines."""
    # ZIP saves little more on float32, whose low bits are noise, and takes several times as long.
    header = {**image.attributes, "compression": OpenEXR.RLE_COMPRESSION, "type": OpenEXR.scanlineimage}
    if image.attributes[PROJECTION] == "latlong":
        header["envmap"] = OpenEXR.ENVMAP_LATLONG
    if image.primaries != REC709_PRIMARIES:  # which a file without the attribute has
        header["chromaticities"] = image.primaries
    planes = {"RGB": image.rgb, "coverage": image.coverage, "Z": image.depth}
    # The library ignores strides, and would scramble a view without complaint.
    channels = {name: np.ascontiguousarray(plane, np.float32) for name, plane in planes.items() if plane is not None}
    with path.open("wb") as stream:  # a Python stream, so that a full disk is an OSError with its cause
        OpenEXR.File(header, channels).write(stream)


def _check_headers(path: Path, headers: list[dict[str, Any]]) -> None:
    samples = 0
    for header in headers:
        if header.get("type") in (OpenEXR.deepscanline, OpenEXR.deeptile):
            raise ValueError("deep images are not supported; flatten it first")
        width, height = _size(header["dataWindow"])
        check_size(path, width, height)
        check_size(path, *_size(header["displayWindow"]))
        samples += width * height * len(header["channels"])
    if samples > _MAX_SAMPLES:
        raise ValueError("too many channels for its size; save the RGB layer alone")
    if headers[0].get("envmap") == OpenEXR.ENVMAP_CUBE:
        raise ValueError("cube maps are not supported; convert it with `exrenvmap -l`")


def _size(window: tuple[np.ndarray, np.ndarray]) -> tuple[int, int]:
    width, height = window[1].astype(np.int64) - window[0] + 1
    return int(width), int(height)


def _full_size(channel: OpenEXR.Channel) -> np.ndarray:
    plane = channel.pixels.astype(np.float32, copy=False)
    if channel.xSampling == channel.ySampling == 1:
        return plane
    return plane.repeat(channel.ySampling, axis=0).repeat(channel.xSampling, axis=1)


def _rgb(planes: dict[str, np.ndarray], primaries: Primaries) -> np.ndarray:
    if {"R", "G", "B"} <= planes.keys():
        return np.stack([planes[name] for name in "RGB"], axis=-1)
    if {"Y", "RY", "BY"} <= planes.keys():  # RY is (R − Y)/Y, and BY likewise
        luminance, weights = planes["Y"], rgb_to_xyz(primaries)[1].astype(np.float32)
        red, blue = (planes["RY"] + 1) * luminance, (planes["BY"] + 1) * luminance
        return np.stack([red, (luminance - weights[0] * red - weights[2] * blue) / weights[1], blue], axis=-1)
    if "Y" in planes:
        return np.stack([planes["Y"]] * 3, axis=-1)
    raise ValueError(f"has neither R, G, B nor Y channels, only {', '.join(sorted(planes)[:8])}")


def _on_display_window(data: np.ndarray, header: dict[str, Any]) -> np.ndarray:
    """Crop `data` to the display window, and pad it with zeros."""
    width, height = _size(header["displayWindow"])
    left, top = header["dataWindow"][0].astype(np.int64) - header["displayWindow"][0]
    visible = data[max(-top, 0) : max(height - top, 0), max(-left, 0) : max(width - left, 0)]
    canvas = np.zeros((height, width, *data.shape[2:]), np.float32)
    canvas[max(top, 0) :, max(left, 0) :][: visible.shape[0], : visible.shape[1]] = visible
    return canvas


def _attributes(header: dict[str, Any]) -> Attributes:
    attributes: Attributes = {
        name: value if isinstance(value, str) else float(value)
        for name, value in header.items()
        if isinstance(value, int | float | str) and name not in _STRUCTURAL
    }
    if header.get("envmap") == OpenEXR.ENVMAP_LATLONG:
        attributes[PROJECTION] = "latlong"
    return attributes
