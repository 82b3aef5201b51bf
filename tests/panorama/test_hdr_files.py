"""Round trips through both HDR formats, and EXR files from other writers."""

import struct
from pathlib import Path

import numpy as np
import OpenEXR
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from panorama_hdr.errors import InputError
from panorama_hdr.files.hdr import HdrImage, read_hdr, write_hdr
from panorama_hdr.photometry.luminance import luminance_cd_m2
from panorama_hdr.photometry.sphere import Fisheye

SAMPLES = Path(__file__).parents[3] / "shared/data/formats/exr"
needs_samples = pytest.mark.skipif(not SAMPLES.is_dir(), reason="needs OpenEXR's sample images")
both_formats = pytest.mark.parametrize("suffix", [".exr", ".HDR"])


def light(height=8, width=16, seed=0):
    rng = np.random.default_rng(seed)
    return (10 ** rng.uniform(-4, 7, (height, width, 1)) * rng.uniform(0.1, 1, (height, width, 3))).astype(np.float32)


def foreign_exr(folder, header, channels):
    OpenEXR.File(header, channels).write(str(folder / "foreign.exr"))
    return folder / "foreign.exr"


@both_formats
@pytest.mark.parametrize("absolute", [True, False])
@pytest.mark.parametrize("projection", ["latlong", "fisheye", "perspective"])
def test_the_header_survives(tmp_path, suffix, absolute, projection):
    attributes = {"lux": np.float32(12.5), "luxLow": 10, "luxBound": "lower", "note": "7", "text": "é\n\nVIEW= -vta"}
    fisheye = Fisheye("hemispherical", 170, 90) if projection == "fisheye" else Fisheye()
    write_hdr(tmp_path / f"a{suffix}", HdrImage(light(), absolute, projection, None, attributes, fisheye))
    back = read_hdr(tmp_path / f"a{suffix}")
    assert (back.absolute, back.projection, back.fisheye) == (absolute, projection, fisheye)
    assert back.attributes == attributes
    assert back.radiance.dtype == np.float32


@settings(derandomize=True, deadline=None, database=None, max_examples=30)
@given(st.integers(1, 20), st.integers(1, 40), st.integers(0, 99), st.booleans())
def test_pixels_survive(tmp_path_factory, height, width, seed, absolute):
    folder, radiance = tmp_path_factory.mktemp("pixels"), light(height, width, seed)[::-1, :, ::-1]  # not contiguous
    for name in ("a.exr", "a.hdr"):
        write_hdr(folder / name, HdrImage(radiance, absolute, "perspective", coverage=radiance[..., 1]))
    exact, rounded = read_hdr(folder / "a.exr"), read_hdr(folder / "a.hdr")
    np.testing.assert_array_equal(exact.radiance, radiance)
    np.testing.assert_array_equal(exact.coverage, radiance[..., 1])
    assert (np.abs(rounded.radiance - radiance) < radiance.max(axis=-1, keepdims=True) / 200).all()


def test_rgbe_rounding_has_no_bias(tmp_path):
    radiance = light(64, 128)
    write_hdr(tmp_path / "a.hdr", HdrImage(radiance, True, "latlong"))
    ratio = luminance_cd_m2(read_hdr(tmp_path / "a.hdr").radiance) / luminance_cd_m2(radiance)
    assert ratio.mean() == pytest.approx(1, abs=3e-4)


@pytest.mark.parametrize("absolute", [True, False])
def test_other_exr_readers_see_the_conventions(tmp_path, absolute):
    stale = {"whiteLuminance": 5.0}
    write_hdr(tmp_path / "a.exr", HdrImage(light().astype(float), absolute, "latlong", np.ones((8, 16)), stale))
    with OpenEXR.File(str(tmp_path / "a.exr")) as file:
        assert {name: c.pixels.dtype for name, c in file.channels().items()} == {"RGB": "f4", "coverage": "f4"}
        assert file.header()["envmap"] == OpenEXR.ENVMAP_LATLONG
        assert file.header().get("whiteLuminance") == (179 if absolute else None)
        assert file.header()["luminanceScale"] == ("absolute" if absolute else "relative")


@pytest.mark.parametrize("absolute", [True, False])
@pytest.mark.parametrize("projection", ["latlong", "fisheye", "perspective"])
def test_only_absolute_fisheyes_have_a_view_line(tmp_path, absolute, projection):
    write_hdr(tmp_path / "a.hdr", HdrImage(light(), absolute, projection))
    assert (b"\nVIEW=" in (tmp_path / "a.hdr").read_bytes()) == (absolute and projection == "fisheye")


def test_another_white_luminance_is_rescaled(tmp_path):
    path = foreign_exr(tmp_path, {"whiteLuminance": 100.0}, {"RGBA": np.ones((2, 4, 4), np.float16)})
    assert luminance_cd_m2(read_hdr(path).radiance) == pytest.approx(100)
    assert luminance_cd_m2(read_hdr(path, 7).radiance) == pytest.approx(7)


def test_wide_primaries_keep_their_luminance(tmp_path):
    rec2020 = (0.708, 0.292, 0.170, 0.797, 0.131, 0.046, 0.3127, 0.3290)
    path = foreign_exr(tmp_path, {"chromaticities": rec2020}, {"RGB": np.eye(3, dtype=np.float32)[None].copy()})
    assert luminance_cd_m2(read_hdr(path).radiance)[0] / 179 == pytest.approx([0.2627, 0.6780, 0.0593], abs=2e-4)


@pytest.mark.parametrize(("left", "top"), [(1, 1), (-1, -1), (5, 2), (50, 0), (0, -50)])
def test_the_data_window_is_placed_on_the_display_window(tmp_path, left, top):
    data, expected = light(2, 3), np.zeros((200, 200, 3), np.float32)
    expected[100 + top : 102 + top, 100 + left : 103 + left] = data
    windows = {"dataWindow": [[left, top], [left + 2, top + 1]], "displayWindow": [[0, 0], [5, 2]]}
    image = read_hdr(foreign_exr(tmp_path, {k: tuple(np.int32(v)) for k, v in windows.items()}, {"RGB": data}))
    np.testing.assert_array_equal(image.radiance, expected[100:103, 100:106])
    np.testing.assert_array_equal(image.coverage, image.radiance[..., 0] > 0)


@pytest.mark.parametrize(
    ("header", "channels", "cause"),
    [
        ({"whiteLuminance": 0.0}, {"RGB": light()}, "white luminance"),
        ({"envmap": OpenEXR.ENVMAP_CUBE}, {"RGB": light()}, "cube"),
        ({"chromaticities": (0.3,) * 8}, {"RGB": light()}, "primaries"),
        ({"projection": "fisheye"}, {"RGB": light()}, "fisheyeMapping"),
        ({}, {"Z": np.ones((2, 2), np.float32)}, "only Z"),
        ({}, {"RGB": np.full((1, 2, 3), np.nan, np.float32)}, "2 pixel.* NaN"),
    ],
)
def test_unusable_exr_files_are_refused(tmp_path, header, channels, cause):
    with pytest.raises(InputError, match=f"foreign.exr.*{cause}"):
        read_hdr(foreign_exr(tmp_path, header, channels))


def test_an_absurd_exr_size_is_refused_from_the_header(tmp_path):
    path = foreign_exr(tmp_path, {}, {"RGB": light()})
    path.write_bytes(path.read_bytes().replace(struct.pack("<4i", 0, 0, 15, 7), struct.pack("<4i", 0, 0, 99999, 49999)))
    with pytest.raises(InputError, match="100000x50000 is over the limit"):
        read_hdr(path)


@both_formats
@pytest.mark.parametrize("kept", [0, 0.002, 0.5, 0.999])
def test_truncated_files_are_refused_without_noise(tmp_path, capfd, suffix, kept):
    path = tmp_path / f"cut{suffix}"
    write_hdr(path, HdrImage(light(64, 128), True, "latlong"))
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=path.name):
        read_hdr(path)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("name", "radiance", "cause"),
    [("a.png", light(), ".exr or .hdr"), ("a.exr", light() * np.inf, "NaN"), ("a.hdr", np.ones((2, 2)), "shape")],
)
def test_a_bad_write_leaves_nothing(tmp_path, name, radiance, cause):
    with pytest.raises(InputError, match=cause):
        write_hdr(tmp_path / name, HdrImage(radiance, True, "latlong"))
    assert not list(tmp_path.iterdir())


@needs_samples
@pytest.mark.parametrize(
    ("name", "size", "projection"),
    [
        ("ColorCodedLevels", (512, 512), "perspective"),
        ("OrientationLatLong", (512, 1024), "latlong"),
        ("t05", (260, 340), "perspective"),
        ("t07", (371, 481), "perspective"),
    ],
)
def test_samples_with_levels_and_windows(name, size, projection):
    image = read_hdr(SAMPLES / f"{name}.exr")
    assert (image.radiance.shape, image.projection, image.absolute) == ((*size, 3), projection, False)


@needs_samples
@pytest.mark.parametrize("name", ["Garden", "Rec709_YC"])
def test_luminance_samples_keep_their_luminance(name):
    with OpenEXR.File(str(SAMPLES / f"{name}.exr")) as file:
        expected = file.channels()["Y"].pixels.astype(float)
    np.testing.assert_allclose(luminance_cd_m2(read_hdr(SAMPLES / f"{name}.exr").radiance) / 179, expected, rtol=1e-3)


def test_acescg_is_stated_and_keeps_luminance_and_depth(tmp_path):
    radiance, depth = light(), light(seed=1)[..., 0]
    radiance[0, :3] = np.eye(3)
    write_hdr(tmp_path / "a.exr", HdrImage(radiance, True, "latlong", depth=depth), "acescg")
    with OpenEXR.File(str(tmp_path / "a.exr")) as file:
        assert file.header()["chromaticities"] == pytest.approx(
            (0.713, 0.293, 0.165, 0.83, 0.128, 0.044, 0.32168, 0.33767)
        )
        stored = file.channels()["RGB"].pixels
    np.testing.assert_allclose(179 * stored @ [0.2722287, 0.6740818, 0.0536895], luminance_cd_m2(radiance), rtol=3e-4)
    by_bradford = [[0.6131, 0.3395, 0.0474], [0.0702, 0.9164, 0.0135], [0.0206, 0.1096, 0.8698]]  # as in OpenColorIO
    np.testing.assert_allclose(stored[0, :3].T, by_bradford, atol=0.006)
    back = read_hdr(tmp_path / "a.exr")
    np.testing.assert_allclose(back.radiance, radiance, rtol=1e-4, atol=1e-6)
    np.testing.assert_array_equal(back.depth, depth)
    with pytest.raises(InputError, match="EXR files only"):
        write_hdr(tmp_path / "a.hdr", back, "acescg")
