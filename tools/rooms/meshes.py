"""Triangle meshes for the few shapes that rooms are made of. Lengths are in metres."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Mesh:
    points: np.ndarray  # (n, 3)
    normals: np.ndarray  # (n, 3)
    uv: np.ndarray  # (n, 2), within [0, 1]
    faces: np.ndarray  # (m, 3)

    def moved(self, offset: ArrayLike = (0, 0, 0), yaw_deg: float = 0, pitch_deg: float = 0) -> "Mesh":
        """Pitch about x, then yaw about y, then shift."""
        turn = rotation(yaw_deg, pitch_deg)
        return replace(self, points=self.points @ turn.T + np.asarray(offset), normals=self.normals @ turn.T)

    @property
    def area_m2(self) -> float:
        a, b, c = self.points[self.faces.T]
        return float(np.linalg.norm(np.cross(b - a, c - a), axis=1).sum() / 2)


def rotation(yaw_deg: float, pitch_deg: float) -> np.ndarray:
    """Right-handed pitch about x followed by yaw about y."""
    (cy, cp), (sy, sp) = np.cos(np.radians([yaw_deg, pitch_deg])), np.sin(np.radians([yaw_deg, pitch_deg]))
    return np.array([[cy, 0, sy], [0, 1, 0], [-sy, 0, cy]]) @ np.array([[1, 0, 0], [0, cp, -sp], [0, sp, cp]])


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-20)


def joined(meshes: Sequence[Mesh]) -> Mesh:
    starts = np.cumsum([0, *(len(mesh.points) for mesh in meshes[:-1])])
    return Mesh(
        np.concatenate([mesh.points for mesh in meshes]),
        np.concatenate([mesh.normals for mesh in meshes]),
        np.concatenate([mesh.uv for mesh in meshes]),
        np.concatenate([mesh.faces + start for mesh, start in zip(meshes, starts, strict=True)]),
    )


def sheet(grid: np.ndarray) -> Mesh:
    """A smooth surface through (rows, columns, 3) points. From its front, rows run down and columns right."""
    rows, columns = grid.shape[:2]
    normals = unit(np.cross(np.gradient(grid, axis=0), np.gradient(grid, axis=1)))
    # Texture follows distance, so that the close rows of a bevel do not squeeze it.
    v, u = (np.r_[0, np.linalg.norm(np.diff(grid, axis=i), axis=2).mean(axis=1 - i).cumsum()] for i in (0, 1))
    uv = np.stack(np.meshgrid(u / u[-1], v / v[-1]), axis=-1)
    corners = np.arange(rows * columns).reshape(rows, columns)[:-1, :-1].reshape(-1, 1)
    faces = corners + np.array([0, columns, 1, 1, columns, columns + 1])
    return Mesh(grid.reshape(-1, 3), normals.reshape(-1, 3), uv.reshape(-1, 2), faces.reshape(-1, 3))


def panel(width: float, height: float) -> Mesh:
    """A centred rectangle facing +z."""
    return sheet(np.array([[(x * width, y * height, 0) for x in (-0.5, 0.5)] for y in (0.5, -0.5)]))


def box(size: Sequence[float], radius: float = 0) -> Mesh:
    """A centred box, its edges rounded to `radius`."""
    half = np.asarray(size) / 2
    core = half - radius
    steps = np.array([0, 0.45, 1]) * radius if radius else np.zeros(1)
    ticks = [np.r_[-extent - steps[::-1], extent + steps] for extent in core]
    sides = []
    for (normal, across, down), sign in product(((2, 0, 1), (0, 2, 1), (1, 0, 2)), (1, -1)):
        grid = np.full((len(ticks[0]), len(ticks[0]), 3), sign * half[normal])
        grid[..., across], grid[..., down] = np.meshgrid(ticks[across], ticks[down][::-1])
        nearest = np.clip(grid, -core, core)
        sides.append(sheet(nearest + radius * unit(grid - nearest)))
    return joined(sides)


def lathe(profile: ArrayLike, segments: int = 28) -> Mesh:
    """Spin (radius, height) pairs about y. Listed from the top down, the surface faces outwards."""
    radius, height = np.asarray(profile, dtype=float).T[..., None]
    radius = np.maximum(radius, 1e-4)  # a true pole has no normal
    angle = np.linspace(0, 2 * np.pi, segments + 1)
    return sheet(np.stack(np.broadcast_arrays(radius * np.sin(angle), height, radius * np.cos(angle)), axis=-1))


def rod(radius: float, height: float) -> Mesh:
    """A capped cylinder standing on the origin."""
    top, side = disc(radius).moved((0, height, 0), pitch_deg=180), lathe([(radius, height), (radius, 0)])
    return joined([top, side, disc(radius)])


def disc(radius: float) -> Mesh:
    """A centred disc facing down."""
    return lathe([(radius, 0), (0, 0)])


def ball(radius: float) -> Mesh:
    polar = np.linspace(0, np.pi, 15)
    return lathe(radius * np.stack([np.sin(polar), np.cos(polar)], axis=1))
