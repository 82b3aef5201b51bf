"""Skies from a one-layer atmosphere, so that the sky's colour and aureole fit the strength of the sun."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from numpy.random import Generator

from panorama_hdr.photometry.illuminance import cosine_weights
from panorama_hdr.photometry.sphere import latlong_directions
from tools.panoramas.stage import log_uniform, tinted
from tools.rooms.meshes import rotation
from tools.rooms.textures import noise

HEIGHT = 256
RAYLEIGH_DEPTH = np.array([0.052, 0.105, 0.235], np.float32)  # at about 640, 540 and 445 nm
AEROSOL_COLOUR = np.array([0.88, 1.0, 1.2], np.float32)  # an Ångström exponent near 1


@dataclass(frozen=True)
class Daylight:
    surroundings: np.ndarray  # lat-long radiance without the sun, scaled so that level ground receives 1 in all
    towards_sun: np.ndarray
    sunlight: np.ndarray


def daylight(rng: Generator, ground_albedo: np.ndarray) -> Daylight:
    """Any weather at any height of the sun, above a skyline of hills or woods."""
    elevation_deg = rng.uniform(-2, 10) if rng.random() < 0.3 else rng.uniform(8, 75)
    towards_sun = rotation(rng.uniform(0, 360), -elevation_deg)[:, 2].astype(np.float32)
    sky, sunlight = _clear_sky(rng, towards_sun)
    if rng.random() < 0.65:
        sky, sunlight = _clouded(rng, sky, towards_sun, sunlight)
    irradiance = np.tensordot(_upward_weights(), sky, 2) + sunlight * max(towards_sun[1], 0)

    shape = (HEIGHT, 2 * HEIGHT)
    relief = log_uniform(rng, 0.5, 8)
    skyline_deg = relief * (1 + 0.5 * noise(rng, (1, shape[1]), (1, int(rng.integers(4, 30))), 4))
    land = np.linspace(90, -90, HEIGHT)[:, None] < np.maximum(skyline_deg, 0.2)
    mottle = np.exp(0.4 * noise(rng, shape, (40, 40), 3))[..., None]
    far = ground_albedo * rng.uniform(0.3, 1) * mottle * irradiance / np.pi + rng.uniform(0, 0.15) * sky[-8].mean(
        axis=0
    )
    surroundings = np.where(land[..., None], far, np.concatenate([sky, sky[::-1]]))
    hidden = elevation_deg < skyline_deg.mean()
    scale = irradiance.mean() * (irradiance / irradiance.mean()) ** rng.uniform(0, 0.6)  # partial white balance
    return Daylight((surroundings / scale).astype(np.float32), towards_sun, sunlight / scale * (not hidden))


@cache
def _directions() -> np.ndarray:
    return latlong_directions(HEIGHT, 2 * HEIGHT)[: HEIGHT // 2].astype(np.float32)


@cache
def _upward_weights() -> np.ndarray:
    return cosine_weights(HEIGHT, 2 * HEIGHT, (0, 1, 0))[: HEIGHT // 2].astype(np.float32)


def _air_mass(height: np.ndarray) -> np.ndarray:
    """Rozenberg's formula, from the sine of the elevation."""
    return 1 / (np.maximum(height, 0) + 0.025 * np.exp(-11 * np.maximum(height, -0.02)))


def _phase(cosine: np.ndarray, asymmetry: float) -> np.ndarray:
    """Henyey and Greenstein's phase function [..., 1]."""
    spread = 1 + asymmetry**2 - 2 * asymmetry * cosine
    return ((1 - asymmetry**2) / (4 * np.pi) / (spread * np.sqrt(spread)))[..., None]


def _clear_sky(rng: Generator, towards_sun: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The upper hemisphere and the direct sun, for a unit of light above the atmosphere."""
    air, aerosol = RAYLEIGH_DEPTH * rng.uniform(0.8, 1.05), AEROSOL_COLOUR * log_uniform(rng, 0.015, 0.3)
    cosine = _directions() @ towards_sun
    coarse = rng.uniform(0.05, 0.3)
    haze = (1 - coarse) * _phase(cosine, rng.uniform(0.62, 0.8)) + coarse * _phase(cosine, rng.uniform(0.9, 0.96))
    depth, sun_mass, view_mass = air + aerosol, _air_mass(towards_sun[1]), _air_mass(_directions()[:, :1, 1:2])
    # Light scatters at every height, where it has crossed only part of the air. Thin air aloft keeps dusk bright.
    heights = np.linspace(0.04, 0.96, 12, dtype=np.float32)[:, None, None, None]
    reaching = np.exp(-depth * (0.7 * heights**1.5 * sun_mass + (1 - heights) * view_mass)).mean(axis=0) * view_mass
    once = air * (3 / (16 * np.pi) * (1 + cosine**2))[..., None] + 0.9 * aerosol * haze
    again = rng.uniform(1.2, 2.4) * (air + 0.3 * aerosol) * (air + 0.5 * aerosol) / (4 * np.pi)
    return reaching * (once + again), np.exp(-depth * sun_mass)


def _clouded(
    rng: Generator, sky: np.ndarray, towards_sun: np.ndarray, sunlight: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A flat layer of cloud, from a few wisps to overcast. Thin cloud passes the sun; thick cloud spreads it."""
    cells = int(rng.integers(5, 20))
    field = noise(rng, (384, 384), (cells, cells), 5).astype(np.float32)
    cover = rng.uniform(-1.5, 1) if rng.random() < 0.65 else rng.uniform(2, 5)
    density = log_uniform(rng, 0.7, 8)

    def thickness(directions: np.ndarray) -> np.ndarray:
        x, z = (192 + 28 * directions[..., axis] / (directions[..., 1] + 0.15) for axis in (0, 2))
        return density * np.maximum(cv2.remap(field, x, z, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT) + cover, 0)

    depth, directions = thickness(_directions())[..., None], _directions()
    above = np.tensordot(_upward_weights(), sky, 2) + np.sqrt(sunlight * sunlight.mean()) * max(towards_sun[1], 0.08)
    upright = directions[..., 1:2]
    gradation = 0.8 * (1 + 1.2 * upright) if cover > 1 else 1.5 - 0.7 * upright
    diffuse = tinted(rng, 1, -0.05, 0.02) * above / np.pi * gradation * rng.uniform(0.5, 1) / (1 + 0.12 * depth)
    forward = sunlight * _phase(directions @ towards_sun, 0.85) * depth * np.exp(-0.6 * depth)
    clear = np.exp(-0.6 * depth)
    passed = np.exp(-thickness(np.abs(towards_sun[None, None]) * np.sign(towards_sun) ** np.array([1, 2, 1], "f4")))
    return sky * clear + diffuse * (1 - clear) + 0.7 * forward, sunlight * passed[0]
