"""gsplat's projection, tiling and blending, joined with our shading into one differentiable function.

The kernels are called directly, as at these sizes a card spends most of its time waiting for Python.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mono_hdr_gs.compiled.kernels import beside
from mono_hdr_gs.raster.cuda.backend import gsplat_kernels
from mono_hdr_gs.raster.cuda.shading import BLOCK, fill_basis, from_rows, to_rows
from mono_hdr_gs.raster.interface import MAX_TILE_ENTRIES, NEAR, Frame, Gaussians, Influence, Pinhole, Shading

_TILE = 16
_FAR = 1e30
_CHANNELS = (3, 4, 8, 16)  # counts that gsplat is compiled for


class Rows(NamedTuple):
    """The Gaussians as gsplat takes them, or their gradients."""

    means: Tensor  # [N, 3]
    rotations: Tensor  # [N, 4]
    scales: Tensor  # [N, 3]
    opacities: Tensor  # [N, 1]
    colours: Tensor  # [N, one of _CHANNELS]


def draw(gaussians: Gaussians, shading: Shading, camera: Pinhole, background: tuple[float, ...]) -> Frame:
    if not len(gaussians):  # gsplat would divide by their number
        image = beside(gaussians.means, background).repeat(len(gaussians.colours) // 3)[:, None, None]
        image = image.repeat(1, camera.height, camera.width)
        return Frame(image, torch.zeros_like(image[0]), _no_influence)
    tensors = (shading.curve, *gaussians.named().values())
    if not (torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)):
        return Frame(*_Drawing(camera, background, shading.overflow, tensors, traced=False).outputs(), _no_influence)
    drawing = _Drawing(camera, background, shading.overflow, tensors, traced=True)
    image, alpha = _Draw.apply(drawing, *tensors)
    return Frame(image, alpha, lambda: Influence(drawing.influence[0], drawing.influence[1:]))


def colours_seen_from(gaussians: Gaussians, position: NDArray[np.float64]) -> Tensor:
    """`Gaussians.colours_seen_from`, in a few launches."""
    count, terms = len(gaussians), len(gaussians.harmonics) // 3
    if not terms:
        return gaussians.colours
    basis = gaussians.means.new_empty(terms, 1, count)
    fill_basis(_blocks(count), gaussians.means.contiguous(), beside(basis, position), basis, count, terms)
    return (basis * gaussians.harmonics.unflatten(0, (terms, 3))).sum(0) + gaussians.colours


def _no_influence() -> Influence:
    raise RuntimeError("the frame was drawn without gradients")


def _blocks(count: int) -> tuple[int]:
    return (-(-count // BLOCK.value),)


class _Drawing:
    """One frame, with what its gradient needs."""

    influence: Tensor

    def __init__(
        self, camera: Pinhole, background: tuple[float, ...], overflow: float, tensors: tuple[Tensor, ...], traced: bool
    ) -> None:
        gsplat, (curve, *columns) = gsplat_kernels(), (tensor.contiguous() for tensor in tensors)
        channels, count = columns[4].shape
        # One more, black channel with a gradient of 1 at every pixel hands back each Gaussian's summed weight.
        padded = next(size for size in _CHANNELS if size >= channels + traced)
        parts = camera.world_to_camera.ravel(), camera.intrinsics.ravel(), camera.position, background
        constants = beside(curve, np.concatenate((*parts, np.zeros(padded - 3))))
        world_to_camera, intrinsics, position, backdrop = constants.split_with_sizes([16, 9, 3, padded])

        self._columns, self._channels = tuple(columns), channels
        self._shading = position, curve, len(curve), float(overflow), count
        self._layout = len(columns[5]) // 3, channels, padded
        rows, distances = Rows(*(curve.new_empty(count, size) for size in (3, 4, 3, 1, padded))), curve.new_empty(count)
        to_rows(_blocks(count), self._columns, tuple(rows), distances, *self._shading, *self._layout)

        self._shapes = rows.means, None, rows.rotations, rows.scales
        self._lens = world_to_camera.view(1, 4, 4), intrinsics, camera.width, camera.height, camera.blur_px2
        self._radii, centres, depths, self._conics, _ = gsplat.projection_ewa_3dgs_fused_fwd(
            *self._shapes, rows.opacities, *self._lens, NEAR, _FAR, 0.0, False, gsplat.CameraModelType.PINHOLE
        )
        tiles = -(-camera.width // _TILE), -(-camera.height // _TILE)
        order_by = depths if camera.sorts_by_depth else distances
        _, keys, order = gsplat.intersect_tile(
            centres, self._radii, order_by, None, None, 1, _TILE, *tiles, True, False
        )
        if len(order) > MAX_TILE_ENTRIES:
            raise MemoryError(f"{len(order):,} splats in tiles are too many for one image")
        splats = centres, self._conics, rows.colours, rows.opacities, backdrop, None
        self._tiled = *splats, camera.width, camera.height, _TILE, gsplat.intersect_offset(keys, 1, *tiles), order
        self._pixels, self._alpha, self._last = gsplat.rasterize_to_pixels_3dgs_fwd(*self._tiled)

    def outputs(self) -> tuple[Tensor, Tensor]:
        return self._pixels[0].permute(2, 0, 1)[: self._channels], self._alpha.view(self._alpha.shape[1:3])

    def gradients(
        self, by_image: Tensor | None, by_alpha: Tensor | None, wants_curve: bool, wants_harmonics: bool
    ) -> tuple[Tensor | None, ...]:
        """Of the curve, then of the Gaussians."""
        gsplat, (_, curve, knots, _, count) = gsplat_kernels(), self._shading
        # The gradient of the depths, and of alpha if it has none; then the sum for the curve's.
        zeros = curve.new_zeros(max(count, self._alpha.numel(), knots))
        by_pixels = torch.ones_like(self._pixels)
        by_pixels[0, :, :, : self._channels] = 0 if by_image is None else by_image.permute(1, 2, 0)
        pulls, by_centres, by_conics, by_colours, by_opacities = gsplat.rasterize_to_pixels_3dgs_bwd(
            *self._tiled, self._alpha, self._last, by_pixels, zeros if by_alpha is None else by_alpha.contiguous(), True
        )
        projected = gsplat.CameraModelType.PINHOLE, self._radii, self._conics, None
        by_means, _, by_rotations, by_scales, _ = gsplat.projection_ewa_3dgs_fused_bwd(
            *self._shapes, *self._lens, *projected, by_centres, zeros, by_conics, None, False
        )

        by_rows = Rows(by_means, by_rotations, by_scales, by_opacities, by_colours)
        gradients, self.influence = tuple(map(torch.empty_like, self._columns)), curve.new_empty(3, count)
        tensors = self._columns, tuple(by_rows), pulls, gradients, zeros, self.influence
        from_rows(_blocks(count), *tensors, *self._shading, int(wants_curve), int(wants_harmonics), *self._layout)
        return zeros[:knots] if wants_curve else None, *gradients[:-1], gradients[-1] if wants_harmonics else None


class _Draw(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, drawing: _Drawing, *tensors: Tensor) -> tuple[Tensor, Tensor]:
        ctx.set_materialize_grads(False)
        ctx.drawing = drawing
        return drawing.outputs()

    @staticmethod
    def backward(ctx: Any, *by_outputs: Tensor | None) -> tuple[Tensor | None, ...]:
        return None, *ctx.drawing.gradients(*by_outputs, ctx.needs_input_grad[1], ctx.needs_input_grad[-1])
