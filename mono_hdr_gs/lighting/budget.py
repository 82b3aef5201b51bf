"""Where the light on a surface comes from, and how uncertain each part of it is."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from mono_hdr_gs.lighting.latlong import draw_latlong
from mono_hdr_gs.lighting.probes import Probe, draw_probe, evenly_blurred, panorama_axes
from mono_hdr_gs.raster.interface import Frame, Pinhole
from mono_hdr_gs.raster.weights import blend_weights
from mono_hdr_gs.scene.run import Run
from mono_hdr_gs.scene.sources import NO_SOURCE, overflow
from panorama_hdr.photometry.illuminance import cosine_weights
from panorama_hdr.photometry.luminance import EFFICACY, REC709, luminance_cd_m2
from panorama_hdr.photometry.sphere import row_solid_angles

# Standard deviations of logarithms.
EXIF_DEVIATION = 0.135  # nine cameras in ten are within 25% of the ISO 12232 exposure that EXIF implies
METER_DEVIATION = 0.025
MEASURED_DEVIATION = 0.04  # the response curve and the fit
PLACE_DEVIATION = 0.06  # how a source's light varies from place to place, beyond what the Gaussians show

_PROBE_WIDTH = 1024
_UNSEEN_DEVIATION, _HIDDEN_LAMP_DEVIATION, _HIDDEN_LAMP_SHARE = 0.5, 1.5, 0.25
_TYPICAL_ALBEDO = 0.3
_DRAWS = 20_000


@dataclass(frozen=True)
class Budget:
    """Integrals over one hemisphere. Lux are those of a clip level of 179 cd/m²."""

    measured_lux: float  # recorded by the photos, or for a clipped source, up to the clip level
    source_lux: NDArray[np.float64]  # [K] inferred for each source
    unseen_lux: float  # filled in where no photo looked
    seen_lux: float  # all that comes from the directions that photos saw
    photographed_lux: float  # and no brighter than they could record
    clipped_lux: float  # all that comes from directions at or above the reference clip level
    coverage: float
    typical_lux: float  # what the brightness of the surfaces behind the meter suggests, or `seen_lux` if more

    @property
    def lux(self) -> float:
        return self.measured_lux + float(self.source_lux.sum()) + self.unseen_lux


def light_budget(run: Run, position: NDArray[np.float64], normal: NDArray[np.float64]) -> Budget:
    """`position` and `normal` are in the input frame."""
    probe = draw_probe(run, position, panorama_axes(run), _PROBE_WIDTH)
    weights = cosine_weights(_PROBE_WIDTH // 2, _PROBE_WIDTH, probe.axes @ normal)
    luminance, seen_weights = luminance_cd_m2(probe.radiance), weights * probe.coverage
    recordable = 1 / min(run.survey.exif_gain(view) or 1 for view in run.survey.training_views)
    lux, seen_lux = float((weights * luminance).sum()), float((seen_weights * luminance).sum())
    clipped_lux = float((weights * luminance)[probe.clipped].sum())

    source_lux = _source_lux(run, probe, position, seen_weights) if clipped_lux else np.zeros(len(run.sources or ()))
    coverage = min(1.0, float(seen_weights.sum() / np.pi))
    sphere = probe.coverage * row_solid_angles(*weights.shape)[:, None]
    behind = sphere * (weights == 0) if (sphere * (weights == 0)).any() else sphere
    reflected_lux = np.pi * float((behind * np.minimum(luminance, EFFICACY)).sum() / max(behind.sum(), 1e-9))
    return Budget(
        measured_lux=max(0.0, seen_lux - float(source_lux.sum())),
        source_lux=source_lux,
        unseen_lux=max(0.0, lux - seen_lux),
        seen_lux=seen_lux,
        photographed_lux=float((seen_weights * luminance_cd_m2(np.minimum(probe.radiance, recordable))).sum()),
        clipped_lux=clipped_lux,
        coverage=coverage,
        typical_lux=max(seen_lux, reflected_lux / _TYPICAL_ALBEDO),
    )


def _source_lux(run: Run, probe: Probe, position: NDArray[np.float64], weights: NDArray) -> NDArray[np.float64]:
    """The lux of each source's overflow, with these `weights` on the probe's pixels."""
    if not run.sources:
        return np.zeros(0)
    origin, members = run.survey.to_scene(position), (run.sources.labels != NO_SOURCE).nonzero()[:, 0]
    colours = run.gaussians.map(lambda tensor: tensor[:, members]).colours_seen_from(origin)
    gaussians, lens = evenly_blurred(run, origin)

    def measure(draw: Callable[[Pinhole], Frame]) -> Tensor:
        planes = draw_latlong(lambda camera: draw(lens(camera)), origin, probe.axes, _PROBE_WIDTH)
        return (planes[0] * colours.new_tensor(weights)).sum()

    luminance = colours.new_tensor(EFFICACY * REC709) @ overflow(colours)
    lux = blend_weights(gaussians, measure)[0, members] * luminance
    return np.bincount(run.sources.labels[members].cpu().numpy(), lux.cpu().numpy(), len(run.sources)).astype(
        np.float64
    )


def uncertainty(run: Run) -> NDArray[np.float64]:
    """The covariance [K + 1, K + 1] of the logs of the sources' overflow and, last, of the scale."""
    if run.metering:
        return np.array(run.metering.covariance)
    covariance = np.pad(run.sources.covariance, (0, 1)) if run.sources else np.zeros((1, 1))
    covariance[-1, -1] = (2 * METER_DEVIATION if run.metered_clip_cd_m2 else EXIF_DEVIATION) ** 2
    return covariance


def interval(budget: Budget, covariance: NDArray[np.float64]) -> tuple[float, float]:
    """The 5th and 95th percentiles of the lux."""
    random = np.random.default_rng(0)
    draws = random.multivariate_normal(np.zeros(len(covariance)), covariance, _DRAWS, check_valid="ignore")
    deviations = [MEASURED_DEVIATION, PLACE_DEVIATION, _UNSEEN_DEVIATION, _HIDDEN_LAMP_DEVIATION]
    measured, place, unseen, hidden = np.exp(random.normal(0, deviations, (_DRAWS, 4))).T
    lux = budget.measured_lux * measured + np.exp(draws[:, :-1]) @ budget.source_lux * place
    lux += budget.unseen_lux * unseen + _HIDDEN_LAMP_SHARE * (1 - budget.coverage) * budget.typical_lux * hidden
    low, high = np.quantile(lux * np.exp(draws[:, -1]), (0.05, 0.95))
    return min(float(low), budget.lux), max(float(high), budget.lux)
