"""A linearised photo, averaged over the coarse lat-long grid on which the hallucinator works."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
import torch
from torch import Tensor

from panorama_hdr.network.grid import ROWS
from panorama_hdr.photometry.illuminance import cosine_weights
from panorama_hdr.photometry.luminance import REC709
from panorama_hdr.photometry.sphere import latlong_angles


@dataclass(frozen=True)
class Cells:
    """A batch of level panoramas.

    Attributes:
        linear: [B, 3, H, W], where 1 is the clip level. Zero where nothing was seen.
        clipped: [B, 3, H, W], the share of each cell at the clip level.
        seen: [B, 1, H, W], the share of each cell inside the photo.
        polar: [B, 1, H, 1], radians from the zenith.
        log_clip_cd_m2: [B], the natural log of the clip level's luminance, or NaN if the exposure is unknown.
    """

    linear: Tensor
    clipped: Tensor
    seen: Tensor
    polar: Tensor
    log_clip_cd_m2: Tensor

    @staticmethod
    def of(linear: np.ndarray, clipped: np.ndarray, seen: np.ndarray | None, clip_cd_m2: float | None) -> "Cells":
        """One panorama, from lat-long `linear` and `clipped` [H, W, 3] and `seen` [H, W] of any size."""
        inside = torch.ones(1, 1, ROWS, 2 * ROWS) if seen is None else pooled(seen, ROWS)
        polar = torch.from_numpy(latlong_angles(ROWS, 1)[0]).float().view(1, 1, -1, 1)
        level = torch.tensor([clip_cd_m2 or np.nan], dtype=torch.float32).log()
        return Cells(pooled(linear, ROWS), pooled(clipped, ROWS), inside, polar, level)

    @staticmethod
    def joined(batch: Sequence["Cells"]) -> "Cells":
        return Cells(*map(torch.cat, zip(*(vars(cells).values() for cells in batch), strict=True)))

    def mapped(self, change: Callable[[Tensor], Tensor]) -> "Cells":
        """With `change` applied to each of the four pictures."""
        linear, clipped, seen, polar = map(change, (self.linear, self.clipped, self.seen, self.polar))
        return Cells(linear, clipped, seen, polar, self.log_clip_cd_m2)

    def to(self, device: torch.device) -> "Cells":
        return Cells(*(tensor.to(device) for tensor in vars(self).values()))


def pooled(image: np.ndarray, rows: int) -> Tensor:
    """The area average [1, C, rows, 2·rows] of a lat-long `image` [H, W] or [H, W, C]."""
    small = cv2.resize(np.asarray(image, np.float32), (2 * rows, rows), interpolation=cv2.INTER_AREA)
    return torch.from_numpy(np.stack(cv2.split(small)))[None]


def halved(maps: Tensor) -> Tensor:
    """The mean of each 2x2 block of [..., H, W]. On a CPU this is several times faster than `avg_pool2d`."""
    rows = maps[..., ::2, :] + maps[..., 1::2, :]
    return (rows[..., ::2] + rows[..., 1::2]) / 4


def luma(rgb: Tensor) -> Tensor:
    """Relative luminance [B, 1, H, W] of linear Rec.709 [B, 3, H, W]."""
    red, green, blue = REC709.tolist()
    return red * rgb[:, :1] + green * rgb[:, 1:2] + blue * rgb[:, 2:]


@cache
def hemisphere_weights(rows: int, normals: tuple[tuple[float, ...], ...]) -> Tensor:
    """Cosine-weighted solid angles [rows · 2·rows, N] for the surfaces facing `normals`."""
    return torch.from_numpy(np.stack([cosine_weights(rows, 2 * rows, n).ravel() for n in normals], axis=1)).float()


def hemisphere_integrals(luminance: Tensor, normals: tuple[tuple[float, ...], ...]) -> Tensor:
    """Illuminance [B, N] from lat-long `luminance` [B, 1, H, 2H], differentiably."""
    return luminance.flatten(1) @ hemisphere_weights(luminance.shape[2], normals).to(luminance.device)
