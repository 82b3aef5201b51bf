from dataclasses import replace

import numpy as np
import pytest
import torch

import mono_hdr_gs
from mono_hdr_gs.lighting.coverage import draw_depth_maps
from mono_hdr_gs.lighting.meters import fit_readings
from mono_hdr_gs.raster.interface import Gaussians
from mono_hdr_gs.scene.sources import NO_SOURCE, Sources
from panorama_hdr.camera.response import linear_to_srgb
from panorama_hdr.files.meter_table import MeterReading
from panorama_hdr.photometry.illuminance import illuminance_lux
from panorama_hdr.photometry.sphere import latlong_directions
from tests import scenes

LEVEL = {"up": (0, 1, 0), "forward": (0, 0, -1)}


def on(device, run):
    return replace(run, scene=run.gaussians.map(lambda t: t.to(device)), converters=run.converters.to(device))


def with_lamp(directions):
    return np.where(directions[:, 1:2] > 0.99, 3.0, 0.4)


@pytest.mark.parametrize("seed", range(3))
def test_a_uniform_shell_gives_pi_times_its_luminance_anywhere_inside(seed, device):
    random = np.random.default_rng(seed)
    run = on(device, scenes.painted_sphere(lambda directions: linear_to_srgb(0.3)))
    reading = mono_hdr_gs.measure_lux(run, random.uniform(-0.4, 0.4, 3), normal=random.normal(size=3))
    assert reading.lux == pytest.approx(np.pi * 0.3 * scenes.CLIP_CD_M2, rel=0.005)
    assert (reading.lux_low, reading.lux_high) == pytest.approx((reading.lux / 1.25, reading.lux * 1.25), rel=0.02)
    assert reading.measured_share == pytest.approx(1, abs=1e-3)
    assert reading.coverage == pytest.approx(1, abs=1e-3)
    assert not reading.lower_bound


def test_a_panorama_is_oriented_as_documented_and_not_mirrored(device):
    run = on(device, scenes.painted_sphere(lambda directions: linear_to_srgb(0.45 + 0.4 * directions)))
    up, forward = np.array([0, 0, 1.0]), np.array([0.6, 0.8, 0])
    panorama = mono_hdr_gs.render_panorama(run, up=3 * up, forward=forward + 0.5 * up, width=128)
    shown = (panorama.radiance * 179 / scenes.CLIP_CD_M2 - 0.45) / 0.4
    np.testing.assert_allclose(shown, latlong_directions(64, 128) @ [np.cross(forward, up), up, -forward], atol=0.08)


def test_turning_a_panorama_moves_its_faces_but_shows_no_seam(device):
    run = scenes.painted_sphere(lambda directions: np.random.default_rng(0).uniform(0.2, 0.9, directions.shape), 1500)
    position = (0.3, 0.1, -0.2)
    straight, turned = (
        mono_hdr_gs.render_panorama(on(device, run), position, up=(0, 1, 0), forward=forward, width=2048).radiance
        for forward in ((0, 0, -1), (1, 0, -1))
    )
    assert np.abs(np.roll(straight, -256, axis=1) - turned).mean() < 0.08 * straight.mean()
    steps = np.abs(straight - np.roll(straight, 1, axis=1))[300:-300].mean((0, 2))
    assert steps.max() < 2 * np.median(steps)


@pytest.mark.parametrize("width", [256, 510, 4096])
def test_a_lamp_under_a_degree_wide_gives_the_same_lux_at_any_width(width):
    run = scenes.painted_sphere(lambda directions: np.full(directions.shape, 0.1))
    run.gaussians.means[:, 500] *= 0.5
    run.gaussians.log_scales[:, 500] = np.log(0.003)
    run.gaussians.colours[:, 500] = 30
    reading = mono_hdr_gs.measure_lux(run)
    assert reading.clipped_share > 0.9
    panorama = mono_hdr_gs.render_panorama(run, width=width, **LEVEL)
    assert illuminance_lux(panorama.radiance, (0, 1, 0)) == pytest.approx(reading.lux, rel=0.02)
    assert panorama.attributes["luxBound"] == "lower"


def test_directions_outside_every_photo_have_no_coverage():
    run = scenes.painted_sphere(lambda directions: 0.5, directions=[(0, 0, -1)])
    coverage = mono_hdr_gs.render_panorama(run, width=128, **LEVEL).coverage
    assert coverage[32, 64] == 1
    assert coverage[32, 0] == coverage[0, 64] == 0
    reading = mono_hdr_gs.measure_lux(run, normal=(0, 0, -1))
    assert reading.coverage == pytest.approx(0.554, abs=0.01)  # the form factor of a cube's face from its centre
    assert reading.lower_bound
    assert reading.lux_seen == pytest.approx(0.554 * reading.lux, rel=0.03)
    assert reading.lux_low == pytest.approx(0.75 * reading.lux_seen)


def recovered(run):
    """As recovery leaves a scene in which nothing clips."""
    sources = Sources(torch.full((len(run.gaussians),), NO_SOURCE), np.zeros((0, 0)))
    return replace(run, sources=sources, depth_maps=draw_depth_maps(run))


def test_unseen_directions_are_filled_with_what_is_around_but_not_with_its_lamps():
    run = scenes.painted_sphere(lambda d: np.where(d[:, 2:] < -0.99, 3.0, linear_to_srgb(0.3)), directions=[(0, 0, -1)])
    front = run.gaussians.means[2] < -0.4
    run = recovered(replace(run, scene=run.gaussians.map(lambda tensor: tensor[:, front].contiguous())))
    panorama = mono_hdr_gs.render_panorama(run, width=128, **LEVEL)
    np.testing.assert_allclose(179 * panorama.radiance[panorama.coverage == 0], 0.3 * scenes.CLIP_CD_M2, rtol=0.1)
    readings = [mono_hdr_gs.measure_lux(run, normal=normal) for normal in ((0, 0, -1), (0, 1, -0.3), (0, 0, 1))]
    assert readings[-1].unseen_share == pytest.approx(1)
    ratios = [reading.lux_high / reading.lux_low for reading in readings]
    assert 2.2 < ratios[0] < ratios[1] < ratios[2]


def test_a_surface_hidden_from_every_photo_has_no_coverage():
    run = scenes.painted_sphere(lambda directions: 0.5)
    screen = run.gaussians.map(lambda tensor: tensor[:, run.gaussians.means[1] > 0.9])
    screen.means.mul_(0.4)
    pairs = zip(run.gaussians.named().values(), screen.named().values(), strict=True)
    run = recovered(replace(run, scene=Gaussians(*(torch.cat(pair, 1) for pair in pairs))))
    coverage = mono_hdr_gs.render_panorama(run, (0, 0.7, 0), width=64, **LEVEL).coverage
    assert coverage[:3].max() == 0
    assert coverage[16:20].min() == 1


def test_without_exif_files_are_relative_and_lux_is_refused():
    run = scenes.painted_sphere(lambda directions: 0.5, mid_grey_cd_m2=None)
    assert not mono_hdr_gs.render_panorama(run, width=16).absolute
    assert not mono_hdr_gs.render_view(run, run.survey.views[0]).hdr.absolute
    with pytest.raises(mono_hdr_gs.InputError, match="calibrate"):
        mono_hdr_gs.measure_lux(run)


def test_a_reading_sets_the_scale_unless_it_faces_a_source_that_was_never_recovered():
    run, warnings = scenes.painted_sphere(with_lamp, mid_grey_cd_m2=None), []
    readings = [MeterReading("down", 50, None, (0, 0, 0), (0, -1, 0)), MeterReading("up", 9000, photo="3")]
    calibrated = replace(run, metered_clip_cd_m2=fit_readings(run, readings, warnings.append)[0])
    assert mono_hdr_gs.measure_lux(calibrated, normal=(0, -1, 0)).lux == pytest.approx(50)
    assert calibrated.calibration == "meters"
    assert warnings == ["up: not used: the meter faced clipped sources; train --resume recovers them"]


def test_an_empty_scene_is_black_and_uncovered():
    run = scenes.painted_sphere(lambda directions: 0.5)
    reading = mono_hdr_gs.measure_lux(replace(run, scene=run.gaussians.map(lambda t: torch.empty(len(t), 0))))
    assert reading.lux == reading.coverage == 0


def test_a_lamp_narrower_than_the_blur_gives_the_same_lux_wherever_the_cube_faces_fall():
    run = scenes.painted_sphere(lambda directions: np.full(directions.shape, 0.1))
    run.gaussians.means[:, 500] = torch.tensor([0.0, 0.3, -0.4])
    run.gaussians.log_scales[:, 500] = np.log(1e-4)
    run.gaussians.colours[:, 500] = 40
    tilts = [((0, 4, 3), (0, 3, -4)), ((0, 1, 0), (1, 0, -1))]  # the lamp in the middle of a face, then in a corner
    middle, corner = (
        mono_hdr_gs.render_panorama(recovered(run), up=up, forward=forward, width=4096) for up, forward in tilts
    )
    assert illuminance_lux(corner.radiance, (-0.8 / 2**0.5, 0.6, -0.8 / 2**0.5)) == pytest.approx(
        illuminance_lux(middle.radiance, (0, 0, -1)), rel=0.03
    )
