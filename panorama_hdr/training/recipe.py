"""The settings of one training run."""

import math
from dataclasses import dataclass

from panorama_hdr.errors import InputError


@dataclass(frozen=True)
class Recipe:
    steps: int = 1500
    """Steps of the hallucinator on whole panoramas."""
    patch_steps: int = 0
    """Steps before those, on patches and without the illuminance loss."""
    response_steps: int = 0
    """Steps of the lineariser."""
    detail_steps: int = 0
    """Steps of the dequantiser."""
    batch: int = 16
    """Panoramas in a step, on each rank."""
    learning_rate: float = 1e-3
    """The hallucinator's peak rate."""
    illuminance_weight: float = 1.0
    """Weight of the illuminance loss."""
    exposure_input: bool = True
    """Whether the hallucinator learns to use the EXIF exposure."""
    holdout: int = 8
    """Keep about one location in this many aside, to score the result and calibrate its interval. 0 keeps none."""
    widening: float | None = None
    """A factor on the interval's log width, in place of the calibrated one."""
    seed: int = 0

    def __post_init__(self) -> None:
        for name in ("steps", "patch_steps", "response_steps", "detail_steps", "holdout", "seed", "illuminance_weight"):
            if not 0 <= getattr(self, name) < 2**31:
                raise InputError(f"--{name.replace('_', '-')} must be from 0 to {2**31 - 1}, not {getattr(self, name)}")
        if not 1 <= self.batch <= 1024:
            raise InputError(f"--batch must be from 1 to 1024, not {self.batch}")
        if not 0 < self.learning_rate <= 0.1:
            raise InputError(f"--learning-rate must be above 0 and at most 0.1, not {self.learning_rate}")
        if self.holdout == 1:
            raise InputError("--holdout 1 would leave nothing to train on")
        if self.widening is not None and not 0 < self.widening < math.inf:
            raise InputError(f"--widening must be above 0, not {self.widening}")
