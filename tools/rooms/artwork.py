"""Pictures for the walls. No two are alike, which gives feature matching something to hold."""

import cv2
import numpy as np
from numpy.random import Generator

from tools.rooms.textures import Palette, noise

SIZE = 192


def painting(rng: Generator, palette: Palette) -> np.ndarray:
    style = (_ridges, _shapes, _mosaic, _marbling)[rng.integers(4)]
    return style(rng, palette) * (1 + 0.05 * noise(rng, (SIZE, SIZE), (16, 16), 3))[..., None]


def _blank(palette: Palette) -> np.ndarray:
    return np.tile(palette.accents[4], (SIZE, SIZE, 1))


def _ridges(rng: Generator, palette: Palette) -> np.ndarray:
    canvas = _blank(palette)
    cv2.circle(canvas, (int(rng.integers(40, 150)), 42), 22, palette.accents[2].tolist(), -1)
    for level, index in zip(np.linspace(0.42, 0.88, 5), (1, 2, 0, 1, 3), strict=True):
        skyline = SIZE * (level + 0.06 * noise(rng, (1, SIZE), (1, 5)))
        canvas[np.arange(SIZE)[:, None] > skyline] = palette.accents[index]
    return canvas


def _shapes(rng: Generator, palette: Palette) -> np.ndarray:
    canvas = _blank(palette)
    for radius in np.geomspace(48, 5, 36).astype(int):
        centre, paint = rng.integers(15, SIZE - 15, 2), palette.any(rng).tolist()
        if rng.random() < 0.6:
            cv2.circle(canvas, centre.tolist(), int(radius), paint, int(rng.choice([-1, -1, 3])))
        else:
            cv2.fillPoly(canvas, [(centre + rng.normal(0, radius, (3, 2))).astype(np.int32)], paint)
    return canvas


def _mosaic(rng: Generator, palette: Palette) -> np.ndarray:
    """Squares, each holding a quarter circle."""
    count = int(rng.choice([4, 6]))
    quarter = np.hypot(*np.indices((SIZE // count,) * 2))[..., None] < SIZE // count

    def tile() -> np.ndarray:
        return np.where(np.rot90(quarter, int(rng.integers(4))), palette.any(rng), palette.any(rng))

    return np.vstack([np.hstack([tile() for _ in range(count)]) for _ in range(count)])


def _marbling(rng: Generator, palette: Palette) -> np.ndarray:
    return palette.accents[np.floor(1.6 * noise(rng, (SIZE, SIZE), (4, 4), 3)).astype(int) % 5]
