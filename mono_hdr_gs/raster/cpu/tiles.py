"""Lists, for each tile, of the splats that may touch it, nearest first."""

from typing import NamedTuple

import numpy as np

from mono_hdr_gs.compiled.kernels import Floats, Integers, kernel
from mono_hdr_gs.raster.cpu.layout import TILE
from mono_hdr_gs.raster.interface import MAX_TILE_ENTRIES


class Tiles(NamedTuple):
    """Each (splat, tile) entry also owns a slot, numbered splat by splat, so gradients are summed without locks."""

    starts: Integers  # [tiles + 1] into `entries`
    entries: Integers  # [entries, 2] splat and slot
    first_slots: Integers  # [N + 1]
    columns: int


def sort_into_tiles(boxes: Integers, distances: Floats, width: int, height: int) -> Tiles:
    columns, rows = -(-width // TILE), -(-height // TILE)
    first_slots, corners = np.empty(len(boxes) + 1, np.int64), np.zeros((rows + 1, columns + 1), np.int64)
    keys = np.empty(len(boxes), np.int64)
    keys = keys[: _count(boxes, distances.view(np.int32), keys, first_slots, corners)]
    if first_slots[-1] > MAX_TILE_ENTRIES:
        raise MemoryError(f"{first_slots[-1]:,} splats in tiles are too many for one image")
    keys.sort()
    starts = np.zeros(rows * columns + 1, np.int64)
    np.cumsum(corners.cumsum(0).cumsum(1)[:-1, :-1], out=starts[1:])
    tiles = Tiles(starts, np.empty((first_slots[-1], 2), np.int32), first_slots, columns)
    _fill(boxes, keys, tiles, starts.copy())
    return tiles


@kernel
def _count(boxes: Integers, distance_bits: Integers, keys: Integers, first_slots: Integers, corners: Integers) -> int:
    """Writes a sort key for each splat in view and marks its box's corners, whose running sums count the tiles."""
    shown = slots = 0
    for index in range(len(boxes)):
        first_slots[index] = slots
        if distance_bits[index]:
            left, top, right, bottom = boxes[index, 0], boxes[index, 1], boxes[index, 2], boxes[index, 3]
            keys[shown] = np.int64(distance_bits[index]) << 32 | index  # positive floats sort as their bits do
            shown += 1
            slots += (right - left) * (bottom - top)
            corners[top, left] += 1
            corners[top, right] -= 1
            corners[bottom, left] -= 1
            corners[bottom, right] += 1
    first_slots[len(boxes)] = slots
    return shown


@kernel
def _fill(boxes: Integers, keys: Integers, tiles: Tiles, ends: Integers) -> None:
    for key in keys:
        index = np.uint32(key)
        slot = tiles.first_slots[index]
        left, width = boxes[index, 0], boxes[index, 2] - boxes[index, 0]
        tile, column = boxes[index, 1] * tiles.columns + left, 0
        while slot < tiles.first_slots[index + 1]:  # one flat loop mispredicts less than two nested ones
            entry = np.uint64(ends[np.uint64(tile)])
            ends[np.uint64(tile)] += 1
            tiles.entries[entry, 0], tiles.entries[entry, 1] = index, slot
            slot += 1
            wraps = column + 1 == width
            tile += 1 + wraps * (tiles.columns - width)
            column = (column + 1) * (not wraps)
