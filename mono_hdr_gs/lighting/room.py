"""The shape of the room that the photos show: where there is air, and where its floor and walls are."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from mono_hdr_gs.lighting.coverage import DISTANT, solidity, surface_distances
from mono_hdr_gs.lighting.probes import panorama_axes
from mono_hdr_gs.raster.interface import Gaussians, Pinhole
from mono_hdr_gs.raster.scenes import draw_nearness
from mono_hdr_gs.recovery.cubes import Cubes
from mono_hdr_gs.scene.run import Run

Array = NDArray[np.float64]

_PICTURE_PX = 128  # along the longer side
_CUBE = 0.01  # scene units
_WALL_BAND = 0.6, 1.5  # in camera heights: above most furniture, and below most ceilings
_STRONG_FLOOR, _STRONG_WALL = 0.15, 0.2  # of the highest peak
_PROMINENCE = 1.25  # a wall holds this many times as much as what lies around it
_HEADINGS = np.radians(np.arange(-45, 45, 0.5))
_GLOSS = 0.13  # in camera heights
_FAINT = 0.1  # opacity
_STRAY = 0.02
_MIN_POINTS = 50


@dataclass(frozen=True)
class Room:
    """Everything is in scene units.

    Attributes:
        cameras: The training views, shrunk.
        distances: For each, how far off the surface in each pixel is; zero where there is none.
        surface: [N, 3] points spread evenly over the surfaces that they show.
        axes: [3, 3] rows: along one pair of walls, along the other, and up.
        floor: The floor's height along up, or None if the photos show none.
        bounds: [2, 2] the least and the greatest coordinates along the first two axes.
        walled: [2, 2] whether each of those is a wall, and not just where the photos' view thins out.
    """

    cameras: list[Pinhole]
    distances: list[NDArray[np.float32]]
    surface: Array
    axes: Array
    floor: float | None
    bounds: Array
    walled: NDArray[np.bool_]

    @property
    def camera_level(self) -> float:
        return float(np.median([camera.position @ self.axes[2] for camera in self.cameras]))

    def sightings(self, points: Array) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """For `points` [N, 3]: how many photos face a surface in their direction, and how many see past them to it."""
        framed, passed = np.zeros((2, len(points)), np.int64)
        for camera, distances in zip(self.cameras, self.distances, strict=True):
            pixels, inside = camera.project(points)
            surfaces = distances[pixels[inside, 1].astype(int), pixels[inside, 0].astype(int)]
            framed[inside] += surfaces > 0
            passed[inside] += surfaces > np.linalg.norm(points[inside] - camera.position, axis=1)
        return framed, passed

    def beyond_walls(self, points: Array) -> NDArray[np.bool_]:
        """Whether `points` [N, 3] are behind a wall or under the floor."""
        level, (least, greatest) = points @ self.axes[:2].T, self.bounds
        outside = (((level < least) & self.walled[0]) | ((level > greatest) & self.walled[1])).any(1)
        return outside if self.floor is None else outside | (points @ self.axes[2] < self.floor - 2 * _CUBE)


@torch.no_grad()
def find_room(run: Run) -> Room:
    survey = run.survey
    views = [survey.training_views[index] for index in survey.depth_views]
    cameras = [camera.shrunk(max(camera.width, camera.height) / _PICTURE_PX) for camera in map(survey.pinhole, views)]
    distances = [_draw_distances(run, camera) for camera in cameras]
    points = np.concatenate([_surface_points(*picture) for picture in zip(cameras, distances, strict=True)])
    surface = Cubes.around(points, _CUBE).mean(points)  # so that a surface counts by its area, however near it was

    right, up, back = panorama_axes(run)
    positions = np.array([camera.position for camera in cameras])
    heights, eye = surface @ up, float(np.median(positions @ up))
    floor = _floor(surface @ np.array([right, back, up]).T, positions @ up)
    if floor is not None and run.sources is not None:
        floor = _floor_by_centres(run.gaussians, up, floor, eye)
    band = np.ones(len(surface), bool)
    if floor is not None:
        band = (heights > floor + _WALL_BAND[0] * (eye - floor)) & (heights < floor + _WALL_BAND[1] * (eye - floor))
    axes = np.vstack([_along_walls(surface[band], np.array([right, -back])), up])

    bounds, walled = np.zeros((2, 2)), np.zeros((2, 2), bool)
    for (side, sign), axis in ((side, axis) for side in enumerate((-1, 1)) for axis in (0, 1)):
        outwards = sign * axes[axis]
        last_camera = float((positions @ outwards).max())
        wall = _outermost_peak(surface[band] @ outwards, last_camera, _STRONG_WALL, _PROMINENCE)
        thinning = np.quantile(surface @ outwards, 1 - _STRAY) if len(surface) else 0.0
        bounds[side, axis] = sign * (max(thinning, last_camera + _CUBE) if wall is None else wall)
        walled[side, axis] = wall is not None
    return Room(cameras, distances, surface, axes, floor, bounds, walled)


def _draw_distances(run: Run, camera: Pinhole) -> NDArray[np.float32]:
    frame = draw_nearness(run.scene, run.as_trained(camera))
    return (surface_distances(frame.image[0], frame.alpha) * (solidity(frame.alpha) > 0)).cpu().numpy()


def _surface_points(camera: Pinhole, distances: NDArray[np.float32]) -> Array:
    """The points [N, 3] of a picture, without the sky and those that hang between an edge and what is behind it."""
    steps = cv2.morphologyEx(distances, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    rows, columns = np.nonzero((distances > 0) & (distances < DISTANT) & (steps < 0.15 * distances))
    rays = np.column_stack([columns + 0.5, rows + 0.5, np.ones(len(rows))]) @ np.linalg.inv(camera.intrinsics).T
    rays *= (distances[rows, columns] / np.linalg.norm(rays, axis=1))[:, None]
    return camera.position + rays @ camera.world_to_camera[:3, :3]


def _floor(points: Array, camera_heights: Array) -> float | None:
    """The lowest height at which `points` [N, 3], whose last coordinate is up, crowd over a wide area."""
    depth = _outermost_peak(-points[:, 2], -float(camera_heights.min()), _STRONG_FLOOR, 0)
    if depth is None:
        return None
    slab = points[np.abs(points[:, 2] + depth) < 3 * _CUBE] * [1, 1, 0]
    area = len(Cubes.around(slab, 3 * _CUBE)) * (3 * _CUBE) ** 2
    return -depth if area > (np.median(camera_heights) + depth) ** 2 else None


def _floor_by_centres(gaussians: Gaussians, up: Array, drawn: float, eye: float) -> float:
    """A glossy floor is drawn too low, and one among many desks hardly at all; but its Gaussians lie on it."""
    heights, opacities = up @ gaussians.means.cpu().numpy(), gaussians.opacity_logits[0].sigmoid().cpu().numpy()
    depth = _outermost_peak(-heights[(opacities > _FAINT) & (heights > -DISTANT)], -eye, _STRONG_FLOOR, 0)
    drawn = drawn if depth is None else min(drawn, -depth)
    reach = _GLOSS * (eye - drawn)
    counts, edges = np.histogram(heights, 21, (drawn - reach, drawn + reach), weights=opacities)
    top = int(np.convolve(counts, [1, 2, 1], "same").argmax())
    return float(edges[top : top + 2].mean()) if counts.any() else drawn


def _profile(coordinates: Array) -> tuple[Array, float]:
    """How many of `coordinates` lie in each step of `_CUBE`, and where the first step starts."""
    start = float(coordinates.min())
    return np.bincount(((coordinates - start) / _CUBE).astype(int)).astype(np.float64), start


def _outermost_peak(coordinates: Array, beyond: float, strength: float, prominence: float) -> float | None:
    """The greatest coordinate past `beyond` at which points crowd as they do on a plane."""
    coordinates = coordinates[coordinates > beyond]
    if len(coordinates) < _MIN_POINTS:
        return None
    counts, start = _profile(coordinates)
    near, around = (
        cv2.GaussianBlur(counts[None], (0, 1), width, borderType=cv2.BORDER_CONSTANT)[0] for width in (1.5, 15)
    )
    tops = near == cv2.dilate(near[None], np.ones((1, 9), np.uint8))[0]
    peaks = np.flatnonzero(tops & (near >= strength * near.max()) & (near >= prominence * around))
    if not len(peaks):
        return None
    return float(np.median(coordinates[np.abs(coordinates - start - (peaks[-1] + 0.5) * _CUBE) < 3 * _CUBE]))


def _along_walls(points: Array, level_axes: Array) -> Array:
    """`level_axes` [2, 3], turned by at most 45° so that `points` line up along them as sharply as they can."""
    if len(points) < _MIN_POINTS:
        return level_axes
    sample = points[:: len(points) // 20_000 + 1]
    turned = [np.array([[np.cos(a), np.sin(a)], [-np.sin(a), np.cos(a)]]) @ level_axes for a in _HEADINGS]
    return max(turned, key=lambda axes: sum(np.square(_profile(sample @ axis)[0]).sum() for axis in axes))
