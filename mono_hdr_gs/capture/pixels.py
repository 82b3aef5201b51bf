"""Photos as training wants them: undistorted, at several sizes, with what clipped marked, and not all in memory."""

import tempfile
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path
from typing import Self

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from mono_hdr_gs.capture.cameras import Camera, undistortion_map
from mono_hdr_gs.capture.faces import Face, face_map
from mono_hdr_gs.capture.loading import Capture
from mono_hdr_gs.capture.survey import View
from mono_hdr_gs.raster.interface import Pinhole
from panorama_hdr.camera.response import linear_to_srgb, srgb_to_linear

CLIPPED_CODE = 250  # JPEG noise scatters clipped pixels this far below 255
ALL_CLIPPED, OUTSIDE = 7, 8  # in the flags plane, which has one bit for each clipped channel

Planes = NDArray[np.uint8]  # [4, H, W]: red, green, blue and flags

_DECODE = np.rint(65535 * srgb_to_linear(np.arange(256) / 255)).astype(np.uint16)
_ENCODE = np.rint(255 * linear_to_srgb(np.arange(65536) / 65535)).astype(np.uint8)
_MAX_LOADERS = 8  # each holds a whole photo several times over


def prepare_photo(
    photo: NDArray[np.uint8],
    camera: Camera,
    sizes: Sequence[tuple[int, int]],
    ignored: NDArray[np.uint8] | None = None,
    face: Face | None = None,
) -> list[Planes]:
    """The photo on the field of view of `face`, or else of `camera.pinhole`, at each (width, height), largest first."""
    outside: NDArray = np.zeros(photo.shape[:2], np.uint8) if ignored is None else ignored
    pixels: NDArray = photo
    if camera.is_distorted:
        source = face_map(camera, face) if face else undistortion_map(camera)
        edges = (cv2.BORDER_WRAP,) * 2 if camera.is_spherical else (cv2.BORDER_REPLICATE, cv2.BORDER_CONSTANT)
        pixels = cv2.remap(photo, source, None, cv2.INTER_CUBIC, borderMode=edges[0])
        outside = cv2.remap(outside, source, None, cv2.INTER_NEAREST, borderMode=edges[1], borderValue=255)
    clipped = cv2.threshold(pixels, CLIPPED_CODE - 1, 255, cv2.THRESH_BINARY)[1]
    linear: NDArray = cv2.LUT(pixels, _DECODE)
    levels = []
    for size in sizes:
        if size != linear.shape[1::-1]:
            # Averaging linear light keeps each pixel's energy; one that is partly clipped is only a lower bound.
            linear, clipped, outside = (
                cv2.resize(a, size, interpolation=cv2.INTER_AREA) for a in (linear, clipped, outside)
            )
            pixels = _ENCODE[np.asarray(linear, np.uint16)]
        red, green, blue = ((plane >= 64).view(np.uint8) for plane in cv2.split(clipped))
        flags = red + 2 * green + 4 * blue + OUTSIDE * (outside >= 32).view(np.uint8)
        levels.append(np.stack([*cv2.split(pixels), flags]))
    return levels


class PhotoStore:
    """The training photos at each size, in an unnamed file that the system caches as memory allows."""

    def __init__(self, cameras: Sequence[Sequence[Pinhole]], folder: Path) -> None:
        """`cameras[view][level]` gives each picture's size."""
        self.cameras = cameras
        sizes = np.array([[4 * camera.width * camera.height for camera in levels] for levels in cameras])
        self._offsets = sizes.cumsum().reshape(sizes.shape) - sizes
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._file.close()

    def fill(self, capture: Capture, report: Callable[[int], None]) -> None:
        """Decodes every training photo, so that a damaged one stops the run before it starts."""

        def load(photo: View, indices: list[int]) -> None:
            pixels = capture.read(photo)
            for index in indices:
                part, levels = parts[index], self.cameras[index]
                order = sorted(range(len(levels)), key=lambda level: -levels[level].width)
                sizes = [(levels[level].width, levels[level].height) for level in order]
                codes = pixels.codes(part.view.mid_grey_cd_m2)
                pictures = prepare_photo(codes, photo.camera, sizes, pixels.ignored, part.face)
                with self._lock:
                    for level, planes in zip(order, pictures, strict=True):
                        self._file.seek(self._offsets[index, level])
                        self._file.write(planes.data)

        parts, photos = capture.survey.parts, capture.survey.training_photos
        by_photo = [list(indices) for _, indices in groupby(range(len(parts)), lambda index: parts[index].photo)]
        with ThreadPoolExecutor(min(torch.get_num_threads(), _MAX_LOADERS)) as pool:
            for done, _ in enumerate(pool.map(load, photos, by_photo), 1):
                report(done)

    def read(self, view: int, level: int) -> Planes:
        camera = self.cameras[view][level]
        planes = np.empty((4, camera.height, camera.width), np.uint8)
        with self._lock:
            self._file.seek(self._offsets[view, level])
            self._file.readinto(planes.data)
        return planes
