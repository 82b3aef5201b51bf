"""`reconstruct` with the shipped weights, against a room whose light is known."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import OpenEXR
import pytest
from PIL import Image
from safetensors.torch import save_file

from panorama_hdr import HdrImage, InputError, Lens, load_network, measure_lux, read_hdr, reconstruct_photo, write_hdr
from panorama_hdr.network.model import FORMAT
from tests.panorama.photos import LAMP, crop, fisheye, room, save_photo, sphere, upward_lux

ROOT = Path(__file__).parents[2]
ROOM = room(sphere())
WALLS = ROOM.max(axis=-1) < 150


@pytest.fixture
def rebuild(tmp_path, network):
    def run(cd_m2=ROOM, lux=None, lens=None, name="photo.jpg", **options):
        return reconstruct_photo(save_photo(tmp_path / name, cd_m2, **options), lux, lens, network)

    return run


def stops_apart(radiance, cd_m2):
    return np.abs(np.log2((179 * radiance[..., 1] + 1) / (cd_m2[..., 1] + 1)))


def test_the_file_holds_the_picture_and_its_lux(tmp_path, panorama_command):
    status, printed, _ = panorama_command(
        "reconstruct", save_photo(tmp_path / "a b é.JPG", ROOM), "--out", tmp_path / "out"
    )
    assert status == 0 and "90% interval" in printed and "inferred" in printed
    with OpenEXR.File(str(path := tmp_path / "out" / "a b é.exr")) as file:
        header, pixels = dict(file.header()), file.channels()["RGB"].pixels
    assert pixels.shape == ROOM.shape and pixels.dtype == np.float32 and header["whiteLuminance"] == 179
    assert header["lux"] == pytest.approx(upward_lux(179 * pixels), rel=1e-3)
    assert (
        header["luxLow"] < upward_lux(ROOM) < header["luxHigh"] and header["luxLow"] < header["lux"] < header["luxHigh"]
    )
    reading = measure_lux(path)
    assert (reading.lux_high, reading.inferred_share) == (header["luxHigh"], header["luxInferredShare"])
    assert "inferred" in measure_lux(path, (1, 0, 0)).notes[-1]


def test_walls_are_measured_and_the_lamp_rises_above_the_clip_level(rebuild):
    result = rebuild()
    assert stops_apart(result.image.radiance, ROOM)[WALLS].mean() < 0.25
    assert 179 * result.image.radiance[sphere() @ LAMP > np.cos(0.08)].mean() > 3 * 350
    red, green, blue = result.image.radiance[sphere() @ LAMP > np.cos(0.08)].mean(axis=0)
    assert green == pytest.approx(np.sqrt(red * blue), rel=0.1) and 0.1 < result.inferred_share < 0.8


def test_nothing_is_inferred_when_nothing_clips(rebuild):
    result = rebuild(dim := room(sphere(), lamp_cd_m2=0))
    assert result.inferred_share == 0
    assert result.lux == pytest.approx(upward_lux(dim), rel=0.12)
    assert result.lux_high / result.lux_low < 1.9


@pytest.mark.parametrize("stated_stops", [-14, 3, 17])
def test_any_exposure_scales_the_walls_by_the_camera_equation(rebuild, stated_stops):
    usual, other = rebuild(), rebuild(stated_stops=stated_stops)
    np.testing.assert_allclose(other.image.radiance[WALLS] * 2.0**stated_stops, usual.image.radiance[WALLS], rtol=2e-3)
    assert 0.5 < other.lux * 2.0**stated_stops / usual.lux < 2


@pytest.mark.parametrize("columns", [1, 37, 105])  # the last puts the lamp on the seam
def test_heading_does_not_matter_and_there_is_no_seam(rebuild, columns):
    usual, turned = rebuild(name="a.png"), rebuild(np.roll(ROOM, columns, axis=1), name="b.png")
    assert turned.lux == pytest.approx(usual.lux, rel=0.04)
    back = np.roll(turned.image.radiance, -columns, axis=1)
    assert stops_apart(back, 179 * usual.image.radiance)[:, [255 - columns, -columns]].mean() < 0.04


def test_detail_stays_at_full_resolution_at_odd_sizes(rebuild):
    checks = 1 + 0.4 * (np.indices((777, 1553)).sum(axis=0) % 2)
    result = rebuild(room(sphere(777), 0)[:, :-1] * checks[..., None], name="fine.png")
    green = result.image.radiance[..., 1]
    assert np.median(green[::2, 1::2] / green[::2, :-1:2]) == pytest.approx(1.4, rel=0.08)


@pytest.mark.parametrize("factor", [0.8, 1, 4])
def test_a_reading_is_matched_by_the_lamp_and_not_the_walls(rebuild, factor):
    usual, metered = rebuild(), rebuild(lux=(lux := factor * upward_lux(ROOM)))
    assert upward_lux(179 * metered.image.radiance) == pytest.approx(lux, rel=0.002)
    np.testing.assert_allclose(metered.image.radiance[WALLS], usual.image.radiance[WALLS], rtol=1e-5)
    assert metered.calibration == "meter" and metered.lux_low < lux < metered.lux_high and not metered.notes


@pytest.mark.parametrize(("lamp_cd_m2", "lux", "cause"), [(6000, 50, "more light"), (0, 900, "Too little clipped")])
def test_a_reading_that_no_source_can_explain_rescales_the_picture(rebuild, lamp_cd_m2, lux, cause):
    result = rebuild(room(sphere(), lamp_cd_m2), lux)
    assert upward_lux(179 * result.image.radiance) == pytest.approx(lux, rel=0.002)
    assert cause in result.notes[0]


def test_without_exif_the_scale_is_relative_until_a_reading_is_given(rebuild):
    relative, metered = rebuild(exif=False), rebuild(lux=500, exif=False)
    assert (relative.lux, relative.image.absolute, "lux" in relative.image.attributes) == (None, False, False)
    assert metered.image.absolute and upward_lux(179 * metered.image.radiance) == pytest.approx(500, rel=0.002)


@pytest.mark.parametrize(("pitch", "roll"), [(35, 0), (0, 50), (-60, 130)])
def test_a_leaning_photo_comes_out_level(rebuild, pitch, roll):
    # The specification's frame has x east, y north and z up, and turns by R_x(pitch)·R_y(roll).
    (cp, cr), (sp, sr) = np.cos(np.radians([pitch, roll])), np.sin(np.radians([pitch, roll]))
    turn = np.array([[1, 0, 0], [0, cp, -sp], [0, sp, cp]]) @ np.array([[cr, 0, sr], [0, 1, 0], [-sr, 0, cr]])
    to_spec = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])
    leaning = rebuild(
        room(sphere() @ (to_spec.T @ turn @ to_spec).T), gpano={"PosePitchDegrees": pitch, "PoseRollDegrees": roll}
    )
    level = rebuild()
    assert stops_apart(leaning.image.radiance, 179 * level.image.radiance)[WALLS].mean() < 0.1
    assert leaning.lux == pytest.approx(level.lux, rel=0.2)


@pytest.mark.parametrize("left", [20, 200])  # the second wraps round the seam
def test_a_crop_keeps_its_place_and_the_rest_is_marked_as_inferred(rebuild, left):
    columns = (left + np.arange(180)) % 256
    result = rebuild(ROOM[40:100, columns], gpano=crop(4 * left, 160, 720, 240, 512))  # since scaled to a quarter
    seen = np.zeros((128, 256), bool)
    seen[40:100, columns] = True
    np.testing.assert_array_equal(result.image.coverage, seen)
    assert stops_apart(result.image.radiance, ROOM)[seen & WALLS].mean() < 0.25
    assert result.image.radiance[~seen].min() > 0 and result.inferred_share > 0.7
    assert result.lux == pytest.approx(upward_lux(179 * result.image.radiance), rel=1e-3)


@pytest.mark.parametrize(("fov", "pitch", "margin"), [(180, 0, 0), (180, 90, 0), (220, 0, 40), (150, 0, 0)])
def test_a_fisheye_gives_the_illuminance_along_its_axis(rebuild, tmp_path, fov, pitch, margin):
    turn = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]]) if pitch else np.eye(3)
    photo = np.pad(room(fisheye(256, fov) @ turn.T), ((0, 0), (margin, margin), (0, 0)))
    result = rebuild(photo, lens=Lens("fisheye", fov, pitch))
    from_above = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])  # takes +y to −z
    assert result.lux_low < upward_lux(room(sphere() @ (turn @ from_above).T)) < result.lux_high
    unclipped = rebuild(
        np.pad(room(fisheye(256, fov) @ turn.T, 0), ((0, 0), (margin, margin), (0, 0))),
        lens=Lens("fisheye", fov, pitch),
    )
    measured = unclipped.lux * (1 - unclipped.inferred_share) / np.sin(np.radians(min(fov, 180) / 2)) ** 2
    assert measured == pytest.approx(upward_lux(room(sphere() @ (turn @ from_above).T, 0)), rel=0.12)
    assert result.image.radiance.shape == photo.shape and not result.image.radiance[0, 0].any()
    write_hdr(tmp_path / "fisheye.exr", result.image)
    reading = measure_lux(tmp_path / "fisheye.exr")
    assert reading.lux == pytest.approx(result.lux) and not any("edited" in note for note in reading.notes)
    assert rebuild(photo, 700, Lens("fisheye", fov, pitch)).lux == pytest.approx(700)


@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, 1), (8, 3)])
def test_exif_rotation_is_applied(rebuild, orientation, turns):
    result = rebuild(np.rot90(ROOM, turns), orientation=orientation)
    assert stops_apart(result.image.radiance, ROOM)[WALLS].mean() < 0.25


@pytest.mark.parametrize("seed", range(8))
def test_any_picture_gives_finite_light_inside_its_interval(tmp_path, network, seed):
    rng = np.random.default_rng(seed)
    height, (low, high) = rng.integers(16, 90), ((0, 1), (255, 256), (0, 256), (240, 256))[seed % 4]
    exif = Image.open(save_photo(tmp_path / "exif.jpg", ROOM)).getexif()
    Image.fromarray(rng.integers(low, high, (height, 2 * height, 3), np.uint8)).save(
        tmp_path / "a.png", exif=exif.tobytes()
    )
    result = reconstruct_photo(tmp_path / "a.png", None, Lens("fisheye") if seed > 5 else None, network)
    assert np.isfinite(result.image.radiance).all() and result.image.radiance.min() >= 0
    assert 0 <= result.lux_low <= result.lux <= result.lux_high < np.inf and 0 <= result.inferred_share <= 1


def test_a_batch_carries_on_and_loses_nothing(tmp_path, panorama_command):
    good = [save_photo(tmp_path / name, ROOM) for name in ("a.jpg", "other/a.png", "truth.jpg", "z.jpg")]
    (tmp_path / "cut.jpg").write_bytes(good[0].read_bytes()[:3000])
    write_hdr(truth := tmp_path / "out/truth.exr", HdrImage(ROOM, True, "latlong"))
    before, photos = (
        truth.read_bytes(),
        [*good[:3], tmp_path / "cut.jpg", save_photo(tmp_path / "wide.jpg", ROOM[:99]), good[3]],
    )
    for _ in range(2):  # its own results may be written again
        status, printed, errors = panorama_command("reconstruct", *photos, "--out", tmp_path / "out", "--json")
        assert "4 of 6" in status and [Path(name).name for name in json.loads(printed)["results"]] == ["a.exr", "z.exr"]
        for cause in ("already became", "was not written by", "cut.jpg: cannot read", "not 256x99"):
            assert cause in errors
    assert truth.read_bytes() == before and read_hdr(tmp_path / "out/z.exr").absolute


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--lux 0", "--lux"),
        ("--lux nan", "--lux"),
        ("--fov 190", "--projection fisheye"),
        ("--projection fisheye --fov 20", "from 90"),
        ("--projection fisheye --fov 200", "crop it square"),
        ("--pitch 100", "--pitch"),
        ("--weights nothing", "no such file"),
    ],
)
def test_mistaken_options_are_named(tmp_path, panorama_command, options, cause):
    status, _, errors = panorama_command(
        "reconstruct", save_photo(tmp_path / "a.jpg", ROOM), "--out", tmp_path, *options.split()
    )
    assert status and cause in errors and not list(tmp_path.glob("*.exr"))


def test_a_tiny_crop_of_an_absurd_sphere_is_refused(rebuild):
    with pytest.raises(InputError, match="over the limit"):
        rebuild(ROOM[:32, :32], gpano=crop(0, 0, 32, 32, 400_000))


def test_the_shipped_weights_are_small_and_damaged_ones_are_refused(tmp_path, network):
    shipped, path = ROOT / "panorama_hdr/network/weights.safetensors", tmp_path / "w.safetensors"
    assert shipped.stat().st_size <= 10_000_000
    tensors = network.state_dict()
    for change, metadata, cause in (
        ({}, {}, "not a panorama-hdr"),
        ({}, FORMAT | {"version": "99"}, "upgrade"),
        ({"widening": tensors["widening"] * np.nan}, FORMAT, "NaN"),
        ({"site_curve": tensors["site_curve"][:5].clone()}, FORMAT, "misshapen"),
    ):
        save_file(tensors | change, path, metadata)
        with pytest.raises(InputError, match=cause):
            load_network(path)
    path.write_bytes(shipped.read_bytes()[:100_000])
    with pytest.raises(InputError, match="not a readable"):
        load_network(path)


def test_the_documented_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(save_photo(tmp_path / "a.jpg", ROOM), "photo.jpg")
    exec(
        re.search(r"```python\n(.*?)```", (ROOT / "docs/panorama-reconstruct.md").read_text("utf-8"), re.DOTALL)[1], {}
    )
    assert measure_lux("photo.exr").calibration == "exif"
