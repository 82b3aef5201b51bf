"""Where stereo saw through the air. A Gaussian there is a floater: it fits a few photos and spoils new views."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mono_hdr_gs.compiled.kernels import beside
from mono_hdr_gs.raster.interface import NEAR, Pinhole

GRID = 128
MAX_VIEWS = 200
_CLEARLY_NEARER, _SAME_DEPTH = 0.8, 0.1
_UNCONFIRMED = 1e9  # so near that no point lies at it or before it


def stereo_views(total: int) -> NDArray[np.int64]:
    """Which of the training views get a depth map."""
    return np.linspace(0, total - 1, min(total, MAX_VIEWS)).round().astype(np.int64)


def to_grid(depths: NDArray[np.float64], agreed: NDArray[np.bool_]) -> Tensor:
    """A view's nearness, 1/depth, on [GRID, GRID] cells across its picture, and huge where unconfirmed."""
    nearness = np.where(agreed, 1 / depths, _UNCONFIRMED).astype(np.float32)
    return torch.from_numpy(cv2.resize(nearness, (GRID, GRID), interpolation=cv2.INTER_NEAREST_EXACT))


def confirmed(nearness: Tensor) -> Tensor:
    return nearness < _UNCONFIRMED / 2


def floating(means: Tensor, cameras: Sequence[Pinhole], nearness: Tensor) -> Tensor:
    """Whether more views see a surface well behind each point [3, N] than at it. Give every training camera."""
    votes = torch.zeros_like(means[0], dtype=torch.int32)
    for index, cells in zip(stereo_views(len(cameras)), nearness, strict=False):
        camera = cameras[index].resized(GRID, GRID)
        projection = beside(means, camera.intrinsics @ camera.world_to_camera[:3])
        x, y, depth = torch.addmm(projection[:, 3:], projection[:, :3], means)
        x, y = x / depth.clamp(min=NEAR), y / depth.clamp(min=NEAR)
        inside = (depth > NEAR) & (torch.minimum(x, y) >= 0) & (torch.maximum(x, y) < GRID)
        ratio = depth * cells.take(torch.where(inside, y.floor() * GRID + x.floor(), 0).long())
        votes += inside * ((ratio < _CLEARLY_NEARER).int() - ((ratio - 1).abs() < _SAME_DEPTH).int())
    return votes > 0
