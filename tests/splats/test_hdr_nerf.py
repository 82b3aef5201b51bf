"""The HDR-NeRF dataset, on replicas of its layouts."""

import json
import shutil

import numpy as np
import pytest

import mono_hdr_gs
from mono_hdr_gs.capture.loading import load_capture
from tests.splats import replicas

LAYOUTS = replicas.released_synthetic, replicas.released_real, replicas.repacked_synthetic, replicas.repacked_real
REPACK_TRAINING_POSES = [0, 2, 3, 5, 7, 9, 11, 13, 15, 17, 19, 20, 22, 24, 26, 28, 31, 33]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hdr-nerf")
    for write in LAYOUTS:
        write(folder / write.__name__)
    return folder


def survey_of(scene, **options):
    notes = []
    survey = load_capture(scene, None, notes.append, **options).survey
    assert not notes
    return survey


def pose_of(view):
    """Found from the camera, so that it checks the conventions too."""
    pose = int(np.linalg.norm(replicas.POSITIONS - view.position, axis=1).argmin())
    np.testing.assert_allclose(view.position, replicas.POSITIONS[pose], atol=1e-9)
    np.testing.assert_allclose(view.rotation, replicas.ROTATIONS[pose], atol=1e-9)
    assert view.camera.params == pytest.approx(replicas.CAMERA.params)
    return pose


def shots(views):
    return sorted((pose_of(view), int(view.name[-5])) for view in views)


def every(poses, numbers):
    return sorted((pose, number) for pose in poses for number in numbers)


@pytest.mark.parametrize("layout", ["released_synthetic", "released_real"])
def test_the_release_trains_on_one_drawn_exposure_of_each_even_pose(data, layout):
    survey = survey_of(data / layout)
    np.random.seed(1)
    drawn = [(pose, np.random.choice([0, 2, 4])) for pose in range(0, 35, 2)]
    assert shots(survey.training_photos) == drawn
    others = sorted(set(every(range(35), range(5))) - set(drawn))
    assert shots(survey.test_views) == (others if "real" in layout else every(range(1, 35, 2), range(5)))
    assert len(survey_of(data / layout, exposure_index="all").training_photos) == 54


@pytest.mark.parametrize(
    ("layout", "poses"), [("repacked_synthetic", REPACK_TRAINING_POSES), ("repacked_real", range(0, 35, 2))]
)
def test_the_repack_splits_names_sorted_as_text(data, layout, poses):
    survey = survey_of(data / layout)
    assert shots(survey.training_photos) == every(poses, (0, 2, 4))
    assert shots(survey.test_views) == every(set(range(35)) - set(poses), range(5))


@pytest.mark.parametrize("layout", [write.__name__ for write in LAYOUTS])
def test_exposures_and_the_single_exposure_selection(data, layout):
    exposures, survey = replicas.FLOWER if "real" in layout else replicas.USUAL, survey_of(data / layout)
    ratios = [survey.exif_gain(view) / exposures[int(view.name[-5])] for view in survey.views]
    assert ratios == pytest.approx([ratios[0]] * len(ratios))
    assert survey.scale == "relative"
    for index, shot in enumerate((4, 2, 0) if "real" in layout else (0, 2, 4)):
        single = survey_of(data / layout, exposure_index=index)
        assert (len(single.training_photos), len(single.test_views)) == (18, 17)
        assert {view.name[-5] for view in single.views} == {str(shot)}
    with pytest.raises(mono_hdr_gs.InputError, match="from 0 to 2"):
        survey_of(data / layout, exposure_index=3)


def test_the_repacks_unstated_spacing_is_read_from_its_photos(tmp_path):
    survey = survey_of(replicas.repacked_synthetic(tmp_path, replicas.SOFA))
    gains = np.array([survey.exif_gain(view) for view in survey.test_views[:5]])
    assert gains / gains[2] == pytest.approx(np.divide(replicas.SOFA, 2))


@pytest.mark.parametrize(("layout", "truth"), [("repacked_synthetic", "exr"), ("released_synthetic", "test_hdr")])
def test_the_tone_curve_and_hdr_are_recovered_without_truth(data, tmp_path, layout, truth):
    scores = mono_hdr_gs.evaluate_run(
        mono_hdr_gs.train(data / layout, tmp_path / "run", steps=400), data / layout / truth
    )
    assert (scores.ldr_seen.count, scores.ldr_unseen.count, scores.hdr_scale) == (51, 34, "fitted")
    assert min(scores.ldr_seen.psnr, scores.ldr_unseen.psnr) > 35
    assert scores.hdr_psnr_mu > 42


def test_the_paper_preset_takes_the_middle_exposure(data, tmp_path, command):
    scene, run = data / "repacked_synthetic", tmp_path / "run"
    assert (
        command("train", scene, "--out", run, "--preset", "paper", "--hdr-truth", scene / "exr", "--steps", 400)[0] == 0
    )
    assert command("train", scene, "--out", run, "--resume")[0] == 0
    scores = json.loads(command("eval", run, "--hdr-truth", scene / "exr", "--json")[1])
    assert (scores["count"], scores["ldr_seen"]) == (17, None)
    assert min(scores["ldr_psnr"], scores["hdr_psnr_mu"]) > 33
    assert {view.name[-5] for view in mono_hdr_gs.load_run(run).survey.views} == {"2"}


def test_test_truth_is_never_taken_for_training_truth(data, tmp_path):
    scene = data / "released_synthetic"
    with pytest.raises(mono_hdr_gs.InputError, match=r"train_hdr.hdr_000\.exr: no such file"):
        mono_hdr_gs.train(scene, tmp_path / "run", preset="paper", hdr_truth=scene / "test_hdr")


def test_a_missing_exposure_is_named(data, tmp_path):
    scene = shutil.copytree(data / "released_real", tmp_path / "scene")
    (scene / "input_images/007_3.jpg").unlink()
    with pytest.raises(mono_hdr_gs.InputError, match="POSE_0 to POSE_4"):
        survey_of(scene)


@pytest.mark.parametrize(
    ("layout", "name"), [("released_real", "poses_bounds_exps.npy"), ("released_synthetic", "exposure_test.json")]
)
def test_a_damaged_table_gives_a_capture_or_a_message(data, tmp_path, layout, name):
    scene, random, refused = shutil.copytree(data / layout, tmp_path / "scene"), np.random.default_rng(0), 0
    whole = (scene / name).read_bytes()
    for trial in range(120):
        damaged = np.frombuffer(whole, np.uint8).copy()
        damaged[random.integers(len(whole) if trial % 2 else 130, size=3)] = random.integers(256, size=3)
        (scene / name).write_bytes(damaged[: len(whole) if trial % 5 else random.integers(len(whole))].tobytes())
        try:
            assert all(0 < view.mid_grey_cd_m2 < np.inf for view in survey_of(scene).views)
        except mono_hdr_gs.InputError:
            refused += 1
    assert refused > 50


def test_a_pickled_table_is_refused(data, tmp_path):
    scene = shutil.copytree(data / "released_real", tmp_path / "scene")
    np.save(scene / "poses_bounds_exps.npy", np.load(scene / "poses_bounds_exps.npy").astype(object))
    with pytest.raises(mono_hdr_gs.InputError, match="of object"):
        survey_of(scene)
