"""A 360° or fisheye photo, upright and placed on the sphere."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from panorama_hdr.camera.exposure import Exposure
from panorama_hdr.errors import InputError
from panorama_hdr.files.gpano import NAMESPACE, parse_gpano
from panorama_hdr.files.photos import PhotoHeader, read_photo, read_photo_header, upright
from panorama_hdr.framing import Framing, Lens, frame_photo

_MID_GREY_RANGE_CD_M2 = 1e-9, 1e12


@dataclass(frozen=True)
class SpherePhoto:
    path: Path
    codes: np.ndarray  # RGB uint8 [H, W, 3]
    exposure: Exposure | None
    framing: Framing


def read_sphere_photo(path: Path, lens: Lens) -> SpherePhoto:
    """A photo of the wrong shape is refused from its header, before its pixels are decoded."""
    if path.suffix.lower() in (".exr", ".hdr"):
        raise InputError(f"{path}: this is already an HDR file; `panorama-hdr lux` measures it")
    header = read_photo_header(path)
    framing = frame_header(path, header, lens)
    if header.exposure and not _MID_GREY_RANGE_CD_M2[0] < header.exposure.mid_grey_cd_m2 < _MID_GREY_RANGE_CD_M2[1]:
        raise InputError(f"{path}: its EXIF exposure is beyond any camera's: {header.exposure}")
    return SpherePhoto(path, upright(read_photo(path), header.orientation), header.exposure, framing)


def frame_header(path: Path, header: PhotoHeader, lens: Lens) -> Framing:
    width, height = _upright_size(header)
    try:
        gpano = parse_gpano(header.xmp, width, height) if lens.projection == "equirect" else None
        return frame_photo(height, width, lens, gpano)
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error


def looks_spherical(header: PhotoHeader) -> bool:
    width, height = _upright_size(header)
    return abs(width - 2 * height) <= 1 or NAMESPACE.encode() in header.xmp


def _upright_size(header: PhotoHeader) -> tuple[int, int]:
    return (header.height, header.width) if header.orientation > 4 else (header.width, header.height)
