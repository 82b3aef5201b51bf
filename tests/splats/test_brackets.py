"""Several exposures at each pose, points for poses that have none, and the scores."""

import json
import shutil
import sys
from dataclasses import replace

import numpy as np
import pycolmap
import pytest
import torch
from skimage.metrics import peak_signal_noise_ratio

import mono_hdr_gs
from mono_hdr_gs.capture.brackets import with_siblings
from mono_hdr_gs.capture.loading import find_poses, load_capture
from mono_hdr_gs.capture.poses import PosedPhoto
from mono_hdr_gs.demo import CAPTURE
from mono_hdr_gs.metrics import Lpips, lpips_channel_weights
from mono_hdr_gs.posing.triangulation import triangulated
from mono_hdr_gs.scene.converters import Converters
from mono_hdr_gs.training.first_response import first_response
from panorama_hdr import HdrImage, write_hdr
from tests import scenes
from tests.splats import replicas


@pytest.fixture(scope="module")
def bracketed(tmp_path_factory):
    """POSE_0 to POSE_2 at −6, −3 and 0 stops, of which the model has only the last."""
    folder = tmp_path_factory.mktemp("bracketed")
    for shot, stops in enumerate((-6, -3, 0)):
        single = scenes.write_capture(folder / f"single{shot}", stops=(stops,), encode=lambda linear: linear**0.6)
        for photo in (single / "images").iterdir():
            (folder / "scene/images").mkdir(parents=True, exist_ok=True)
            shutil.move(photo, folder / f"scene/images/{photo.stem}_{shot}.png")
    model = pycolmap.Reconstruction(single / "sparse/0")
    for image in model.images.values():
        image.name = image.name.replace(".", "_2.")
    (folder / "scene/sparse").mkdir()
    model.write(folder / "scene/sparse")
    return folder / "scene"


def test_a_bracket_measures_the_response_and_the_lamp(bracketed, tmp_path):
    run = mono_hdr_gs.train(bracketed, tmp_path / "run", steps=800)
    assert len(run.survey.training_photos) == 96
    assert run.survey.exif_gain(run.survey.views[2]) == 1  # the well-exposed shot, not the median one
    codes = np.array([40, 118, 240])
    assert run.converters.linear_of_code[codes] == pytest.approx((codes / 255) ** (1 / 0.6), rel=0.06)
    reading = mono_hdr_gs.measure_lux(run, (0, 0, 0), normal=(0, 1, 0))
    assert reading.lux == pytest.approx(scenes.true_lux((0, 0, 0), (0, 1, 0)), rel=0.07)
    assert reading.inferred_share < 0.01


def test_holding_out_part_of_a_bracket_is_pointed_out(bracketed):
    notes = []
    load_capture(bracketed, 8, notes.append)
    assert "share their pose" in notes[0]


@pytest.mark.parametrize(
    ("posed", "files", "count"),
    [
        (["a_0.jpg", "b_1.jpg"], ["a_0.jpg", "a_1.jpg", "b_0.jpg", "b_1.jpg", "c_0.jpg"], 4),
        (["IMG_1.jpg", "IMG_2.jpg"], ["IMG_1.jpg", "IMG_2.jpg", "IMG_3.jpg"], 0),  # one just failed to register
        (["a_0.jpg", "b_0.jpg"], ["a_0.jpg", "a_1.jpg", "b_0.jpg"], 0),
        (["a_0.jpg", "b.jpg"], ["a_0.jpg", "a_1.jpg", "b.jpg"], 0),
    ],
)
def test_only_a_complete_pattern_of_names_lends_poses(posed, files, count):
    assert len(with_siblings([PosedPhoto(name, scenes.PINHOLE, np.eye(3, 4)) for name in posed], files) or ()) == count


def test_numbered_photos_at_one_exposure_are_not_a_bracket(bracketed, tmp_path):
    (tmp_path / "same.csv").write_text("photo,shutter\n*,1/50\n")
    notes = []
    assert len(load_capture(bracketed, None, notes.append, exposures=tmp_path / "same.csv").survey.views) == 32
    assert "no pose" in notes[0]


def test_automatic_exposure_is_not_taken_for_a_bracket(tmp_path):
    """The photos all look alike, whatever exposure they state."""
    scene = replicas.released_synthetic(tmp_path)
    honest = Converters.from_parameters(first_response(load_capture(scene, None, print))).mid_grey
    for pose in range(18):
        replicas.write_bracket(scene / f"train/r_{pose}_{{}}.png", 2 * pose, [2] * 5)
    evened = Converters.from_parameters(first_response(load_capture(scene, None, print))).mid_grey
    assert honest < 0.03 and 0.08 < evened < 0.3


def test_poses_without_points_get_them_from_the_photos():
    poses = find_poses(CAPTURE)
    photos = [replace(photo, sightings=None) for photo in sorted(poses.photos, key=lambda photo: photo.name)[:12]]
    bare = load_capture(CAPTURE, None, print, poses=replace(poses, photos=photos, points=np.zeros((0, 3))))
    found = triangulated(bare)
    points = found.points * found.survey.unit + found.survey.centre
    assert len(points) > 200
    assert (
        np.median(np.linalg.norm(points[:, None] - poses.points, axis=2).min(1)) < 0.08
    )  # metres; the model's own are sparse


def test_only_the_truths_peak_sees_an_error_of_scale(run, tmp_path):
    expected = []
    for view in run.survey.test_views:
        radiance = mono_hdr_gs.render_view(run, view).hdr.radiance
        write_hdr(tmp_path / f"{view.name[:-4]}.exr", HdrImage(2 * radiance, True, "perspective"))
        pair = (np.log(1 + 5000 * radiance.astype(float) / radiance.max() / factor) / np.log(5001) for factor in (1, 2))
        expected.append(peak_signal_noise_ratio(*pair, data_range=1))
    scores = mono_hdr_gs.evaluate_run(run, tmp_path)
    assert scores.hdr_psnr_mu == pytest.approx(np.mean(expected), abs=0.01)
    assert scores.hdr_psnr_mu_own_peak > 90
    assert scores.hdr_ssim_mu < scores.hdr_ssim_mu_own_peak == pytest.approx(1)
    assert 0 < scores.frames_per_second < np.inf


def test_lpips_without_its_extra_says_how_to_get_it(run_folder, command, monkeypatch):
    monkeypatch.setitem(sys.modules, "lpips", None)
    status, output, errors = command("eval", run_folder, "--lpips", "vgg", "--json")
    assert (status, output) == (1, "")
    assert "[lpips]" in errors
    assert json.loads(command("eval", run_folder, "--json")[1])["ldr_lpips"] is None


@pytest.mark.parametrize(
    ("network", "sums"),
    [("vgg", [6.926, 8.858, 17.515, 51.521, 47.035]), ("alex", [2.35, 16.143, 39.268, 27.197, 20.317])],
)
def test_lpips_has_its_published_weights_in_order(network, sums):
    """The sums are those of each layer as torch reads the same file."""
    pytest.importorskip("lpips")
    assert [layer.sum() for layer in lpips_channel_weights(network)] == pytest.approx(sums, abs=1e-3)


@pytest.mark.slow
def test_lpips_is_zero_for_a_copy_and_grows_with_noise():
    pytest.importorskip("lpips")
    distance, random = Lpips("vgg", torch.device("cpu")), np.random.default_rng(0)
    picture = (scenes.true_view_cd_m2(scenes.PINHOLE, np.eye(3), np.zeros(3)) / 100).clip(0, 1)
    same, near, far = (
        distance(picture, (picture + random.normal(0, s, picture.shape)).clip(0, 1)) for s in (0, 0.01, 0.1)
    )
    assert same == 0 < near < far < 1.2
