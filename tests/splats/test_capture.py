import shutil
import subprocess
import sys

import cv2
import numpy as np
import pycolmap
import pytest
from PIL import Image

import mono_hdr_gs
from mono_hdr_gs.capture.cameras import Camera, distortion_map, undistortion_map
from mono_hdr_gs.capture.loading import load_capture
from mono_hdr_gs.capture.pixels import prepare_photo
from mono_hdr_gs.capture.survey import View, estimate_up, pose_matrix
from tests import scenes


def test_distortion_maps_agree_with_opencv():
    camera = Camera("OPENCV", 203, 151, (180.0, 170.0, 108.0, 70.0, -0.12, 0.03, 0.002, -0.001))
    pinhole, centred = camera.pinhole, np.array([[0, 0, 0.5], [0, 0, 0.5], [0, 0, 0]])
    intrinsics, distortion = np.array([[180, 0, 108], [0, 170, 70], [0, 0, 1]]) - centred, np.array(camera.params[4:])
    size = pinhole.width, pinhole.height
    expected, _ = cv2.initUndistortRectifyMap(
        intrinsics, distortion, None, pinhole.intrinsics - centred, size, cv2.CV_32FC2
    )
    np.testing.assert_allclose(undistortion_map(camera), expected, atol=0.02)
    there_and_back = cv2.remap(expected, distortion_map(camera), None, cv2.INTER_LINEAR)
    np.testing.assert_allclose(there_and_back[2:-2, 2:-2], np.dstack(np.mgrid[2:149, 2:201][::-1]), atol=0.05)


def test_shrinking_keeps_light_and_remembers_clipping():
    photo = np.zeros((72, 96, 3), np.uint8)
    photo[:, ::2, 1] = 255
    (planes,) = prepare_photo(photo, scenes.PINHOLE, [(48, 36)])
    assert (planes.reshape(4, -1).T == [0, 188, 0, 0b010]).all()


@pytest.mark.parametrize(("orientation", "quarter_turns"), [(1, 0), (6, 1), (3, 2), (8, 3)])
def test_up_is_found_despite_pitched_rolled_and_sideways_cameras(orientation, quarter_turns):
    random = np.random.default_rng(orientation)
    up = random.normal(size=3)
    up /= np.linalg.norm(up)
    views = []
    for index in range(30):
        rotation = scenes.looking(
            np.cross(up, random.normal(size=3)) - 0.6 * up, up + random.normal(size=3) * (index < 3)
        )
        for _ in range(quarter_turns):  # the stored picture is turned anticlockwise
            rotation = np.array([rotation[1], -rotation[0], rotation[2]])
        views.append(View("", scenes.PINHOLE, pose_matrix(rotation, np.zeros(3))[:3], None, orientation, False))
    assert estimate_up(views) @ up > np.cos(np.radians(1))


def test_holdout_counts_photos_that_have_no_pose(own_capture):
    shutil.copy(own_capture / "images/000.png", own_capture / "images/000b.png")
    (own_capture / "images/notes.txt").touch()
    warnings = []
    survey = load_capture(own_capture, 8, warnings.append).survey
    assert [view.name for view in survey.test_views] == ["000.png", "007.png", "015.png", "023.png", "031.png"]
    assert "000b.png" in warnings[0]


def test_the_largest_model_is_chosen(own_capture, tmp_path):
    (own_capture / "sparse/0").rename(own_capture / "sparse/1")
    shutil.copytree(scenes.write_capture(tmp_path / "small", views=4) / "sparse/0", own_capture / "sparse/0")
    assert len(load_capture(own_capture, None, print).survey.views) == 32


def test_downsized_photos_rescale_their_camera(own_capture):
    Image.open(own_capture / "images/001.png").reduce(2).save(own_capture / "images/001.png")
    assert load_capture(own_capture, None, print).survey.views[1].camera.params == (25, 26, 22, 19.25)


def test_a_model_without_points_trains(own_capture, tmp_path):
    model = pycolmap.Reconstruction(own_capture / "sparse/0")
    for point in list(model.points3D):
        model.delete_point3D(point)
    model.write(own_capture / "sparse/0")
    assert (
        mono_hdr_gs.evaluate_run(mono_hdr_gs.train(own_capture, tmp_path / "run", holdout=8, steps=600)).ldr_psnr > 24
    )


def test_reading_a_model_first_leaves_zlib_working(capture):
    script = (
        "from pathlib import Path; from mono_hdr_gs.capture.loading import load_capture\n"
        f"load_capture(Path({str(capture)!r}), None, print)\n"
        "import zlib; print(zlib.decompress(zlib.compress(b'intact' * 99))[:6])"
    )
    assert "intact" in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout


def truncate(path, share=0.5):
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])


def remake(scene, **options):
    shutil.rmtree(scene)
    scenes.write_capture(scene, **options)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (shutil.rmtree, "no such folder"),
        (lambda scene: shutil.rmtree(scene / "images"), "are missing: 000.png"),
        (lambda scene: (scene / "images").rename(scene / "images_4"), "--images images_4"),
        (lambda scene: [shutil.rmtree(scene / name) for name in ("images", "sparse")], "no COLMAP model"),
        (lambda scene: (scene / "sparse/0/cameras.bin").unlink(), "damaged or incomplete"),
        (lambda scene: (scene / "sparse/0/images.bin").unlink(), "damaged or incomplete"),
        (lambda scene: truncate(scene / "sparse/0/images.bin"), "damaged or incomplete"),
        (lambda scene: truncate(scene / "sparse/0/points3D.bin"), "damaged or incomplete"),
        (lambda scene: truncate(scene / "sparse/0/cameras.bin"), "damaged or incomplete"),
        (lambda scene: truncate(scene / "images/005.png"), "005.png: cannot read"),
        (lambda scene: truncate(scene / "images/005.png", 0), "005.png: not a readable photo"),
        (lambda scene: Image.new("RGB", (72, 96)).save(scene / "images/005.png"), "005.png: the photo is 72x96"),
        (lambda scene: remake(scene, views=2), "too few views"),
    ],
)
def test_bad_input_is_named_before_training_and_leaves_no_run(own_capture, tmp_path, command, damage, message):
    damage(own_capture)
    status, _, errors = command("train", own_capture, "--out", tmp_path / "run")
    assert status == 1
    assert message in errors
    assert "Training" not in errors
    assert not (tmp_path / "run").exists()
