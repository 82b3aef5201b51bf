"""Coarse depth maps from the photos, for the walls and skies where structure from motion finds no points."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from mono_hdr_gs.raster.interface import Pinhole
from mono_hdr_gs.training.stereo_kernel import PLANES, STRIDE, add_mismatch, best_planes, pack_colours
import os
PICTURE_PIXELS = 60_000
NEIGHBOURS = int(os.environ.get("NB",8))
_FARTHEST_PLANE = 0.25  # stands in for plane 0, which is at infinity
_SHADING_REMOVED = float(os.environ.get("SR",0.5))  # forgives exposure drift, yet keeps the only cue that bare walls give


@dataclass(frozen=True)
class StereoView:
    camera: Pinhole
    picture: NDArray[np.uint8]  # [H, W, 3] at the reference exposure
    nearest: float  # the depth of the last plane; the planes are evenly spaced in 1/depth
    typical_depth: float

    def unproject(self, x: NDArray, y: NDArray, depth: NDArray) -> NDArray[np.float64]:
        (fx, fy), (cx, cy) = self.camera.focal_px, self.camera.centre_px
        in_camera = np.stack([(x - cx) / fx * depth, (y - cy) / fy * depth, depth], -1)
        return in_camera @ self.camera.world_to_camera[:3, :3] + self.camera.position


@dataclass(frozen=True)
class DepthMap:
    """One sample for every `STRIDE` pixels of a view."""

    points: NDArray[np.float64]  # [h, w, 3]
    depths: NDArray[np.float64]  # [h, w]
    agreements: NDArray[np.int64]  # [h, w] how many neighbours put a surface at the same place


def estimate_depths(views: list[StereoView]) -> list[DepthMap]:
    pictures = [_matching_picture(view.picture) for view in views]
    indices = range(len(views))
    neighbours = [_choose_neighbours(views, index) for index in indices]

    def sweep(index: int) -> NDArray[np.float64]:
        view, reference = views[index], pictures[index]
        planes = np.empty(reference[::STRIDE, ::STRIDE].shape, np.float32)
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
        return DepthMap(points, depths[index], agreements.reshape(depths[index].shape))

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        depths = list(pool.map(sweep, indices))
        return list(pool.map(cross_check, indices))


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
    for _ in range(NEIGHBOURS):
        gains = (worth / (1 + covered)).sum(1)
        if gains.max() < 0.01:
            break
        chosen.append(int(gains.argmax()))
        covered += worth[chosen[-1]]
        worth[chosen[-1]] = 0
    return chosen
