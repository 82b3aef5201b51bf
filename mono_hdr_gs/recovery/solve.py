"""The radiance of the clipped sources, from the shading that they leave on surfaces.

The answer depends on which patches are taken to share an albedo. So several reasonable choices are solved, their
median is the estimate, and their spread adds to its uncertainty.
"""

from dataclasses import dataclass, replace

import numpy as np

from mono_hdr_gs.recovery.albedo_fit import Shading, fit_albedos
from mono_hdr_gs.recovery.emitters import Emitters
from mono_hdr_gs.recovery.prior import Prior
from mono_hdr_gs.recovery.sightings import Array
from mono_hdr_gs.recovery.surfaces import Receivers
from mono_hdr_gs.recovery.transport import Irradiance
from panorama_hdr.photometry.luminance import REC709

MAX_LUMINANCE = 5000.0  # clip levels

_OBSERVATIONS = 200.0  # the independent pairs that a well seen room is worth
_WELL_SEEN = 0.3  # its share of patches that are enclosed and free of shadow
_ROUGH = 0.25
_MEAN_ALBEDO, _MEAN_ALBEDO_DEVIATION = 0.42, 0.35
_CANDIDATES, _PAIRS = 120_000, 4000
_TINT_DEVIATION, _GREY_DEVIATION = 0.2, 0.25
_WARMER = np.array([0.4, 0.0, -0.6])  # lamps and skies differ mostly in colour temperature
_CURVATURE_SHARE, _MODEL_DEVIATION = 0.35, 0.1  # set so that the intervals hold in the tuning rooms


@dataclass(frozen=True)
class _Pairing:
    hue: float  # the difference in log R/G and log B/G that still counts as one colour
    reach: float  # how far apart two patches of a plane may be
    scale: float  # the difference in log albedo that marks a pair as two materials
    shadow: float  # the share of its direct light that a patch may lose to shadows, which are coarse


_PAIRINGS = (
    _Pairing(0.07, 1.0, 0.12, 0.3),
    _Pairing(0.05, 3.0, 0.18, 0.2),
    _Pairing(0.10, 0.6, 0.15, 0.4),
    _Pairing(0.05, 1.0, 0.09, 0.4),
    _Pairing(0.12, 2.0, 0.22, 0.2),
)


@dataclass(frozen=True)
class Estimate:
    """For the sources that no photo measured."""

    radiance: Array  # [K, 3] in reference clip levels
    lobes: Array  # [K, 2] how the luminance above that level divides between the lobes
    covariance: Array  # [K, K] of the logs of their luminance above the reference clip level


def estimate_sources(
    receivers: Receivers, light: Irradiance | None, emitters: Emitters, prior: Prior, up: Array
) -> Estimate:
    """Without `light`, the prior stands."""
    answers = _answers(receivers, light, emitters, prior, up) if light else [(prior.mean.ravel(), prior.covariance)]
    lobes = np.array([logs for logs, _ in answers]).reshape(len(answers), -1, 2)
    totals = np.logaddexp(lobes[..., 0], lobes[..., 1])
    middle = np.median(totals, 0)

    shares = np.exp(lobes - totals[..., None]).mean(0)
    slopes = np.kron(np.eye(len(emitters)), [1, 1]) * shares.ravel()
    covariance = (_CURVATURE_SHARE if light else 1) * slopes @ np.mean([spread for _, spread in answers], 0) @ slopes.T
    covariance += (totals - middle).T @ (totals - middle) / len(totals) + _MODEL_DEVIATION**2 * (1 + prior.likeness)

    tints = _tints(receivers, light, (middle[:, None] + np.log(shares)).ravel(), prior, up) if light else np.ones(3)
    luminance = np.clip(1 + np.exp(middle), emitters.floors, MAX_LUMINANCE)
    radiance, inferred = 1 + (luminance - 1)[:, None] * tints, ~emitters.measured
    return Estimate(
        radiance[inferred], ((luminance - 1)[:, None] * shares)[inferred], covariance[np.ix_(inferred, inferred)]
    )


def _answers(
    receivers: Receivers, light: Irradiance, emitters: Emitters, prior: Prior, up: Array
) -> list[tuple[Array, Array]]:
    """The lobes' logs and their covariance under each pairing."""
    mean, unknown = prior.mean.ravel(), np.repeat(~emitters.measured, 2)

    def solve(pairing: _Pairing, guess: Array, starts: list[Array]) -> tuple[Array, Array]:
        return fit_albedos(_shading(receivers, light, guess, pairing, up), mean, prior.covariance, starts)

    first = solve(_PAIRINGS[0], mean, [mean + shift * unknown for shift in np.linspace(-3, 3, 13)])[0]
    return [solve(pairing, first, [first]) for pairing in _PAIRINGS]


def _shading(receivers: Receivers, light: Irradiance, guess: Array, pairing: _Pairing, up: Array) -> Shading:
    """Draws pairs of patches that would have one hue, and be free of shadow, under the sources' logs `guess`."""
    count, indirect = len(receivers.points), light.photographed @ REC709
    per_lobe = light.per_lobe.reshape(count, -1)
    direct, unshadowed = per_lobe @ np.exp(guess), light.unshadowed.reshape(count, -1) @ np.exp(guess)
    shadowed = (unshadowed - direct) / (unshadowed + 0.1 * indirect)
    trust = np.exp(-((shadowed / pairing.shadow) ** 2)) * light.enclosure**4 + 1e-9
    colours = receivers.radiance / (light.photographed + direct[:, None])
    hues, plain = np.log(colours[:, ::2] / colours[:, 1:2]), trust / (1 + (receivers.roughness / _ROUGH) ** 2)

    random, rise = np.random.default_rng(0), receivers.normals @ up
    a, b = candidates = random.integers(count, size=(2, _CANDIDATES))
    alike = np.exp(-np.square((hues[a] - hues[b]) / pairing.hue).sum(1) / 2) * plain[a] * plain[b]
    parallel = np.einsum("ij,ij->i", receivers.normals[a], receivers.normals[b]) > 0.9
    nearness = (1 + np.square(receivers.points[a] - receivers.points[b]).sum(1) / pairing.reach**2) ** -2
    chances = alike * parallel * nearness + 1e-30  # different walls too often have different paint

    # A scene that is open, or mostly in shadow, has little to say, and the prior then stands.
    evidence = min(1.0, trust.mean() / _WELL_SEEN)
    ceiling = trust * (rise < -0.9)
    return Shading(
        log_radiance=np.log(receivers.radiance @ REC709),
        photographed=indirect,
        per_lobe=per_lobe,
        pairs=candidates[:, random.choice(_CANDIDATES, _PAIRS, p=chances / chances.sum())],
        pair_weights=np.full(_PAIRS, evidence * _OBSERVATIONS / _PAIRS),
        pair_scale=pairing.scale,
        trust=trust / trust.sum(),
        ceiling=ceiling / max(ceiling.sum(), 0.02 * count),
        mean_albedo=_MEAN_ALBEDO,
        mean_deviation=_MEAN_ALBEDO_DEVIATION,
    )


def _tints(receivers: Receivers, light: Irradiance, logs: Array, prior: Prior, up: Array) -> Array:
    """Each source's colour [K, 3] at a luminance of 1: the same fit in red and blue, if the room is roughly grey."""
    grey = _shading(receivers, light, logs, _PAIRINGS[-1], up)
    grey = replace(
        grey, trust=0 * grey.trust, mean_albedo=np.exp(grey.log_albedos(logs)).mean(), mean_deviation=_GREY_DEVIATION
    )
    covariance = _TINT_DEVIATION**2 * (np.kron(prior.likeness + 1, np.ones((2, 2))) + 0.01 * np.eye(len(logs)))
    red, blue = (
        replace(grey, log_radiance=np.log(receivers.radiance[:, channel]), photographed=light.photographed[:, channel])
        for channel in (0, 2)
    )
    warmth = np.subtract(*(fit_albedos(channel, logs, covariance, [logs])[0] for channel in (red, blue)))
    tints = np.exp(np.outer(warmth.reshape(-1, 2).mean(1), _WARMER))
    return tints / (tints @ REC709)[:, None]
