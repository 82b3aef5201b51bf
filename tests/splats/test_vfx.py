"""Depth against a room of known shape, lenses in headers, and panoramas as light in Mitsuba."""

from dataclasses import replace

import numpy as np
import OpenEXR
import pytest
import torch

import mono_hdr_gs
import panorama_hdr
from mono_hdr_gs.capture.cameras import Camera
from mono_hdr_gs.capture.survey import pose_matrix
from panorama_hdr.errors import InputError
from panorama_hdr.photometry.sphere import latlong_directions
from tests import scenes

UNIT, CENTRE = 3.0, np.array([10.0, 0, -5])  # so the room's radius is 3
PLACE = np.array([0.6, -0.3, 0.9])
CAMERAS = {
    "pinhole": scenes.PINHOLE,
    "distorted": Camera("SIMPLE_RADIAL", 96, 72, (60.0, 48.0, 36.0, -0.05)),
    "fisheye": Camera("OPENCV_FISHEYE", 100, 100, (100 / np.pi, 100 / np.pi, 50.0, 50.0, 0, 0, 0, 0)),
    "360": Camera("EQUIRECTANGULAR", 256, 128, (256.0, 128.0)),
}


@pytest.fixture(scope="module")
def room():
    run = scenes.painted_sphere(lambda directions: 0.5, 60_000)
    return replace(run, survey=replace(run.survey, centre=tuple(CENTRE), unit=UNIT))


def view_from(run, camera, **changes):
    pose = pose_matrix(scenes.looking((1, 0.3, -1)), CENTRE + PLACE)[:3]
    return replace(
        run.survey.views[0], camera=camera, world_to_camera=tuple(map(tuple, pose)), held_out=True, **changes
    )


def wall_distances(rays):
    return np.linalg.norm(scenes.ROOM_RADIUS * scenes.wall_directions(PLACE, rays) - PLACE, axis=-1)


@pytest.mark.parametrize("name", CAMERAS)
@pytest.mark.parametrize("metres", [None, 0.25])
def test_depth_is_that_of_the_walls(room, tmp_path, name, metres):
    camera, view = CAMERAS[name], view_from(room, CAMERAS[name])
    run = replace(room, survey=replace(room.survey, views=(*room.survey.views, view)), metres_per_unit=metres)
    with OpenEXR.File(str(mono_hdr_gs.render_views(run, "test", tmp_path)[0])) as file:
        depth, header = file.channels()["Z"].pixels.ravel(), dict(file.header())
    rays = camera.to_colmap().cam_ray_from_img(np.indices((camera.height, camera.width))[::-1].reshape(2, -1).T + 0.5)
    truth = wall_distances(rays @ view.rotation) * (1 if camera.is_wide else rays[:, 2]) * (metres or 1)
    inside = np.hypot(*(np.indices((100, 100)) - 49.5)).ravel() < 48 if name == "fisheye" else slice(None)
    np.testing.assert_allclose(depth[inside], truth[inside], rtol=0.015)
    assert header["depthAlong"] == ("ray" if camera.is_wide else "axis")
    assert header["depthUnit"] == ("metre" if metres else "model unit")


def test_a_panorama_s_depth_is_distance_and_far_where_nothing_is(room):
    floor = room.gaussians.map(lambda tensor: tensor[:, room.gaussians.means[1] < 0].contiguous())
    frame = {"up": (0, 1, 0), "forward": (0, 0, -1), "width": 128}
    depth = mono_hdr_gs.render_panorama(replace(room, scene=floor), CENTRE + PLACE, depth=True, **frame).depth
    np.testing.assert_allclose(depth[32:], wall_distances(latlong_directions(64, 128))[32:], rtol=0.015)
    assert (depth[:24] == 1e10).all()


def test_a_new_view_holds_the_same_light_at_any_size():
    run = scenes.painted_sphere(lambda directions: 0.9, 4000)
    specks = replace(run.gaussians, log_scales=torch.full_like(run.gaussians.log_scales, -7))
    run, means = replace(run, scene=specks), []
    for side in (400, 1200):
        camera = Camera("SIMPLE_PINHOLE", side, side, (side / 2,) * 3)
        view = replace(run.survey.views[0], name="new", camera=camera, held_out=True)
        means.append(mono_hdr_gs.render_view(run, view).hdr.radiance.mean())
    assert means[0] == pytest.approx(means[1], rel=0.02)


def test_an_equidistant_fisheye_can_be_measured_and_another_lens_is_named(room, tmp_path):
    panorama_hdr.write_hdr(tmp_path / "a.exr", mono_hdr_gs.render_view(room, view_from(room, CAMERAS["fisheye"])).hdr)
    assert panorama_hdr.measure_lux(tmp_path / "a.exr").lux == pytest.approx(np.pi * 21.4, rel=0.01)
    bent = Camera("OPENCV_FISHEYE", 128, 64, (42.0, 42.0, 70.0, 32.0, 0.05, 0, 0, 0))
    panorama_hdr.write_hdr(tmp_path / "b.exr", mono_hdr_gs.render_view(room, view_from(room, bent)).hdr)
    with OpenEXR.File(str(tmp_path / "b.exr")) as file:
        assert file.header()["projection"] == "wideLens"
        assert file.header()["wideLens"] == "OPENCV_FISHEYE 42 42 70 32 0.05 0 0 0"
    with pytest.raises(InputError, match="must be a 2:1"):
        panorama_hdr.measure_lux(tmp_path / "b.exr")


@pytest.mark.parametrize("primaries", ["rec709", "acescg"])
def test_the_panorama_lights_a_grey_ball_in_mitsuba_as_our_lux_says(tmp_path, primaries):
    mi = pytest.importorskip("mitsuba")
    mi.set_variant("scalar_rgb")
    drjit = pytest.importorskip("drjit")
    drjit.set_thread_count(max(2, drjit.thread_count()))  # with only one, reading an EXR never returns
    lamp, up, forward = np.array([0.48, 0.36, 0.8]), np.array([0.0, 0, 1]), np.array([0.6, -0.8, 0])
    run = scenes.painted_sphere(lambda d: np.where(d @ lamp[:, None] > 0.985, [5, 4.5, 4], 0.5 + 0.3 * d))
    image = mono_hdr_gs.render_panorama(run, up=up, forward=forward, width=1024, rgb_only=True)
    panorama_hdr.write_hdr(tmp_path / "probe.exr", image, primaries)
    # Mitsuba's lat-long has +y on top and +z in the centre, so this puts it in the scene's frame.
    placed = mi.ScalarTransform4f().look_at([0, 0, 0], forward, up)
    sky = {"type": "envmap", "filename": str(tmp_path / "probe.exr"), "to_world": placed}
    grey = {"type": "diffuse", "reflectance": {"type": "rgb", "value": 0.18}}

    def lux_on(shapes, point, towards):
        meter = {"type": "radiancemeter", "origin": list(point + 0.01 * towards), "direction": list(-towards)}
        meter["film"] = {"type": "hdrfilm", "width": 1, "height": 1, "rfilter": {"type": "box"}}
        meter["sampler"] = {"type": "ldsampler"}
        scene = mi.load_dict({"type": "scene", "integrator": {"type": "direct"}, "sky": sky, "meter": meter} | shapes)
        return np.pi / 0.18 * 179 * np.array(mi.render(scene, spp=16384))[0, 0] @ [0.2126, 0.7152, 0.0722]

    ball = {"ball": {"type": "sphere", "bsdf": grey}}
    for normal in (up, lamp, np.array([1.0, 0, 0]), np.array([0, -1.0, 0]), -up):
        ours, theirs = mono_hdr_gs.measure_lux(run, normal=normal).lux, lux_on(ball, normal, normal)
        print(f"{primaries}, facing {normal}: {ours:.1f} lx, and in Mitsuba {theirs / ours - 1:+.2%}")
        assert theirs == pytest.approx(ours, rel=0.02)
    floor = {"type": "disk", "bsdf": grey, "to_world": mi.ScalarTransform4f().translate([0, 0, -2]).scale(9)}
    x, y, z = -2 * lamp / lamp[2]
    shadow, *others = (
        lux_on(ball | {"floor": floor}, np.array([a * x, b * y, z]), up) for a in (1, -1) for b in (1, -1)
    )
    assert shadow < 0.3 * min(others)
