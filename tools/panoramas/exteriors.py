"""Fields, woods and streets, by day and by lamplight."""

import numpy as np
from numpy.random import Generator

from tools.panoramas.sky import daylight
from tools.panoramas.stage import Finish, Stage, any_finish, finish, log_uniform, tinted

# Linear albedo, its log scatter, the contrast of its texture, and how common it is.
GROUNDS = (
    ((0.062, 0.088, 0.022), 0.3, 0.5, 0.25),  # grass
    ((0.16, 0.125, 0.06), 0.3, 0.45, 0.15),  # dry grass
    ((0.14, 0.1, 0.07), 0.35, 0.35, 0.14),  # soil
    ((0.36, 0.29, 0.21), 0.2, 0.12, 0.07),  # sand
    ((0.1, 0.095, 0.09), 0.3, 0.12, 0.14),  # asphalt
    ((0.19, 0.175, 0.155), 0.3, 0.2, 0.19),  # paving
    ((0.72, 0.74, 0.77), 0.1, 0.08, 0.06),  # snow
)


def exterior(rng: Generator) -> Stage:
    ground = _ground(rng)
    light, night = daylight(rng, ground.albedo), rng.random() < 0.15
    dimming = log_uniform(rng, 0.002, 0.15) if night else 1
    stage = Stage(light.surroundings * dimming, light.towards_sun, light.sunlight * (not night), np.full(2, 2.0), False)
    if not night and rng.random() < 0.08:  # open water, which mirrors the sky
        water = Finish(
            tinted(rng, log_uniform(rng, 0.003, 0.04), -0.2), gloss=rng.uniform(1, 2), mirror=rng.uniform(0, 0.3)
        )
        stage.solid((0, -0.5, 0), (400, 1, 400), water)
        return stage
    stage.solid((0, -0.5, 0), (400, 1, 400), ground)
    for layer in range(rng.integers(0, 4)):  # roads and lawns
        stage.solid(
            _around(rng, 0.5, 12), (log_uniform(rng, 2, 20), 0.02 * (layer + 1), log_uniform(rng, 4, 80)), _ground(rng)
        )
    if night:
        _street_lamps(stage, rng)
    setting = rng.random()
    if setting < 0.35 or (night and setting < 0.7):
        _buildings(stage, rng)
    _trees(
        stage,
        rng,
        *(
            (rng.integers(15, 70), log_uniform(rng, 2.5, 8))
            if setting > 0.8
            else (int(log_uniform(rng, 1, 45)), log_uniform(rng, 8, 70))
        ),
    )
    for _ in range(int(log_uniform(rng, 1, 25))):  # rocks, cars and benches
        extent = log_uniform(rng, 0.3, 2.5) * rng.uniform(0.5, 1.5, 3)
        stage.solid(
            _around(rng, 3, 30), extent, any_finish(rng) if setting < 0.35 else ground, round=rng.random() < 0.6
        )
    return stage


def _around(rng: Generator, near_m: float, far_m: float, height_m: float = 0) -> np.ndarray:
    angle, distance_m = rng.uniform(0, 2 * np.pi), log_uniform(rng, near_m, far_m)
    return np.array([distance_m * np.cos(angle), height_m, distance_m * np.sin(angle)])


def _ground(rng: Generator) -> Finish:
    albedo, scatter, contrast, _ = GROUNDS[rng.choice(len(GROUNDS), p=[ground[-1] for ground in GROUNDS])]
    paved = contrast * rng.uniform(0, 1.5) * (albedo[0] < 1.3 * albedo[2] < 0.5)
    colour = np.array(albedo) * tinted(rng, np.exp(rng.normal(0, scatter)), 0, 0.3 * scatter)
    return Finish(colour, log_uniform(rng, 0.1, 1), paved, log_uniform(rng, 0.1, 1.5), contrast * rng.uniform(0.5, 1.5))


def _buildings(stage: Stage, rng: Generator) -> None:
    near_m, storeys_m = log_uniform(rng, 2.5, 40), log_uniform(rng, 5, 25)
    for _ in range(rng.integers(3, 22)):
        extent = np.array([log_uniform(rng, 6, 30), 2 * storeys_m * rng.uniform(0.5, 1.4), log_uniform(rng, 6, 30)])
        spot = _around(rng, near_m, 2.5 * near_m)
        spot += np.sign(spot) * extent / 2 * (np.abs(spot) == np.abs(spot).max())
        albedo = tinted(rng, log_uniform(rng, 0.12, 0.75), rng.uniform(0, 0.4), 0.07)
        stage.solid(spot, extent, Finish(albedo, rng.uniform(1, 3, 3), rng.uniform(0.1, 0.7), 2, 0.2))
    if rng.random() < 0.1:  # a bridge or a porch
        stage.solid(_around(rng, 1, 6, rng.uniform(3, 6)), (rng.uniform(4, 12), 0.4, 30), finish(rng, albedo, 0.2))


def _trees(stage: Stage, rng: Generator, count: int, near_m: float) -> None:
    leaves = np.array([0.09, 0.13, 0.035]) * tinted(rng, log_uniform(rng, 0.4, 1.7), rng.uniform(-0.1, 0.3), 0.1)
    bark, holes = finish(rng, tinted(rng, log_uniform(rng, 0.06, 0.25), 0.25), 0.3), rng.uniform(0.3, 0.75)
    for _ in range(count):
        spot, height_m = _around(rng, near_m, 4 * near_m), log_uniform(rng, 3, 18)
        crown = Finish(leaves * rng.uniform(0.7, 1.3), grain_m=rng.uniform(0.6, 2), grain_contrast=0.5)
        extent = height_m * np.array([1, 0, 1]) * rng.uniform(0.4, 1) + (0, 0.85 * height_m, 0)
        stage.solid(spot + np.array([0, 0.6 * height_m, 0]), extent, crown, round=True, holes=holes)
        stage.solid(spot, np.array([0.035, 1.4, 0.035]) * height_m, bark)


def _street_lamps(stage: Stage, rng: Generator) -> None:
    flux, near_m, shielded = tinted(rng, 300, rng.uniform(0, 0.7)), log_uniform(rng, 2, 15), rng.random() < 0.5
    for _ in range(rng.integers(2, 16)):
        spot, side_m = _around(rng, near_m, 50, rng.uniform(3, 9)), log_uniform(rng, 0.08, 0.5)
        own = flux * tinted(rng, log_uniform(rng, 0.3, 2), rng.normal(0, 0.1))
        stage.lamp(spot, (side_m, 0.05 if shielded else side_m, side_m), own, (0, -1 * shielded, 0))
