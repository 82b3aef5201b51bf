import zlib

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from panorama_hdr import InputError
from panorama_hdr.network.cells import Cells, hemisphere_integrals
from panorama_hdr.network.hallucinator import RingConv
from panorama_hdr.network.inference import estimate_response, infer_light, linearise
from panorama_hdr.photometry.resampling import resize_latlong
from panorama_hdr.quality import ColorVideoVdp, pu21_psnr
from panorama_hdr.training import losses
from panorama_hdr.training.cameras import random_camera
from panorama_hdr.training.perceptual import Perceptual
from tests.panorama.photos import room, sphere, upward_lux

SENSOR = (room(sphere(256)) / 350).astype(np.float32)
LINEAR, CLIPPED = np.minimum(SENSOR, 1), (SENSOR >= 1).astype(np.float32)


def test_the_differentiable_integral_obeys_lamberts_law():
    sky = torch.ones(1, 1, 64, 128, requires_grad=True)
    lux = hemisphere_integrals(sky, losses.NORMALS)
    np.testing.assert_allclose(lux.detach(), np.pi, rtol=1e-4)
    lux[0, 0].backward()
    polar = (np.arange(64) + 0.5) / 64 * np.pi
    np.testing.assert_allclose(
        sky.grad[0, 0, :, 5], np.maximum(np.cos(polar), 0) * np.sin(polar) * (np.pi / 64) ** 2, atol=1e-6
    )
    picture = torch.from_numpy(SENSOR).permute(2, 0, 1)[None]
    assert float(losses.log_illuminance(picture)[0, 0].exp()) == pytest.approx(upward_lux(SENSOR), rel=1e-4)


def test_the_ring_convolution_is_a_circular_one_with_true_gradients():
    layer, x = RingConv(2, 3).double(), torch.randn(1, 2, 4, 6, dtype=torch.double, requires_grad=True)
    torch.testing.assert_close(layer(x.roll(1, 3)), layer(x).roll(1, 3))
    assert torch.autograd.gradcheck(layer, x)


def test_the_exposure_embedding_is_continuous_and_used(network):
    def excess(clip_cd_m2):
        with torch.no_grad():
            return float(network.hallucinator(Cells.of(LINEAR, CLIPPED, None, clip_cd_m2)).excess.sum())

    assert excess(350) == pytest.approx(excess(353), rel=0.01)
    assert excess(350) != pytest.approx(excess(350_000), rel=1e-3)
    assert excess(1e12) == excess(1e14) and np.isfinite(excess(None))


def test_spreading_keeps_the_light_that_the_network_inferred(network):
    inference = infer_light(network, LINEAR, CLIPPED, None, 350)
    cells = inference.highlights.excess[0].permute(1, 2, 0).numpy()
    assert upward_lux(inference.excess * CLIPPED) == pytest.approx(upward_lux(cells), rel=0.02)


def test_dequantising_smooths_the_bands_of_a_ramp_and_keeps_its_level(network):
    ramp = np.broadcast_to(np.linspace(100, 130, 128)[:, None], (32, 128, 3))
    codes = np.rint(ramp).astype(np.uint8)
    error = (linearise(network, codes, np.arange(256, dtype=np.float32), wraps=False) - ramp)[:, 8:-8]
    assert error.std() < 0.8 * (codes - ramp).std() and abs(error.mean()) < 0.03


@pytest.mark.parametrize("seed", range(6))
def test_simulated_cameras_invert_and_estimated_curves_rise(network, seed):
    camera = random_camera(rng := np.random.default_rng(seed))
    grey = np.broadcast_to(np.float32(0.1), (32, 32, 3))
    assert camera.curve[camera.photograph(grey, rng)].mean() / camera.curve[-1] == pytest.approx(0.1, rel=0.03)
    curve = estimate_response(network, [camera.photograph(SENSOR, rng)])
    assert (np.diff(curve) > 0).all() and curve[118] == pytest.approx(1) and 3 < curve[-1] < 15


@pytest.mark.parametrize("width", [50, 64, 333])
def test_enlarging_a_panorama_leaves_no_seam(width):
    wave = np.sin((np.arange(32) + 0.5) / 32 * 2 * np.pi, dtype=np.float32)
    enlarged = resize_latlong(np.tile(wave, (16, 1)), 40, width)
    np.testing.assert_allclose(enlarged[7], np.sin((np.arange(width) + 0.5) / width * 2 * np.pi), atol=0.01)


def test_the_perceptual_loss_reads_vgg16s_layout(tmp_path):
    torch.manual_seed(0)
    tensors = {f"features.{index}.weight": torch.randn(3, 3, 3, 3) for index in (0, 2, 5, 7, 10, 12, 14)}
    save_file(tensors, tmp_path / "half.safetensors")
    save_file(
        tensors | {name.replace("weight", "bias"): torch.ones(3) for name in tensors}, tmp_path / "vgg.safetensors"
    )
    loss, truth = Perceptual(tmp_path / "vgg.safetensors"), 5 * torch.rand(1, 3, 32, 32)
    assert 0 == loss(truth, truth) < loss(1.1 * truth, truth) < loss(truth.clamp(max=1), truth)
    with pytest.raises(InputError, match="not VGG-16"):
        Perceptual(tmp_path / "half.safetensors")


def test_pu21_psnr_of_a_known_error():
    grey = np.ones((8, 16, 3))  # shown at 50 cd/m², where the published encoding gives 212.8; at 100 it gives 256.4
    assert pu21_psnr(2 * grey, grey) == pytest.approx(20 * np.log10(256 / (256.4 - 212.8)), abs=0.05)
    assert pu21_psnr(200 * grey, 100 * grey) == pytest.approx(pu21_psnr(2 * grey, grey))


def test_colorvideovdp_sees_clipping():
    pytest.importorskip("pycvvdp")
    metric = ColorVideoVdp()
    assert metric(SENSOR, SENSOR) == pytest.approx(10) and metric(LINEAR, SENSOR) < 9.5


def test_weights_of_format_1_still_fit_the_network(network):
    """If this fails, the layout changed: raise the format's version, and migrate what users have saved."""
    layout = sorted((name, *tensor.shape) for name, tensor in network.state_dict().items())
    assert zlib.crc32(repr(layout).encode()) == 1653063988
