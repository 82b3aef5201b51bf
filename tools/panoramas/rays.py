"""What one ray meets on a stage, and the light that arrives at a point. Compiled by numba.

Every function takes `world`: the shapes, their bounds by axis [6, N], scratch floats [N] and the same memory as
integers, the indices of the sources, a cube of noise, and the sun's direction.
"""

from typing import Any

import numba
import numpy as np

from tools.panoramas.stage import LAMP, MAX_SHAPES, SOLID, WINDOW

Triple = tuple[Any, Any, Any]
World = tuple[np.ndarray, ...]

NOISE_SIDE = 32
FAR = np.float32(1e9)
MAX_ALBEDO = 0.9
_MISS = 0x7F000000

_njit: Any = numba.njit
compiled = _njit(fastmath=True, error_model="numpy", forceinline=True, _nrt=False)


@compiled
def dot(a: Any, b: Any) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@compiled
def along(start: Any, direction: Any, distance: float) -> Triple:
    return start[0] + direction[0] * distance, start[1] + direction[1] * distance, start[2] + direction[2] * distance


@compiled
def scaled(a: Any, factor: float) -> Triple:
    return along((0.0, 0.0, 0.0), a, factor)


@compiled
def times(a: Any, b: Any) -> Triple:
    return a[0] * b[0], a[1] * b[1], a[2] * b[2]


@compiled
def normalised(a: Any) -> Triple:
    return scaled(a, 1 / np.sqrt(dot(a, a) + 1e-20))


@compiled
def _lattice(cube: np.ndarray, x: float, y: float, z: float) -> float:
    return cube[int(np.floor(x)) & NOISE_SIDE - 1, int(np.floor(y)) & NOISE_SIDE - 1, int(np.floor(z)) & NOISE_SIDE - 1]


@compiled
def _grain(cube: np.ndarray, point: Triple, size_m: float) -> float:
    """Three octaves of about unit variance, each on a lattice turned away from the last."""
    x, y, z = scaled(point, 1 / size_m)
    total = 0.0
    for _ in range(3):
        wobble = 0.2 * total
        x, y, z = 1.5 * x + 1.6 * z + wobble, 2.2 * y + 0.7 * x, 1.5 * z - 1.6 * x + 0.6 * y - wobble
        total += 0.58 * _lattice(cube, x, y, z)
    return total


@compiled
def nearest(world: World, origin: Triple, direction: Triple) -> tuple[int, float, Triple]:
    """The index of the first shape hit (or −1), its distance, and its normal."""
    shapes, bounds, entries, keys, _, cube, _ = world
    x, y, z = np.float32(origin[0]), np.float32(origin[1]), np.float32(origin[2])
    u, v, w = (
        np.float32(1 / (direction[0] + 1e-12)),
        np.float32(1 / (direction[1] + 1e-12)),
        np.float32(1 / (direction[2] + 1e-12)),
    )
    for i in range(len(entries)):
        x0, y0, z0 = (bounds[0, i] - x) * u, (bounds[1, i] - y) * v, (bounds[2, i] - z) * w
        x1, y1, z1 = (bounds[3, i] - x) * u, (bounds[4, i] - y) * v, (bounds[5, i] - z) * w
        enter = max(max(min(x0, x1), min(y0, y1)), max(min(z0, z1), np.float32(1e-6)))
        entries[i] = enter if enter < min(min(max(x0, x1), max(y0, y1)), max(z0, z1)) else FAR
    best, best_m, normal = -1, 1e8, (0.0, 1.0, 0.0)
    while True:
        # Positive floats order as integers do. With the index in the low bits, one vector minimum finds both.
        first = np.int32(_MISS)
        for i in range(len(keys)):
            first = min(first, np.int32(keys[i] & np.int32(-MAX_SHAPES) | np.int32(i)))
        index = int(first) & MAX_SHAPES - 1
        distance_m, shape = float(entries[index]), shapes[index % len(shapes)]
        if distance_m >= best_m:
            return best, best_m, normal
        centre = scaled(along(shape.low, shape.high, 1.0), 0.5)
        half = along(centre, shape.low, -1.0)
        shrink = 1 / half[0], 1 / half[1], 1 / half[2]
        start, step = times(along(origin, centre, -1.0), shrink), times(direction, shrink)
        if not shape.round:
            a, b, c = along(start, step, distance_m)
            gaps = (1 - abs(a)) * half[0], (1 - abs(b)) * half[1], (1 - abs(c)) * half[2]
            gap = min(gaps)
            return index, distance_m, normalised((a * (gaps[0] == gap), b * (gaps[1] == gap), c * (gaps[2] == gap)))
        entries[index] = FAR
        middle = -dot(start, step) / dot(step, step)
        chord = middle**2 - (dot(start, start) - 1) / dot(step, step)
        for side in (-1, 1) if chord > 0 else (0, 0):
            distance_m = middle + side * np.sqrt(abs(chord))
            if side and 1e-3 < distance_m < best_m:
                point = along(origin, direction, distance_m)
                if not shape.holes or _grain(cube, point, 1.5 * shape.grain_m) > 2.6 * (shape.holes - 0.5):
                    best, best_m = index, distance_m
                    normal = normalised(scaled(times(along(start, step, distance_m), shrink), -side))


@compiled
def albedo(world: World, index: int, point: Triple) -> Triple:
    shape, cube = world[0][index], world[5]
    size = shape.block_m
    block = _lattice(cube, point[0] / size[0] + 0.37, point[1] / size[1] + 0.37, point[2] / size[2] + 0.37)
    pattern = shape.block_contrast * block + shape.grain_contrast * _grain(cube, point, shape.grain_m)
    red, green, blue = scaled(shape.colour, np.exp(pattern - (shape.block_contrast**2 + shape.grain_contrast**2) / 2))
    return min(red, MAX_ALBEDO), min(green, MAX_ALBEDO), min(blue, MAX_ALBEDO)


@compiled
def look_up(panorama: np.ndarray, direction: Triple) -> Triple:
    height, width = panorama.shape[:2]
    row = min(int(np.arccos(max(-1.0, min(1.0, direction[1]))) / np.pi * height), height - 1)
    column = int((np.arctan2(direction[0], -direction[2]) / (2 * np.pi) + 0.5) * width) % width
    return scaled(panorama[row, column], 1.0)


@compiled
def _is_glass(shape: Any, point: Triple) -> bool:
    """Whether a point of a window misses its glazing bars."""
    clear = True
    for axis in range(3):
        clear &= shape.facing[axis] != 0 or (point[axis] - shape.low[axis]) % shape.block_m[axis] > 0.05
    return clear


@compiled
def emitted(world: World, surroundings: np.ndarray, index: int, point: Triple, direction: Triple) -> Triple:
    """The radiance that a ray along `direction` finds at a source, or in the distance if `index` is −1."""
    shape = world[0][index]
    if index < 0 or (shape.kind == WINDOW and _is_glass(shape, point)):
        return look_up(surroundings, direction)
    if shape.kind != LAMP:
        return 0.0, 0.0, 0.0
    cosine = 1.0 if shape.round else -dot(direction, shape.facing)
    return scaled(shape.colour, 0.01 + cosine**shape.beam if cosine > 0 else 0.0)


@compiled
def sun_cosine(world: World, point: Triple, normal: Triple) -> float:
    """The sun's irradiance at a point, per unit at normal incidence."""
    towards = scaled(world[6], 1.0)
    cosine = dot(towards, normal)
    if cosine <= 0:
        return 0.0
    index, distance_m, _ = nearest(world, point, towards)
    shape = world[0][index]
    return cosine * (index < 0 or (shape.kind == WINDOW and _is_glass(shape, along(point, towards, distance_m))))


@compiled
def source_irradiance(world: World, surroundings: np.ndarray, point: Triple, normal: Triple) -> Triple:
    """One sample of the irradiance from lamps and windows, resampled from a few candidates by their strength."""
    shapes, sources = world[0], world[4]
    chosen, total, light, towards, reach_m = -1, 0.0, (0.0, 0.0, 0.0), normal, 0.0
    tries, first = min(len(sources), 5), np.random.random()
    for attempt in range(tries):
        index = sources[int((attempt + first) / tries * len(sources))]
        shape = shapes[index]
        size = along(shape.high, shape.low, -1.0)
        spot = along(shape.low, times(size, (np.random.random(), np.random.random(), np.random.random())), 1.0)
        offset = along(spot, point, -1.0)
        direction = normalised(offset)
        cosine = dot(direction, normal)
        if cosine > 0:
            faces = size[1] * size[2], size[0] * size[2], size[0] * size[1]
            area = dot(faces, (abs(direction[0]), abs(direction[1]), abs(direction[2])))
            area = np.pi / 4 * faces[0] if shape.round else area
            radiance = emitted(world, surroundings, index, spot, direction)
            sample = scaled(radiance, cosine * area / (dot(offset, offset) + 0.02 * area))  # finite at contact
            strength = sample[0] + sample[1] + sample[2]
            total += strength
            if np.random.random() * total < strength:
                chosen, light, towards, reach_m = index, scaled(sample, 1 / strength), direction, dot(offset, direction)
    if chosen < 0:
        return light
    index, distance_m, _ = nearest(world, point, towards)
    return scaled(light, total * len(sources) / tries * (index == chosen or distance_m > reach_m))


@compiled
def bounced_irradiance(
    world: World, surroundings: np.ndarray, sunlight: np.ndarray, point: Triple, normal: Triple
) -> Triple:
    """One path's estimate of the irradiance from other surfaces and from the open sky."""
    total, weight = (0.0, 0.0, 0.0), (1.0, 1.0, 1.0)
    while True:
        height, angle = 2 * np.random.random() - 1, 2 * np.pi * np.random.random()
        ring = np.sqrt(1 - height**2)
        direction = normalised(along(normal, (ring * np.cos(angle), height, ring * np.sin(angle)), 0.999))
        index, distance_m, normal = nearest(world, point, direction)
        if index < 0:
            return along(total, times(weight, look_up(surroundings, direction)), np.pi)
        if world[0][index].kind != SOLID or distance_m < 1e-4:
            return total
        point = along(along(point, direction, distance_m), normal, 2e-3)
        weight = times(weight, albedo(world, index, point))
        direct = source_irradiance(world, surroundings, point, normal)
        if sunlight[1] > 0:
            direct = along(direct, sunlight, sun_cosine(world, point, normal))
        total = along(total, times(weight, direct), 1.0)
        survival = min(0.95, 1.5 * max(weight))
        if np.random.random() >= survival:
            return total
        weight = scaled(weight, 1 / survival)
