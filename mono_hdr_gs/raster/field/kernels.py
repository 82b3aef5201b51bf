"""The field's look-ups on the CPU. `lookups.py` has each one's twin in torch."""

import math

from mono_hdr_gs.compiled.kernels import Floats, Integers, Vector, claim_jobs, inlined, kernel, scratch
from mono_hdr_gs.compiled.lanes import WIDTH, bits, clamp, floor, lowest_bit, spread, total, totals, where
from mono_hdr_gs.compiled.memory import gather, load, load_part, store
from mono_hdr_gs.raster.field.interface import (
    GROUPS,
    INNER,
    MAX_LOG_DENSITY,
    MAX_OPTICAL_DEPTH,
    MIN_OPTICAL_DEPTH,
    OUTPUTS,
)

_PER_JOB = 256

Node = tuple[int, float]  # the node below a coordinate, and how far past it the coordinate lies


@inlined
def _node(place: float, cells: int) -> Node:
    position = (place + 1) * 0.5 * (cells - 1)
    below = min(max(int(position), 0), cells - 2)
    return below, position - below


@inlined
def _nodes(places: Floats, sample: int, cells: int) -> tuple[Node, Node, Node]:
    return _node(places[0, sample], cells), _node(places[1, sample], cells), _node(places[2, sample], cells)


@inlined
def _between(low: Vector, high: Vector, share: float) -> Vector:
    return low + (high - low) * share


@inlined
def _factors(planes: Floats, lines: Floats, group: int, along: Node, down: Node, across: Node) -> tuple[Vector, Vector]:
    (node, past), (row, below), (column, right) = along, down, across
    top = _between(load(planes, (group, row, column, 0)), load(planes, (group, row, column + 1, 0)), right)
    bottom = _between(load(planes, (group, row + 1, column, 0)), load(planes, (group, row + 1, column + 1, 0)), right)
    return _between(top, bottom, below), _between(
        load(lines, (group, node, 0)), load(lines, (group, node + 1, 0)), past
    )


@kernel
def march(
    tickets: Integers,
    planes: Floats,
    lines: Floats,
    mixing: Floats,
    occupancy: Floats,
    steps: Floats,
    origins: Floats,
    directions: Floats,
    phases: Floats,
    kept: Integers,
) -> None:
    """Sets `kept` [rays, steps] where a sample matters. The rays are in box coordinates."""
    places, side = scratch(3, WIDTH), len(occupancy)
    for job in claim_jobs(tickets, -(-len(kept) // _PER_JOB)):
        for ray in range(job * _PER_JOB, min((job + 1) * _PER_JOB, len(kept))):
            depth = 0.0
            for first in range(0, steps.shape[1], WIDTH):
                lengths, cell = load_part(steps, (1, first)), spread(0)
                distances = load_part(steps, (0, first)) + lengths * phases[ray]
                for axis in range(3):
                    point = distances * directions[axis, ray] + origins[axis, ray]
                    beyond = 1 - (1 - INNER) / abs(point)
                    place = where(point > 1, beyond, where(point < -1, -beyond, point * INNER))
                    store(places, (axis, 0), place)
                    cell = cell * side + floor(clamp((place + 1) * (0.5 * side), 0, side - 1))
                occupied = bits((gather(occupancy, cell) > 0) & (lengths > 0))
                while occupied and depth < MAX_OPTICAL_DEPTH:
                    lane, occupied = lowest_bit(occupied), occupied & (occupied - 1)
                    (x, y, z), mixed = _nodes(places, lane, lines.shape[1]), spread(0)
                    for group in range(GROUPS):
                        plane, line = _factors(planes, lines, group, x, y, z)
                        mixed += plane * line * load(mixing, (group, 0, 0))
                        x, y, z = y, z, x
                    thickness = math.exp(min(total(mixed), MAX_LOG_DENSITY)) * steps[1, first + lane]
                    if thickness > MIN_OPTICAL_DEPTH:
                        kept[ray, first + lane] = True
                        depth += thickness
                if depth >= MAX_OPTICAL_DEPTH:
                    break


@kernel
def look_up(tickets: Integers, planes: Floats, lines: Floats, mixing: Floats, places: Floats, outputs: Floats) -> None:
    """Fills `outputs` [OUTPUTS, samples]."""
    count, features, spare = places.shape[1], scratch(GROUPS, WIDTH), scratch(1, WIDTH)
    for job in claim_jobs(tickets, -(-count // _PER_JOB)):
        for sample in range(job * _PER_JOB, min((job + 1) * _PER_JOB, count)):
            x, y, z = _nodes(places, sample, lines.shape[1])
            for group in range(GROUPS):
                plane, line = _factors(planes, lines, group, x, y, z)
                store(features, (group, 0), plane * line)
                x, y, z = y, z, x
            a, b, c = _mixed(features, mixing, 1), _mixed(features, mixing, 5), _mixed(features, mixing, 9)
            store(spare, (0, 0), totals((_output(features, mixing, 0), *a, *b, *c)))
            for output in range(OUTPUTS):
                outputs[output, sample] = spare[0, output]


@inlined
def _output(features: Floats, mixing: Floats, output: int) -> Vector:
    mixed = spread(0)
    for group in range(GROUPS):
        mixed += load(features, (group, 0)) * load(mixing, (group, output, 0))
    return mixed


@inlined
def _mixed(features: Floats, mixing: Floats, first: int) -> tuple[Vector, Vector, Vector, Vector]:
    a, b = _output(features, mixing, first), _output(features, mixing, first + 1)
    return a, b, _output(features, mixing, first + 2), _output(features, mixing, first + 3)


@inlined
def _add(array: Floats, index: tuple[int, ...], amount: Vector) -> None:
    store(array, index, load(array, index) + amount)


@kernel
def spread_gradient(
    tickets: Integers,
    planes: Floats,
    lines: Floats,
    mixing: Floats,
    places: Floats,
    by_outputs: Floats,
    by_planes: Floats,
    by_lines: Floats,
    by_mixing: Floats,
) -> None:
    """The backward pass of `look_up`. A job is a group, so no two threads add to one place."""
    cells = lines.shape[1]
    for group in claim_jobs(tickets, GROUPS):
        for sample in range(places.shape[1]):
            along, down = _node(places[group % 3, sample], cells), _node(places[(group + 1) % 3, sample], cells)
            across = _node(places[(group + 2) % 3, sample], cells)
            plane, line = _factors(planes, lines, group, along, down, across)
            feature, by_feature = plane * line, spread(0)
            for output in range(OUTPUTS):
                by_feature += load(mixing, (group, output, 0)) * by_outputs[output, sample]
                _add(by_mixing, (group, output, 0), feature * by_outputs[output, sample])
            (node, past), (row, below), (column, right) = along, down, across
            by_line, by_plane = by_feature * plane, by_feature * line
            _add(by_lines, (group, node, 0), by_line * (1 - past))
            _add(by_lines, (group, node + 1, 0), by_line * past)
            for step, share in ((0, 1 - below), (1, below)):
                _add(by_planes, (group, row + step, column, 0), by_plane * (share * (1 - right)))
                _add(by_planes, (group, row + step, column + 1, 0), by_plane * (share * right))
