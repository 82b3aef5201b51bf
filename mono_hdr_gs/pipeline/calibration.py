"""Tying a saved run to measurements."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from mono_hdr_gs.capture.survey import Survey
from mono_hdr_gs.lighting.meters import fit_readings
from mono_hdr_gs.lighting.probes import checked_vector
from mono_hdr_gs.raster.devices import DeviceName, choose_device, memory_errors_explained
from mono_hdr_gs.scene import storage
from mono_hdr_gs.scene.manifest import read_manifest, write_manifest
from mono_hdr_gs.scene.run import Run
from panorama_hdr.errors import InputError
from panorama_hdr.files.meter_table import MeterReading, read_meter_table

_log = logging.getLogger("mono_hdr_gs")
_LEAST_SPAN = 1e-3  # scene units
_METRES_PER_UNIT = 1e-12, 1e12


@dataclass(frozen=True)
class KnownDistance:
    """The `metres` between two places, each a point in the input model's frame or the name of a photo taken there."""

    start: Sequence[float] | str
    end: Sequence[float] | str
    metres: float

    def metres_per_unit(self, survey: Survey) -> float:
        if not 0 < self.metres < math.inf:
            raise InputError(f"--distance must be a number of metres above 0, not {self.metres}")
        start, end = (
            survey.view_named(place).position if isinstance(place, str) else checked_vector("each point", place)
            for place in (self.start, self.end)
        )
        if (span := math.dist(start, end)) < _LEAST_SPAN * survey.unit:
            raise InputError("the two ends of the distance are at the same place; choose two that are far apart")
        return self.metres / span


@memory_errors_explained()
def calibrate(
    run: Path | str,
    meters: Path | str | None = None,
    device: DeviceName | None = None,
    *,
    metres_per_unit: float | KnownDistance | None = None,
) -> Run:
    """Ties a saved run to light-meter readings, to metres, or to both; saves it; and returns the run.

    Each replaces what the run had of its own kind, and leaves the other alone.

    Args:
        run: The run's folder.
        meters: A table of readings, to which the scale of the light and the clipped sources are fitted.
        device: CUDA if there is a card, unless given.
        metres_per_unit: The length of one unit of the input model, or a distance that gives it.
    """
    if meters is None and metres_per_unit is None:
        raise InputError("give --meters FILE.csv, --metres-per-unit S, or --distance METRES with its two ends")
    readings = None if meters is None else read_meter_table(Path(meters))
    folder, target = Path(run), choose_device(device)
    scale = _checked_scale(folder, read_manifest(folder).survey, metres_per_unit)
    with storage.exclusive(folder):
        if readings is not None and not apply_readings(folder, readings, target):
            raise InputError(
                f"{meters}: no reading could be used, and the run is unchanged. Take one facing what the photos show."
            )
        if scale is not None:
            write_manifest(folder, replace(read_manifest(folder), metres_per_unit=scale))
    return storage.read_run(folder, target)


def _checked_scale(folder: Path, survey: Survey, given: float | KnownDistance | None) -> float | None:
    try:
        scale = given.metres_per_unit(survey) if isinstance(given, KnownDistance) else given
    except InputError as error:
        raise InputError(f"{folder}: {error}") from error
    if scale is not None and not _METRES_PER_UNIT[0] <= scale <= _METRES_PER_UNIT[1]:
        raise InputError(f"{folder}: the metres per unit must be from 1e-12 to 1e12, not {scale}")
    return None if scale is None else float(scale)


def apply_readings(folder: Path, readings: list[MeterReading], device: torch.device) -> bool:
    run = storage.read_run(folder, device, metered=False)
    if not (fitted := fit_readings(run, readings, _log.warning)):
        return False
    level, metering = fitted[0], None if run.sources is None else fitted[1]
    write_manifest(folder, replace(read_manifest(folder), metered_clip_cd_m2=level, metering=metering))
    return True
