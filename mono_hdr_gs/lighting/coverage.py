"""Which directions from a point end on something that a photo saw, and a plausible filling for the rest."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import max_pool2d

from mono_hdr_gs.lighting.latlong import draw_latlong
from mono_hdr_gs.raster.weights import draw_values, nearness_along
from mono_hdr_gs.scene.run import DEPTH_MAP_PX, Run
from panorama_hdr.photometry.luminance import REC709
from panorama_hdr.photometry.sphere import latlong_directions, row_solid_angles

FILL_WIDTH = 64

_DEPTH_WIDTH = 256
_HIDDEN = 0.06  # in nearness; about a quarter further off than the surface that a photo shows, at depth 1
_FILL_QUANTILE = 0.9  # a sky is common enough to be spread, and a lamp is not


@torch.no_grad()
def draw_depth_maps(run: Run) -> NDArray[np.float32]:
    """The nearness [views, side, side] of the furthest surface around each cell of `run.survey.depth_views`."""
    maps = []
    for view in run.survey.depth_views:
        camera = run.survey.pinhole(run.survey.training_views[view]).resized(DEPTH_MAP_PX, DEPTH_MAP_PX)
        maps.append(draw_values(run.gaussians, nearness_along(run.gaussians, camera).repeat(3, 1), camera).image[0])
    return -max_pool2d(-torch.stack(maps), 3, 1, 1).cpu().numpy()


def seen_directions(run: Run, origin: NDArray[np.float64], axes: NDArray[np.float64]) -> Tensor:
    """A small lat-long map: 1 where the surface lies in some training photo's frame, and is not hidden in it."""
    means = run.gaussians.means
    nearness = (1 / (1 + (means - means.new_tensor(origin)[:, None]).square().sum(0).sqrt())).repeat(3, 1)
    planes = draw_latlong(lambda camera: draw_values(run.gaussians, nearness, camera), origin, axes, _DEPTH_WIDTH)
    distances = (planes[3] / planes[0].clamp(min=1e-9) - 1).cpu().numpy()
    points = origin + distances.reshape(-1, 1) * (latlong_directions(*distances.shape).reshape(-1, 3) @ axes)
    maps = {} if run.depth_maps is None else dict(zip(run.survey.depth_views, run.depth_maps, strict=True))
    unseen = np.arange(len(points))
    for index, view in enumerate(run.survey.training_views):
        if maps and index not in maps:
            continue
        pixels, shown = run.survey.pinhole(view).resized(DEPTH_MAP_PX, DEPTH_MAP_PX).project(points[unseen])
        if maps:
            x, y, depths = pixels[shown].T
            shown[shown] = 1 / (1 + depths) > maps[index][y.astype(int), x.astype(int)] - _HIDDEN
        unseen = unseen[~shown]
    seen = np.ones(len(points), np.float32)
    seen[unseen] = 0
    return means.new_tensor(seen).view(distances.shape)


def spread_light(radiance: Tensor, coverage: Tensor) -> Tensor:
    """For every direction of a small lat-long [3, H, W], a mean of the covered ones that favours the nearest."""
    height, width = coverage.shape
    weights = (coverage.square() * coverage.new_tensor(row_solid_angles(height, width))[:, None]).flatten()
    colours = radiance.flatten(1)
    luminance = colours.new_tensor(REC709) @ colours
    if not weights.any():
        return torch.zeros_like(radiance)
    ceiling = luminance[weights > 0].quantile(_FILL_QUANTILE)
    directions = colours.new_tensor(latlong_directions(height, width).reshape(-1, 3))
    closeness = (1.01 - directions @ directions.T).reciprocal_().pow_(3).mul_(weights[:, None])
    capped = colours * (ceiling / luminance.clamp(min=1e-9)).clamp(max=1)
    return (capped @ closeness / closeness.sum(0)).view_as(radiance)
