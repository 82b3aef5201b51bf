"""Drawing numbers in place of colours, and asking how much each Gaussian adds to a picture."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from mono_hdr_gs.compiled.kernels import beside
from mono_hdr_gs.raster.devices import rasterise
from mono_hdr_gs.raster.interface import Frame, Gaussians, Pinhole, Shading


def draw_values(gaussians: Gaussians, values: Tensor, camera: Pinhole) -> Frame:
    """Blends `values` [3·k, N], which lie in 0..1, as they are."""
    painted = replace(gaussians, colours=values, harmonics=gaussians.harmonics[:0])
    return rasterise(painted, Shading(beside(values, [0, 1])), camera)


def nearness_along(gaussians: Gaussians, camera: Pinhole) -> Tensor:
    """1 / (1 + depth) [N]. Unlike depth itself, its blend is not swamped by a trace of sky."""
    axis = beside(gaussians.means, camera.world_to_camera[2])
    return 1 / (1 + (axis[:3] @ gaussians.means + axis[3]).clamp(min=0))


@torch.enable_grad()
def blend_weights(gaussians: Gaussians, measure: Callable[[Callable[[Pinhole], Frame]], Tensor]) -> Tensor:
    """Each Gaussian's weight [3, N] in each channel of a linear `measure` of the frames that it draws."""
    values = torch.full_like(gaussians.colours, 0.5, requires_grad=True)
    return torch.autograd.grad(measure(lambda camera: draw_values(gaussians, values, camera)), values)[0]
