"""True panoramas and illuminance at points in the room."""

from dataclasses import dataclass

import cv2
import numpy as np

from panorama_hdr.photometry.illuminance import illuminance_lux
from panorama_hdr.photometry.sphere import latlong_directions
from tools.rooms.tracer import Frame, Tracer
from tools.rooms.views import View

UP = (0.0, 1.0, 0.0)
CUBE_FACES = ((0, 0), (90, 0), (180, 0), (270, 0), (0, 90), (0, -90))  # yaw and pitch in degrees
SUBPIXELS = 4  # look-ups along each side of a panorama's pixel, so that small lamps keep their flux
SAME_SURFACE = 0.05  # relative difference in distance


@dataclass(frozen=True)
class Probe:
    """A lat-long panorama with +y up and −z at its centre."""

    position_m: np.ndarray
    radiance: np.ndarray  # (height, width, 3)
    points_m: np.ndarray  # (height, width, 3), what each pixel shows

    @property
    def lux(self) -> float:
        return illuminance_lux(self.radiance, UP)

    def share_lost_by_clipping(self, clip_radiance: float) -> float:
        return 1 - illuminance_lux(np.minimum(self.radiance, clip_radiance), UP) / self.lux

    def share_seen(self, frames: list[Frame]) -> float:
        return illuminance_lux(self.radiance * self.seen(frames)[..., None], UP) / self.lux

    def seen(self, frames: list[Frame]) -> np.ndarray:
        """Which pixels show something that one of `frames` shows too."""
        seen = np.zeros(self.radiance.shape[:2], bool)
        for frame in frames:
            pixels, inside = frame.view.project(self.points_m)
            x, y = pixels[inside].astype(int).T
            distance_m = np.linalg.norm(self.points_m[inside] - frame.view.position_m, axis=-1)
            seen[inside] |= np.abs(frame.distance_m[y, x] / distance_m - 1) < SAME_SURFACE
        return seen


def render_probe(tracer: Tracer, position_m: np.ndarray, height: int, samples: int, seed: int) -> Probe:
    """Mitsuba has no spherical camera, so the panorama is resampled from a cube's faces."""
    side = 3 * height // 4
    directions = latlong_directions(SUBPIXELS * height, 2 * SUBPIXELS * height)
    radiance, points_m = np.zeros(directions.shape, np.float32), np.zeros(directions.shape)
    for index, (yaw_deg, pitch_deg) in enumerate(CUBE_FACES):
        view = View(position_m, yaw_deg, pitch_deg, side, side, side / 2 - 1)  # a pixel of overlap leaves no seam
        frame = tracer.render(view, samples, len(CUBE_FACES) * seed + index)
        pixels, inside = view.project(position_m + directions)
        x, y = pixels[inside].astype(int).T
        radiance[inside] = frame.radiance[y, x]
        points_m[inside] = position_m + directions[inside] * frame.distance_m[y, x, None]
    averaged = cv2.resize(radiance, (2 * height, height), interpolation=cv2.INTER_AREA)
    return Probe(position_m, averaged, points_m[SUBPIXELS // 2 :: SUBPIXELS, SUBPIXELS // 2 :: SUBPIXELS].copy())
