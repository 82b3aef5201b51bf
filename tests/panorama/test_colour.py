"""Photos in other colour spaces and depths, against the spaces' published primaries and curves."""

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import ExifTags, Image, ImageOps

from panorama_hdr import InputError
from panorama_hdr.camera.response import linear_to_srgb, srgb_to_linear
from panorama_hdr.files.photos import as_stored, read_photo, read_photo_header, read_photo_with_alpha, upright
from panorama_hdr.photometry.primaries import REC709_PRIMARIES, convert_primaries

D65 = 0.3127, 0.3290
P3, ADOBE = (0.68, 0.32, 0.265, 0.69, 0.15, 0.06, *D65), (0.64, 0.33, 0.21, 0.71, 0.15, 0.06, *D65)
CODES = np.random.default_rng(0).integers(70, 230, (24, 32, 3), np.uint8)
LIGHT = srgb_to_linear(CODES / 255).astype(np.float32)


def profile(primaries, gamma):
    xyy = [value for x, y in np.reshape(primaries, (4, 2)) for value in (x, y, 1.0)]
    return imagecodecs.cms_profile("rgb", whitepoint=xyy[9:], primaries=xyy[:9], gamma=gamma)


def encoded(primaries, gamma, dtype=np.uint8):
    return np.rint(convert_primaries(LIGHT, REC709_PRIMARIES, primaries) ** (1 / gamma) * np.iinfo(dtype).max).astype(
        dtype
    )


@pytest.mark.parametrize("primaries", [P3, ADOBE])
def test_an_embedded_profile_is_converted_and_clipping_survives(tmp_path, primaries):
    pixels = encoded(primaries, 2.2)
    pixels[0, :2] = (255, 255, 255), (255, 140, 90)
    Image.fromarray(pixels).save(tmp_path / "a.png", icc_profile=profile(primaries, 2.2))
    photo = read_photo(tmp_path / "a.png")
    np.testing.assert_allclose(photo[1:], CODES[1:].astype(int), atol=2)
    assert photo[0, 0].tolist() == [255] * 3 and photo[0, 1, 0] == 255


def test_adobe_rgb_named_only_in_exif(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.ColorSpace: 0xFFFF, ExifTags.IFD.Interop: {1: "R03"}}
    Image.fromarray(encoded(ADOBE, 2.2)).save(tmp_path / "a.png", exif=exif)
    np.testing.assert_allclose(read_photo(tmp_path / "a.png"), CODES.astype(int), atol=2)


def test_a_damaged_profile_counts_as_none(tmp_path):
    Image.fromarray(CODES).save(tmp_path / "a.png", icc_profile=profile(P3, 2.2)[:150])
    np.testing.assert_array_equal(read_photo(tmp_path / "a.png"), CODES)


@pytest.mark.parametrize("planar", [False, True])
def test_a_linear_16_bit_tiff_keeps_its_shadows(tmp_path, planar):
    codes = np.broadcast_to(np.arange(256)[:, None], (4, 256, 3))
    light = np.rint(65535 * srgb_to_linear(codes / 255)).astype(np.uint16)
    layout = {"data": np.moveaxis(light, 2, 0), "planarconfig": "separate"} if planar else {"data": light}
    tifffile.imwrite(tmp_path / "a.tif", photometric="rgb", iccprofile=profile(REC709_PRIMARIES, 1.0), **layout)
    np.testing.assert_allclose(read_photo(tmp_path / "a.tif"), codes, atol=1)


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_16_bit_png_is_rounded_and_gives_its_alpha(tmp_path, channels):
    deep = np.dstack([CODES, CODES[..., :1] // 2])[..., :channels] * np.uint16(257) - 100
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(np.ascontiguousarray(deep.squeeze())))
    photo, alpha = read_photo_with_alpha(tmp_path / "a.png")
    np.testing.assert_array_equal(photo, CODES if channels > 2 else CODES[..., [0, 0, 0]])
    assert alpha is None if channels % 2 else (alpha == (deep[..., -1] + 100) // 257).all()


def test_heic_gives_its_pixels_profile_and_exposure(tmp_path):
    exif, base = Image.Exif(), ExifTags.Base
    exif[ExifTags.IFD.Exif] = {
        base.ExposureTime: 0.01,
        base.FNumber: 2.0,
        base.ISOSpeedRatings: 100,
        base.FocalLengthIn35mmFilm: 26,
    }
    light = convert_primaries(np.float32([0.5, 0.1, 0.05]), REC709_PRIMARIES, P3)
    picture = pillow_heif.from_pillow(Image.new("RGB", (64, 48), tuple(np.rint(255 * light ** (1 / 2.2)).astype(int))))
    picture.info["icc_profile"] = profile(P3, 2.2)
    picture.save(tmp_path / "a.HEIC", exif=exif.tobytes(), quality=95)
    header = read_photo_header(tmp_path / "a.HEIC")
    assert (header.width, header.exposure.exposure_s, header.focal_35mm) == (64, 0.01, 26)
    np.testing.assert_allclose(read_photo(tmp_path / "a.HEIC")[9, 9], 255 * linear_to_srgb([0.5, 0.1, 0.05]), atol=4)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_turning_upright_agrees_with_pillow(orientation):
    picture = Image.fromarray(CODES)
    picture.getexif()[ExifTags.Base.Orientation] = orientation
    np.testing.assert_array_equal(upright(CODES, orientation), ImageOps.exif_transpose(picture))
    np.testing.assert_array_equal(as_stored(upright(CODES, orientation), orientation), CODES)


def test_heic_keeps_its_stored_grid_and_its_coded_colour_space(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    pixels = np.zeros((48, 64, 3), np.uint8)
    pixels[:24, :32] = np.rint(
        255 * linear_to_srgb(convert_primaries(np.float32([0.5, 0.1, 0.05]), REC709_PRIMARIES, P3))
    )
    picture = pillow_heif.from_pillow(Image.fromarray(pixels))
    picture.save(tmp_path / "a.heic", exif=exif.tobytes(), quality=95, color_primaries=12, transfer_characteristics=13)
    header, photo = read_photo_header(tmp_path / "a.heic"), read_photo(tmp_path / "a.heic")
    assert (header.width, header.orientation, photo.shape) == (64, 6, pixels.shape)
    np.testing.assert_allclose(photo[9, 9], 255 * linear_to_srgb([0.5, 0.1, 0.05]), atol=4)
    picture.save(tmp_path / "b.heic", color_primaries=9, transfer_characteristics=16)
    with pytest.raises(InputError, match="PQ HDR"):
        read_photo(tmp_path / "b.heic")


def test_a_manual_lens_states_no_exposure(tmp_path):
    exif, base = Image.Exif(), ExifTags.Base
    exif[ExifTags.IFD.Exif] = {
        base.ExposureTime: 0.01,
        base.FNumber: 0,
        base.ApertureValue: 0,
        base.ISOSpeedRatings: 100,
    }
    Image.fromarray(CODES).save(tmp_path / "a.jpg", exif=exif)
    assert read_photo_header(tmp_path / "a.jpg").exposure is None
