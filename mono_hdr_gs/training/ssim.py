"""Structural similarity (Wang, Bovik, Sheikh and Simoncelli, 2004), for values in 0..1."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import conv2d

RADIUS, DEVIATION = 5, 1.5
MEAN_FLOOR, VARIANCE_FLOOR = 0.01**2, 0.03**2

_BELL = np.exp(-0.5 * (np.arange(-RADIUS, RADIUS + 1) / DEVIATION) ** 2)
WINDOW = tuple((_BELL / _BELL.sum()).tolist())


def ssim_map(x: Tensor, y: Tensor) -> Tensor:
    """SSIM at every pixel of two [C, H, W] images, which are taken as black beyond their edges."""
    maps = torch.cat([x, y, x * x + y * y, x * y])[None]
    count = maps.shape[1]
    window = x.new_tensor(WINDOW).expand(count, 1, 1, -1)
    maps = conv2d(maps, window, padding=(0, RADIUS), groups=count)
    maps = conv2d(maps, window.transpose(2, 3), padding=(RADIUS, 0), groups=count)
    mean_x, mean_y, squares, products = maps[0].chunk(4)
    mean_product, mean_squares = mean_x * mean_y, mean_x * mean_x + mean_y * mean_y
    brightness = (2 * mean_product + MEAN_FLOOR) / (mean_squares + MEAN_FLOOR)
    return brightness * (2 * (products - mean_product) + VARIANCE_FLOOR) / (squares - mean_squares + VARIANCE_FLOOR)
