"""Videos and Ultra HDR stills are decoded again, by the standards' own formulas."""

import io
import json
import shutil
import struct
from dataclasses import replace
from pathlib import Path

import av
import imagecodecs
import numpy as np
import pytest
from PIL import Image

import mono_hdr_gs
from mono_hdr_gs.capture.cameras import Camera
from mono_hdr_gs.output.camera_path import CameraPath, Keyframe
from mono_hdr_gs.output.video import video_writer
from panorama_hdr.camera.response import srgb_to_linear
from panorama_hdr.errors import InputError
from panorama_hdr.files.ultra_hdr import write_ultra_hdr
from tests import scenes

BT709_TO_BT2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])  # BT.2087
SAVED_RUN = Path(__file__).parents[1] / "saved_runs/format_2"
PAINT = np.array([0.8, 0.4, 0.2])
STILL = CameraPath([Keyframe((0, 0, 0), (0, 0, 1))], 32, 32, 1, 1)


def decode(path):
    """The stream's description, and its frames."""
    with av.open(str(path)) as container:
        stream = container.streams.video[0]
        frames, codec = list(container.decode(stream)), stream.codec_context
        tags = codec.color_primaries, codec.color_trc, codec.colorspace, codec.color_range
        return (codec.profile, codec.codec_tag, codec.pix_fmt, tags, float(stream.average_rate)), frames


def signal(frame):
    """R'G'B' [H, W, 3] from limited-range Y'CbCr: by BT.2020 for 10 bits, and BT.709 for 8."""
    dtype, step, red, blue = ("<u2", 4, 0.2627, 0.0593) if "10" in frame.format.name else ("u1", 1, 0.2126, 0.0722)
    y, *chroma = (np.frombuffer(p, dtype).reshape(p.height, -1)[:, : p.width] / step for p in frame.planes)
    y, cb, cr = (y - 16) / 219, *((plane.repeat(2, 0).repeat(2, 1) - 128) / 224 for plane in chroma)
    r, b = y + 2 * (1 - red) * cr, y + 2 * (1 - blue) * cb
    return np.stack([r, (y - red * r - blue * b) / (1 - red - blue), b], -1)


def nits(frame):
    root = signal(frame).clip(0) ** (1 / 78.84375)
    return 10_000 * (np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)


def patches(colours, dtype):
    return np.array([colours], dtype).repeat(32, 0).repeat(32, 1)


@pytest.fixture(scope="module")
def painted():
    return scenes.painted_sphere(lambda directions: PAINT, 1500)


def test_sdr_is_tagged_bt709_and_keeps_its_colours(tmp_path):
    colours = [(255, 0, 0), (0, 255, 0), (0, 0, 255), (118, 118, 118), (255, 255, 255), (0, 0, 0)]
    with video_writer(tmp_path / "a:b.mp4", 192, 32, 30000 / 1001, hdr=False) as add:
        for _ in range(3):
            add(patches(colours, np.uint8))
    description, frames = decode(tmp_path / "a:b.mp4")
    assert description == ("High", "avc1", "yuv420p", (1, 1, 1, 1), pytest.approx(29.97, abs=1e-3))
    assert [frame.time for frame in frames] == pytest.approx([0, 1001 / 30000, 2002 / 30000])
    np.testing.assert_allclose(255 * signal(frames[-1])[16, 16::32], colours, atol=2.5)
    data = (tmp_path / "a:b.mp4").read_bytes()
    assert data.index(b"moov") < data.index(b"mdat")  # so that it plays while it loads


def test_hdr10_shows_known_nits_and_states_its_light_levels(tmp_path):
    colours = np.array([[0.01] * 3, [0.18] * 3, [1] * 3, [2, 0, 0], [0, 2, 0], [0, 0, 2], [1000 / 203] * 3])
    expected = 203 * colours @ BT709_TO_BT2020.T
    expected[-1] = 750
    with video_writer(tmp_path / "a.mp4", 224, 32, 24, hdr=True) as add:
        for gain in (0.1, 1, 0):
            add(patches(gain * colours, np.float32))
    description, frames = decode(tmp_path / "a.mp4")
    assert description == ("Main 10", "hvc1", "yuv420p10le", (9, 16, 9, 1), 24)
    np.testing.assert_allclose(nits(frames[1])[16, 16::32], expected, rtol=0.02, atol=0.3)
    side = {kind.name: bytes(data) for kind, data in frames[0].side_data.items()}
    assert struct.unpack("2I", side["CONTENT_LIGHT_LEVEL"]) == pytest.approx((750, expected.max(1).mean()), abs=1.1)
    display = np.divide(*np.frombuffer(side["MASTERING_DISPLAY_METADATA"], np.int32, 20).reshape(-1, 2).T)
    assert display == pytest.approx([0.708, 0.292, 0.17, 0.797, 0.131, 0.046, 0.3127, 0.329, 1e-4, 1000])


@pytest.mark.parametrize("hdr", [False, True])
@pytest.mark.parametrize(("size", "padded"), [((1, 3), (16, 16)), ((33, 17), (34, 18))])
def test_any_size_can_be_written(tmp_path, hdr, size, padded):
    with video_writer(tmp_path / "a.mp4", *size, 1, hdr) as add:
        add(np.full((size[1], size[0], 3), 1e6 if hdr else 255, np.float32 if hdr else np.uint8))
    (frame,) = decode(tmp_path / "a.mp4")[1]
    assert (frame.width, frame.height) == padded
    np.testing.assert_allclose(signal(frame), 0.752 if hdr else 1, atol=0.01)


@pytest.mark.parametrize("count", [1, 2, 3])
def test_the_shortest_hdr_clips_keep_time(tmp_path, count):
    with video_writer(tmp_path / "a.mp4", 32, 32, 2, hdr=True) as add:
        for _ in range(count):
            add(patches([(1, 1, 1)], np.float32))
    assert [frame.time for frame in decode(tmp_path / "a.mp4")[1]] == [0, 0.5, 1][:count]


def test_a_failure_leaves_the_old_video(tmp_path):
    (tmp_path / "a.mp4").write_text("old")
    with pytest.raises(KeyboardInterrupt), video_writer(tmp_path / "a.mp4", 32, 32, 1, hdr=False) as add:
        add(patches([(0, 0, 0)], np.uint8))
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_all_three_formats_show_a_wall_equally_bright(painted, tmp_path):
    light = srgb_to_linear(PAINT) / 2
    mono_hdr_gs.render_views(painted, STILL, tmp_path / "sdr.mp4", -1)
    np.testing.assert_allclose(srgb_to_linear(signal(decode(tmp_path / "sdr.mp4")[1][0])[16, 16]), light, rtol=0.07)
    mono_hdr_gs.render_views(painted, STILL, tmp_path / "hdr.mp4", -1, hdr=True)
    shown = nits(decode(tmp_path / "hdr.mp4")[1][0])[16, 16]
    np.testing.assert_allclose(shown, 203 * BT709_TO_BT2020 @ light, rtol=0.03)
    mono_hdr_gs.render_views(painted, STILL, tmp_path / "still.jpg", -1)
    for path in (tmp_path / "still.jpg", mono_hdr_gs.render_views(painted, STILL, tmp_path, -1, hdr=True)[2]):
        np.testing.assert_allclose(imagecodecs.ultrahdr_decode(path.read_bytes())[16, 16, :3], light, rtol=0.07)


def test_photos_of_mixed_sizes_are_shown_upright_between_bars(tmp_path):
    run = scenes.painted_sphere(lambda directions: 0.5 + 0.4 * (directions[:, :1] > 0), 1500, [(0, 0, 1)] * 3)
    views = [replace(view, camera=Camera("SIMPLE_PINHOLE", 64, 32, (40, 32, 16))) for view in run.survey.views]
    run = replace(run, survey=replace(run.survey, views=(replace(views[0], orientation=6), *views[1:])))
    mono_hdr_gs.render_views(run, "train", tmp_path / "a.mp4")
    turned, level, _ = (signal(frame)[..., 1] for frame in decode(tmp_path / "a.mp4")[1])
    assert level[16, [2, -3]] == pytest.approx([0.9, 0.5], abs=0.03)  # facing +z with y up, +x is on the left
    assert turned[[2, -3, 16, 16], [32, 32, 2, -3]] == pytest.approx([0.9, 0.5, 0, 0], abs=0.03)


def test_an_orbit_video_is_eight_smooth_seconds(tmp_path):
    run = scenes.painted_sphere(lambda directions: 0.5 + 0.4 * directions, 500)
    views = tuple(replace(view, camera=Camera("SIMPLE_PINHOLE", 32, 24, (30, 16, 12))) for view in run.survey.views)
    mono_hdr_gs.render_views(replace(run, survey=replace(run.survey, views=views)), "orbit", tmp_path / "a.mp4")
    description, frames = decode(tmp_path / "a.mp4")
    colours = np.array([signal(frame).mean((0, 1)) for frame in frames])
    assert len(frames) / description[-1] == 8
    assert np.abs(colours - np.roll(colours, 1, 0)).max() < 0.03 < 0.6 < np.ptp(colours[:, 0])


def test_the_command_flies_a_hand_written_path(command, tmp_path):
    keyframes = [{"position": [x, 0, 0], "look_at": [0, 0, 3]} for x in (-0.5, 0.5)]
    (tmp_path / "p.json").write_text(json.dumps({"keyframes": keyframes, "width": 48, "height": 32, "seconds": 0.2}))
    words = "render", SAVED_RUN, "--views", tmp_path / "p.json"
    assert command(*words, "--out", tmp_path / "a.MP4")[0] == command(*words, "--out", tmp_path / "frames")[0] == 0
    stills = [np.asarray(Image.open(path)) / 255 for path in sorted(tmp_path.glob("frames/frame_000?.png"))]
    assert len(stills) == 6
    assert np.abs([signal(frame) for frame in decode(tmp_path / "a.MP4")[1]] - np.array(stills)).mean() < 0.04


def test_ultra_hdr_holds_highlights_and_is_an_ordinary_jpeg_too(tmp_path):
    colours = np.array([[0.02] * 3, [0.18] * 3, [1] * 3, [20] * 3, [1e9] * 3, [8, 4, 2]])
    write_ultra_hdr(tmp_path / "a.jpg", patches(colours, np.float32)[1:, 1:])
    data = (tmp_path / "a.jpg").read_bytes()
    np.testing.assert_allclose(imagecodecs.ultrahdr_decode(data)[16, 16::32, :3], colours.clip(0, 49.26), rtol=0.05)
    assert (np.diff(np.asarray(Image.open(io.BytesIO(data)), int)[16, 16:160:32, 1]) > 0).all()
    with pytest.raises(InputError, match="8 to 8192"):
        write_ultra_hdr(tmp_path / "b.jpg", np.ones((8, 8200, 3), np.float32))


def test_the_video_that_a_run_was_trained_on_is_never_replaced(tmp_path):
    manifest = json.loads((SAVED_RUN / "run.json").read_text()) | {"capture_folder": str(tmp_path / "walk.mp4")}
    shutil.copytree(SAVED_RUN, tmp_path / "run")
    (tmp_path / "run/run.json").write_text(json.dumps(manifest))
    (tmp_path / "walk.mp4").write_text("precious")
    with pytest.raises(InputError, match="trained on"):
        mono_hdr_gs.render_views(mono_hdr_gs.load_run(tmp_path / "run"), "orbit", tmp_path / "run/../walk.mp4")
    assert (tmp_path / "walk.mp4").read_text() == "precious"
