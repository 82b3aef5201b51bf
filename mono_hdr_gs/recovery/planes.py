"""The large flat surfaces. Their normals are far better than any that single depth samples give."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mono_hdr_gs.recovery.sightings import Array

TOLERANCE = 0.035  # in typical depths
NO_PLANE = -1

_MAX_PLANES, _MIN_SHARE, _MIN_SHARE_ASKEW = 16, 0.008, 0.04
_SAMPLES, _TRIALS = 6000, 100
_SAME_FACING, _ROUGHLY_SQUARE, _SQUARE = 0.75, 0.85, 0.99  # cosines
_BOUNDING_SHARE, _MAX_SHARE_BEHIND = 0.02, 0.06
_BOX_QUANTILE = 0.015


@dataclass(frozen=True)
class Planes:
    """normal · point = offset, with the normal on the side that the photos saw."""

    normals: Array  # [M, 3]
    offsets: Array  # [M]
    bounding: NDArray[np.bool_]  # [M] a wall, floor or ceiling with hardly anything behind it

    def heights(self, points: Array) -> Array:
        """[N, M] above each plane."""
        return points @ self.normals.T - self.offsets

    def exits(self, origin: Array, rays: Array) -> tuple[Array, NDArray[np.int64]]:
        """How far along each ray [N, 3] it leaves the room, and through which plane. Infinite if it never does."""
        heights, approach = self.heights(origin), -rays @ self.normals.T
        reach = np.where(self.bounding & (heights > 0) & (approach > 0), heights / approach.clip(min=1e-9), np.inf)
        return reach.min(1), reach.argmin(1)

    def clearance(self, points: Array, own: NDArray[np.int64] | int = NO_PLANE) -> Array:
        """How far inside the room each point is, leaving out its `own` plane."""
        others = self.bounding & (np.arange(len(self.offsets)) != np.reshape(own, (-1, 1)))
        return np.where(others, self.heights(points), np.inf).min(1)

    def nearest(self, points: Array, normals: Array) -> NDArray[np.int64]:
        """The plane inside the room that each point lies on and faces with, or `NO_PLANE`."""
        return self._nearest(
            points, ~self.bounding & (normals @ self.normals.T > _SAME_FACING), np.full(len(points), TOLERANCE)
        )

    def mounts(self, middles: Array, sizes: Array) -> NDArray[np.int64]:
        """The bounding plane that each thing is set in, or `NO_PLANE`. A large thing may stand further from it."""
        return self._nearest(middles, self.bounding, np.maximum(TOLERANCE, 0.7 * sizes))

    def _nearest(self, points: Array, eligible: NDArray[np.bool_], limits: Array) -> NDArray[np.int64]:
        return np.column_stack([limits, np.where(eligible, np.abs(self.heights(points)), np.inf)]).argmin(1) + NO_PLANE

    def flatten(self, points: Array, planes: NDArray[np.int64]) -> Array:
        """Moves each point onto its plane, if it has one."""
        normals = self.normals_of(planes)
        return points - normals * ((points * normals).sum(1) - np.append(self.offsets, 0)[planes])[:, None]

    def normals_of(self, planes: NDArray[np.int64]) -> Array:
        """Zero for `NO_PLANE`."""
        return np.vstack([self.normals, np.zeros(3)])[planes]


def find_planes(points: Array, normals: Array, support: Array, up: Array) -> Planes:
    """Takes the best supported plane from points [N, 3] again and again, then closes the box around them."""
    random = np.random.default_rng(0)
    chosen = random.choice(len(points), _SAMPLES, p=support / support.sum())
    points, normals = points[chosen], normals[chosen]
    axes = _room_axes(normals, up)
    squared = np.array([_squared(normal, axes, _ROUGHLY_SQUARE) for normal in normals[: _SAMPLES // 4]])
    free = np.ones(_SAMPLES, bool)
    found: list[list[float]] = []  # the normal, the offset and whether it bounds the room
    while len(found) < _MAX_PLANES and len(trials := np.flatnonzero(free[: len(squared)])[:_TRIALS]):
        left, facing, directions = points[free], normals[free], np.vstack([squared[trials], normals[trials[::4]]])
        offsets = (np.vstack([points[trials], points[trials[::4]]]) * directions).sum(1)
        votes = ((np.abs(left @ directions.T - offsets) < TOLERANCE) & (facing @ directions.T > _SAME_FACING)).sum(0)
        best = (votes / _least_share(directions, axes)).argmax()
        normal, offset = _refine(left, facing, directions[best], offsets[best], axes)
        heights, alike = points @ normal - offset, normals @ normal > _SAME_FACING
        share = np.mean(free & alike & (np.abs(heights) < TOLERANCE))
        if votes[best] < _SAMPLES * _least_share(directions[best], axes):
            break
        free &= (np.abs(heights) > TOLERANCE) & ~(alike & (np.abs(heights) < 2.5 * TOLERANCE))
        free &= np.abs(points @ directions[best] - offsets[best]) > TOLERANCE / 4
        if share >= _least_share(normal, axes):
            bounding = share > _BOUNDING_SHARE and np.mean(heights < -3 * TOLERANCE) < _MAX_SHARE_BEHIND
            found.append([*normal, offset, bool(bounding) and not _is_bounded(found, normal)])
    for normal in (*axes, *-axes):  # a wall of glass has too little surface to be found
        if not _is_bounded(found, normal):
            found.append([*normal, min(np.quantile(points @ normal, _BOX_QUANTILE), -TOLERANCE), True])
    table = np.array(found)
    return Planes(table[:, :3], table[:, 3], table[:, 4] > 0)


def _is_bounded(found: list[list[float]], normal: Array) -> bool:
    return any(plane[4] and normal @ plane[:3] > _ROUGHLY_SQUARE for plane in found)


def _room_axes(normals: Array, up: Array) -> Array:
    """Up and the two level directions that most walls face, as rows."""
    first = np.cross(up, np.eye(3)[np.abs(up).argmin()])
    first /= np.linalg.norm(first)
    headings = normals @ first + 1j * (normals @ np.cross(up, first))
    turn = np.angle((headings**4).sum()) / 4
    across = np.cos(turn) * first + np.sin(turn) * np.cross(up, first)
    return np.array([up, across, np.cross(up, across)])


def _squared(normal: Array, axes: Array, cosine: float) -> Array:
    """The room's axis that `normal` is within this cosine of, if there is one."""
    parts = axes @ normal
    nearest = np.abs(parts).argmax()
    return np.sign(parts[nearest]) * axes[nearest] if abs(parts[nearest]) > cosine else normal


def _least_share(normals: Array, axes: Array) -> Array:
    """Noisy depth holds many chance planes, and hardly any of them is square with the room."""
    return np.where(np.abs(normals @ axes.T).max(-1) > _SQUARE, _MIN_SHARE, _MIN_SHARE_ASKEW)


def _refine(points: Array, normals: Array, normal: Array, offset: float, axes: Array) -> tuple[Array, float]:
    for width in (2, 1.5, 1.5, 1, 1):
        gaps = (points @ normal - offset) / (width * TOLERANCE)
        weights = (normals @ normal > _SAME_FACING) * np.clip(1 - gaps**2, 0, 1) ** 2 + 1e-12
        middle = np.average(points, 0, weights)
        offsets = points - middle
        # The points' own normals settle a strip, which their positions would leave free to roll.
        spread = (offsets.T * weights) @ offsets - TOLERANCE**2 * (normals.T * weights) @ normals
        fitted = np.linalg.eigh(spread)[1][:, 0]
        normal = _squared(fitted * np.copysign(1, fitted @ normal), axes, _SQUARE)
        offset = float(middle @ normal)
    return normal, offset
