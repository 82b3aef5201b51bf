"""Level fisheye JPEGs of HDR panoramas, through a real camera's measured response, against the true vertical lux."""

from pathlib import Path

import cv2
import numpy as np

from panorama_hdr import load_network
from panorama_hdr.camera.exposure import Exposure
from panorama_hdr.framing import Lens, frame_photo
from panorama_hdr.photometry.luminance import EFFICACY
from panorama_hdr.photometry.resampling import fisheye_directions, sample_latlong
from panorama_hdr.progress import Progress, Reporter, quiet
from panorama_hdr.reconstruct import reconstruct_pixels
from panorama_hdr.sphere_photo import SpherePhoto
from panorama_hdr.training.cameras import ROOTS, Camera
from panorama_hdr.training.panoramas import held_out, list_panoramas, median_luminance, read_truth
from panorama_hdr.training.shots import plausible_median_cd_m2

# A Canon 5D Mark II: the light of six codes in units of mid grey, extended to both ends.
_CODES, _LIGHT = (0, 30, 60, 118, 180, 230, 250, 255), (0, 0.19, 0.41, 1, 2.3, 5.1, 8.6, 9.8)
_SIDE = 640


def score_fisheyes(data: Path, holdout: int, meter_constant: float, report: Reporter = quiet) -> dict[str, float]:
    """The camera records mid grey at `meter_constant`·N²/(t·ISO) cd/m², where the product assumes 15.4."""
    knots = np.log(np.add(_LIGHT, 0.3))  # the curve is nearly straight in this measure, so it needs few points
    encoding = np.interp(np.log(ROOTS**2 * _LIGHT[-1] + 0.3), knots, _CODES).astype(np.float32)
    camera, rng = Camera(encoding, 30_000, 3, 0.3, 1.05, (cv2.IMWRITE_JPEG_QUALITY, 92)), np.random.default_rng(0)
    network, framing, rows = load_network(), frame_photo(_SIDE, _SIDE, Lens("fisheye"), None), []
    entries = [entry for entry in list_panoramas(data) if held_out(entry.group, holdout)]
    for done, entry in enumerate(entries, 1):
        panorama, level = read_truth(entry.path).radiance, plausible_median_cd_m2(entry.environment, rng, 1)
        for heading in (0, len(panorama)):
            turned = np.roll(panorama, heading, axis=1)
            (light,), _ = framing.placed([sample_latlong(turned, fisheye_directions(_SIDE, 180))])
            metered = median_luminance(turned[:, len(turned) // 2 : -len(turned) // 2])
            codes = camera.photograph(light / np.float32(metered * _LIGHT[-1]), rng)
            exposure = Exposure(meter_constant * 4 / (100 * metered * level), 2, 100)
            result = reconstruct_pixels(network, SpherePhoto(entry.path, codes, exposure, framing))
            rows.append(np.array([result.lux, result.lux_low, result.lux_high]) / framing.lux(light * level / EFFICACY))
        report(Progress("Scoring", done, len(entries)))
    estimate, low, high = np.transpose(rows)
    return {
        "shots": len(rows),
        "median_lux_error": float(np.median(np.abs(estimate - 1))),
        "within_35": float(np.mean(np.abs(estimate - 1) <= 0.35)),
        "interval_holds": float(np.mean((low <= 1) & (high >= 1))),
    }
