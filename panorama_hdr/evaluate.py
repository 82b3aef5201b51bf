"""Scoring a network on HDR panoramas, or on a site's photos and readings."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from panorama_hdr.errors import InputError
from panorama_hdr.network.model import Network, load_network
from panorama_hdr.photometry.luminance import luminance_cd_m2
from panorama_hdr.photometry.resampling import resize_latlong
from panorama_hdr.photometry.sphere import row_solid_angles
from panorama_hdr.progress import Progress, Reporter, quiet
from panorama_hdr.quality import ColorVideoVdp, pu21_psnr
from panorama_hdr.reconstruct import reconstruct_pixels
from panorama_hdr.training.panoramas import MAX_ROWS, held_out
from panorama_hdr.training.trials import Place, group_of, list_places, trial_at


@dataclass(frozen=True)
class Scores:
    """Means over all shots. A figure is None where the data cannot give it.

    Attributes:
        within_25: The share of shots whose upward illuminance is within 25% of the truth.
        within_10: Likewise, within 10%.
        median_lux_error: The median of |estimate ÷ truth − 1|.
        interval_holds: The share of shots whose 90% interval holds the truth.
        interval_ratio: The median of its high end over its low end.
        mean_std: The standard deviation of each pixel across a bracket's results, in Radiance units.
        mean_std_stops: The same for log₂ luminance, which a sun does not dominate.
        pu21_psnr: In dB.
        cvvdp_jod: ColorVideoVDP's quality, if asked for.
    """

    shots: int
    within_25: float
    within_10: float
    median_lux_error: float
    interval_holds: float
    interval_ratio: float
    mean_std: float | None
    mean_std_stops: float | None
    pu21_psnr: float | None
    cvvdp_jod: float | None


def evaluate_network(
    data: Path | str,
    weights: Network | Path | str | None = None,
    holdout: int = 1,
    cvvdp: bool = False,
    report: Reporter = quiet,
) -> Scores:
    """Reconstruct every photo of a site, or three simulated shots of every panorama, and compare with the truth.

    Args:
        data: A folder as `train_network` takes it.
        weights: A network, or the file or training folder that holds one. The shipped one by default.
        holdout: Score only the locations that training with this `holdout` kept out. 1 scores all.
        cvvdp: Also run ColorVideoVDP, which is slow and needs the `cvvdp` extra.
    """
    places = [place for place in list_places(Path(data)) if held_out(group_of(place), holdout)]
    if not places:
        raise InputError(f"{data}: --holdout {holdout} selects none of its locations")
    network = weights if isinstance(weights, Network) else load_network(weights)
    return score_places(network, places, ColorVideoVdp() if cvvdp else None, report)[0]


def score_places(
    network: Network, places: Sequence[Place], cvvdp: ColorVideoVdp | None, report: Reporter
) -> tuple[Scores, np.ndarray]:
    """The scores, and for each shot [N, 3] its estimate and its interval's ends, all divided by the true lux."""
    ratios, figures = [], defaultdict(list)
    for done, place in enumerate(places, 1):
        trial, pictures = trial_at(place), []
        rows = MAX_ROWS if trial.truth is None else len(trial.truth)
        for photo, lux in zip(trial.photos, trial.lux, strict=True):
            result = reconstruct_pixels(network, photo)
            ratios.append(np.array([result.lux, result.lux_low, result.lux_high]) / lux)
            pictures.append(resize_latlong(result.image.radiance, rows, 2 * rows))
            if trial.truth is not None:
                figures["pu21_psnr"].append(pu21_psnr(pictures[-1], trial.truth))
                figures["cvvdp_jod"] += [cvvdp(pictures[-1], trial.truth)] if cvvdp else []
        if len(pictures) > 1:
            luminance, weights = luminance_cd_m2(np.stack(pictures)), row_solid_angles(rows, 2 * rows)
            stops = np.log2(
                luminance + np.median(luminance[0, ::8, ::8]) / 50 + 1e-12
            )  # the floor hides noise in black
            figures["mean_std"].append(np.average(np.std(pictures, axis=0).mean(axis=(1, 2)), weights=weights))
            figures["mean_std_stops"].append(np.average(stops.std(axis=0).mean(axis=1), weights=weights))
        report(Progress("Scoring", done, len(places)))
    estimate, low, high = np.transpose(ratios)
    error = np.abs(estimate - 1)
    return Scores(
        len(error),
        float(np.mean(error <= 0.25)),
        float(np.mean(error <= 0.1)),
        float(np.median(error)),
        float(np.mean((low <= 1) & (high >= 1))),
        float(np.median(high / np.maximum(low, 1e-30))),
        *(float(np.mean(figures[name])) if figures[name] else None for name in _PICTURE_FIGURES),
    ), np.array(ratios)


_PICTURE_FIGURES = "mean_std", "mean_std_stops", "pu21_psnr", "cvvdp_jod"
