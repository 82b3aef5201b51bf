"""What a photo reveals of its camera's response, as statistics for each band of grey.

The world's contrast, colour and photon noise do not depend on where an exposure puts them on the curve. So how
they vary from band to band in the photo traces the curve's slope.
"""

import math

import cv2
import numpy as np

BANDS = 32
FEATURES = 24
_PIXELS = 2**19  # about how many are examined, whatever the photo's size
_STRIP_ROWS = 32
_LEVELS = 16
_LOG_LEVEL = np.minimum(np.log1p(np.arange(256)) * 3, _LEVELS - 1).astype(np.uint8)
_NOISE_FILTER = np.outer([1, -2, 1], [1, -2, 1]).astype(np.float32)  # blind to ramps and straight edges


def tone_statistics(codes: np.ndarray, seen: np.ndarray | None = None) -> np.ndarray:
    """Float32 [FEATURES, BANDS] of RGB uint8 `codes` [H, W, 3], over the pixels where uint8 `seen` [H, W] is not 0."""
    height, width = codes.shape[:2]
    seen = np.ones((height, width), np.uint8) if seen is None else seen
    # Noise needs the pixels as stored, so a large photo is sampled in strips. The other cues need a small copy.
    rows = np.arange(height) // _STRIP_ROWS % math.ceil(height * width / _PIXELS) == 0
    strips, strips_seen = (codes, seen) if rows.all() else (codes[rows], seen[rows])
    grey = cv2.cvtColor(strips, cv2.COLOR_RGB2GRAY)
    noise = cv2.convertScaleAbs(cv2.filter2D(grey, cv2.CV_16S, _NOISE_FILTER))
    features = [_log_share(grey, strips_seen), *_size_by_band(cv2.blur(grey, (3, 3)), noise, strips_seen)]
    features += [_log_share(cv2.extractChannel(strips, channel), strips_seen) for channel in (0, 2)]

    shrink = min(1.0, math.sqrt(2**15 / (height * width)))
    size = max(2, round(width * shrink)), max(2, round(height * shrink))
    small = cv2.resize(codes, size, interpolation=cv2.INTER_AREA).astype(np.float32)
    features += _neighbour_statistics(small, cv2.resize(seen, size, interpolation=cv2.INTER_NEAREST) > 0)
    return np.stack(features).astype(np.float32)


def _log_share(plane: np.ndarray, seen: np.ndarray) -> np.ndarray:
    counts = cv2.calcHist([plane], [0], seen, [BANDS], [0, 256]).ravel()
    return np.log(counts / (counts.sum() + 1) * BANDS + 1e-3) / 2


def _size_by_band(grey: np.ndarray, size: np.ndarray, seen: np.ndarray) -> list[np.ndarray]:
    """The log of the typical `size` in each band: over all its pixels, and over its smoothest 8x8 blocks."""
    joint = cv2.calcHist([grey, cv2.LUT(size, _LOG_LEVEL)], [0, 1], seen, [BANDS, _LEVELS], [0, 256, 0, _LEVELS])
    overall = joint @ np.arange(_LEVELS) / (joint.sum(axis=1) + 5) / 3
    blocks = max(1, grey.shape[1] // 8), max(1, grey.shape[0] // 8)
    band, level, inside = (
        cv2.resize(plane, blocks, interpolation=cv2.INTER_AREA).ravel() for plane in (grey, size.astype("f4"), seen)
    )
    band, level = band.astype(int) // (256 // BANDS), np.log(level + 0.3)
    features = [overall - 1.5]
    for preference in (1.0, 3.0, 8.0):  # ever softer minima
        weight = np.exp(-preference * level.astype(float)) * (inside > 0)
        total = np.bincount(band, weight, BANDS)
        features.append(np.where(total > 0, np.bincount(band, weight * level, BANDS) / (total + 1e-30) - 1, 0))
    features.append(np.log1p(np.bincount(band, weight, BANDS) ** 2 / (np.bincount(band, weight**2, BANDS) + 1e-60)) / 3)
    return features


def _neighbour_statistics(codes: np.ndarray, seen: np.ndarray) -> list[np.ndarray]:
    """Contrast between pixels a little apart, and how their colour changes with their brightness."""
    features = []
    for gap in (1, 4):
        first, second = codes.reshape(-1, 3)[:-gap].T.copy(), codes.reshape(-1, 3)[gap:].T.copy()
        usable = seen.ravel()[:-gap] & seen.ravel()[gap:] & (np.maximum(first, second).max(axis=0) < 252)
        level, step = (first + second) / 2, second - first
        grey, rise = level.sum(axis=0) / 3, step.sum(axis=0) / 3
        chroma, drift = level - grey, step - rise
        saturation = (chroma * chroma).sum(axis=0)
        along = (chroma * drift).sum(axis=0)
        # Shading alone moves a colour along its own hue. Any other change is a new material, and counts for little.
        off_hue = np.maximum((drift * drift).sum(axis=0) - along**2 / (saturation + 1), 0)
        trust = usable * rise / ((rise**2 + 20) * (saturation + 200) * (1 + 100 * off_hue / (rise**2 + 4)))
        sides = (chroma * chroma * chroma).sum(axis=0) / (saturation + 1) ** 1.5
        planes = [usable, usable * np.log(np.abs(rise) + 0.5), usable * np.log(saturation + 4) / 2, usable * sides]
        band = (grey * (BANDS / 256)).astype(np.intp)
        count, contrast, colour, hue, growth, evidence = (
            np.bincount(band, plane, BANDS) for plane in (*planes, trust * along, trust * rise * saturation)
        )
        exponent = np.clip(growth / (evidence + 0.5) * (np.arange(BANDS) + 0.5) * (256 / BANDS), -4, 4)
        confidence = np.log1p(evidence) / 3
        features += [contrast / (count + 3) - 1, colour / (count + 3) - 2, 3 * hue / (count + 3), np.log1p(count) / 4]
        features += [exponent, exponent * confidence, confidence, np.linspace(-1, 1, BANDS) ** (1 + (gap > 1))]
    return features
