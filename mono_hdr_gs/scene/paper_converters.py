"""L2H-CC and H2L-CC as the Mono-HDR-3D paper has them: small networks shaped after the camera equation.

    L2H-CC, per colour channel:  h = softplus(c + X·S + Y), with heads X and S (ReLU) and Y (linear)
    H2L-CC, per pixel:           l = sigmoid(D + B) of the μ-law of h, with heads D (ReLU) and B (tanh)

The scene stores LDR colour, and its LDR picture is that colour blended. `plain` keeps only the heads Y and B.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import softplus

from mono_hdr_gs.compiled.curves import apply_curve
from mono_hdr_gs.compiled.perceptron import perceptron
from mono_hdr_gs.scene.converters import Converters

MU = 5000
HIDDEN = 128
L2H_SHAPE, H2L_SHAPE = (3, HIDDEN + 1, 5), (HIDDEN + 1, 10)
L2H_SIZE, H2L_SIZE = math.prod(L2H_SHAPE), math.prod(H2L_SHAPE)

START_EXPONENT = -8.0  # far down the softplus, where it is an exponential and colour can span many stops

_KNOTS, _TABLED_COLOUR = 1025, 4.0


def mu_law(radiance: Tensor, peak: Tensor) -> Tensor:
    return (radiance * (MU / peak.clamp(min=1e-20))).log1p() * (1 / math.log1p(MU))


@dataclass(frozen=True)
class TruthFit:
    """What HDR training views say about a finished run."""

    gain: float  # on L2H-CC's output, which puts code 118 where sRGB has it
    clip_cd_m2: float  # the luminance of 1 after that gain, or 0 if the truth is not absolute
    deviation: float  # of the log of the light in a view, against the truth


@dataclass(frozen=True)
class PaperConverters:
    weights: Tensor  # [L2H_SIZE + H2L_SIZE] in `perceptron`'s layout
    plain: bool = False
    truth: TruthFit | None = None

    @classmethod
    def random(cls, seed: int, plain: bool) -> "PaperConverters":
        """Uniform within ±1/√inputs, as torch starts a linear layer, with Y lowered by `START_EXPONENT`."""
        random, parts = torch.Generator().manual_seed(seed), []
        for shape, inputs in ((L2H_SHAPE, 1), (H2L_SHAPE, 3)):
            fans = torch.where(torch.arange(shape[-1]) <= inputs, inputs, HIDDEN)
            parts.append(((2 * torch.rand(shape, generator=random) - 1) / fans.sqrt()).flatten())
        parts[0].view(L2H_SHAPE)[:, -1, 4] += START_EXPONENT
        return cls(torch.cat(parts), plain)

    def l2h(self, colours: Tensor) -> Tensor:
        """Radiance from LDR colours [..., 3, N], on a scale where about 1 clips."""
        return self.unscaled_l2h(colours.clamp(min=0)) * self.gain

    def unscaled_l2h(self, colours: Tensor) -> Tensor:
        """Each channel is a function of one number, so it is read from a table."""
        return softplus(apply_curve(self._tables, colours.movedim(-2, 0) / _TABLED_COLOUR)).movedim(0, -2)

    @cached_property
    def gain(self) -> float:
        return (
            self.truth.gain
            if self.truth
            else 1 / (float(self.unscaled_l2h(self.weights.new_ones(3, 1)).mean()) + 1e-30)
        )

    def l2h_exponents(self, colours: Tensor) -> Tensor:
        """What the softplus is applied to, for colours [3, N]."""
        x, s, y = perceptron(colours[:, None], self.weights[:L2H_SIZE].view(L2H_SHAPE)).unbind(1)
        return y if self.plain else colours + x.relu() * s.relu() + y

    def h2l(self, compressed: Tensor) -> Tensor:
        """An LDR picture from the μ-law [3, ...] of an HDR one."""
        d, b = perceptron(compressed.flatten(1), self.weights[L2H_SIZE:].view(H2L_SHAPE)).chunk(2)
        return (b if self.plain else d.relu() + b.tanh()).sigmoid().view_as(compressed)

    def photograph(self, light: NDArray[np.float32], gain: float | NDArray[np.float32]) -> NDArray[np.uint8]:
        """The method knows one exposure and no response, so any other assumes sRGB."""
        return Converters.srgb().photograph(light, gain)

    @property
    def mid_grey(self) -> float:
        """The radiance that is recorded as code 118, once `truth` has been fitted."""
        return Converters.srgb().mid_grey

    @cached_property
    def _tables(self) -> Tensor:
        knots = torch.linspace(0, _TABLED_COLOUR, _KNOTS, device=self.weights.device)
        return self.l2h_exponents(knots.expand(3, -1))
