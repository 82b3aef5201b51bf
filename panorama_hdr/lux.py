"""Illuminance from an HDR file, with everything that the file says about its trustworthiness."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from panorama_hdr.errors import InputError
from panorama_hdr.facings import FACINGS, INFERRED, Ratios, facing_of, ratio_names
from panorama_hdr.files.hdr import HdrImage, read_hdr
from panorama_hdr.files.stored import MEAN_COVERAGE
from panorama_hdr.photometry.illuminance import Normal, covered_fraction, illuminance_lux, unit_normal
from panorama_hdr.photometry.reprojection import Grid
from panorama_hdr.photometry.sphere import Fisheye

FULL_COVERAGE = 0.999
EDITED = "This is the header's value, but the pixels give"
_STATED_LUX_TOLERANCE = 0.02  # well above what RGBE rounding moves the integral by


@dataclass(frozen=True)
class LuxReading:
    """Illuminance on one surface.

    Attributes:
        lux: The estimate.
        lux_low: Lower end of the 90% interval that the file states for this normal, or None.
        lux_high: Its upper end, or None.
        calibration: Where the scale comes from: the file's `calibration` attribute, else "file"; or "user".
        lower_bound: Whether the file says that clipped sources make `lux` too low.
        coverage: The share of the cosine-weighted hemisphere that was observed, 0 to 1.
            None if the file says that it is incomplete, but not where.
        normal: The unit normal, in the file's frame.
        notes: Caveats, as sentences for the user.
        inferred_share: The part of `lux` that the file says was inferred, from 0 to 1, or None.
    """

    lux: float
    lux_low: float | None
    lux_high: float | None
    calibration: str
    lower_bound: bool
    coverage: float | None
    normal: tuple[float, ...]
    notes: tuple[str, ...]
    inferred_share: float | None = None


def measure_lux(
    path: Path | str, normal: Normal | None = None, white_luminance_cd_m2: float | None = None
) -> LuxReading:
    """Illuminance at the viewpoint of a lat-long panorama or a fisheye, stored as .exr or .hdr.

    Args:
        path: The file.
        normal: Which way the surface faces: +y is the top of the image, −z its centre and +x its right.
            The default is up, or along the lens axis of a fisheye.
        white_luminance_cd_m2: Luminance of a pixel of (1, 1, 1). A relative file needs it. In an absolute file
            it replaces the stated scale, and with it the stated lux and interval.

    Raises:
        InputError: If the file is unreadable, has no absolute scale, or is not a panorama or fisheye.
    """
    unit = None if normal is None else unit_normal(normal)  # fails before a large file is read
    image = read_hdr(path, white_luminance_cd_m2)
    check_spherical(path, image)
    if not image.absolute:
        raise InputError(
            f"{path}: the scale is relative; give --white-luminance, the cd/m² of a pixel of (1, 1, 1) "
            "(179 for Radiance units)"
        )
    return image_lux(path, image, unit, own_scale=white_luminance_cd_m2 is None)


def image_lux(path: Path | str, image: HdrImage, unit: np.ndarray | None, own_scale: bool) -> LuxReading:
    """`measure_lux` for an image that has been read. Without its `own_scale`, the header's figures are ignored."""
    fisheye = grid_of(image).fisheye
    unit = np.array(FACINGS[default_facing(image)]) if unit is None else unit
    facing = facing_of(unit)
    coverage = _coverage(image, unit, fisheye)

    lux, low, high, notes = illuminance_lux(image.radiance, unit, fisheye), None, None, []
    as_stated = facing == default_facing(image)
    if own_scale and as_stated:
        stated, low, high = (_stated_lux(path, image, name) for name in ("lux", "luxLow", "luxHigh"))
        if stated is not None:
            beyond_frame = fisheye and stated > lux and (coverage or 0) < FULL_COVERAGE  # light that has no pixels
            if not math.isclose(stated, lux, rel_tol=_STATED_LUX_TOLERANCE) and not beyond_frame:
                notes.append(f"{EDITED} {lux:.4g} lx: was the file edited?")
            lux = stated
    if own_scale and facing and low is None and high is None and (ratios := stated_ratios(path, image).get(facing)):
        low, high = lux * ratios[0], lux * ratios[1]
    if low is None and high is None:
        notes.append("The file states no uncertainty for this reading: it is only as good as the pixels and scale.")

    lower_bound = image.attributes.get("luxBound") == "lower"
    if lower_bound:
        notes.append("This is a lower bound: light sources clipped, so the true illuminance may be far higher.")
    inferred_share = _stated_lux(path, image, "luxInferredShare") if as_stated else None
    if inferred_share is None and is_inferred(image):
        notes.append("The clipped light in this image was inferred, not measured.")
    if coverage is None:
        notes.append("Part of this image was never observed, and only an EXR file can say which part.")
    elif coverage < FULL_COVERAGE:
        notes.append(f"Only {coverage:.1%} of the cosine-weighted hemisphere was observed; the rest is not measured.")

    calibration = str(image.attributes.get("calibration", "file")) if own_scale else "user"
    return LuxReading(
        lux, low, high, calibration, lower_bound, coverage, tuple(unit.tolist()), tuple(notes), inferred_share
    )


def grid_of(image: HdrImage) -> Grid:
    height, width = image.radiance.shape[:2]
    return Grid(height, width, image.fisheye if image.projection == "fisheye" else None)


def default_facing(image: HdrImage) -> str:
    """The facing that the attributes `lux`, `luxLow` and `luxHigh` are about."""
    return "Front" if image.projection == "fisheye" else "Up"


def is_inferred(image: HdrImage) -> bool:
    """Whether the header says that some of the light was worked out, not recorded."""
    return "luxInferredShare" in image.attributes or INFERRED in image.attributes


def stated_ratios(path: Path | str, image: HdrImage) -> dict[str, Ratios]:
    """The intervals that the header states, by facing."""
    ends = {facing: [_stated_lux(path, image, name) for name in ratio_names(facing)] for facing in FACINGS}
    lux, *limits = (_stated_lux(path, image, name) for name in ("lux", "luxLow", "luxHigh"))
    if lux and None not in limits:
        ends[default_facing(image)] = [(limit or 0) / lux for limit in limits]
    return {facing: (low, high) for facing, (low, high) in ends.items() if low is not None and high is not None}


def check_spherical(path: Path | str, image: HdrImage) -> None:
    """Raise InputError unless the direction of every pixel is known."""
    height, width = image.radiance.shape[:2]
    if image.projection == "perspective":
        raise InputError(
            f"{path}: this {width}x{height} image is a perspective view or states no projection; "
            "it must be a 2:1 lat-long panorama, or a fisheye with a VIEW= line"
        )
    if image.projection == "latlong" and abs(width - 2 * height) > 1:  # an odd width cannot be halved exactly
        raise InputError(f"{path}: a full lat-long panorama is twice as wide as it is high, not {width}x{height}")


def _coverage(image: HdrImage, normal: Normal, fisheye: Fisheye | None) -> float | None:
    if image.coverage is not None:
        return covered_fraction(image.coverage, normal, fisheye)
    mean = image.attributes.get(MEAN_COVERAGE, 1.0)
    if isinstance(mean, str) or mean < FULL_COVERAGE:
        return None
    return covered_fraction(np.broadcast_to(1.0, image.radiance.shape[:2]), normal, fisheye) if fisheye else 1.0


def _stated_lux(path: Path | str, image: HdrImage, name: str) -> float | None:
    value = image.attributes.get(name, math.nan)
    if isinstance(value, str) or value < 0:
        raise InputError(f"{path}: the attribute {name} must be a number, at least 0, not {value!r}")
    return value if math.isfinite(value) else None
