"""Stage 3: the light above the clip level, and in directions outside the photo."""

import math
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from panorama_hdr.network.cells import Cells, halved, luma

_INPUTS = 12
_SUMMARY = 15
_EXPOSURE_KNOTS = 24  # two stops apart, from a mean luminance of 2⁻²⁰ to 2²⁸ cd/m²
_DARK = 2e-3  # of the clip level: below this, an 8-bit photo holds only noise


@dataclass(frozen=True)
class Highlights:
    """Cell means [B, C, H/2, W/2], in units of the clip level.

    Attributes:
        measured: What the photo recorded.
        excess: What clipping removed from it.
        unseen: The light in the part of the cell outside the photo.
        margins: Two channels: by what log factor the inferred light may be lower, and higher.
    """

    measured: Tensor
    excess: Tensor
    unseen: Tensor
    margins: Tensor

    @property
    def inferred(self) -> Tensor:
        return self.excess + self.unseen

    @property
    def radiance(self) -> Tensor:
        return self.measured + self.inferred


class RingConv(nn.Module):
    """A convolution that wraps round in longitude. Its weight is a matrix, as the Muon optimiser needs."""

    def __init__(self, inputs: int, outputs: int, size: int = 3, stride: int = 1, gain: float = 1.4) -> None:
        super().__init__()
        self.size, self.stride = size, stride
        self.weight = nn.Parameter(torch.randn(outputs, size * size * inputs) * gain / (size * math.sqrt(inputs)))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor) -> Tensor:
        filters = self.weight.view(len(self.bias), self.size, self.size, -1).permute(0, 3, 1, 2)
        if self.size == 1:
            return functional.conv2d(x, filters, self.bias)
        return functional.conv2d(_Wrap.apply(x), filters, self.bias, self.stride, (1, 0))


class _Wrap(torch.autograd.Function):
    """One column of circular padding. `functional.pad` would drop the channels-last layout, which doubles the time."""

    @staticmethod
    def forward(context: object, x: Tensor) -> Tensor:
        pixels = x.permute(0, 2, 3, 1)
        return torch.cat([pixels[:, :, -1:], pixels, pixels[:, :, :1]], dim=2).permute(0, 3, 1, 2)

    @staticmethod
    def backward(context: object, *gradients: Tensor) -> Tensor:
        inner = gradients[0][..., 1:-1].contiguous(memory_format=torch.channels_last)
        inner[..., -1] += gradients[0][..., 0]
        inner[..., 0] += gradients[0][..., -1]
        return inner


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = RingConv(width, width), RingConv(width, width, gain=0.3)

    def forward(self, x: Tensor) -> Tensor:
        return (x + self.second(self.first(x).relu_())).relu_()


class Hallucinator(nn.Module):
    """A U-Net whose bottleneck sees the whole sphere and the exposure.

    The decoder draws a broad *glow* and the small *cores* of sources, from local evidence. The bottleneck reads the
    scene's total light from the surfaces that it falls on, and both parts are scaled towards that total.
    """

    def __init__(self, widths: tuple[int, ...] = (16, 48, 64, 96), context: int = 128) -> None:
        super().__init__()
        self.down = nn.ModuleList(RingConv(a, b, 4, 2) for a, b in pairwise((_INPUTS, *widths)))
        self.encode = nn.ModuleList(Residual(width) if level else nn.Identity() for level, width in enumerate(widths))
        self.exposure = nn.Linear(_EXPOSURE_KNOTS + 1, context, bias=False)
        self.gather = nn.Linear(3 * (widths[-2] + widths[-1]) + _SUMMARY, context)
        self.reason = nn.Sequential(nn.GELU(), nn.Dropout(0.1), nn.Linear(context, context), nn.GELU())
        self.spread = nn.ModuleList(nn.Linear(context, width) for width in widths)
        self.bottleneck = Residual(widths[-1])
        self.up = nn.ModuleList(RingConv(b, a, 1, gain=0.7) for a, b in pairwise(widths))
        self.decode = nn.ModuleList(RingConv(width, width) for width in widths[:-1])
        self.maps = RingConv(widths[0], 12, gain=0.05)
        self.total = nn.Sequential(nn.Linear(context + 3, context), nn.GELU(), nn.Linear(context, 4))
        nn.init.zeros_(self.exposure.weight)

    def forward(self, cells: Cells) -> Highlights:
        context, levels, mean = self.read(cells)
        with _fast_arithmetic(self, cells.linear.device):
            x = self.bottleneck(levels[-1] + self.spread[-1](context)[..., None, None])
            for level in reversed(range(len(self.up))):
                coarse = self.up[level](x) + self.spread[level](context)[..., None, None]
                x = self.decode[level](levels[level] + functional.interpolate(coarse, scale_factor=2)).relu_()
            maps = self.maps(x)
        glow, core, tint, unseen, margins = maps.float().contiguous().split((3, 1, 3, 3, 2), dim=1)
        measured, clipped, seen = map(halved, (cells.linear, cells.clipped, cells.seen))

        glow = clipped * (glow - 1).clamp(max=12).exp()
        cores = clipped * (2 * core + 0.25 * tint - 3).clamp(-30, 16).exp()
        polar = functional.avg_pool2d(cells.polar, (2, 1))
        towards_floor = polar.sin() * (polar.cos().relu() + 0.05)
        flux = torch.cat([_mean(luma(part), towards_floor) for part in (measured, glow, cores)], dim=1)
        flux = (flux / mean.flatten(1) + 1e-4).log()
        total, glow_trust, core_trust, doubt = self.total(torch.cat([context, flux / 3], dim=1)).unbind(dim=1)
        # The total belongs to the scene, whatever the exposure. What the photo did not record of it must have clipped.
        missing = (functional.softplus((2 * total + 1 - flux[:, 0]).clamp(max=15).expm1(), beta=4) + 1e-3).log()
        shortfall = flux[:, 0] + missing - flux[:, 1:].logsumexp(dim=1)
        glow_gain, core_gain = (
            (trust.sigmoid() * shortfall).clamp(-12, 12).exp().view(-1, 1, 1, 1) for trust in (glow_trust, core_trust)
        )
        return Highlights(
            measured,
            glow_gain * glow + core_gain * cores,
            (1 - seen) * mean * unseen.clamp(max=12).exp(),
            functional.softplus(margins + doubt.view(-1, 1, 1, 1)).clamp(max=8),
        )

    def read(self, cells: Cells) -> tuple[Tensor, list[Tensor], Tensor]:
        """The encoder: the whole photo's features [B, C], each level's maps, and the geometric mean [B, 1, 1, 1]."""
        inputs, summary, log_mean = _describe(cells)
        with _fast_arithmetic(self, inputs.device):
            levels = [inputs]
            for down, encode in zip(self.down, self.encode, strict=True):
                levels.append(encode(down(levels[-1]).relu_()))
        pools = [summary]
        for level in levels[-2:]:
            polar = functional.adaptive_avg_pool2d(cells.polar, (level.shape[2], 1))
            pools += [_mean(level.float(), weights) for weights in _zones(polar)]
        stops = (cells.log_clip_cd_m2 + log_mean.flatten()) / math.log(2)
        # Each knot is a ramp, so the embedding is continuous in the exposure, and flat where training never went.
        knots = 2 * torch.arange(_EXPOSURE_KNOTS, device=stops.device) - 20
        ramps = ((stops[:, None] - knots) / 2).clamp(0, 1) - (knots < 8).float()
        exposure = torch.cat([ramps.nan_to_num(), stops.isnan().float()[:, None]], dim=1)
        context = self.reason(self.gather(torch.cat(pools, dim=1)) + self.exposure(exposure))
        return context, levels[1:], log_mean.exp()


def _fast_arithmetic(module: nn.Module, device: torch.device) -> torch.autocast:
    """Bfloat16 doubles the speed of training where the processor has it. Results are always computed in float32."""
    native = device.type == "cuda" or bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast(device.type, torch.bfloat16, enabled=module.training and native)


def _mean(maps: Tensor, row_weights: Tensor) -> Tensor:
    """The weighted mean [B, C] of [B, C, H, W]."""
    return (maps.mean(dim=3) * row_weights[..., 0]).sum(dim=2) / (row_weights.sum(dim=(2, 3)) + 1e-6)


def _zones(polar: Tensor) -> tuple[Tensor, ...]:
    """Row weights for what lights a floor, the floor itself, and the walls or horizon."""
    ring, height = polar.sin(), polar.cos()
    return ring * height.relu(), ring * (-height).relu(), ring**4


def _describe(cells: Cells) -> tuple[Tensor, Tensor, Tensor]:
    """Input maps and a summary, both relative to the photo's geometric mean, and that mean's log."""
    linear, clipped, seen, polar = cells.linear, cells.clipped, cells.seen, cells.polar
    luminance, clipping = luma(linear), luma(clipped)
    inside = linear / seen.clamp(min=0.05)
    log_luminance, log_colour = (luma(inside) + _DARK).log(), (inside + 3 * _DARK).log()
    log_mean = (_mean(log_luminance * seen, polar.sin()) / (_mean(seen, polar.sin()) + 1e-6)).view(-1, 1, 1, 1)
    maps = [
        (log_luminance - log_mean) * seen / 1.5,
        2 * (log_colour[:, ::2] - log_colour[:, 1:2]),
        2 * clipped,
        (20 * clipping).clamp(max=2),  # a lamp far smaller than a cell must still stand out
        2 * luminance,
        2 * (1 - seen),
        *(plane.expand_as(seen) for plane in (1.5 * polar.cos(), 2 * polar.sin() - 1, (log_mean + 2) / 1.5)),
    ]
    inputs = torch.cat(maps, dim=1).contiguous(memory_format=torch.channels_last)
    totals = torch.cat([plane.mean(dim=3, keepdim=True) for plane in (linear, clipping, seen)], dim=1)
    zones = torch.stack([_mean(totals, weights) for weights in _zones(polar)], dim=1)
    light = (zones[..., :4] / log_mean.exp().view(-1, 1, 1) + zones.new_tensor([0.02, 0.02, 0.02, 1e-4])).log()
    summary = torch.cat([light * zones.new_tensor([1, 1, 1, 0.3]), 1 - zones[..., 4:]], dim=2).flatten(1)
    return inputs, summary, log_mean
