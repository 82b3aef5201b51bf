import json
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

from mono_hdr_gs.output.camera_path import CameraPath, Keyframe, path_views, read_camera_path, write_camera_path
from panorama_hdr.errors import InputError

UP = (0, 1, 0)
KEY = {"position": [0, 0, 0], "forward": [0, 0, 1]}


def motion(path):
    """Positions, and the rotation vector from each frame to the next."""
    views = path_views(path)
    rotations = np.array([view.rotation for view in views])
    turns = [cv2.Rodrigues(step)[0][:, 0] for step in rotations[1:].transpose(0, 2, 1) @ rotations[:-1]]
    return np.array([view.position for view in views]), np.array(turns)


def size(vectors):
    return np.linalg.norm(vectors, axis=1)


def random_path(seed, loop):
    random = np.random.default_rng(seed)
    keyframes = [
        Keyframe(random.normal(size=3), random.normal(size=3), random.normal(size=3), random.uniform(40, 80))
        for _ in range(random.integers(2, 7))
    ]
    return CameraPath(keyframes, 64, 48, 30, 20, loop)


def test_unevenly_spaced_keyframes_are_flown_at_one_speed():
    positions, turns = motion(CameraPath([Keyframe((x, 0, 0), (0, 0, 1), UP) for x in (0, 0.1, 3, 10)], seconds=2))
    np.testing.assert_allclose(positions, np.linspace([0, 0, 0], [10, 0, 0], 60), atol=1e-6)
    assert size(turns).max() < 1e-6


def test_a_loop_round_a_circle_stays_on_it_and_closes():
    points = [np.array([np.sin(angle), 0, np.cos(angle)]) for angle in np.radians([0, 40, 100, 150, 200, 260, 310])]
    positions, turns = motion(CameraPath([Keyframe(2 * point, -point, UP) for point in points], loop=True))
    np.testing.assert_allclose(size(positions), 2, rtol=0.01)
    np.testing.assert_allclose(size(positions - np.roll(positions, 1, 0)), 4 * np.pi / 240, rtol=0.01)
    np.testing.assert_allclose(size(turns), 2 * np.pi / 240, rtol=0.03)


@pytest.mark.parametrize("loop", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_any_path_passes_its_keyframes_without_a_jerk(seed, loop, tmp_path):
    path = random_path(seed, loop)
    write_camera_path(tmp_path / "path.json", path)
    assert read_camera_path(tmp_path / "path.json") == path
    views, (positions, turns) = path_views(path), motion(path)
    strides = np.diff(positions, axis=0)
    for steps in (strides, turns):
        assert size(np.diff(steps, axis=0)).max() < 0.35 * size(steps).max()
    for keyframe in path.keyframes:
        nearest = views[size(positions - keyframe.position).argmin()]
        assert np.linalg.norm(nearest.position - keyframe.position) < size(strides).max()
        assert nearest.rotation[2] @ keyframe.forward > 0.99 * np.linalg.norm(keyframe.forward)
        focal_px = 24 / np.tan(np.radians(keyframe.vertical_fov_deg / 2))
        assert nearest.camera.params[0] == pytest.approx(focal_px, rel=0.03)


def test_a_turn_on_the_spot_stays_on_it_with_a_level_horizon():
    headings = [(0, 0.5, 1), (1, -0.5, 0), (1, -0.5, 0), (1, -0.5, 0)]
    path = CameraPath([Keyframe((x, 0, 0), f, UP) for x, f in zip((0, 0, 0, 5), headings, strict=True)])
    positions, turns = motion(path)
    assert size(positions[1:][size(turns) > 0.5 * size(turns).max()]).max() < 0.02
    assert positions[:, 0].min() > -1e-9
    assert max(abs(view.rotation[0] @ UP) for view in path_views(path)) < 1e-9


@pytest.mark.parametrize("seconds", [0.01, 0.07, 0.1])
def test_the_shortest_paths_start_at_the_first_keyframe(seconds):
    for loop in (False, True):
        path = replace(random_path(0, loop), seconds=seconds)
        assert len(path_views(path)) == path.frames
        np.testing.assert_allclose(path_views(path)[0].position, path.keyframes[0].position, atol=1e-9)


def test_a_hand_written_still(tmp_path):
    (tmp_path / "p.json").write_text('{"keyframes": [{"position": [1, 2, 3], "look_at": [1, 7, 3]}]}', "utf-8-sig")
    (view,) = path_views(read_camera_path(tmp_path / "p.json", default_up=(0, 0, 1)))
    np.testing.assert_allclose(view.rotation, [[1, 0, 0], [0, 0, -1], [0, 1, 0]], atol=1e-9)
    np.testing.assert_allclose(view.position, [1, 2, 3])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"keyframes": [KEY], "second": 3}, "did you mean 'seconds'"),
        ({"keyframes": [KEY, {"position": [0, 0, 0]}]}, 'keyframe 2: it needs "position", and either'),
        ({"keyframes": [KEY | {"up": [0, 0, -2]}]}, "parallel"),
        ({"keyframes": [KEY | {"position": [0, float("nan"), 0]}]}, "position must be three numbers"),
        ({"keyframes": [KEY | {"vertical_fov_deg": 0.8}]}, "from 1 to 170"),
        ({"keyframes": [KEY], "seconds": 9000}, "270,000 frames"),
        ({"keyframes": [KEY], "loop": "false"}, "true or false"),
        ({"keyframes": []}, "from 1 to 1000 keyframes"),
        ('{"fps": 1, "fps": 2}', "twice"),
        ('{"keyframes": [],\n}', "not valid JSON.*line"),
    ],
)
def test_mistakes_are_named(content, message, tmp_path):
    (tmp_path / "p.json").write_text(content if isinstance(content, str) else json.dumps(content))
    with pytest.raises(InputError, match=f"p.json: .*{message}"):
        read_camera_path(tmp_path / "p.json")


def test_a_damaged_file_is_refused_or_gives_true_cameras(tmp_path):
    random, refused = np.random.default_rng(0), 0
    junk = [None, True, "1", [], {}, [0, 0, 0], [1e-300] * 3, [1e12, 0, 0], [[1]] * 3, 0, 1, 2.5, -1, 10**400, 1e999]
    for _ in range(500):
        keyframes = [dict(KEY), {"position": [1, 0, 0], "look_at": [0, 0, 4], "up": [0, 1, 0], "vertical_fov_deg": 50}]
        content = {"keyframes": keyframes, "width": 8, "height": 8, "fps": 5, "seconds": 1, "loop": False}
        owner = [content, *keyframes][random.integers(3)]
        owner[random.choice(list(owner))] = junk[random.integers(len(junk))]
        text = bytearray(json.dumps(content).encode())
        if random.random() < 0.2:
            text[random.integers(len(text))] = random.integers(256)
        (tmp_path / "p.json").write_bytes(text)
        try:
            views = path_views(read_camera_path(tmp_path / "p.json"))
        except InputError:
            refused += 1
            continue
        for view in views:
            assert np.isfinite(view.position).all()
            np.testing.assert_allclose(view.rotation @ view.rotation.T, np.eye(3), atol=1e-6)
    assert 0 < refused < 500


def test_the_manual_s_example_is_a_path(tmp_path):
    manual = (Path(__file__).parents[2] / "docs/vfx.md").read_text("utf-8")
    (tmp_path / "p.json").write_text(manual.split("```json")[1].split("```")[0])
    np.testing.assert_allclose(path_views(read_camera_path(tmp_path / "p.json"))[179].position, (1, 0, 1), atol=1e-9)
