"""Lux over a work plane, and its statistics."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from mono_hdr_gs.lighting.batch import light_at_points
from mono_hdr_gs.lighting.budget import mean_budget
from mono_hdr_gs.lighting.illuminance import MOSTLY_SEEN, SceneLux, scene_readings
from mono_hdr_gs.lighting.probes import scene_origin
from mono_hdr_gs.lighting.room import Room, find_room
from mono_hdr_gs.lighting.work_plane import GridLayout, WorkPlane, lay_out, metre_in_scene
from mono_hdr_gs.scene.run import Calibration, Run
from panorama_hdr.errors import InputError

Status = Literal["ok", "blocked", "outside", "unseen"]

STATUS_MEANINGS: dict[Status, str] = {
    "blocked": "in or against furniture or a wall",
    "outside": "outside the room",
    "unseen": "mostly unseen",
}
_MIN_CLEAR_VIEWS = 0.1  # of the photos that face a point; fewer than this are errors of depth
# Gaussians this near are drawn as a haze that darkens the point. The second figure, in scene units, suits small scenes.
_MIN_CLEARANCE_M, _MIN_CLEARANCE = 0.3, 0.12


@dataclass(frozen=True)
class GridPoint:
    """One point, in the input model's frame. Unless its status is "ok" it has no lux and is in no statistic."""

    position: tuple[float, ...]
    status: Status
    lux: float | None = None
    lux_low: float | None = None  # a 90% interval
    lux_high: float | None = None  # None too if `lux` is a lower bound
    coverage: float | None = None  # of the cosine-weighted hemisphere


@dataclass(frozen=True)
class LuxGrid:
    """Illuminance over a work plane.

    Attributes:
        plane: Where it lies.
        points: Row by row from the plane's corner.
        mean: The mean lux of the points whose status is "ok".
        mean_low: The lower end of its 90% interval.
        mean_high: The upper end, or None if `lower_bound`.
        minimum: The least lux among those points.
        maximum: The greatest.
        uniformity: Minimum over mean, or None if there is one point, or the mean is zero or a lower bound.
        lower_bound: Whether light is missing, because the run has not been through recovery.
        calibration: Where the scale of the lux comes from.
        metres_per_unit: The scale of the input model, if known.
        notes: Caveats, as sentences for the user.
        cameras: [photos, 3] where the photos were taken.
        outline: [N, 3] points of the surfaces that stand near the plane, for a plan.
    """

    plane: WorkPlane
    points: tuple[GridPoint, ...]
    mean: float
    mean_low: float
    mean_high: float | None
    minimum: float
    maximum: float
    uniformity: float | None
    lower_bound: bool
    calibration: Calibration
    metres_per_unit: float | None
    notes: tuple[str, ...]
    cameras: NDArray[np.float64]
    outline: NDArray[np.float64]

    @property
    def lux(self) -> NDArray[np.float64]:
        """[rows, columns], NaN where a point has none."""
        return np.array([point.lux for point in self.points], np.float64).reshape(self.plane.rows, -1)

    @property
    def length_unit(self) -> str:
        return "m" if self.metres_per_unit else "units"

    def as_dict(self) -> dict[str, Any]:
        """Plain values, for JSON. `size` and `height` are in `length_unit`."""
        plane, scale = self.plane, self.metres_per_unit or 1
        return {
            **{
                name: value
                for name, value in vars(self).items()
                if name not in ("plane", "points", "cameras", "outline")
            },
            "rows": plane.rows,
            "columns": plane.columns,
            "size": (plane.sides * scale).tolist(),
            "height": None if plane.height is None else plane.height * scale,
            "length_unit": self.length_unit,
            "normal": plane.normal.tolist(),
            "counts": dict(Counter(point.status for point in self.points)),
            "points": [vars(point) for point in self.points],
        }


def scene_grid(run: Run, layout: GridLayout, progress: Callable[[int, int], None]) -> LuxGrid:
    room = find_room(run)
    plane, metre = lay_out(run, room, layout), metre_in_scene(run, room)
    positions = plane.positions
    statuses = _placements(room, np.array([scene_origin(run, position) for position in positions]))
    in_air, budgets = [index for index, status in enumerate(statuses) if status == "ok"], {}
    lights = light_at_points(run, positions[in_air], plane.normal, lambda done: progress(done, len(in_air)))
    for index, light in zip(in_air, lights, strict=True):
        if light.clearance < min(_MIN_CLEARANCE_M * metre, _MIN_CLEARANCE):
            statuses[index] = "blocked"
        elif light.budget.coverage < MOSTLY_SEEN:
            statuses[index] = "unseen"
        else:
            budgets[index] = light.budget
    if not budgets:
        raise InputError(
            f"{run.name}: no point of the grid can be measured: {_left_out(statuses)}. "
            "Place it with --height, --centre or --corners, or photograph more of what it faces."
        )

    places = np.vstack([positions[list(budgets)], positions.mean(0)])
    whole = [*budgets.values(), mean_budget(list(budgets.values()))]  # their errors are shared, so do not average out
    *readings, mean = scene_readings(run, whole, places, np.broadcast_to(plane.normal, places.shape))
    points = [GridPoint(tuple(at), status) for at, status in zip(positions.tolist(), statuses, strict=True)]
    for index, each in zip(budgets, readings, strict=True):
        points[index] = GridPoint(each.position, "ok", each.lux, each.lux_low, each.lux_high, each.coverage)
    minimum, maximum = (extreme(reading.lux for reading in readings) for extreme in (min, max))
    surface = room.surface * run.survey.unit + run.survey.centre
    above = plane.coordinates(surface)[:, 2] / (metre * run.survey.unit)
    return LuxGrid(
        plane=plane,
        points=tuple(points),
        mean=float(mean.lux),
        mean_low=float(mean.lux_low),
        mean_high=None if mean.lux_high is None else float(mean.lux_high),
        minimum=minimum,
        maximum=maximum,
        uniformity=float(minimum / mean.lux) if mean.lux and len(readings) > 1 and not mean.lower_bound else None,
        lower_bound=mean.lower_bound,
        calibration=run.calibration,
        metres_per_unit=run.metres_per_unit,
        notes=_notes(run, room, layout, statuses, mean),
        cameras=np.array([view.position for view in run.survey.training_photos]),
        outline=surface[(above > 0) & (above < 1)],
    )


def _placements(room: Room, origins: NDArray[np.float64]) -> list[Status]:
    framed, passed = room.sightings(origins)
    places = zip(room.beyond_walls(origins), passed < _MIN_CLEAR_VIEWS * framed, strict=True)
    return ["outside" if outside else "blocked" if hidden else "ok" for outside, hidden in places]


def _left_out(statuses: list[Status]) -> str:
    return ", ".join(f"{statuses.count(key)} {meaning}" for key, meaning in STATUS_MEANINGS.items() if key in statuses)


def _notes(run: Run, room: Room, layout: GridLayout, statuses: list[Status], mean: SceneLux) -> tuple[str, ...]:
    notes = []
    if set(statuses) != {"ok"}:
        notes.append(f"Of {len(statuses)} points, these are left out: {_left_out(statuses)}.")
    notes.append("The minimum and uniformity rest on one point, often far from the cameras: check it with a meter.")
    if room.floor is None and layout.centre is None and layout.corners is None:
        notes.append("The photos show no floor, so the plane is at the height of the cameras.")
    if not run.metres_per_unit:
        notes.append("Lengths are in the model's units. `mono-hdr-gs calibrate --distance` sets metres.")
    return (*notes, *mean.notes)
