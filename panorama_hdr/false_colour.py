"""Luminance or illuminance as colour on a logarithmic scale, and the legend that reads it back."""

import math
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from PIL import Image, ImageDraw

from panorama_hdr.errors import InputError
from panorama_hdr.lettering import INK, PAPER, text_width, write_text

LEGEND_HEIGHT_PX = 56
FINE_STEPS = (1, 1.5, 2, 3, 4, 5, 6, 7, 8, 9)

_TURBO_RGB = cv2.applyColorMap(np.arange(256, dtype=np.uint8)[:, None], cv2.COLORMAP_TURBO)[..., ::-1].copy()
_LEAST, _MOST = 1e-30, 1e30  # well inside float32
_ROUND_STEPS = (1, 2, 5)
_TICK_STEPS = (FINE_STEPS, (1, 2, 3, 5, 7), _ROUND_STEPS, (1, 3), (1,))  # finest first
_DARKEST_SHARE, _MAX_DECADES = 0.01, 6
_SAMPLES = 2**16
_TEXT_PX = 14


@dataclass(frozen=True)
class LuminanceScale:
    """A logarithmic scale from `low` to `high`, in whatever unit the values have."""

    low: float
    high: float

    def __post_init__(self) -> None:
        if not _LEAST <= self.low < self.high <= _MOST:
            raise InputError(f"a false-colour scale needs 0 < low < high, not {self.low:g} to {self.high:g}")

    @classmethod
    def around(cls, values: np.ndarray) -> Self:
        """Round limits that hold the brightest of `values` and all but the darkest 1%, within six decades.

        Where the range is wider, as with the sun, the bright end gives way. Values that are not positive are ignored.

        >>> LuminanceScale.around(np.array([0, 3, 40, 700]))
        LuminanceScale(low=2.0, high=1000.0)
        """
        lit = np.ravel(values)
        lit = lit[(lit > _LEAST) & (lit < _MOST)]
        if not lit.size:
            return cls(1.0, 10.0)
        sample = lit[:: lit.size // _SAMPLES | 1]
        darkest, typical = np.quantile(sample, (_DARKEST_SHARE, 0.5), method="lower").tolist()
        darkest, brightest = max(darkest, typical * 10 ** (-_MAX_DECADES / 2)), float(lit.max())
        low = round_numbers(darkest / 10, darkest)[-1]
        above = round_numbers(1.5 * low, 1.5 * low * 10**_MAX_DECADES)
        return cls(max(low, _LEAST), min(next((number for number in above if number >= brightest), above[-1]), _MOST))

    def fractions(self, values: np.ndarray) -> np.ndarray:
        """Where `values` lie along the scale, from 0 to 1. NaN is at the low end."""
        logs = np.log(np.fmin(np.fmax(values, self.low), self.high), dtype=np.float32)
        logs -= math.log(self.low)
        logs *= 1 / math.log(self.high / self.low)
        return logs

    def ticks(self, most: int) -> list[float]:
        """At most `most` round values on the scale.

        >>> LuminanceScale(20, 500).ticks(6)
        [20.0, 50.0, 100.0, 200.0, 500.0]
        """
        for steps in _TICK_STEPS:
            if len(ticks := round_numbers(self.low, self.high, steps)) <= most:
                return ticks if len(ticks) > 1 else [self.low, self.high]
        return ticks[:: math.ceil(len(ticks) / most)]


def round_numbers(low: float, high: float, steps: tuple[float, ...] = _ROUND_STEPS) -> list[float]:
    """The numbers from `low` to `high` that are one of `steps` times a power of ten."""
    powers = range(math.floor(math.log10(low)), math.floor(math.log10(high)) + 1)
    numbers = (float(f"{step}e{power}") for power in powers for step in steps)
    return [number for number in numbers if low <= number <= high]


def false_colour(values: np.ndarray, scale: LuminanceScale) -> np.ndarray:
    """RGB uint8 [H, W, 3] for `values` [H, W]. Those beyond the scale take the colour of its ends."""
    return cv2.applyColorMap(cv2.convertScaleAbs(scale.fractions(values), alpha=255), _TURBO_RGB)


def legend(scale: LuminanceScale, unit_label: str, width: int = 640) -> np.ndarray:
    """RGB uint8 [`LEGEND_HEIGHT_PX`, width, 3]: a bar of the scale's colours with labelled ticks, on white."""
    picture = Image.new("RGB", (width, LEGEND_HEIGHT_PX), PAPER)
    canvas = ImageDraw.Draw(picture)
    label_px = max(text_width(format_level(tick), _TEXT_PX) for tick in (scale.low, scale.high, *scale.ticks(8)))
    left, top, bottom = round(label_px / 2) + 4, 6, 26
    length = max(2, width - 2 * left - round(text_width(unit_label, _TEXT_PX)) - 4)
    bar = false_colour(np.geomspace(scale.low, scale.high, length)[None], scale).repeat(bottom - top, axis=0)
    picture.paste(Image.fromarray(bar), (left, top))
    write_text(canvas, (left + length + 8, (top + bottom) / 2), unit_label, _TEXT_PX)
    ticks, free_from = scale.ticks(max(2, int(length / (1.5 * label_px + 8)))), -math.inf
    for tick, fraction in zip(ticks, scale.fractions(np.array(ticks)).tolist(), strict=True):
        x, half = left + round(fraction * (length - 1)), text_width(format_level(tick), _TEXT_PX) / 2
        canvas.line((x, bottom, x, bottom + 5), INK)
        if x - half > free_from:
            write_text(canvas, (x, bottom + 16), format_level(tick), _TEXT_PX, "centre")
            free_from = x + half + 6
    return np.array(picture)


def format_level(value: float) -> str:
    """Three figures, with no exponent in the range that light usually has.

    >>> [format_level(value) for value in (0.002, 1.5, 12345, 3e9)]
    ['0.002', '1.5', '12,300', '3e+09']
    """
    return f"{float(f'{value:.3g}'):,.0f}" if 100 <= value < 1e8 else f"{value:.3g}"
