import json
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from PIL import Image

import mono_hdr_gs
from mono_hdr_gs.capture.cameras import Camera
from mono_hdr_gs.scene import storage
from mono_hdr_gs.scene.converters import Converters
from mono_hdr_gs.scene.manifest import FORMAT_VERSION
from mono_hdr_gs.training.first_response import response_parameters
from mono_hdr_gs.training.sky import sky_mask
from mono_hdr_gs.training.trainer import Trainer
from panorama_hdr.camera.response import srgb_to_linear
from tests import scenes


def stops_from_truth(run, view):
    truth = scenes.true_view_cd_m2(view.camera, view.rotation, view.position)
    return np.log2(179 * mono_hdr_gs.render_view(run, view).hdr.radiance / truth + 1e-9), truth > scenes.CLIP_CD_M2


def wall_error_stops(run):
    pairs = [stops_from_truth(run, view) for view in run.survey.test_views]
    return np.median(np.abs(np.concatenate([stops[~clipped] for stops, clipped in pairs])))


def same_gaussians(a, b):
    return all(map(torch.equal, a.gaussians.named().values(), b.gaussians.named().values()))


def test_new_views_have_the_true_luminance(run):
    assert wall_error_stops(run) < 0.05
    assert mono_hdr_gs.evaluate_run(run).ldr_psnr > 28


def test_a_clipped_lamp_comes_out_between_the_clip_level_and_its_true_brightness(run):
    lamp = 179 * mono_hdr_gs.render_panorama(run, (0, 0, 0), up=(0, 1, 0), width=360).radiance[:10]
    assert 0.95 * scenes.CLIP_CD_M2 < np.percentile(lamp, 5) < lamp.max() < scenes.LAMP_CD_M2


def test_lux_is_measured_away_from_the_lamp_and_inferred_under_it(run):
    floor, ceiling = (mono_hdr_gs.measure_lux(run, (0, 0, 0), normal=(0, sign, 0)) for sign in (-1, 1))
    assert floor.lux == pytest.approx(scenes.true_lux((0, 0, 0), (0, -1, 0)), rel=0.03)
    assert floor.clipped_share == floor.inferred_share == 0
    assert ceiling.inferred_share > 0.3
    assert ceiling.lux_high / ceiling.lux_low > floor.lux_high / floor.lux_low


def test_distorted_photos_train_and_render_on_their_own_grid(tmp_path):
    camera = Camera("OPENCV", 96, 72, (60.0, 62.0, 51.0, 33.0, -0.15, 0.04, 0.004, -0.003))
    scene = scenes.write_capture(tmp_path / "scene", views=48, camera=camera, text=True)
    assert wall_error_stops(mono_hdr_gs.train(scene, tmp_path / "run", holdout=8, steps=1000)) < 0.05


def test_darker_photos_measure_a_lamp_twenty_times_over_the_clip_level(tmp_path):
    scene = scenes.write_capture(tmp_path / "scene", views=60, stops=(0, 0, -5))
    run = mono_hdr_gs.train(scene, tmp_path / "run", steps=2000)
    lamp = 179 * mono_hdr_gs.render_panorama(run, (0, 0, 0), up=(0, 1, 0), width=360).radiance[:8]
    assert np.median(lamp) == pytest.approx(scenes.LAMP_CD_M2, rel=0.1)
    reading = mono_hdr_gs.measure_lux(run, (0, 0, 0), normal=(0, 1, 0))
    assert reading.lux == pytest.approx(scenes.true_lux((0, 0, 0), (0, 1, 0)), rel=0.1)
    assert reading.measured_share > 0.95


def test_vignetting_is_learned_and_kept_out_of_the_scene(run, tmp_path):
    y, x = np.indices((72, 96)) + 0.5
    falloff = 1 / (1 + ((x - 44) / 50) ** 2 + ((y - 38.5) / 52) ** 2)[..., None]  # cos² of the angle off the axis
    scene = scenes.write_capture(tmp_path / "scene", views=48, falloff=falloff)
    dimmed = mono_hdr_gs.train(scene, tmp_path / "run", holdout=8, steps=2000)
    assert wall_error_stops(dimmed) < 0.08 < 0.4 < -np.median(np.log2(falloff))
    assert mono_hdr_gs.evaluate_run(dimmed).ldr_psnr > 28
    assert run.converters.vignetting < 0.05


def test_the_response_is_learned_from_exposure_differences(tmp_path):
    def s_curve(linear):
        return 1.3 * linear / (linear + 0.3)

    scene = scenes.write_capture(tmp_path / "scene", views=48, stops=(-1, 0, 1), encode=s_curve)
    run = mono_hdr_gs.train(scene, tmp_path / "run", holdout=8, steps=2000)
    codes = np.array([60, 180, 230]) / 255
    truth = [0.3 * c / (1.3 - c) for c in (codes, 118 / 255)]
    learned = run.converters.l2h(torch.tensor(codes).float().to(run.gaussians.device)).cpu().numpy()
    errors = np.abs(np.log2(learned / run.converters.mid_grey / (truth[0] / truth[1])))
    assert np.abs(np.log2(srgb_to_linear(codes) / srgb_to_linear(118 / 255) / (truth[0] / truth[1]))).max() > 0.5
    assert errors.max() < 0.15
    assert wall_error_stops(run) < 0.08


@pytest.mark.parametrize("midpoint", [0.15, 0.3])
def test_a_response_from_the_photos_content_is_kept_only_if_it_is_clearly_not_srgb(midpoint):
    codes, telling = np.arange(256) / 255, [40, 80, 180, 230, 255]
    s_curve = midpoint * codes / (1 + midpoint - codes)
    fitted = Converters.from_parameters(response_parameters(s_curve / s_curve[118]))
    assert fitted.l2h(torch.tensor(codes[telling]).float()).numpy() == pytest.approx(s_curve[telling], rel=0.1)
    nearly_srgb = srgb_to_linear(codes) ** 0.95
    assert not response_parameters(nearly_srgb / nearly_srgb[118]).any()


@pytest.mark.parametrize(
    ("colour", "mid_grey_cd_m2", "landmarks", "is_sky"),
    [
        ((90, 140, 220), 2000, 0, True),
        ((90, 140, 220), None, 0, True),
        ((255, 255, 255), 2000, 0, True),
        ((255, 255, 255), None, 0, False),  # as likely a ceiling
        ((90, 140, 220), 30, 0, False),  # a room's exposure
        ((90, 140, 220), 2000, 20, False),  # something that the model found
    ],
)
def test_the_sky_is_told_from_walls_and_ceilings(colour, mid_grey_cd_m2, landmarks, is_sky):
    random = np.random.default_rng(0)
    picture = random.integers(120, size=(60, 80, 3), dtype=np.uint8)
    picture[:20], picture[26:50, 60:] = colour, colour  # the second is a wall that reaches below the horizon
    rises = np.linspace(0.5, -0.5, 60)[:, None].repeat(80, 1)
    mask = sky_mask(picture, rises, random.uniform(0, 15, (landmarks, 3)), mid_grey_cd_m2)
    assert (mask[:16] == is_sky).all()
    assert not mask[20:].any()


def test_without_exif_each_photos_exposure_is_learned_and_kept_out_of_the_scene(tmp_path):
    scene = scenes.write_capture(tmp_path / "scene", views=48, stops=(-0.4, 0, 0.4), exif=False)
    run = mono_hdr_gs.train(scene, tmp_path / "run", steps=2000)
    learned = np.log2([run.gain(view) for view in run.survey.views])
    assert np.abs(learned - np.tile([-0.4, 0, 0.4], 16)[:, None]).mean() < 0.08
    assert run.calibration == "relative"


def test_the_frame_and_units_of_the_model_do_not_matter(run, tmp_path):
    scene = scenes.write_capture(tmp_path / "scene", scale=1000.0, shift=5e8)
    moved = mono_hdr_gs.train(scene, tmp_path / "run", holdout=8, steps=1000)
    readings = (
        mono_hdr_gs.measure_lux(run, (0.1, 0, 0), normal=(0, -1, 0)),
        mono_hdr_gs.measure_lux(moved, (5e8 + 100, 5e8, 5e8), normal=(0, -1, 0)),
    )
    assert readings[0].lux == pytest.approx(readings[1].lux, rel=0.01)


def test_nothing_is_learned_from_held_out_pixels(capture, own_capture, tmp_path):
    for path in sorted((own_capture / "images").iterdir())[::4]:
        with Image.open(path) as photo:
            Image.new("RGB", photo.size, "red").save(path, exif=photo.getexif())
    runs = [
        mono_hdr_gs.train(scene, tmp_path / str(index), holdout=4, steps=120, device="cpu")
        for index, scene in enumerate((capture, own_capture))
    ]
    assert same_gaussians(*runs)


def test_ctrl_c_then_resume_gives_the_uninterrupted_result(capture, tmp_path):
    def interrupt(progress):
        if (progress.stage, progress.done) == ("Training", 130):
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        mono_hdr_gs.train(capture, tmp_path / "run", holdout=8, steps=300, device="cpu", report=interrupt)
    assert mono_hdr_gs.load_run(tmp_path / "run").step == 130
    with pytest.raises(mono_hdr_gs.InputError, match="other settings"):
        mono_hdr_gs.train(capture, tmp_path / "run", steps=301, resume=True)
    with pytest.raises(mono_hdr_gs.InputError, match="--holdout differ"):
        mono_hdr_gs.train(capture, tmp_path / "run", holdout=4, resume=True)
    resumed = mono_hdr_gs.train(capture, tmp_path / "run", resume=True, device="cpu")
    assert same_gaussians(resumed, mono_hdr_gs.train(capture, tmp_path / "whole", holdout=8, steps=300, device="cpu"))


def test_a_killed_process_leaves_a_run_that_resumes(capture, tmp_path):
    folder = tmp_path / "run"
    script = f"import mono_hdr_gs; mono_hdr_gs.train({str(capture)!r}, {str(folder)!r}, holdout=8, steps=1000)"
    with subprocess.Popen([sys.executable, "-c", script]) as process:
        while not (folder / storage.TENSORS).exists():
            assert process.poll() is None
            time.sleep(0.01)
        with pytest.raises(mono_hdr_gs.InputError, match="another process"):
            mono_hdr_gs.train(capture, folder, resume=True)
        process.kill()
    assert mono_hdr_gs.load_run(folder).step < 1000
    assert wall_error_stops(mono_hdr_gs.train(capture, folder, resume=True)) < 0.05


def test_running_out_of_memory_keeps_the_checkpoint(capture, tmp_path, monkeypatch):
    def exhausted(trainer):
        raise torch.OutOfMemoryError

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "step", exhausted)
        with pytest.raises(mono_hdr_gs.InputError, match="out of memory"):
            mono_hdr_gs.train(capture, tmp_path / "run", steps=5)
    assert mono_hdr_gs.train(capture, tmp_path / "run", resume=True).step == 5


def test_a_run_renders_alone_wherever_it_is_moved(own_capture, tmp_path, device):
    trained = mono_hdr_gs.train(own_capture, tmp_path / "run", holdout=8, steps=50)
    shutil.rmtree(own_capture)
    moved = mono_hdr_gs.load_run(shutil.move(tmp_path / "run", tmp_path / "elsewhere"), device.type)
    assert json.loads((tmp_path / "elsewhere/run.json").read_text())["version"] == FORMAT_VERSION
    before, after = (mono_hdr_gs.render_view(run, run.survey.views[0]).hdr.radiance for run in (trained, moved))
    np.testing.assert_allclose(after, before, rtol=0.02, atol=1e-3)
    with pytest.raises(mono_hdr_gs.InputError, match="--scene"):
        mono_hdr_gs.evaluate_run(moved)
