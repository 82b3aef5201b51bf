"""Which directions from a point end on something that a photo saw, and a plausible filling for the rest."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, max_pool2d, pad

from mono_hdr_gs.lighting.latlong import draw_latlong
from mono_hdr_gs.raster.interface import BLUR_PX2, NEAR, Frame, Pinhole
from mono_hdr_gs.raster.scenes import nearness_from
from mono_hdr_gs.raster.weights import draw_values, nearness_along
from mono_hdr_gs.scene.run import DEPTH_MAP_PX, Run
from panorama_hdr.photometry.luminance import REC709
from panorama_hdr.photometry.sphere import latlong_directions, row_solid_angles

MASKED = 2.0  # in a depth map: nearer than anything can be
DISTANT = 10.0  # scene units: as far as the sky
_NOWHERE = 1e4
_FILL_WIDTH = 64
_VIEWS_AT_ONCE = 6
_FAINT_ALPHA, _SOLID_ALPHA = 0.4, 0.8
_DEPTH_WIDTH, _FADE = 256, 3
_HIDDEN = 0.06  # in nearness; about a quarter further off than the surface that a photo shows, at depth 1
_SKY_WEIGHT = 100.0  # above the last thing seen there is more often sky than more of the same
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
    """Small lat-long maps [points, h, w] of the surface in each direction from some points."""

    seen: Tensor  # 1 where it lies in some training photo's frame and is not hidden in it
    framed: Tensor  # the same whatever hides it, fading out gently beyond the frames
    distant: Tensor  # 1 where it is as far as the sky


class Witnesses:
    """The training photos' frames and depth maps, which say what was seen."""

    def __init__(self, run: Run, device: torch.device) -> None:
        survey = run.survey
        views = survey.training_views
        views = views if run.depth_maps is None else tuple(views[index] for index in survey.depth_views)
        cameras = [survey.pinhole(view).resized(DEPTH_MAP_PX, DEPTH_MAP_PX) for view in views]
        projections = np.array([camera.intrinsics @ camera.world_to_camera[:3] for camera in cameras])
        maps = np.zeros((len(views), DEPTH_MAP_PX, DEPTH_MAP_PX)) if run.depth_maps is None else run.depth_maps
        # A border that counts as masked takes every point outside the frame.
        bordered = np.pad(maps, ((0, 0), (1, 1), (1, 1)), constant_values=MASKED).reshape(len(views), -1)
        self._projections = torch.tensor(projections, dtype=torch.float32, device=device)
        self._surfaces = torch.tensor(bordered, dtype=torch.float32, device=device)

    def outlook(self, origins: NDArray[np.float64], axes: NDArray[np.float64], distances: Tensor) -> Outlook:
        """From `origins` [points, 3] in the scene, whose surfaces lie at lat-long `distances` [points, h, w]."""
        directions = distances.new_tensor((latlong_directions(*distances.shape[1:]) @ axes).reshape(-1, 3).T)
        points = (distances.new_tensor(origins.T)[..., None] + directions[:, None] * distances.flatten(1)).flatten(1)
        points, unseen = pad(points, (0, 0, 0, 1), value=1.0), torch.arange(points.shape[1], device=points.device)
        seen, framed = torch.ones_like(points[0]), torch.zeros_like(points[0], dtype=torch.bool)
        for projections, maps in zip(
            self._projections.split(_VIEWS_AT_ONCE), self._surfaces.split(_VIEWS_AT_ONCE), strict=True
        ):
            x, y, depths = (projections.transpose(0, 1).flatten(0, 1) @ points).unflatten(0, (3, len(maps)))
            ahead, safe = (depths - NEAR).sign_().relu_(), depths.clamp_(min=NEAR)
            x, y = (side.div_(safe).add_(1).clamp_(0, DEPTH_MAP_PX + 1).floor_() for side in (x, y))
            surfaces = maps.gather(1, x.add_(y, alpha=DEPTH_MAP_PX + 2).mul_(ahead).long())
            framed[unseen] |= surfaces.amin(0) != MASKED
            still = (safe.add_(1).reciprocal_().sub_(surfaces).amax(0) <= -_HIDDEN).nonzero()[:, 0]
            points, unseen = points.index_select(1, still), unseen[still]
        seen[unseen] = 0
        reach = round(_FADE * distances.shape[2] / _DEPTH_WIDTH)
        faded = _around(_around(framed.view_as(distances).float(), reach, torch.amax), reach, torch.mean)
        return Outlook(seen.view_as(distances), faded, (distances > DISTANT).float())


def outlook(run: Run, origin: NDArray[np.float64], axes: NDArray[np.float64]) -> Outlook:
    planes = draw_latlong(outlook_from(run, origin), origin, axes, _DEPTH_WIDTH)
    return Witnesses(run, planes.device).outlook(origin[None], axes, surface_distances(planes[:1], planes[3:]))


def outlook_from(run: Run, origin: NDArray[np.float64]) -> Callable[[Pinhole], Frame]:
    """What draws the nearness in the faces of a panorama, blurred by the same angle at any size."""
    draw, blur_rad2 = nearness_from(run.scene, origin), BLUR_PX2 * (2 * np.pi / _DEPTH_WIDTH) ** 2
    return lambda camera: draw(replace(camera, blur_px2=blur_rad2 * camera.focal_px[0] ** 2))


def surface_distances(nearness: Tensor, alpha: Tensor) -> Tensor:
    """How far off what `draw_nearness` drew is. Where it drew nothing, that is further than the sky."""
    return torch.where(alpha > 0, alpha / nearness.clamp(min=1e-9) - 1, _NOWHERE)


def solidity(alpha: Tensor) -> Tensor:
    """From 0 where too little was drawn to be a surface, to 1."""
    return (alpha - _FAINT_ALPHA).mul_(1 / (_SOLID_ALPHA - _FAINT_ALPHA)).clamp_(0, 1)


def missing_share(alpha: Tensor, coverage: Tensor) -> Tensor:
    """How much of the filling a direction takes, given the `alpha` of what is kept there."""
    return torch.maximum((1 - alpha) * (1 - coverage), 1 - alpha / _SOLID_ALPHA)


def spread_light(planes: Tensor, coverage: Tensor, distant: Tensor) -> Tensor:
    """For every direction of small lat-longs [points, 3, h, w], a mean of the covered ones that favours the nearest.

    `planes` [points, 4, H, W] are radiance and alpha, and the other two are [points, H, W].
    """
    height, width = size = _FILL_WIDTH // 2, _FILL_WIDTH
    sums = adaptive_avg_pool2d(planes * coverage[:, None], size)
    colours = (sums[:, :3] / sums[:, 3:].clamp(min=1e-6)).flatten(2)
    weights = (sums[:, 3:].square() * sums.new_tensor(row_solid_angles(height, width))[:, None]).flatten(2)
    luminance = colours.new_tensor(REC709[None]) @ colours
    ceiling = luminance.where(weights > 0, torch.nan).nanquantile(_FILL_QUANTILE, 2, keepdim=True).nan_to_num()
    weighted = pad(colours * (ceiling / luminance.clamp(min=1e-9)).clamp(max=1), (0, 0, 0, 1), value=1.0) * weights
    sky = adaptive_avg_pool2d(distant[:, None], size).flatten(2)
    upwards, downwards = _closeness(planes.device).chunk(2, 1)
    totals = torch.cat([weighted * (1 + _SKY_WEIGHT * sky) @ upwards, weighted @ downwards], 2)
    return (totals[:, :3] / totals[:, 3:].clamp(min=1e-30)).unflatten(2, size)


@cache
def _closeness(device: torch.device) -> Tensor:
    directions = torch.tensor(latlong_directions(_FILL_WIDTH // 2, _FILL_WIDTH).reshape(-1, 3)).float().to(device)
    return (1.01 - directions @ directions.T).reciprocal_().pow_(3)


def _around(maps: Tensor, reach: int, combine: Callable[[Tensor, int], Tensor]) -> Tensor:
    """Combines the square of pixels within `reach` of each pixel of lat-longs [points, h, w]."""
    height, width = maps.shape[1:]
    maps = pad(pad(maps, (reach, reach), "circular"), (0, 0, reach, reach), "replicate")
    maps = combine(torch.stack([maps[:, top : top + height] for top in range(2 * reach + 1)]), 0)
    return combine(torch.stack([maps[..., left : left + width] for left in range(2 * reach + 1)]), 0)
