"""A camera's response from an exposure bracket, by Debevec and Malik's least squares."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from panorama_hdr.camera.exposure import MID_GREY
from panorama_hdr.camera.response import srgb_to_linear

_CODES = np.arange(256)
_USABLE = 3, 252
_SMOOTHNESS = 40.0
_MAX_GAP_STOPS = 6


def code_histogram(codes: np.ndarray) -> np.ndarray:
    """Counts [256] over all channels of a uint8 picture, from about a million of its pixels."""
    step = max(1, round((codes.size / 3e6) ** 0.5))
    return np.bincount(codes[::step, ::step].ravel(), minlength=256)


def code_ranks(histogram: np.ndarray) -> np.ndarray:
    """The share of the values [256] that lie below the middle of each code."""
    return (np.cumsum(histogram) - histogram / 2) / histogram.sum()


def recover_response(histograms: Sequence[np.ndarray], exposures: Sequence[float]) -> np.ndarray:
    """Light [256] for each code, in units of mid grey, given each photo's histogram and relative exposure.

    Codes are paired by rank instead of by pixel, so noise and small movements between the photos do not matter.
    Raises ValueError if no two photos of different exposure show the same tones.
    """
    srgb = np.log(srgb_to_linear(np.maximum(_CODES, 0.25) / 255))
    rows, targets = [], []
    for (first, exposure), (second, other) in combinations(zip(histograms, exposures, strict=True), 2):
        if not 0.1 < abs(np.log2(other / exposure)) <= _MAX_GAP_STOPS:
            continue
        matched = np.interp(code_ranks(first), code_ranks(second), _CODES)
        weights = np.sqrt(np.minimum(first / first.sum() * 256, 1) * trust(_CODES) * trust(matched))
        pairs = np.maximum(1 - np.abs(matched[:, None] - _CODES), 0) - np.eye(256)
        rows.append(weights[:, None] * pairs)
        targets.append(weights * (np.log(other / exposure) - pairs @ srgb))
    if not rows or np.abs(rows).sum() < 1:
        raise ValueError("no two photos of different exposure show the same tones; keep steps within about 3 stops")
    # The unknown is the log departure from sRGB. Curves bend most at their ends, so the stiffness fades there.
    stiffness = _SMOOTHNESS * (0.05 + trust(_CODES[1:-1]))[:, None] * np.diff(np.eye(256), 2, axis=0)
    system = np.vstack([*rows, stiffness, np.eye(256)[MID_GREY]])
    departure = np.linalg.lstsq(system, np.concatenate([*targets, np.zeros(255)]))[0]
    curve = np.maximum.accumulate(np.exp(srgb + departure) * (_CODES > 0))
    return (curve / curve[MID_GREY]).astype(np.float32)


def trust(codes: np.ndarray) -> np.ndarray:
    """The hat weighting: 1 in the middle of the range, and 0 where noise or clipping rules."""
    low, high = _USABLE
    return np.maximum(np.minimum(codes - low, high - codes) / ((high - low) / 2), 0)
