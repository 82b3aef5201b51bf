"""The CPU kernels joined into one differentiable function."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mono_hdr_gs.compiled.kernels import aligned_empty, as_array, run_parallel
from mono_hdr_gs.compiled.lanes import WIDTH
from mono_hdr_gs.raster.cpu.composite import Trace, blend, unblend
from mono_hdr_gs.raster.cpu.layout import TILE, Columns, lens_of
from mono_hdr_gs.raster.cpu.splats import GAUSSIANS_PER_JOB, backpropagate, project
from mono_hdr_gs.raster.cpu.tiles import sort_into_tiles
from mono_hdr_gs.raster.interface import Frame, Gaussians, Influence, Pinhole, Shading


def draw(gaussians: Gaussians, shading: Shading, camera: Pinhole, background: tuple[float, ...]) -> Frame:
    if len(gaussians.colours) > 3:  # the kernels blend three channels at a time
        frames = [draw(replace(gaussians, colours=c), shading, camera, background) for c in gaussians.colours.split(3)]
        return _stacked(frames)
    tensors = (shading.curve, *gaussians.named().values())
    traced = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
    influence = torch.empty(3, len(gaussians) if traced else 0)
    image, alpha = _Draw.apply(camera, background, shading.overflow, traced, influence.numpy(), *tensors)
    return Frame(image, alpha, lambda: Influence(influence[0], influence[1:]))


def _stacked(frames: list[Frame]) -> Frame:
    def influence() -> Influence:
        return Influence(frames[0].influence().weight_px, torch.stack([f.influence().pull for f in frames]).sum(0))

    return Frame(torch.cat([frame.image for frame in frames]), frames[0].alpha, influence)


def _empty(*shape: int) -> Tensor:
    return torch.from_numpy(aligned_empty(*shape))


class _Draw(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> tuple[Tensor, Tensor]:
        camera, background, overflow, traced, ctx.influence, curve, *tensors = inputs
        gaussians, lens = Columns(*map(as_array, tensors)), lens_of(camera)
        count = gaussians.means.shape[1]
        splats, boxes, distances = aligned_empty(count, WIDTH), np.empty((count, 4), np.int16), aligned_empty(count)
        run_parallel(project, gaussians, lens, as_array(curve), float(overflow), splats, boxes, distances)
        tiles = sort_into_tiles(boxes, distances, lens.width, lens.height)

        image, alpha = _empty(3, lens.height, lens.width), _empty(lens.height, lens.width)
        ends = aligned_empty(traced * (len(tiles.starts) - 1), TILE * TILE // WIDTH, 2 * WIDTH)
        trace = Trace(np.zeros(traced * len(tiles.entries), np.int64), ends)
        backdrop = np.array(background, np.float32)
        run_parallel(blend, splats, tiles, backdrop, image.numpy(), alpha.numpy()[None], trace)
        ctx.set_materialize_grads(False)
        ctx.saved = gaussians, lens, splats, tiles, backdrop, trace, len(curve)
        return image, alpha

    @staticmethod
    def backward(ctx: Any, *by_outputs: Tensor | None) -> tuple[Tensor | None, ...]:
        gaussians, lens, splats, tiles, backdrop, trace, knots = ctx.saved
        by_image, by_alpha = by_outputs
        by_image = torch.zeros(3, lens.height, lens.width) if by_image is None else by_image
        by_alpha = torch.empty(0, 0, 0) if by_alpha is None else by_alpha[None]
        slot_sums = aligned_empty(len(tiles.entries), WIDTH)
        run_parallel(unblend, splats, tiles, backdrop, trace, as_array(by_image), as_array(by_alpha), slot_sums)

        wants_curve, wants_harmonics = ctx.needs_input_grad[5], ctx.needs_input_grad[-1]
        by_harmonics = _empty(wants_harmonics * len(gaussians.harmonics), len(splats))
        gradients = [*(_empty(*array.shape) for array in gaussians[:-1]), by_harmonics]
        by_curve = torch.zeros(wants_curve * -(-len(splats) // GAUSSIANS_PER_JOB), knots)
        outputs = Columns(*map(as_array, gradients)), by_curve.numpy(), ctx.influence
        run_parallel(backpropagate, gaussians, lens, splats, tiles.first_slots, slot_sums, *outputs)
        harmonics = by_harmonics if wants_harmonics else None
        return *[None] * 5, by_curve.sum(0) if wants_curve else None, *gradients[:-1], harmonics
