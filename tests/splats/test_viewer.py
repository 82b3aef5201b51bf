"""The viewer's readings, pictures, pacing and files, without a browser."""

import shlex
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import mono_hdr_gs
from mono_hdr_gs import InputError
from mono_hdr_gs.scene import storage
from mono_hdr_gs.scene.watching import is_watched
from mono_hdr_gs.viewer import following, pacing, texts
from mono_hdr_gs.viewer.following import Follower
from mono_hdr_gs.viewer.jobs import Worker
from mono_hdr_gs.viewer.picking import meter_position, pick, rounded
from mono_hdr_gs.viewer.pictures import CLIPPED_RGB, EMPTY_RGB, INFERRED_RGB, Look, Mode, draw_picture, fitted_scale
from mono_hdr_gs.viewer.run_subject import RunSubject
from mono_hdr_gs.viewer.saving import save_in_run
from mono_hdr_gs.viewer.stage import Stage
from mono_hdr_gs.viewer.subjects import keyframe, level_axes
from panorama_hdr.false_colour import false_colour
from panorama_hdr.files.meter_table import read_meter_table
from tests import scenes
from tests.splats import viewed

CPU = torch.device("cpu")
LEFT, RIGHT, LAMP = (0.2, 0.6), (0.8, 0.6), (0.5, 0.25)  # in the first photo, across and down


@pytest.fixture(scope="module")
def shell():
    return RunSubject(viewed.lit_shell())


def first_camera(subject, side=100):
    return subject.pinhole(next(iter(subject.viewpoints().values())), side, side)


def colours(picture):
    return [picture[int(down * 100), int(across * 100)].tolist() for across, down in (LEFT, RIGHT, LAMP)]


@pytest.mark.parametrize("side", [60, 2000])
def test_a_click_reads_luminance_and_says_what_is_inferred(shell, side):
    left, right, lamp = (pick(shell, first_camera(shell, side), *place) for place in (LEFT, RIGHT, LAMP))
    expected = viewed.LEFT_CD_M2, viewed.RIGHT_CD_M2, viewed.LAMP_CD_M2
    assert (left.luminance, right.luminance, lamp.luminance) == pytest.approx(expected, rel=0.01)
    assert (left.inferred_share, lamp.inferred_share) == pytest.approx((0, 7 / 8), abs=0.01)
    assert f"{lamp.luminance:.0f} cd/m²" in texts.luminance(shell, lamp)
    assert "% of this is inferred" in texts.luminance(shell, lamp)
    assert "None of this is inferred" in texts.luminance(shell, left)


def test_a_click_finds_the_surface_and_its_normal_in_the_input_frame(shell):
    random = np.random.default_rng(0)
    for _ in range(8):
        eye = keyframe(viewed.CENTRE + random.uniform(-0.4, 0.4, 3), random.normal(size=3), (0, 1, 0), 70)
        camera, place = shell.pinhole(eye, 900, 500), random.random(2)
        picked = pick(shell, camera, *place)
        outward = (picked.point - viewed.CENTRE) / viewed.RADIUS
        assert np.linalg.norm(outward) == pytest.approx(1, abs=0.02)
        assert camera.project(outward[None])[0][0, :2] == pytest.approx(place * (900, 500), abs=0.5)
        assert picked.normal @ outward < -0.97
        assert 0.95 < np.linalg.norm(meter_position(shell, picked) - viewed.CENTRE) / viewed.RADIUS < 0.99


def test_empty_space_has_no_reading_and_no_colour_of_the_scale(shell):
    camera = shell.pinhole(keyframe(viewed.CENTRE + 9, (1, 1, 1), (0, 1, 0), 60), 20, 20)
    assert pick(shell, camera, 1.0, 0.0) is None
    assert not draw_picture(shell, camera, Look(Mode.FALSE_COLOUR)).any()
    assert (draw_picture(shell, camera, Look(Mode.INFERRED)) == EMPTY_RGB).all()


def test_the_three_pictures(shell):
    camera, scale = first_camera(shell), fitted_scale(shell, list(shell.viewpoints().values()))
    assert scale.low <= viewed.RIGHT_CD_M2 < viewed.LAMP_CD_M2 <= scale.high
    plain, brighter = (colours(draw_picture(shell, camera, Look(ev=ev))) for ev in (0, 2))
    assert plain[0] + brighter[1] == pytest.approx([123.6] * 6, abs=1)  # a fifth of white, in sRGB
    expected = false_colour(np.array([[viewed.LEFT_CD_M2, viewed.RIGHT_CD_M2, viewed.LAMP_CD_M2]]), scale)[0]
    assert colours(draw_picture(shell, camera, Look(Mode.FALSE_COLOUR, 3, scale))) == pytest.approx(expected, abs=5)
    left, right, lamp = colours(draw_picture(shell, camera, Look(Mode.INFERRED)))
    assert min(left) == max(left) > max(right)
    assert lamp == pytest.approx(INFERRED_RGB, abs=26)


def test_an_unrecovered_relative_run_claims_neither_a_unit_nor_its_lamp():
    subject = RunSubject(replace(viewed.lit_shell(exif=False, recovered=False), steps=9))
    left, lamp = (pick(subject, first_camera(subject), *place) for place in (LEFT, LAMP))
    assert (left.luminance, left.lower_bound) == (pytest.approx(0.2, rel=0.01), False)
    text = texts.luminance(subject, lamp)
    assert all(words in text for words in ("at least", "relative", "step 1 "))
    assert "cd/m" not in text + subject.luminance_unit
    assert colours(draw_picture(subject, first_camera(subject), Look(Mode.INFERRED)))[2] == list(CLIPPED_RGB)


def test_every_viewpoint_is_level_even_for_a_rolled_photo_or_one_facing_down(shell):
    poses = scenes.looking((0, 0, 1), (1, 2, 0)), scenes.looking((0, -1, 0), (1, 0, 0))
    views = [
        replace(view, world_to_camera=tuple(map(tuple, np.column_stack([pose, np.zeros(3)]))))
        for view, pose in zip(shell.run.survey.views, poses, strict=False)
    ]
    subject = RunSubject(replace(shell.run, survey=replace(shell.run.survey, views=tuple(views))))
    rolled, down = (subject.pinhole(eye, 8, 8).world_to_camera[:3, :3] for eye in subject.viewpoints().values())
    assert rolled == pytest.approx(scenes.looking((0, 0, 1)))
    assert down == pytest.approx(poses[1], abs=0.05)


def test_the_stage_is_level_unmirrored_and_reversible():
    random = np.random.default_rng(0)
    for up in [*np.eye(3), *-np.eye(3), *scenes.sphere_directions(20)]:
        stage, point = Stage(random.normal(size=3) * 1e6, level_axes(up), 0.3), random.normal(size=3)
        assert np.linalg.det(stage.axes) == pytest.approx(1)
        assert stage.place(stage.centre + up) == pytest.approx([0, 0, 0.3], abs=1e-8)
        assert stage.point(stage.place(point)) == pytest.approx(point, abs=1e-8)


@pytest.mark.parametrize("unit", [1e-5, 1, 3e4])
def test_coordinates_can_be_pasted_into_a_meter_table(tmp_path, unit):
    position = np.array([1.234, -1e-7, 12.5]) * unit
    row = ",".join([*rounded(position, unit), *rounded(np.array([0.0, 1, 0])), "300"])
    (tmp_path / "meters.csv").write_text(f"x,y,z,nx,ny,nz,lux\n{row}\n")
    assert read_meter_table(tmp_path / "meters.csv")[0].position == pytest.approx(position, abs=1e-5 * unit)


def test_a_distance_is_in_metres_only_once_they_are_known(shell):
    assert " m<" not in texts.distance(shell, 4.0, 0)
    assert "--metres-per-unit 0.5<" in texts.distance(shell, 4.0, 2.0)
    assert ">1 m<" in texts.distance(RunSubject(replace(shell.run, metres_per_unit=0.25)), 4.0, 0)


def test_names_stay_text():
    name = "-<img src=x> '$(a)' \udcff"
    assert shlex.split(texts.command("render", Path(name)))[2] == str(Path.cwd() / name)
    for html in (texts.note(name), texts.figure(name, name), texts.pasteable(name, name)):
        assert b"<img" not in html.encode()


@pytest.mark.parametrize(("fixed_s", "pixel_s"), [(0.003, 3e-8), (0.02, 1e-7), (0, 1.2e-6)])
def test_the_pixel_budget_settles_on_its_frame_time(fixed_s, pixel_s):
    budget = pacing.PixelBudget(0.04, 80_000)
    for _ in range(30):
        budget.record(budget.pixels, fixed_s + pixel_s * budget.pixels)
    assert fixed_s + pixel_s * budget.pixels == pytest.approx(0.04, rel=0.02)
    settled = budget.pixels
    budget.record(settled, 60.0)
    assert settled > budget.pixels >= max(settled / 2, pacing.MIN_PIXELS)


def test_a_scene_that_is_slow_at_any_size_is_not_shrunk_for_nothing():
    budget = pacing.PixelBudget(0.04, 80_000)
    for _ in range(80):
        budget.record(budget.pixels, 0.1 + 1e-7 * budget.pixels)
    assert 10 * pacing.MIN_PIXELS < budget.pixels < 0.03 / 1e-7


def test_moving_never_waits_for_a_sharp_frame_and_never_shows_a_stale_one():
    sent, sharpening, release = [], threading.Event(), threading.Event()

    def drawing(number):
        def draw(pixels):
            if pixels > pacing.MAX_PIXELS / 4 and number == 1:
                sharpening.set()
                release.wait(60)
            return np.full((2, 2, 3), number)

        return draw

    pacer = pacing.Pacer(lambda picture, sharp: sent.append((picture.max(), sharp)), pytest.fail)
    pacer.show(drawing(1))
    assert sharpening.wait(60)
    pacer.show(drawing(2))
    viewed.until(lambda: len(sent) == 2)
    release.set()
    viewed.until(lambda: len(sent) == 3)
    pacer.refresh(drawing(3))
    viewed.until(lambda: len(sent) == 4)
    pacer.close()
    assert sent == [(1, False), (2, False), (2, True), (3, True)]


def test_a_worker_skips_outdated_jobs_reports_failures_and_finishes_its_saves():
    done, release = [], threading.Event()
    worker = Worker(done.append)
    worker.add(lambda: release.wait(60))
    for number in range(3):
        worker.replace(lambda number=number: done.append(number))
    worker.add(lambda: mono_hdr_gs.load_run("nowhere"))
    release.set()
    viewed.until(lambda: done)
    worker.close()
    assert done == [2, "nowhere: no such run"]


def test_saves_never_replace_one_another(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        paths = list(pool.map(lambda n: save_in_run(tmp_path, "a.txt", lambda p: p.write_text(str(n))), range(24)))
    assert [path.read_text() for path in paths] == list(map(str, range(24)))
    assert sorted((tmp_path / "viewer").iterdir()) == [tmp_path / f"viewer/a_{n:03d}.txt" for n in range(1, 25)]


def test_a_save_leaves_nothing_outside_the_run_or_after_a_failure(tmp_path):
    for name in ("run", "linked", "elsewhere"):
        (tmp_path / name).mkdir()
    (tmp_path / "linked/viewer").symlink_to(tmp_path / "elsewhere")
    for folder, cause in (("linked", "is a link"), ("gone", "cannot write"), ("run", "cannot write")):
        with pytest.raises(InputError, match=cause):
            save_in_run(tmp_path / folder, "a.txt", lambda path: (path.touch(), path.mkdir()))
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_a_run_is_followed_from_an_empty_folder_to_its_calibration(tmp_path, shell):
    follower, early = Follower(tmp_path, CPU), replace(viewed.lit_shell(recovered=False), steps=4)
    assert not follower.poll()
    assert not list(tmp_path.iterdir())  # or train would refuse the folder
    viewed.save_manifest(tmp_path, early)
    assert follower.poll()
    assert (follower.sighting.run, is_watched(tmp_path)) == (None, True)
    viewed.save(tmp_path, early)
    assert follower.poll()
    assert (follower.sighting.status, follower.sighting.share_done) == ("Step 1 of 4.", 0.25)
    (tmp_path / storage.TENSORS).write_bytes(b"damaged")
    assert follower.poll()
    assert (follower.sighting.run.step, "damaged" in follower.sighting.status) == (1, True)
    viewed.save(tmp_path, shell.run)
    viewed.save_manifest(tmp_path, shell.run, metered_clip_cd_m2=50.0)
    assert follower.poll()
    assert (follower.sighting.run.clip_cd_m2, follower.sighting.share_done, follower.sighting.status) == (50, None, "")
    assert not follower.poll()


def test_a_finished_run_is_not_written_to(tmp_path, shell):
    before = set(viewed.save(tmp_path, shell.run).iterdir())
    Follower(tmp_path, CPU).poll()
    assert set(tmp_path.iterdir()) == before


@pytest.mark.parametrize(
    ("name", "cause"),
    [("mistyped", "no such run"), ("", "not a run"), ("a.ply", "cannot read"), ("a.jpg", "not a PLY")],
)
def test_a_wrong_path_is_an_error(tmp_path, command, monkeypatch, name, cause):
    monkeypatch.setattr(following, "APPEAR_S", 0)
    (tmp_path / "a.jpg").write_text("a photo")
    status, _, error = command("view", tmp_path / name)
    assert status == 1
    assert f"{tmp_path / name}: " in error
    assert cause in error
