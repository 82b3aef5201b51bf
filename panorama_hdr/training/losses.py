"""The hallucinator's losses. Each returns one value for every example in the batch."""

import torch
from torch import Tensor
from torch.nn import functional

from panorama_hdr.network.cells import Cells, halved, hemisphere_integrals, luma
from panorama_hdr.network.hallucinator import Highlights
from panorama_hdr.network.interval import TAIL, UP, Normals, log_margins

NORMALS: Normals = (*UP, (0.0, 0.0, -1.0), (1.0, 0.0, 0.0), (0.0, 0.0, 1.0), (-1.0, 0.0, 0.0))
_FLOOR = 0.01  # of the clip level


def log_radiance(radiance: Tensor) -> Tensor:
    return (radiance + _FLOOR).log()


def cell_weights(cells: Cells) -> tuple[Tensor, Tensor]:
    """On the output grid: solid angle with a mean of 1, and the share seen."""
    return functional.avg_pool2d(cells.polar, (2, 1)).sin() * (torch.pi / 2), halved(cells.seen)


def log_l2(error: Tensor, cells: Cells) -> Tensor:
    """The mean square of the log `error` [B, 3, H, W], raised where little clipped so that small lamps count."""
    area, seen = cell_weights(cells)
    clipped_share = cells.clipped.mean(dim=(1, 2, 3))
    return (error.square() * (area * (0.05 + 0.95 * seen))).mean(dim=(1, 2, 3)) / (clipped_share + 0.01).sqrt()


def total_variation(highlights: Highlights) -> Tensor:
    added = log_radiance(luma(highlights.radiance)) - log_radiance(luma(highlights.measured + highlights.unseen))
    return sum(added.diff(dim=axis).abs().mean(dim=(1, 2, 3)) for axis in (2, 3)) + added.new_zeros(())


def misplaced_light(radiance: Tensor, truth: Tensor, cells: Cells) -> Tensor:
    """The Kullback-Leibler divergence between the two ways of sharing the light among directions.

    A sun is a few cells, which the log loss all but ignores. This term puts the flux where it belongs.
    """
    area, seen = cell_weights(cells)
    ours, true = (halved(luma(light) * area * seen).flatten(1) + 1e-6 for light in (radiance, truth))
    ours, true = ours / ours.sum(dim=1, keepdim=True), true / true.sum(dim=1, keepdim=True)
    return (true * (true / ours).log()).sum(dim=1)


def normal_weights(cells: Cells) -> Tensor:
    """How much each of `NORMALS` matters [B, N]: up and ahead most, and only as far as the photo saw that way."""
    covered = hemisphere_integrals(cell_weights(cells)[1], NORMALS) / torch.pi
    fisheye_ahead = (covered[:, 3:4] < 0.5) * covered.new_tensor([0, 0.8, 0, 0, 0])
    return (covered**4 + 0.05) * (covered.new_tensor([1, 0.12, 0.12, 0.12, 0.12]) + fisheye_ahead)


def log_illuminance(radiance: Tensor) -> Tensor:
    """Through the hemisphere integral, for each of `NORMALS`: [B, N]."""
    return (hemisphere_integrals(luma(radiance), NORMALS) + 1e-6).log()


def illuminance_loss(log_error: Tensor) -> Tensor:
    """In log units, since scenes span many decades. Near misses pull hardest, as a hopeless scene teaches little."""
    return 0.6 * (log_error.square() + 0.03**2).sqrt() + 0.15 * (log_error / 0.2).square().log1p()


def interval_loss(highlights: Highlights, log_error: Tensor) -> Tensor:
    """The pinball loss [B, N] of the interval's two ends."""
    beyond = torch.stack([log_error, -log_error]).detach() - log_margins(highlights, NORMALS)
    return torch.maximum((1 - TAIL) * beyond, -TAIL * beyond).sum(dim=0)
