"""Clipped light, recovered in a room whose light obeys physics."""

import shutil
import signal
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

import mono_hdr_gs
from mono_hdr_gs.capture.cameras import Camera
from mono_hdr_gs.lighting.probes import draw_probe
from mono_hdr_gs.recovery.ray_kernel import SolidGrid
from mono_hdr_gs.scene.converters import Converters
from panorama_hdr.photometry.illuminance import illuminance_lux
from tests import scenes
from tests.conftest import DEVICES
from tests.splats.box_room import BoxRoom
from tests.splats.test_ply import read as read_ply

CAMERA = Camera("SIMPLE_PINHOLE", 160, 120, (95.0, 80.0, 60.0))
UP, SIDEWAYS = (0, 1, 0), (1, 0, 0)
SPOTS = [(0, -0.3, 0), (-0.7, -0.4, 0.5), (0.5, -0.1, -0.6)]


@pytest.fixture(scope="module")
def room():
    return BoxRoom(wall_albedo=0.55)


@pytest.fixture(scope="module", params=DEVICES)
def lit_folder(request, room, tmp_path_factory):
    folder = tmp_path_factory.mktemp("lit")
    scenes.write_capture(folder / "scene", views=48, camera=CAMERA, room=room)
    mono_hdr_gs.train(folder / "scene", folder / "run", holdout=8, steps=1500, device=request.param)
    return folder / "run"


@pytest.fixture(scope="module")
def lit(lit_folder):
    return mono_hdr_gs.load_run(lit_folder)


def calibrated(lit_folder, tmp_path, rows):
    table = tmp_path / "meters.csv"
    np.savetxt(table, rows, "%.4f", ",", header="x,y,z,nx,ny,nz,lux", comments="")
    return mono_hdr_gs.calibrate(shutil.copytree(lit_folder, tmp_path / "run", dirs_exist_ok=True), table)


@pytest.mark.parametrize("normal", [UP, SIDEWAYS])
@pytest.mark.parametrize("spot", SPOTS)
def test_the_shading_of_the_walls_gives_the_lux_of_a_clipped_panel(lit, room, spot, normal):
    assert room.panel_cd_m2 > 20 * scenes.CLIP_CD_M2
    reading, truth = mono_hdr_gs.measure_lux(lit, spot, normal=normal), scenes.true_lux(spot, normal, room)
    assert reading.lux == pytest.approx(truth, rel=0.2)
    assert reading.lux_low < truth < reading.lux_high < 2.2 * reading.lux_low


def test_a_darker_room_that_photographs_as_bright_has_a_brighter_lamp(lit, room, tmp_path):
    dark = BoxRoom(wall_albedo=0.25)
    assert dark.panel_cd_m2 > 1.7 * room.panel_cd_m2
    scene = scenes.write_capture(tmp_path / "scene", views=48, camera=CAMERA, room=dark)
    reading = mono_hdr_gs.measure_lux(mono_hdr_gs.train(scene, tmp_path / "run", steps=1000), SPOTS[0], normal=UP)
    assert reading.lux == pytest.approx(scenes.true_lux(SPOTS[0], UP, dark), rel=0.25)


@pytest.mark.parametrize(("stops", "measured"), [(-6, True), pytest.param(-3, False, marks=pytest.mark.slow)])
def test_a_few_dark_shots_measure_the_lamp_only_if_it_does_not_clip_in_them(room, tmp_path, stops, measured):
    scene = scenes.write_capture(tmp_path / "scene", views=60, camera=CAMERA, room=room, stops=(0, 0, 0, 0, stops))
    reading = mono_hdr_gs.measure_lux(mono_hdr_gs.train(scene, tmp_path / "run", steps=1200), SPOTS[1], normal=UP)
    assert reading.lux == pytest.approx(scenes.true_lux(SPOTS[1], UP, room), rel=0.1 if measured else 0.25)
    assert (reading.measured_share > 0.9) == measured


def test_the_recovered_lamp_has_no_halo_in_new_views(lit, room):
    for position in ((0.2, -0.2, 0.3), (-0.6, 0.1, -0.4)):
        rotation = scenes.looking(np.subtract((0, 1.3, 0), position))
        pose = tuple(map(tuple, scenes.pose_matrix(rotation, np.array(position))[:3]))
        drawn = 179 * mono_hdr_gs.render_view(lit, replace(lit.survey.views[0], world_to_camera=pose)).hdr.radiance
        truth = scenes.true_view_cd_m2(CAMERA, rotation, np.array(position), room)
        outside_px = cv2.distanceTransform((truth[..., 1] < room.panel_cd_m2).astype(np.uint8), cv2.DIST_L2, 3)
        ring = (outside_px > 2) & (outside_px < 8)
        assert drawn[ring].mean() < 1.25 * truth[ring].mean()
        assert np.median(drawn[outside_px == 0]) == pytest.approx(room.panel_cd_m2, rel=0.3)


def test_the_hdr_ply_lights_a_surface_as_lux_says(lit, tmp_path):
    mono_hdr_gs.export_ply(lit, tmp_path / "hdr.ply", hdr=True)
    stored, unit = read_ply(tmp_path / "hdr.ply"), lit.survey.unit
    means = torch.tensor(lit.survey.to_scene(stored.means.T).T).float().contiguous()
    dimmed = {"colours": stored.colours / 1000, "harmonics": stored.harmonics / 1000}
    stored = replace(stored, means=means, log_scales=stored.log_scales - np.log(unit), **dimmed)
    probe = draw_probe(replace(lit, scene=stored, converters=Converters.identity()), np.array(SPOTS[1]), np.eye(3), 256)
    expected = mono_hdr_gs.measure_lux(lit, SPOTS[1], normal=UP).lux
    assert illuminance_lux(1000 * probe.radiance, UP) == pytest.approx(expected, rel=0.02)


def test_one_reading_under_the_lamp_corrects_the_lamp_everywhere(lit_folder, lit, room, tmp_path):
    place = (0.3, -0.3, 0.3)
    run = calibrated(lit_folder, tmp_path, [(*place, *UP, scenes.true_lux(place, UP, room))])
    for spot in SPOTS:
        reading, truth = mono_hdr_gs.measure_lux(run, spot, normal=UP), scenes.true_lux(spot, UP, room)
        assert reading.lux == pytest.approx(truth, rel=0.08)
        assert reading.lux_low < truth < reading.lux_high < 1.4 * reading.lux_low


@pytest.mark.parametrize(("scale", "lamp"), [(1.0, 2.0), (0.8, 0.6), (4.0, 1.0)])
def test_readings_facing_both_ways_tell_the_scale_from_the_lamp(lit_folder, lit, tmp_path, scale, lamp):
    up, down = (mono_hdr_gs.measure_lux(lit, SPOTS[0], normal=(0, sign, 0)) for sign in (1, -1))
    wanted = scale * up.lux * (1 + (lamp - 1) * up.inferred_share), scale * down.lux
    rows = [(*SPOTS[0], 0, sign, 0, lux) for sign, lux in zip((1, -1), wanted, strict=True)]
    run = calibrated(lit_folder, tmp_path, rows)
    assert [mono_hdr_gs.measure_lux(run, row[:3], normal=row[3:6]).lux for row in rows] == pytest.approx(
        wanted, rel=0.1
    )
    assert run.clip_cd_m2 == pytest.approx(scale * lit.clip_cd_m2, rel=0.1)
    again = mono_hdr_gs.calibrate(tmp_path / "run", tmp_path / "meters.csv")
    assert (again.clip_cd_m2, again.metering) == (run.clip_cd_m2, run.metering)


def test_a_mistyped_reading_is_named_and_outvoted(lit_folder, room, tmp_path, caplog):
    rows = [(*spot, *UP, scenes.true_lux(spot, UP, room)) for spot in SPOTS]
    run = calibrated(lit_folder, tmp_path, [*rows, (0, 0, 0, *UP, 10 * scenes.true_lux((0, 0, 0), UP, room))])
    assert [record.message.split(": ")[0][-6:] for record in caplog.records] == ["line 5"]
    assert mono_hdr_gs.measure_lux(run, SPOTS[0], normal=UP).lux == pytest.approx(rows[0][-1], rel=0.08)


def test_nothing_is_changed_when_nothing_clips(tmp_path):
    stages = set()
    scene = scenes.write_capture(tmp_path / "scene", stops=(-5,))
    run = mono_hdr_gs.train(scene, tmp_path / "run", steps=50, report=lambda progress: stages.add(progress.stage))
    assert "Recovering light" not in stages
    assert len(run.sources) == 0
    assert mono_hdr_gs.measure_lux(run).lux_high is not None


@pytest.mark.parametrize("share", [0.5, 1.0])
def test_photos_that_are_mostly_white_give_a_bounded_answer(own_capture, tmp_path, share):
    for path in (own_capture / "images").iterdir():
        with Image.open(path) as photo:
            pixels, exif = np.array(photo), photo.getexif()
        pixels[: round(share * len(pixels))] = 255
        Image.fromarray(pixels).save(path, exif=exif)
    reading = mono_hdr_gs.measure_lux(mono_hdr_gs.train(own_capture, tmp_path / "run", steps=200))
    assert 0 < reading.lux_low < reading.lux < 100 * np.pi * scenes.CLIP_CD_M2
    assert reading.lux_high / reading.lux_low > 1.8  # EXIF alone gives 1.56


def test_a_run_stopped_before_recovery_is_a_lower_bound_until_it_is_resumed(capture, tmp_path, command):
    def interrupt(progress):
        if progress.stage == "Recovering light":
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        mono_hdr_gs.train(capture, tmp_path / "run", steps=200, report=interrupt)
    output = command("lux", tmp_path / "run")[1]
    assert output.startswith("at least")
    assert "--resume" in output
    assert mono_hdr_gs.measure_lux(mono_hdr_gs.train(capture, tmp_path / "run", resume=True)).inferred_share > 0


@pytest.mark.parametrize("seed", range(3))
def test_rays_stop_at_the_first_solid_cube(seed):
    random = np.random.default_rng(seed)
    shells = np.concatenate([radius * scenes.sphere_directions(20_000) for radius in (0.5, 1.0)])
    origin, directions = random.uniform(-0.2, 0.2, (1, 3)), random.permutation(scenes.sphere_directions(200))[None]
    grid, ones = SolidGrid.of(shells, 0.05), np.ones((1, 200))
    hits = grid.first_hits(origin, directions, 0 * ones, 9 * ones)[0]
    offsets = shells[hits] - origin
    assert np.mean(hits < 20_000) > 0.95
    assert np.linalg.norm(np.cross(offsets, directions[0]), axis=1)[hits >= 0].max() < 0.05 * 3**0.5
    assert (grid.first_hits(origin, directions, 0 * ones, 0.05 * ones) == -1).all()
