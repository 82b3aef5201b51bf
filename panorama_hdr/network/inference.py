"""Running the three stages on NumPy pictures."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np
import torch
from torch import Tensor

from panorama_hdr.network.cells import Cells, halved, luma
from panorama_hdr.network.dequantiser import MARGIN
from panorama_hdr.network.grid import WORK_ROWS
from panorama_hdr.network.hallucinator import Highlights
from panorama_hdr.network.interval import log_margins
from panorama_hdr.network.model import Network
from panorama_hdr.network.tone_statistics import tone_statistics
from panorama_hdr.photometry.resampling import resize_latlong

_BAND_PIXELS = 2**18
# Only turns by a whole stride leave a U-Net's answer alone. Averaging over the turns in between makes up for that.
_TURNS = range(0, 16, 2)


@dataclass(frozen=True)
class Inference:
    """What the hallucinator adds to a panorama, in units of the clip level.

    Attributes:
        excess: [WORK_ROWS, 2·WORK_ROWS, 3], the light above the clip level at a pixel that clipped.
        unseen: Likewise, the light at a pixel outside the photo.
        highlights: The network's own cells.
        widening: The factor on its margins.
    """

    excess: np.ndarray
    unseen: np.ndarray | None
    highlights: Highlights
    widening: float

    def log_margins(self, normal: Sequence[float] = (0.0, 1.0, 0.0)) -> tuple[float, float]:
        """By what log factor the illuminance may be lower, and higher, at 90%, if the absolute scale is exact."""
        lower, higher = (self.widening * log_margins(self.highlights, (tuple(normal),))).flatten().tolist()
        return lower, higher


@torch.inference_mode()
def estimate_response(network: Network, photos: Sequence[np.ndarray], seen: np.ndarray | None = None) -> np.ndarray:
    """Luminance [256] of each code, in units of mid grey, from RGB uint8 `photos` [H, W, 3] of one camera."""
    if network.site_curve.any():
        return network.site_curve.numpy().copy()
    statistics = torch.from_numpy(np.stack([tone_statistics(codes, seen) for codes in photos]))
    return network.lineariser(statistics).clamp(min=1e-12).log().mean(dim=0).exp().numpy()


@torch.inference_mode()
def linearise(network: Network, codes: np.ndarray, curve: np.ndarray, wraps: bool) -> np.ndarray:
    """Float32 light [H, W, 3] in the units of `curve`, dequantised, at every pixel of uint8 `codes`."""
    height, width = codes.shape[:2]
    padded = cv2.copyMakeBorder(codes, MARGIN, MARGIN + height % 2, 0, 0, cv2.BORDER_REFLECT)
    padded = cv2.copyMakeBorder(
        padded, 0, 0, MARGIN, MARGIN + width % 2, cv2.BORDER_WRAP if wraps else cv2.BORDER_REFLECT
    )
    slopes = np.gradient(curve)
    linear, step = np.empty(codes.shape, np.float32), 2 * max(16, _BAND_PIXELS // (2 * width))
    for top in range(0, height, step):
        band, light = codes[top : top + step], linear[top : top + step]
        corrections = network.dequantiser(torch.from_numpy(padded[None, top : top + step + 2 * MARGIN]))
        np.multiply(cv2.LUT(band, slopes), corrections[0, : len(band), :width].numpy(), out=light)
        light += cv2.LUT(band, curve)
        np.clip(light, 0, curve[-1], out=light)
    return linear


@torch.inference_mode()
def infer_light(
    network: Network, linear: np.ndarray, clipped: np.ndarray, seen: np.ndarray | None, clip_cd_m2: float | None
) -> Inference:
    """The light missing from a level lat-long picture.

    Args:
        linear: Float32 [H, 2H, 3], where 1 is the clip level; zero where nothing was seen.
        clipped: Likewise, from 0 to 1: how much of each pixel's channel clipped.
        seen: Float32 [H, 2H], from 0 to 1, or None for the whole sphere.
        clip_cd_m2: The luminance of the clip level, if known.
    """
    cells = Cells.of(linear, clipped, seen, clip_cd_m2)
    views = [(turn, bool(turn & 2) != bool(turn & 8)) for turn in _TURNS]
    batch = network.hallucinator(Cells.joined([cells.mapped(partial(_view, *view)) for view in views]))
    measured, excess, unseen, margins = (
        torch.stack([_undo_view(*view, each) for each, view in zip(maps, views, strict=True)])
        for maps in vars(batch).values()
    )
    # Margins matter where the inferred light is, and the views may place a sun in different cells.
    weights = luma(excess + unseen) + 1e-12
    margins = (margins * weights).sum(dim=0, keepdim=True) / weights.sum(dim=0)
    highlights = Highlights(*(maps.mean(dim=0, keepdim=True) for maps in (measured, excess, unseen, margins)))
    highlights = replace(highlights, excess=_without_green_cast(highlights.excess, halved(cells.clipped)))
    return Inference(
        _spread(highlights.excess, clipped),
        None if seen is None else _spread(highlights.unseen, np.dstack([1 - seen] * 3)),
        highlights,
        float(network.widening),
    )


def _without_green_cast(excess: Tensor, clipped: Tensor) -> Tensor:
    """Where all three channels clip, only warmth is kept of the colour, at the same luminance.

    Green weighs most in luminance, so the illuminance loss leans on it. Real white sources lie between warm and cool.
    """
    red, _, blue = (1 + excess / (clipped + 1e-9)).unbind(dim=1)
    neutral, white_share = excess.clone(), clipped.amin(dim=1) / (clipped[:, 1] + 1e-9)
    neutral[:, 1].lerp_((red**0.58 * blue**0.42 - 1).relu() * clipped[:, 1], white_share)
    return neutral * (luma(excess) + 1e-12) / (luma(neutral) + 1e-12)


def _view(turn: int, mirrored: bool, maps: Tensor) -> Tensor:
    return (maps.flip(-1) if mirrored else maps).roll(turn, -1)


def _undo_view(turn: int, mirrored: bool, maps: Tensor) -> Tensor:
    maps = maps.roll(-turn // 2, -1)
    return maps.flip(-1) if mirrored else maps


def _spread(cell_means: Tensor, shares: np.ndarray) -> np.ndarray:
    """A smooth radiance which, times `shares` [H, 2H, 3], averages to `cell_means` [1, 3, h, 2h] in each cell.

    It is smooth in the log, so a sun stays a narrow peak. Each round corrects what the last one gained or lost.
    """
    wanted = np.ascontiguousarray(cell_means[0].permute(1, 2, 0).numpy()) + 1e-12
    shares, size = resize_latlong(shares, WORK_ROWS, 2 * WORK_ROWS), wanted.shape[:2]
    coarse_shares = resize_latlong(shares, *size)
    trust = np.minimum(coarse_shares, 0.02) + 1e-9
    support = resize_latlong(trust, WORK_ROWS, 2 * WORK_ROWS)
    radiance, log_levels = np.ones_like(shares), np.zeros_like(wanted)
    for _ in range(5):
        log_levels += np.log(wanted / (resize_latlong(radiance * shares, *size) + 1e-12))
        radiance = np.exp(resize_latlong(trust * np.clip(log_levels, -20, 20), WORK_ROWS, 2 * WORK_ROWS) / support)
    return radiance
