import numpy as np
import pytest

from panorama_hdr import InputError, Lens, measure_lux, merge_bracket, read_hdr
from tests.panorama.photos import fisheye, room, s_curve, save_photo, sphere, srgb, upward_lux

ROOM = room(sphere())
LUX = upward_lux(ROOM)


def bracket(folder, cd_m2=ROOM, stops=(0, -6, 2, -2, -4), **options):
    return [save_photo(folder / f"{each}.jpg", cd_m2, each, **options) for each in stops]


@pytest.mark.parametrize("response", [srgb, s_curve])
def test_a_bracket_gives_the_response_the_radiance_and_the_lux(tmp_path, response):
    result = merge_bracket(bracket(tmp_path, response=response))
    grid = np.linspace(0, 1, 10_000)
    curve = np.interp(np.arange(256) / 255, response(grid), grid)
    np.testing.assert_allclose(result.response[20:245], curve[20:245] / curve[118], rtol=0.04)
    assert np.abs(np.log2(179 * result.image.radiance / ROOM)).mean() < 0.04
    assert result.lux == pytest.approx(LUX, rel=0.03) and not result.clipped


def test_light_that_always_clips_makes_a_lower_bound(tmp_path, panorama_command):
    status, printed, _ = panorama_command("merge", *bracket(tmp_path, stops=(0, -2)), "--out", tmp_path / "a.hdr")
    reading = measure_lux(tmp_path / "a.hdr")
    assert status == 0 and "at least" in printed and reading.lower_bound and 0.5 * LUX < reading.lux < 0.85 * LUX


def test_readings_from_several_places_share_one_least_squares_scale(tmp_path, panorama_command):
    unscaled = merge_bracket(first := bracket(tmp_path / "first")).lux
    assert panorama_command("merge", *first, "--out", tmp_path / "first.exr", "--lux", 1.4 * unscaled)[0] == 0
    assert measure_lux(tmp_path / "first.exr").lux == pytest.approx(1.4 * unscaled, rel=1e-4)
    brighter = merge_bracket(second := bracket(tmp_path / "second", 2 * ROOM)).lux
    (tmp_path / "meters.csv").write_text(
        f"Photo;Lux\nfirst.exr;{1.4 * unscaled:.2f}\nsecond/0.jpg;{1.6 * brighter:.2f}\n"
    )
    expected = np.linalg.lstsq([[unscaled], [brighter]], [1.4 * unscaled, 1.6 * brighter])[0][0]
    assert merge_bracket(second, meters=tmp_path / "meters.csv").scale == pytest.approx(expected, rel=1e-3)


def test_shutter_times_stand_in_for_exif(tmp_path):
    photos = bracket(tmp_path, stops=(0, -3, -6), exif=False)
    result = merge_bracket(photos, seconds=[1, 1 / 8, 1 / 64])
    assert not result.image.absolute and result.lux is None
    assert np.log2(result.image.radiance / ROOM).std() < 0.08
    with pytest.raises(InputError, match="--seconds"):
        merge_bracket(photos)


def test_fisheye_and_perspective_brackets(tmp_path, panorama_command):
    photos = bracket(tmp_path, room(fisheye()))
    facing_ahead = upward_lux(room(sphere() @ np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])))
    assert merge_bracket(photos, lens=Lens("fisheye")).lux == pytest.approx(facing_ahead, rel=0.03)
    assert panorama_command("merge", *photos, "--out", tmp_path / "view.exr")[0] == 0
    assert read_hdr(tmp_path / "view.exr").projection == "perspective"
    with pytest.raises(InputError, match="--projection fisheye"):
        merge_bracket(photos, lux=100)


def test_unusable_brackets_are_named(tmp_path):
    photos = bracket(tmp_path)
    for chosen, cause in (
        (photos[:1], "from 2"),
        (photos[:1] * 2, "different exposure"),
        ([photos[0], save_photo(tmp_path / "small.jpg", ROOM[::2, ::2], 1)], "size"),
    ):
        with pytest.raises(InputError, match=cause):
            merge_bracket(chosen)
