"""The first Gaussians: on the surfaces that stereo agrees on, at the model's points, and wherever a view is still bare."""

import math
import os
import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from mono_hdr_gs.capture.colmap import Capture
from mono_hdr_gs.capture.pixels import PhotoStore
from mono_hdr_gs.raster.harmonics import coefficient_count
from mono_hdr_gs.raster.interface import Gaussians
from mono_hdr_gs.training.stereo import DepthMap, StereoView, estimate_depths
from mono_hdr_gs.training.stereo_kernel import STRIDE
from panorama_hdr.camera.response import linear_to_srgb, srgb_to_linear

MAX_STEREO_VIEWS = 200
_OPACITY = float(os.environ.get("OP",0.3))
_GAP_CELL = 4  # depth pixels a side

Samples = NDArray[np.float64]  # [N, 7]: position, LDR colour, and the width of one depth pixel there
_POSITION, _COLOUR, _WIDTH = slice(0, 3), slice(3, 6), 6


def seed_gaussians(capture: Capture, photos: PhotoStore, level: int, count: int, sh_degree: int) -> Gaussians:
    """About `count` Gaussians, from the photos at store `level`."""
    total = len(photos.cameras)
    chosen = np.linspace(0, total - 1, min(total, MAX_STEREO_VIEWS)).round().astype(int)
    views = [_stereo_view(capture, photos, index, level) for index in chosen]
    maps = estimate_depths(views)
    dense = [_samples(view, depth) for view, depth in zip(views, maps, strict=True)]
    agreed = [samples[depth.agreements >= int(os.environ.get("AG",2))] for samples, depth in zip(dense, maps, strict=True)]
    sparse = [_model_samples(view, capture.points[capture.sightings[i]]) for view, i in zip(views, chosen, strict=True)]
    seeds = _thin(np.concatenate(agreed + sparse), count)
    n=len(seeds)
    for view, samples in zip(views, dense, strict=True):
        seeds = np.concatenate([seeds, _fill_gaps(view, samples, seeds)])
    print("seeds",n,len(seeds),"agreed",sum(map(len,agreed))/sum(m.depths.size for m in maps))
    if os.environ.get("DUMP"):
        cv2.imwrite(os.environ["DUMP"],np.hstack([np.vstack([v.picture[::2,::2,::-1],cv2.applyColorMap(np.clip(160/m.depths,0,255).astype(np.uint8),cv2.COLORMAP_TURBO),np.repeat((m.agreements>=2)[...,None],3,2).astype(np.uint8)*255]) for v,m in list(zip(views,maps))[::5]]))

    columns = torch.tensor(seeds.T, dtype=torch.float32).contiguous()
    return Gaussians(
        columns[_POSITION].clone(),
        torch.eye(4, 1).repeat(1, len(seeds)),
        (float(os.environ.get("SZ",0.5)) * columns[_WIDTH]).log().repeat(3, 1),
        torch.full((1, len(seeds)), math.log(_OPACITY / (1 - _OPACITY))),
        columns[_COLOUR].clamp(min=0.02),
        torch.zeros(3 * coefficient_count(sh_degree), len(seeds)),
    )


def _stereo_view(capture: Capture, photos: PhotoStore, index: int, level: int) -> StereoView:
    camera, gain = photos.cameras[index][level], capture.survey.gain(capture.survey.training_views[index])
    to_reference = 255 * linear_to_srgb(np.minimum(srgb_to_linear(np.arange(256) / 255) / gain, 1))
    picture = cv2.LUT(cv2.merge(list(photos.read(index, level)[:3])), np.rint(to_reference).astype(np.uint8))
    pixels, inside = camera.project(capture.points[capture.sightings[index]])
    near, typical = np.percentile(pixels[inside, 2], [10, 50]) if inside.sum() >= 20 else (0.5, 1.0)
    return StereoView(camera, np.asarray(picture, np.uint8), float(np.clip(0.5 * near, 0.05, 0.4)), float(typical))


def _samples(view: StereoView, depth: DepthMap) -> Samples:
    widths = depth.depths * STRIDE / view.camera.focal_px[0]
    return np.dstack([depth.points, view.picture[::STRIDE, ::STRIDE] / 255, widths])


def _model_samples(view: StereoView, points: NDArray[np.float64]) -> Samples:
    pixels, inside = view.camera.project(points)
    x, y, depth = pixels[inside].T
    colours = view.picture[y.astype(int), x.astype(int)] / 255
    return np.column_stack([points[inside], colours, depth * STRIDE / view.camera.focal_px[0]])


def _thin(samples: Samples, count: int) -> Samples:
    """Averages the samples in cubes, which grow with distance as pixels do, until about `count` are left."""
    spacing_px = 2.0
    for attempt in range(4 * bool(len(samples))):
        octaves = np.round(np.log2(samples[:, _WIDTH] / np.median(samples[::16, _WIDTH])))
        sizes = spacing_px * np.median(samples[::16, _WIDTH]) * 2**octaves
        cells = np.column_stack([np.floor(samples[:, _POSITION] / sizes[:, None]), octaves]).astype(np.int64)
        keys = (cells << [44, 26, 8, 0]).sum(1)
        ordered = np.sort(keys)
        excess = (1 + np.count_nonzero(np.diff(ordered))) / count
        if excess < 1.1 or attempt == 3:
            _, cube, members = np.unique(keys, return_inverse=True, return_counts=True)
            columns = (*samples[:, :_WIDTH].T, sizes)
            return np.column_stack([np.bincount(cube, column) / members for column in columns])
        spacing_px *= excess**0.5
    return samples


def _fill_gaps(view: StereoView, samples: Samples, seeds: Samples) -> Samples:
    """Coarse seeds, at the view's own unconfirmed depths, where no seed is in sight."""
    candidates = samples[_GAP_CELL // 2 :: _GAP_CELL, _GAP_CELL // 2 :: _GAP_CELL].copy()
    candidates[..., _WIDTH] *= _GAP_CELL
    pixels, inside = view.camera.project(seeds[:, _POSITION])
    x, y = (pixels[inside, :2] / (STRIDE * _GAP_CELL)).astype(int).T
    bare = np.ones(np.add(candidates.shape[:2], 2), bool)
    bare[y, x] = False
    return candidates[bare[:-2, :-2]]
