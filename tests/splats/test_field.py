from dataclasses import replace

import numpy as np
import pytest
import torch

from mono_hdr_gs.raster.field import lookups, volume
from mono_hdr_gs.raster.field.interface import COMPONENTS, GROUPS, OUTPUTS, Field, Rays, contracted, expanded
from mono_hdr_gs.raster.interface import NEAR, Pinhole
from mono_hdr_gs.raster.scenes import draw, draw_nearness

CAMERA = Pinhole(np.eye(4), (20.0, 22.0), (7.0, 6.5), 15, 11)


def random_field(seed, cells=9):
    random = torch.Generator().manual_seed(seed)
    shapes = (cells, cells), (cells,), (OUTPUTS,)
    factors = [0.6 * torch.randn(GROUPS, *shape, COMPONENTS, generator=random) for shape in shapes]
    occupancy = (torch.rand(5, 5, 5, generator=random) > 0.3).float()
    return Field(*factors, torch.eye(3, 4) + 0.2 * torch.randn(3, 4, generator=random), occupancy)


def layered(log_density_of_z, cells=201):
    """Density varies along z alone, and the colour is softplus(0) = ln 2 everywhere."""
    field = random_field(0, cells).map(torch.zeros_like)
    field.planes[2, ..., 0], field.mixing[2, 0, 0] = 1, 1
    field.lines[2, :, 0] = log_density_of_z(expanded(torch.linspace(-1, 1, cells).clamp(-0.9999, 0.9999)))
    return replace(field, to_box=torch.eye(3, 4), occupancy=torch.ones(2, 2, 2))


@pytest.mark.parametrize("seed", range(3))
def test_the_kernels_match_torch_in_values_and_gradients(seed):
    field, random = random_field(seed), torch.Generator().manual_seed(seed)
    places, pulls = 2 * torch.rand(3, 700, generator=random) - 1, torch.randn(OUTPUTS, 700, generator=random)
    places[:, :2] = torch.tensor([-1.0, 1.0])
    learned, results = [tensor.requires_grad_() for tensor in (field.planes, field.lines, field.mixing)], []
    for look_up in (lookups.field_outputs, lookups.torch_field_outputs):
        outputs = look_up(field, places)
        results.append([outputs, *torch.autograd.grad((outputs * pulls).sum(), learned)])
    torch.testing.assert_close(*results, atol=2e-4, rtol=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_both_marchers_keep_the_same_samples(seed):
    field, random = random_field(seed), torch.Generator().manual_seed(seed)
    origins, directions = torch.randn(2, 3, 300, generator=random)
    rays = Rays(origins / 2, directions / directions.norm(dim=0), torch.rand(300, generator=random))
    ours, twin = (
        set(zip(*(x.tolist() for x in march(field, rays)), strict=True))
        for march in (lookups.march, lookups.torch_march)
    )
    assert len(twin) > 1000
    assert len(ours ^ twin) < 0.003 * len(twin)  # rounding decides a few borderline ones


def test_a_slab_of_fog_obeys_the_beer_lambert_law(device):
    field = layered(lambda z: torch.where(z < 0.8, np.log(1.5), -20.0)).map(lambda tensor: tensor.to(device))
    frame = draw(field, lambda colours: 3 * colours, CAMERA)
    path = 0.8 / volume.pixel_directions(CAMERA, torch.arange(15 * 11))[2].view(11, 15) - NEAR
    alpha = 1 - (-1.5 * path).exp()
    torch.testing.assert_close(frame.alpha.cpu(), alpha, rtol=0.015, atol=0)
    torch.testing.assert_close(frame.image.cpu(), 3 * np.log(2) * alpha.expand(3, -1, -1), rtol=0.015, atol=0)


@pytest.mark.parametrize("depth", [0.4, 1.5])
def test_a_wall_is_drawn_at_its_distance_inside_the_box_or_beyond(device, depth):
    field = layered(lambda z: torch.where(z > depth, 12.0, -12.0), 801).map(lambda tensor: tensor.to(device))
    frame = draw_nearness(field, CAMERA)
    assert frame.alpha.min() > 0.99
    assert float(frame.alpha[6, 7] / frame.image[0, 6, 7] - 1) == pytest.approx(depth, rel=0.03)


def test_an_empty_field_is_black():
    frame = draw(layered(lambda z: torch.full_like(z, -30.0)), lambda colours: colours, CAMERA)
    assert not frame.image.any()
    assert not frame.alpha.any()


def test_contraction_is_bounded_and_can_be_undone():
    points = torch.tensor(np.random.default_rng(0).standard_cauchy(1000))
    assert contracted(points).abs().max() < 1
    torch.testing.assert_close(expanded(contracted(points)), points)
