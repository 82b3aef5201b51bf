"""Turning a site's photos and readings into its camera's response, and into examples for the hallucinator."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch

from panorama_hdr.camera.bracket import code_histogram, code_ranks, trust
from panorama_hdr.network.cells import Cells, hemisphere_integrals, luma, pooled
from panorama_hdr.network.grid import CLIP_WEIGHT, ROWS
from panorama_hdr.network.inference import estimate_response
from panorama_hdr.network.interval import UP, log_margins
from panorama_hdr.network.model import Network
from panorama_hdr.photometry.illuminance import illuminance_lux
from panorama_hdr.photometry.luminance import EFFICACY
from panorama_hdr.progress import Progress, Reporter
from panorama_hdr.sphere_photo import SpherePhoto
from panorama_hdr.training.examples import Examples
from panorama_hdr.training.panoramas import read_truth
from panorama_hdr.training.site import SitePhoto

_CURVE_PHOTOS = 60


def true_radiance(entry: SitePhoto) -> np.ndarray | None:
    """The photo's true HDR in Radiance units, scaled to agree with its reading: a merged bracket seldom does."""
    if entry.truth is None:
        return None
    radiance = read_truth(entry.truth).radiance
    return radiance * np.float32(entry.lux / illuminance_lux(radiance, UP[0]))


def site_response(network: Network, entries: Sequence[SitePhoto], report: Reporter) -> np.ndarray:
    """Luminance [256] of each code in units of EXIF's mid grey: from true HDR, or else from photos and readings."""
    with_truth = [entry for entry in entries if entry.truth]
    chosen = with_truth or entries
    chosen = chosen[:: -(-len(chosen) // _CURVE_PHOTOS)]
    curves = []
    for done, entry in enumerate(chosen, 1):
        curves.append(estimate_response(network, [entry.read().codes]))
        report(Progress("Camera response", done, len(chosen)))
    curve = np.exp(np.log(np.maximum(curves, 1e-12)).mean(axis=0))
    if with_truth:
        return _bent_to_truth(curve, chosen)
    # Trust each reading as far as the network is sure of that photo, which is most where little clipped.
    errors, weights = [], []
    for entry in chosen:
        cells = photo_cells(entry.read(), curve)
        with torch.no_grad():
            highlights = network.hallucinator(cells)
        errors.append(float(entry.lux / _lux(highlights.radiance, cells)))
        weights.append(float(log_margins(highlights, UP).sum()) ** -2)
    doubt = float(network.scale_margin) * 2  # the sum of both margins, as above
    return curve * np.float32(np.exp(np.log(errors) @ weights / (sum(weights) + len(weights) * doubt**-2)))


@torch.no_grad()
def site_example(network: Network, entry: SitePhoto, curve: np.ndarray) -> Examples:
    """Without true HDR, the target is the network's own picture with its inferred light matched to the reading."""
    cells, truth = photo_cells(entry.read(), curve), true_radiance(entry)
    if truth is not None:
        return Examples(cells, pooled(truth, ROWS // 2) * EFFICACY / cells.log_clip_cd_m2.exp())
    highlights = network.hallucinator(cells)
    measured, inferred = (_lux(part, cells) for part in (highlights.measured, highlights.inferred))
    gain = ((entry.lux - measured) / (inferred + 1e-9)).clamp(0, 100)
    return Examples(cells, highlights.measured + gain * highlights.inferred)


def photo_cells(photo: SpherePhoto, curve: np.ndarray) -> Cells:
    assert photo.exposure is not None
    pictures, coverage = photo.framing.placed(
        [cv2.LUT(photo.codes, table) for table in (curve / curve[-1], CLIP_WEIGHT)]
    )
    return Cells.of(pictures[0], pictures[1], coverage, photo.exposure.mid_grey_cd_m2 * float(curve[-1]))


def _lux(radiance: torch.Tensor, cells: Cells) -> torch.Tensor:
    return hemisphere_integrals(luma(radiance), UP)[0, 0] * cells.log_clip_cd_m2[0].exp() + 1e-12


def _bent_to_truth(curve: np.ndarray, entries: Sequence[SitePhoto]) -> np.ndarray:
    """Pairs codes with true values of the same rank, and smooths the correction over neighbouring codes."""
    codes, bends, weights = np.arange(256), np.zeros(256), np.full(256, 1e-30)
    for entry in entries:
        photo, truth = entry.read(), true_radiance(entry)
        assert photo.exposure is not None and truth is not None
        (placed,), coverage = photo.framing.placed([photo.codes])
        size = truth.shape[1::-1]
        seen = np.ones(truth.shape[:2], bool) if coverage is None else cv2.resize(coverage, size) > 0.99
        histogram = code_histogram(cv2.resize(placed, size, interpolation=cv2.INTER_AREA)[seen][:, None])
        values = np.quantile(truth[seen][::7], code_ranks(histogram)) * EFFICACY / photo.exposure.mid_grey_cd_m2
        weight = np.minimum(histogram / histogram.sum() * 256, 1) * np.minimum(8 * trust(codes), 1)
        bends += weight * np.log((values + 1e-4) / (curve + 1e-4))
        weights += weight
    kernel = 1 / (1 + ((codes[:, None] - codes) / 3) ** 4)
    return np.maximum.accumulate(curve * np.exp(kernel @ bends / (kernel @ weights))).astype(np.float32)
