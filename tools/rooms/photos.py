"""A simulated camera: metering, sensor noise, response curve and a JPEG with EXIF."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.random import Generator
from PIL import Image
from PIL.ExifTags import IFD, Base
from PIL.TiffImagePlugin import IFDRational

from panorama_hdr.camera.exposure import MID_GREY_CODE, Exposure
from panorama_hdr.camera.response import srgb_to_linear
from panorama_hdr.photometry.luminance import EFFICACY, luminance_cd_m2

Response = Literal["srgb", "s-curve", "punchy"]
CODES = np.linspace(0, 1, 256)
F_NUMBER, ISO = 2.8, 400
FULL_WELL_ELECTRONS, READ_NOISE_ELECTRONS = 20_000, 3


@dataclass(frozen=True)
class Camera:
    response: Response
    code_to_linear: np.ndarray  # (256,), reaching 1 at the clip level
    jpeg_quality: int

    def clip_cd_m2(self, exposure: Exposure) -> float:
        return exposure.mid_grey_cd_m2 / float(np.interp(MID_GREY_CODE, CODES, self.code_to_linear))

    def save_photo(self, path: Path, radiance: np.ndarray, exposure: Exposure, rng: Generator) -> None:
        electrons = radiance * EFFICACY / self.clip_cd_m2(exposure) * FULL_WELL_ELECTRONS
        electrons = rng.normal(electrons, np.sqrt(electrons + READ_NOISE_ELECTRONS**2))
        encoded = np.interp(electrons / FULL_WELL_ELECTRONS, self.code_to_linear, CODES)
        exif = Image.Exif()
        exif.get_ifd(IFD.Exif).update(
            {
                Base.ExposureTime: IFDRational(round(exposure.exposure_s * 1e6), 10**6),
                Base.FNumber: IFDRational(round(exposure.f_number * 10), 10),
                Base.ISOSpeedRatings: round(exposure.iso),
            }
        )
        photo = Image.fromarray(np.round(255 * encoded).astype(np.uint8))
        photo.save(path, exif=exif, quality=self.jpeg_quality, subsampling="4:4:4", optimize=True)


def choose_camera(rng: Generator, response: Response, jpeg_quality: int) -> Camera:
    if response == "srgb":
        return Camera(response, srgb_to_linear(CODES), jpeg_quality)
    if response == "punchy":  # sRGB with its contrast raised about the middle code, as picture styles do
        flattened = CODES + rng.uniform(0.2, 0.5) * np.sin(2 * np.pi * CODES) / (2 * np.pi)
        return Camera(response, srgb_to_linear(flattened), jpeg_quality)
    # The inverse of a Naka-Rushton curve scaled to reach 1 at the clip level: a toe, then a long shoulder.
    contrast, midpoint = rng.uniform(1.0, 1.25), rng.uniform(0.12, 0.2)
    level = CODES / (1 + midpoint**contrast)
    return Camera(response, midpoint * (level / (1 - level)) ** (1 / contrast), jpeg_quality)


def meter(radiance: np.ndarray) -> Exposure:
    """The shutter time, in thirds of a stop, that records the median luminance a little above mid grey."""
    wanted_s = 1.2 * Exposure(1, F_NUMBER, ISO).mid_grey_cd_m2 / np.median(luminance_cd_m2(radiance))
    return Exposure(round(2 ** (round(3 * np.log2(wanted_s)) / 3), 6), F_NUMBER, ISO)
