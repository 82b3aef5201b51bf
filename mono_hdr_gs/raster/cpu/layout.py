"""The arrays that pass between the CPU kernels."""

import math
from typing import NamedTuple

import numpy as np

from mono_hdr_gs.compiled.kernels import Floats
from mono_hdr_gs.raster.interface import FRUSTUM_MARGIN, Pinhole

TILE = 32  # pixels a side: 8 × 8 blocks, one bit each in a 64-bit mask
BLOCK = 4  # pixels a side: one vector

# A projected Gaussian, a "splat", is one cache line. At an offset d from its centre,
# log2(alpha) = LOG_OPACITY − |U·d|², with U = [[U_XX, U_XY], [0, U_YY]] the Cholesky factor of its scaled conic.
X, Y, U_XX, U_XY, U_YY, LOG_OPACITY, RED, GREEN, BLUE = range(9)
SLOPE = 9  # three more: each channel's derivative by the LDR colour
LDR = 12  # three more: the LDR colour
CONIC_SCALE = math.sqrt(0.5 * math.log2(math.e))

# A splat's sums over pixels in the backward pass, with s = ∂loss/∂ln(alpha) and (a, b) = U·d.
SUM_S, SUM_A, SUM_B, SUM_AA, SUM_AB, SUM_BB, SUM_WEIGHT, SUM_PULL_X, SUM_PULL_Y = range(9)
SUM_COLOUR = 9  # three more


class Columns(NamedTuple):
    """`Gaussians`, or their gradients, as arrays."""

    means: Floats
    rotations: Floats
    log_scales: Floats
    opacity_logits: Floats
    colours: Floats
    harmonics: Floats


class Lens(NamedTuple):
    """A `Pinhole` as kernels read it."""

    to_camera: Floats  # [3, 3] rotations
    to_world: Floats
    position: Floats
    focal: Floats
    centre: Floats
    slope_limits: Floats  # [2, 2] the lowest, then the highest, x/z and y/z that shape a splat
    width: int
    height: int
    blur: float
    sorts_by_depth: bool


def lens_of(camera: Pinhole) -> Lens:
    size = np.array([camera.width, camera.height])
    limits = (np.outer([-FRUSTUM_MARGIN, 1 + FRUSTUM_MARGIN], size) - camera.centre_px) / camera.focal_px
    rotation = camera.world_to_camera[:3, :3]
    parts = (rotation, rotation.T, camera.position, camera.focal_px, camera.centre_px, limits)
    arrays = (np.array(part, np.float32, order="C") for part in parts)
    return Lens._make([*arrays, *size.tolist(), float(camera.blur_px2), bool(camera.sorts_by_depth)])
