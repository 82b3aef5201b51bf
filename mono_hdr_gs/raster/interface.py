"""What both rasterisers take and give, and the constants that make them agree."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import reduce
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mono_hdr_gs.compiled.curves import apply_curve
from mono_hdr_gs.raster.harmonics import directional_basis

# These four are gsplat's, which the CPU kernels follow.
MIN_ALPHA = 1 / 255
MAX_ALPHA = 0.999
MIN_TRANSMITTANCE = 1e-4
FRUSTUM_MARGIN = 0.15  # of the image's size; a splat further out is shaped as if it were here

NEAR = 0.02  # in scene units, where what the photos show is typically 1 away
BLUR_PX2 = 0.3
MAX_TILE_ENTRIES = 2**31 - 1  # both back ends index them in 32 bits


@dataclass(frozen=True)
class Pinhole:
    """A camera with x right, y down and z forward. Pixel centres are at half-integers, as in COLMAP."""

    world_to_camera: NDArray[np.float64]  # [4, 4]
    focal_px: tuple[float, float]
    centre_px: tuple[float, float]
    width: int
    height: int
    blur_px2: float = BLUR_PX2  # variance added to every projected splat
    sorts_by_depth: bool = False  # as most viewers do; sorting by distance is the same for any heading

    @property
    def position(self) -> NDArray[np.float64]:
        return -self.world_to_camera[:3, :3].T @ self.world_to_camera[:3, 3]

    @property
    def intrinsics(self) -> NDArray[np.float64]:
        (fx, fy), (cx, cy) = self.focal_px, self.centre_px
        return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])

    def resized(self, width: int, height: int) -> Self:
        """The same field of view on another pixel grid."""
        x, y = width / self.width, height / self.height
        (fx, fy), (cx, cy) = self.focal_px, self.centre_px
        return replace(self, focal_px=(fx * x, fy * y), centre_px=(cx * x, cy * y), width=width, height=height)

    def shrunk(self, factor: float) -> Self:
        return self.resized(max(1, round(self.width / factor)), max(1, round(self.height / factor)))

    def squared_slopes(self) -> NDArray[np.float32]:
        """(x/z)² of each column, then (y/z)² of each row."""
        sides = zip((self.width, self.height), self.centre_px, self.focal_px, strict=True)
        slopes = [(np.arange(size) + 0.5 - centre) / focal for size, centre, focal in sides]
        return np.square(np.concatenate(slopes), dtype=np.float32)

    def project(self, points: NDArray[np.floating]) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """Points [N, 3] as [N, 3] of pixel x, pixel y and depth, and whether each is in the picture."""
        x, y, depth = self.intrinsics @ (self.world_to_camera[:3, :3] @ points.T + self.world_to_camera[:3, 3:])
        x, y = x / np.maximum(depth, NEAR), y / np.maximum(depth, NEAR)
        inside = (depth > NEAR) & (x >= 0) & (x < self.width) & (y >= 0) & (y < self.height)
        return np.stack([x, y, depth], axis=1), inside


@dataclass(frozen=True)
class Gaussians:
    """N Gaussians as float32 tensors, one column each, so that kernels read 16 neighbours in one load."""

    means: Tensor  # [3, N]
    rotations: Tensor  # [4, N] quaternions wxyz, of any length
    log_scales: Tensor  # [3, N]
    opacity_logits: Tensor  # [1, N]
    colours: Tensor  # [3, N] LDR colour averaged over directions; the part above 1 is overflow
    harmonics: Tensor  # [3·K, N] view-dependent colour, coefficient-major; K is 0, 3, 8 or 15

    def __len__(self) -> int:
        return self.means.shape[1]

    @property
    def device(self) -> torch.device:
        return self.means.device

    def colours_seen_from(self, position: NDArray[np.float64]) -> Tensor:
        """LDR colours [3, N], with the harmonics applied."""
        offsets = self.means.detach() - self.means.new_tensor(position)[:, None]
        directions = offsets * (offsets.square().sum(0) + 1e-24).rsqrt()
        terms = zip(
            directional_basis(*directions), self.harmonics.split(3) if len(self.harmonics) else (), strict=False
        )
        return reduce(lambda colours, term: colours.addcmul(*term), terms, self.colours)

    def named(self) -> dict[str, Tensor]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def map(self, change: Callable[[Tensor], Tensor]) -> Self:
        return type(self)(*map(change, self.named().values()))


@dataclass(frozen=True)
class Shading:
    """Turns a Gaussian's LDR colour c ≥ 0 into what is blended: curve(min(c, 1)) + overflow·(max(c, 1)³ − 1)."""

    curve: Tensor  # a table, as `apply_curve` reads it
    overflow: float = 1.0

    def __call__(self, colours: Tensor) -> Tensor:
        return apply_curve(self.curve, colours.clamp(0, 1)) + self.overflow * (colours.clamp(min=1) ** 3 - 1)


@dataclass(frozen=True)
class Influence:
    """What each Gaussian did in one frame."""

    weight_px: Tensor  # [N] its blending weights, summed over the pixels
    pull: Tensor  # [2, N] the loss's absolute gradient on its x and y in pixels, summed over the pixels


@dataclass(frozen=True)
class Frame:
    image: Tensor  # [3, H, W]
    alpha: Tensor  # [H, W]
    influence: Callable[[], Influence]  # call it after the backward pass
