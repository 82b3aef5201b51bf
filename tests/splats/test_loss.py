import numpy as np
import pytest
import torch
from skimage.metrics import structural_similarity

from mono_hdr_gs.capture.pixels import OUTSIDE
from mono_hdr_gs.compiled.curves import apply_curve
from mono_hdr_gs.scene.converters import lens_falloff
from mono_hdr_gs.training.adam import BETAS, Slot, adam_step, corrected_rate, dense_adam_step
from mono_hdr_gs.training.loss import bounded, photo_loss
from mono_hdr_gs.training.ssim import ssim_map
from tests.scenes import PINHOLE, SRGB

CURVE = SRGB.h2l_curve[::8].contiguous()  # in a finer table, float32 blurs how two knots share a gradient


def torch_photo_loss(radiance, curve, gain, vignetting, camera, photo, ssim_weight):
    exposed = radiance * gain[:, None, None] * lens_falloff(vignetting, camera)
    encoded, target = bounded(apply_curve(curve, exposed), photo)
    return (1 - ssim_weight) * (encoded - target).abs().mean() + ssim_weight * (1 - ssim_map(encoded, target).mean())


@pytest.mark.parametrize("size", [(1, 1), (7, 16), (40, 53), (600, 21)])
def test_loss_and_gradients_match_plain_torch(device, size):
    compare_loss(photo_loss, device, size)


def compare_loss(fused, device, size):
    random = torch.Generator().manual_seed(2)
    radiance = torch.rand(3, *size, generator=random) ** 2
    photo = torch.randint(256, (4, *size), generator=random, dtype=torch.uint8)
    photo[3] %= OUTSIDE + 2
    results = []
    for loss, like in ((fused, radiance.to(device)), (torch_photo_loss, radiance.double())):
        learned = radiance, CURVE, torch.tensor([1.5, 1, 0.7]), torch.tensor(0.8)
        inputs = [tensor.clone().to(like).requires_grad_() for tensor in learned]
        value = loss(*inputs, PINHOLE.pinhole.resized(*size[::-1]), photo.to(like.device), 0.2)
        results.append([value, *torch.autograd.grad(3 * value, inputs)])
    for ours, expected in zip(*results, strict=True):
        torch.testing.assert_close(ours.cpu().double(), expected, rtol=2e-3, atol=2e-4 * expected.abs().max().item())


@pytest.mark.parametrize(("level", "pushed"), [(0.5, -1), (1.5, 0), (1e5, 0)])
def test_a_clipped_pixel_is_a_lower_bound(level, pushed):
    photo = torch.full((4, 12, 12), 255, dtype=torch.uint8)
    photo[3] = 7
    radiance = torch.full((3, 12, 12), level, requires_grad=True)
    photo_loss(radiance, CURVE, torch.ones(3), torch.zeros(()), PINHOLE.pinhole.resized(12, 12), photo, 0.2).backward()
    assert (radiance.grad.sign() == pushed).all()


def test_ssim_matches_scikit_image():
    x = torch.rand(3, 30, 40, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    y = (x + x.roll(1, 2)) / 2
    expected = structural_similarity(
        x.numpy(), y.numpy(), data_range=1, channel_axis=0, gaussian_weights=True, use_sample_covariance=False
    )
    assert ssim_map(x, y)[:, 5:-5, 5:-5].mean() == pytest.approx(expected, abs=1e-9)


def test_adam_matches_torch_where_drawn_and_leaves_the_rest(device):
    compare_adam(adam_step, device, torch.randn(4133, generator=torch.Generator().manual_seed(1)).relu())


def test_dense_adam_matches_torch(device):
    compare_adam(lambda slots, _: dense_adam_step(slots), device, torch.ones(7))


def compare_adam(step, device, weights):
    random = torch.Generator().manual_seed(0)
    start = torch.randn(3, len(weights), generator=random)
    expected = start.clone().requires_grad_()
    optimiser = torch.optim.Adam([expected], 0.01, BETAS, eps=1e-15)
    values, momentum, variance = start.clone().to(device), *torch.zeros(2, *start.shape, device=device)
    for updates in range(1, 6):
        expected.grad = torch.randn(start.shape, generator=random)
        optimiser.step()
        slot = Slot(values, expected.grad.to(device), momentum, variance, corrected_rate(0.01, updates))
        step([slot], weights.to(device))
    np.testing.assert_allclose(values.cpu(), torch.where(weights > 0, expected.detach(), start), atol=1e-5)
