"""Points for poses that come without any. They tell stereo how far away to look."""

from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from mono_hdr_gs.capture.loading import Capture, with_points
from mono_hdr_gs.capture.survey import View
from mono_hdr_gs.posing.features import detect, match
from panorama_hdr.camera.bracket import code_histogram, code_ranks

_MAX_PHOTOS, _MAX_SIDE_PX, _PARTNERS = 200, 800, 4
_MAX_MISS_PX, _MIN_ANGLE_DEG = 1.0, 1.0
_MIN_POINTS = 30


def triangulated(capture: Capture) -> Capture:
    """The capture with points where features of neighbouring training photos meet, if enough do."""
    survey, photos = capture.survey, capture.survey.best_photos
    photos = photos[:: -(-len(photos) // _MAX_PHOTOS)]
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        features = list(pool.map(lambda view: _features(capture, view), photos))
    places = np.array([[*survey.to_scene(view.position), *2 * view.rotation[2]] for view in photos])
    nearest = np.linalg.norm(places[:, None] - places, axis=2).argsort(stable=True)[:, 1 : 1 + _PARTNERS].tolist()
    found, seen, total = [], {view.world_to_camera: list[int]() for view in photos}, 0
    for a, b in sorted({(min(a, b), max(a, b)) for a, partners in enumerate(nearest) for b in partners}):
        (vectors, rays, pixel), (other_vectors, other_rays, _) = features[a], features[b]
        first, second = match(vectors, other_vectors).T
        found.append(_meetings(photos[a].position, rays[first], photos[b].position, other_rays[second], pixel))
        for index in (a, b):
            seen[photos[index].world_to_camera] += range(total, total + len(found[-1]))
        total += len(found[-1])
    if total < _MIN_POINTS:
        return capture
    tracks = {view.name: np.array(seen.get(view.world_to_camera, ()), np.int64) for view in survey.training_photos}
    return with_points(capture, np.concatenate(found), tracks)


def _features(capture: Capture, view: View) -> tuple[torch.Tensor, NDArray[np.float64], float]:
    """Descriptors, their rays in the input frame, and the angle of a pixel."""
    pixels, shrink = capture.read(view), view.camera.excess_over(_MAX_SIDE_PX)
    size = max(1, round(view.camera.width / shrink)), max(1, round(view.camera.height / shrink))
    planes = pixels.codes(view.mid_grey_cd_m2), pixels.ignored
    codes, ignored = (np.asarray(cv2.resize(plane, size, interpolation=cv2.INTER_AREA), np.uint8) for plane in planes)
    equalised = np.rint(255 * code_ranks(code_histogram(codes))).astype(np.uint8)[codes]  # evens out exposures
    found, camera = detect(equalised, ignored, view.camera.is_spherical), view.camera.to_colmap()
    keypoints = found.keypoints * np.divide((camera.width, camera.height), size)
    rays = camera.cam_ray_from_img(keypoints).reshape(-1, 3) @ view.rotation
    focal_px = camera.width / (2 * np.pi) if view.camera.is_spherical else camera.mean_focal_length()
    return found.vectors(), rays, shrink / focal_px


def _meetings(start: NDArray, rays: NDArray, other_start: NDArray, other_rays: NDArray, pixel: float) -> NDArray:
    """The points [P, 3] where pairs of unit rays cross in front of both cameras."""
    baseline, cosines = other_start - start, (rays * other_rays).sum(1)
    squared_sines = np.maximum(1 - cosines**2, 1e-12)
    along = (rays @ baseline - cosines * (other_rays @ baseline)) / squared_sines
    other_along = cosines * along - other_rays @ baseline
    points = start + along[:, None] * rays
    misses = np.linalg.norm(points - other_start - other_along[:, None] * other_rays, axis=1)
    close = misses < _MAX_MISS_PX * pixel * np.minimum(along, other_along)
    return points[close & (squared_sines > np.sin(np.radians(_MIN_ANGLE_DEG)) ** 2)]
