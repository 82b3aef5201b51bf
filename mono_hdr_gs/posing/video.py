"""The sharpest frames of a video, evenly spread through it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from panorama_hdr.errors import InputError
from panorama_hdr.files.colour import HDR_TRANSFERS
from panorama_hdr.files.limits import check_size

VIDEO_SUFFIXES = {".mp4", ".mov", ".m4v", ".avi", ".mkv", ".webm", ".mts", ".m2ts"}
MAX_SECONDS = 3600
_FRAMES_PER_SECOND, _FEWEST, _MOST = 3, 50, 300
_UNSTATED = 2  # ITU-T H.273's code for a colour matrix that the file does not give
_LOCAL_CONTAINERS = "mov,mp4,matroska,webm,avi,mpegts"  # others, such as playlists, can open further files


def extract_frames(video: Path, folder: Path, count: int | None, report: Callable[[int, int], None]) -> None:
    """Writes NUMBER.jpg, upright, for the sharpest frame in each of `count` equal spans."""
    import av

    try:
        with video.open("rb") as file, av.open(file, "r", options={"format_whitelist": _LOCAL_CONTAINERS}) as container:
            if not container.streams.video:
                raise InputError(f"{video}: holds no video")
            stream = container.streams.video[0]
            check_size(video, stream.codec_context.width, stream.codec_context.height)
            stream.codec_context.thread_type = "AUTO"
            if kind := HDR_TRANSFERS.get(stream.codec_context.color_trc):
                raise InputError(
                    f"{video}: is {kind} HDR video, whose frames are not ordinary photos; export it as SDR"
                )
            total = sum(packet.size > 0 for packet in container.demux(stream))  # headers often omit or misstate it
            if (seconds := total / float(stream.average_rate or 30)) > MAX_SECONDS:
                raise InputError(f"{video}: over the limit of {MAX_SECONDS // 60} minutes; cut out the part to use")
            spans = min(total, count or int(np.clip(seconds * _FRAMES_PER_SECOND, _FEWEST, _MOST)))
            pixel_aspect = float(np.clip(float(stream.sample_aspect_ratio or 1), 0.25, 4))
            container.seek(0)
            folder.mkdir(parents=True)
            best: dict[int, tuple[float, int, Any]] = {}
            for number, frame in enumerate(container.decode(stream)):
                span = min(number * spans // total, spans - 1)
                if span not in best and best:
                    _save(folder, pixel_aspect, *best.popitem()[1][1:])
                    report(span, spans)
                if (sharpness := _sharpness(frame)) > best.get(span, (-1,))[0]:
                    best[span] = sharpness, number, frame
            if not best:
                raise InputError(f"{video}: holds no frames")
            _save(folder, pixel_aspect, *best.popitem()[1][1:])
            report(spans, spans)
    except av.FFmpegError as error:
        raise InputError(f"{video}: not a readable video ({error.strerror})") from error


def _sharpness(frame: Any) -> float:
    """The spread of the Laplacian, at a size where sensor noise no longer passes for detail."""
    shrink = max(1, max(frame.width, frame.height) // 640)
    grey = frame.reformat(frame.width // shrink, frame.height // shrink, "gray", interpolation="AREA").to_ndarray()
    return float(cv2.meanStdDev(cv2.Laplacian(grey, cv2.CV_16S))[1][0, 0])


def _save(folder: Path, pixel_aspect: float, number: int, frame: Any) -> None:
    matrix = (
        "ITU709" if frame.colorspace == _UNSTATED and min(frame.width, frame.height) > 576 else None
    )  # as players do
    pixels = frame.reformat(format="rgb24", src_colorspace=matrix, interpolation="BICUBIC").to_ndarray()
    pixels = pixels[::2] if frame.interlaced_frame else pixels  # the two fields were taken at different moments
    pixels = cv2.resize(pixels, (round(frame.width * pixel_aspect), frame.height), interpolation=cv2.INTER_CUBIC)
    picture = Image.fromarray(np.rot90(pixels, round(frame.rotation / 90)))
    picture.save(folder / f"{number:06}.jpg", quality=98, subsampling="4:4:4")
