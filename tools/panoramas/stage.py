"""A scene of boxes and ellipsoids, stored as the table that the tracer reads. Lengths are in metres; +y is up."""

from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from panorama_hdr.photometry.luminance import REC709

SOLID, LAMP, WINDOW = range(3)
MAX_SHAPES = 256
SHAPE = np.dtype(
    [
        ("low", "f4", 3),
        ("high", "f4", 3),
        ("kind", "i4"),
        ("round", "i4"),  # the ellipsoid inside the box
        ("holes", "f4"),  # the share of a round surface that is open, for foliage
        ("colour", "f4", 3),  # albedo, or a lamp's radiance
        ("block_m", "f4", 3),  # of tiles, boards, bricks or window panes
        ("block_contrast", "f4"),
        ("grain_m", "f4"),
        ("grain_contrast", "f4"),
        ("gloss", "f4"),  # a factor on Fresnel reflection
        ("mirror", "f4"),  # further reflection at every angle
        ("facing", "f4", 3),  # of a lamp or window; zero if it shines all round
        ("beam", "f4"),  # a lamp's radiance falls as this power of the cosine
    ]
)


@dataclass(frozen=True)
class Finish:
    albedo: np.ndarray
    block_m: ArrayLike = 1.0
    block_contrast: float = 0.0
    grain_m: float = 1.0
    grain_contrast: float = 0.0
    gloss: float = 0.0
    mirror: float = 0.0


@dataclass
class Stage:
    """Shapes under a sky.

    Attributes:
        surroundings: Lat-long radiance [H, 2H, 3] of everything far away, without the sun.
        towards_sun: A unit vector.
        sunlight: The sun's irradiance [3] at normal incidence.
        floor_m: Half the width and depth [2] of the area where a camera may stand.
        enclosed: Whether daylight enters through windows only.
    """

    surroundings: np.ndarray
    towards_sun: np.ndarray
    sunlight: np.ndarray
    floor_m: np.ndarray
    enclosed: bool
    shapes: list[np.ndarray] = field(default_factory=list)

    def add(self, centre: ArrayLike, size: ArrayLike, **fields: ArrayLike) -> None:
        shape, half = np.zeros((), SHAPE), np.asarray(size) / 2
        for name, value in {"low": centre - half, "high": centre + half, "block_m": 1, "grain_m": 1, **fields}.items():
            shape[name] = value
        if len(self.shapes) < MAX_SHAPES:
            self.shapes.append(shape)

    def solid(self, centre: ArrayLike, size: ArrayLike, finish: Finish, **fields: ArrayLike) -> None:
        surface = {name: value for name, value in vars(finish).items() if name != "albedo"}
        self.add(centre, size, colour=finish.albedo, **surface, **fields)

    def lamp(
        self, centre: ArrayLike, size: ArrayLike, flux: np.ndarray, facing: ArrayLike = (0, 0, 0), beam: float = 0
    ) -> None:
        """A globe, or a flat lamp if it is `facing` along an axis, that emits about `flux` [3]."""
        face_areas = np.asarray(size).prod() / np.asarray(size)
        globe = not np.any(facing)
        spread = np.pi**2 * face_areas.mean() if globe else 2 * np.pi / (beam + 2) * face_areas @ np.abs(facing)
        self.add(centre, size, kind=LAMP, round=globe, colour=flux / spread, facing=facing, beam=beam)

    def free_spot(self, rng: Generator) -> np.ndarray:
        """A place for a tripod, clear of every shape if one of a hundred tries is."""
        table = np.stack(self.shapes)
        spots = rng.uniform(
            (-self.floor_m[0], 1.0, -self.floor_m[1]), (self.floor_m[0], 1.8, self.floor_m[1]), (100, 3)
        )
        blocked = ((spots[:, None] > table["low"] - 0.4) & (spots[:, None] < table["high"] + 0.4)).all(axis=2)
        return spots[blocked.sum(axis=1).argmin()]


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def tinted(rng: Generator, level: float, warmth: float = 0, scatter: float = 0.05) -> np.ndarray:
    """A colour of luminance `level`. `warmth` is the log of red over green; blue falls faster than red rises."""
    colour = np.exp(warmth * np.array([1, 0, -1.4]) + rng.normal(0, scatter, 3))
    return level * colour / (colour @ REC709)


def finish(rng: Generator, albedo: np.ndarray, roughness: float, gloss: float = 0) -> Finish:
    """A surface whose pattern has a log contrast of about `roughness`."""
    blocks = np.exp(rng.uniform(np.log(0.08), np.log(1.5), 3))
    block_contrast = roughness * rng.uniform(0, 2) * (rng.random() < 0.6)
    return Finish(albedo, blocks, block_contrast, log_uniform(rng, 0.1, 2), roughness * rng.uniform(0.3, 1.5), gloss)


def any_finish(rng: Generator) -> Finish:
    """Furniture and clutter: white, wood, neutral or dyed."""
    warmth, scatter, low, high = (
        (0.03, 0.03, 0.55, 0.85),
        (0.5, 0.08, 0.04, 0.35),
        (0.05, 0.06, 0.02, 0.5),
        (0.1, 0.6, 0.04, 0.35),
    )[rng.integers(4)]
    albedo = tinted(rng, log_uniform(rng, low, high), warmth * rng.uniform(0.5, 1.5), scatter)
    return finish(rng, albedo, log_uniform(rng, 0.03, 0.7) * (1 - high), rng.random() * (rng.random() < 0.3))
