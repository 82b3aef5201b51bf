"""Everything that training needs in order to carry on."""

from dataclasses import dataclass

import torch
from torch import Tensor

from mono_hdr_gs.raster.interface import Gaussians
from mono_hdr_gs.scene.converters import SHAPE_TERMS
from mono_hdr_gs.training.free_space import GRID

PEAK_WEIGHT, PULL, SIGHTINGS = range(3)


@dataclass
class TrainingState:
    step: int
    gaussians: Gaussians
    momentum: Gaussians
    variance: Gaussians
    tally: Tensor  # [3, N] each Gaussian's influence since the last densification
    response: Tensor  # [3, terms] the converters' parameters, then their two moments; always on the CPU
    vignetting: Tensor  # [3, 1] then its two moments
    balance: Tensor  # [3, views, 3] each photo's log RGB gain beyond its EXIF, then the two moments
    poses: Tensor  # [4, photos, 6] as `PoseFit` keeps them
    nearness: Tensor  # [stereo views, GRID, GRID] for `floating`
    networks: Tensor | None = None  # [3, size] the paper's converters, then their two moments

    @classmethod
    def start(
        cls, gaussians: Gaussians, views: int, nearness: Tensor | None = None, photos: int = 0
    ) -> "TrainingState":
        zeros = gaussians.means.new_zeros
        return cls(
            step=0,
            gaussians=gaussians,
            momentum=gaussians.map(torch.zeros_like),
            variance=gaussians.map(torch.zeros_like),
            tally=zeros(3, len(gaussians)),
            response=torch.zeros(3, SHAPE_TERMS + 1),
            vignetting=zeros(3, 1),
            balance=zeros(3, views, 3),
            poses=zeros(4, photos, 6),
            nearness=zeros(0, GRID, GRID) if nearness is None else nearness,
        )
