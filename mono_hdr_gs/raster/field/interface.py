"""The radiance field: sums of planes times lines, as in TensoRF (Chen, Xu, Geiger, Yu and Su, 2022)."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from mono_hdr_gs.raster.interface import NEAR

COMPONENTS = 16  # in a group: one vector in the CPU kernels
GROUPS = 6  # group g has its line along axis g % 3, and its plane across the next two axes
OUTPUTS = 13  # log density, then RGB, then RGB along x, y and z of the ray's direction
INNER = 0.9  # the share of the grid that the box takes; the rest holds everything beyond it
MIN_OPTICAL_DEPTH = 2e-3  # a fainter sample is left out
MAX_OPTICAL_DEPTH = 6.0  # a ray stops here
MAX_LOG_DENSITY = 15.0

_STEP_CELLS = 0.8
_MAX_OCCUPANCY_CELLS = 256  # a float32 can number every cell
_FAR_STEPS, _FAR = 32, 300.0


@dataclass(frozen=True)
class Field:
    planes: Tensor  # [GROUPS, R, R, COMPONENTS], with nodes from −1 to 1
    lines: Tensor  # [GROUPS, R, COMPONENTS]
    mixing: Tensor  # [GROUPS, OUTPUTS, COMPONENTS]
    to_box: Tensor  # [3, 4] takes the scene's main part to ±1
    occupancy: Tensor  # [G, G, G] 0 in the cells that rays skip, and otherwise 1

    @property
    def device(self) -> torch.device:
        return self.planes.device

    @property
    def cells(self) -> int:
        return self.lines.shape[1]

    def check(self) -> None:
        """Raises `ValueError` unless the kernels can trust the shapes."""
        cells, side = max(self.cells, 2), min(max(len(self.occupancy), 1), _MAX_OCCUPANCY_CELLS)
        factors = [(GROUPS, *shape, COMPONENTS) for shape in ((cells, cells), (cells,), (OUTPUTS,))]
        if [tensor.shape for tensor in self.named().values()] != [*factors, (3, 4), (side,) * 3]:
            raise ValueError("the field is misshapen")
        if not 1e-20 < abs(float(self.to_box[:, :3].cpu().det())) < 1e20:
            raise ValueError("the field's box is out of range")

    def named(self) -> dict[str, Tensor]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def map(self, change: Callable[[Tensor], Tensor]) -> Self:
        return type(self)(*map(change, self.named().values()))

    @cached_property
    def steps(self) -> Tensor:
        """[2, K] where along a ray each step starts, and its length. They lengthen gently, then run to the sky."""
        half_sides = 1 / np.linalg.norm(self.to_box[:, :3].cpu().numpy(), axis=1)
        reach, cell = float(np.linalg.norm(half_sides)), 2 * float(half_sides.prod()) ** (1 / 3) / (INNER * self.cells)
        count = min(math.ceil(math.log(3) * reach / (_STEP_CELLS * cell) / COMPONENTS) * COMPONENTS, 8 * self.cells)
        near = NEAR + reach * (np.geomspace(1, 3, count, endpoint=False) - 1)
        edges = np.append(near, 1 / np.linspace(1 / (NEAR + 2 * reach), 1 / (_FAR + 2 * reach), _FAR_STEPS + 1))
        return self.planes.new_tensor(np.stack([edges[:-1], np.diff(edges)]))


@dataclass(frozen=True)
class Rays:
    origins: Tensor  # [3, R]
    directions: Tensor  # [3, R] of unit length
    phases: Tensor  # [R] where in each step the sample is taken, from 0 to 1

    def in_box(self, field: Field) -> "Rays":
        turn, shift = field.to_box[:, :3], field.to_box[:, 3:]
        return Rays(torch.addmm(shift, turn, self.origins), turn @ self.directions, self.phases)


def contracted(points: Tensor) -> Tensor:
    """Box coordinates squeezed into ±1, each axis on its own so that the field stays a product.

    >>> contracted(torch.tensor([0.0, -1.0, 2.0], dtype=torch.float64)).tolist()
    [0.0, -0.9, 0.95]
    """
    size = points.abs()
    return torch.where(size > 1, points.sign() * (1 - (1 - INNER) / size), INNER * points)


def expanded(places: Tensor) -> Tensor:
    """The inverse of `contracted`."""
    size = places.abs()
    return torch.where(size > INNER, places.sign() * (1 - INNER) / (1 - size), places / INNER)
