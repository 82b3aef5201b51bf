"""Lux at a point, with what is known about how far to trust it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mono_hdr_gs.lighting.budget import Budget, intervals, light_budget, uncertainty
from mono_hdr_gs.scene.run import Calibration, Run
from panorama_hdr.command_line import format_lux
from panorama_hdr.errors import InputError

MOSTLY_SEEN = 0.5  # of the hemisphere
_EXIF_TOLERANCE = 0.25
_FULL_COVERAGE = 0.9
_NOTABLE_SHARE = 0.05


@dataclass(frozen=True)
class SceneLux:
    """Illuminance on one surface in a trained scene.

    Attributes:
        lux: The best estimate, which is the hemisphere integral of the scene's panorama.
        lux_low: The lower end of a 90% interval.
        lux_high: Its upper end, or None if `lower_bound`.
        calibration: Where the scale comes from: "exif" or "meters".
        measured_share: The share of `lux` that the photos recorded.
        inferred_share: The share that was worked out for sources that clipped in every photo.
        unseen_share: The share that was filled in where no photo looked.
        lux_seen: The part of `lux` from directions that the photos saw.
        lower_bound: Whether clipped or unseen light is missing, because the run has not been through recovery.
        clipped_share: The share of `lux` that comes from directions at or above the clip level.
        coverage: The share of the cosine-weighted hemisphere that the photos saw.
        position: Where, in the input model's frame.
        normal: The unit normal, in that frame.
        notes: Caveats, as sentences for the user.
    """

    lux: float
    lux_low: float
    lux_high: float | None
    calibration: Calibration
    measured_share: float
    inferred_share: float
    unseen_share: float
    lux_seen: float
    lower_bound: bool
    clipped_share: float
    coverage: float
    position: tuple[float, ...]
    normal: tuple[float, ...]
    notes: tuple[str, ...]

    def in_words(self) -> tuple[str, ...]:
        """The figure, then its interval and its shares if it has them."""
        if self.lower_bound:
            return (f"at least {format_lux(self.lux_seen)} lx",)
        return (
            f"{'a guess of ' * (self.coverage < MOSTLY_SEEN)}{format_lux(self.lux)} lx",
            f"90% interval: {format_lux(self.lux_low)} to {format_lux(self.lux_high)} lx",
            f"Measured {self.measured_share:.0%}, inferred {self.inferred_share:.0%}, "
            f"never seen {self.unseen_share:.0%}",
        )


def refuse_arbitrary(run: Run) -> None:
    if run.is_arbitrary:
        raise InputError(
            f"{run.name}: without --hdr-truth the paper's converters give arbitrary HDR, so lux is unknown and no "
            "reading can scale it. Train with the default preset to measure light."
        )


def require_absolute(run: Run) -> None:
    refuse_arbitrary(run)
    if run.calibration == "relative":
        raise InputError(
            f"{run.name}: the photos have no EXIF exposure, so the scale is relative and lux is unknown. To calibrate, "
            "take light-meter readings, one of them facing away from lamps and windows, list them in a CSV file with "
            "the columns x,y,z,nx,ny,nz,lux, and run: mono-hdr-gs calibrate RUN --meters FILE.csv"
        )


def scene_lux(run: Run, position: NDArray[np.float64], normal: NDArray[np.float64]) -> SceneLux:
    return scene_readings(run, [light_budget(run, position, normal)], position[None], normal[None])[0]


def scene_readings(
    run: Run, budgets: Sequence[Budget], positions: NDArray[np.float64], normals: NDArray[np.float64]
) -> list[SceneLux]:
    """What each budget comes to, in the run's scale. `positions` and `normals` are [budgets, 3]."""
    places = zip(budgets, intervals(budgets, uncertainty(run)), positions, normals, strict=True)
    return [_reading(run, *place) for place in places]


def _reading(
    run: Run, light: Budget, interval: tuple[float, float], position: NDArray[np.float64], normal: NDArray[np.float64]
) -> SceneLux:
    (low, high), scale = interval, run.radiance_scale
    whole, lower_bound = (
        light.lux or 1,
        not run.knows_highlights and bool(light.clipped_lux > 0 or light.coverage < 0.98),
    )
    return SceneLux(
        lux=light.lux * scale,
        lux_low=(light.photographed_lux * (1 - _EXIF_TOLERANCE) if lower_bound else low) * scale,
        lux_high=None if lower_bound else high * scale,
        calibration=run.calibration,
        measured_share=light.measured_lux / whole,
        inferred_share=float(light.source_lux.sum()) / whole,
        unseen_share=light.unseen_lux / whole if light.lux else 1.0,
        lux_seen=light.seen_lux * scale,
        lower_bound=lower_bound,
        clipped_share=min(1.0, light.clipped_lux / whole),
        coverage=light.coverage,
        position=tuple(position.tolist()),
        normal=tuple(normal.tolist()),
        notes=_notes(run, light, lower_bound),
    )


def _notes(run: Run, light: Budget, lower_bound: bool) -> tuple[str, ...]:
    notes = []
    if lower_bound:
        notes.append(
            "This is a lower bound: light that clipped or was out of view is missing, so the true illuminance may be "
            "many times higher. Run train again with --resume to recover it."
        )
    if light.source_lux.sum() > _NOTABLE_SHARE * light.lux and run.calibration != "meters":
        notes.append("Light sources clipped in the photos. A meter reading or darker photos would narrow the interval.")
    if light.coverage < _FULL_COVERAGE and not lower_bound:
        notes.append(
            f"The photos saw only {light.coverage:.0%} of this hemisphere. The rest is a guess, "
            "which leaves out any lamp or sun there; the upper end of the interval allows for one."
        )
    if run.calibration == "exif":
        notes.append(f"The scale comes from EXIF, which is good to about {_EXIF_TOLERANCE:.0%}.")
    return tuple(notes)
