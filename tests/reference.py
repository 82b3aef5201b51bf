"""A slow, plain PyTorch rasteriser in float64. It shares no code with the product and uses gsplat's own formulas."""

import numpy as np
import torch
from gsplat.cuda._torch_impl import _fully_fused_projection, _quat_scale_to_covar_preci, _spherical_harmonics

from mono_hdr_gs.raster.interface import NEAR, Gaussians, Pinhole


def interpolate(table, x):
    position = x * (len(table) - 1)
    knot = position.detach().floor().clamp(0, len(table) - 2).long()
    return table[knot] + (position - knot) * (table[knot + 1] - table[knot])


def blend(centres, conics, colours, opacities, order, width, height, background):
    """The image [H, W, C], alpha, each splat's summed weight and per-pixel centre, and the borderline pixels.

    A pixel is borderline if rounding could put it on the other side of one of the cuts.
    """
    rows, columns = torch.meshgrid(torch.arange(height) + 0.5, torch.arange(width) + 0.5, indexing="ij")
    pixels = torch.stack([columns, rows], -1).to(centres)
    image = torch.zeros(height, width, colours.shape[1]).to(centres)
    light, done = torch.ones(height, width).to(centres), torch.zeros(height, width, dtype=torch.bool)
    weights, per_pixel = torch.zeros(len(centres)).to(centres), {}
    borderline = done.clone()
    for index in order.tolist():
        per_pixel[index] = centres[index].expand(height, width, 2).clone()
        dx, dy = (pixels - per_pixel[index]).unbind(-1)
        a, b, c = conics[index]
        alpha = opacities[index] * torch.exp(-0.5 * (a * dx * dx + c * dy * dy) - b * dx * dy)
        borderline |= ((alpha * 255 - 1).abs() < 3e-4) | ((alpha - 0.999).abs() < 1e-5)
        alpha = torch.where(alpha >= 1 / 255, alpha.clamp(max=0.999), 0)
        borderline |= (light * (1 - alpha) / 1e-4 - 1).abs() < 3e-3
        done = done | (light * (1 - alpha) <= 1e-4)
        alpha = torch.where(done, 0, alpha)
        image = image + (light * alpha)[..., None] * colours[index]
        weights[index] = (light * alpha).sum().detach()
        light = light * (1 - alpha)
    return image + light[..., None] * background, 1 - light, weights, per_pixel, borderline


def rasterise(gaussians, shading, camera, background=(0.0, 0.0, 0.0)):
    g = gaussians.map(lambda tensor: tensor.double().T)
    covariances, _ = _quat_scale_to_covar_preci(g.rotations, g.log_scales.exp(), True, False, triu=False)
    pose, intrinsics = torch.tensor(camera.world_to_camera)[None], torch.tensor(camera.intrinsics)[None]
    size = camera.width, camera.height
    _, centres, depths, conics, _ = _fully_fused_projection(
        g.means, covariances, pose, intrinsics, *size, eps2d=camera.blur_px2, near_plane=NEAR
    )
    offsets = g.means.detach() - torch.tensor(camera.position)
    count = g.harmonics.shape[1] // 3
    coefficients = torch.cat([torch.zeros(len(offsets), 1, 3), g.harmonics.unflatten(1, (count, 3))], 1)
    colours = g.colours + _spherical_harmonics(round((count + 1) ** 0.5) - 1, offsets, coefficients)
    overflow = shading.overflow * (colours.clamp(min=1) ** 3 - 1)
    radiance = interpolate(shading.curve.double(), colours.clamp(0, 1)) + overflow
    order = (depths[0] if camera.sorts_by_depth else offsets.norm(dim=1)).argsort()
    order = order[depths[0, order] >= NEAR]
    opacities = g.opacity_logits[:, 0].sigmoid()
    image, *rest = blend(centres[0], conics[0], radiance, opacities, order, *size, torch.tensor(background))
    return image.permute(2, 0, 1), *rest


def random_scene(seed, count=70, degree=3, width=75, height=43, brightest=1.3):
    """Gaussians in, beside and behind the view of a tilted camera with an off-centre principal point."""
    random = torch.Generator().manual_seed(seed)

    def uniform(rows, low, high):
        return low + (high - low) * torch.rand(rows, count, generator=random)

    rotation = np.linalg.qr(np.random.default_rng(seed).normal(size=(3, 3)))[0]
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = rotation * np.linalg.det(rotation), (0.3, -0.2, 0.5)
    camera = Pinhole(pose, (0.8 * width, 0.9 * width), (0.43 * width, 0.56 * height), width, height, 0.3, seed % 3 == 2)
    in_camera = torch.cat([uniform(2, -1.2, 1.2), uniform(1, -0.3, 3)]).double().numpy()
    means = torch.tensor(pose[:3, :3].T @ (in_camera - pose[:3, 3:])).float()
    colours = torch.where(uniform(1, 0, 1) < 0.15, uniform(3, 1, brightest), uniform(3, -0.05, 1))
    harmonics = uniform(3 * ((degree + 1) ** 2 - 1), -0.1, 0.1)
    return Gaussians(means, uniform(4, -1, 1), uniform(3, -4.5, -0.7), uniform(1, -6, 9), colours, harmonics), camera
