"""The CUDA rasteriser: gsplat's projection, tiling and blending around our shading."""

import gsplat
import numpy as np
import torch
from torch import Tensor

from mono_hdr_gs.raster.interface import MAX_TILE_ENTRIES, NEAR, Frame, Gaussians, Influence, Pinhole, Shading

_TILE = 16


def draw(gaussians: Gaussians, shading: Shading, camera: Pinhole, background: tuple[float, ...]) -> Frame:
    parts = (camera.world_to_camera.ravel(), camera.intrinsics.ravel(), camera.position, background)
    constants = torch.tensor(np.concatenate(parts), dtype=torch.float32).to(gaussians.device)  # one upload
    world_to_camera, intrinsics, position, backdrop = constants.split([16, 9, 3, 3])
    opacities = gaussians.opacity_logits.sigmoid()
    radii, centres, depths, conics, _ = gsplat.fully_fused_projection(
        gaussians.means.T,
        None,
        gaussians.rotations.T,
        gaussians.log_scales.exp().T,
        world_to_camera.view(1, 4, 4),
        intrinsics.view(1, 3, 3),
        camera.width,
        camera.height,
        eps2d=camera.blur_px2,
        near_plane=NEAR,
        opacities=opacities[0].detach(),
    )
    offsets = gaussians.means.detach().T - position
    columns, rows = -(-camera.width // _TILE), -(-camera.height // _TILE)
    distances = depths if camera.sorts_by_depth else offsets.square().sum(1)[None]
    _, keys, order = gsplat.isect_tiles(centres, radii, distances, _TILE, columns, rows)
    if len(order) > MAX_TILE_ENTRIES:
        raise MemoryError(f"{len(order):,} splats in tiles are too many for one image")
    starts = gsplat.isect_offset_encode(keys, 1, columns, rows)

    # One more, black channel with a gradient of 1 at every pixel hands back each Gaussian's summed weight.
    colours = torch.nn.functional.pad(_shade(gaussians, shading, offsets), (0, 1))[None]
    backdrop = torch.nn.functional.pad(backdrop, (0, colours.shape[2] - 3))
    traced = colours.requires_grad or centres.requires_grad or opacities.requires_grad
    pixels, alpha = gsplat.rasterize_to_pixels(
        centres, conics, colours, opacities, camera.width, camera.height, _TILE, starts, order,
        backgrounds=backdrop[None], absgrad=traced,
    )  # fmt: skip
    weights: list[Tensor] = []
    if colours.requires_grad:
        pixels.register_hook(_with_unit_last_channel)
        colours.register_hook(lambda gradient: weights.append(gradient[0, :, -1]))
    image = pixels[0, :, :, :-1].permute(2, 0, 1)
    return Frame(image, alpha[0, :, :, 0], lambda: Influence(weights[-1], centres.absgrad[0].T))


def _with_unit_last_channel(gradient: Tensor | None) -> Tensor | None:
    return None if gradient is None else torch.nn.functional.pad(gradient[..., :-1], (0, 1), value=1.0)


def _shade(gaussians: Gaussians, shading: Shading, offsets: Tensor) -> Tensor:
    colours = gaussians.colours.T
    if count := len(gaussians.harmonics) // 3:
        directional = gaussians.harmonics.T.unflatten(1, (count, 3))
        coefficients = torch.nn.functional.pad(directional, (0, 0, 1, 0))
        # A Gaussian at the camera itself is never drawn, but a zero direction would give it NaN gradients.
        directions = torch.where(offsets.any(1, keepdim=True), offsets, 1.0)
        colours = colours + gsplat.spherical_harmonics(round((count + 1) ** 0.5) - 1, directions, coefficients)
    return shading(colours)
