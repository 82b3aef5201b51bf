"""Both back ends against the plain reference."""

import numpy as np
import pytest
import torch

from mono_hdr_gs.raster.devices import rasterise
from mono_hdr_gs.raster.interface import Shading
from tests import reference

BACKGROUND = (0.1, 0.3, 0.2)


def assert_close(ours, expected, tolerance, name):
    """Each value is judged against its own size, so that bright splats cannot hide errors in dim ones."""
    ours, expected = ours.detach().cpu().double(), expected.detach().double()
    typical = expected[expected != 0].abs().median() if expected.any() else 1.0
    assert ((ours - expected).abs() / (expected.abs() + typical)).max() < tolerance, name


def compare(draw, device, gaussians, camera):
    curve = torch.linspace(0, 1, 33) ** 2.2
    random = torch.Generator().manual_seed(0)
    by_image = torch.randn(3, camera.height, camera.width, generator=random)
    by_alpha = torch.randn(camera.height, camera.width, generator=random)

    plain, plain_curve = gaussians.map(lambda t: t.double().requires_grad_()), curve.double().requires_grad_()
    image, alpha, weights, per_pixel = reference.rasterise(plain, Shading(plain_curve), camera, BACKGROUND)
    for centres in per_pixel.values():
        centres.retain_grad()
    ((image * by_image).sum() + (alpha * by_alpha).sum()).backward()
    pull = torch.zeros(2, len(gaussians))
    for index, centres in per_pixel.items():
        pull[:, index] = centres.grad.abs().sum((0, 1))

    ours = gaussians.map(lambda t: t.clone().to(device).requires_grad_())
    our_curve = curve.clone().to(device).requires_grad_()
    frame = draw(ours, Shading(our_curve), camera, BACKGROUND)
    ((frame.image * by_image.to(device)).sum() + (frame.alpha * by_alpha.to(device)).sum()).backward()

    assert_close(frame.image, image, 1e-3, "image")
    assert_close(frame.alpha, alpha, 1e-3, "alpha")
    assert_close(our_curve.grad, plain_curve.grad, 1e-2, "curve")
    for name, tensor in plain.named().items():
        if len(tensor):
            assert_close(ours.named()[name].grad, tensor.grad, 1e-2, name)
    assert_close(frame.influence().weight_px, weights, 1e-2, "weight")
    assert_close(frame.influence().pull, pull, 1e-2, "pull")
    return image


@pytest.mark.parametrize(("seed", "degree"), [(0, 0), (1, 1), (2, 2), (3, 3)])
def test_image_and_every_gradient_match_the_reference(device, seed, degree):
    compare(rasterise, device, *reference.random_scene(seed, degree=degree))


@pytest.mark.parametrize("seed", [4, 5])
def test_radiance_spanning_five_decades(device, seed):
    gaussians, camera = reference.random_scene(seed, brightest=50)
    image = compare(rasterise, device, gaussians, camera)
    assert image.max() / image.min() > 1e5
