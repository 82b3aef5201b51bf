"""A photo's exposure, and the luminance that it implies."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from PIL import Image
from PIL.ExifTags import IFD, Base

MID_GREY = 118  # the 8-bit output level at which ISO 12232 defines standard output sensitivity
MID_GREY_CODE = MID_GREY / 255
_ISO_OVERFLOW = 65535  # the usual ISO tag has 16 bits and saturates
_APEX_LIMIT = 64  # stops; beyond this the tag holds a marker for "unknown"


@dataclass(frozen=True)
class Exposure:
    """Shutter time, aperture and sensitivity."""

    exposure_s: float
    f_number: float
    iso: float

    @property
    def mid_grey_cd_m2(self) -> float:
        """The luminance recorded as `MID_GREY_CODE`: 15.4·N²/(t·ISO), after ISO 12232's standard output sensitivity.

        >>> round(Exposure(exposure_s=1 / 100, f_number=2, iso=100).mid_grey_cd_m2, 1)
        61.6
        """
        return 15.4 * self.f_number**2 / (self.exposure_s * self.iso)


def exposure_from_exif(exif: Image.Exif) -> Exposure | None:
    """The exposure that `exif` records, or None unless time, aperture and ISO are all positive and finite."""
    tags = {**exif, **exif.get_ifd(IFD.Exif)}  # some writers put the exposure in IFD0
    # APEX, as in the EXIF standard: Tv = −log₂ t and Av = 2·log₂ N.
    exposure_s = positive_tag(tags, Base.ExposureTime) or _from_apex(tags, Base.ShutterSpeedValue, -1)
    f_number = positive_tag(tags, Base.FNumber) or _from_apex(tags, Base.ApertureValue, 0.5)
    if _number(tags, Base.FNumber) == _number(tags, Base.ApertureValue) == 0:
        return None  # a manual lens, not f/1
    iso = positive_tag(tags, Base.ISOSpeedRatings)
    if iso is None or iso == _ISO_OVERFLOW:
        iso = positive_tag(tags, Base.StandardOutputSensitivity, Base.RecommendedExposureIndex, Base.ISOSpeed)
    return Exposure(exposure_s, f_number, iso) if exposure_s and f_number and iso else None


def _number(tags: Mapping[int, Any], tag: int) -> float:
    """The tag's value (the first of a list), or NaN."""
    value = tags.get(tag, math.nan)
    try:
        return float(value[0] if isinstance(value, tuple | list) else value)
    except (IndexError, TypeError, ValueError, ZeroDivisionError):
        return math.nan


def positive_tag(tags: Mapping[int, Any], *choices: int) -> float | None:
    return next((value for tag in choices if 0 < (value := _number(tags, tag)) < math.inf), None)


def _from_apex(tags: Mapping[int, Any], tag: int, log2_per_stop: float) -> float | None:
    stops = _number(tags, tag)
    return 2 ** (stops * log2_per_stop) if abs(stops) < _APEX_LIMIT else None
