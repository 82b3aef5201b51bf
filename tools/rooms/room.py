"""What a room consists of, and a movable frame for placing things in it."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from tools.rooms.meshes import Mesh, box, rotation


@dataclass(frozen=True)
class Surface:
    mesh: Mesh
    albedo: np.ndarray  # linear, (3,) or (height, width, 3)


@dataclass(frozen=True)
class Lamp:
    kind: str
    mesh: Mesh  # emits from its front
    radiance: np.ndarray  # (3,), Radiance units


@dataclass(frozen=True)
class Sun:
    direction: np.ndarray  # in which the light travels
    irradiance: np.ndarray  # (3,), Radiance units


@dataclass(frozen=True)
class Room:
    """The floor is centred on the origin, +y is up and the window is in the −z wall."""

    size_m: tuple[float, float, float]
    surfaces: list[Surface]
    lamps: list[Lamp]
    outdoors: np.ndarray  # lat-long radiance, −z at the centre
    window_area_m2: float
    sun: Sun | None
    lighting: str


def describe_lighting(daylight: str, lamps: list[Lamp]) -> str:
    counts = Counter(lamp.kind for lamp in lamps)
    return f"{daylight}: " + ", ".join(f"{count} x {kind}" for kind, count in counts.items())


@dataclass(frozen=True)
class Site:
    """A local frame. All frames derived from one share its lists, so adding to any adds to the room."""

    origin: np.ndarray = field(default_factory=lambda: np.zeros(3))
    yaw_deg: float = 0
    surfaces: list[Surface] = field(default_factory=list)
    lamps: list[Lamp] = field(default_factory=list)

    def at(self, x: float, y: float, z: float, yaw_deg: float = 0) -> "Site":
        origin = self.origin + rotation(self.yaw_deg, 0) @ np.array([x, y, z])
        return replace(self, origin=origin, yaw_deg=self.yaw_deg + yaw_deg)

    def add(self, mesh: Mesh, albedo: np.ndarray, offset: ArrayLike = (0, 0, 0)) -> None:
        self.surfaces.append(Surface(mesh.moved(offset).moved(self.origin, self.yaw_deg), albedo))

    def block(
        self, size: tuple[float, float, float], base: tuple[float, float, float], albedo: np.ndarray, radius: float = 0
    ) -> None:
        """Add a box, given the middle of its underside."""
        self.add(box(size, radius), albedo, np.add(base, (0, size[1] / 2, 0)))

    def light(self, kind: str, mesh: Mesh, radiance: np.ndarray, offset: ArrayLike = (0, 0, 0)) -> None:
        self.lamps.append(Lamp(kind, mesh.moved(offset).moved(self.origin, self.yaw_deg), radiance))
