"""What each photo shows, cell by cell: where the surface is, how bright it was, and how much of it clipped."""

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from mono_hdr_gs.capture.pixels import ALL_CLIPPED, OUTSIDE, Planes
from mono_hdr_gs.capture.survey import pose_matrix
from mono_hdr_gs.raster.interface import Pinhole
from mono_hdr_gs.raster.weights import draw_values, nearness_along
from mono_hdr_gs.scene.run import Run
from panorama_hdr.photometry.luminance import REC709

_CELLS, _DRAWN_PIXELS = 10_000, 200_000  # in one photo
_MAX_DEPTH = 1e3  # scene units

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Sighting:
    """Radiance is in units of the reference clip level. Depths are along the camera's axis."""

    camera: Pinhole  # with one pixel for each cell
    clip_level: float  # on the axis
    peak: Array  # [h, w] the clip level under vignetting
    radiance: Array  # [h, w, 3] as photographed
    inside: NDArray[np.bool_]  # [h, w] false in the margin that undistortion leaves
    depths: Array  # [h, w]
    clipped: Array  # [h, w] the share of each cell
    glow_depths: Array  # [h, w] of the cell's brightest part, which for a small lamp is not the wall behind it
    glow: Array  # [h, w] the luminance that training gave to the clipped part

    @cached_property
    def rays(self) -> Array:
        """[h, w, 3] from the camera to depth 1, in the scene's frame."""
        (fx, fy), (cx, cy) = self.camera.focal_px, self.camera.centre_px
        y, x = np.indices(self.depths.shape) + 0.5
        return np.stack([(x - cx) / fx, (y - cy) / fy, np.ones_like(x)], -1) @ self.camera.world_to_camera[:3, :3]

    def in_units_of(self, length: float) -> "Sighting":
        pose = pose_matrix(self.camera.world_to_camera[:3, :3], self.camera.position / length)
        camera = replace(self.camera, world_to_camera=pose)
        return replace(self, camera=camera, depths=self.depths / length, glow_depths=self.glow_depths / length)

    def looks_at(self, points: Array, slack: float) -> tuple[NDArray[np.bool_], tuple[NDArray[np.int64], ...]]:
        """Which points [N, 3] are in view and at most `slack` times as deep as the surface, and their cells."""
        pixels, seen = self.camera.project(points)
        cells = np.where(seen, pixels[:, 1], 0).astype(np.int64), np.where(seen, pixels[:, 0], 0).astype(np.int64)
        return seen & (pixels[:, 2] < slack * self.depths[cells]), cells


def typical_depth(sightings: list[Sighting]) -> float:
    return float(np.median(np.concatenate([sighting.depths[::4, ::4].ravel() for sighting in sightings])))


def source_pixels(photo: Planes) -> NDArray[np.bool_]:
    """Where all three channels clip. While one does not, a colour cannot be far over the clip level."""
    return photo[3] == ALL_CLIPPED


@torch.no_grad()
def sight(run: Run, view: int, camera: Pinhole, photo: Planes) -> Sighting:
    """`view` counts the training views, and `camera` has the size of `photo`."""
    gaussians, gain = run.gaussians, run.gain(run.survey.training_views[view])
    cells, drawn = (_within(camera, pixels) for pixels in (_CELLS, _DRAWN_PIXELS))
    nearness = nearness_along(gaussians, camera)
    luminance = (gaussians.means.new_tensor(REC709) @ run.physical.l2h(gaussians.colours)).clamp(min=1e-3)
    brightest = float(luminance.max())
    shares = luminance / brightest
    frame = draw_values(gaussians, torch.stack([nearness, nearness * shares, shares]), drawn)
    near, glow_near, glow = frame.image.cpu().numpy()

    def averaged(plane: NDArray) -> Array:
        size = cells.width, cells.height
        return cv2.resize(plane.astype(np.float32, copy=False), size, interpolation=cv2.INTER_AREA).astype(np.float64)

    def depths(weighted_nearness: NDArray, weights: NDArray) -> Array:
        return np.clip(averaged(weights) / np.maximum(averaged(weighted_nearness), 1e-30) - 1, 1e-3, _MAX_DEPTH)

    linear = run.physical.linear_of_code
    mask = cv2.resize(source_pixels(photo).astype(np.float32), glow.shape[::-1], interpolation=cv2.INTER_AREA)
    clipped, favoured = averaged(source_pixels(photo)), mask + np.float32(1e-3)
    exposure = gain * run.physical.falloff(cells)[..., None]
    return Sighting(
        camera=cells,
        clip_level=float(1 / gain[1]),
        peak=1 / exposure[..., 1],
        radiance=np.stack([averaged(cv2.LUT(plane, linear)) for plane in photo[:3]], -1).clip(min=1e-4) / exposure,
        inside=averaged(photo[3] >= OUTSIDE) == 0,
        depths=depths(near, frame.alpha.cpu().numpy() + 1e-6),
        clipped=clipped,
        glow_depths=depths(glow_near * favoured, glow * favoured),
        glow=brightest * averaged(glow * mask) / np.maximum(averaged(mask), 1e-6),
    )


def _within(camera: Pinhole, pixels: int) -> Pinhole:
    return camera.shrunk(max(1.0, (camera.width * camera.height / pixels) ** 0.5))
