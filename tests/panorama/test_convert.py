import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from panorama_hdr import HdrImage, InputError, Viewing, convert_hdr, measure_lux, read_hdr, write_hdr
from panorama_hdr.facings import stated_direction
from panorama_hdr.photometry.illuminance import illuminance_lux
from panorama_hdr.photometry.luminance import luminance_cd_m2
from panorama_hdr.photometry.reprojection import Grid, reproject
from panorama_hdr.photometry.resampling import leaning
from panorama_hdr.photometry.sphere import Fisheye, latlong_directions, row_solid_angles

STATED = {"lux": 562.3, "luxLow": 400.0, "luxHigh": 900.0, "luxInferredShare": 0.4}
SIDES = {"luxRightLowRatio": 0.5, "luxRightHighRatio": 3.0}


def sunny(rows, row, column, colour=(1, 1, 1)):
    """A dim sky, and one pixel that gives a hundred times its light."""
    radiance = np.full((rows, 2 * rows, 3), colour, np.float32)
    radiance[row, column] *= 100 * np.pi / row_solid_angles(rows, 2 * rows)[row]
    return radiance


@pytest.fixture
def saved(tmp_path):
    def save(radiance=None, absolute=True, projection="latlong", **details):
        radiance = np.ones((32, 64, 3), np.float32) if radiance is None else radiance
        write_hdr(tmp_path / "in.exr", HdrImage(radiance, absolute, projection, **details))
        return tmp_path / "in.exr"

    return save


@pytest.mark.parametrize(
    ("sun", "colour", "forward"),
    [((200, 530), (1, 1, 1), None), ((0, 3), (0, 0, 1), (0, 1, 0)), ((150, 0), (1, 0, 0), (1, 1, 2)),
     ((300, 700), (0, 0, 1), (-1, 0, 0))],
)  # fmt: skip
def test_evalglare_agrees_about_a_one_pixel_sun_in_any_colour(saved, tmp_path, sun, colour, forward):
    pytest.importorskip("pyradiance")
    from tests.panorama.test_against_radiance import assert_agrees, radiance

    source = saved(sunny(512, *sun, colour))
    convert_hdr(source, tmp_path / "view.hdr", Viewing("fisheye", forward))
    printed = radiance("evalglare", "-V", tmp_path / "view.hdr", check=False)
    assert_agrees(f"evalglare {colour}", measure_lux(source, forward or (0, 0, -1)).lux, float(printed.split()[-1]))


@pytest.mark.parametrize("seed", range(12))
def test_a_sun_keeps_its_light_at_any_size_and_turn(seed):
    random = np.random.default_rng(seed)
    rows, side = random.integers(64, 400, 2).tolist()
    row, column = int(random.choice([0, random.integers(rows)])), int(random.integers(2 * rows))
    radiance, towards = sunny(rows, row, column), latlong_directions(rows, 2 * rows)[row, column]
    grids = Grid(side, 2 * side), Grid(2 * side, 2 * side, Fisheye("angular", 360, 360))
    target, rotation = grids[seed % 2], leaning(*random.uniform(-180, 180, 2))
    result, coverage = reproject(radiance, None, Grid(rows, 2 * rows), target, rotation)
    lux = illuminance_lux(result, rotation @ towards, target.fisheye)
    assert lux == pytest.approx(illuminance_lux(radiance, towards), rel=0.005)
    assert coverage is None


@pytest.mark.parametrize("width", [16, 50, 256])
def test_resizing_keeps_the_light_of_a_sun_at_the_zenith(saved, tmp_path, width):
    source = saved(sunny(64, 0, 5))
    convert_hdr(source, tmp_path / "out.exr", Viewing(width=width))
    assert measure_lux(tmp_path / "out.exr").lux == pytest.approx(
        measure_lux(source).lux, rel=0.04 if width == 16 else 0.005
    )


@pytest.mark.parametrize(
    ("viewing", "centre", "top", "right"),
    [(Viewing("fisheye", (1, 0, 0), width=65), (1, 0, 0), (0, 1, 0), (0, 0, 1)),
     (Viewing("fisheye", (0, 2, 0), width=65), (0, 1, 0), (0, 0, 1), (1, 0, 0)),
     (Viewing("fisheye", (0, 0, 1), (1, 0, 1), width=65), (0, 0, 1), (1, 0, 0), (0, 1, 0))],
)  # fmt: skip
def test_a_fisheye_looks_where_it_is_told_and_is_not_mirrored(saved, tmp_path, viewing, centre, top, right):
    shown = convert_hdr(saved(latlong_directions(32, 64) + 1), tmp_path / "out.exr", viewing).image.radiance - 1
    np.testing.assert_allclose(shown[[32, 0, 32], [32, 32, 64]], [centre, top, right], atol=0.06)
    assert (shown[0, 0] == -1).all()


def test_an_upward_fisheye_becomes_the_upper_half_of_a_level_panorama(saved, tmp_path):
    sky = latlong_directions(32, 64) + 1
    convert_hdr(saved(sky), tmp_path / "up.hdr", Viewing("fisheye", (0, 1, 0), width=128))
    image = convert_hdr(tmp_path / "up.hdr", tmp_path / "back.exr", Viewing("equirect", width=64)).image
    np.testing.assert_allclose(image.radiance[:15], sky[:15], atol=0.04)
    assert image.coverage[:16].min() == 1 and not image.coverage[16:].any() and not image.radiance[16:].any()
    assert measure_lux(tmp_path / "back.exr", (1, 0, 0)).coverage == pytest.approx(0.5)


@pytest.mark.parametrize("lens", [Fisheye("hemispherical"), Fisheye("angular", 270, 180)])
def test_other_lenses_keep_their_lux_and_their_corners_do_not_count(saved, tmp_path, lens):
    radiance = np.ones((120, round(120 * lens.horizontal_deg / 180), 3), np.float32)
    radiance[40, 70] = radiance[0, 0] = 1e4
    source = saved(radiance, projection="fisheye", fisheye=lens)
    convert_hdr(source, tmp_path / "out.exr", Viewing("equirect"))
    assert measure_lux(tmp_path / "out.exr", (0, 0, -1)).lux == pytest.approx(measure_lux(source).lux, rel=0.005)


def test_a_relative_file_stays_relative_until_it_is_given_a_scale(saved, tmp_path, panorama_command):
    words = "convert", saved(absolute=False), "--projection", "fisheye", "--width", 64, "--out", tmp_path / "f.hdr"
    assert "--white-luminance" in panorama_command(*words)[1]
    assert not read_hdr(tmp_path / "f.hdr").absolute and b"VIEW" not in (tmp_path / "f.hdr").read_bytes()
    panorama_command(*words, "--white-luminance", 100)
    assert measure_lux(tmp_path / "f.hdr").lux == pytest.approx(100 * np.pi, rel=0.005)


def test_an_interval_follows_its_direction_and_no_other(saved, tmp_path):
    source, out = saved(attributes=STATED | SIDES | {"up": "0 0 1", "forward": "1 0 0", "a/b": "c"}), tmp_path / "f.hdr"

    def reading(forward, **options):
        convert_hdr(source, out, Viewing("fisheye", forward, width=64, **options))
        return measure_lux(out)

    assert (reading((0, 1, 0)).lux_low, reading((0, 1, 0)).inferred_share) == (400, pytest.approx(0.4))
    assert reading((1, 0, 0)).lux_high == pytest.approx(3 * 179 * np.pi, rel=0.005)
    assert stated_direction(read_hdr(out).attributes, "forward") == pytest.approx([0, -1, 0])
    for other in reading((1, 1, 0)), reading((0, 1, 0), fov_deg=90):
        assert other.lux_low is other.inferred_share is None and "inferred" in " ".join(other.notes)
    convert_hdr(source, out, white_luminance_cd_m2=10)
    assert (measure_lux(out).lux_low, measure_lux(out).calibration) == (None, "user")


def test_rgbe_keeps_the_luminance_of_any_colour(saved, tmp_path):
    random = np.random.default_rng(0)
    colours = (random.random((64, 128, 3)) ** 8 * 10 ** random.uniform(-3, 6, (64, 128, 1))).astype(np.float32)
    convert_hdr(saved(colours), tmp_path / "a.hdr")
    np.testing.assert_allclose(
        luminance_cd_m2(read_hdr(tmp_path / "a.hdr").radiance), luminance_cd_m2(colours), rtol=0.0045
    )


@pytest.mark.parametrize(
    "words",
    ["--width 3", "--width 99999", "--width 33", "--fov 90", "--forward 0 0 0", "--up nan 0 1", "--forward 0 1 0",
     "--projection fisheye --fov 400", "--projection fisheye --forward 1 0 0 --up -2 0 0", "--white-luminance -1",
     "--projection fisheye --width 16000"],
)  # fmt: skip
def test_options_that_make_no_sense_write_nothing(saved, tmp_path, panorama_command, words):
    status, _, error = panorama_command("convert", saved(), "--out", tmp_path / "out.hdr", *words.split())
    assert status == 1 and "error" in error and not (tmp_path / "out.hdr").exists()


def test_the_input_is_never_replaced_and_a_perspective_view_only_changes_format(saved, tmp_path):
    source = saved(projection="perspective")
    (tmp_path / "link.exr").hardlink_to(source)
    with pytest.raises(InputError, match="is the input"):
        convert_hdr(source, tmp_path / "link.exr")
    with pytest.raises(InputError, match="perspective"):
        convert_hdr(source, tmp_path / "out.hdr", Viewing("fisheye"))
    assert convert_hdr(source, tmp_path / "out.hdr").image.projection == "perspective"


@settings(max_examples=100, derandomize=True, deadline=None)
@given(
    st.one_of(
        st.text("0123456789.e- naif"),
        st.floats(),
        st.lists(st.floats(), max_size=4).map(lambda xs: " ".join(map(str, xs))),
    )
)
def test_any_attribute_is_a_unit_direction_or_none(value):
    direction = stated_direction({"zenith": value}, "zenith")
    assert direction is None or np.linalg.norm(direction) == pytest.approx(1)
