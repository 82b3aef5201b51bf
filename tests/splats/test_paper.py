import json
import shutil
import signal
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch.nn.functional import linear, softplus

import mono_hdr_gs
from mono_hdr_gs.capture.loading import load_capture
from mono_hdr_gs.compiled.perceptron import perceptron, torch_perceptron
from mono_hdr_gs.raster.field import lookups, volume
from mono_hdr_gs.raster.scenes import draw
from mono_hdr_gs.scene.paper_converters import H2L_SHAPE, L2H_SHAPE, L2H_SIZE, PaperConverters
from mono_hdr_gs.training.paper_fit import PaperFit, start_networks
from mono_hdr_gs.training.recipe import load_recipe
from panorama_hdr import HdrImage, read_hdr, write_hdr
from tests import reference, scenes

SMALL = "field_cells = 48\nfield_rays = 1024\n"


@pytest.fixture(scope="module")
def truth(capture, tmp_path_factory):
    folder = tmp_path_factory.mktemp("truth")
    for view in load_capture(capture, None, print).survey.views:
        radiance = scenes.true_view_cd_m2(view.camera, view.rotation, view.position) / 179
        write_hdr(folder / f"{view.name[:-4]}.exr", HdrImage(radiance.astype(np.float32), True, "perspective"))
    return folder


def train(capture, folder, preset, settings=SMALL, **options):
    (config := folder.with_suffix(".toml")).write_text(settings)
    return mono_hdr_gs.train(capture, folder, holdout=8, preset=preset, config=config, **options)


@pytest.fixture(scope="module", params=["paper", "paper-nerf"])
def supervised(request, capture, truth, tmp_path_factory):
    return train(capture, tmp_path_factory.mktemp("paper") / "run", request.param, steps=900, hdr_truth=truth)


def layers(weights, inputs, values):
    """One network's heads for `values` [N, inputs], by torch's own linear layers."""
    hidden = linear(values, weights[:-1, :inputs], weights[:-1, inputs]).relu()
    return linear(hidden, weights[:-1, inputs + 1 :].T, weights[-1, inputs + 1 :]).T


@pytest.mark.parametrize("seed", range(3))
def test_the_converters_are_the_published_formulas(seed):
    random = torch.Generator().manual_seed(seed)
    weights = PaperConverters.random(seed, False).weights * 2
    weights[:L2H_SIZE].view(L2H_SHAPE)[:, -1, 2:] = torch.tensor([1.0, 1.0, -2.0])  # so that every head matters
    converters, colours = PaperConverters(weights), 3 * torch.rand(3, 500, generator=random)
    for channel, network in enumerate(weights[:L2H_SIZE].view(L2H_SHAPE)):
        x, s, y = layers(network, 1, colours[channel, :, None])
        published = softplus(colours[channel] + x.relu() * s.relu() + y)
        torch.testing.assert_close(converters.unscaled_l2h(colours)[channel], published, rtol=2e-3, atol=0)
        torch.testing.assert_close(
            replace(converters, plain=True).unscaled_l2h(colours)[channel], softplus(y), rtol=2e-3, atol=0
        )
    d, b = layers(weights[L2H_SIZE:].view(H2L_SHAPE), 3, colours.T / 3).chunk(2)
    torch.testing.assert_close(converters.h2l(colours / 3), (d.relu() + b.tanh()).sigmoid())


@pytest.mark.parametrize("pixels", [1, 17, 1500])
def test_the_perceptron_kernels_match_torch(pixels):
    random = torch.Generator().manual_seed(pixels)
    inputs, weights, pulls = (torch.randn(shape, generator=random) for shape in ((3, pixels), H2L_SHAPE, (6, pixels)))
    results = []
    for network in (perceptron, torch_perceptron):
        outputs = network(inputs.requires_grad_(), weights.requires_grad_())
        results.append([outputs, *torch.autograd.grad((outputs * pulls).sum(), [inputs, weights])])
    torch.testing.assert_close(*results, atol=2e-3, rtol=1e-4)


def test_one_drawing_gives_what_two_would(device):
    gaussians, camera = reference.random_scene(2, degree=2)
    gaussians = gaussians.map(lambda tensor: tensor.to(device))
    both = draw(gaussians, lambda colours: torch.cat([colours, 50 * colours**2]), camera).image
    apart = [draw(gaussians, shader, camera).image for shader in (lambda c: c, lambda c: 50 * c**2)]
    assert both.std() > 1
    torch.testing.assert_close(both, torch.cat(apart), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(("preset", "loop_weight"), [("paper", 0.05), ("paper-nerf", 0.01)])
def test_the_loss_has_the_published_weights(preset, loop_weight):
    recipe = replace(load_recipe(scenes.painted_sphere(lambda d: 0.5, 10).survey, preset), peak_weight=0)
    fit = PaperFit(
        start_networks(recipe, torch.device("cpu")), recipe, type("Truth", (), {"read": None, "typical": 1.0})()
    )
    terms, image, photo = iter([1.0, 1e2, 1e5]), torch.rand(6, 9), torch.zeros(4, 9, dtype=torch.uint8)
    loss = fit.loss(fit.converters, image, photo, torch.rand(3, 9), lambda *pair: torch.tensor(next(terms)))
    assert float(loss) == pytest.approx(1 + 0.6 * 1e2 + loop_weight * 1e5)


def test_with_truth_the_hdr_is_right_and_absolute(supervised, truth):
    scores = mono_hdr_gs.evaluate_run(supervised, truth)
    assert (scores.hdr_scale, supervised.calibration) == ("absolute", "file")
    assert scores.ldr_psnr > 24
    assert scores.hdr_psnr_mu > 28
    for normal in ((0, 1, 0), (0, -1, 0)):
        reading, true_lux = (
            mono_hdr_gs.measure_lux(supervised, (0, 0, 0), normal=normal),
            scenes.true_lux((0, 0, 0), normal),
        )
        assert reading.lux == pytest.approx(true_lux, rel=0.2)
        assert reading.lux_low < true_lux < reading.lux_high


def test_the_commands_work_on_either_scene(supervised, command, tmp_path):
    assert command("render", supervised.name, "--views", "test", "--out", tmp_path)[0] == 0
    assert np.median(read_hdr(tmp_path / "008.exr").depth) == pytest.approx(2.5, rel=0.35)
    assert command("panorama", supervised.name, "--width", 64, "--out", tmp_path / "p.exr")[0] == 0
    assert read_hdr(tmp_path / "p.exr").absolute
    status, _, errors = command("export", supervised.name, "--hdr", "--out", tmp_path / "s.ply")
    assert (status, "no Gaussians" in errors) == ((1, True) if hasattr(supervised.scene, "planes") else (0, False))


def test_without_truth_a_run_is_relative_and_gives_no_lux(capture, tmp_path, command):
    run = train(capture, tmp_path / "run", "paper", steps=600)
    assert mono_hdr_gs.evaluate_run(run).ldr_psnr > 26
    assert run.calibration == "relative"
    assert not mono_hdr_gs.render_panorama(run, width=32).absolute
    (tmp_path / "meters.csv").write_text("x,y,z,nx,ny,nz,lux\n0,0,0,0,-1,0,60\n")
    for words in (["lux"], ["calibrate", "--meters", tmp_path / "meters.csv"], ["grid", "--out", tmp_path / "g.csv"]):
        status, _, errors = command(words[0], run.name, *words[1:])
        assert status == 1
        assert "arbitrary" in errors
    assert command("export", run.name, "--out", tmp_path / "s.ply")[0] == 0


@pytest.mark.parametrize("preset", ["paper", pytest.param("paper-nerf", marks=pytest.mark.slow)])
def test_ctrl_c_then_resume_gives_the_uninterrupted_result(capture, truth, tmp_path, preset):
    def interrupt(progress):
        if (progress.stage, progress.done) == ("Training", 50):
            signal.raise_signal(signal.SIGINT)

    options = {"steps": 110, "hdr_truth": truth, "device": "cpu"}
    with pytest.raises(KeyboardInterrupt):
        train(capture, tmp_path / "run", preset, report=interrupt, **options)
    mono_hdr_gs.train(capture, tmp_path / "run", resume=True, device="cpu")
    train(capture, tmp_path / "whole", preset, **options)
    resumed, whole = (load_file(tmp_path / name / "scene.safetensors") for name in ("run", "whole"))
    assert "truth_fit" in whole
    torch.testing.assert_close(resumed, whole, atol=0, rtol=0)


@pytest.mark.slow
def test_a_field_learns_as_well_through_the_operations_that_cuda_uses(capture, tmp_path, monkeypatch):
    options = {"settings": "field_cells = 24\nfield_rays = 256\n", "steps": 120, "device": "cpu"}
    compiled = mono_hdr_gs.evaluate_run(train(capture, tmp_path / "kernels", "paper-nerf", **options)).ldr_psnr
    monkeypatch.setattr(volume, "march", torch.no_grad()(lookups.torch_march))
    monkeypatch.setattr(volume, "field_outputs", lookups.torch_field_outputs)
    plain = mono_hdr_gs.evaluate_run(train(capture, tmp_path / "torch", "paper-nerf", **options)).ldr_psnr
    assert 17 < compiled == pytest.approx(plain, abs=0.3)


def test_training_reads_no_truth_for_held_out_views_and_names_what_it_lacks(capture, truth, tmp_path):
    partial = shutil.copytree(truth, tmp_path / "truth")
    (partial / "008.exr").unlink()
    assert train(capture, tmp_path / "a", "paper", steps=2, hdr_truth=partial).truth_fit
    write_hdr(partial / "003.exr", HdrImage(np.ones((9, 9, 3), np.float32), True, "perspective"))
    with pytest.raises(mono_hdr_gs.InputError, match=r"003\.exr: the picture is 9x9"):
        train(capture, tmp_path / "b", "paper", hdr_truth=partial)
    (partial / "003.exr").unlink()
    with pytest.raises(mono_hdr_gs.InputError, match=r"003\.exr: no such file"):
        train(capture, tmp_path / "b", "paper", hdr_truth=partial)
    with pytest.raises(mono_hdr_gs.InputError, match="for the paper presets"):
        train(capture, tmp_path / "b", "default", hdr_truth=truth)
    assert not (tmp_path / "b").exists()


def test_any_misshapen_tensor_is_refused(supervised, tmp_path):
    folder = shutil.copytree(supervised.name, tmp_path / "run")
    tensors = load_file(folder / "scene.safetensors")
    assert json.loads((folder / "run.json").read_text())["version"] == 3
    for name, tensor in tensors.items():
        for wrong in (tensor[..., :-1], tensor[None], tensor.flatten()[0]) if "gains" not in name else ():
            if name == "pose_corrections" or (wrong.numel() == tensor.numel() and "networks" in name):
                continue
            save_file(tensors | {name: wrong.clone()}, folder / "scene.safetensors", {"step": "900"})
            with pytest.raises(mono_hdr_gs.InputError, match="damaged"):
                mono_hdr_gs.load_run(folder)
