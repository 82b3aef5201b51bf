"""Simulated cameras: response curve, photon noise, in-camera processing and JPEG."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from numpy.random import Generator

from panorama_hdr.camera.exposure import MID_GREY
from panorama_hdr.camera.response import linear_to_srgb

ROOTS = np.linspace(0, 1, 4096)  # square roots of linear light, which space the shadows finely
_LUMA = np.array([0.299, 0.587, 0.114])
_NOISE_POOL = 2**22


@dataclass(frozen=True)
class Camera:
    encoding: np.ndarray  # codes from 0 to 255 at each of `ROOTS`
    full_well_electrons: float
    read_noise_electrons: float
    sharpening: float  # negative for noise reduction
    saturation: float
    jpeg_options: tuple[int, ...]  # none for a lossless file

    @property
    def curve(self) -> np.ndarray:
        """Luminance [256] of each code, in units of mid grey."""
        linear = np.interp(np.arange(256), self.encoding, ROOTS) ** 2
        return (linear / linear[MID_GREY]).astype(np.float32)

    def ideal_codes(self, sensor: np.ndarray) -> np.ndarray:
        """Float32 codes without noise or rounding, for light `sensor` [H, W, 3] that clips at 1."""
        steps = np.sqrt(np.clip(sensor, 0, 1)) * np.float32(len(ROOTS) - 1) + np.float32(0.5)
        codes = self.encoding.take(steps.astype(np.intp))
        if self.saturation != 1:
            codes = cv2.transform(codes, self.saturation * np.eye(3) + (1 - self.saturation) * _LUMA)
        if self.sharpening:
            codes = cv2.addWeighted(codes, 1 + self.sharpening, cv2.GaussianBlur(codes, (3, 3), 0), -self.sharpening, 0)
        return np.clip(codes, 0, 255, out=codes)

    def photograph(self, sensor: np.ndarray, rng: Generator) -> np.ndarray:
        """The uint8 photo of `sensor` [H, W, 3]."""
        sensor = np.minimum(sensor, 2)
        deviation = np.sqrt(
            sensor / self.full_well_electrons + (self.read_noise_electrons / self.full_well_electrons) ** 2
        )
        start = rng.integers(_NOISE_POOL - sensor.size)
        sensor += deviation * _noise()[start : start + sensor.size].reshape(sensor.shape)
        codes = cv2.convertScaleAbs(self.ideal_codes(sensor))
        if not self.jpeg_options:
            return codes
        encoded = cv2.imencode(".jpg", cv2.cvtColor(codes, cv2.COLOR_RGB2BGR), self.jpeg_options)[1]
        return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB))


def random_camera(rng: Generator) -> Camera:
    """From a plain sRGB export to a camera's processed JPEG."""
    processed = rng.random() < 0.4
    chroma = cv2.IMWRITE_JPEG_SAMPLING_FACTOR_420 if rng.random() < 0.75 else cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444
    quality = max(60, 100 - int(rng.gamma(2, 4)))
    return Camera(
        (255 * _random_response(rng)).astype(np.float32),
        float(np.exp(rng.normal(np.log(15_000), 1.1))),
        rng.uniform(1, 5),
        rng.uniform(-1, 0.8) if processed else 0,
        rng.uniform(0.9, 1.25) if processed else 1,
        () if rng.random() < 0.05 else (cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, chroma),
    )


def _random_response(rng: Generator) -> np.ndarray:
    linear, kind = ROOTS**2, rng.random()
    if kind < 0.25:
        return linear_to_srgb(linear)
    if kind < 0.35:  # a raw converter: a gamma curve, then added contrast
        gamma = linear_to_srgb(linear) ** rng.uniform(0.85, 1.1)
        return gamma + rng.uniform(0, 0.6) * (gamma**2 * (3 - 2 * gamma) - gamma)
    # Naka and Rushton's curve has the nearly linear toe and the long shoulder of film and of camera JPEGs.
    powered, shoulder = linear ** rng.normal(1, 0.12), np.exp(rng.normal(np.log(0.28), 0.45))
    encoded = (1 + shoulder) * powered / (powered + shoulder)
    ripples = rng.uniform(-0.08, 0.08, 3) * (rng.random() < 0.4)
    return encoded + sum(size * np.sin(np.pi * k * encoded) / (np.pi * k) for k, size in enumerate(ripples, 2))


@cache
def _noise() -> np.ndarray:
    """Drawing normal numbers would take longer than all the rest of a shot."""
    return np.random.default_rng(0).standard_normal(_NOISE_POOL, np.float32)
