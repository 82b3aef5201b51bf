"""Alpha blending within tiles, and its gradient.

A tile's running colours stay in the L1 cache as 64 blocks of 4 × 4 pixels. A splat visits only the blocks that its
ellipse reaches and that are not yet opaque. The forward pass records which it drew in; the backward pass visits those.
"""

import math
from typing import NamedTuple

import numpy as np

from mono_hdr_gs.compiled.kernels import Floats, Integers, Vector, claim_jobs, inlined, kernel, scratch
from mono_hdr_gs.compiled.lanes import (
    WIDTH,
    bits,
    clamp,
    exp2,
    floor,
    fma,
    lane_index,
    lowest_bit,
    maximum,
    minimum,
    spread,
    totals,
    where,
)
from mono_hdr_gs.compiled.memory import copy_four, load, prefetch, store
from mono_hdr_gs.compiled.sums import empty_sum, summed
from mono_hdr_gs.raster.cpu import layout as at
from mono_hdr_gs.raster.cpu.layout import BLOCK, TILE
from mono_hdr_gs.raster.cpu.tiles import Tiles
from mono_hdr_gs.raster.interface import MAX_ALPHA, MIN_ALPHA, MIN_TRANSMITTANCE

_SIDE = TILE // BLOCK
_BLOCKS = _SIDE * _SIDE
_LOG_MIN_ALPHA = math.log2(MIN_ALPHA)
_LOOK_AHEAD = 6
_BATCH = 24

# Where each vector lies in a block's state. Colours come first; the backward pass keeps their gradients there.
_LIGHT, _LAST, _BEHIND = 3 * WIDTH, 4 * WIDTH, 5 * WIDTH
_STATE = 6 * WIDTH


class Trace(NamedTuple):
    """What the forward pass leaves for the backward pass. Both are empty when no gradient is wanted."""

    drawn_blocks: Integers  # [entries] bit masks
    ends: Floats  # [tiles, 64, 32] each pixel's final transmittance, and the rank of the last splat blended into it


class _Splat(NamedTuple):
    x: Vector  # from the tile's corner
    y: Vector
    u_xx: Vector
    u_xy: Vector
    u_yy: Vector
    log_opacity: Vector
    red: Vector
    green: Vector
    blue: Vector


@inlined
def _load_splat(splats: Floats, index: int, left: int, top: int) -> _Splat:
    return _Splat(
        spread(splats[index, at.X] - np.float32(left)),
        spread(splats[index, at.Y] - np.float32(top)),
        spread(splats[index, at.U_XX]),
        spread(splats[index, at.U_XY]),
        spread(splats[index, at.U_YY]),
        spread(splats[index, at.LOG_OPACITY]),
        spread(splats[index, at.RED]),
        spread(splats[index, at.GREEN]),
        spread(splats[index, at.BLUE]),
    )


@inlined
def _fill_pixel_centres(centres: Floats) -> None:
    """Row 0 gets the x of each column of blocks, row 1 the y of each row of blocks."""
    row = floor(lane_index() * (1 / BLOCK))
    for k in range(_SIDE):
        store(centres, (0, k * WIDTH), lane_index() - row * BLOCK + (k * BLOCK + 0.5))
        store(centres, (1, k * WIDTH), row + (k * BLOCK + 0.5))


@inlined
def _falloff(splat: _Splat, centres: Floats, block: int) -> tuple[Vector, Vector, Vector]:
    """The whitened offsets of a block's pixels, and log2(alpha) there."""
    dx = load(centres, (0, (block & _SIDE - 1) * WIDTH)) - splat.x
    dy = load(centres, (1, (block >> 3) * WIDTH)) - splat.y
    a, b = fma(splat.u_xx, dx, splat.u_xy * dy), splat.u_yy * dy
    return a, b, fma(-a, a, fma(-b, b, splat.log_opacity))


@inlined
def _reached_blocks(splat: _Splat) -> int:
    """The blocks in which alpha reaches its threshold.

    Over a rectangle the exponent is least on one of the two edges that face the centre, so both are tried.
    """
    row = floor(lane_index() * (1 / _SIDE))
    left = (lane_index() - row * _SIDE) * BLOCK + 0.5 - splat.x
    right = left + (BLOCK - 1)
    near_a = splat.u_xx * clamp(0, left, right)
    free_y = near_a * (-splat.u_xy / (splat.u_xy * splat.u_xy + splat.u_yy * splat.u_yy))
    limit = splat.log_opacity - (_LOG_MIN_ALPHA - 1e-3)
    blocks = 0
    for k in range(_BLOCKS // WIDTH):
        top = (row + 2 * k) * BLOCK + 0.5 - splat.y
        y = clamp(free_y, top, top + (BLOCK - 1))
        a, b = near_a + splat.u_xy * y, splat.u_yy * y
        on_side = a * a + b * b
        y = clamp(0, top, top + (BLOCK - 1))
        a, b = clamp(0, splat.u_xx * left + splat.u_xy * y, splat.u_xx * right + splat.u_xy * y), splat.u_yy * y
        blocks |= bits(minimum(on_side, a * a + b * b) <= limit) << k * WIDTH
    return blocks


@inlined
def _open_blocks(state: Floats) -> int:
    blocks = 0
    for block in range(_BLOCKS):
        blocks |= int(bits(load(state, (block, _LIGHT)) > 0) != 0) << block
    return blocks


@inlined
def _blend_splat(state: Floats, centres: Floats, splat: _Splat, blocks: int, rank: Vector) -> None:
    while blocks:
        block = lowest_bit(blocks)
        blocks &= blocks - 1
        log_alpha = _falloff(splat, centres, block)[2]
        alpha = where(log_alpha >= _LOG_MIN_ALPHA, minimum(exp2(log_alpha), MAX_ALPHA), 0)
        # A finished pixel keeps its transmittance negated, which fails every later test.
        light = load(state, (block, _LIGHT))
        remaining = fma(-alpha, light, light)
        unfinished = remaining > MIN_TRANSMITTANCE
        weight = where(unfinished, alpha * light, 0)
        store(state, (block, _LIGHT), where(unfinished, remaining, -abs(light)))
        store(state, (block, _LAST), maximum(load(state, (block, _LAST)), where(unfinished, rank, 0)))
        store(state, (block, 0), load(state, (block, 0)) + weight * splat.red)
        store(state, (block, WIDTH), load(state, (block, WIDTH)) + weight * splat.green)
        store(state, (block, 2 * WIDTH), load(state, (block, 2 * WIDTH)) + weight * splat.blue)


@inlined
def _copy_plane(state: Floats, offset: int, image: Floats, plane: int, left: int, top: int, outward: bool) -> None:
    """Between one vector of every block and the tile's rows in the image: to the image if `outward`, else from it."""
    width = min(TILE, image.shape[2] - left)
    for y in range(min(TILE, image.shape[1] - top)):
        block, lane = (y >> 2) * _SIDE, offset + (y & 3) * BLOCK
        for k in range(width >> 2):
            if outward:
                copy_four(state, (block + k, lane), image, (plane, top + y, left + k * BLOCK))
            else:
                copy_four(image, (plane, top + y, left + k * BLOCK), state, (block + k, lane))
        for x in range(width & ~3, width):
            if outward:
                image[plane, top + y, left + x] = state[block + (x >> 2), lane + (x & 3)]
            else:
                state[block + (x >> 2), lane + (x & 3)] = image[plane, top + y, left + x]


@kernel
def blend(
    tickets: Integers, splats: Floats, tiles: Tiles, background: Floats, image: Floats, alpha: Floats, trace: Trace
) -> None:
    """Fills `image` [3, H, W], `alpha` [1, H, W] and `trace`."""
    batch = np.empty(_BATCH, np.int64)
    state, centres = scratch(_BLOCKS, _STATE), scratch(2, _SIDE * WIDTH)
    _fill_pixel_centres(centres)
    entries, drawn_blocks = tiles.entries, trace.drawn_blocks
    for tile in claim_jobs(tickets, len(tiles.starts) - 1):
        left, top = tile % tiles.columns * TILE, tile // tiles.columns * TILE
        for block in range(_BLOCKS):
            inside = load(centres, (0, block % _SIDE * WIDTH)) < image.shape[2] - left
            inside = inside & (load(centres, (1, block // _SIDE * WIDTH)) < image.shape[1] - top)
            store(state, (block, _LIGHT), where(inside, 1, 0))
            for offset in (0, WIDTH, 2 * WIDTH, _LAST):
                store(state, (block, offset), 0)

        start, end = tiles.starts[tile], tiles.starts[tile + 1]
        for first in range(start, end, _BATCH):
            # Choosing a batch's blocks before blending any lets the processor overlap one splat with the next.
            open_blocks, count = _open_blocks(state), min(_BATCH, end - first)
            if not open_blocks:
                break
            for k in range(count):
                prefetch(splats, (entries[np.uint64(min(first + k + _BATCH, end - 1)), 0], 0))
                splat = _load_splat(splats, np.uint32(entries[np.uint64(first + k), 0]), left, top)
                batch[k] = _reached_blocks(splat) & open_blocks
                if len(drawn_blocks):
                    drawn_blocks[np.uint64(first + k)] = batch[k]
            for k in range(count):
                splat = _load_splat(splats, np.uint32(entries[np.uint64(first + k), 0]), left, top)
                _blend_splat(state, centres, splat, batch[k], spread(first + k - start + 1))

        for block in range(_BLOCKS):
            light = abs(load(state, (block, _LIGHT)))
            for channel in range(3):
                colour = load(state, (block, channel * WIDTH)) + light * background[channel]
                store(state, (block, channel * WIDTH), colour)
            store(state, (block, _BEHIND), 1 - light)
            if len(trace.ends):
                store(trace.ends, (tile, block, 0), light)
                store(trace.ends, (tile, block, WIDTH), load(state, (block, _LAST)))
        for channel in range(3):
            _copy_plane(state, channel * WIDTH, image, channel, left, top, outward=True)
        _copy_plane(state, _BEHIND, alpha, 0, left, top, outward=True)


@kernel
def unblend(
    tickets: Integers,
    splats: Floats,
    tiles: Tiles,
    background: Floats,
    trace: Trace,
    by_image: Floats,
    by_alpha: Floats,
    slot_sums: Floats,
) -> None:
    """Fills `slot_sums` [entries, 16] from the gradients of the image and of alpha ([1, H, W], or empty).

    It runs back to front: subtracting a bright splat from the final colour would lose the dim ones behind it.
    """
    state, centres = scratch(_BLOCKS, _STATE), scratch(2, _SIDE * WIDTH)
    _fill_pixel_centres(centres)
    entries, drawn_blocks = tiles.entries, trace.drawn_blocks
    for tile in claim_jobs(tickets, len(tiles.starts) - 1):
        left, top = tile % tiles.columns * TILE, tile // tiles.columns * TILE
        for block in range(_BLOCKS):
            for offset in (0, WIDTH, 2 * WIDTH, _BEHIND):
                store(state, (block, offset), 0)
        for channel in range(3):
            _copy_plane(state, channel * WIDTH, by_image, channel, left, top, outward=False)
        if len(by_alpha):
            _copy_plane(state, _BEHIND, by_alpha, 0, left, top, outward=False)
        for block in range(_BLOCKS):
            behind = -load(state, (block, _BEHIND))
            for channel in range(3):
                behind += load(state, (block, channel * WIDTH)) * background[channel]
            store(state, (block, _BEHIND), behind)
            store(state, (block, _LIGHT), load(trace.ends, (tile, block, 0)))
            store(state, (block, _LAST), load(trace.ends, (tile, block, WIDTH)))

        start, end = tiles.starts[tile], tiles.starts[tile + 1]
        for entry in range(end - 1, start - 1, -1):
            ahead = np.uint64(max(entry - _LOOK_AHEAD, start))
            prefetch(splats, (entries[ahead, 0], 0))
            prefetch(slot_sums, (entries[ahead, 1], 0))
            slot, blocks = entries[np.uint64(entry), 1], drawn_blocks[np.uint64(entry)]
            if not blocks:
                store(slot_sums, (slot, 0), 0)
                continue
            splat = _load_splat(splats, np.uint32(entries[np.uint64(entry), 0]), left, top)
            rank = spread(entry - start + 1)
            sum_s = sum_a = sum_b = sum_aa = sum_ab = sum_bb = empty_sum()
            sum_weight = pull_x = pull_y = red = green = blue = empty_sum()
            while blocks:
                block = lowest_bit(blocks)
                blocks &= blocks - 1
                a, b, log_alpha = _falloff(splat, centres, block)
                blended = (log_alpha >= _LOG_MIN_ALPHA) & (rank <= load(state, (block, _LAST)))
                alpha = where(blended, minimum(exp2(log_alpha), MAX_ALPHA), 0)
                light = load(state, (block, _LIGHT)) / (1 - alpha)
                store(state, (block, _LIGHT), light)
                weight = alpha * light
                by_red, by_green = load(state, (block, 0)), load(state, (block, WIDTH))
                by_blue, behind = load(state, (block, 2 * WIDTH)), load(state, (block, _BEHIND))
                contrast = by_red * splat.red - behind + by_green * splat.green + by_blue * splat.blue
                store(state, (block, _BEHIND), behind + alpha * contrast)
                s = where(alpha < MAX_ALPHA, weight * contrast, 0)
                s_a, s_b = s * a, s * b
                sum_s += s
                sum_a += s_a
                sum_b += s_b
                sum_aa += s_a * a
                sum_ab += s_a * b
                sum_bb += s_b * b
                sum_weight += weight
                pull_x += abs(s_a)
                pull_y += abs(s_a * splat.u_xy + s_b * splat.u_yy)
                red += weight * by_red
                green += weight * by_green
                blue += weight * by_blue
            moments = summed(sum_s), summed(sum_a), summed(sum_b), summed(sum_aa), summed(sum_ab), summed(sum_bb)
            influence = summed(sum_weight), summed(pull_x) * splat.u_xx, summed(pull_y)
            colours = summed(red), summed(green), summed(blue)
            store(slot_sums, (slot, 0), totals(moments + influence + colours))
