"""Both back ends against the plain reference."""

from dataclasses import replace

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
    image, alpha, weights, per_pixel, borderline = reference.rasterise(plain, Shading(plain_curve), camera, BACKGROUND)
    assert borderline.double().mean() < 0.02
    by_image[:, borderline] = by_alpha[borderline] = 0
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

    assert_close(frame.image.cpu()[:, ~borderline], image[:, ~borderline], 1e-3, "image")
    assert_close(frame.alpha.cpu()[~borderline], alpha[~borderline], 1e-3, "alpha")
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


@pytest.mark.parametrize("seed", range(6))
def test_any_image_size_and_count(device, seed):
    width, height, count = np.random.default_rng(seed).integers(20, 100, 3).tolist()
    compare(rasterise, device, *reference.random_scene(100 + seed, count, 1, width, height))


def test_gradients_match_finite_differences(device):
    gaussians, camera = reference.random_scene(7, count=12, degree=0)
    gaussians = replace(gaussians, opacity_logits=torch.zeros(1, 12), log_scales=gaussians.log_scales / 4 - 0.5)
    gaussians = gaussians.map(lambda t: t.to(device).requires_grad_())
    shading, ramp = Shading(torch.linspace(0, 1, 9).to(device)), torch.linspace(-1, 2, camera.width).to(device)

    def loss(scene):
        return (rasterise(scene, shading, camera).image * ramp).double().sum()

    loss(gaussians).backward()
    for name, tensor in list(gaussians.named().items())[:-1]:
        step = 2e-3 * tensor.grad / tensor.grad.abs().max()
        ahead, behind = (loss(replace(gaussians, **{name: tensor + sign * step})).item() for sign in (1, -1))
        # The cut at alpha = 1/255 moves with the splats, which the gradient leaves out.
        assert (ahead - behind) / 2 == pytest.approx((step * tensor.grad).sum().item(), rel=0.08), name


def test_cpu_results_do_not_depend_on_the_number_of_threads():
    gaussians, camera = reference.random_scene(8, count=9000, width=200, height=150)
    results, threads = [], torch.get_num_threads()
    for count in (1, 5):
        torch.set_num_threads(count)
        scene = gaussians.map(lambda t: t.clone().requires_grad_())
        image = rasterise(scene, Shading(torch.linspace(0, 1, 9)), camera).image
        results.append([image, *torch.autograd.grad(image, list(scene.named().values()), image)])
    torch.set_num_threads(threads)
    assert all(map(torch.equal, *results))


@pytest.mark.parametrize("seed", range(5))
def test_cpu_kernels_survive_absurd_gaussians(seed):
    gaussians, camera = reference.random_scene(seed, count=500)
    random = np.random.default_rng(seed)
    for tensor in gaussians.named().values():
        spoiled = torch.from_numpy(random.random(tensor.shape) < 0.02)
        tensor[spoiled] = torch.tensor(
            random.choice([np.nan, np.inf, -np.inf, 1e30, -1e30, 0], int(spoiled.sum()))
        ).float()
    gaussians = gaussians.map(torch.Tensor.requires_grad_)
    frame = rasterise(gaussians, Shading(torch.linspace(0, 1, 9)), camera)
    frame.alpha.sum().backward()
    assert ((frame.alpha >= 0) & (frame.alpha <= 1)).all()
