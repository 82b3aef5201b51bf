"""Everything that a training step changes, and so everything that resuming needs."""

from dataclasses import dataclass

import torch
from torch import Tensor

from mono_hdr_gs.raster.interface import Gaussians
from mono_hdr_gs.scene.converters import SHAPE_TERMS

PEAK_WEIGHT, PULL, SIGHTINGS = range(3)


@dataclass
class TrainingState:
    step: int
    gaussians: Gaussians
    momentum: Gaussians
    variance: Gaussians
    tally: Tensor  # [3, N] each Gaussian's influence since the last densification
    response: Tensor  # [3, terms] the converters' parameters, then their two moments; always on the CPU

    @classmethod
    def start(cls, gaussians: Gaussians) -> "TrainingState":
        momentum, variance = gaussians.map(torch.zeros_like), gaussians.map(torch.zeros_like)
        tally = torch.zeros(3, len(gaussians), device=gaussians.device)
        return cls(0, gaussians, momentum, variance, tally, torch.zeros(3, SHAPE_TERMS + 1))
