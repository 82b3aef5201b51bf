"""Stage 1: what rounding, noise and JPEG took from each pixel's code."""

import torch
from torch import Tensor, nn
from torch.nn import functional

MARGIN = 8  # pixels of context that the network needs on each side
MAX_CORRECTION = 2.0  # codes: enough to remove banding, too little to invent or erase detail


class Dequantiser(nn.Module):
    """Three layers on 2x2 blocks, small enough to run on every pixel of a large photo."""

    def __init__(self, width: int = 16) -> None:
        super().__init__()
        self.differences = nn.Conv2d(12, width, 3, bias=False)
        self.mix = nn.Conv2d(width, width, 3, dilation=2, bias=False)
        self.correct = nn.Conv2d(width, 12, 3, bias=False)
        nn.init.zeros_(self.correct.weight)

    def forward(self, codes: Tensor) -> Tensor:
        """Corrections [B, H − 2·MARGIN, W − 2·MARGIN, 3] in codes, for uint8 `codes` [B, H, W, 3] of even size."""
        count, height, width, _ = codes.shape
        blocks = codes.view(count, height // 2, 2, width // 2, 6).transpose(2, 3).flatten(3).float()
        # Filters that sum to zero in each colour see only differences, so no level or tint can shift.
        filters = self.differences.weight.unflatten(1, (4, 3))
        filters = (filters - filters.mean(dim=(1, 3, 4), keepdim=True)).flatten(1, 2)
        hidden = functional.conv2d(blocks.permute(0, 3, 1, 2), filters / 2).clamp(-1, 1)
        hidden = self.mix(hidden).clamp(-1, 1)
        corrections = self.correct(hidden).clamp(-MAX_CORRECTION, MAX_CORRECTION)
        pixels = corrections.permute(0, 2, 3, 1).unflatten(3, (2, 6)).transpose(2, 3)
        return torch.reshape(pixels, (count, height - 2 * MARGIN, width - 2 * MARGIN, 3))
