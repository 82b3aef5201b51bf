"""Plane-sweep stereo with semi-global smoothing (Hirschmüller, 2008). Lanes run over depth planes."""

import numpy as np

from mono_hdr_gs.compiled.kernels import Floats, Vector, inlined, kernel, scratch
from mono_hdr_gs.compiled.lanes import WIDTH, bits, clamp, floor, lane_index, least, minimum, spread, where
from mono_hdr_gs.compiled.memory import gather, load, store

PLANES = 96
STRIDE = 2  # picture pixels to each depth pixel

_WORST_MISMATCH = 40.0  # in codes summed over channels; an occluded neighbour costs no more than this
_UNSEEN_MISMATCH = 24.0
_SLANT_COST, _JUMP_COST = 3.0, 40.0
_GUESS_PULL = 2.0  # the cost of being a quarter of the planes or more from the guess


def pack_colours(picture: np.ndarray) -> Floats:
    """uint8 [H, W, 3] as one exact float a pixel, so that a sample is one gather."""
    return picture.astype(np.float32) @ np.array([65536, 256, 1], np.float32)


@inlined
def _unpack(packed: Vector) -> tuple[Vector, Vector, Vector]:
    upper = floor(packed * (1 / 256))
    red = floor(upper * (1 / 256))
    return red, upper - red * 256, packed - upper * 256


@kernel
def add_mismatch(reference: Floats, other: Floats, warp: Floats, sums: Floats, counts: Floats) -> None:
    """Adds one neighbour's colour mismatch to `sums` and `counts` [h, w, planes].

    `warp` [3, 4] takes (x, y, 1, plane) in the reference picture to homogeneous pixels in the other.
    """
    height, width = other.shape
    for row in range(sums.shape[0]):
        for column in range(sums.shape[1]):
            red, green, blue = _unpack(spread(reference[row * STRIDE, column * STRIDE]))
            x, y = column * STRIDE + 0.5, row * STRIDE + 0.5
            far_x = spread(warp[0, 0] * x + warp[0, 1] * y + warp[0, 2])
            far_y = spread(warp[1, 0] * x + warp[1, 1] * y + warp[1, 2])
            far_z = spread(warp[2, 0] * x + warp[2, 1] * y + warp[2, 2])
            for first in range(0, PLANES, WIDTH):
                plane = lane_index() + first
                zoom = 1 / (far_z + plane * warp[2, 3])
                u, v = (far_x + plane * warp[0, 3]) * zoom, (far_y + plane * warp[1, 3]) * zoom
                seen = (zoom > 0) & (u >= 0) & (u < width) & (v >= 0) & (v < height)
                if not bits(seen):
                    continue
                r, g, b = _unpack(gather(other, floor(clamp(v, 0, height - 1)) * width + floor(clamp(u, 0, width - 1))))
                mismatch = minimum(abs(r - red) + abs(g - green) + abs(b - blue), _WORST_MISMATCH)
                index = row, column, first
                store(sums, index, load(sums, index) + where(seen, mismatch, 0))
                store(counts, index, load(counts, index) + where(seen, 1, 0))


@inlined
def _follow_path(costs: Floats, totals: Floats, paths: Floats, start: int, step: int, length: int) -> None:
    """Adds the cheapest way to reach each plane along one line of pixels."""
    lowest = spread(0)
    for first in range(0, PLANES, WIDTH):
        store(paths, (0, WIDTH + first), 0)
    for k in range(length):
        pixel, old, next_lowest = start + k * step, k & 1, spread(np.inf)
        for first in range(0, PLANES, WIDTH):
            beside = minimum(load(paths, (old, WIDTH + first - 1)), load(paths, (old, WIDTH + first + 1)))
            steep = minimum(load(paths, (old, WIDTH + first - 2)), load(paths, (old, WIDTH + first + 2)))
            best = minimum(load(paths, (old, WIDTH + first)), minimum(beside, steep + _SLANT_COST) + _SLANT_COST)
            best = minimum(best, lowest + _JUMP_COST)
            cost = load(costs, (pixel, first)) + (best - lowest)
            store(paths, (1 - old, WIDTH + first), cost)
            store(totals, (pixel, first), load(totals, (pixel, first)) + cost)
            next_lowest = minimum(next_lowest, cost)
        lowest = least(next_lowest)


@kernel
def best_planes(sums: Floats, counts: Floats, planes: Floats) -> None:
    """Replaces the guess in `planes` [h, w] with each pixel's fractional plane number, spoiling the others."""
    height, width = planes.shape
    costs, totals = sums.reshape(-1, PLANES), counts.reshape(-1, PLANES)
    for pixel in range(len(costs)):
        for first in range(0, PLANES, WIDTH):
            index = pixel, first
            doubt = minimum(abs(lane_index() + (first - planes[pixel // width, pixel % width])) * (4 / PLANES), 1)
            mismatch = (load(costs, index) + _UNSEEN_MISMATCH) / (load(totals, index) + 1)
            store(costs, index, mismatch + _GUESS_PULL * doubt)
            store(totals, index, 0)
    paths = scratch(2, PLANES + 2 * WIDTH)
    for row in range(2):
        store(paths, (row, 0), np.inf)
        store(paths, (row, WIDTH + PLANES), np.inf)
    for row in range(height):
        _follow_path(costs, totals, paths, row * width, 1, width)
        _follow_path(costs, totals, paths, row * width + width - 1, -1, width)
    for column in range(width):
        _follow_path(costs, totals, paths, column, width, height)
        _follow_path(costs, totals, paths, (height - 1) * width + column, -width, height)
    for pixel in range(len(costs)):
        best, shift = 0, 0.0
        for plane in range(1, PLANES):
            if totals[pixel, plane] < totals[pixel, best]:
                best = plane
        if 0 < best < PLANES - 1:
            before, here, after = totals[pixel, best - 1], totals[pixel, best], totals[pixel, best + 1]
            shift = (before - after) / (2 * (before + after - 2 * here) + 1e-6)
        planes[pixel // width, pixel % width] = best + shift
