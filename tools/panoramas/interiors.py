"""Rooms, corridors, halls and studios, under any mix of daylight and lamps."""

from itertools import product

import numpy as np
from numpy.random import Generator

from tools.panoramas.sky import daylight
from tools.panoramas.stage import WINDOW, Finish, Stage, any_finish, finish, log_uniform, tinted

AXES = np.eye(3)
DOWN = -AXES[1]
WALL_NORMALS = (AXES[0], -AXES[0], AXES[2], -AXES[2])


def interior(rng: Generator) -> Stage:
    hall = rng.random() < 0.35
    width, depth = (log_uniform(rng, *((5, 35) if hall else (3, 10))) for _ in range(2))
    size = np.array([width, log_uniform(rng, *((3, 10) if hall else (2.4, 3.8))), depth])
    outside = daylight(rng, tinted(rng, log_uniform(rng, 0.08, 0.35), 0.1, 0.15))
    stage = Stage(outside.surroundings, outside.towards_sun, outside.sunlight, 0.33 * size[::2], enclosed=True)

    _shell(stage, rng, size, dark=rng.random() < 0.18)
    lit_by_day = rng.random() < 0.75
    window_area_m2 = _windows(stage, rng, size) if lit_by_day else 0
    if not lit_by_day or rng.random() < 0.65:
        flux = 0.3 * max(window_area_m2, 1) * log_uniform(rng, 0.03, 5)
        for _ in range(rng.integers(1, 4)):
            warmth = rng.uniform(-0.05, 0.6 if lit_by_day else 0.4)
            fit = (_ceiling_lamps, _ceiling_lamps, _loose_lamps)[rng.integers(3)]
            fit(stage, rng, size, tinted(rng, flux * log_uniform(rng, 0.2, 1), warmth))
    _clutter(stage, rng, size)
    return stage


def _paint(rng: Generator, white_share: float, dark: bool) -> Finish:
    if rng.random() < (0.1 if dark else white_share):
        return finish(
            rng, tinted(rng, rng.uniform(0.5, 0.85), rng.uniform(-0.01, 0.08), 0.015), log_uniform(rng, 0.01, 0.08)
        )
    level = log_uniform(rng, 0.015, 0.2) if dark or rng.random() < 0.15 else rng.uniform(0.12, 0.55)
    albedo = tinted(rng, level, rng.uniform(0, 0.4) * rng.random() ** 0.5, log_uniform(rng, 0.02, 0.3))
    return finish(rng, albedo, log_uniform(rng, 0.03, 0.35))


def _on_wall(rng: Generator, size: np.ndarray, inward: np.ndarray, height_m: float) -> np.ndarray:
    spot = rng.uniform(-0.47, 0.47, 3) * size * (inward == 0) - inward * size / 2
    return np.array([spot[0], height_m, spot[2]])


def _against(inward: np.ndarray, along_m: float, height_m: float, out_m: float) -> np.ndarray:
    return np.array([out_m, height_m, along_m] if inward[0] else [along_m, height_m, out_m])


def _shell(stage: Stage, rng: Generator, size: np.ndarray, dark: bool) -> None:
    walls, middle = _paint(rng, 0.5, dark), size * AXES[1] / 2
    wood = rng.random() < 0.45
    albedo = tinted(
        rng, log_uniform(rng, 0.045, 0.3 if wood else 0.55), rng.uniform(*((0.25, 0.7) if wood else (0, 0.2)))
    )
    floor = finish(rng, albedo, log_uniform(rng, 0.05, 0.3), rng.random() * (rng.random() < 0.7))
    faces = [(AXES[1], floor), (DOWN, walls if rng.random() < 0.35 else _paint(rng, 0.7, dark))]
    faces += [(inward, walls if rng.random() < 0.8 else _paint(rng, 0.4, dark)) for inward in WALL_NORMALS]
    for inward, surface in faces:
        stage.solid(middle - inward * (size + 1) / 2, np.where(inward, 1, size + 2), surface)
    if rng.random() < 0.4:
        count, beam = int(rng.integers(2, 8)), walls if rng.random() < 0.5 else any_finish(rng)
        for x in ((np.arange(count) + 0.5) / count - 0.5) * size[0]:
            stage.solid((x, size[1], 0), (0.2, 0.12 * size[1], size[2]), beam)
            if size[2] > 9:
                stage.solid((x, size[1] / 2, 0.25 * size[2]), (0.4, size[1], 0.4), beam)


def _windows(stage: Stage, rng: Generator, size: np.ndarray) -> float:
    """Returns their area."""
    area_m2, panes = 0.0, rng.uniform(0.35, 1.5, 3)
    sides = [WALL_NORMALS[index] for index in rng.permutation(4)[: rng.choice(4, p=(0.5, 0.3, 0.15, 0.05)) + 1]]
    for inward in sides + [DOWN] * (rng.random() < 0.12):
        along = AXES[2] if inward[0] else AXES[0]
        count = int(np.clip(size @ along / rng.uniform(2, 6), 1, 6))
        sill, top = rng.uniform(0.02, 0.4) * size[1], rng.uniform(0.7, 0.93) * size[1]
        breadth = size @ along / count * rng.uniform(0.2, 0.8)
        extent = _against(inward, breadth, top - sill, 0.02)
        centre = (sill + top) / 2 * AXES[1] - inward * size / 2
        if inward[1]:
            extent, centre = np.array([breadth, 0.02, size[2] * rng.uniform(0.1, 0.5)]), size[1] * AXES[1]
        curtained, frame = rng.random() < 0.15, any_finish(rng)
        for offset in ((np.arange(count) + 0.5) / count - 0.5) * (size @ along):
            area_m2 += extent.prod() / 0.02
            if curtained:
                stage.lamp(centre + offset * along, extent, tinted(rng, 0.15 * extent.prod() / 0.02), inward)
            else:
                stage.add(centre + offset * along, extent, kind=WINDOW, facing=inward, block_m=panes)
            for side in (-1, 1) if count < 3 and not inward[1] else ():
                stage.solid(
                    centre + (offset + side * breadth / 2) * along, _against(inward, 0.25, top - sill, 0.3), frame
                )
    return area_m2


def _ceiling_lamps(stage: Stage, rng: Generator, size: np.ndarray, flux: np.ndarray) -> None:
    """A grid of panels, tubes, downlights or pendant globes."""
    spacing_m, side_m = rng.uniform(1.8, 5), rng.uniform(0.3, 1)
    counts = np.clip(size[::2] / spacing_m, 1, 5).astype(int)
    bulb_m = log_uniform(rng, 0.05, 0.4)
    extent, facing, beam = (
        ((side_m, 0.02, side_m), DOWN, rng.uniform(0, 1)),
        ((rng.uniform(0.05, 0.25), 0.02, 1.3), DOWN, rng.uniform(0, 1)),
        ((bulb_m**0.5 / 2.5, 0.02, bulb_m**0.5 / 2.5), DOWN, log_uniform(rng, 0.5, 6)),
        ((bulb_m,) * 3, np.zeros(3), 0),
    )[rng.integers(4)]
    working = min(1, rng.uniform(0.4, 1.6))
    hanging = not facing.any() or rng.random() < 0.3
    height_m = max(size[1] * rng.uniform(0.65, 0.9), 2.1) if hanging else size[1] - 0.02
    for x, z in product(*(((np.arange(n) + 0.5) / n - 0.5) * span for n, span in zip(counts, size[::2], strict=True))):
        if rng.random() < working:
            stage.lamp((x + 0.3, height_m, z), extent, flux / counts.prod(), facing, beam)


def _loose_lamps(stage: Stage, rng: Generator, size: np.ndarray, flux: np.ndarray) -> None:
    """Shaded lamps and sconces by the walls, or a studio's soft boxes."""
    count, studio = int(rng.integers(1, 5)), rng.random() < 0.3
    for _ in range(count):
        inward = WALL_NORMALS[rng.integers(4)]
        spot = _on_wall(rng, size, inward, rng.uniform(0.8, 0.85 * size[1])) + inward * rng.uniform(0.2, 0.9)
        if studio:
            spot[::2] *= rng.uniform(0.3, 1)
            along_m, height_m = rng.uniform(0.3, 1.3, 2)
            stage.lamp(spot, _against(inward, along_m, height_m, 0.02), flux / count, inward, rng.uniform(0, 4))
        else:
            stage.lamp(spot, np.full(3, log_uniform(rng, 0.08, 0.45)), flux / count)


def _clutter(stage: Stage, rng: Generator, size: np.ndarray) -> None:
    finishes = [any_finish(rng) for _ in range(rng.integers(4, 14))]
    for _ in range(int(log_uniform(rng, 10, 110))):
        surface, inward, kind = finishes[rng.integers(len(finishes))], WALL_NORMALS[rng.integers(4)], rng.random()
        along_m, height_m = log_uniform(rng, 0.25, 2), log_uniform(rng, 0.3, 2)
        if kind < 0.3:  # pictures, doors and shelves
            extent = _against(inward, along_m, height_m, log_uniform(rng, 0.01, 0.6) * (rng.random() < 0.5) + 0.015)
            stage.solid(_on_wall(rng, size, inward, rng.uniform(0.25, 0.7) * size[1]), extent, surface)
        elif kind < 0.55:
            stage.solid(_on_wall(rng, size, inward, 0), _against(inward, along_m, 1.6 * height_m, 1.2), surface)
        else:  # tables, seats, rugs and plants
            spot = rng.uniform(-0.45, 0.45, 3) * size
            spot[1], thickness_m = ((0.72, 0.06), (0.3, 0.7), (0.3, height_m), (0, 0.03))[rng.integers(4)]
            extent = np.array([along_m, thickness_m, log_uniform(rng, 0.3, 1.5)])
            stage.solid(spot, extent, surface, round=rng.random() < 0.35, holes=0.5 * (rng.random() < 0.4))
