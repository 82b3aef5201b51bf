"""How far the true illuminance may lie from the estimate."""

import torch
from torch import Tensor

from panorama_hdr.network.cells import hemisphere_integrals, luma
from panorama_hdr.network.hallucinator import Highlights

Normals = tuple[tuple[float, ...], ...]

UP: Normals = ((0.0, 1.0, 0.0),)
TAIL = 0.05  # of a 90% interval, on each side
_CURVE_MARGIN = 0.08  # log units: what remains when nothing clips, because the response is only estimated


def log_margins(highlights: Highlights, normals: Normals) -> Tensor:
    """By what log factor [2, B, N] the illuminance may be lower, and higher. Only the margins receive a gradient."""
    measured, inferred = luma(highlights.measured).detach(), luma(highlights.inferred).detach()
    lower, higher = highlights.margins.split(1, dim=1)
    low, middle, high = (
        (hemisphere_integrals(measured + inferred * factor, normals) + 1e-6).log()
        for factor in ((-lower).exp(), 1, higher.exp())
    )
    return (torch.stack([middle - low, high - middle]).square() + _CURVE_MARGIN**2).sqrt()
