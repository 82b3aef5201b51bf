"""Reading the field: compiled kernels on the CPU, and torch on any other device."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from mono_hdr_gs.compiled.kernels import aligned_empty, as_array, run_parallel
from mono_hdr_gs.raster.field import kernels
from mono_hdr_gs.raster.field.interface import (
    GROUPS,
    MAX_LOG_DENSITY,
    MAX_OPTICAL_DEPTH,
    MIN_OPTICAL_DEPTH,
    OUTPUTS,
    Field,
    Rays,
    contracted,
)

_SAMPLES_AT_ONCE = 2**19  # about 0.6 GB


def field_outputs(field: Field, places: Tensor) -> Tensor:
    """[OUTPUTS, S] at contracted `places` [3, S]. Differentiable in the field."""
    if field.device.type == "cpu":
        return _LookUp.apply(field.planes, field.lines, field.mixing, places)
    return torch_field_outputs(field, places)


def torch_field_outputs(field: Field, places: Tensor) -> Tensor:
    along, down, across = (places.roll(-shift, 0).repeat(GROUPS // 3, 1) for shift in range(3))
    on_planes, on_lines = torch.stack([across, down], -1), torch.stack([torch.zeros_like(along), along], -1)
    planes = grid_sample(field.planes.permute(0, 3, 1, 2), on_planes[:, None], align_corners=True)
    lines = grid_sample(field.lines.mT[..., None], on_lines[:, None], align_corners=True)
    return field.mixing.transpose(0, 1).flatten(1) @ (planes * lines).flatten(0, 2)


@torch.no_grad()
def march(field: Field, rays: Rays) -> tuple[Tensor, Tensor]:
    """The ray [S] and step [S] of every sample that matters, in order. The rays are in box coordinates."""
    if field.device.type != "cpu":
        return torch_march(field, rays)
    kept = np.zeros((len(rays.phases), field.steps.shape[1]), bool)
    tensors = field.planes, field.lines, field.mixing, field.occupancy, field.steps
    run_parallel(kernels.march, *map(as_array, (*tensors, rays.origins, rays.directions, rays.phases)), kept)
    ray, step = np.divmod(np.flatnonzero(kept), kept.shape[1])
    return torch.from_numpy(ray), torch.from_numpy(step)


def torch_march(field: Field, rays: Rays) -> tuple[Tensor, Tensor]:
    (starts, lengths), side = field.steps, len(field.occupancy)
    places = contracted(
        rays.origins[..., None] + rays.directions[..., None] * (starts + lengths * rays.phases[:, None])
    )
    x, y, z = ((places + 1) * (0.5 * side)).clamp(0, side - 1).long()
    ray, step = field.occupancy[x, y, z].nonzero(as_tuple=True)
    thickness = torch.zeros_like(places[0])
    logs = [torch_field_outputs(field, part)[0].clone() for part in places[:, ray, step].split(_SAMPLES_AT_ONCE, 1)]
    densities = torch.cat(logs).clamp(max=MAX_LOG_DENSITY).exp()
    thickness[ray, step] = (densities * lengths[step]).clamp(max=MAX_OPTICAL_DEPTH + 1)
    thickness *= thickness > MIN_OPTICAL_DEPTH
    ray, step = ((thickness > 0) & (thickness.cumsum(1) - thickness < MAX_OPTICAL_DEPTH)).nonzero(as_tuple=True)
    return ray, step


class _LookUp(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *tensors: Tensor) -> Tensor:
        ctx.arrays, outputs = list(map(as_array, tensors)), aligned_empty(OUTPUTS, tensors[-1].shape[1])
        run_parallel(kernels.look_up, *ctx.arrays, outputs)
        return torch.from_numpy(outputs)

    @staticmethod
    def backward(ctx: Any, *by_outputs: Tensor) -> tuple[Tensor | None, ...]:
        gradients = [aligned_empty(*array.shape) for array in ctx.arrays[:3]]
        for gradient in gradients:
            gradient.fill(0)
        run_parallel(kernels.spread_gradient, *ctx.arrays, as_array(by_outputs[0]), *gradients)
        return *map(torch.from_numpy, gradients), None
