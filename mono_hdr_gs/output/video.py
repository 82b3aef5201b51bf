"""MP4 files: H.264 for any browser, and HDR10."""

import math
import mmap
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from functools import cache
from pathlib import Path

import av
import cv2
import numpy as np
from numpy.typing import NDArray

from mono_hdr_gs.output.letterbox import letterboxed
from panorama_hdr.errors import InputError
from panorama_hdr.files.atomic import atomic_path
from panorama_hdr.photometry.display import REFERENCE_WHITE_NITS, brightest_channel, pq_signal, roll_off
from panorama_hdr.photometry.primaries import REC709_PRIMARIES, REC2020_PRIMARIES, convert_primaries, rgb_to_xyz

PEAK_NITS = 1000
_MIN_SIDE_PX = 16  # x265's limit
_BT709, _BT2020, _PQ, _LIMITED_RANGE = 1, 9, 16, 1  # FFmpeg's codes
_DROPPED_BITS = 13  # of a float32, to index a table; steps are then 0.1%
_TO_NITS = convert_primaries(np.eye(3, dtype=np.float32), REC709_PRIMARIES, REC2020_PRIMARIES).T * REFERENCE_WHITE_NITS
# Chromaticities in units of 0.00002, and luminance in units of 0.0001 cd/m².
_MASTERING_DISPLAY = "G({2},{3})B({4},{5})R({0},{1})WP({6},{7})L({8},1)".format(
    *(round(50_000 * value) for value in REC2020_PRIMARIES), 10_000 * PEAK_NITS
)
_UNKNOWN_LEVELS = 0xA5C3, 0x96E1  # no real light level, and bytes that the stream does not have to escape
_X264 = {"preset": "veryfast", "crf": "18", "x264-params": "chromaloc=1"}
_X265 = {  # with B-frames, x265 stamps a clip of one or two frames with uninitialised times
    "preset": "superfast",
    "crf": "18",
    "x265-params": f"log-level=none:bframes=0:chromaloc=1:hdr10=1:repeat-headers=1:master-display={_MASTERING_DISPLAY}"
    f":max-cll={_UNKNOWN_LEVELS[0]},{_UNKNOWN_LEVELS[1]}",
}


@contextmanager
def video_writer(path: Path, width: int, height: int, fps: float, hdr: bool) -> Iterator[Callable[[NDArray], None]]:
    """Yields a function that adds a frame [H, W, 3]. The file appears, whole, when the block succeeds.

    Frames are uint8 sRGB, or with `hdr`, float32 linear Rec.709 in which 1 is reference white. An odd side gains a
    copy of its last row or column, and a frame of another size is fitted inside with black bars.
    """
    size = max(_MIN_SIDE_PX, width + width % 2), max(_MIN_SIDE_PX, height + height % 2)
    levels, matrix = np.zeros(2), _BT2020 if hdr else _BT709
    with atomic_path(path) as temporary, _ffmpeg_errors_explained(path):
        # An absolute path, or FFmpeg would take a folder's name with a colon in it for a protocol.
        with av.open(str(temporary.absolute()), "w", "mp4", options={"movflags": "+faststart"}) as container:
            rate = Fraction(fps).limit_denominator(1001)
            stream = container.add_stream("libx265" if hdr else "libx264", rate, dict(_X265 if hdr else _X264))
            assert isinstance(stream, av.VideoStream)
            codec = stream.codec_context
            codec.width, codec.height = size
            codec.pix_fmt, codec.thread_type = "yuv420p10le" if hdr else "yuv420p", "FRAME"
            codec.codec_tag = "hvc1" if hdr else "avc1"  # Apple's players refuse the default, hev1
            codec.color_primaries, codec.colorspace = matrix, matrix
            codec.color_trc, codec.color_range = _PQ if hdr else _BT709, _LIMITED_RANGE

            def add(picture: NDArray) -> None:
                picture = letterboxed(picture, width, height)
                if size != (width, height):
                    picture = cv2.copyMakeBorder(picture, 0, size[1] - height, 0, size[0] - width, cv2.BORDER_REPLICATE)
                if hdr:
                    nits = roll_off(np.asarray(cv2.transform(picture, _TO_NITS), np.float32), PEAK_NITS)
                    brightest = brightest_channel(nits)
                    np.maximum(levels, (brightest.max(), brightest.mean()), out=levels)
                    picture = _pq_codes().take(nits.view(np.int32) >> _DROPPED_BITS, mode="clip")
                container.mux(stream.encode(_ycbcr_frame(picture, hdr)))

            yield add
            container.mux(stream.encode())
        if hdr:
            _state_light_levels(temporary, *levels)


@contextmanager
def _ffmpeg_errors_explained(path: Path) -> Iterator[None]:
    try:
        yield
    except av.codec.codec.UnknownCodecError as error:
        raise InputError(f"{path}: this PyAV has no {error} encoder; install its wheel from PyPI") from error
    except av.FFmpegError as error:
        raise InputError(f"{path}: cannot write: {error.strerror}") from error


def _ycbcr_frame(codes: NDArray, hdr: bool) -> av.VideoFrame:
    """Limited-range 4:2:0, with chroma in the middle of each four pixels. FFmpeg's makes PQ white 2.6% brighter."""
    luma = rgb_to_xyz(REC2020_PRIMARIES if hdr else REC709_PRIMARIES)[1]
    blue, red = ((np.eye(3)[channel] - luma) / (2 - 2 * luma[channel]) for channel in (2, 0))
    weights = np.array([219 * luma, 224 * blue, 224 * red]) / np.iinfo(codes.dtype).max
    matrix = np.column_stack([weights, (16, 128, 128)]) * (4 if hdr else 1)
    height, width = codes.shape[:2]
    halved = cv2.resize(codes, (width // 2, height // 2), interpolation=cv2.INTER_AREA)
    frame = av.VideoFrame(width, height, "yuv420p10le" if hdr else "yuv420p")
    for index, plane in enumerate(frame.planes):
        values = cv2.transform(halved if index else codes, matrix[index : index + 1])
        np.frombuffer(memoryview(plane), codes.dtype).reshape(plane.height, -1)[:, : plane.width] = values
    return frame


@cache
def _pq_codes() -> NDArray[np.uint16]:
    """16-bit PQ, by the leading bits of a float32 in nits. Negative numbers index below the table."""
    leading = np.arange((np.float32(PEAK_NITS).view(np.int32) >> _DROPPED_BITS) + 1, dtype=np.int32)
    return np.rint(65535 * pq_signal((leading << _DROPPED_BITS).view(np.float32))).astype(np.uint16)


def _state_light_levels(path: Path, brightest_pixel_nits: float, brightest_frame_nits: float) -> None:
    """The encoder wants MaxCLL and MaxFALL before the first frame, so stand-ins are replaced after the last."""

    def message(max_cll: int, max_fall: int) -> bytes:
        return struct.pack(">4B2HB", 0x4E, 0x01, 144, 4, max_cll, max_fall, 0x80)  # HEVC's content light level SEI

    max_cll, max_fall = (min(PEAK_NITS, max(1, math.ceil(x))) for x in (brightest_pixel_nits, brightest_frame_nits))
    max_cll += max_cll % 256 == 0  # two zero bytes in a row would have to be escaped
    stand_in, place = message(*_UNKNOWN_LEVELS), 0
    with path.open("rb+") as file, mmap.mmap(file.fileno(), 0) as data:
        while (place := data.find(stand_in, place)) >= 0:
            data[place : place + len(stand_in)] = message(max_cll, max_fall)
