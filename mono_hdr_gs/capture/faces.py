"""Cameras too wide for one pinhole, such as fisheyes and 360° cameras, seen as the faces of a cube."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from mono_hdr_gs.capture.cameras import Camera, PixelMap

# Each face's right, down and forward, in the camera's own axes.
_TURNS = np.array(
    [
        [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
        [[0, 0, -1], [0, 1, 0], [1, 0, 0]],
        [[0, 0, 1], [0, 1, 0], [-1, 0, 0]],
        [[1, 0, 0], [0, 0, 1], [0, -1, 0]],
        [[1, 0, 0], [0, 0, -1], [0, 1, 0]],
        [[-1, 0, 0], [0, 1, 0], [0, 0, -1]],
    ],
    np.float64,
)
_OVERLAP_PX = 2  # beyond the cube's edge, so that look-ups between faces never run out of pixels
_PROBES = 96
_MIN_COSINE = 0.02  # COLMAP's lens models stop at 90° from the axis
_BAND_PIXELS = 2**18
NOWHERE = -1e4


@dataclass(frozen=True)
class Face:
    """A pinhole `camera` that covers the part of a photo on one side of the cube."""

    side: int
    camera: Camera

    @property
    def turn(self) -> NDArray[np.float64]:
        return _TURNS[self.side]


@cache
def faces_of(camera: Camera) -> tuple[Face, ...]:
    """Each is cropped to what the photo shows of it, and is as sharp at its centre as the photo is."""
    colmap, faces = camera.to_colmap(), []
    focal = camera.width / (2 * np.pi) if camera.is_spherical else colmap.mean_focal_length()
    steps = np.linspace(-1, 1, _PROBES)
    slopes = np.stack(np.meshgrid(steps, steps), -1).reshape(-1, 2)
    for side, turn in enumerate(_TURNS):
        seen = slopes[_pixels_along(colmap, np.column_stack([slopes, np.ones(len(slopes))]) @ turn)[:, 0] > NOWHERE]
        if len(seen):
            bounds = np.clip([seen.min(0) - 2 / _PROBES, seen.max(0) + 2 / _PROBES], -1, 1)
            low, high = np.floor(bounds[0] * focal) - _OVERLAP_PX, np.ceil(bounds[1] * focal) + _OVERLAP_PX
            width, height = map(int, high - low)
            faces.append(Face(side, Camera("SIMPLE_PINHOLE", width, height, (focal, -low[0], -low[1]))))
    return tuple(faces)


@lru_cache(maxsize=12)
def face_map(camera: Camera, face: Face) -> PixelMap:
    """For each pixel of the face, its place in the photo, or `NOWHERE`."""
    colmap, (focal, *centre) = camera.to_colmap(), face.camera.params
    places = np.empty((face.camera.height, face.camera.width, 2), np.float32)
    for rows, pixels in _bands(face.camera):
        rays = np.column_stack([(pixels - centre) / focal, np.ones(len(pixels))]) @ face.turn
        places[rows] = (_pixels_along(colmap, rays) - 0.5).reshape(places[rows].shape)
    if camera.is_spherical:
        np.clip(places[..., 1], 0, camera.height - 1, out=places[..., 1])
    return places


def assemble(camera: Camera, pictures: list[NDArray[np.float32]]) -> NDArray[np.float32]:
    """The photo's own grid, from a picture of each face at any whole magnification. It is black beyond the lens."""
    sides, places = _photo_map(camera)
    photo = np.zeros((camera.height, camera.width, pictures[0].shape[2]), np.float32)
    for face, picture in zip(faces_of(camera), pictures, strict=True):
        source = places * (len(picture) // face.camera.height) - 0.5
        warped = cv2.remap(picture, source, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        cv2.copyTo(warped, (sides == face.side).view(np.uint8), photo)
    return photo


@lru_cache(maxsize=2)
def _photo_map(camera: Camera) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """For each pixel of the photo, the side that shows it (or −1), and its place on that face."""
    colmap, faces = camera.to_colmap(), faces_of(camera)
    sides = np.empty((camera.height, camera.width), np.int8)
    places, lenses = np.empty((*sides.shape, 2), np.float32), np.zeros((len(_TURNS), 3))
    lenses[[face.side for face in faces]] = [face.camera.params for face in faces]
    for rows, pixels in _bands(camera):
        rays = np.nan_to_num(colmap.cam_ray_from_img(pixels))
        side = (rays @ _TURNS[:, 2].T).argmax(1)
        local = np.einsum("nij,nj->ni", _TURNS[side], rays)
        place = local[:, :2] / np.maximum(local[:, 2:], 1e-9) * lenses[side, :1] + lenses[side, 1:]
        true = camera.is_spherical or np.abs(_pixels_along(colmap, rays) - pixels).max(1) < 0.5
        sides[rows], places[rows] = (
            np.where(true, side, -1).reshape(-1, camera.width),
            place.reshape(-1, camera.width, 2),
        )
    return sides, places


def _pixels_along(colmap: Any, rays: NDArray[np.float64]) -> NDArray[np.float64]:
    """Pixels [N, 2], or `NOWHERE` outside the photo and where a distortion polynomial has folded back into it."""
    pixels = colmap.img_from_cam(rays)
    if colmap.is_spherical():
        return pixels
    rays = rays / np.maximum(np.linalg.norm(rays, axis=1, keepdims=True), 1e-30)
    inside = (rays[:, 2] > _MIN_COSINE) & ((pixels >= 0) & (pixels <= (colmap.width, colmap.height))).all(1)
    inside[inside] = (colmap.cam_ray_from_img(pixels[inside]) * rays[inside]).sum(1) > 1 - 1e-6
    return np.where(inside[:, None], pixels, NOWHERE)


def _bands(camera: Camera) -> Iterator[tuple[slice, NDArray]]:
    """Slices of rows, with their pixel centres [N, 2]."""
    step = max(1, _BAND_PIXELS // camera.width)
    for top in range(0, camera.height, step):
        rows = np.arange(top, min(top + step, camera.height))
        yield slice(top, top + step), np.stack(np.meshgrid(np.arange(camera.width), rows), -1).reshape(-1, 2) + 0.5
