"""Coarse depth maps from the photos, for the walls and skies where structure from motion finds no points."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from mono_hdr_gs.raster.interface import Pinhole
from mono_hdr_gs.training.stereo_kernel import PLANES, STRIDE, add_mismatch, best_planes, pack_colours

_NEIGHBOURS, _MIN_AGREEMENTS = 8, 2
_MIN_LANDMARKS = 20
_FARTHEST_PLANE = 0.25  # stands in for plane 0, which is at infinity
_SHADING_REMOVED = 0.5  # forgives exposure drift, yet keeps the only cue that bare walls give


@dataclass(frozen=True)
class StereoView:
    camera: Pinhole
    picture: NDArray[np.uint8]  # [H, W, 3] at the reference exposure
    landmarks: NDArray[np.float64]  # [P, 3] pixel x, pixel y and depth of the model's points

    @cached_property
    def typical_depth(self) -> float:
        return float(np.median(self.landmarks[:, 2])) if len(self.landmarks) >= _MIN_LANDMARKS else 1.0

    @cached_property
    def nearest(self) -> float:
        """The depth of the last plane. The planes are evenly spaced in 1/depth."""
        near = np.percentile(self.landmarks[:, 2], 10) if len(self.landmarks) >= _MIN_LANDMARKS else 0.5
        return float(np.clip(near / 2, 0.05, 0.4))

    def unproject(self, x: NDArray, y: NDArray, depth: NDArray) -> NDArray[np.float64]:
        (fx, fy), (cx, cy) = self.camera.focal_px, self.camera.centre_px
        in_camera = np.stack([(x - cx) / fx * depth, (y - cy) / fy * depth, depth], -1)
        return in_camera @ self.camera.world_to_camera[:3, :3] + self.camera.position


@dataclass(frozen=True)
class DepthMap:
    """One sample for every `STRIDE` pixels of a view."""

    depths: NDArray[np.float64]  # [h, w]
    confirmed: NDArray[np.bool_]  # [h, w] where neighbouring views put a surface at the same place


def estimate_depths(views: list[StereoView]) -> list[DepthMap]:
    pictures = [_matching_picture(view.picture) for view in views]
    indices = range(len(views))
    neighbours = [_choose_neighbours(views, index) for index in indices]

    def sweep(index: int) -> NDArray[np.float64]:
        view, reference = views[index], pictures[index]
        planes = np.asarray(cv2.resize(_guess_planes(view), reference[::STRIDE, ::STRIDE].shape[::-1]), np.float32)
        sums, counts = np.zeros((2, *planes.shape, PLANES), np.float32)
        for other in neighbours[index]:
            add_mismatch(reference, pictures[other], _warp(view, views[other].camera), sums, counts)
        best_planes(sums, counts, planes)
        return view.nearest * (PLANES - 1) / np.maximum(cv2.medianBlur(planes, 5), _FARTHEST_PLANE, dtype=np.float64)

    def cross_check(index: int) -> DepthMap:
        y, x = np.indices(depths[index].shape) * STRIDE + 0.5
        points = views[index].unproject(x, y, depths[index])
        agreements = np.zeros(depths[index].size, np.int64)
        for other in neighbours[index]:
            pixels, inside = views[other].camera.project(points.reshape(-1, 3))
            x, y, expected = pixels[inside].T
            found = depths[other][(y / STRIDE).astype(int), (x / STRIDE).astype(int)]
            agreements[inside] += np.abs(1 / found - 1 / expected) < 1.5 / (views[other].nearest * (PLANES - 1))
        return DepthMap(depths[index], agreements.reshape(depths[index].shape) >= _MIN_AGREEMENTS)

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        depths = list(pool.map(sweep, indices))
        return list(pool.map(cross_check, indices))


def _guess_planes(view: StereoView) -> NDArray[np.float32]:
    """A coarse map of plane numbers, from robust local plane fits to the model's points. It settles ties."""
    x, y, depths = view.landmarks[:: 1 + len(view.landmarks) // 400].T
    if len(depths) < _MIN_LANDMARKS:
        return np.full((1, 1), (PLANES - 1) * view.nearest / view.typical_depth, np.float32)
    rows, columns = (np.indices((12, 12)).reshape(2, -1, 1) + 0.5) / 12
    dx, dy, nearness = x / view.camera.width - columns, y / view.camera.height - rows, view.nearest / depths
    terms, closeness = np.stack([np.ones_like(dx), dx, dy], 1), 1 / (dx * dx + dy * dy + 0.003) ** 2
    weights = closeness
    for _ in range(3):
        weighted = terms * (weights / weights.sum(1, keepdims=True))[:, None]
        fits = np.linalg.solve(weighted @ terms.mT + np.diag([0, 1e-4, 1e-4]), weighted @ nearness[:, None])
        weights = closeness / (1 + (((fits * terms).sum(1) - nearness) / 0.05) ** 2)
    return ((PLANES - 1) * fits[:, 0, 0].clip(0, 1)).reshape(12, 12).astype(np.float32)


def _matching_picture(picture: NDArray[np.uint8]) -> NDArray[np.float32]:
    sharp, soft = cv2.GaussianBlur(picture, (0, 0), 0.8), cv2.blur(picture, (15, 15))
    return pack_colours(cv2.addWeighted(sharp, 1, soft, -_SHADING_REMOVED, 128 * _SHADING_REMOVED))


def _warp(view: StereoView, other: Pinhole) -> NDArray[np.float32]:
    relative = other.intrinsics @ (other.world_to_camera @ np.linalg.inv(view.camera.world_to_camera))[:3]
    per_plane = relative[:, 3] / (view.nearest * (PLANES - 1))
    return np.column_stack([relative[:, :3] @ np.linalg.inv(view.camera.intrinsics), per_plane]).astype(np.float32)


def _choose_neighbours(views: list[StereoView], index: int) -> list[int]:
    """Greedily, the views that see the parts of this one least covered so far, from a useful angle."""
    view = views[index]
    y, x = (np.indices((6, 6)).reshape(2, -1) + 0.5) / 6
    probes = view.unproject(x * view.camera.width, y * view.camera.height, np.full(len(x), view.typical_depth))
    rays = probes - np.array([other.camera.position for other in views])[:, None]
    rays /= np.maximum(np.linalg.norm(rays, axis=2, keepdims=True), 1e-9)
    angles_deg = np.degrees(np.arccos(np.clip((rays * rays[index]).sum(2), -1, 1)))
    seen = np.array([other.camera.project(probes)[1] for other in views])
    worth = seen * np.minimum(angles_deg / 5, 1) / (1 + (angles_deg / 20) ** 2)
    covered, chosen = np.zeros(len(probes)), []
    for _ in range(_NEIGHBOURS):
        gains = (worth / (1 + covered)).sum(1)
        if gains.max() < 0.01:
            break
        chosen.append(int(gains.argmax()))
        covered += worth[chosen[-1]]
        worth[chosen[-1]] = 0
    return chosen
