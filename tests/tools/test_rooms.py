"""Generated rooms against physical answers."""

# The generator is imported only once Mitsuba is known to be there.
# ruff: noqa: E402

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pycolmap
import pytest
from PIL import Image

mi = pytest.importorskip("mitsuba")

from panorama_hdr.camera.exposure import Exposure, exposure_from_exif
from panorama_hdr.errors import InputError
from panorama_hdr.files.hdr import read_hdr
from panorama_hdr.photometry.illuminance import illuminance_lux
from panorama_hdr.photometry.luminance import EFFICACY, luminance_cd_m2
from tools.rooms import lamps
from tools.rooms.capture import generate
from tools.rooms.denoise import smooth_shading
from tools.rooms.layout import design_room
from tools.rooms.meshes import panel
from tools.rooms.photos import choose_camera
from tools.rooms.probes import render_probe
from tools.rooms.recipe import DEMO, Recipe
from tools.rooms.room import Room, Site
from tools.rooms.sparse import write_model
from tools.rooms.tracer import Tracer, describe
from tools.rooms.variety import vary
from tools.rooms.views import View, plan_readings, plan_views

REPOSITORY = Path(__file__).parents[2]
DEMO_CAPTURE = REPOSITORY / "mono_hdr_gs" / "demo_capture"
TINY = Recipe(seed=5, views=9, size=(48, 36), samples=32, response="s-curve", auto_exposure=True, probe_height=16)


@pytest.fixture(scope="module")
def capture(tmp_path_factory: pytest.TempPathFactory) -> Path:
    out = tmp_path_factory.mktemp("rooms") / "room"
    generate(out, replace(TINY, jpeg_quality=100))
    return out


def bare_room(site: Site, sky_radiance: float = 1e-9) -> Room:
    return Room((6, 3, 6), site.surfaces, site.lamps, np.full((8, 16, 3), sky_radiance), 1, None, "")


def meter_lux(room: Room, position_m: np.ndarray) -> float:
    """Mitsuba's own light meter, which shares no sampler, denoiser or integral with the probes."""
    film = {"type": "hdrfilm", "width": 1, "height": 1, "rfilter": {"type": "box"}}
    facing_up = mi.ScalarTransform4f().translate(position_m.tolist()).rotate([1, 0, 0], -90).scale(0.002)
    meter = {"type": "disk", "to_world": facing_up, "sensor": {"type": "irradiancemeter", "film": film}}
    scene = mi.load_dict(describe(room) | {"meter": meter})
    return luminance_cd_m2(np.array(mi.render(scene, integrator=mi.load_dict({"type": "path"}), spp=500_000))).item()


def test_probe_lux_matches_a_light_meter() -> None:
    room, position_m = design_room(5, "sun"), np.array([0.2, 1.2, 0.3])
    probe = render_probe(Tracer(room), position_m, 64, 32, 0)
    assert probe.lux == pytest.approx(meter_lux(room, position_m), rel=0.02)


def test_a_downlight_obeys_the_inverse_square_and_cosine_laws_and_is_not_mirrored() -> None:
    site, lamp_m, flux_lm = Site(), np.array([0.6, 0.8, -0.4]), 1000
    lamps.downlight(site.at(*lamp_m + np.array([0, 0.022, 0])), flux_lm, warmth=0.5)
    probe = render_probe(Tracer(bare_room(site)), np.zeros(3), 96, 32, 0)
    distance_m = np.linalg.norm(lamp_m)
    for normal in np.array([(0, 1, 0), (1, 0, 0), (0, 0, -1)]):
        expected_lux = flux_lm / np.pi * lamp_m[1] * (lamp_m @ normal) / distance_m**4
        assert illuminance_lux(probe.radiance, normal) == pytest.approx(expected_lux, rel=0.02)


def test_a_surface_under_a_uniform_sky_shows_its_albedo() -> None:
    site, albedo = Site(), np.array([0.7, 0.4, 0.1])
    site.add(panel(9, 9), albedo, (0, 0, -1))
    frame = Tracer(bare_room(site, sky_radiance=2)).render(View(np.zeros(3), 0, 0, 32, 24, 30), 32, 0)
    np.testing.assert_allclose(frame.radiance.mean(axis=(0, 1)), 2 * albedo, rtol=0.01)


def test_denoising_keeps_the_light_and_a_shadow_edge() -> None:
    y, x = np.indices((64, 64))
    clean = np.where(x < 32, 1.0, 8.0)[..., None] * np.ones(3)
    halves = clean * np.random.default_rng(0).gamma(16, 1 / 16, (2, 64, 64, 1))
    points_m = np.stack([x, y, 0 * x], axis=-1) / 100
    result = smooth_shading(halves, np.tile([0.0, 0, 1], (64, 64, 1)), points_m, np.ones((64, 64), bool))
    assert result.mean() == pytest.approx(halves.mean(), rel=0.01)
    assert np.median(np.abs(result / clean - 1)) < 0.03
    assert result[:, 34].mean() > 5 * result[:, 29].mean()


def test_exact_poses_triangulate_a_wall_where_it_stands(tmp_path: Path) -> None:
    rng, site = np.random.default_rng(0), Site()
    site.add(panel(8, 8), rng.uniform(0.05, 0.85, (100, 100, 1)) * np.ones(3), (0, 0, -2))
    tracer, camera = Tracer(bare_room(site, sky_radiance=1)), choose_camera(rng, "srgb", 95)
    views = {f"{i}.jpg": View(np.array([x, x / 3, 0]), 20 * x, 6 * i, 96, 72, 80) for i, x in enumerate((-0.5, 0, 0.5))}
    (tmp_path / "images").mkdir()
    for name, view in views.items():
        camera.save_photo(
            tmp_path / "images" / name, tracer.render(view, 32, 0).radiance, Exposure(0.01, 2.8, 400), rng
        )
    assert write_model(tmp_path / "model", tmp_path / "images", views, max_points=30) == 30
    model = pycolmap.Reconstruction(tmp_path / "model")
    assert model.compute_mean_reprojection_error() < 0.3
    assert np.median([abs(point.xyz[2] + 2) for point in model.points3D.values()]) < 0.02


@pytest.mark.parametrize("photos", ["images", "images_auto"])
def test_exif_and_the_response_curve_give_the_true_luminance(capture: Path, photos: str) -> None:
    curve = np.array(json.loads((capture / "truth/truth.json").read_text())["response"]["code_to_linear"])
    for stem in ("000", "008"):
        with Image.open(capture / photos / f"{stem}.jpg") as photo:
            codes, exposure = np.asarray(photo), exposure_from_exif(photo.getexif())
        assert exposure
        mid_grey_cd_m2 = 15.4 * exposure.f_number**2 / (exposure.exposure_s * exposure.iso)
        stated = luminance_cd_m2(curve[codes]) / EFFICACY / curve[118] * mid_grey_cd_m2
        truth = read_hdr(capture / f"truth/hdr/{stem}.exr")
        assert truth.absolute
        ratio = (stated / luminance_cd_m2(truth.radiance))[codes.max(axis=-1) < 250]
        assert np.median(ratio) == pytest.approx(1, abs=0.01)


def test_truth_describes_its_own_files(capture: Path) -> None:
    truth = json.loads((capture / "truth/truth.json").read_text())
    assert len(truth["probes"]) == 3
    for probe in truth["probes"]:
        panorama = read_hdr(capture / "truth" / probe["file"]).radiance
        assert illuminance_lux(panorama, probe["normal"]) == pytest.approx(probe["lux"], rel=1e-3)
        assert 0.2 < probe["share_of_lux_lost_by_clipping"] < 1
    assert truth["peak_cd_m2"] > 10 * truth["clip_cd_m2"]
    assert np.genfromtxt(capture / "meters.csv", delimiter=",", names=True)["lux"].shape == (2,)
    assert pycolmap.Reconstruction(capture / "sparse/0").num_reg_images() == TINY.views
    assert list(capture.parent.iterdir()) == [capture]


def test_the_demo_views_see_nearly_all_that_its_first_probe_does() -> None:
    room, rng = design_room(DEMO.seed, DEMO.daylight), np.random.default_rng(0)
    tracer = Tracer(room)
    probe = render_probe(tracer, plan_readings(rng, 1)[0], 32, 32, 0)
    frames = [tracer.render(view, 32, 0) for view in plan_views(rng, room, DEMO.views, 24, 18)]
    assert probe.seen(frames).mean() > 0.9
    assert probe.seen(frames[:1]).mean() < 0.2


def test_a_seed_fixes_the_room() -> None:
    first, again, other = design_room(1), design_room(1), design_room(2)
    assert first.size_m == again.size_m != other.size_m
    assert all(np.array_equal(a.albedo, b.albedo) for a, b in zip(first.surfaces, again.surfaces, strict=True))
    assert np.array_equal(first.outdoors, again.outdoors)


def test_an_existing_folder_is_left_alone(tmp_path: Path) -> None:
    (tmp_path / "notes.txt").touch()
    command = [sys.executable, "-m", "tools.rooms", "--out", str(tmp_path), "--seed", "1"]
    result = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True, check=False)
    assert result.returncode == 1
    assert "already exists" in result.stderr
    assert "Traceback" not in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_bad_options_are_refused_and_leave_nothing(tmp_path: Path) -> None:
    with pytest.raises(InputError, match="--views"):
        Recipe(views=0)
    with pytest.raises(InputError, match="--variant"):
        generate(tmp_path / "room", TINY, variant="scalar_spectral")
    assert not list(tmp_path.iterdir())


def test_the_shipped_demo_is_small_and_its_poses_reproject() -> None:
    assert sum(path.stat().st_size for path in DEMO_CAPTURE.rglob("*") if path.is_file()) <= 1_900_000
    model = pycolmap.Reconstruction(DEMO_CAPTURE / "sparse/0")
    model.update_point_3d_errors()
    assert model.num_reg_images() == len(list(DEMO_CAPTURE.glob("images/*.jpg"))) == DEMO.views
    assert model.num_points3D() > 2000
    assert model.compute_mean_reprojection_error() < 0.5


@pytest.mark.parametrize("seed", range(3))
def test_a_varied_room_keeps_its_furniture_and_some_light(seed: int) -> None:
    plain = design_room(seed)
    varied = vary(plain, seed)
    assert all(a.mesh is b.mesh for a, b in zip(plain.surfaces, varied.surfaces, strict=True))
    assert not np.allclose(plain.surfaces[0].albedo, varied.surfaces[0].albedo)
    assert 0 < len(varied.lamps) <= len(plain.lamps)


@pytest.mark.parametrize("response", ["srgb", "s-curve", "punchy"])
def test_every_response_rises_from_black_to_the_clip_level(response) -> None:
    curve = choose_camera(np.random.default_rng(0), response, 95).code_to_linear
    assert (np.diff(curve) > 0).all()
    assert curve[[0, -1]] == pytest.approx([0, 1])
