"""What the viewer looks at: a run or a PLY file, behind one interface."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mono_hdr_gs.capture.survey import pose_matrix
from mono_hdr_gs.lighting.illuminance import SceneLux
from mono_hdr_gs.output.camera_path import Keyframe
from mono_hdr_gs.output.flight import camera_axes
from mono_hdr_gs.raster.interface import Pinhole
from mono_hdr_gs.raster.scenes import Scene
from panorama_hdr.files.hdr import HdrImage

Vector = NDArray[np.float64]
Plane = NDArray[np.float32]  # [H, W]

CLIPPED = 0.95  # of the clip level
_LEAST_TILT = 0.02  # sine of the angle between a gaze and the vertical, below which orbit controls lose their heading


@dataclass(frozen=True)
class Light:
    """What each pixel of a view shows."""

    luminance: Plane  # in cd/m² if the subject is absolute
    alpha: Plane
    clipped: NDArray[np.bool_]  # where it is as bright as the photos could record


class Subject(ABC):
    """Points and keyframes are in the input frame, and pinholes in scene units, (input − centre) / unit."""

    scene: Scene
    centre: Vector
    unit: float
    up: Vector
    absolute: bool
    white_luminance: float  # of a radiance of 1
    folder: Path | None = None  # of a run
    metres_per_unit: float | None = None
    unfinished_at: int | None = None  # the step of a run that has more to go
    sorts_by_depth = False

    @abstractmethod
    def viewpoints(self) -> dict[str, Keyframe]:
        """Places to jump to, by name. The viewer starts at the first."""

    @abstractmethod
    def tone_mapped(self, camera: Pinhole, ev: float) -> NDArray[np.uint8]:
        """RGB [H, W, 3]."""

    @abstractmethod
    def light(self, camera: Pinhole) -> Light: ...

    @abstractmethod
    def inferred_luminance(self, camera: Pinhole) -> Plane | None:
        """The part of `light` that no photo recorded, or None if there is no record of that."""

    @abstractmethod
    def panorama(self, at: Vector, width: int) -> HdrImage: ...

    @abstractmethod
    def lux(self, at: Vector, normal: Vector) -> SceneLux:
        """Raises `InputError`, saying why, if there is no lux to give."""

    @property
    def luminance_unit(self) -> str:
        return "cd/m²" if self.absolute else "relative"

    def pinhole(self, eye: Keyframe, width: int, height: int) -> Pinhole:
        rotation = camera_axes(np.array([eye.forward]), np.array([eye.up]))[0]
        pose = pose_matrix(rotation, (eye.position - self.centre) / self.unit)
        focal_px = height / 2 / math.tan(math.radians(eye.vertical_fov_deg) / 2)
        centre_px = width / 2, height / 2
        return Pinhole(pose, (focal_px, focal_px), centre_px, width, height, sorts_by_depth=self.sorts_by_depth)

    def to_input(self, point: Vector) -> Vector:
        return point * self.unit + self.centre

    def level_eye(self, position: ArrayLike, forward: Vector, top: Vector, fov_deg: float) -> Keyframe:
        """With no roll. A gaze straight up or down is tilted a little, so that `top` stays at the top."""
        if np.linalg.norm(np.cross(forward, self.up)) < _LEAST_TILT:
            forward = forward - 2 * _LEAST_TILT * np.sign(forward @ self.up) * top
        return keyframe(position, forward, self.up, fov_deg)


def keyframe(position: ArrayLike, forward: ArrayLike, up: ArrayLike, fov_deg: float) -> Keyframe:
    position, forward, up = (tuple(np.asarray(vector).tolist()) for vector in (position, forward, up))
    return Keyframe(position, forward, up, fov_deg)


def within(camera: Pinhole, pixels: float) -> Pinhole:
    """Shrunk to about this many pixels, if it has more, with the same angular blur."""
    small = camera.shrunk(max(1.0, math.sqrt(camera.width * camera.height / pixels)))
    return replace(small, blur_px2=camera.blur_px2 * (small.width / camera.width) ** 2)


def level_axes(up: Vector) -> NDArray[np.float64]:
    """Rows of right, forward and `up`. Forward is the input frame's +z made level, or its +y if z is near vertical."""
    right = np.cross((0, 0, 1) if abs(up[2]) < 0.9 else (0, 1, 0), up)
    right /= np.linalg.norm(right)
    return np.array([right, np.cross(up, right), up])
