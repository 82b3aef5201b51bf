"""The CUDA back end's own code. Without a card, Triton interprets our kernels and torch stands in for gsplat's."""

import sys
import types
from dataclasses import replace

import numpy as np
import pytest
import torch
from gsplat.cuda import _torch_impl as plain

from mono_hdr_gs import InputError, load_run
from mono_hdr_gs.compiled.perceptron import torch_perceptron
from mono_hdr_gs.raster import devices
from mono_hdr_gs.raster.cuda import backend
from mono_hdr_gs.raster.interface import Shading
from mono_hdr_gs.training.adam import Slot, adam_step
from mono_hdr_gs.training.uploads import Uploads
from tests import reference
from tests.splats.test_loss import compare_adam, compare_loss
from tests.splats.test_raster import compare

pytest.importorskip("triton")

from mono_hdr_gs.compiled.perceptron_cuda import CudaPerceptron
from mono_hdr_gs.raster.cuda import draw as cuda
from mono_hdr_gs.training.adam_cuda import cuda_adam_step
from mono_hdr_gs.training.loss_cuda import CudaLoss
from tests.pretend_card import pretend_card

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


class PlainGsplat:
    """The kernels that we call, with their arguments in gsplat 1.5.3's order."""

    CameraModelType = types.SimpleNamespace(PINHOLE=0)

    @torch.enable_grad()
    def projection_ewa_3dgs_fused_fwd(self, means, _, quats, scales, opacities, poses, intrinsics, *lens):
        self.shapes = [tensor.clone().requires_grad_() for tensor in (means, quats, scales)]
        covariances, _ = plain._quat_scale_to_covar_preci(*self.shapes[1:], True, False, triu=False)
        radii, *self.projected, _ = plain._fully_fused_projection(
            self.shapes[0], covariances, poses, intrinsics.view(1, 3, 3), *lens[:5]
        )
        return radii, *(tensor.detach() for tensor in self.projected), None

    def projection_ewa_3dgs_fused_bwd(self, *arguments):
        by_centres, _, by_conics = arguments[13:16]
        means, quats, scales = torch.autograd.grad(self.projected[::2], self.shapes, (by_centres, by_conics))
        return means.contiguous(), None, quats.contiguous(), scales.contiguous(), None

    def intersect_tile(self, centres, radii, depths, *tiling):
        drawn = radii[0].all(1).nonzero()[:, 0]
        return None, None, drawn[depths.view(-1)[drawn].argsort()]

    def intersect_offset(self, *tiling):
        return None

    @torch.enable_grad()
    def rasterize_to_pixels_3dgs_fwd(self, centres, conics, colours, opacities, backdrop, _, width, height, *tiling):
        self.splats = [tensor.clone().requires_grad_() for tensor in (centres, conics, colours, opacities)]
        centres, conics, colours, opacities = self.splats
        image, alpha, _, self.per_pixel, _ = reference.blend(
            centres[0], conics[0], colours, opacities[:, 0], tiling[-1], width, height, backdrop
        )
        self.blended = image[None], alpha[None, ..., None]
        return *(tensor.detach().contiguous() for tensor in self.blended), None

    def rasterize_to_pixels_3dgs_bwd(self, *arguments):
        by_pixels, by_alpha, alpha = *arguments[13:15], self.blended[1]
        by_blended = by_pixels, by_alpha.view(-1)[: alpha.numel()].view_as(alpha)
        gradients = torch.autograd.grad(self.blended, [*self.splats, *self.per_pixel.values()], by_blended)
        pulls = torch.zeros_like(self.splats[0])
        pulls[0, list(self.per_pixel)] = torch.stack(gradients[4:]).abs().sum((1, 2))
        return pulls, *gradients[:4]


@pytest.fixture
def gsplat(monkeypatch):
    if DEVICE.type == "cpu":
        monkeypatch.setattr(cuda, "gsplat_kernels", lambda kernels=PlainGsplat(): kernels)  # noqa: B008


@pytest.mark.parametrize(("seed", "degree"), [(0, 0), (2, 2), (3, 3)])
def test_drawing_matches_the_reference(gsplat, seed, degree):
    assert compare(cuda.draw, DEVICE, *reference.random_scene(seed, degree=degree)).std() > 0.05


def test_ldr_and_hdr_colour_share_one_drawing(gsplat):
    gaussians, camera = reference.random_scene(1, degree=0)
    six, results = replace(gaussians, colours=torch.cat([gaussians.colours, 1 - gaussians.colours])), []
    for draw, device in ((cuda.draw, DEVICE), (devices.cpu.draw, "cpu")):
        scene = six.map(lambda tensor, device=device: tensor.clone().to(device).requires_grad_())
        image = draw(scene, Shading(torch.tensor([0.0, 1.0], device=device)), camera, (0, 0, 0)).image
        results.append([image, *torch.autograd.grad(image.square().sum(), [scene.colours, scene.opacity_logits])])
    for ours, expected in zip(*results, strict=True):
        assert (ours.cpu() - expected).norm() < 2e-3 * expected.norm()


def test_an_empty_scene_is_its_background():
    gaussians, camera = reference.random_scene(0, count=0)
    frame = cuda.draw(gaussians.map(lambda t: t.to(DEVICE)), Shading(torch.ones(2).to(DEVICE)), camera, (0.25, 0.5, 1))
    assert frame.image.shape == (3, camera.height, camera.width)
    assert frame.image[:, 5, 7].tolist() == [0.25, 0.5, 1]
    assert not frame.alpha.any()


def test_colours_seen_from_a_point():
    gaussians, position = reference.random_scene(0, count=200)[0], np.array([3.0, 1, -2])
    colours = cuda.colours_seen_from(gaussians.map(lambda tensor: tensor.to(DEVICE)), position)
    torch.testing.assert_close(colours.cpu(), gaussians.colours_seen_from(position))


@pytest.mark.parametrize("size", [(1, 1), (22, 23), (40, 53)])
def test_the_loss(size):
    compare_loss(CudaLoss.apply, DEVICE, size)


def test_adam():
    compare_adam(cuda_adam_step, DEVICE, torch.randn(700, generator=torch.Generator().manual_seed(1)).relu())

    results = []
    for step, device in ((cuda_adam_step, DEVICE), (adam_step, "cpu")):
        random = torch.Generator().manual_seed(0)
        tensors = [(2 * torch.rand(4, rows, 90, generator=random)).to(device) for rows in (1, 3, 24)]
        step([Slot(*each, 0.2, overflows=each.shape[1] == 3) for each in tensors], torch.ones(90, device=device))
        results.append(torch.cat(tensors, 1).cpu())
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("inputs", "weights"), [((3, 150), (129, 10)), ((3, 1, 70), (3, 129, 5))])
def test_the_perceptron(inputs, weights):
    results = []
    for perceptron, like in ((CudaPerceptron.apply, DEVICE), (torch_perceptron, torch.float64)):
        random = torch.Generator().manual_seed(0)
        tensors = [torch.randn(shape, generator=random).to(like).requires_grad_() for shape in (inputs, weights)]
        outputs = perceptron(*tensors)
        results.append([outputs, *torch.autograd.grad(outputs.square().sum(), tensors)])
    for ours, expected in zip(*results, strict=True):
        assert (ours.cpu() - expected).norm() < 1e-5 * expected.norm()


def test_only_the_pictures_that_fit_stay_on_the_card(monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: types.SimpleNamespace(total_memory=2500))
    monkeypatch.setattr(torch.Tensor, "to", lambda tensor, device: tensor)
    reads = []
    picture = Uploads(lambda *place: reads.append(place) or np.full(100, sum(place), np.uint8), torch.device("cuda"))
    asked = [(view, level) for level in (0, 0, 1, 1) for view in range(3)]
    assert [int(picture(*place)[0]) for place in asked] == list(map(sum, asked))
    assert reads == [(view, level) for level in (0, 1) for view in (0, 1, 2, 2)]


@pytest.mark.parametrize(("kernels", "remedy"), [(None, "CUDA 13.0 toolkit"), (object(), "pip install triton")])
def test_a_missing_toolchain_is_reported_before_any_data_is_read(monkeypatch, command, tmp_path, kernels, remedy):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(devices, "gsplat_kernels", backend.gsplat_kernels.__wrapped__)
    monkeypatch.setattr(backend, "find_spec", lambda name: None)
    monkeypatch.setitem(sys.modules, "gsplat.cuda._backend", types.SimpleNamespace(_C=kernels))
    errors = command("train", tmp_path / "no scene", "--out", tmp_path / "run")[2]
    assert remedy in errors
    assert "--device cpu" in errors


def test_asking_for_cuda_with_a_cpu_build_of_torch(monkeypatch):
    monkeypatch.setattr(torch.version, "cuda", None)
    with pytest.raises(InputError, match="built without CUDA"):
        devices.choose_device("cuda")


@pytest.mark.skipif(DEVICE.type == "cuda", reason="the other tests run on the real card")
@pytest.mark.parametrize("preset", ["default", "paper"])
def test_no_command_mixes_devices(capture, tmp_path, command, preset):
    run, settings = tmp_path / "run", tmp_path / "small.toml"
    settings.write_text("gaussians = 2000\nsteps = 30\n")
    commands = [
        ["train", capture, "--out", run, "--holdout", 8, "--preset", preset, "--config", settings],
        ["eval", run],
        ["panorama", run, "--out", tmp_path / "probe.exr"],
        ["export", run, "--hdr", "--out", tmp_path / "scene.ply"],
    ]
    measuring = [["lux", run], ["grid", run, "--points", 4, "--out", tmp_path / "grid"]]
    with pretend_card():
        for words in commands + measuring * (preset == "default"):
            status, _, errors = command(*words, "--device", "cuda")
            assert not status, errors
        assert load_run(run).scene.device.type == "cuda"
