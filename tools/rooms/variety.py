"""Rooms that stray from the usual: darker or paler finishes, lamps off or out of balance, a harder sun."""

from dataclasses import replace

import numpy as np

from tools.rooms.room import Room, Surface, describe_lighting

_LARGE_M2 = 4.0  # walls, floor and ceiling
_OFF_CHANCE = 0.25


def vary(room: Room, seed: int) -> Room:
    """The same furniture, in a room whose finishes and light `seed` redraws."""
    rng = np.random.default_rng([seed, 3])
    finish = rng.uniform(0.45, 1.25)
    repainted = {id(s.albedo): s.albedo for s in room.surfaces if s.mesh.area_m2 > _LARGE_M2}
    repainted = {key: albedo * finish * rng.uniform(0.8, 1.2) for key, albedo in repainted.items()}
    surfaces = [Surface(s.mesh, repainted.get(id(s.albedo), s.albedo)) for s in room.surfaces]

    kinds = sorted({lamp.kind for lamp in room.lamps})
    dimming = {kind: (rng.random() > _OFF_CHANCE) * 3 ** rng.uniform(-1, 1) for kind in kinds}
    dimming[kinds[rng.integers(len(kinds))]] = 1.0
    lamps = [replace(lamp, radiance=lamp.radiance * dimming[lamp.kind]) for lamp in room.lamps if dimming[lamp.kind]]
    sky = rng.uniform(1, 4)
    sun = room.sun and replace(room.sun, irradiance=room.sun.irradiance * sky)
    lighting = describe_lighting(room.lighting.partition(":")[0], lamps)
    return replace(room, surfaces=surfaces, lamps=lamps, outdoors=room.outdoors * sky, sun=sun, lighting=lighting)
