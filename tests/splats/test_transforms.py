"""transforms.json, checked against the COLMAP model of the same capture."""

import json
import math
import shutil

import numpy as np
import plyfile
import pytest

import mono_hdr_gs
from mono_hdr_gs.capture.cameras import Camera
from mono_hdr_gs.capture.loading import load_capture
from panorama_hdr import InputError
from tests import scenes
from tests.splats.test_damage import places

LENS = {"fl_x": 50, "fl_y": 52, "cx": 44, "cy": 38.5, "w": 96, "h": 72}


def convert(scene, name=lambda view: f"images/{view.name}", **frame):
    """Removes the COLMAP model, and returns its views and their frames: x right, y up and z backwards."""
    views = load_capture(scene, None, print).survey.views
    shutil.rmtree(scene / "sparse")
    matrices = [
        np.vstack([np.column_stack([*(v.rotation * [[1], [-1], [-1]]), v.position]), [0, 0, 0, 1]]) for v in views
    ]
    return views, [
        {"file_path": name(v), "transform_matrix": m.tolist(), **frame} for v, m in zip(views, matrices, strict=True)
    ]


def assert_same_views(scene, views):
    loaded = load_capture(scene, None, print).survey.views
    np.testing.assert_allclose([v.world_to_camera for v in loaded], [v.world_to_camera for v in views], atol=1e-9)
    ours, true = (v[0].camera.to_colmap().cam_ray_from_img(np.array([[9.0, 20], [80, 60]])) for v in (loaded, views))
    np.testing.assert_allclose(ours, true, atol=1e-6)
    return loaded


@pytest.mark.parametrize(
    ("camera", "stated"),
    [
        (scenes.PINHOLE, {}),
        (Camera("OPENCV", 96, 72, (50, 52, 44, 38.5, 0.05, -0.01, 0.002, 0.003)),
         {"k1": 0.05, "k2": -0.01, "p1": 0.002, "p2": 0.003}),
        (Camera("OPENCV_FISHEYE", 96, 72, (50, 52, 44, 38.5, 0.05, 0, 0.01, 0.002)),
         {"is_fisheye": True, "k1": 0.05, "k3": 0.01, "k4": 0.002}),
        (Camera("EQUIRECTANGULAR", 128, 64, (128, 64)), {"camera_model": "EQUIRECTANGULAR"}),
    ],
)  # fmt: skip
def test_lenses_shared_or_per_frame_match_colmaps(tmp_path, camera, stated):
    views, frames = convert(scenes.write_capture(tmp_path, views=4, camera=camera), lambda v: f".\\images\\{v.name}")
    for content in ({**LENS, **stated, "frames": frames}, {"frames": [frame | LENS | stated for frame in frames]}):
        (tmp_path / "transforms.json").write_text(json.dumps(content), "utf-8-sig")
        assert_same_views(tmp_path, views)


def test_blenders_splits_and_names_without_a_suffix(tmp_path):
    scenes.write_capture(tmp_path, views=6, camera=Camera("SIMPLE_PINHOLE", 96, 72, (60, 48, 36)))
    views, frames = convert(tmp_path, lambda view: f"./images/{view.name[:3]}")
    for split, chosen in (("train", frames[:4]), ("test", frames[4:])):
        (tmp_path / f"transforms_{split}.json").write_text(
            json.dumps({"camera_angle_x": 2 * math.atan(48 / 60), "frames": chosen})
        )
    assert [view.held_out for view in assert_same_views(tmp_path, views)] == [False] * 4 + [True] * 2


@pytest.mark.parametrize("with_points", [True, False])
def test_it_trains_with_or_without_points(own_capture, tmp_path, with_points):
    _, frames = convert(own_capture)
    vertices = np.rec.fromarrays(scenes.ROUND_ROOM.points.T.astype("f4"), names="x,y,z")
    plyfile.PlyData([plyfile.PlyElement.describe(vertices, "vertex")], text=True).write(own_capture / "sparse_pc.ply")
    (own_capture / "poses.json").write_text(
        json.dumps({**LENS, "frames": frames} | {"ply_file_path": "sparse_pc.ply" * with_points})
    )
    run = mono_hdr_gs.train(own_capture / "poses.json", tmp_path / "run", holdout=8, steps=600)
    assert mono_hdr_gs.evaluate_run(run).ldr_psnr > (27 if with_points else 24)


def test_any_wrong_value_gives_a_capture_or_a_message(tmp_path):
    _, frames = convert(scenes.write_capture(tmp_path, views=4), mask_path="", k1=0.01)
    content, refused = {**LENS, "camera_model": "OPENCV", "ply_file_path": "", "frames": frames}, 0
    for container, key in places(content):
        original = container[key]
        for container[key] in (
            None,
            "x",
            "images/000.png",
            -1,
            0,
            1e300,
            math.nan,
            [],
            {"a": 1},
            10**400,
            "\0",
            "y" * 300,
        ):
            (tmp_path / "transforms.json").write_text(json.dumps(content))
            try:
                assert np.isfinite(load_capture(tmp_path, None, lambda _: None).survey.unit)
            except InputError as error:
                assert str(tmp_path) in str(error)
                refused += 1
        container[key] = original
    assert refused > 150


def test_nerfstudios_file_wins_over_the_model_it_leaves_behind(capture, own_capture):
    _, frames = convert(own_capture, mask_path="masks/shared.png")
    shutil.copytree(capture / "sparse", own_capture / "colmap/sparse")
    assert not load_capture(own_capture, None, print).masks
    (own_capture / "transforms.json").write_text(json.dumps({**LENS, "frames": frames}))
    assert len(load_capture(own_capture, None, print).masks) == 32
    for lens, cause in (({"camera_model": "EQUIRECTANGULAR"}, "96x72"), ({"equirectangular": True}, "no match")):
        (own_capture / "transforms.json").write_text(json.dumps({**LENS, **lens, "frames": frames}))
        with pytest.raises(InputError, match=cause):
            load_capture(own_capture, None, print)
