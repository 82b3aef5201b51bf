"""What a trainer of Gaussians asks of the converters that it trains with."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from torch import Tensor

from mono_hdr_gs.raster.interface import Frame, Gaussians, Pinhole
from mono_hdr_gs.scene.run import AnyConverters
from mono_hdr_gs.training.recipe import Recipe

SLOW_INTERVAL = 4  # the harmonics and the camera change slowly, so they are updated only this often


@dataclass(frozen=True)
class Shot:
    """One step's pose, and the photos taken from it."""

    step: int
    epoch: int
    level: int
    camera: Pinhole
    photos: dict[int, Tensor]  # [4, H, W] codes and flags, by training view
    background: tuple[float, ...]
    ssim_weight: float

    @property
    def is_slow(self) -> bool:
        return self.step % SLOW_INTERVAL == 0


class Objective(Protocol):
    @property
    def converters(self) -> AnyConverters: ...

    def compare(self, gaussians: Gaussians, shot: Shot) -> tuple[Tensor, Frame, dict[str, Tensor]]:
        """The loss, the frame drawn, and the objective's own tensors that need gradients."""

    def update(self, gradients: dict[str, Tensor], shot: Shot, recipe: Recipe) -> None: ...

    def green_codes(self, gaussians: Gaussians, view: int, camera: Pinhole) -> np.ndarray:
        """The green plane [H, W] of the view's photo, as the scene predicts it."""
