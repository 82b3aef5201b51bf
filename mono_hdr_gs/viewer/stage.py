"""The browser's own frame: level with z up, and of a size that suits viser's controls whatever the model's is."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mono_hdr_gs.viewer.subjects import Subject, Vector, level_axes

STAGE_UNITS = 4.0  # in a scene unit; viser's keys move the camera by 2 a second


@dataclass(frozen=True, eq=False)
class Stage:
    centre: Vector
    axes: NDArray[np.float64]  # [3, 3] its own, as rows in the input frame
    scale: float

    @classmethod
    def of(cls, subject: Subject) -> Self:
        return cls(subject.centre, level_axes(subject.up), STAGE_UNITS / subject.unit)

    def matches(self, other: "Stage") -> bool:
        return all(map(np.array_equal, vars(self).values(), vars(other).values()))

    def place(self, points: ArrayLike) -> Vector:
        return (np.asarray(points) - self.centre) @ self.axes.T * self.scale

    def point(self, place: ArrayLike) -> Vector:
        return np.asarray(place) @ self.axes / self.scale + self.centre
