"""Radiance pictures (.hdr). OpenCV codes the pixels; it knows nothing of the header, so it gets a bare one."""

from pathlib import Path

import cv2
import numpy as np

from panorama_hdr.files.limits import check_size
from panorama_hdr.files.quiet import quiet_decoder
from panorama_hdr.files.radiance_header import format_header, read_header
from panorama_hdr.files.rgbe import half_steps
from panorama_hdr.files.stored import MEAN_COVERAGE, WHITE_LUMINANCE, StoredImage
from panorama_hdr.photometry.primaries import RADIANCE_PRIMARIES, REC709_PRIMARIES, convert_primaries


def read_radiance(path: Path) -> StoredImage:
    """The picture, upright and with its exposure undone. Faults in the file are raised as ValueError."""
    with path.open("rb") as stream:
        header = read_header(stream)
        lines, length = header.shape
        check_size(path, length, lines)
        encoded = format_header(lines, length, header.primaries, {}) + stream.read()
    try:
        with quiet_decoder():
            bgr = cv2.imdecode(np.frombuffer(encoded, np.uint8), cv2.IMREAD_UNCHANGED)
    except cv2.error as error:
        raise ValueError(f"OpenCV cannot decode a picture of {length}x{lines}") from error
    if bgr is None:
        raise ValueError("the pixels are truncated or damaged")

    # Encoders round mantissas down. Radiance decodes to the middle of the step, OpenCV to its bottom.
    bgr += half_steps(bgr)
    np.divide(bgr, header.gains[::-1], out=bgr)
    rgb = bgr[..., ::-1]
    if header.axes[0].endswith("X"):
        rgb = rgb.swapaxes(0, 1)
    rgb = rgb[:: -1 if "+Y" in header.axes else 1, :: -1 if "-X" in header.axes else 1]
    return StoredImage(np.ascontiguousarray(rgb), header.attributes, primaries=header.primaries)


def write_radiance(path: Path, image: StoredImage) -> None:
    """Write run-length coded RGBE, which holds no negative values, and of the coverage only its mean."""
    # Lighting tools weigh channels by Radiance's primaries whatever the header says, so absolute files use those.
    primaries = RADIANCE_PRIMARIES if WHITE_LUMINANCE in image.attributes else REC709_PRIMARIES
    rgb = convert_primaries(image.rgb, image.primaries, primaries)
    succeeded, encoded = cv2.imencode(".hdr", np.maximum(rgb[..., ::-1], 0))
    if not succeeded:
        raise OSError("OpenCV could not encode the pixels")
    pixels = encoded.tobytes().partition(b"\n\n")[2].partition(b"\n")[2]
    attributes = dict(image.attributes)
    if image.coverage is not None:
        attributes[MEAN_COVERAGE] = float(image.coverage.mean(dtype=np.float64))
    with path.open("wb") as stream:
        stream.write(format_header(rgb.shape[0], rgb.shape[1], primaries, attributes))
        stream.write(pixels)
