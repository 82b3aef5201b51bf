"""Turn a seed into a furnished, lit room. Tall things keep to the walls, leaving the middle for the camera."""

from dataclasses import dataclass
from itertools import product
from typing import Literal

import numpy as np
from numpy.random import Generator

from tools.rooms import furniture, lamps, outdoors, textures
from tools.rooms.meshes import box, panel, rod
from tools.rooms.room import Room, Site, describe_lighting
from tools.rooms.textures import CHARCOAL, WHITE, Palette, colour, mottled

Daylight = Literal["sun", "overcast", "dusk"]
SKY_CD_M2: dict[Daylight, tuple[float, float]] = {"sun": (250, 1000), "overcast": (300, 2500), "dusk": (10, 60)}
WINDOW_TOP_M = 2.3


@dataclass(frozen=True)
class _Wall:
    site: Site  # at the middle of its foot, +z into the room
    length_m: float
    height_m: float


def design_room(seed: int, daylight: Daylight | None = None) -> Room:
    """The same seed gives the same furniture and lamps under any daylight."""
    rng, weather = np.random.default_rng(seed).spawn(2)
    width, height, depth = rng.uniform((5.0, 2.6, 5.0), (6.8, 3.1, 6.2)).tolist()
    site, palette = Site(), textures.choose_palette(rng)
    paint = colour(int(rng.choice([0xE4E1DA, 0xE2DACB, 0xD5DCDC, 0xD6DACE]))) * rng.uniform(0.6, 1.05)
    warmth = rng.uniform(0, 0.45)
    front, *others = (
        _Wall(site.at(0, 0, 0, yaw_deg).at(0, 0, -across / 2), along, height)
        for yaw_deg, along, across in ((0, width, depth), (90, depth, width), (180, width, depth), (270, depth, width))
    )

    flooring = textures.floorboards if rng.random() < 0.7 else textures.floor_tiles
    site.add(panel(width, depth).moved(pitch_deg=-90), flooring(rng, width, depth))
    site.at(0, 0, 0.45).block((2.5, 0.012, 1.9), (0, 0, 0), textures.rug(rng, palette))
    _ceiling(site.at(0, height, 0), rng, palette, width, depth, warmth)
    window_area_m2 = _window_wall(front, rng, palette, paint)
    _dining_area(front, rng, palette, warmth)
    for furnish, index in zip((_lounge, _library, _entrance), rng.permutation(3), strict=True):
        furnish(others[index], rng, palette, paint, warmth)
    for wall in (front, *others):
        wall.site.block((wall.length_m, 0.1, 0.02), (0, 0, 0.01), WHITE)
        wall.site.block((wall.length_m, 0.07, 0.05), (0, height - 0.07, 0.025), WHITE)

    drawn = list(SKY_CD_M2)[weather.integers(len(SKY_CD_M2))]
    daylight = daylight or drawn
    sky_cd_m2 = float(np.exp(weather.uniform(*np.log(SKY_CD_M2[daylight]))))
    return Room(
        size_m=(width, height, depth),
        surfaces=site.surfaces,
        lamps=site.lamps,
        outdoors=outdoors.landscape(weather, sky_cd_m2),
        window_area_m2=window_area_m2,
        sun=outdoors.sunshine(weather, sky_cd_m2) if daylight == "sun" else None,
        lighting=describe_lighting(daylight, site.lamps),
    )


def _ceiling(site: Site, rng: Generator, palette: Palette, width_m: float, depth_m: float, warmth: float) -> None:
    site.block((width_m + 0.4, 0.2, depth_m + 0.4), (0, 0, 0), mottled(rng, WHITE * rng.uniform(0.85, 1.05), 0.02))
    if rng.random() < 0.5:
        for z in (-0.12, 0.2, 0.4):
            site.block((width_m, 0.11, 0.12), (0, -0.11, z * depth_m), palette.timber)
    has_panel = rng.random() < 0.75
    if has_panel:
        middle = site.at(rng.uniform(-0.6, 0.6), 0, 0.04 * depth_m)
        lamps.ceiling_panel(middle, rng.uniform(0.45, 0.8), rng.uniform(3000, 7000), warmth / 2)
    if not has_panel or rng.random() < 0.7:
        flux_lm = rng.uniform(500, 1200)
        for x, z in product((-0.3, 0.3), (-0.2, 0.3)):
            lamps.downlight(site.at(x * width_m, 0, z * depth_m), flux_lm, warmth)


def _window_wall(wall: _Wall, rng: Generator, palette: Palette, paint: np.ndarray) -> float:
    """Returns the opening's area."""
    site, plaster = wall.site, mottled(rng, paint, 0.015)
    width, sill = rng.uniform(1.8, 2.9), rng.uniform(0.75, 1.0)
    height, pier = WINDOW_TOP_M - sill, (wall.length_m - width) / 2 + 0.2
    site.block((width, sill, 0.2), (0, 0, -0.1), plaster)
    site.block((width, wall.height_m - WINDOW_TOP_M, 0.2), (0, WINDOW_TOP_M, -0.1), plaster)
    site.block((width + 0.1, 0.035, 0.26), (0, sill - 0.02, -0.06), WHITE)
    for x in np.linspace(-width / 2, width / 2, rng.integers(3, 6)):
        site.block((0.06, height, 0.05), (x, sill, -0.14), WHITE)
    for y in (sill, sill + 0.7 * height, WINDOW_TOP_M - 0.05):
        site.block((width, 0.05, 0.04), (0, y, -0.14), WHITE)

    rail_m, cloth = WINDOW_TOP_M + 0.12, mottled(rng, palette.accents[rng.choice([1, 2, 4])])
    site.add(rod(0.012, width + 1).moved(yaw_deg=90, pitch_deg=90), CHARCOAL, (-width / 2 - 0.5, rail_m, 0.12))
    for side in (-1, 1):
        site.block((pier, wall.height_m, 0.2), (side * (width + pier) / 2, 0, -0.1), plaster)
        furniture.curtain(site.at(side * (width / 2 + 0.2), 0, 0), cloth, 0.46, rail_m)
        beside = site.at(side * (width + wall.length_m + 0.9) / 4, rng.uniform(1.55, 1.75), 0)
        furniture.picture(beside, rng, palette, 0.48, 0.64)
    furniture.plant(site.at(rng.choice([-1, 1]) * (wall.length_m / 2 - 0.55), 0, 0.5), rng, rng.uniform(1.2, 1.6))
    return width * height


def _dining_area(wall: _Wall, rng: Generator, palette: Palette, warmth: float) -> None:
    site, length = wall.site.at(rng.uniform(-0.3, 0.3), 0, 1.05), rng.uniform(1.4, 1.8)
    furniture.table(site, (length, 0.75, 0.82), palette.timber)
    furniture.vase(site.at(0.3, 0.75, 0.05), rng, palette, 0.28)
    furniture.plant(site.at(-0.05, 0.75, -0.1), rng, 0.4)
    furniture.book_pile(site.at(-0.45, 0.75, 0.1), rng, palette)
    cloth = mottled(rng, palette.accents[rng.integers(3)])
    for yaw_deg, x in product((0, 180), (-length / 4, length / 4)):
        furniture.chair(site.at(0, 0, 0, yaw_deg).at(x, 0, -0.48, rng.uniform(-14, 14)), palette, cloth)
    shade = None if rng.random() < 0.5 else palette.accents[rng.integers(4)]
    drop_m, flux_lm = wall.height_m - rng.uniform(1.95, 2.15), rng.uniform(400, 1000)
    for x in np.linspace(-0.3, 0.3, rng.integers(2, 4)) * length:
        lamps.pendant(site.at(x, wall.height_m, 0), drop_m, shade, flux_lm, warmth)


def _plain_wall(wall: _Wall, albedo: np.ndarray) -> None:
    wall.site.add(box((wall.length_m, wall.height_m, 0.2)), albedo, (0, wall.height_m / 2, -0.1))


def _lounge(wall: _Wall, rng: Generator, palette: Palette, paint: np.ndarray, warmth: float) -> None:
    site, bare = wall.site, rng.random() < 0.5
    tinted = mottled(rng, 0.6 * paint + 0.4 * palette.any(rng), 0.02)
    _plain_wall(wall, textures.brickwork(rng, wall.length_m, wall.height_m) if bare else tinted)
    furniture.sofa(site, rng, palette, 3, palette.accents[0])
    furniture.table(site.at(0, 0, 1.45), (1.0, 0.4, 0.52), palette.timber)
    furniture.book_pile(site.at(-0.2, 0.4, 1.45), rng, palette)
    furniture.vase(site.at(0.25, 0.4, 1.45), rng, palette, 0.2)
    for x, size in ((-0.88, (0.55, 0.7)), (0, (0.9, 1.0)), (0.88, (0.55, 0.7))):
        furniture.picture(site.at(x, 1.65, 0), rng, palette, *size)
    lamps.standing_lamp(site.at(1.5, 0, 0.45), 1.6, rng.uniform(300, 800), warmth + 0.3)
    furniture.table(site.at(-1.5, 0, 0.4), (0.42, 0.52, 0.42), palette.timber)
    furniture.plant(site.at(-1.5, 0.52, 0.4), rng, 0.7)


def _library(wall: _Wall, rng: Generator, palette: Palette, paint: np.ndarray, warmth: float) -> None:
    _plain_wall(wall, mottled(rng, paint, 0.015))
    furniture.bookcase(wall.site.at(-0.35, 0, 0), rng, palette, int(rng.integers(2, 4)))
    furniture.sofa(wall.site.at(1.5, 0, 0.2, -18), rng, palette, 1, palette.accents[rng.integers(1, 4)])
    for x, size in ((1.45, (0.8, 0.8)), (-1.95, (0.5, 0.7))):
        furniture.picture(wall.site.at(x, 1.65, 0), rng, palette, *size)


def _entrance(wall: _Wall, rng: Generator, palette: Palette, paint: np.ndarray, warmth: float) -> None:
    _plain_wall(wall, mottled(rng, paint, 0.015))
    furniture.door(wall.site.at(-1.25, 0, 0), palette.accents[rng.choice([0, 3, 4])])
    site, top_m = wall.site.at(0.6, 0, 0), 0.8
    furniture.sideboard(site, palette, 4, top_m)
    furniture.vase(site.at(-0.65, top_m, 0.25), rng, palette, 0.34)
    furniture.book_pile(site.at(-0.15, top_m, 0.25), rng, palette)
    lamps.standing_lamp(site.at(0.65, top_m, 0.28), 0.52, rng.uniform(150, 400), warmth + 0.3)
    for x, y in product((-0.65, 0, 0.65), (1.6, 2.12)):
        furniture.picture(site.at(x, y, 0), rng, palette, rng.uniform(0.42, 0.58), 0.44)
