"""What light-meter readings say about the scale and the clipped sources."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from mono_hdr_gs.capture.survey import Survey
from mono_hdr_gs.lighting.budget import (
    EXIF_DEVIATION,
    MEASURED_DEVIATION,
    METER_DEVIATION,
    PLACE_DEVIATION,
    Budget,
    light_budget,
    uncertainty,
)
from mono_hdr_gs.lighting.illuminance import refuse_arbitrary
from mono_hdr_gs.lighting.probes import checked_direction
from mono_hdr_gs.scene.run import Run
from mono_hdr_gs.scene.sources import Metering
from panorama_hdr.errors import InputError
from panorama_hdr.files.meter_table import MeterReading
from panorama_hdr.photometry.luminance import EFFICACY

_MAX_CLIPPED_SHARE = 0.001  # a source 100 times over the clip level would add a tenth to the reading
_MIN_COVERAGE = 0.75
_MAX_FACTOR = 8.0  # on a source's overflow; what is left over goes to the scale
_OVERRULING_DEVIATION = 0.4  # shared by all sources: where inference fails it fails badly, and a meter must win
_DISAGREEMENT = 1.25
_ITERATIONS = 60


def meter_pose(survey: Survey, reading: MeterReading) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The meter's position and unit normal in the input frame."""
    try:
        if reading.photo is not None:
            return survey.view_named(reading.photo).position, np.array(survey.up)
        return np.array(reading.position), checked_direction("the normal", reading.normal or ())
    except InputError as error:
        raise InputError(f"{reading.source}: {error}") from error


def fit_readings(run: Run, readings: list[MeterReading], warn: Callable[[str], None]) -> tuple[float, Metering] | None:
    """The clip level in cd/m² and the sources' factors that suit the readings and an unmetered run's own estimates.

    None if no reading can be used.
    """
    refuse_arbitrary(run)
    used = []
    for reading in readings:
        light = light_budget(run, *meter_pose(run.survey, reading))
        if light.coverage < _MIN_COVERAGE or not light.lux:
            warn(f"{reading.source}: not used: the photos saw only {light.coverage:.0%} of what the meter faced")
        elif not run.knows_highlights and light.clipped_lux > _MAX_CLIPPED_SHARE * light.lux:
            warn(f"{reading.source}: not used: the meter faced clipped sources; train --resume recovers them")
        else:
            used.append((reading, light))
    if not used:
        return None
    logs, covariance, misses = _solve(run, np.log([reading.lux for reading, _ in used]), [light for _, light in used])
    for (reading, _), factor in zip(used, np.exp(np.abs(misses)), strict=True):
        if factor > _DISAGREEMENT:
            warn(f"{reading.source}: disagrees with the other evidence by {factor:.1f} times; check its position")
    metering = Metering(tuple(logs[:-1].tolist()), tuple(map(tuple, covariance.tolist())))
    return EFFICACY * float(np.exp(logs[-1])), metering


def _solve(run: Run, log_lux: NDArray[np.float64], budgets: list[Budget]) -> tuple[NDArray[np.float64], ...]:
    """The most probable logs of the factors and the scale, their covariance, and how far each reading is missed."""
    fixed = np.array([light.measured_lux + light.unseen_lux for light in budgets])
    inferred, unseen = np.array([light.source_lux for light in budgets]), [1 - light.coverage for light in budgets]
    prior = uncertainty(run)
    prior[:-1, :-1] += _OVERRULING_DEVIATION**2
    precision = np.linalg.inv(prior)
    start = np.append(np.zeros(inferred.shape[1]), np.log(run.radiance_scale))
    logs = start.copy()
    if run.calibration == "relative":
        logs[-1] = np.median(log_lux - np.log(fixed + inferred.sum(1)))
    for _ in range(_ITERATIONS):
        parts = inferred * np.exp(logs[:-1])
        lux = fixed + parts.sum(1)
        misses, slopes = np.log(lux) + logs[-1] - log_lux, np.column_stack([parts / lux[:, None], np.ones(len(lux))])
        variances = METER_DEVIATION**2 + (MEASURED_DEVIATION * fixed / lux) ** 2
        variances += (PLACE_DEVIATION * parts.sum(1) / lux) ** 2 + np.square(unseen)
        # A filter on the lens leaves EXIF wrong by any amount, so its hold weakens with distance.
        precision[-1, -1] = (run.calibration != "relative") / (EXIF_DEVIATION**2 + (logs[-1] - start[-1]) ** 2 / 4)
        # Among three or more readings, one that contradicts the rest counts for less.
        weights = 1 / (variances + (len(misses) > 2) * (misses - np.median(misses)) ** 2 / 4)
        curvature = precision + (slopes.T * weights) @ slopes
        logs -= 0.5 * np.linalg.solve(curvature, precision @ (logs - start) + slopes.T @ (weights * misses)).clip(-2, 2)
        logs[:-1] = logs[:-1].clip(-np.log(_MAX_FACTOR), np.log(_MAX_FACTOR))
    return logs, np.linalg.inv(curvature), misses
