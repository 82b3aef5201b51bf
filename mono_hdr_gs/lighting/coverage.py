"""Which directions from a point end on something that a photo saw, and a plausible filling for the rest."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, avg_pool2d, max_pool2d, pad

from mono_hdr_gs.lighting.latlong import draw_latlong
from mono_hdr_gs.raster.scenes import draw_nearness
from mono_hdr_gs.raster.weights import draw_values, nearness_along
from mono_hdr_gs.scene.run import DEPTH_MAP_PX, Run
from panorama_hdr.photometry.luminance import REC709
from panorama_hdr.photometry.sphere import latlong_directions, row_solid_angles

MASKED = 2.0  # in a depth map: nearer than anything can be
_FILL_WIDTH = 64
_DEPTH_WIDTH, _FADE = 256, 3
_HIDDEN = 0.06  # in nearness; about a quarter further off than the surface that a photo shows, at depth 1
_DISTANT, _SKY_WEIGHT = 10.0, 100.0  # above the last thing seen there is more often sky than more of the same
_FILL_QUANTILE = 0.9  # a sky is common enough to be spread, and a lamp is not


@torch.no_grad()
def draw_depth_maps(run: Run) -> NDArray[np.float32]:
    """The nearness [views, side, side] of the furthest surface around each cell of `run.survey.depth_views`."""
    maps = []
    for view in run.survey.depth_views:
        camera = run.survey.pinhole(run.survey.training_views[view]).resized(DEPTH_MAP_PX, DEPTH_MAP_PX)
        maps.append(draw_values(run.gaussians, nearness_along(run.gaussians, camera).repeat(3, 1), camera).image[0])
    return -max_pool2d(-torch.stack(maps), 3, 1, 1).cpu().numpy()


@dataclass(frozen=True)
class Outlook:
    """Small lat-long maps of the surface in each direction from a point."""

    seen: Tensor  # 1 where it lies in some training photo's frame and is not hidden in it
    framed: Tensor  # the same whatever hides it, fading out gently beyond the frames
    distant: Tensor  # 1 where it is as far as the sky


def outlook(run: Run, origin: NDArray[np.float64], axes: NDArray[np.float64]) -> Outlook:
    planes = draw_latlong(lambda camera: draw_nearness(run.scene, camera), origin, axes, _DEPTH_WIDTH)
    distances = (planes[3] / planes[0].clamp(min=1e-9) - 1).cpu().numpy()
    points = origin + distances.reshape(-1, 1) * (latlong_directions(*distances.shape).reshape(-1, 3) @ axes)
    maps = {} if run.depth_maps is None else dict(zip(run.survey.depth_views, run.depth_maps, strict=True))
    unseen = np.arange(len(points))
    seen, framed = np.ones(len(points), np.float32), np.zeros(len(points), np.float32)
    for index, view in enumerate(run.survey.training_views):
        if maps and index not in maps:
            continue
        pixels, shown = run.survey.pinhole(view).resized(DEPTH_MAP_PX, DEPTH_MAP_PX).project(points[unseen])
        x, y, depths = pixels[shown].T
        surfaces = maps[index][y.astype(int), x.astype(int)] if maps else np.zeros(len(x))
        framed[unseen[shown][surfaces != MASKED]] = 1
        shown[shown] = 1 / (1 + depths) > surfaces - _HIDDEN
        unseen = unseen[~shown]
    seen[unseen] = 0
    widened = max_pool2d(_wrapped(planes.new_tensor(framed).view(1, *distances.shape)), 2 * _FADE + 1, 1)
    faded = avg_pool2d(_wrapped(widened), 2 * _FADE + 1, 1)[0]
    return Outlook(planes.new_tensor(seen).view(distances.shape), faded, planes.new_tensor(distances > _DISTANT))


def _wrapped(planes: Tensor) -> Tensor:
    return pad(pad(planes, (_FADE, _FADE), "circular"), (0, 0, _FADE, _FADE), "replicate")


def spread_light(planes: Tensor, coverage: Tensor, distant: Tensor) -> Tensor:
    """For every direction of a small lat-long [3, h, w], a mean of the covered ones that favours the nearest.

    `planes` [4, H, W] are radiance and alpha.
    """
    height, width = size = _FILL_WIDTH // 2, _FILL_WIDTH
    sums = adaptive_avg_pool2d(planes * coverage, size)
    radiance, sky = sums[:3] / sums[3].clamp(min=1e-6), adaptive_avg_pool2d(distant[None], size)[0]
    weights = sums[3].square() * sums.new_tensor(row_solid_angles(height, width))[:, None]
    weights = (weights * (1 + _SKY_WEIGHT * sky)).flatten()
    colours = radiance.flatten(1)
    luminance = colours.new_tensor(REC709) @ colours
    if not weights.any():
        return torch.zeros_like(radiance)
    ceiling = luminance[weights > 0].quantile(_FILL_QUANTILE)
    directions = colours.new_tensor(latlong_directions(height, width).reshape(-1, 3))
    closeness = (1.01 - directions @ directions.T).reciprocal_().pow_(3).mul_(weights[:, None])
    closeness *= torch.where(directions[:, 1] > 0, 1, 1 / (1 + _SKY_WEIGHT * sky.view(-1, 1)))
    capped = colours * (ceiling / luminance.clamp(min=1e-9)).clamp(max=1)
    return (capped @ closeness / closeness.sum(0)).view_as(radiance)
