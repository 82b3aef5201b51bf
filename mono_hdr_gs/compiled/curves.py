"""Piecewise-linear curves: a table of values at even steps over 0..1, continued straight past both ends."""

import torch

from mono_hdr_gs.compiled.kernels import Floats, Vector, inlined
from mono_hdr_gs.compiled.lanes import WIDTH, clamp, floor
from mono_hdr_gs.compiled.memory import gather, store


def apply_curve(table: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    """The curve at `x`, differentiable in both. Several curves [C, knots] each apply to their own row of `x`.

    >>> apply_curve(torch.tensor([0.0, 1.0, 4.0]), torch.tensor([0.25, 0.75, 1.5])).tolist()
    [0.5, 2.5, 7.0]
    """
    position = x * (table.shape[-1] - 1)
    knot = position.detach().nan_to_num().clamp_(0, table.shape[-1] - 2).long()
    rows = knot.reshape(*table.shape[:-1], -1)
    low, rise = (values.gather(-1, rows).view_as(x) for values in (table, table.diff()))
    return torch.addcmul(low, position - knot, rise)


@inlined
def _segment(table: Floats, x: Vector) -> tuple[Vector, Vector]:
    position = x * (len(table) - 1)
    knot = floor(clamp(position, 0, len(table) - 2))
    return knot, position - knot


@inlined
def curve_and_slope(table: Floats, x: Vector) -> tuple[Vector, Vector]:
    """`apply_curve` for lanes, with its derivative."""
    knot, fraction = _segment(table, x)
    low = gather(table, knot)
    rise = gather(table, knot + 1) - low
    return low + fraction * rise, rise * (len(table) - 1)


@inlined
def add_table_gradient(table_gradient: Floats, x: Vector, gradient: Vector, spare: Floats) -> None:
    """Shares the gradient of the curve's value at `x` between the two knots around it. `spare` is [3, 16]."""
    knot, fraction = _segment(table_gradient, x)
    store(spare, (0, 0), knot)
    store(spare, (1, 0), gradient * (1 - fraction))
    store(spare, (2, 0), gradient * fraction)
    for lane in range(WIDTH):
        table_gradient[int(spare[0, lane])] += spare[1, lane]
        table_gradient[int(spare[0, lane]) + 1] += spare[2, lane]
