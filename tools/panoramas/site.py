"""A generated site: brackets, lux readings and true HDR at many places in one room from `tools.rooms`."""

from pathlib import Path

import numpy as np

from panorama_hdr.camera.exposure import Exposure
from panorama_hdr.errors import InputError
from panorama_hdr.files.hdr import HdrImage, write_hdr
from panorama_hdr.progress import Progress, Reporter, quiet
from panorama_hdr.training.site import METERS
from tools.panoramas.index import write_index
from tools.rooms.layout import design_room
from tools.rooms.photos import choose_camera, meter
from tools.rooms.probes import render_probe
from tools.rooms.tracer import Tracer

BRACKET_STOPS = (-2, -1, 0, 1, 2)
_ROWS, _SAMPLES = 128, 32


def generate_site(out: Path, places: int, seed: int, variant: str, report: Reporter = quiet) -> None:
    """Places are spread over the room's free floor, at one eye height and any heading, as a robot would visit them."""
    if out.exists():
        raise InputError(f"{out}: already exists; choose a new folder")
    if places < 1:
        raise InputError(f"--places must be at least 1, not {places}")
    rng, room = np.random.default_rng([seed, 3]), design_room(seed)
    tracer, camera, rows = Tracer(room, variant), choose_camera(rng, "s-curve", 95), []
    for place in range(places):
        position_m = np.array(room.size_m) * rng.uniform((-0.25, 0, -0.12), (0.25, 0, 0.25)) + (0, 1.4, 0)
        probe, name = render_probe(tracer, position_m, _ROWS, _SAMPLES, place), f"place_{place:04}"
        radiance = np.roll(probe.radiance, rng.integers(2 * _ROWS), axis=1)
        write_hdr(out / "truth" / f"{name}.exr", HdrImage(radiance, True, "latlong"))
        (out / name).mkdir()
        metered = meter(radiance)
        for stops in BRACKET_STOPS:
            exposure = Exposure(metered.exposure_s * 2.0**stops, metered.f_number, metered.iso)
            camera.save_photo(out / name / f"{name}_{stops:+}.jpg", radiance, exposure, rng)
            rows.append((f"{name}/{name}_{stops:+}.jpg", f"{probe.lux:.2f}"))
        report(Progress("Places", place + 1, places))
    write_index(out, ("photo", "lux"), rows, METERS)
