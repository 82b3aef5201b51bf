"""Dropping the Gaussians that show in no photo, and splitting those that the error pulls at hardest."""

import math
import os
import torch
from torch import Tensor

from mono_hdr_gs.compiled.kernels import Floats, kernel
from mono_hdr_gs.raster.interface import Gaussians, Influence
from mono_hdr_gs.raster.rotations import rotated_axes
from mono_hdr_gs.training.state import PEAK_WEIGHT, PULL, SIGHTINGS, TrainingState

_MAX_SPLIT_SHARE = 0.3
E=lambda k,d: float(os.environ.get(k,d))

def record_influence(tally: Tensor, influence: Influence) -> None:
    arrays = tally, influence.weight_px, influence.pull
    if tally.device.type == "cpu":  # NumPy, because torch's threads would spin on the cores that the kernels need next
        arrays = tuple(tensor.numpy() for tensor in arrays)
    totals, weights, pull = arrays
    totals[PEAK_WEIGHT] = weights.clip(min=totals[PEAK_WEIGHT])
    totals[PULL] += (pull[0] * pull[0] + pull[1] * pull[1]) ** 0.5
    totals[SIGHTINGS] += weights > 0


@torch.no_grad()
def densify(state: TrainingState, count: int, min_weight_px: float) -> None:
    """Prunes, then grows towards `count`, and starts a new tally."""
    kept = (state.tally[PEAK_WEIGHT] >= min_weight_px).nonzero()[:, 0]
    urgency = (state.tally[PULL] / state.tally[SIGHTINGS].clamp(min=1)**E("SP",1))[kept]
    splits = max(0, min(count - len(kept), int(_MAX_SPLIT_SHARE * len(kept))))
    copies = torch.ones_like(kept)
    copies[urgency.topk(splits).indices] = 2
    order = _locality_keys(state.gaussians.means[:, kept]).argsort(stable=True)
    copies = copies[order]
    sources = kept[order].repeat_interleave(copies)
    seconds = (copies.cumsum(0) - 1)[copies == 2]

    state.gaussians, state.momentum, state.variance = (
        group.map(lambda tensor: tensor.index_select(1, sources))
        for group in (state.gaussians, state.momentum, state.variance)
    )
    _split(state.gaussians, seconds - 1, seconds)
    for tensor in state.momentum.named().values():
        tensor[:, seconds] = tensor[:, seconds - 1] = 0
    for tensor in state.variance.named().values():
        tensor[:, seconds] = tensor[:, seconds - 1] = tensor[:, seconds]*E("VS",0.25)
    if E('OD',1)<1: state.gaussians.opacity_logits.copy_((state.gaussians.opacity_logits.sigmoid()*E('OD',1)).logit(1e-6))
    state.tally = state.tally.new_zeros(3, len(sources))


def _split(gaussians: Gaussians, firsts: Tensor, seconds: Tensor) -> None:
    """Moves each pair of copies apart along their longest axis, and shortens them to cover what one did."""
    log_length, longest = gaussians.log_scales[:, firsts].max(0)
    quaternions = torch.nn.functional.normalize(gaussians.rotations[:, firsts], dim=0)
    axes = torch.stack([torch.stack(axis) for axis in rotated_axes(*quaternions)])
    offsets = axes.take_along_dim(longest[None, None], 0)[0] * log_length.exp() * E("OFF",0.8)
    logits = (gaussians.opacity_logits[:, firsts].sigmoid() * E("SO",0.8)).logit(1e-6)
    for children, side in ((firsts, -1), (seconds, 1)):
        gaussians.means[:, children] += side * offsets
        gaussians.log_scales[:, children] += math.log(E("SS",0.9))
        gaussians.log_scales[longest, children] = log_length + math.log(E("SL",0.6))
        gaussians.opacity_logits[:, children] = logits


def _locality_keys(means: Tensor) -> Tensor:
    """Morton codes. Neighbours in memory then enter and leave a view together, so kernels skip whole runs."""
    cells = ((means / (2 + means.norm(dim=0)) + 1) * 511.5).long()
    for shift, mask in ((16, 0x030000FF), (8, 0x0300F00F), (4, 0x030C30C3), (2, 0x09249249)):
        cells = (cells | cells << shift) & mask
    return cells[0] | cells[1] << 1 | cells[2] << 2
