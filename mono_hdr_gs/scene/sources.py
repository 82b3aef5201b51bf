"""The light sources whose brightness was inferred, and what meter readings changed."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mono_hdr_gs.raster.interface import Gaussians

NO_SOURCE = -1


@dataclass(frozen=True)
class Sources:
    labels: Tensor  # [N] the source that each Gaussian's overflow belongs to, or `NO_SOURCE`
    covariance: NDArray[np.float64]  # [K, K] of the logs of the sources' overflow

    def __len__(self) -> int:
        return len(self.covariance)


@dataclass(frozen=True)
class Metering:
    log_factors: tuple[float, ...]  # [K] on each source's overflow
    covariance: tuple[tuple[float, ...], ...]  # [K + 1, K + 1] of those logs and, last, the log of the scale


def overflow(colours: Tensor) -> Tensor:
    return colours.clamp(min=1) ** 3 - 1


def colour_per_overflow(colours: Tensor) -> Tensor:
    """The derivative of a colour by the log of its overflow."""
    return overflow(colours) / (3 * colours.clamp(min=1) ** 2)


def with_overflow(colours: Tensor, amounts: Tensor) -> Tensor:
    """The colours, with those that clip given this overflow."""
    return torch.where(colours >= 1, (1 + amounts) ** (1 / 3), colours)


def brightened(gaussians: Gaussians, labels: Tensor, factors: NDArray[np.floating]) -> Gaussians:
    """Multiplies the overflow of each source by its factor."""
    scaled = overflow(gaussians.colours) * gaussians.colours.new_tensor(np.append(factors, 1))[labels]
    colours = torch.where(labels == NO_SOURCE, gaussians.colours, with_overflow(gaussians.colours, scaled))
    before, after = (colour_per_overflow(shade) + 0.1 for shade in (gaussians.colours, colours))
    return replace(
        gaussians,
        colours=colours,
        harmonics=gaussians.harmonics * (after / before).repeat(len(gaussians.harmonics) // 3, 1),
    )
