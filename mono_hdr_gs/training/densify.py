"""Dropping the Gaussians that are not wanted, and splitting those that the error pulls at hardest."""

import math
from typing import Any

import torch
from torch import Tensor

from mono_hdr_gs.raster.interface import Gaussians, Influence
from mono_hdr_gs.raster.rotations import rotated_axes
from mono_hdr_gs.training.state import PULL, SIGHTINGS, TrainingState

_MAX_SPLIT_SHARE = 0.3  # in one round
_CHILD_OFFSET, _CHILD_LENGTH = 0.8, 0.6  # in the parent's deviations; 0.8² + 0.6² = 1 keeps the pair's spread
_CHILD_WIDTH, _CHILD_OPACITY = 0.9, 0.8


def record_influence(tally: Tensor, influence: Influence) -> None:
    arrays: tuple[Any, ...] = tally, influence.weight_px, influence.pull
    if tally.device.type == "cpu":  # NumPy, because torch's threads would spin on the cores that the kernels need next
        arrays = tuple(tensor.numpy() for tensor in arrays)
    (peak_weights, pulls, sightings), weights, pull = arrays
    peak_weights[:] = weights.clip(min=peak_weights)
    pulls += (pull * pull).sum(0) ** 0.5
    sightings += weights > 0


def densify(state: TrainingState, wanted: Tensor, count: int) -> None:
    """Keeps the Gaussians in the mask `wanted`, grows towards `count`, and starts a new tally."""
    kept = (wanted | ~wanted.any()).nonzero()[:, 0]  # an empty scene could never grow again
    kept = kept[_locality_keys(state.gaussians.means[:, kept]).argsort(stable=True)]
    urgency = (state.tally[PULL] / state.tally[SIGHTINGS].clamp(min=1))[kept]
    copies = torch.ones_like(kept)
    copies[urgency.topk(max(0, min(count - len(kept), int(_MAX_SPLIT_SHARE * len(kept))))).indices] = 2
    sources, seconds = kept.repeat_interleave(copies), (copies.cumsum(0) - 1)[copies == 2]
    fresh = (copies == 2).repeat_interleave(copies)

    def gathered(tensor: Tensor) -> Tensor:
        return tensor.gather(1, sources.expand(len(tensor), -1))

    state.gaussians = state.gaussians.map(gathered)
    _split(state.gaussians, seconds - 1, seconds)
    state.momentum = state.momentum.map(lambda tensor: gathered(tensor).mul_(~fresh))
    state.variance = state.variance.map(lambda tensor: gathered(tensor).mul_(torch.where(fresh, 0.25, 1)))
    state.tally = state.tally.new_zeros(3, len(sources))


def _split(gaussians: Gaussians, firsts: Tensor, seconds: Tensor) -> None:
    """Moves each pair of copies apart along their longest axis, and shortens them to cover what one did."""
    log_length, longest = gaussians.log_scales[:, firsts].max(0)
    quaternions = torch.nn.functional.normalize(gaussians.rotations[:, firsts], dim=0)
    axes = torch.stack([torch.stack(axis) for axis in rotated_axes(*quaternions)])
    offsets = axes.take_along_dim(longest[None, None], 0)[0] * log_length.exp() * _CHILD_OFFSET
    logits = (gaussians.opacity_logits[:, firsts].sigmoid() * _CHILD_OPACITY).logit(1e-6)
    for children, side in ((firsts, -1), (seconds, 1)):
        gaussians.means[:, children] += side * offsets
        gaussians.log_scales[:, children] += math.log(_CHILD_WIDTH)
        gaussians.log_scales[longest, children] = log_length + math.log(_CHILD_LENGTH)
        gaussians.opacity_logits[:, children] = logits


def _locality_keys(means: Tensor) -> Tensor:
    """Morton codes. Neighbours in memory then enter and leave a view together, so kernels skip whole runs."""
    cells = ((means / (2 + means.square().sum(0).sqrt()) + 1) * 511.5).long()
    for shift, mask in ((16, 0x030000FF), (8, 0x0300F00F), (4, 0x030C30C3), (2, 0x09249249)):
        cells = (cells | cells << shift) & mask
    return cells[0] | cells[1] << 1 | cells[2] << 2
