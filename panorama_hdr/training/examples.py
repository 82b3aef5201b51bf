"""What the hallucinator learns from, and the random changes that each use makes to it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from panorama_hdr.network.cells import Cells, halved, pooled
from panorama_hdr.network.grid import CLIP_WEIGHT, ROWS
from panorama_hdr.photometry.sphere import latlong_directions
from panorama_hdr.training.cameras import random_camera
from panorama_hdr.training.shots import Shot

PATCH = 64  # cells along each side


@dataclass(frozen=True)
class Examples:
    """`cells` and the true cell means [B, 3, H/2, W/2] in units of their clip level, NaN where unknown."""

    cells: Cells
    truth: Tensor

    @staticmethod
    def joined(batch: Sequence["Examples"]) -> "Examples":
        return Examples(Cells.joined([each.cells for each in batch]), torch.cat([each.truth for each in batch]))

    def to(self, device: torch.device) -> "Examples":
        return Examples(self.cells.to(device), self.truth.to(device))


def example_of(shot: Shot, rng: Generator) -> Examples:
    """The shot is linearised by a slightly wrong curve, as it will be in use."""
    error = rng.uniform(0, 0.4)
    curve = shot.camera.curve ** (1 - error) * random_camera(rng).curve ** error
    clip_cd_m2 = shot.mid_grey_cd_m2 * float(curve[-1]) if rng.random() < 0.9 else None
    cells = Cells.of(cv2.LUT(shot.codes, curve / curve[-1]), cv2.LUT(shot.codes, CLIP_WEIGHT), None, clip_cd_m2)
    return Examples(cells, pooled(shot.sensor, ROWS // 2) * float(shot.camera.curve[-1] / curve[-1]))


def turned(example: Examples, rng: Generator) -> Examples:
    """At a random heading, and mirrored half of the time."""
    columns, mirrored = int(rng.integers(ROWS)), rng.random() < 0.5

    def turn(maps: Tensor) -> Tensor:
        return (maps.flip(3) if mirrored else maps).roll(columns * maps.shape[3] // ROWS, 3)

    return Examples(example.cells.mapped(turn), turn(example.truth))


def framed(example: Examples, rng: Generator) -> Examples:
    """Now and then, only as much as a fisheye or a cropped panorama would see."""
    kind, (x, y, z) = rng.random(), _directions()
    if kind > 0.17:
        return example
    if kind < 0.13:
        seen = (-z if kind < 0.1 else y) > np.cos(np.radians(rng.choice([180, 180, rng.uniform(140, 230)]) / 2))
    else:
        half_turn = np.pi if kind < 0.15 else rng.uniform(1, np.pi)
        seen = (y < rng.uniform(0.4, 1.1)) & (y > -rng.uniform(0.4, 1.1)) & (torch.atan2(x, -z).abs() <= half_turn)
    cells = example.cells
    return replace(
        example, cells=replace(cells, linear=cells.linear * seen, clipped=cells.clipped * seen, seen=cells.seen * seen)
    )


def patch_of(example: Examples, rng: Generator) -> Examples:
    """A square around a clipped cell, if there is one."""
    chances = halved(example.cells.clipped[0, 1]).flatten().double().sqrt().numpy() + 1e-6
    row, column = divmod(int(rng.choice(len(chances), p=chances / chances.sum())), ROWS)
    top = int(np.clip(row - rng.integers(4, PATCH // 2 - 4), 0, (ROWS - PATCH) // 2))
    left = column - int(rng.integers(4, PATCH // 2 - 4))

    def cut(maps: Tensor) -> Tensor:
        scale = 2 * maps.shape[2] // ROWS
        return maps[:, :, scale * top : scale * (top + PATCH // 2)].roll(-scale * left, 3)[..., : scale * PATCH // 2]

    return Examples(example.cells.mapped(cut), cut(example.truth))


@cache
def _directions() -> Tensor:
    return torch.from_numpy(latlong_directions(ROWS, 2 * ROWS)).float().permute(2, 0, 1)
