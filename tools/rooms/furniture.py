"""Furniture and ornaments. Each stands on its site and faces +z; pieces for a wall have their back at z = 0."""

from itertools import product

import numpy as np
from numpy.random import Generator

from tools.rooms.artwork import painting
from tools.rooms.meshes import ball, box, lathe, panel, rod, sheet
from tools.rooms.room import Site
from tools.rooms.textures import BRASS, CHARCOAL, WHITE, Palette, colour, mottled, stripes


def table(site: Site, size: tuple[float, float, float], albedo: np.ndarray) -> None:
    width, height, depth = size
    site.block((width, 0.04, depth), (0, height - 0.04, 0), albedo, 0.01)
    leg = lathe([(0.028, height - 0.04), (0.016, 0)], 12)
    for x, z in product((-1, 1), repeat=2):
        site.add(leg, albedo, (x * (width / 2 - 0.05), 0, z * (depth / 2 - 0.05)))


def chair(site: Site, palette: Palette, cloth: np.ndarray) -> None:
    table(site, (0.42, 0.43, 0.42), palette.timber)
    site.block((0.41, 0.05, 0.41), (0, 0.43, 0), cloth, 0.022)
    for x in np.linspace(-0.17, 0.17, 4):
        site.add(rod(0.012, 0.34), palette.timber, (x, 0.43, -0.19))
    site.block((0.44, 0.12, 0.035), (0, 0.75, -0.19), palette.timber, 0.015)


def sofa(site: Site, rng: Generator, palette: Palette, seats: int, albedo: np.ndarray) -> None:
    cloth, width = mottled(rng, albedo, 0.08), 0.66 * seats
    table(site.at(0, 0, 0.48), (width + 0.2, 0.16, 0.8), palette.timber)
    site.block((width + 0.1, 0.16, 0.84), (0, 0.15, 0.48), cloth, 0.03)
    site.block((width + 0.1, 0.62, 0.18), (0, 0.16, 0.14), cloth, 0.06)
    for side in (-1, 1):
        site.block((0.17, 0.47, 0.88), (side * (width / 2 + 0.08), 0.15, 0.49), cloth, 0.06)
    for x in (np.arange(seats) - (seats - 1) / 2) * 0.66:
        site.block((0.65, 0.16, 0.7), (x, 0.3, 0.59), cloth, 0.055)
        site.add(box((0.64, 0.46, 0.17), 0.075).moved(pitch_deg=-12), cloth, (x, 0.67, 0.29))
        cushion = box((0.38, 0.36, 0.13), 0.06).moved(yaw_deg=rng.uniform(-18, 18), pitch_deg=-24)
        cover = stripes(rng, palette.accents[rng.integers(1, 3)], palette.accents[4])
        site.add(cushion, cover, (x + rng.uniform(-0.1, 0.1), 0.63, 0.46))


def bookcase(site: Site, rng: Generator, palette: Palette, bays: int) -> None:
    bay_m, shelf_m, shelves = 0.72, 0.38, int(rng.integers(4, 6))
    edges = (np.arange(bays + 1) - bays / 2) * bay_m
    for x in edges:
        site.block((0.035, shelves * shelf_m + 0.1, 0.33), (x, 0, 0.185), palette.timber)
    for level in range(shelves + 1):
        site.block((bays * bay_m, 0.03, 0.31), (0, 0.06 + level * shelf_m, 0.18), palette.timber)
    for left, level in product(edges[:-1], range(shelves)):
        shelf = site.at(left + 0.025, 0.09 + level * shelf_m, 0.2)
        filled_m = rng.uniform(0.25, 0.62)
        _book_row(shelf, rng, palette, filled_m)
        if filled_m < 0.44:
            vase(shelf.at(0.57, 0, 0), rng, palette, rng.uniform(0.15, 0.26))


def _book_row(site: Site, rng: Generator, palette: Palette, length_m: float) -> None:
    x = 0.0
    while x < length_m:
        thickness, height, depth = rng.uniform((0.025, 0.19, 0.16), (0.055, 0.31, 0.22))
        cover = np.tile(palette.any(rng), (24, 1, 1))
        cover[rng.integers(3, 6) : rng.integers(6, 10)] = palette.any(rng)
        site.block((thickness, height, depth), (x + thickness / 2, 0, 0), cover)
        x += thickness + 0.002


def book_pile(site: Site, rng: Generator, palette: Palette) -> None:
    for level in range(rng.integers(2, 4)):
        book = site.at(0, 0.03 * level, 0, rng.uniform(-25, 25))
        book.block((0.28 - 0.03 * level, 0.029, 0.2), (0, 0, 0), palette.any(rng))


def sideboard(site: Site, palette: Palette, doors: int, height_m: float) -> None:
    table(site.at(0, 0, 0.24), (0.45 * doors, 0.2, 0.38), CHARCOAL)
    site.block((0.45 * doors + 0.04, height_m - 0.19, 0.42), (0, 0.19, 0.24), palette.timber, 0.008)
    for index in range(doors):
        x = (index - (doors - 1) / 2) * 0.45
        site.block((0.43, height_m - 0.25, 0.02), (x, 0.22, 0.455), palette.accents[(0, 4, 3, 1)[index % 4]])
        site.add(ball(0.016), BRASS, (x + 0.16, height_m - 0.16, 0.48))


def vase(site: Site, rng: Generator, palette: Palette, height_m: float) -> None:
    down = np.linspace(0, 1, 14)
    radius = height_m * (0.2 - 0.1 * np.sin(rng.uniform(4.2, 5.6) * down + 0.6))
    site.add(lathe(np.stack([radius, height_m * (1 - down)], axis=1), 20), palette.any(rng))


def plant(site: Site, rng: Generator, height_m: float) -> None:
    pot_m = 0.27 * height_m
    profile = pot_m * np.array([(0, 0.9), (0.48, 0.9), (0.5, 1), (0.55, 1), (0.55, 0.95), (0.4, 0)])
    site.add(lathe(profile), colour(int(rng.choice([0xB5694A, 0xDDD8CE]))))
    site.add(rod(0.008 * height_m, 0.8 * height_m), colour(0x5A4630))
    along, across = np.meshgrid(np.linspace(0, 1, 8), (-1, 0, 1), indexing="ij")
    breadth = 0.17 * np.sin(np.pi * np.clip(along**1.4, 0.02, 0.98))
    leaf = np.stack([across * breadth, 0.3 * (np.abs(across) * breadth - along**2), along], axis=-1)
    for index, rise in enumerate(np.linspace(0.36, 0.82, 34)):
        blade = sheet(leaf * height_m * rng.uniform(0.2, 0.3))
        blade = blade.moved((0, rise * height_m, 0), 137.5 * index, -rng.uniform(45, 90) * rise)
        site.add(blade, colour(0x4C7F3C) * rng.uniform(0.55, 1.35))


def picture(site: Site, rng: Generator, palette: Palette, width_m: float, height_m: float) -> None:
    """Centred on its site."""
    site.add(box((width_m, height_m, 0.03)), CHARCOAL if rng.random() < 0.6 else palette.timber, (0, 0, 0.02))
    site.add(panel(width_m - 0.05, height_m - 0.05), WHITE, (0, 0, 0.036))
    site.add(panel(width_m - 0.14, height_m - 0.14), painting(rng, palette), (0, 0, 0.037))


def door(site: Site, albedo: np.ndarray) -> None:
    site.block((0.98, 2.1, 0.03), (0, 0, 0.015), WHITE)
    site.block((0.82, 2.01, 0.04), (0, 0.01, 0.02), albedo)
    for x, (base, height) in product((-0.18, 0.18), ((0.18, 0.65), (1.02, 0.85))):
        site.block((0.26, height, 0.04), (x, base, 0.035), albedo * 0.85, 0.012)
    site.add(ball(0.03), BRASS, (0.35, 0.95, 0.08))


def curtain(site: Site, albedo: np.ndarray, width_m: float, height_m: float) -> None:
    y, x = np.meshgrid((height_m, 0.04), np.linspace(-width_m / 2, width_m / 2, 49), indexing="ij")
    site.add(sheet(np.stack([x, y, 0.12 + 0.03 * np.sin(55 * x)], axis=-1)), albedo)
