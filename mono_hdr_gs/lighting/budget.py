"""Where the light on a surface comes from, and how uncertain each part of it is."""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from mono_hdr_gs.lighting.latlong import draw_latlong
from mono_hdr_gs.lighting.probes import Probe, draw_probe, even_blur, panorama_axes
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
    lux, seen_lux = float((weights * luminance).sum()), float((seen_weights * luminance).sum())
    clipped_lux = float((weights * luminance)[probe.clipped].sum())

    source_lux = _source_lux(run, probe, position, seen_weights) if clipped_lux else np.zeros(len(run.sources or ()))
    coverage = min(1.0, float(seen_weights.sum() / np.pi))
    sphere = probe.coverage * row_solid_angles(*weights.shape)[:, None]
    return Budget(
        measured_lux=max(0.0, seen_lux - float(source_lux.sum())),
        source_lux=source_lux,
        unseen_lux=max(0.0, lux - seen_lux),
        seen_lux=seen_lux,
        photographed_lux=float(
            (seen_weights * luminance_cd_m2(np.minimum(probe.radiance, recordable_level(run)))).sum()
        ),
        clipped_lux=clipped_lux,
        coverage=coverage,
        typical_lux=max(seen_lux, lux_suggested_by_surfaces(luminance, sphere, weights == 0)),
    )


def recordable_level(run: Run) -> float:
    """The brightest radiance that the darkest photo could record."""
    return 1 / min(run.survey.exif_gain(view) or 1 for view in run.survey.training_views)


def lux_suggested_by_surfaces(luminance: NDArray, seen_sr: NDArray, behind: NDArray[np.bool_]) -> float:
    """The lux that would make the surfaces behind the meter as bright as they are, or all those seen if none is."""
    weights = seen_sr * behind if (seen_sr * behind).any() else seen_sr
    return np.pi * float((weights * np.minimum(luminance, EFFICACY)).sum() / max(weights.sum(), 1e-9)) / _TYPICAL_ALBEDO


def mean_budget(budgets: Sequence[Budget]) -> Budget:
    means: list[Any] = [np.mean(parts, axis=0) for parts in zip(*map(astuple, budgets), strict=True)]
    return Budget(*means)


def _source_lux(run: Run, probe: Probe, position: NDArray[np.float64], weights: NDArray) -> NDArray[np.float64]:
    """The lux of each source's overflow, with these `weights` on the probe's pixels."""
    if not run.sources:
        return np.zeros(0)
    origin, members = run.survey.to_scene(position), (run.sources.labels != NO_SOURCE).nonzero()[:, 0]
    colours = run.gaussians.map(lambda tensor: tensor[:, members]).colours_seen_from(origin)
    seen_from, lens = even_blur(run)

    def measure(draw: Callable[[Pinhole], Frame]) -> Tensor:
        planes = draw_latlong(lambda camera: draw(lens(camera)), origin, probe.axes, _PROBE_WIDTH)
        return (planes[0] * colours.new_tensor(weights)).sum()

    luminance = colours.new_tensor(EFFICACY * REC709) @ overflow(colours)
    lux = blend_weights(seen_from(origin).gaussians, measure)[0, members] * luminance
    return np.bincount(run.sources.labels[members].cpu().numpy(), lux.cpu().numpy(), len(run.sources)).astype(
        np.float64
    )


def uncertainty(run: Run) -> NDArray[np.float64]:
    """The covariance [K + 1, K + 1] of the logs of the sources' overflow and, last, of the scale."""
    if run.metering:
        return np.array(run.metering.covariance)
    covariance = np.pad(run.sources.covariance, (0, 1)) if run.sources else np.zeros((1, 1))
    covariance[-1, -1] = (2 * METER_DEVIATION if run.metered_clip_cd_m2 else EXIF_DEVIATION) ** 2
    covariance[-1, -1] += run.truth_fit.deviation**2 if run.truth_fit else 0
    return covariance


def intervals(budgets: Sequence[Budget], covariance: NDArray[np.float64]) -> list[tuple[float, float]]:
    """The 5th and 95th percentiles of each lux."""
    random = np.random.default_rng(0)
    logs = random.multivariate_normal(np.zeros(len(covariance)), covariance, _DRAWS, check_valid="ignore")
    deviations = [MEASURED_DEVIATION, PLACE_DEVIATION, _UNSEEN_DEVIATION, _HIDDEN_LAMP_DEVIATION]
    measured, place, unseen, hidden = np.exp(random.normal(0, deviations, (_DRAWS, 4))).T
    factors = np.vstack([measured, unseen, hidden, np.exp(logs[:, :-1].T) * place]) * np.exp(logs[:, -1])
    ranks, found = [round(0.05 * _DRAWS), round(0.95 * _DRAWS)], []
    for budget in budgets:
        hidden_lux = _HIDDEN_LAMP_SHARE * (1 - budget.coverage) * budget.typical_lux
        lux = np.array([budget.measured_lux, budget.unseen_lux, hidden_lux, *budget.source_lux]) @ factors
        low, high = np.sort(lux)[ranks].tolist()
        found.append((min(low, budget.lux), max(high, budget.lux)))
    return found
