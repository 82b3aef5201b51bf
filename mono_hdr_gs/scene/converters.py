"""The physical L2H-CC and H2L-CC: one camera equation, read in both directions.

With f the response, b the black level and radiance in units of X, the clip level at the reference exposure:

    L2H-CC, per Gaussian:  h = f⁻¹(min(c, 1)) + o − b,  with overflow o = max(c, 1)³ − 1
    H2L-CC, per pixel:     l = f(min(1, gain·V·h + b)),  with vignetting V = exp(−v·sin²θ) at θ off the axis

Both are tables, so the kernels need not know the curve.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mono_hdr_gs.compiled.curves import apply_curve
from mono_hdr_gs.raster.interface import Pinhole, Shading
from panorama_hdr.camera.exposure import MID_GREY_CODE
from panorama_hdr.camera.response import srgb_to_linear

KNOTS = 1025
SHAPE_TERMS = 5
MAX_BLACK_LEVEL = 0.005
_H2L_KNOTS = 8193  # a curve with a long shoulder has mid grey at a hundredth of white
_LEVELS, _BRIGHTEST = 2**16, 1 + MAX_BLACK_LEVEL


def slope_waves(codes: NDArray[np.float64]) -> NDArray[np.float64]:
    """The cosines [len(codes) − 1, SHAPE_TERMS] between each code and the next."""
    return np.cos(np.pi * np.outer((codes[1:] + codes[:-1]) / 2, np.arange(1, SHAPE_TERMS + 1)))


def lens_falloff(vignetting: Tensor, camera: Pinhole) -> Tensor:
    """The share [H, W] of the light on its axis that a lens passes."""
    across, down = vignetting.new_tensor(camera.squared_slopes()).split([camera.width, camera.height])
    return (vignetting * (1 / (1 + across + down[:, None]) - 1)).exp()


@dataclass(frozen=True)
class Converters:
    inverse_response: Tensor  # [KNOTS] f⁻¹, rising from 0 to 1
    black_level: Tensor  # []
    overflow: float = 1.0
    vignetting: float = 0.0

    @classmethod
    def from_parameters(cls, parameters: Tensor) -> "Converters":
        """Bends sRGB's log slope by `SHAPE_TERMS` cosines, which keeps it monotone; one more sets the black level."""
        codes = np.linspace(0, 1, KNOTS)
        srgb_rises, cosines = (
            torch.tensor(a).to(parameters) for a in (np.diff(srgb_to_linear(codes)), slope_waves(codes))
        )
        rising = (srgb_rises * (cosines * parameters[:SHAPE_TERMS]).sum(1).exp()).cumsum(0)
        return cls(torch.nn.functional.pad(rising / rising[-1], (1, 0)), MAX_BLACK_LEVEL * parameters[-1].tanh())

    @classmethod
    @cache
    def srgb(cls) -> "Converters":
        return cls.from_parameters(torch.zeros(SHAPE_TERMS + 1))

    @classmethod
    def identity(cls) -> "Converters":
        """What ordinary viewers do: blend the colours as they are, clamped to white."""
        return cls(torch.linspace(0, 1, KNOTS), torch.zeros(()), overflow=0.0)

    def to(self, device: torch.device) -> "Converters":
        response, black_level = (tensor.detach().to(device) for tensor in (self.inverse_response, self.black_level))
        return replace(self, inverse_response=response, black_level=black_level)

    @cached_property
    def l2h(self) -> Shading:
        return Shading(self.inverse_response - self.black_level, self.overflow)

    @cached_property
    def h2l_curve(self) -> Tensor:
        """f(D + b) as a table over D."""
        linear = torch.linspace(0, 1, _H2L_KNOTS, device=self.black_level.device) + self.black_level
        knot = (torch.searchsorted(self.inverse_response.detach(), linear.detach()) - 1).clamp(0, KNOTS - 2)
        low, high = self.inverse_response[knot], self.inverse_response[knot + 1]
        return (knot + (linear - low) / (high - low)) / (KNOTS - 1)

    def h2l(self, radiance: Tensor, gain: float) -> Tensor:
        """The encoded picture, 0..1, that a camera `gain` times as sensitive as the reference records."""
        return apply_curve(self.h2l_curve, (radiance * gain).clamp(max=2)).clamp(0, 1)

    def falloff(self, camera: Pinhole) -> NDArray[np.float32]:
        return lens_falloff(torch.tensor(self.vignetting), camera).numpy()

    def photograph(self, radiance: NDArray[np.float32], gain: float | NDArray[np.float32]) -> NDArray[np.uint8]:
        """`h2l` rounded to 8 bits, through a table. An RGB `gain` applies along the last axis."""
        levels = np.clip(radiance * np.asarray(gain * (_LEVELS - 1) / _BRIGHTEST, np.float32) + 0.5, 0, _LEVELS - 1)
        return self._codes.take(levels.astype(np.uint16))

    @cached_property
    def linear_of_code(self) -> NDArray[np.float32]:
        """The radiance [256] that each 8-bit code stands for at the reference exposure."""
        return self.l2h(torch.linspace(0, 1, 256, device=self.black_level.device)).cpu().numpy()

    @cached_property
    def _codes(self) -> NDArray[np.uint8]:
        levels = torch.linspace(0, _BRIGHTEST, _LEVELS, device=self.black_level.device)
        return (255 * self.h2l(levels, 1)).round().byte().cpu().numpy()

    @property
    def mid_grey(self) -> float:
        """The radiance that the reference exposure records as code 118."""
        return float(apply_curve(self.l2h.curve, self.black_level.new_tensor(MID_GREY_CODE)))
