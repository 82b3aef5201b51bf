"""Every COLMAP camera model, rigs, and poses that are slightly off."""

import numpy as np
import pycolmap
import pytest
from PIL import Image

import mono_hdr_gs
from mono_hdr_gs.capture.cameras import Camera
from mono_hdr_gs.capture.loading import load_capture
from mono_hdr_gs.capture.pixels import OUTSIDE, prepare_photo
from mono_hdr_gs.evaluate import psnr
from panorama_hdr.camera.response import linear_to_srgb
from tests import scenes

MODELS = [name for name, kind in pycolmap.CameraModelId.__members__.items() if kind.value >= 0]
SPHERE = Camera("EQUIRECTANGULAR", 256, 128, (256.0, 128.0))
FISHEYE = Camera("OPENCV_FISHEYE", 128, 128, (42.0, 42.0, 65.0, 62.5, 0.02, 0, 0, 0))


def photographed(camera, rotation, position):
    light = scenes.true_view_cd_m2(camera, rotation, position) / scenes.CLIP_CD_M2
    return np.rint(255 * linear_to_srgb(np.minimum(light, 1))).astype(np.uint8)


@pytest.mark.parametrize("focal_px", [150, 45])
@pytest.mark.parametrize("model", MODELS)
def test_every_model_gives_training_the_true_pinhole_views(tmp_path, model, focal_px):
    colmap = pycolmap.Camera.create_from_model_name(1, model, focal_px, 192, 96)
    params = np.array(colmap.params)
    params[colmap.extra_params_idxs()[:1]] = 0.3 if model in ("FOV", "EUCM") else -0.02
    params[colmap.principal_point_idxs()] += 3
    camera = Camera(model, 192, 96, tuple(params.tolist()))
    capture = load_capture(scenes.write_capture(tmp_path, views=3, camera=camera), None, print)
    photo, solid_angle = capture.survey.views[1], 0
    for part in (part for part in capture.survey.parts if part.photo == 1):
        pinhole = part.view.camera.pinhole
        size = pinhole.width, pinhole.height
        (planes,) = prepare_photo(capture.read(photo).values, camera, [size], face=part.face)
        flat = Camera("PINHOLE", *size, (*pinhole.focal_px, *pinhole.centre_px))
        error = np.abs(
            planes[:3].transpose(1, 2, 0) - photographed(flat, part.view.rotation, part.view.position).astype(int)
        )
        assert np.median(error[planes[3] < OUTSIDE]) <= 1 and np.mean(error[planes[3] < OUTSIDE] > 6) < 0.04
        solid_angle += (planes[3] < OUTSIDE).sum()
    assert solid_angle > 0.6 * 192 * 96 or focal_px == 45


@pytest.mark.parametrize(("camera", "views"), [(SPHERE, 7), (FISHEYE, 12)], ids=["360", "fisheye"])
def test_wide_photos_train_and_render_on_their_own_grid(tmp_path, camera, views):
    scene = scenes.write_capture(tmp_path / "scene", views=views, camera=camera, exif=camera is SPHERE)
    mono_hdr_gs.train(scene, tmp_path / "run", holdout=6, steps=800)
    run = mono_hdr_gs.load_run(tmp_path / "run")
    for view in run.survey.test_views:
        rendered, photo = mono_hdr_gs.render_view(run, view).ldr, np.asarray(Image.open(scene / "images" / view.name))
        inside = np.hypot(*(np.indices(photo.shape[:2]) - 63.5)) < (1000 if camera is SPHERE else 62)
        assert psnr(rendered[inside] / 255, photo[inside] / 255) > 27
    assert len(mono_hdr_gs.render_views(run, "train", tmp_path / "views")) == 2 * (views - 2)
    if camera is SPHERE:
        assert mono_hdr_gs.measure_lux(run, at=(0, 0, 0), normal=(0, -1, 0)).lux == pytest.approx(
            scenes.true_lux((0, 0, 0), (0, -1, 0)), rel=0.03
        )


def test_a_rig_of_two_different_cameras_trains(tmp_path):
    (tmp_path / "sparse").mkdir()
    lenses = {"left": scenes.PINHOLE, "right eye": Camera("SIMPLE_RADIAL", 64, 80, (48.0, 30.0, 41.0, 0.05))}
    model, rig = pycolmap.Reconstruction(), pycolmap.Rig(rig_id=1)
    offset = pycolmap.Rigid3d(pycolmap.Rotation3d([0.1, 1.2, 0]), [0.3, 0, 0.1])
    for number, (name, lens) in enumerate(lenses.items(), 1):
        (tmp_path / "images" / name).mkdir(parents=True)
        camera = lens.to_colmap()
        camera.camera_id = number
        model.add_camera(camera)
        rig.add_ref_sensor(camera.sensor_id) if number == 1 else rig.add_sensor(camera.sensor_id, offset)
    model.add_rig(rig)
    for index, forward in enumerate(scenes.sphere_directions(18), 1):
        pose = pycolmap.Rigid3d(scenes.pose_matrix(scenes.looking(forward), 0.6 * np.sin(index * np.arange(1, 4)))[:3])
        frame, images = pycolmap.Frame(frame_id=index, rig_id=1, rig_from_world=pose), []
        for number, (name, lens) in enumerate(lenses.items(), 1):
            images.append(
                pycolmap.Image(
                    name=f"{name}/{index}.png", camera_id=number, image_id=2 * index + number, frame_id=index
                )
            )
            frame.add_data_id(images[-1].data_id)
            true = pose if number == 1 else offset * pose
            Image.fromarray(photographed(lens, true.rotation.matrix(), true.inverse().translation)).save(
                tmp_path / "images" / images[-1].name
            )
        model.add_frame(frame)
        for image in images:
            model.add_image(image)
    model.write(tmp_path / "sparse")
    assert mono_hdr_gs.evaluate_run(mono_hdr_gs.train(tmp_path, tmp_path / "run", holdout=7, steps=600)).ldr_psnr > 24


@pytest.mark.slow
def test_poses_that_are_off_are_refined_in_the_input_frame(own_capture, tmp_path):
    true, random = load_capture(own_capture, 8, print).survey, np.random.default_rng(0)
    model = pycolmap.Reconstruction(own_capture / "sparse/0")
    for image in model.images.values():
        if int(image.name[:3]) % 8:
            nudge = pycolmap.Rigid3d(pycolmap.Rotation3d(random.normal(0, 0.025, 3)), np.zeros(3))
            model.frames[image.frame_id].rig_from_world = nudge * image.cam_from_world()
    model.write(own_capture / "sparse/0")
    (tmp_path / "fixed.toml").write_text("pose_rate = 0")
    fixed = mono_hdr_gs.train(own_capture, tmp_path / "fixed", holdout=8, steps=1500, config=tmp_path / "fixed.toml")
    refined = mono_hdr_gs.train(own_capture, tmp_path / "refined", holdout=8, steps=1500)

    def error(run):
        return np.mean([np.abs(a.rotation - b.rotation) for a, b in zip(run.survey.views, true.views, strict=True)])

    assert error(refined) < 0.7 * error(fixed)
    assert mono_hdr_gs.evaluate_run(refined).ldr_psnr > mono_hdr_gs.evaluate_run(fixed).ldr_psnr + 0.5
    assert refined.survey.test_views == true.test_views
    np.testing.assert_allclose(
        np.mean([view.position for view in refined.survey.training_photos], 0), true.centre, atol=1e-5
    )


def test_sound_poses_are_left_alone(run, capture):
    assert not run.pose_corrections.any()
    np.testing.assert_allclose(
        run.survey.views[1].world_to_camera, load_capture(capture, 8, print).survey.views[1].world_to_camera, atol=1e-12
    )
