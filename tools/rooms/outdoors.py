"""The sky, skyline and sun beyond the window."""

import numpy as np
from numpy.random import Generator

from panorama_hdr.photometry.luminance import EFFICACY, luminance_cd_m2
from tools.rooms.meshes import rotation
from tools.rooms.room import Sun
from tools.rooms.textures import colour, noise

SIZE = 768  # texels across 180 degrees


def landscape(rng: Generator, sky_cd_m2: float) -> np.ndarray:
    """Lat-long radiance of clouds, hills, buildings and trees, with a zenith of about `sky_cd_m2`."""
    shape = (SIZE, SIZE)
    elevation_deg = np.linspace(90, -90, SIZE)[:, None]
    haze = np.exp(-np.abs(elevation_deg) / 14)[..., None]
    blue = colour(0x86B4F0) * (1 - haze) + 0.7 * colour(0xD8E4F4) * haze
    cloud = np.clip(noise(rng, shape, (30, 10), 5) + rng.uniform(-0.6, 0.4), 0, 1)[..., None]
    view = blue * (1 - cloud) + 1.2 * cloud

    view[elevation_deg < 4 + 2 * noise(rng, (1, SIZE), (1, 9))] = 0.45 * colour(0x8BA3B8)
    for left in rng.integers(0, SIZE - 40, 22):
        top, width = SIZE // 2 - int(rng.integers(12, 60)), int(rng.integers(14, 36))
        rows, columns = np.indices((SIZE - top, width))
        windows = np.where((rows % 7 > 3) & (columns % 6 > 2), 0.35, 1)[..., None]
        view[top:, left : left + width] = windows * colour(0xD0BCA8) * rng.uniform(0.15, 0.5)
    for level_deg, green in ((-0.5, 0x3F6238), (-7, 0x58793A)):
        leaves = 0.7 * colour(green) * np.exp(0.4 * noise(rng, shape, (120, 120), 3))[..., None]
        below = elevation_deg < level_deg + 2 * noise(rng, (1, SIZE), (1, 30))
        view[below] = leaves[below]

    view *= sky_cd_m2 / luminance_cd_m2(view[: SIZE // 4]).mean()
    # The half behind the building cannot shine in, and leaving it black spends no samples on it.
    return np.pad(view, ((0, 0), (SIZE // 2, SIZE // 2), (0, 0)))


def sunshine(rng: Generator, sky_cd_m2: float) -> Sun:
    """A hazy sun, too high for its beam to reach the probes: panoramas cannot show a point source."""
    direction = rotation(rng.uniform(-35, 35), rng.uniform(38, 48)) @ np.array([0, 0, 1])
    return Sun(direction, np.array([1.1, 0.99, 0.8]) * sky_cd_m2 * rng.uniform(3, 7) / EFFICACY)
