"""8-bit photos, on the pixel grid that the file stores: camera poses refer to that grid."""

import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image, TiffImagePlugin, UnidentifiedImageError
from PIL.ExifTags import Base

from panorama_hdr.camera.exposure import Exposure, exposure_from_exif
from panorama_hdr.errors import InputError
from panorama_hdr.files.atomic import atomic_path
from panorama_hdr.files.limits import MAX_PIXELS, check_size

# Pillow's own guard is process-wide and warns below 16K panoramas. Move it to our limit, once, so threads are safe.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS
warnings.filterwarnings("error", category=Image.DecompressionBombWarning)

_DAMAGE = (OSError, SyntaxError, ValueError, TypeError, EOFError, struct.error)  # what Pillow's parsers raise
_UNDO_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


@dataclass(frozen=True)
class PhotoHeader:
    """The stored size, the EXIF exposure, the EXIF orientation (1 to 8; 1 is upright) and the XMP packet."""

    width: int
    height: int
    exposure: Exposure | None
    orientation: int
    xmp: bytes = field(default=b"", repr=False)


def read_photo_header(path: Path | str) -> PhotoHeader:
    """Read size and EXIF without decoding pixels. Damaged EXIF counts as none."""
    with _open_photo(Path(path)) as photo:
        return _header(photo)


def read_photo(path: Path | str) -> np.ndarray:
    """RGB uint8 [H, W, 3], without EXIF rotation. Alpha is dropped and 16-bit values keep their high byte."""
    with _open_photo(Path(path)) as photo:
        if photo.mode == "F":
            raise InputError(f"{path}: holds floating-point pixels; photos must have 8 or 16 bits")
        if photo.format == "TIFF" and (orientation := _header(photo).orientation) != 1:
            photo = photo.transpose(_UNDO_ORIENTATION[orientation])  # Pillow turns TIFFs upright as it loads them
        if photo.mode.startswith("I"):  # 16-bit grey, which convert() would clip at 255
            photo = Image.fromarray((np.asarray(photo).clip(0, 65535) >> 8).astype(np.uint8))
        photo.info.pop("transparency", None)  # or convert() warns that it is dropped
        return np.array(photo if photo.mode == "RGB" else photo.convert("RGB"))


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Stored uint8 `pixels` as a viewer shows them."""
    if orientation == 1:
        return pixels
    inverse = {6: 8, 8: 6}.get(orientation, orientation)  # the other turns and flips undo themselves
    return np.array(Image.fromarray(pixels).transpose(_UNDO_ORIENTATION[inverse]))


def write_png(path: Path | str, pixels: np.ndarray) -> None:
    """Write RGB uint8 `pixels` [H, W, 3] atomically, at the fastest compression level."""
    with atomic_path(path) as temporary:
        Image.fromarray(pixels).save(temporary, format="PNG", compress_level=1)


@contextmanager
def _open_photo(path: Path) -> Iterator[Image.Image]:
    try:
        with path.open("rb") as file, Image.open(file) as photo:
            check_size(path, *photo.size)
            yield photo
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise InputError(f"{path}: the photo is over the limit of {MAX_PIXELS // 10**6} megapixels") from error
    except UnidentifiedImageError as error:
        raise InputError(f"{path}: not a readable photo (JPEG, PNG, TIFF or WebP)") from error
    except _DAMAGE as error:
        raise InputError(f"{path}: cannot read the photo: {getattr(error, 'strerror', None) or error}") from error


def _header(photo: Image.Image) -> PhotoHeader:
    width, height = photo.size
    if isinstance(photo, TiffImagePlugin.TiffImageFile):  # whose `size` is the upright one
        width, height = photo.tag_v2[Base.ImageWidth], photo.tag_v2[Base.ImageLength]
    try:
        exif = Image.Image.getexif(photo)  # PNG's override decodes the pixels to look for EXIF behind them
        exposure, orientation = exposure_from_exif(exif), exif.get(Base.Orientation, 1)
    except _DAMAGE:
        exposure, orientation = None, 1
    xmp = photo.info.get("xmp")
    orientation = int(orientation) if orientation in range(1, 9) else 1
    return PhotoHeader(width, height, exposure, orientation, xmp if isinstance(xmp, bytes) else b"")
