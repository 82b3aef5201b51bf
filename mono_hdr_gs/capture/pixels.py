"""Photos as training wants them: undistorted, at several sizes, with what clipped marked, and not all in memory."""

import tempfile
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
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
from mono_hdr_gs.capture.survey import Part, Survey, View
from mono_hdr_gs.raster.interface import Pinhole
from panorama_hdr.camera.response import linear_to_srgb, srgb_to_linear

CLIPPED_CODE = 250  # JPEG noise scatters clipped pixels this far below 255
ALL_CLIPPED, OUTSIDE = 7, 8  # in the flags plane, which has one bit for each clipped channel

Planes = NDArray[np.uint8]  # [4, H, W]: red, green, blue and flags

_DECODE = np.rint(65535 * srgb_to_linear(np.arange(256) / 255)).astype(np.uint16)
_ENCODE = np.rint(255 * linear_to_srgb(np.arange(65536) / 65535)).astype(np.uint8)
_MAX_LOADERS = 8  # each holds a whole photo several times over


def on_pinhole(
    picture: NDArray, camera: Camera, face: Face | None, interpolation: int, beyond: int | None = None
) -> NDArray:
    """The picture as `face`, or else `camera.pinhole`, sees it. Its edge is repeated unless `beyond` is given."""
    if not camera.is_distorted:
        return picture
    source = face_map(camera, face) if face else undistortion_map(camera)
    edges = cv2.BORDER_WRAP if camera.is_spherical else cv2.BORDER_REPLICATE if beyond is None else cv2.BORDER_CONSTANT
    return cv2.remap(picture, source, None, interpolation, borderMode=edges, borderValue=beyond or 0)


def prepare_photo(
    photo: NDArray[np.uint8],
    camera: Camera,
    sizes: Sequence[tuple[int, int]],
    ignored: NDArray[np.uint8] | None = None,
    face: Face | None = None,
) -> list[Planes]:
    """The photo on the field of view of `face`, or else of `camera.pinhole`, at each (width, height), largest first."""
    outside: NDArray = np.zeros(photo.shape[:2], np.uint8) if ignored is None else ignored
    pixels = on_pinhole(photo, camera, face, cv2.INTER_CUBIC)
    outside = on_pinhole(outside, camera, face, cv2.INTER_NEAREST, beyond=255)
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


class PictureStore(ABC):
    """A picture for each training view at each size, in an unnamed file that the system caches as memory allows."""

    def __init__(self, cameras: Sequence[Sequence[Pinhole]], folder: Path, planes: int, kind: type[np.number]) -> None:
        """`cameras[view][level]` gives each picture's size."""
        self.cameras, self._planes, self._kind = cameras, planes, np.dtype(kind)
        pixels = np.array([[camera.width * camera.height for camera in levels] for levels in cameras])
        self._offsets = (pixels.cumsum().reshape(pixels.shape) - pixels) * planes * self._kind.itemsize
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._file.close()

    @abstractmethod
    def prepare(self, photo: View, parts: Sequence[tuple[Part, list[tuple[int, int]]]]) -> Iterable[list[NDArray]]:
        """For each of a photo's parts, its planes at each (width, height), largest first."""

    def fill(self, survey: Survey, report: Callable[[int], None]) -> None:
        """Decodes every file, so that a damaged one stops the run before it starts."""

        def load(photo: View, indices: list[int]) -> None:
            sizes = [[(camera.width, camera.height) for camera in self.cameras[index]] for index in indices]
            wanted = [(parts[index], sorted(own, reverse=True)) for index, own in zip(indices, sizes, strict=True)]
            for index, own, pictures in zip(indices, sizes, self.prepare(photo, wanted), strict=True):
                order = sorted(range(len(own)), key=own.__getitem__, reverse=True)
                with self._lock:
                    for level, planes in zip(order, pictures, strict=True):
                        self._file.seek(self._offsets[index, level])
                        self._file.write(planes.data)

        parts, photos = survey.parts, survey.training_photos
        by_photo = [list(indices) for _, indices in groupby(range(len(parts)), lambda index: parts[index].photo)]
        with ThreadPoolExecutor(min(torch.get_num_threads(), _MAX_LOADERS)) as pool:
            for done, _ in enumerate(pool.map(load, photos, by_photo), 1):
                report(done)

    def read(self, view: int, level: int) -> NDArray:
        camera = self.cameras[view][level]
        planes = np.empty((self._planes, camera.height, camera.width), self._kind)
        with self._lock:
            self._file.seek(self._offsets[view, level])
            self._file.readinto(planes.data)
        return planes


class PhotoStore(PictureStore):
    """The training photos, as `Planes`."""

    def __init__(self, cameras: Sequence[Sequence[Pinhole]], folder: Path, capture: Capture) -> None:
        super().__init__(cameras, folder, 4, np.uint8)
        self._capture = capture

    def prepare(self, photo: View, parts: Sequence[tuple[Part, list[tuple[int, int]]]]) -> Iterable[list[NDArray]]:
        pixels = self._capture.read(photo)
        for part, sizes in parts:
            yield prepare_photo(pixels.codes(part.view.mid_grey_cd_m2), photo.camera, sizes, pixels.ignored, part.face)
