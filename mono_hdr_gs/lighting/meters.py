"""Absolute scale from light-meter readings."""

from collections.abc import Callable
from statistics import geometric_mean

import numpy as np
from numpy.typing import NDArray

from mono_hdr_gs.capture.survey import Survey
from mono_hdr_gs.lighting.illuminance import PROBE_WIDTH, SCALE_TOLERANCE, integrate
from mono_hdr_gs.lighting.meter_table import MeterReading
from mono_hdr_gs.lighting.probes import checked_direction, draw_probe, panorama_axes
from mono_hdr_gs.scene.run import Run
from panorama_hdr.errors import InputError
from panorama_hdr.photometry.luminance import EFFICACY

_MAX_CLIPPED_SHARE = 0.001  # a source 100 times over the clip level would add a tenth to the reading
_MIN_COVERAGE = 0.9


def meter_pose(survey: Survey, reading: MeterReading) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The meter's position and unit normal in the input frame."""
    try:
        if reading.photo is not None:
            return survey.view_named(reading.photo).position, np.array(survey.up)
        return np.array(reading.position), checked_direction("the normal", reading.normal or ())
    except InputError as error:
        raise InputError(f"{reading.source}: {error}") from error


def metered_clip_cd_m2(run: Run, readings: list[MeterReading], warn: Callable[[str], None]) -> float | None:
    """The clip level that the usable readings imply, or None if there are none.

    A meter that faces a clipped source reads light that the photos did not record. Scaling the scene to match it
    would hand that light to the walls, so such a reading is set aside.
    """
    levels = []
    for reading in readings:
        position, normal = meter_pose(run.survey, reading)
        light = integrate(run, draw_probe(run, position, panorama_axes(run), PROBE_WIDTH), normal)
        if light.coverage < _MIN_COVERAGE or not light.lux:
            warn(f"{reading.source}: not used: the photos saw only {light.coverage:.0%} of what the meter faced")
        elif light.clipped_share > _MAX_CLIPPED_SHARE:
            warn(f"{reading.source}: not used: the meter faced light sources that clipped in the photos")
        else:
            levels.append(EFFICACY * reading.lux / light.lux)
    if levels and max(levels) > (1 + SCALE_TOLERANCE) ** 2 * min(levels):
        warn(f"The readings disagree about the scale by {max(levels) / min(levels):.1f} times; check their positions")
    return geometric_mean(levels) if levels else None
