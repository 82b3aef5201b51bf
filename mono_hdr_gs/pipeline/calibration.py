"""Tying a saved run to measurements."""

import logging
from dataclasses import replace
from pathlib import Path

import torch

from mono_hdr_gs.lighting.meters import fit_readings
from mono_hdr_gs.raster.devices import DeviceName, choose_device, memory_errors_explained
from mono_hdr_gs.scene import storage
from mono_hdr_gs.scene.run import Run
from panorama_hdr.errors import InputError
from panorama_hdr.files.meter_table import MeterReading, read_meter_table

_log = logging.getLogger("mono_hdr_gs")


@memory_errors_explained()
def calibrate(run: Path | str, meters: Path | str, device: DeviceName | None = None) -> Run:
    """Fits a saved run's scale and clipped sources to light-meter readings, saves it, and returns the run.

    The readings replace any that the run had.
    """
    folder, readings, target = Path(run), read_meter_table(Path(meters)), choose_device(device)
    storage.read_manifest(folder)
    with storage.exclusive(folder):
        applied = apply_readings(folder, readings, target)
    if not applied:
        raise InputError(
            f"{meters}: no reading could be used, and the run is unchanged. Take one facing what the photos show."
        )
    return storage.read_run(folder, target)


def apply_readings(folder: Path, readings: list[MeterReading], device: torch.device) -> bool:
    run = storage.read_run(folder, device, metered=False)
    if not (fitted := fit_readings(run, readings, _log.warning)):
        return False
    level, metering = fitted[0], None if run.sources is None else fitted[1]
    storage.write_manifest(folder, replace(storage.read_manifest(folder), metered_clip_cd_m2=level, metering=metering))
    return True
