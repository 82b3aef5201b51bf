"""Where the points of a lux grid lie."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mono_hdr_gs.lighting.probes import checked_direction, checked_vector
from mono_hdr_gs.lighting.room import Room
from mono_hdr_gs.scene.run import Run
from panorama_hdr.errors import InputError

Array = NDArray[np.float64]

MAX_POINTS = 40_000
_POINTS = 400
_HEIGHT_M, _MARGIN_M = 0.8, 0.3
_CAMERA_HEIGHT_M = 1.55  # stands in for the scale where there is none, in those two defaults alone
_SQUARE_COSINE = 0.1
_LEVEL_COSINE = 0.7


@dataclass(frozen=True)
class GridLayout:
    """What the user asks of a grid. Lengths are in metres if the run has a scale, and otherwise in the model's units.

    Attributes:
        points: About how many points; 400 unless `spacing` is given.
        spacing: The greatest distance between neighbours.
        height: Above the floor. By default 0.8 m, or without a scale, about half the height of the cameras.
        margin: The strip along the walls that is left out. By default 0.3 m, or a fifth of the cameras' height.
        centre: The middle of the plane, in the input model's frame. It sets the height too.
        size: The plane's sides, along the walls.
        corners: A corner of any rectangle and the two corners next to it, in the input model's frame.
        normal: Which way the meter faces, if not square to the plane.
    """

    points: int | None = None
    spacing: float | None = None
    height: float | None = None
    margin: float | None = None
    centre: Sequence[float] | None = None
    size: Sequence[float] | None = None
    corners: Sequence[Sequence[float]] | None = None
    normal: Sequence[float] | None = None

    def __post_init__(self) -> None:
        given = {name for name, value in vars(self).items() if value is not None}
        clashes = [("points", "spacing"), ("centre", "height"), ("size", "margin")]
        for first, second in clashes + [("corners", other) for other in ("centre", "size", "height", "margin")]:
            if {first, second} <= given:
                raise InputError(f"give --{first} or --{second}, not both")
        if self.points is not None and not 1 <= self.points <= MAX_POINTS:
            raise InputError(f"--points must be from 1 to {MAX_POINTS}, not {self.points}")
        if self.spacing is not None and not 0 < self.spacing < math.inf:
            raise InputError(f"--spacing must be a length above 0, not {self.spacing}")
        for name, length in (("height", self.height), ("margin", self.margin)):
            if length is not None and not 0 <= length < math.inf:
                raise InputError(f"--{name} must be a length of 0 or more, not {length}")
        if self.size is not None and (len(self.size) != 2 or not all(0 < side < math.inf for side in self.size)):
            raise InputError(f"--size must be two lengths above 0, not {list(self.size)}")
        if self.corners is not None and len(self.corners) != 3:
            raise InputError("--corners must be three points: a corner and the two next to it")


@dataclass(frozen=True)
class WorkPlane:
    """A rectangle of equal cells with a point in the middle of each. All is in the input model's frame and units.

    Attributes:
        corner: [3] the bottom left, seen from the side that the plane faces.
        axes: [3, 3] rows: to the right, to the top, and the way that the plane faces.
        sides: [2] its width and depth.
        columns: Points across.
        rows: Points from bottom to top.
        normal: [3] the way that the meter faces.
        height: Above the floor, if the plane is level and a floor was found.
    """

    corner: Array
    axes: Array
    sides: Array
    columns: int
    rows: int
    normal: Array
    height: float | None

    @property
    def positions(self) -> Array:
        """[rows · columns, 3], row by row from the corner."""
        row, column = np.indices((self.rows, self.columns)).reshape(2, -1) + 0.5
        return self.corner + (np.column_stack([column / self.columns, row / self.rows]) * self.sides) @ self.axes[:2]

    def coordinates(self, points: Array) -> Array:
        """`points` [N, 3] along `axes`, from the corner."""
        return (points - self.corner) @ self.axes.T


def lay_out(run: Run, room: Room, layout: GridLayout) -> WorkPlane:
    survey, metres = run.survey, run.metres_per_unit or 1
    corner, axes, sides = (
        _level_rectangle(run, room, layout) if layout.corners is None else _rectangle(run, layout.corners)
    )
    columns, rows = _counts(sides * metres, layout)
    height = None
    if room.floor is not None and axes[2] @ room.axes[2] > 0.999:
        height = float(survey.to_scene(corner + sides / 2 @ axes[:2]) @ room.axes[2] - room.floor) * survey.unit
    normal = axes[2] if layout.normal is None else checked_direction("--normal", layout.normal)
    return WorkPlane(corner, axes, sides, columns, rows, normal, height)


def metre_in_scene(run: Run, room: Room) -> float:
    """A metre in scene units. Without a scale it is a rough guess, fit only for defaults and tolerances."""
    if run.metres_per_unit:
        return 1 / (run.metres_per_unit * run.survey.unit)
    return (0.5 if room.floor is None else room.camera_level - room.floor) / _CAMERA_HEIGHT_M


def _level_rectangle(run: Run, room: Room, layout: GridLayout) -> tuple[Array, Array, Array]:
    survey, metre = run.survey, metre_in_scene(run, room)
    to_scene = 1 / ((run.metres_per_unit or 1) * survey.unit)  # from the user's lengths
    extent = room.bounds[1] - room.bounds[0]
    margin = min(_MARGIN_M * metre, extent.min() / 4) if layout.margin is None else layout.margin * to_scene
    sides = extent - 2 * margin if layout.size is None else np.array(layout.size) * to_scene
    if sides.min() <= 0:
        raise InputError(f"{run.name}: --margin leaves nothing of a room {extent.min() / to_scene:.3g} wide")
    if layout.centre is not None:
        centre = survey.to_scene(checked_vector("--centre", layout.centre))
    elif room.floor is not None:
        level = room.floor + (_HEIGHT_M * metre if layout.height is None else layout.height * to_scene)
        centre = np.append(room.bounds.mean(0), level) @ room.axes
    elif layout.height is None:
        centre = np.append(room.bounds.mean(0), room.camera_level) @ room.axes
    else:
        raise InputError(f"{run.name}: the photos show no floor to measure --height from; give --centre or --corners")
    return (centre - sides / 2 @ room.axes[:2]) * survey.unit + survey.centre, room.axes, sides * survey.unit


def _rectangle(run: Run, corners: Sequence[Sequence[float]]) -> tuple[Array, Array, Array]:
    """It faces up if it is nearly level, and otherwise towards the cameras."""
    corner, *others = (checked_vector("each of --corners", point) for point in corners)
    edges = np.array(others) - corner
    sides = np.array([math.hypot(*edge) for edge in edges])
    if not 0 < sides.min() <= sides.max() < math.inf or abs(np.dot(*edges / sides[:, None])) > _SQUARE_COSINE:
        raise InputError("--corners must be a corner of a rectangle, then the two corners next to it")
    right = edges[0] / sides[0]
    facing = checked_direction("--corners", np.cross(right, edges[1]))
    top, upness = np.cross(facing, right), facing @ run.survey.up
    if (upness if abs(upness) > _LEVEL_COSINE else facing @ (run.survey.centre - corner)) < 0:
        corner, top, facing = corner + sides[1] * top, -top, -facing  # so that its plan is not mirrored
    return corner, np.array([right, top, facing]), sides


def _counts(sides: Array, layout: GridLayout) -> tuple[int, int]:
    """Columns and rows, for cells that are nearly square."""
    if layout.spacing is None:
        points = layout.points or _POINTS
        columns = min(points, max(1, round(math.sqrt(points * min(sides[0] / sides[1], points)))))
        return columns, min(max(1, round(points / columns)), MAX_POINTS // columns)
    counts = np.ceil(np.minimum(sides, 2 * MAX_POINTS * layout.spacing) / layout.spacing - 1e-9).clip(min=1)
    if counts.prod() > MAX_POINTS:
        raise InputError(f"--spacing {layout.spacing:g} gives more than the limit of {MAX_POINTS} points")
    return int(counts[0]), int(counts[1])
