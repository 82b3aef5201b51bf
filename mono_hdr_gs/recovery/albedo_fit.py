"""The sources' brightness that makes the albedos of a room most plausible.

With x the logs of the lobes' luminance, a receiver's log albedo is log L − log(E₀ + F·eˣ). Patches of one plane and
one hue should share an albedo, none should exceed fresh white paint, and few should be lighter than the ceiling.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mono_hdr_gs.recovery.sightings import Array

_WHITE, _WHITE_SCALE, _WHITE_WEIGHT = np.log(0.9), 0.1, 30.0
_CEILING_SCALE, _CEILING_WEIGHT = 0.3, 12.0
_DARKEST_ROOM, _DARKEST_DEVIATION = np.log(0.2), 0.04  # the wall that a runaway meets
_ITERATIONS = 20


@dataclass(frozen=True)
class Shading:
    """R receivers in one channel, and what is expected of their albedos. Weights count independent observations."""

    log_radiance: Array  # [R]
    photographed: Array  # [R] E₀
    per_lobe: Array  # [R, 2K] F
    pairs: NDArray[np.int64]  # [2, M]
    pair_weights: Array  # [M]
    pair_scale: float
    trust: Array  # [R], summing to 1, or to 0 to leave out the bounds on single albedos
    ceiling: Array  # [R] the same over the ceiling alone, summing to less if little of it was seen
    mean_albedo: float
    mean_deviation: float  # of its log

    def log_albedos(self, logs: Array) -> Array:
        return self.log_radiance - np.log(self.photographed + self.per_lobe @ np.exp(logs))

    def over_ceiling(self, values: Array) -> Array:
        return self.ceiling @ values / max(self.ceiling.sum(), 1e-30)

    def terms(self, albedos: Array) -> list[tuple[Array, Array, float]]:
        """Residuals, their weights, and the scale beyond which they count as outliers."""
        lighter = np.maximum(albedos - self.over_ceiling(albedos), 0)
        return [
            (albedos[self.pairs[0]] - albedos[self.pairs[1]], self.pair_weights, self.pair_scale),
            (np.maximum(albedos - _WHITE, 0), _WHITE_WEIGHT * self.trust, _WHITE_SCALE),
            (lighter, _CEILING_WEIGHT * self.ceiling.sum() * self.trust, _CEILING_SCALE),
        ]

    def mean_terms(self, albedos: Array) -> tuple[Array, Array]:
        """Residuals of the log mean albedo, and their precisions."""
        level = np.log(np.exp(albedos).mean())
        residuals = np.array([level - np.log(self.mean_albedo), min(level - _DARKEST_ROOM, 0)])
        return residuals, np.array(
            [self.mean_deviation**-2, (residuals[1] < 0) * self.trust.sum() * _DARKEST_DEVIATION**-2]
        )


def fit_albedos(shading: Shading, mean: Array, covariance: Array, starts: list[Array]) -> tuple[Array, Array]:
    """The most probable logs [2K] under a normal prior, and their covariance, by reweighted Gauss-Newton."""
    precision = np.linalg.inv(covariance)

    def cost(logs: Array) -> float:
        albedos = shading.log_albedos(logs)
        residuals, precisions = shading.mean_terms(albedos)
        robust = sum(weights @ np.log1p((errors / scale) ** 2) for errors, weights, scale in shading.terms(albedos))
        return float(robust + (precisions @ residuals**2 + (logs - mean) @ precision @ (logs - mean)) / 2)

    logs = min(starts, key=cost)
    for _ in range(_ITERATIONS):
        albedos = shading.log_albedos(logs)
        slopes = -shading.per_lobe * np.exp(logs) * np.exp(albedos - shading.log_radiance)[:, None]
        term_slopes = slopes[shading.pairs[0]] - slopes[shading.pairs[1]], slopes, slopes - shading.over_ceiling(slopes)
        mean_slope, (residuals, precisions) = np.average(slopes, 0, np.exp(albedos)), shading.mean_terms(albedos)
        curvature = precision + precisions.sum() * np.outer(mean_slope, mean_slope)
        gradient = precision @ (logs - mean) + precisions @ residuals * mean_slope
        for (errors, weights, scale), rows in zip(shading.terms(albedos), term_slopes, strict=True):
            weighted = rows.T * (2 * weights * (errors != 0) / (scale**2 + errors**2))
            curvature, gradient = curvature + weighted @ rows, gradient + weighted @ errors
        step = np.linalg.solve(curvature, gradient)
        step /= max(1, np.abs(step).max())
        logs = min((logs - length * step for length in (3, 1.5, 0.5, 0)), key=cost)
        if gradient @ step < 3e-3:
            break
    return logs, np.linalg.inv(curvature)
