"""COLMAP's cameras, and the pinhole that covers each one's picture."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mono_hdr_gs.raster.interface import Pinhole
from panorama_hdr.errors import InputError
from panorama_hdr.files.limits import MAX_PIXELS

MAX_HALF_ANGLE_DEG = 70
MAX_SIDE_PX = 32_000  # OpenCV's warps index in 16 bits

PixelMap = NDArray[np.float32]  # [H, W, 2] where each pixel comes from, in OpenCV's whole-number centres


@dataclass(frozen=True)
class Camera:
    model: str
    width: int
    height: int
    params: tuple[float, ...]

    def check(self) -> None:
        """Raises `InputError` unless the camera can be drawn."""
        sides = self.width, self.height
        if not (0 < min(sides) <= max(sides) <= MAX_SIDE_PX and math.prod(sides) <= MAX_PIXELS):
            raise InputError(f"its camera is {self.width}x{self.height}; a side may have {MAX_SIDE_PX:,} pixels")
        counted = self.to_colmap().verify_params() if self.is_distorted else len(self.params) in (3, 4)
        if not (counted and np.isfinite(self.params).all() and min(self._focals_px) > 0):
            raise InputError("its camera's parameters are not numbers with a positive focal length")

    @property
    def is_distorted(self) -> bool:
        return self.model not in ("PINHOLE", "SIMPLE_PINHOLE")

    @property
    def is_spherical(self) -> bool:
        return self.model == "EQUIRECTANGULAR"

    @property
    def is_wide(self) -> bool:
        """Whether it takes the faces of a cube to cover the picture, in place of `pinhole`."""
        return self._covering_pinhole is None

    @property
    def pinhole(self) -> Pinhole:
        """An undistorted camera at the origin, with the same focal length, that sees all that this one sees."""
        assert self._covering_pinhole is not None
        return self._covering_pinhole

    def has_shape(self, width: int, height: int) -> bool:
        """Whether a photo of this size can be the camera's picture, evenly resized."""
        if self.is_spherical:
            return abs(width - 2 * height) <= 2
        return abs(width * self.height - height * self.width) <= self.width + self.height + max(0, width - self.width)

    def resized(self, width: int, height: int) -> "Camera":
        """A camera without a size has only a focal length, in units of its width."""
        if not self.width:
            return Camera(self.model, width, height, (self.params[0] * width, width / 2, height / 2))
        if self.is_spherical:
            return Camera(self.model, width, height, (float(width), float(height)))
        if (width, height) == (self.width, self.height):
            return self
        self.check()
        colmap = self.to_colmap()
        colmap.rescale(width, height)
        return Camera(self.model, width, height, tuple(colmap.params.tolist()))

    def excess_over(self, limit_px: int) -> float:
        """By how much the photo must shrink for its longer side to fit `limit_px`; at least 1."""
        return max(1.0, max(self.width, self.height) / limit_px)

    def to_colmap(self) -> Any:
        import pycolmap  # large, and needless for rendering pinhole runs

        return pycolmap.Camera(model=self.model, width=self.width, height=self.height, params=self.params)

    @property
    def _focals_px(self) -> tuple[float, ...]:
        if not self.is_distorted:
            return self.params[:-2]
        return self.params if self.is_spherical else tuple(self.params[i] for i in self.to_colmap().focal_length_idxs())

    @cached_property
    def _covering_pinhole(self) -> Pinhole | None:
        if not self.is_distorted:
            *focals, cx, cy = self.params
            return Pinhole(np.eye(4), (focals[0], focals[-1]), (cx, cy), self.width, self.height)
        if self.is_spherical:
            return None
        colmap = self.to_colmap()
        along = np.linspace(0, 1, 65)
        border = np.stack(np.meshgrid(along * self.width, along * self.height), -1).reshape(-1, 2)
        slopes = colmap.cam_from_img(border)
        too_wide = not (np.abs(slopes) < np.tan(np.radians(MAX_HALF_ANGLE_DEG))).all()
        if too_wide or not np.abs(_project(colmap, slopes) - border).max() < 0.5:
            return None
        focal = np.array([colmap.focal_length_x, colmap.focal_length_y])
        low, high = np.floor(slopes.min(0) * focal + 1e-6), np.ceil(slopes.max(0) * focal - 1e-6)
        width, height = map(int, high - low)
        return Pinhole(np.eye(4), (focal[0], focal[1]), (-low[0], -low[1]), width, height)


@lru_cache(maxsize=4)
def undistortion_map(camera: Camera) -> PixelMap:
    """For each pixel of `camera.pinhole`, its place in the photo."""
    pinhole = camera.pinhole
    colmap = camera.to_colmap()
    return _pixel_map(pinhole, lambda pixels: _project(colmap, (pixels - pinhole.centre_px) / pinhole.focal_px))


@lru_cache(maxsize=4)
def distortion_map(camera: Camera) -> PixelMap:
    """For each pixel of the photo, its place in `camera.pinhole`."""
    pinhole, colmap = camera.pinhole, camera.to_colmap()
    return _pixel_map(camera, lambda pixels: colmap.cam_from_img(pixels) * pinhole.focal_px + pinhole.centre_px)


def _project(colmap: Any, slopes: NDArray[np.float64]) -> NDArray[np.float64]:
    return colmap.img_from_cam(np.column_stack([slopes, np.ones(len(slopes))]))


def _pixel_map(grid: Camera | Pinhole, transform: Any, step: int = 4) -> PixelMap:
    """Distortion is smooth, so it is worked out every few pixels and interpolated."""
    import cv2

    columns, rows = -(-grid.width // step) + 2, -(-grid.height // step) + 2
    samples = np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), -1).reshape(-1, 2) * step - step / 2
    coarse = np.nan_to_num(transform(samples) - 0.5, nan=-1e4).astype(np.float32).reshape(rows, columns, 2)
    fine = np.asarray(cv2.resize(coarse, (columns * step, rows * step)), np.float32)
    return np.ascontiguousarray(fine[step : step + grid.height, step : step + grid.width])
