"""Bare photos and videos."""

import shutil
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from PIL import Image

import mono_hdr_gs
from mono_hdr_gs.capture.loading import load_capture
from mono_hdr_gs.demo import CAPTURE
from mono_hdr_gs.posing.video import extract_frames
from panorama_hdr import InputError

PHOTOS = sorted((CAPTURE / "images").iterdir())


def write_video(path, pictures, **settings):
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 30, {"crf": "8", "preset": "ultrafast"})
        stream.codec_context.height, stream.codec_context.width = pictures[0].shape[:2]
        if turn := settings.pop("rotation", 0):
            stream.set_display_rotation(turn)
        for name, value in settings.items():
            setattr(stream.codec_context, name, value)
        for picture in pictures:
            frame = av.VideoFrame.from_ndarray(picture).reformat(
                format="yuv420p", dst_colorspace=settings.get("colorspace", 5)
            )
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def test_a_bare_folder_gets_the_true_poses_and_is_left_alone(tmp_path, caplog):
    scene = shutil.copytree(CAPTURE / "images", tmp_path / "my photos")
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (300, 400, 3), np.uint8)).save(scene / "z cat.png")
    (scene / "z empty.jpg").touch()
    before = sorted(scene.rglob("*"))

    def interrupt(progress):
        if progress.stage == "Reading photos":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        mono_hdr_gs.train(scene, tmp_path / "run", holdout=8, steps=2, report=interrupt)
    with pytest.raises(InputError, match="add --resume"):
        mono_hdr_gs.train(scene, tmp_path / "run")
    stages = set()
    run = mono_hdr_gs.train(
        scene, tmp_path / "run", holdout=8, steps=2, resume=True, report=lambda p: stages.add(p.stage)
    )
    assert "Finding features" not in stages and sorted(scene.rglob("*")) == before
    assert "z cat.png" in caplog.text and "z empty.jpg" in caplog.text

    true = load_capture(CAPTURE, None, print).survey
    assert len(run.survey.views) >= 40 and len(run.survey.test_views) >= 4
    turns = np.array([view.rotation.T @ true.view_named(view.name).rotation for view in run.survey.views])
    assert (
        np.median(np.abs(turns - np.median(turns, axis=0)).max(axis=(1, 2))) < 0.01
    )  # one rotation relates the frames
    assert run.survey.views[0].camera.params[0] == pytest.approx(true.views[0].camera.params[0], rel=0.02)


@pytest.mark.slow
def test_a_video_trains_from_frames_kept_in_the_run(tmp_path):
    video = write_video(tmp_path / "walk.MOV", [np.asarray(Image.open(path)) for path in PHOTOS[:18]])
    mono_hdr_gs.train(video, tmp_path / "run", steps=100)
    video.unlink()
    moved = mono_hdr_gs.load_run((tmp_path / "run").rename(tmp_path / "moved"))
    assert len(moved.survey.views) >= 12 and mono_hdr_gs.evaluate_run(moved).ldr_psnr > 18


def test_the_sharpest_frames_are_taken_upright_and_in_their_own_colours(tmp_path):
    sharp = np.array(Image.open(PHOTOS[0]))
    sharp[:60, :60] = 220, 30, 60
    pictures = [sharp if number in (1, 7, 8) else cv2.blur(sharp, (9, 1)) for number in range(12)]
    extract_frames(
        write_video(tmp_path / "a.mp4", pictures, colorspace=1, rotation=-90), tmp_path / "frames", 3, lambda *_: None
    )
    assert sorted(path.stem for path in (tmp_path / "frames").iterdir()) == ["000001", "000007", "000008"]
    frame = np.asarray(Image.open(tmp_path / "frames/000001.jpg"))
    assert frame.shape == (400, 300, 3)
    np.testing.assert_allclose(frame[30, -30], (220, 30, 60), atol=4)


def test_what_cannot_be_posed_is_explained_and_leaves_no_run(tmp_path):
    grey = np.full((64, 96, 3), 99, np.uint8)
    (tmp_path / "blank").mkdir()
    for number in range(4):
        Image.fromarray(grey).save(tmp_path / "blank" / f"{number}.png")
    (tmp_path / "text.mp4").write_text("#EXTM3U\n#EXTINF:1,\nother.ts\n")
    for scene, options, cause in (
        (tmp_path / "blank", {}, "no poses could be found"),
        (tmp_path / "blank", {"camera_model": "wide"}, "OPENCV_FISHEYE"),
        (tmp_path / "blank/0.png", {}, "give a folder"),
        (tmp_path / "text.mp4", {}, "not a readable video"),
        (write_video(tmp_path / "hlg.mp4", [grey] * 4, color_trc=18), {}, "HLG"),
        (CAPTURE, {"frames": 9}, "already has poses"),
    ):
        with pytest.raises(InputError, match=cause):
            mono_hdr_gs.train(scene, tmp_path / "run", **options)
        assert not (tmp_path / "run").exists()


def test_untagged_hd_video_with_wide_pixels(tmp_path):
    with av.open(tmp_path / "a.mp4", "w") as container:
        stream = container.add_stream("libx264", 30, width=960, height=720)
        stream.codec_context.sample_aspect_ratio = Fraction(4, 3)
        planes = np.repeat(np.uint8([150, 83, 65]), [960 * 720, 480 * 360, 480 * 360])  # (40, 200, 60) by BT.709
        container.mux(
            [*stream.encode(av.VideoFrame.from_ndarray(planes.reshape(1080, 960), "yuv420p")), *stream.encode()]
        )
    extract_frames(tmp_path / "a.mp4", tmp_path / "frames", None, lambda *_: None)
    frame = np.asarray(Image.open(tmp_path / "frames/000000.jpg"))
    assert frame.shape == (720, 1280, 3)
    np.testing.assert_allclose(frame[9, 9], (40, 200, 60), atol=5)
