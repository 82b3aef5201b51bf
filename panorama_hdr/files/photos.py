"""Photos as 8-bit sRGB, on the pixel grid that the file stores: camera poses refer to that grid."""

import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image, PngImagePlugin, TiffImagePlugin, UnidentifiedImageError
from PIL.ExifTags import IFD, Base

from panorama_hdr.camera.exposure import Exposure, exposure_from_exif, positive_tag
from panorama_hdr.errors import InputError
from panorama_hdr.files.atomic import atomic_path
from panorama_hdr.files.colour import ADOBE_RGB, coded_profile, to_srgb
from panorama_hdr.files.limits import MAX_PIXELS, check_size

# Pillow's own guard is process-wide and warns below 16K panoramas. Move it to our limit, once, so threads are safe.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS
warnings.filterwarnings("error", category=Image.DecompressionBombWarning)

_DAMAGE = (OSError, SyntaxError, ValueError, TypeError, EOFError, struct.error)  # what Pillow's parsers raise


@dataclass(frozen=True)
class PhotoHeader:
    """The stored size, the EXIF exposure, orientation (1 to 8; 1 is upright) and focal length, and the XMP."""

    width: int
    height: int
    exposure: Exposure | None
    orientation: int
    xmp: bytes = field(default=b"", repr=False)
    focal_35mm: float | None = None
    focal_mm: float | None = None


def read_photo_header(path: Path | str) -> PhotoHeader:
    """Read size and EXIF without decoding pixels. Damaged EXIF counts as none."""
    with _open_photo(Path(path)) as photo:
        return _header(photo)


def read_photo(path: Path | str) -> np.ndarray:
    """sRGB uint8 [H, W, 3], without EXIF rotation. Alpha is dropped."""
    return read_photo_with_alpha(path)[0]


def read_photo_with_alpha(path: Path | str) -> tuple[np.ndarray, np.ndarray | None]:
    """As `read_photo`, with the uint8 alpha [H, W] if there is one."""
    with _open_photo(Path(path)) as photo:
        if photo.mode == "F":
            raise InputError(f"{path}: holds floating-point pixels; photos must have 8 or 16 bits")
        profile, pixels = _profile(photo), _deep_pixels(Path(path), photo)
        if pixels is None:
            turned = _header(photo).orientation if photo.format in ("TIFF", "HEIF") else 1  # these load upright
            if photo.mode.startswith("I"):  # 16-bit grey, which convert() would clip at 255
                pixels = np.asarray(photo).clip(0, 65535).astype(np.uint16)[..., None]
            else:
                mode = "RGBA" if photo.has_transparency_data else "RGB"
                pixels = np.array(photo if photo.mode == mode else photo.convert(mode))
            pixels = as_stored(pixels, turned)
    if pixels.shape[2] == 3:
        return to_srgb(pixels, profile), None
    colours = pixels[..., :3] if pixels.shape[2] > 3 else pixels[..., :1].repeat(3, axis=2)
    alpha = to_srgb(pixels[..., -1], None) if pixels.shape[2] in (2, 4) else None
    return to_srgb(np.ascontiguousarray(colours), profile), alpha


def _deep_pixels(path: Path, photo: Image.Image) -> np.ndarray | None:
    """Uint16 [H, W, C] if the file has 16 bits, of which Pillow would keep only the high 8."""
    tags = photo.tag_v2 if isinstance(photo, TiffImagePlugin.TiffImageFile) else {}
    deep_png = isinstance(photo, PngImagePlugin.PngImageFile) and any(";16" in str(tile.args) for tile in photo.tile)
    if not deep_png and not (photo.mode.startswith("RGB") and np.max(tags.get(Base.BitsPerSample, 8)) == 16):
        return None
    import imagecodecs

    try:
        pixels = (imagecodecs.png_decode if deep_png else imagecodecs.tiff_decode)(path.read_bytes())
    except RuntimeError as error:
        raise ValueError(str(error)) from error
    return np.moveaxis(pixels, 0, 2) if tags.get(Base.PlanarConfiguration) == 2 else np.atleast_3d(pixels)


def _profile(photo: Image.Image) -> bytes | None:
    if profile := photo.info.get("icc_profile"):
        return bytes(profile)
    if codes := photo.info.get("nclx_profile"):
        return coded_profile(codes["color_primaries"], codes["transfer_characteristics"])
    try:  # the camera file system standard marks Adobe RGB as "R03"
        return ADOBE_RGB if Image.Image.getexif(photo).get_ifd(IFD.Interop).get(1) == "R03" else None
    except (KeyError, *_DAMAGE):
        return None


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Stored `pixels` [H, W, ...] as a viewer shows them."""
    rows, columns = -1 if orientation in (3, 4, 6, 7) else 1, -1 if orientation in (2, 3, 7, 8) else 1
    flipped = pixels[::rows, ::columns]
    return np.ascontiguousarray(flipped.swapaxes(0, 1) if orientation > 4 else flipped)


def as_stored(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """The reverse of `upright`. All but the two quarter turns undo themselves."""
    return upright(pixels, {6: 8, 8: 6}.get(orientation, orientation))


def write_png(path: Path | str, pixels: np.ndarray) -> None:
    """Write RGB uint8 `pixels` [H, W, 3] atomically, at the fastest compression level."""
    with atomic_path(path) as temporary:
        Image.fromarray(pixels).save(temporary, format="PNG", compress_level=1)


@contextmanager
def _open_photo(path: Path) -> Iterator[Image.Image]:
    if path.suffix.lower() in (".heic", ".heif"):
        import pi_heif

        pi_heif.register_heif_opener()
    try:
        with path.open("rb") as file, Image.open(file) as photo:
            check_size(path, *photo.size)
            yield photo
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise InputError(f"{path}: the photo is over the limit of {MAX_PIXELS // 10**6} megapixels") from error
    except UnidentifiedImageError as error:
        raise InputError(f"{path}: not a readable photo (JPEG, PNG, TIFF, WebP or HEIC)") from error
    except (*_DAMAGE, RuntimeError) as error:
        raise InputError(f"{path}: cannot read the photo: {getattr(error, 'strerror', None) or error}") from error


def _header(photo: Image.Image) -> PhotoHeader:
    width, height = photo.size
    if isinstance(photo, TiffImagePlugin.TiffImageFile):  # whose `size` is the upright one
        width, height = photo.tag_v2[Base.ImageWidth], photo.tag_v2[Base.ImageLength]
    try:
        exif = Image.Image.getexif(photo)  # PNG's override decodes the pixels to look for EXIF behind them
        exposure, orientation = exposure_from_exif(exif), exif.get(Base.Orientation, 1)
        focals = [positive_tag(exif.get_ifd(IFD.Exif), tag) for tag in (Base.FocalLengthIn35mmFilm, Base.FocalLength)]
    except _DAMAGE:
        exposure, orientation, focals = None, 1, [None, None]
    if (orientation := photo.info.get("original_orientation") or orientation) in range(5, 9) and photo.format == "HEIF":
        width, height = height, width
    xmp = photo.info.get("xmp")
    orientation = int(orientation) if orientation in range(1, 9) else 1
    return PhotoHeader(width, height, exposure, orientation, xmp if isinstance(xmp, bytes) else b"", *focals)
