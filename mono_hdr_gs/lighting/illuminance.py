"""Lux at a probe, with what is known about how far to trust it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mono_hdr_gs.lighting.probes import Probe
from mono_hdr_gs.scene.run import Calibration, Run
from panorama_hdr.errors import InputError
from panorama_hdr.photometry.illuminance import cosine_weights
from panorama_hdr.photometry.luminance import luminance_cd_m2

PROBE_WIDTH = 1024
SCALE_TOLERANCE = 0.25  # cameras stray this far from the ISO 12232 exposure that EXIF implies
_FULL_COVERAGE = 0.98


@dataclass(frozen=True)
class Hemisphere:
    """Integrals of a probe over one hemisphere. Lux are those of a clip level of 179 cd/m²."""

    lux: float
    seen_lux: float  # only from directions that photos saw
    photographed_lux: float  # and no brighter than they could record
    clipped_share: float  # of `lux`
    coverage: float


@dataclass(frozen=True)
class SceneLux:
    """Illuminance on one surface in a trained scene.

    Attributes:
        lux: The hemisphere integral of the scene as trained. Where sources clipped, the truth is higher.
        lux_seen: The part of `lux` from directions that the photos saw. The rest is extrapolated.
        lux_low: Only the light that the photos recorded, less 25% for the uncertainty of the scale.
        lux_high: None, because nothing bounds the brightness of a clipped source.
        calibration: Where the scale comes from: "exif" or "meters".
        lower_bound: Whether clipped sources or unseen directions make `lux_seen` too low.
        clipped_share: The share of `lux` that comes from directions at or above the clip level.
        coverage: The share of the cosine-weighted hemisphere that the photos saw.
        position: Where, in the input model's frame.
        normal: The unit normal, in that frame.
        notes: Caveats, as sentences for the user.
    """

    lux: float
    lux_seen: float
    lux_low: float
    lux_high: float | None
    calibration: Calibration
    lower_bound: bool
    clipped_share: float
    coverage: float
    position: tuple[float, ...]
    normal: tuple[float, ...]
    notes: tuple[str, ...]


def require_absolute(run: Run) -> None:
    if run.calibration == "relative":
        raise InputError(
            f"{run.name}: the photos have no EXIF exposure, so the scale is relative and lux is unknown. To calibrate, "
            "take a light-meter reading facing away from lamps and windows, list it in a CSV file with the columns "
            "x,y,z,nx,ny,nz,lux, and run: mono-hdr-gs calibrate RUN --meters FILE.csv"
        )


def integrate(run: Run, probe: Probe, normal: NDArray[np.float64]) -> Hemisphere:
    """`normal` is in the input frame."""
    height, width = probe.coverage.shape
    weights = cosine_weights(height, width, probe.axes @ normal).ravel()
    radiance, coverage = probe.radiance.reshape(-1, 3), probe.coverage.ravel()
    facing = np.flatnonzero(weights)
    weights, radiance, coverage = weights[facing], radiance[facing], coverage[facing]
    recordable = 1 / min(run.survey.exif_gain(view) or 1 for view in run.survey.training_views)
    shares = weights * luminance_cd_m2(radiance)
    lux, clipped = shares.sum(), probe.clipped.ravel()[facing]
    return Hemisphere(
        float(lux),
        float((shares * coverage).sum()),
        float((weights * coverage * luminance_cd_m2(np.minimum(radiance, recordable))).sum()),
        float(shares[clipped].sum() / lux) if lux else 0.0,
        min(1.0, float((weights * coverage).sum() / np.pi)),
    )


def scene_lux(run: Run, probe: Probe, position: NDArray[np.float64], normal: NDArray[np.float64]) -> SceneLux:
    light, notes = integrate(run, probe, normal), []
    if light.clipped_share:
        notes.append(
            f"This is a lower bound: light sources clipped in the photos ({light.clipped_share:.1%} of this figure), "
            "so the true illuminance may be many times higher."
        )
    if light.coverage < _FULL_COVERAGE:
        notes.append(
            f"The photos saw only {light.coverage:.0%} of this hemisphere. Light from the rest is not measured, "
            "so what they saw is a lower bound."
        )
    lower_bound = bool(notes)
    if run.calibration == "exif":
        notes.append(f"The scale comes from EXIF, which is good to about {SCALE_TOLERANCE:.0%}.")
    return SceneLux(
        lux=light.lux * run.radiance_scale,
        lux_seen=light.seen_lux * run.radiance_scale,
        lux_low=light.photographed_lux * run.radiance_scale * (1 - SCALE_TOLERANCE),
        lux_high=None,
        calibration=run.calibration,
        lower_bound=lower_bound,
        clipped_share=light.clipped_share,
        coverage=light.coverage,
        position=tuple(position.tolist()),
        normal=tuple(normal.tolist()),
        notes=tuple(notes),
    )
