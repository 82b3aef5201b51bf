"""Gaussians to shaded splats in the image, and the splats' gradients back to the Gaussians."""

import math

import numpy as np

from mono_hdr_gs.compiled.curves import add_table_gradient, curve_and_slope
from mono_hdr_gs.compiled.kernels import Floats, Integers, Vector, claim_jobs, inlined, kernel, scratch
from mono_hdr_gs.compiled.lanes import (
    WIDTH,
    bits,
    clamp,
    floor,
    lane_index,
    log2,
    maximum,
    minimum,
    spread,
    sqrt,
    where,
)
from mono_hdr_gs.compiled.memory import gather, load, load_part, store, store_part
from mono_hdr_gs.raster.cpu import geometry
from mono_hdr_gs.raster.cpu import layout as at
from mono_hdr_gs.raster.cpu.layout import CONIC_SCALE, TILE, Columns, Lens
from mono_hdr_gs.raster.harmonics import directional_basis
from mono_hdr_gs.raster.interface import MIN_ALPHA, NEAR

GAUSSIANS_PER_JOB = 2048

_directional_basis = inlined(directional_basis)


@inlined
def _store_basis(basis: Floats, offset: geometry.Triple) -> None:
    direction = geometry.scaled(offset, 1 / sqrt(maximum(geometry.dot(offset, offset), NEAR * NEAR)))
    values = _directional_basis(*direction)
    for k in range(len(values)):
        store(basis, (k, 0), values[k])


@inlined
def _shade(gaussians: Columns, first: int, basis: Floats, curve: Floats, overflow: float, rows: Floats) -> None:
    for channel in range(3):
        colour = load_part(gaussians.colours, (channel, first))
        for k in range(len(gaussians.harmonics) // 3):
            colour += load(basis, (k, 0)) * load_part(gaussians.harmonics, (3 * k + channel, first))
        value, slope = curve_and_slope(curve, clamp(colour, 0, 1))
        above = maximum(colour, 1)
        store(rows, (at.RED + channel, 0), value + overflow * (above * above * above - 1))
        slope = where(colour > 1, 3 * overflow * above * above, where(colour < 0, 0, slope))
        store(rows, (at.SLOPE + channel, 0), slope)
        store(rows, (at.LDR + channel, 0), clamp(colour, 0, 1))


@inlined
def _tile_range(centre: Vector, reach: Vector, size: int) -> tuple[Vector, Vector]:
    """The first tile, and the one past the last, with a pixel centre within reach."""
    low, high = -floor(reach + 0.5 - centre), floor(centre + reach - 0.5)
    low, high = clamp(low, 0, size), clamp(high, -1, size - 1)
    first = floor(low * (1 / TILE))
    return first, where(high >= low, floor(high * (1 / TILE)) + 1, first)


@kernel
def project(
    tickets: Integers,
    gaussians: Columns,
    lens: Lens,
    curve: Floats,
    overflow: float,
    splats: Floats,
    boxes: Integers,
    distances: Floats,
) -> None:
    """Fills `splats` [N, 16], tile `boxes` [N, 4] and `distances` [N] to sort by, which are 0 for those out of view."""
    count = len(distances)
    rows, box, basis = scratch(WIDTH, WIDTH), scratch(4, WIDTH), scratch(WIDTH, WIDTH)
    for job in claim_jobs(tickets, -(-count // GAUSSIANS_PER_JOB)):
        for first in range(job * GAUSSIANS_PER_JOB, min((job + 1) * GAUSSIANS_PER_JOB, count), WIDTH):
            offset = geometry.offset_from_camera(gaussians, lens, first)
            point = geometry.camera_point(lens, offset)
            shown = (point[2] >= NEAR) & (lane_index() < min(count - first, WIDTH))
            if not bits(shown):
                store_part(distances, (first,), 0)
                continue
            shape = geometry.footprint(gaussians, lens, first, point)
            log_opacity = log2(geometry.load_opacity(gaussians, first))
            sigmas2 = (log_opacity - math.log2(MIN_ALPHA)) * (1 / CONIC_SCALE**2)
            left, right = _tile_range(shape.x, sqrt(sigmas2 * shape.variance_x), lens.width)
            top, bottom = _tile_range(shape.y, sqrt(sigmas2 * shape.variance_y), lens.height)
            shown = shown & (sigmas2 > 0) & (right > left) & (bottom > top) & (shape.whitening[0] > 0)
            distance = point[2] if lens.sorts_by_depth else geometry.dot(offset, offset)
            store_part(distances, (first,), where(shown, minimum(distance, 1e38), 0))
            shown_lanes = bits(shown)
            if not shown_lanes:
                continue

            if len(gaussians.harmonics):
                _store_basis(basis, offset)
            _shade(gaussians, first, basis, curve, overflow, rows)
            store(rows, (at.X, 0), shape.x)
            store(rows, (at.Y, 0), shape.y)
            store(rows, (at.LOG_OPACITY, 0), log_opacity)
            for k in range(3):
                store(rows, (at.U_XX + k, 0), shape.whitening[k] * CONIC_SCALE)
            edges = left, top, right, bottom
            for k in range(4):
                store(box, (k, 0), edges[k])
            for lane in range(WIDTH):
                if shown_lanes >> lane & 1:
                    store(splats, (first + lane, 0), gather(rows, lane_index() * WIDTH + lane))
                    for k in range(4):
                        boxes[first + lane, k] = np.int16(box[k, lane])


@inlined
def _clear(array: Floats, first: int) -> None:
    for row in range(len(array)):
        store_part(array, (row, first), 0)


@inlined
def _column(rows: Floats, column: int) -> Vector:
    return gather(rows, lane_index() * WIDTH + column)


@kernel
def backpropagate(
    tickets: Integers,
    gaussians: Columns,
    lens: Lens,
    splats: Floats,
    first_slots: Integers,
    slot_sums: Floats,
    gradients: Columns,
    curve_gradients: Floats,
    influence: Floats,
) -> None:
    """Totals each splat's `slot_sums` and fills `gradients`, `curve_gradients` [jobs, knots] and `influence` [3, N].

    The gradients of the harmonics and of the curve are skipped when their arrays are empty.
    """
    count = len(splats)
    sums, shades, basis = scratch(WIDTH, WIDTH), scratch(WIDTH, WIDTH), scratch(WIDTH, WIDTH)
    spare = scratch(3, WIDTH)
    for job in claim_jobs(tickets, -(-count // GAUSSIANS_PER_JOB)):
        for first in range(job * GAUSSIANS_PER_JOB, min((job + 1) * GAUSSIANS_PER_JOB, count), WIDTH):
            if first_slots[first] == first_slots[min(first + WIDTH, count)]:
                for array in gradients:
                    _clear(array, first)
                _clear(influence, first)
                continue
            for lane in range(WIDTH):
                index, summed, splat = first + lane, spread(0), spread(0)
                if index < count and first_slots[index] < first_slots[index + 1]:
                    splat = load(splats, (index, 0))
                    for slot in range(first_slots[index], first_slots[index + 1]):
                        summed += load(slot_sums, (slot, 0))
                store(sums, (lane, 0), summed)
                store(shades, (lane, 0), splat)

            weight = _column(sums, at.SUM_WEIGHT)
            store_part(influence, (0, first), weight)
            store_part(influence, (1, first), _column(sums, at.SUM_PULL_X) * (1 / CONIC_SCALE**2))
            store_part(influence, (2, first), _column(sums, at.SUM_PULL_Y) * (1 / CONIC_SCALE**2))
            by_logit = _column(sums, at.SUM_S) * (1 - geometry.load_opacity(gaussians, first))
            store_part(gradients.opacity_logits, (0, first), by_logit)

            offset = geometry.offset_from_camera(gaussians, lens, first)
            point = geometry.camera_point(lens, offset)
            shape = geometry.footprint(gaussians, lens, first, point)
            first_moments = _column(sums, at.SUM_A) * (1 / CONIC_SCALE), _column(sums, at.SUM_B) * (1 / CONIC_SCALE)
            second_moments = _column(sums, at.SUM_AA), _column(sums, at.SUM_AB), _column(sums, at.SUM_BB)
            second_moments = geometry.scaled(second_moments, spread(1 / CONIC_SCALE**2))
            geometry.store_geometry_gradients(
                gradients, lens, first, point, shape, weight > 0, first_moments, second_moments
            )

            if len(gradients.harmonics):
                _store_basis(basis, offset)
            for channel in range(3):
                by_radiance = _column(sums, at.SUM_COLOUR + channel)
                by_colour = by_radiance * _column(shades, at.SLOPE + channel)
                store_part(gradients.colours, (channel, first), by_colour)
                for k in range(len(gradients.harmonics) // 3):
                    store_part(gradients.harmonics, (3 * k + channel, first), by_colour * load(basis, (k, 0)))
                if len(curve_gradients):
                    add_table_gradient(curve_gradients[job], _column(shades, at.LDR + channel), by_radiance, spare)
