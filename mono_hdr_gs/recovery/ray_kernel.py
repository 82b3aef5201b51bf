"""Marching rays through a grid of solid cubes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mono_hdr_gs.compiled.kernels import Floats, Integers, claim_jobs, kernel, run_parallel

_STEP = 0.7  # cubes


@dataclass(frozen=True)
class SolidGrid:
    occupants: NDArray[np.int32]  # [X, Y, Z] the point in each cube, or −1
    corner: NDArray[np.float64]  # [3] in cubes
    side: float

    @classmethod
    def of(cls, points: NDArray[np.float64], side: float) -> "SolidGrid":
        cubes = np.floor(points / side).astype(np.int64)
        corner = cubes.min(0, initial=0) - 1
        occupants = np.full(cubes.max(0, initial=0) - corner + 2, -1, np.int32)
        occupants[tuple((cubes - corner).T)] = np.arange(len(points))
        return cls(occupants, corner.astype(np.float64), side)

    def first_hits(self, origins: NDArray, directions: NDArray, starts: NDArray, ends: NDArray) -> NDArray[np.int32]:
        """The first point met, or −1, from origins [R, 3] along unit directions [R, D, 3], between two distances."""
        hits = np.full(directions.shape[:2], -1, np.int32)
        rays = origins / self.side - self.corner, directions, starts / self.side, ends / self.side
        run_parallel(_march, self.occupants, *(np.ascontiguousarray(part, np.float32) for part in rays), hits)
        return hits


@kernel
def _march(
    tickets: Integers,
    occupants: Integers,
    origins: Floats,
    directions: Floats,
    starts: Floats,
    ends: Floats,
    hits: Integers,
) -> None:
    size_x, size_y, size_z = occupants.shape
    for row in claim_jobs(tickets, len(origins)):
        for ray in range(directions.shape[1]):
            distance = starts[row, ray]
            while distance < ends[row, ray] and hits[row, ray] < 0:
                x = origins[row, 0] + distance * directions[row, ray, 0]
                y = origins[row, 1] + distance * directions[row, ray, 1]
                z = origins[row, 2] + distance * directions[row, ray, 2]
                if not (0 <= x < size_x and 0 <= y < size_y and 0 <= z < size_z):
                    break
                hits[row, ray] = occupants[np.uint32(x), np.uint32(y), np.uint32(z)]
                distance += np.float32(_STEP)
