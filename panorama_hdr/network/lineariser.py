"""Stage 2: the inverse of the camera's response curve."""

import numpy as np
from torch import Tensor, nn
from torch.nn import functional

from panorama_hdr.camera.exposure import MID_GREY
from panorama_hdr.camera.response import srgb_to_linear
from panorama_hdr.network.tone_statistics import BANDS, FEATURES

_KNOTS = 17


class Lineariser(nn.Module):
    """Predicts the curve's slope relative to sRGB's, so every curve rises."""

    def __init__(self, width: int = 64) -> None:
        super().__init__()
        self.embed = nn.Conv1d(FEATURES, width, 3, padding=1)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.GELU(), nn.Conv1d(width, width, 3, padding=reach, dilation=reach)) for reach in (1, 2, 4)
        )
        self.summaries = nn.ModuleList(nn.Linear(width, width) for _ in self.blocks)
        self.head = nn.Sequential(nn.GELU(), nn.AvgPool1d(BANDS // 4), nn.Flatten(), nn.Dropout(0.1))
        self.slopes = nn.Sequential(nn.Linear(4 * width, width), nn.GELU(), nn.Linear(width, _KNOTS))

    def forward(self, statistics: Tensor) -> Tensor:
        """Luminance [B, 256] of each code, in units of the mid grey that EXIF implies, from [B, FEATURES, BANDS]."""
        hidden = self.embed(statistics)
        for block, summary in zip(self.blocks, self.summaries, strict=True):
            hidden = hidden + block(hidden + summary(hidden.mean(dim=2))[..., None])
        knots = self.slopes(self.head(hidden)).clamp(-6, 6)
        bends = functional.interpolate(knots[:, None], 255, mode="linear", align_corners=True)[:, 0]
        srgb_steps = statistics.new_tensor(np.diff(srgb_to_linear(np.arange(256) / 255)))
        curve = functional.pad((srgb_steps * bends.exp()).cumsum(dim=1), (1, 0))
        return curve / curve[:, MID_GREY, None]
