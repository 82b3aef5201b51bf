"""The multi-shot baseline: HDR from an exposure bracket, calibrated against meter readings."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from panorama_hdr.camera.bracket import code_histogram, recover_response, trust
from panorama_hdr.errors import InputError
from panorama_hdr.files.hdr import HdrImage, read_hdr
from panorama_hdr.files.meter_table import check_reading, read_photo_readings
from panorama_hdr.files.photos import PhotoHeader, read_photo, read_photo_header, upright
from panorama_hdr.framing import Framing, Lens
from panorama_hdr.lux import measure_lux
from panorama_hdr.network.grid import CLIP_WEIGHT
from panorama_hdr.photometry.luminance import EFFICACY
from panorama_hdr.progress import Progress, Reporter, quiet
from panorama_hdr.sphere_photo import frame_header, looks_spherical

MAX_PHOTOS = 100
_SCALE = "meterScale"
_NOTABLE_CLIPPING = 1e-3  # of the illuminance


@dataclass(frozen=True)
class Merge:
    """
    Attributes:
        image: The HDR picture.
        response: Light [256] for each code, in units of mid grey.
        lux: The illuminance facing up, or along a fisheye's axis; None for a relative or a perspective picture.
        scale: The factor on the EXIF scale that fits the readings best; 1 without readings.
        clipped: Whether light still clips in the darkest photo, which makes `lux` a lower bound.
    """

    image: HdrImage
    response: np.ndarray
    lux: float | None
    scale: float
    clipped: bool


def merge_bracket(
    photos: Sequence[Path | str],
    lux: float | None = None,
    meters: Path | str | None = None,
    seconds: Sequence[float] | None = None,
    lens: Lens | None = None,
    report: Reporter = quiet,
) -> Merge:
    """Merge photos taken from a tripod at different exposures.

    Args:
        photos: From 2 to 100 files of one size, in any order.
        lux: A meter reading at the camera, facing up or along a fisheye's axis.
        meters: A table `photo,lux` of readings for this camera. Each row names one of `photos`, or a file that
            was merged earlier.
        seconds: Each photo's shutter time, for photos without EXIF. The scale then needs readings.
        lens: The projection. By default a 2:1 or GPano photo is a panorama, and any other a perspective view.
    """
    paths = [Path(photo) for photo in photos]
    if not 2 <= len(paths) <= MAX_PHOTOS:
        raise InputError(f"a bracket has from 2 to {MAX_PHOTOS} photos, not {len(paths)}")
    check_reading(lux)
    headers = [read_photo_header(path) for path in paths]
    for path, header in zip(paths, headers, strict=True):
        if (header.width, header.height, header.orientation) != (
            headers[0].width,
            headers[0].height,
            headers[0].orientation,
        ):
            raise InputError(f"{path}: its size or orientation differs from that of {paths[0]}")
    exposures = _exposures(paths, headers, seconds)
    framing = frame_header(paths[0], headers[0], lens or Lens()) if lens or looks_spherical(headers[0]) else None
    here, elsewhere = _readings(paths, Path(meters)) if meters else ([], [])
    here += [] if lux is None else [lux]
    if here and framing is None:
        raise InputError(f"{paths[0]}: a reading needs a 360° photo, or a fisheye with --projection fisheye")

    def pixels(index: int) -> np.ndarray:
        return upright(read_photo(paths[index]), headers[0].orientation)

    response, radiance, clipped = _merged(paths, exposures, pixels, framing, report)
    coverage, estimate = None, None
    if framing:
        (radiance, clipped), coverage = framing.placed([radiance, clipped])
        estimate = framing.lux(radiance)
    still_clips = bool(framing.lux(clipped) > _NOTABLE_CLIPPING * (estimate or 0) if framing else clipped.any())
    pairs = [*elsewhere, *((estimate or 0.0, reading) for reading in here)]
    scale = least_squares_scale(pairs) if pairs else 1.0
    radiance *= scale

    absolute = bool(pairs) or seconds is None
    attributes: dict[str, float | str] = {_SCALE: scale}
    attributes |= {"calibration": "meter" if pairs else "exif"} if absolute else {}
    attributes |= {"luxBound": "lower"} if still_clips else {}
    image = framing.image(radiance, absolute, coverage) if framing else HdrImage(radiance, absolute, "perspective")
    total = estimate * scale if absolute and estimate is not None else None
    return Merge(replace(image, attributes=attributes), response, total, scale, still_clips)


def least_squares_scale(pairs: Sequence[tuple[float, float]]) -> float:
    """The s that minimises Σ (s·estimate − reading)² over (estimate, reading) pairs.

    >>> least_squares_scale([(100, 150), (200, 300)])
    1.5
    """
    estimates, readings = np.transpose(pairs)
    if not estimates.any():
        raise InputError("the photos are black where the meter looks, so they cannot match a reading")
    return float(estimates @ readings / (estimates @ estimates))


def _exposures(paths: list[Path], headers: list[PhotoHeader], seconds: Sequence[float] | None) -> list[float]:
    """For each photo, the reciprocal of the radiance that it records as mid grey."""
    if seconds is not None:
        if len(seconds) != len(paths) or not all(1e-9 < time < 1e6 for time in seconds):
            raise InputError(f"--seconds needs one shutter time above 0 for each of the {len(paths)} photos")
        return list(seconds)
    exposures = []
    for path, header in zip(paths, headers, strict=True):
        if header.exposure is None:
            raise InputError(f"{path}: its EXIF lacks the shutter time, aperture or ISO; give --seconds")
        exposures.append(EFFICACY / header.exposure.mid_grey_cd_m2)
    return exposures


def _readings(paths: list[Path], table: Path) -> tuple[list[float], list[tuple[float, float]]]:
    """The readings for this bracket, and the unscaled estimate and the reading for each earlier one."""
    here, elsewhere = [], []
    for source, name, lux in read_photo_readings(table):
        earlier = table.parent / name
        if any(earlier.resolve() == path.resolve() or name == path.name for path in paths):
            here.append(lux)
            continue
        if earlier.suffix.lower() not in (".exr", ".hdr"):
            raise InputError(f"{source}: {name!r} is neither a photo of this bracket nor a merged .exr or .hdr file")
        scale = read_hdr(earlier).attributes.get(_SCALE)
        if not isinstance(scale, float) or not 0 < scale < math.inf:
            raise InputError(f"{source}: {name!r} was not written by `panorama-hdr merge`")
        elsewhere.append((measure_lux(earlier, None, EFFICACY).lux / scale, lux))
    return here, elsewhere


def _merged(
    paths: list[Path],
    exposures: list[float],
    pixels: Callable[[int], np.ndarray],
    framing: Framing | None,
    report: Reporter,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The response, the radiance, and the part that clips in every photo. One photo is in memory at a time."""
    order, inside, histograms = np.argsort(exposures).tolist(), framing.inside() if framing else None, []
    for index in range(len(paths)):
        histograms.append(code_histogram(pixels(index) if inside is None else pixels(index)[inside > 0][None]))
        report(Progress("Response", index + 1, len(paths)))
    try:
        response = recover_response(histograms, exposures)
    except ValueError as error:
        raise InputError(f"{paths[0]}: {error}") from error

    # Photon noise favours long exposures, and the hat keeps them off the shoulder.
    # The darkest photo always counts a little, for pixels that clip in all.
    hat = (np.minimum(trust(np.arange(256)) * 4, 1) ** 2 + 0.01 * (np.arange(256) < 128)).astype(np.float32)
    for done, index in enumerate(order, 1):
        codes, relative = pixels(index), exposures[index] / exposures[order[0]]
        weights, light = (
            np.float32(relative) * hat + np.float32(1e-6 * (done == 1)),
            response / np.float32(exposures[index]),
        )
        if done == 1:
            total, weight = cv2.LUT(codes, weights * light), cv2.LUT(codes, weights)
            clipped = cv2.LUT(codes, (CLIP_WEIGHT == 1) * light)
        else:
            cv2.add(total, cv2.LUT(codes, weights * light), total)
            cv2.add(weight, cv2.LUT(codes, weights), weight)
        report(Progress("Merging", done, len(paths)))
    return response, np.divide(total, weight, out=total), clipped
