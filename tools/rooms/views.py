"""Pinhole views in COLMAP's convention, and where a photographer takes them."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from tools.rooms.meshes import rotation, unit
from tools.rooms.room import Room

FOCAL_PER_WIDTH = 0.64  # 76 degrees across, like a phone's main camera
RINGS = ((-8, 0.38), (28, 0.3), (66, 0.1), (-38, 0.16), (-72, 0.06))  # pitch in degrees, share of the views
MIDDLE_M = np.array([0, 0, 0.3])  # of the free space, which the dining table pushes away from the window


@dataclass(frozen=True)
class View:
    """Unturned, a view looks along −z with +y up. Pixel centres lie at half-integers."""

    position_m: np.ndarray
    yaw_deg: float
    pitch_deg: float
    width: int
    height: int
    focal_px: float

    @property
    def camera_to_world(self) -> np.ndarray:
        """A rotation whose columns are right, down and forward."""
        return rotation(self.yaw_deg, self.pitch_deg) * np.array([1, -1, -1])

    def directions(self) -> np.ndarray:
        """Unit rays through the pixel centres, (height, width, 3)."""
        y, x = np.indices((self.height, self.width)) + 0.5
        rays = np.stack([x - self.width / 2, y - self.height / 2, np.full_like(x, self.focal_px)], axis=-1)
        return unit(rays) @ self.camera_to_world.T

    def project(self, points_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The pixel coordinates (..., 2) of world points, and whether each is in the frame."""
        local = (points_m - self.position_m) @ self.camera_to_world
        size = np.array([self.width, self.height])
        pixels = self.focal_px * local[..., :2] / np.maximum(local[..., 2:], 1e-9) + size / 2
        return pixels, (local[..., 2] > 0) & ((pixels >= 0) & (pixels < size)).all(axis=-1)


def plan_views(rng: Generator, room: Room, count: int, width: int, height: int) -> list[View]:
    """Full turns at several pitches. Stepping back from each subject widens the view and gives parallax."""
    ends = np.round(np.cumsum([share for _, share in RINGS]) * count).astype(int)
    reach_m = 0.13 * np.array(room.size_m)
    views = []
    for ring, ((pitch_deg, _), number) in enumerate(zip(RINGS, np.diff(ends, prepend=0), strict=True)):
        for step in range(number):
            yaw_deg = 360 * (step + ring / 2) / number + rng.uniform(-4, 4)
            behind = rotation(yaw_deg, 0)[:, 2]
            position_m = MIDDLE_M + reach_m * behind + rng.uniform((-0.25, 1.15, -0.25), (0.25, 1.65, 0.25))
            pitched_deg = pitch_deg + rng.uniform(-4, 4)
            views.append(View(position_m, yaw_deg, pitched_deg, width, height, FOCAL_PER_WIDTH * width))
    return views


def plan_readings(rng: Generator, count: int) -> np.ndarray:
    """Positions (count, 3) for probes and meters, to the millimetre. The first is the most central."""
    offsets_m = rng.uniform((-0.9, 1.15, -0.55), (0.9, 1.3, 0.8), (count, 3))
    offsets_m[0, ::2] *= 0.2
    return np.round(MIDDLE_M + offsets_m, 3)
