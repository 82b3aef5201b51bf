"""Photos and their EXIF."""

import struct
import zlib
from dataclasses import astuple

import cv2
import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import IFD, Base
from PIL.TiffImagePlugin import IFDRational

from panorama_hdr.errors import InputError
from panorama_hdr.files.photos import PhotoHeader, read_photo, read_photo_header, write_png

PIXELS = np.random.default_rng(0).integers(0, 256, (24, 32, 3), dtype=np.uint8)
COMPLETE = {Base.ExposureTime: IFDRational(1, 64), Base.FNumber: IFDRational(4), Base.ISOSpeedRatings: 200}


def exposure_of(folder, tags, in_ifd0=False):
    exif = Image.Exif()
    exif.update(tags if in_ifd0 else {IFD.Exif: tags})
    Image.fromarray(PIXELS).save(folder / "a.jpg", exif=exif)
    return read_photo_header(folder / "a.jpg").exposure


@pytest.mark.parametrize("in_ifd0", [False, True])
@pytest.mark.parametrize(
    "tags",
    [
        COMPLETE,
        COMPLETE | {Base.ISOSpeedRatings: (200, 0)},
        COMPLETE | {Base.ISOSpeedRatings: 65535, Base.RecommendedExposureIndex: 200},
        {Base.ShutterSpeedValue: IFDRational(6), Base.ApertureValue: IFDRational(4), Base.ISOSpeedRatings: 200},
    ],
)
def test_exposure_is_found(tmp_path, tags, in_ifd0):
    assert astuple(exposure_of(tmp_path, tags, in_ifd0)) == (1 / 64, 4, 200)


@pytest.mark.parametrize(
    "tags",
    [
        {Base.FNumber: IFDRational(4), Base.ISOSpeedRatings: 200},
        COMPLETE | {Base.FNumber: IFDRational(0)},
        COMPLETE | {Base.ExposureTime: IFDRational(0, 0)},
        COMPLETE | {Base.ISOSpeedRatings: 65535},
        COMPLETE | {Base.ExposureTime: IFDRational(0), Base.ShutterSpeedValue: IFDRational(-(2**31) + 1)},
    ],
)
def test_unusable_exposure_is_none(tmp_path, tags):
    assert exposure_of(tmp_path, tags) is None


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.webp"])
@pytest.mark.parametrize("orientation", range(1, 10))
def test_rotation_is_reported_and_not_applied(tmp_path, name, orientation):
    exif = Image.Exif()
    exif[Base.Orientation] = orientation
    Image.fromarray(PIXELS).save(tmp_path / name, exif=exif, lossless=True)
    assert read_photo_header(tmp_path / name) == PhotoHeader(32, 24, None, orientation if orientation < 9 else 1)
    np.testing.assert_array_equal(read_photo(tmp_path / name), PIXELS)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(257)])
@pytest.mark.parametrize("channels", [1, 3])
def test_grey_and_16_bit_values(tmp_path, name, scale, channels):
    cv2.imwrite(str(tmp_path / name), PIXELS[..., :channels][..., ::-1] * scale)
    np.testing.assert_array_equal(read_photo(tmp_path / name), np.broadcast_to(PIXELS[..., :channels], PIXELS.shape))


@pytest.mark.filterwarnings("error")
def test_a_palette_with_transparency(tmp_path):
    photo = Image.fromarray(np.uint8([[0, 1]]))
    photo.putpalette([10, 20, 30, 40, 50, 60])
    photo.save(tmp_path / "a.png", transparency=b"\x10\x80")
    assert read_photo(tmp_path / "a.png").tolist() == [[[10, 20, 30], [40, 50, 60]]]


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
def test_a_truncated_photo_has_a_header_but_no_pixels(tmp_path, name):
    path = tmp_path / name
    Image.fromarray(PIXELS).save(path)
    path.write_bytes(path.read_bytes()[:-200])
    assert read_photo_header(path).width == 32
    with pytest.raises(InputError, match=f"{name}.*truncated"):
        read_photo(path)


@pytest.mark.parametrize("read", [read_photo, read_photo_header])
def test_missing_and_foreign_files(tmp_path, read):
    with pytest.raises(InputError, match="No such file"):
        read(tmp_path / "a.jpg")
    (tmp_path / "a.jpg").write_text("text")
    with pytest.raises(InputError, match="not a readable photo"):
        read(tmp_path / "a.jpg")


def png_claiming(path, width, height):
    write_png(path, PIXELS)
    data = path.read_bytes()
    chunk = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
    path.write_bytes(data[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + data[33:])
    return path


@pytest.mark.filterwarnings("error")
def test_the_limit_is_200_megapixels(tmp_path):
    assert read_photo_header(png_claiming(tmp_path / "a.png", 20000, 10000)).height == 10000
    for height in (10001, 10**6):
        with pytest.raises(InputError, match="200 megapixels"):
            read_photo(png_claiming(tmp_path / "a.png", 20000, height))


def test_png_round_trip(tmp_path):
    write_png(tmp_path / "new/a.png", PIXELS[:, ::-1])
    np.testing.assert_array_equal(read_photo(tmp_path / "new/a.png"), PIXELS[:, ::-1])
