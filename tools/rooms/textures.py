"""Procedural albedo maps: linear RGB, shaped (height, width, 3)."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from panorama_hdr.camera.response import srgb_to_linear

TEXELS_PER_M = 160


def colour(code: int) -> np.ndarray:
    """Linear RGB for an sRGB code such as 0xC8553D."""
    return srgb_to_linear(np.array(list(code.to_bytes(3))) / 255)


WHITE, CHARCOAL, BRASS = colour(0xE6E4DF), colour(0x38383C), colour(0xB8914E)
ACCENTS = (
    (0x2F6F73, 0xD9A441, 0xC4573B, 0x27405C, 0xE3D5BA),
    (0x3D5A80, 0xE07A50, 0x98B9CE, 0x343C4C, 0xE4DED0),
    (0x62794F, 0xC98A4B, 0x9C4A36, 0x34452F, 0xE2D9B8),
    (0x9A4444, 0xD6A77A, 0x5C7C8A, 0x4A3040, 0xE2D3C6),
    (0x7C8088, 0xD8B23C, 0x4F8A80, 0x33363D, 0xDEDCD6),
)


@dataclass(frozen=True)
class Palette:
    accents: np.ndarray  # (5, 3): the main colour, two contrasts, a dark and a light
    timber: np.ndarray  # a texture

    def any(self, rng: Generator) -> np.ndarray:
        return rng.choice(self.accents) * rng.uniform(0.75, 1.1)


def choose_palette(rng: Generator) -> Palette:
    accents = np.array([colour(code) for code in ACCENTS[rng.integers(len(ACCENTS))]])
    return Palette(accents, _timber_colour(rng) * 0.8 * _grain(rng, (192, 256))[..., None])


def noise(rng: Generator, shape: tuple[int, int], cells: tuple[int, int], octaves: int = 4) -> np.ndarray:
    """Smooth noise of about unit variance, whose coarsest octave has `cells` rows and columns."""
    total = np.zeros(shape)
    for octave in range(octaves):
        coarse = rng.standard_normal((cells[0] << octave, cells[1] << octave))
        total += 0.6**octave * cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)
    return total


def mottled(rng: Generator, albedo: np.ndarray, contrast: float = 0.05) -> np.ndarray:
    """Plaster or cloth."""
    return albedo * (1 + contrast * noise(rng, (128, 128), (12, 12)))[..., None]


def stripes(rng: Generator, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    bands = np.sin(np.linspace(0, rng.uniform(20, 50), 128)) > rng.uniform(0, 0.7)
    return mottled(rng, np.where(bands[None, :, None], second, first))


def floorboards(rng: Generator, width_m: float, depth_m: float) -> np.ndarray:
    shape = _texels(width_m, depth_m)
    courses = _courses(rng, shape, (rng.uniform(0.9, 1.5), rng.uniform(0.12, 0.19)), rng.uniform(0.3, 0.45))
    return _timber_colour(rng) * (courses.shade * _grain(rng, shape) * np.where(courses.joint, 0.4, 1))[..., None]


def floor_tiles(rng: Generator, width_m: float, depth_m: float) -> np.ndarray:
    shape, side_m = _texels(width_m, depth_m), rng.uniform(0.3, 0.6)
    courses = _courses(rng, shape, (side_m, side_m), 0)
    stone = colour(int(rng.choice([0xB9AE9C, 0x8E9092, 0xB07A58]))) * courses.shade[..., None] ** 0.5
    return stone * (np.exp(0.1 * noise(rng, shape, (100, 100), 3)) * np.where(courses.joint, 0.35, 1))[..., None]


def brickwork(rng: Generator, width_m: float, height_m: float) -> np.ndarray:
    shape = _texels(width_m, height_m)
    courses = _courses(rng, shape, (0.24, 0.085), 0.5)
    clay = colour(int(rng.choice([0xA8664C, 0xB98A68]))) * courses.shade[..., None] ** np.array([1.3, 1.6, 1.6])
    return np.where(courses.joint[..., None], WHITE * 0.7, clay) * np.exp(0.1 * noise(rng, shape, (30, 50)))[..., None]


def rug(rng: Generator, palette: Palette) -> np.ndarray:
    """Concentric diamonds inside a banded border."""
    y, x = np.mgrid[0:1:320j, 0:1:400j]
    repeats, threads = rng.integers(2, 5), rng.permutation(palette.accents)
    diamonds = np.abs(x * (repeats + 1) % 1 - 0.5) + np.abs(y * repeats % 1 - 0.5)
    edge = 0.5 - np.maximum(np.abs(x - 0.5), np.abs(y - 0.5))
    index = np.where(edge < 0.09, edge / 0.03, diamonds * rng.integers(6, 10)).astype(int) % len(threads)
    faded = 0.8 * threads[index] + 0.1 * palette.accents[4]
    return faded * np.exp(0.14 * noise(rng, (320, 400), (40, 50), 3))[..., None]


@dataclass(frozen=True)
class _Courses:
    shade: np.ndarray  # one random brightness per block
    joint: np.ndarray


def _courses(rng: Generator, shape: tuple[int, int], block_m: tuple[float, float], stagger: float) -> _Courses:
    y, x = np.indices(shape) / TEXELS_PER_M
    row, down_m = np.divmod(y, block_m[1])
    column, along_m = np.divmod(x + row * stagger * block_m[0], block_m[0])
    shades = rng.uniform(0.72, 1.22, (int(row.max()) + 1, int(column.max()) + 1))
    return _Courses(shades[row.astype(int), column.astype(int)], np.minimum(down_m, along_m) < 1.3 / TEXELS_PER_M)


def _texels(width_m: float, height_m: float) -> tuple[int, int]:
    return round(height_m * TEXELS_PER_M), round(width_m * TEXELS_PER_M)


def _timber_colour(rng: Generator) -> np.ndarray:
    return colour(int(rng.choice([0xB98F62, 0xC7A67E, 0x9A6E4A, 0x84654E])))


def _grain(rng: Generator, shape: tuple[int, int]) -> np.ndarray:
    return np.exp(0.12 * noise(rng, shape, (shape[0] // 8, shape[1] // 70), 3))
