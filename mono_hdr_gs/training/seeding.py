"""The first Gaussians: on surfaces that stereo confirms, at the model's points, and wherever a view is still bare."""

import math

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from mono_hdr_gs.capture.loading import Capture
from mono_hdr_gs.capture.pixels import OUTSIDE, PhotoStore
from mono_hdr_gs.capture.survey import Vector3
from mono_hdr_gs.raster.harmonics import coefficient_count
from mono_hdr_gs.raster.interface import Gaussians
from mono_hdr_gs.training.free_space import floating, stereo_views, to_grid
from mono_hdr_gs.training.levels import STEREO_LEVEL
from mono_hdr_gs.training.recipe import Recipe
from mono_hdr_gs.training.sky import sky_mask
from mono_hdr_gs.training.state import TrainingState
from mono_hdr_gs.training.stereo import DepthMap, StereoView, estimate_depths
from mono_hdr_gs.training.stereo_kernel import STRIDE
from panorama_hdr.camera.response import linear_to_srgb, srgb_to_linear
from panorama_hdr.errors import InputError

_OPACITY = 0.3
_SKY_DEPTH = 200.0  # scene units
_GAP_CELL = 4  # depth pixels a side
_THINNING_TRIES = 4

Samples = NDArray[np.float64]  # [N, 7]: position, LDR colour, and the width that the sample stands for
_POSITION, _COLOUR, _WIDTH = slice(0, 3), slice(3, 6), 6


def seed_state(capture: Capture, photos: PhotoStore, recipe: Recipe, device: torch.device) -> TrainingState:
    chosen, cameras = stereo_views(len(photos.cameras)), [levels[STEREO_LEVEL] for levels in photos.cameras]
    survey = capture.survey
    best_shots = {view: group[0] for group in survey.shared_poses for view in group}
    distinct, places = np.unique([best_shots[view] for view in chosen], return_inverse=True)
    views = [_stereo_view(capture, photos, index) for index in distinct]
    maps = [
        _with_sky(depth, view, survey.up, survey.training_views[index].mid_grey_cd_m2)
        for depth, view, index in zip(estimate_depths(views), views, distinct, strict=True)
    ]
    shown = [photos.read(index, STEREO_LEVEL)[3] < OUTSIDE for index in distinct]
    maps = [DepthMap(d.depths, d.confirmed & mask[::STRIDE, ::STRIDE]) for d, mask in zip(maps, shown, strict=True)]
    nearness = torch.stack([to_grid(depth.depths, depth.confirmed) for depth in maps])[places]

    def grounded(samples: Samples) -> Samples:
        return samples[~floating(torch.tensor(samples[:, _POSITION].T).float(), cameras, nearness).numpy()]

    confirmed = [_stereo_samples(view, depth)[depth.confirmed] for view, depth in zip(views, maps, strict=True)]
    count = round(recipe.gaussians * recipe.seed_share)
    seeds = grounded(_thin(np.concatenate(confirmed + list(map(_model_samples, views))), count))
    for view, depth, mask in zip(views, maps, shown, strict=True):
        seeds = np.concatenate([seeds, _fill_gaps(view, _stereo_samples(view, depth), mask[::STRIDE, ::STRIDE], seeds)])
    if not len(seeds := grounded(seeds)):
        raise InputError(f"{capture.photo_folder}: nothing is left to train on; in a mask, black means ignore")
    if len(seeds) > recipe.gaussians:
        seeds = seeds[np.linspace(0, len(seeds) - 1, recipe.gaussians).astype(int)]

    columns = torch.tensor(seeds.T, dtype=torch.float32).contiguous()
    gaussians = Gaussians(
        columns[_POSITION].clone(),
        torch.eye(4, 1).repeat(1, len(seeds)),
        (columns[_WIDTH] / 2).log().repeat(3, 1),
        torch.full((1, len(seeds)), math.log(_OPACITY / (1 - _OPACITY))),
        columns[_COLOUR].clamp(min=0.02),  # below zero a colour has no gradient
        torch.zeros(3 * coefficient_count(recipe.sh_degree), len(seeds)),
    )
    gaussians, nearness = gaussians.map(lambda tensor: tensor.to(device)), nearness.to(device)
    return TrainingState.start(gaussians, len(cameras), nearness, len(survey.training_photos))


def _with_sky(depth: DepthMap, view: StereoView, up: Vector3, mid_grey_cd_m2: float | None) -> DepthMap:
    y, x = np.indices(view.picture.shape[:2]) + 0.5
    rises = (view.unproject(x, y, np.ones_like(x)) - view.camera.position) @ up
    sky = sky_mask(view.picture, rises, view.landmarks, mid_grey_cd_m2)[::STRIDE, ::STRIDE]
    return DepthMap(np.where(sky, _SKY_DEPTH, depth.depths), depth.confirmed | sky)


def _stereo_view(capture: Capture, photos: PhotoStore, index: int) -> StereoView:
    camera = photos.cameras[index][STEREO_LEVEL]
    gain = capture.survey.exif_gain(capture.survey.training_views[index]) or 1.0
    to_reference = 255 * linear_to_srgb(np.minimum(srgb_to_linear(np.arange(256) / 255) / gain, 1))
    *colours, flags = photos.read(index, STEREO_LEVEL)
    picture = cv2.LUT(cv2.merge(colours), np.rint(to_reference).astype(np.uint8))
    pixels, inside = camera.project(capture.points[capture.sightings[index]])
    inside[inside] = flags[pixels[inside, 1].astype(int), pixels[inside, 0].astype(int)] < OUTSIDE
    return StereoView(camera, np.asarray(picture, np.uint8), pixels[inside])


def _stereo_samples(view: StereoView, depth: DepthMap) -> Samples:
    y, x = np.indices(depth.depths.shape) * STRIDE + 0.5
    return _samples(view, x, y, depth.depths)


def _model_samples(view: StereoView) -> Samples:
    return _samples(view, *view.landmarks.T)


def _samples(view: StereoView, x: NDArray, y: NDArray, depth: NDArray) -> Samples:
    colours, widths = view.picture[y.astype(int), x.astype(int)] / 255, depth * STRIDE / view.camera.focal_px[0]
    return np.concatenate([view.unproject(x, y, depth), colours, widths[..., None]], -1)


def _thin(samples: Samples, count: int) -> Samples:
    """Averages the samples in cubes, which grow with distance as pixels do, until about `count` are left."""
    if not len(samples):
        return samples
    typical = np.median(samples[::16, _WIDTH])
    octaves = np.round(np.log2(samples[:, _WIDTH] / typical))
    sizes = 2 * typical * 2**octaves
    for tries_left in reversed(range(_THINNING_TRIES)):
        keys = octaves.astype(np.int64)
        for axis, shift in enumerate((44, 26, 8)):
            keys += np.floor(samples[:, axis] / sizes).astype(np.int64) << shift
        excess = (1 + np.count_nonzero(np.diff(np.sort(keys)))) / count
        if excess < 1.1 or not tries_left:
            break
        sizes *= excess**0.5  # the samples lie on surfaces
    _, cube, members = np.unique(keys, return_inverse=True, return_counts=True)
    return np.column_stack([np.bincount(cube, column) / members for column in (*samples[:, :_WIDTH].T, sizes)])


def _fill_gaps(view: StereoView, samples: Samples, shown: NDArray[np.bool_], seeds: Samples) -> Samples:
    """Coarse seeds, at the view's own unconfirmed depths, where no seed is in sight."""
    candidates = samples[_GAP_CELL // 2 :: _GAP_CELL, _GAP_CELL // 2 :: _GAP_CELL].copy()
    candidates[..., _WIDTH] *= _GAP_CELL
    pixels, inside = view.camera.project(seeds[:, _POSITION])
    x, y = (pixels[inside, :2] / (STRIDE * _GAP_CELL)).astype(int).T
    bare = np.ones(np.add(candidates.shape[:2], 2), bool)
    bare[y, x] = False
    return candidates[bare[:-2, :-2] & shown[_GAP_CELL // 2 :: _GAP_CELL, _GAP_CELL // 2 :: _GAP_CELL]]
