import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import mono_hdr_gs
import panorama_hdr
from mono_hdr_gs import InputError
from mono_hdr_gs.capture.survey import pose_matrix
from mono_hdr_gs.lighting.batch import light_at_points
from mono_hdr_gs.lighting.coverage import draw_depth_maps
from mono_hdr_gs.lighting.panorama_intervals import interval_attributes
from mono_hdr_gs.lighting.probes import panorama_axes
from mono_hdr_gs.lighting.room import find_room
from mono_hdr_gs.lighting.work_plane import MAX_POINTS, GridLayout, lay_out
from mono_hdr_gs.pipeline.calibration import KnownDistance
from mono_hdr_gs.pipeline.grid import measure_grid, write_grid
from mono_hdr_gs.raster.interface import Gaussians
from mono_hdr_gs.scene.sources import NO_SOURCE, Sources
from panorama_hdr.camera.response import linear_to_srgb
from tests import scenes

METRE = 0.4  # in the model's units
HALF_ROOM_M, FLOOR_M, PANEL_HALF_M = np.array([2.0, 1.4, 1.5]), -1.4, 0.4
CUPBOARD_M, HALF_CUPBOARD_M = np.array([1.2, -0.75, 0.7]), np.array([0.35, 0.65, 0.35])
WALL, PANEL = 0.05, 8.0  # of the clip level
TURN = np.array([[np.cos(0.4), 0, np.sin(0.4)], [0, 1, 0], [-np.sin(0.4), 0, np.cos(0.4)]])  # room to model


def in_model(points_m):
    return np.asarray(points_m) @ TURN.T * METRE


def in_room_m(points):
    return np.asarray(points) @ TURN / METRE


def box(centre_m, half_m, step_m=0.1):
    """The centres and scales of flat Gaussians that tile a box."""
    for axis in range(3):
        spans = [np.arange(-half + step_m / 2, half, step_m) for half in half_m]
        spans[axis] = np.array([-1, 1]) * half_m[axis]
        points = np.stack(np.meshgrid(*spans), -1).reshape(-1, 3) + centre_m
        yield np.hstack([points, np.tile(np.where(np.arange(3) == axis, 0.002, 0.7 * step_m), (len(points), 1))])


@pytest.fixture(scope="module")
def room():
    """Evenly glowing walls, a cupboard and a square hanging panel, turned away from the model's axes."""
    panel = list(box([0, 1.0, 0], np.array([PANEL_HALF_M, 0.005, PANEL_HALF_M]), 0.01001))[1]
    panel = panel[panel[:, 1] < 1.0]
    parts = np.vstack([*box(0, HALF_ROOM_M), *box(CUPBOARD_M, HALF_CUPBOARD_M), panel])
    lit = torch.arange(len(parts)) >= len(parts) - len(panel)
    gaussians = Gaussians(
        torch.tensor(in_model(parts[:, :3]).T).float().contiguous(),
        torch.tensor([[np.cos(0.2)], [0], [np.sin(0.2)], [0]]).float().repeat(1, len(parts)),
        torch.tensor(np.log(parts[:, 3:] * METRE).T).float().contiguous(),
        torch.full((1, len(parts)), 4.0),
        torch.where(lit, PANEL ** (1 / 3), float(linear_to_srgb(WALL))).repeat(3, 1),
        torch.zeros(0, len(parts)),
    )
    run, random = scenes.painted_sphere(lambda directions: 0.5, 1), np.random.default_rng(0)
    poses = (
        pose_matrix(view.rotation, in_model(random.uniform(-0.6, 0.6, 3) * [1, 0.2, 1])) for view in run.survey.views
    )
    views = [replace(v, world_to_camera=tuple(map(tuple, p[:3]))) for v, p in zip(run.survey.views, poses, strict=True)]
    run = replace(run, scene=gaussians, survey=replace(run.survey, views=tuple(views)), metres_per_unit=1 / METRE)
    return replace(
        run, sources=Sources(torch.where(lit, 0, NO_SOURCE), np.array([[0.09]])), depth_maps=draw_depth_maps(run)
    )


@pytest.fixture(scope="module")
def grid(room):
    return measure_grid(room, GridLayout(points=48))


def true_lux(point_m):
    """The panel's form factor is that of four rectangles, each with a corner straight above the point."""

    def corner(a, b):
        return (
            a / np.hypot(1, a) * np.arctan(b / np.hypot(1, a)) + b / np.hypot(1, b) * np.arctan(a / np.hypot(1, b))
        ) / 2

    x, z = ((PANEL_HALF_M + np.array([-at, at])) / (0.995 - point_m[1]) for at in point_m[::2])
    return scenes.CLIP_CD_M2 * (np.pi * WALL + (PANEL - WALL) * corner(x[:, None], z).sum())


def test_the_default_plane_follows_the_walls_at_desk_height(grid):
    points = in_room_m(grid.plane.positions)
    assert points[:, 1] == pytest.approx(FLOOR_M + 0.8, abs=0.03)
    assert np.abs(grid.plane.axes @ TURN).max(1) == pytest.approx(1, abs=1e-3)
    assert sorted(grid.as_dict()["size"]) == pytest.approx([3 - 0.6, 4 - 0.6], abs=0.15)
    assert np.linalg.det(grid.plane.axes) == pytest.approx(1)


def test_lux_and_its_statistics_follow_the_form_factor_of_the_panel(grid):
    points = [(in_room_m(point.position), point) for point in grid.points if point.status == "ok"]
    assert len(points) > 36
    for at, point in points:
        assert point.lux == pytest.approx(true_lux(at), rel=0.08)  # the Gaussians' tails widen the panel
        assert point.lux_low < true_lux(at) < point.lux_high
    assert grid.mean == pytest.approx(np.nanmean(grid.lux))
    assert grid.uniformity == pytest.approx(np.nanmin(grid.lux) / np.nanmean(grid.lux))
    assert grid.mean_low < grid.mean < grid.mean_high


def test_a_point_agrees_with_the_lux_command(room, grid):
    for point in grid.points[0], grid.points[20]:
        reading = mono_hdr_gs.measure_lux(room, point.position)
        assert point.lux == pytest.approx(reading.lux, rel=0.01)
        assert (point.lux_low, point.lux_high) == pytest.approx((reading.lux_low, reading.lux_high), rel=0.03)


def test_points_in_furniture_or_beyond_the_walls_are_flagged_and_have_no_lux(room):
    strip = in_model([[-3.0, -0.6, 0.69], [1.8, -0.6, 0.69], [-3.0, -0.6, 0.71]])
    grid = measure_grid(room, GridLayout(corners=strip, points=4))  # at x = −2.4, −1.2, 0 and 1.2
    assert [point.status for point in grid.points] == ["outside", "ok", "ok", "blocked"]
    assert grid.points[0].lux is grid.points[3].lux is None
    assert grid.minimum == min(grid.points[1].lux, grid.points[2].lux)


def test_a_grid_that_faces_what_no_photo_saw_is_refused(room):
    level = [view for view in room.survey.views if view.rotation[2, 1] < -0.3]
    blind = replace(room, survey=replace(room.survey, views=tuple(level)), depth_maps=None)
    with pytest.raises(InputError, match="mostly unseen"):
        measure_grid(blind, GridLayout(points=1, centre=(0, 0, 0)))


def test_a_plane_on_a_wall_faces_the_room_in_either_order_of_corners(room):
    found, corners = find_room(room), in_model([[-1, 0, -1.4], [1, 0, -1.4], [-1, 1, -1.4]])
    for order in corners, corners[[0, 2, 1]]:
        plane = lay_out(room, found, GridLayout(corners=order, spacing=0.5))
        assert plane.normal == pytest.approx(TURN[:, 2]) and np.linalg.det(plane.axes) == pytest.approx(1)
        assert (len(plane.positions), plane.height) == (8, None)
        assert in_room_m(plane.positions.mean(0)) == pytest.approx([0, 0.5, -1.4])


def test_any_size_gives_about_the_points_asked_for_inside_it(room):
    found = find_room(room)

    @settings(max_examples=60, derandomize=True, deadline=None)
    @given(st.integers(1, MAX_POINTS), st.floats(1e-3, 1e3), st.floats(1e-3, 1e3))
    def check(points, width, depth):
        plane = lay_out(room, found, GridLayout(points=points, size=(width, depth)))
        assert points / 2 <= plane.rows * plane.columns <= min(2 * points, MAX_POINTS)
        places = plane.coordinates(plane.positions)[:, :2] / METRE
        assert (places > 0).all() and (places < (width, depth)).all()

    check()


@pytest.mark.parametrize(
    "options",
    [
        {"points": 0}, {"points": 10**9}, {"spacing": 0}, {"spacing": 1e-300}, {"spacing": 1, "points": 4},
        {"height": np.nan}, {"margin": 9}, {"size": (1, -1)}, {"centre": (0, np.inf, 0)}, {"normal": (0, 0, 0)},
        {"corners": [(0, 0, 0), (1, 0, 0), (1, 0, 1)]}, {"corners": [(0, 0, 0)] * 3}, {"centre": (1e30, 0, 0)},
    ],
)  # fmt: skip
def test_a_layout_that_makes_no_sense_is_refused(room, options):
    few_views = replace(room, survey=replace(room.survey, views=room.survey.views[::6]))
    with pytest.raises(InputError):
        measure_grid(few_views, GridLayout(**options))


def test_a_lamp_a_third_of_a_degree_wide_keeps_its_light_at_every_point():
    run = scenes.painted_sphere(lambda directions: np.full(directions.shape, 0.1), 500)
    run.gaussians.means[:, 0], run.gaussians.colours[:, 0] = torch.tensor([0, 0.6, 0]), 40
    run.gaussians.log_scales[:, 0] = np.log(0.001)
    points = np.random.default_rng(0).uniform(-0.15, 0.15, (36, 3))
    lux = np.array([light.budget.lux for light in light_at_points(run, points, np.array([0, 1.0, 0]))])
    for point, found in zip(points[:2], lux, strict=False):
        assert found * run.radiance_scale == pytest.approx(mono_hdr_gs.measure_lux(run, point).lux, rel=0.02)


def test_an_unrecovered_run_gives_lower_bounds_and_a_relative_one_nothing(room):
    grid = measure_grid(replace(room, sources=None, depth_maps=None), GridLayout(points=2))
    assert grid.lower_bound and grid.uniformity is grid.mean_high is grid.points[0].lux_high is None
    with pytest.raises(InputError, match="calibrate"):
        measure_grid(scenes.painted_sphere(lambda directions: 0.5, 1, mid_grey_cd_m2=None))


def test_the_table_repeats_the_points_and_the_heat_map_spares_other_files(grid, tmp_path):
    for _ in range(2):
        table, picture = write_grid(grid, tmp_path / "desk.csv")
    rows = list(csv.DictReader(table.read_text("utf-8").splitlines()))
    np.testing.assert_allclose([float(row["lux"] or "nan") for row in rows], grid.lux.ravel(), rtol=1e-4)
    np.testing.assert_allclose([[float(row[axis]) for axis in "xyz"] for row in rows], grid.plane.positions)
    assert Image.open(picture).width > 800
    Image.new("RGB", (4, 4)).save(tmp_path / "photo.png")
    with pytest.raises(InputError, match=r"photo\.png: exists"):
        write_grid(grid, tmp_path / "photo.csv")


@pytest.fixture
def saved(tmp_path):
    return shutil.copytree(Path(__file__).parents[1] / "saved_runs/format_2", tmp_path / "run")


def test_the_command_prints_json_and_writes_both_files(saved, command, tmp_path):
    status, out, _ = command("grid", saved, "--points", 4, "--out", tmp_path / "out", "--json")
    result = json.loads(out)
    assert status == 0 and result["length_unit"] == "units" and 0 < result["uniformity"] <= 1
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"grid.csv", "grid.png"}


def test_metres_and_meter_readings_leave_each_other_alone(saved, command, tmp_path):
    first, second = mono_hdr_gs.load_run(saved).survey.views[:2]
    assert command("calibrate", saved, "--distance", 3, "--between-photos", first.name, second.name)[0] == 0
    (tmp_path / "meters.csv").write_text(f"photo,lux\n{first.name},300\n")
    run = mono_hdr_gs.calibrate(saved, tmp_path / "meters.csv", "cpu")
    assert run.metres_per_unit == pytest.approx(3 / np.linalg.norm(first.position - second.position))
    again = mono_hdr_gs.calibrate(saved, metres_per_unit=KnownDistance((0, 0, 0), (3, 4, 0), 10))
    assert (again.metres_per_unit, again.clip_cd_m2, again.calibration) == (2, run.clip_cd_m2, "meters")


@pytest.mark.parametrize(
    "words",
    ["", "--metres-per-unit 0", "--metres-per-unit nan", "--distance 2", "--distance 2 --between-photos no such",
     "--distance 2 --between-points 1 1 1 1 1 1", "--distance -1 --between-points 0 0 0 1 1 1"],
)  # fmt: skip
def test_a_scale_that_makes_no_sense_leaves_the_run_alone(saved, command, words):
    before = (saved / "run.json").read_bytes()
    status, _, error = command("calibrate", saved, *words.split())
    assert status == 1 and "error" in error and (saved / "run.json").read_bytes() == before


def test_a_panorama_carries_the_intervals_of_the_lux_command(room, tmp_path):
    position, axes = in_model([-1, 0, 0]), panorama_axes(room, forward=in_model([1, 0, 0]))
    image = mono_hdr_gs.render_panorama(room, position, forward=-axes[2], width=256)
    panorama_hdr.write_hdr(tmp_path / "a.exr", replace(image, attributes=interval_attributes(room, position, axes)))
    for normal in np.array([[0, 1, 0], [0, 0, 1]]):  # with the panel in view, and without
        found = panorama_hdr.measure_lux(tmp_path / "a.exr", normal)
        wanted = mono_hdr_gs.measure_lux(room, position, normal=normal @ axes)
        assert (found.lux_low, found.lux_high) == pytest.approx((wanted.lux_low, wanted.lux_high), rel=0.03)
