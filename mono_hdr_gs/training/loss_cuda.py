"""`photo_loss` in one launch on a card, and its gradient in another.

Each program takes a square of one channel with a margin of the window's radius, and blurs it by matrix products.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from mono_hdr_gs.capture.pixels import OUTSIDE
from mono_hdr_gs.compiled.cuda import add_table_gradient, cuda_kernel, curve_and_slope, product
from mono_hdr_gs.training import ssim

_WARPS = 8  # fewer would run out of registers
_SIDE, _RADIUS, _OUTSIDE = tl.constexpr(32), tl.constexpr(ssim.RADIUS), tl.constexpr(OUTSIDE)
_INNER = tl.constexpr(_SIDE.value - 2 * ssim.RADIUS)
_MEAN_FLOOR, _VARIANCE_FLOOR = tl.constexpr(ssim.MEAN_FLOOR), tl.constexpr(ssim.VARIANCE_FLOOR)
_PEAK, _EXPONENT = tl.constexpr(max(ssim.WINDOW)), tl.constexpr(-0.5 / ssim.DEVIATION**2)
# Where each sum lies. The gradients by the gains are three, and the curve's runs to the end.
_LOSS, _BY_VIGNETTING, _BY_GAIN, _BY_CURVE = map(tl.constexpr, (0, 1, 2, 5))


class CudaLoss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Tensor:
        radiance, curve, gain, vignetting, camera, photo, ssim_weight = arguments
        (_, height, width), knots = radiance.shape, curve.shape[0]
        ctx.grid = triton.cdiv(width, _INNER.value), triton.cdiv(height, _INNER.value), 3
        ctx.sums, ctx.terms = radiance.new_zeros(_BY_CURVE.value + knots), radiance.new_empty(3, 3, height, width)
        lens = tuple(map(float, (*camera.focal_px, *camera.centre_px)))
        tensors = radiance, curve.contiguous(), gain.contiguous(), vignetting, photo.contiguous(), ctx.terms, ctx.sums
        ctx.inputs = *tensors, *radiance.stride(), height, width, knots, lens, float(ssim_weight)
        _loss(ctx.grid, *ctx.inputs, num_warps=_WARPS)
        return ctx.sums[_LOSS.value]

    @staticmethod
    def backward(ctx: Any, *by_loss: Tensor) -> tuple[Tensor | None, ...]:
        by_radiance = ctx.terms.new_empty(ctx.terms.shape[1:])
        _gradient(ctx.grid, *ctx.inputs, by_loss[0], by_radiance, int(ctx.needs_input_grad[1]), num_warps=_WARPS)
        _, by_vignetting, by_gain, by_curve = ctx.sums.tensor_split([1, _BY_GAIN.value, _BY_CURVE.value])
        return by_radiance, by_curve, by_gain, by_vignetting[0], None, None, None


@triton.jit
def _square(height: int, width: int) -> tl.tuple:
    """This program's pixels: x, y, their place in a plane, whether they are in the picture, and in its own part."""
    steps = tl.arange(0, _SIDE)
    x, y = tl.program_id(0) * _INNER - _RADIUS + steps[None, :], tl.program_id(1) * _INNER - _RADIUS + steps[:, None]
    inside, inner = (x >= 0) & (x < width) & (y >= 0) & (y < height), (steps >= _RADIUS) & (steps < _SIDE - _RADIUS)
    return x, y, y * width + x, inside, inside & inner[None, :] & inner[:, None]


@triton.jit
def _blurred(values: tl.tensor) -> tl.tensor:
    offsets = (tl.arange(0, _SIDE)[None, :] - tl.arange(0, _SIDE)[:, None]).to(tl.float32)
    band = tl.where(tl.abs(offsets) <= _RADIUS, tl.exp(offsets * offsets * _EXPONENT) * _PEAK, 0)
    return product(band, product(values, band))


@triton.jit
def _falloff(vignetting: tl.tensor, lens: tl.tuple, x: tl.tensor, y: tl.tensor) -> tl.tuple:
    """`lens_falloff`, and the derivative of its log by the vignetting."""
    across, down = (x + 0.5 - lens[2]) / lens[0], (y + 0.5 - lens[3]) / lens[1]
    log_slope = 1 / (1 + across * across + down * down) - 1
    return tl.exp(tl.load(vignetting) * log_slope), log_slope


@triton.jit
def _encoded(
    exposed: tl.tensor, curve: tl.tensor, knots: int, photo: tl.tensor, plane: tl.tensor, inside: tl.tensor
) -> tl.tuple:
    """As `bounded` gives them: the picture and the photo, both black outside it. Then the picture's slope."""
    channel = tl.program_id(2)
    target = tl.load(photo + channel * plane, inside, 0).to(tl.float32) / 255
    flags = tl.load(photo + 3 * plane, inside, _OUTSIDE).to(tl.int32)
    encoded, slope = curve_and_slope(curve, knots, exposed)
    free = (flags >= _OUTSIDE) | (((flags >> channel) & 1) != 0) & (encoded > target)
    return tl.where(free, target, encoded), target, tl.where(free, 0, slope)


@cuda_kernel
def _loss(
    radiance: tl.tensor,
    curve: tl.tensor,
    gains: tl.tensor,
    vignetting: tl.tensor,
    photo: tl.tensor,
    terms: tl.tensor,
    sums: tl.tensor,
    channel_stride: int,
    row_stride: int,
    column_stride: int,
    height: int,
    width: int,
    knots: int,
    lens: tl.tuple,
    ssim_weight: float,
) -> None:
    """Adds the loss to `sums`, and fills `terms` [3, 3, H, W] with half of SSIM's derivatives by its three means."""
    x, y, place, inside, own = _square(height, width)
    channel, plane = tl.program_id(2).to(tl.int64), tl.cast(height, tl.int64) * width
    light = tl.load(radiance + channel * channel_stride + y.to(tl.int64) * row_stride + x * column_stride, inside, 0)
    exposed = light * tl.load(gains + channel) * _falloff(vignetting, lens, x, y)[0]
    encoded, target, _ = _encoded(exposed, curve, knots, photo + place, plane, inside)

    mean_x, mean_y = _blurred(encoded), _blurred(target)
    mean_product, mean_squares = mean_x * mean_y, mean_x * mean_x + mean_y * mean_y
    by_level = 1 / (mean_squares + _MEAN_FLOOR)
    by_spread = 1 / (_blurred(encoded * encoded + target * target) - mean_squares + _VARIANCE_FLOOR)
    brightness = (2 * mean_product + _MEAN_FLOOR) * by_level
    structure = (2 * (_blurred(encoded * target) - mean_product) + _VARIANCE_FLOOR) * by_spread
    by_mean = structure * by_level * (mean_y - brightness * mean_x)
    terms += channel * plane + place
    tl.store(terms, by_mean + brightness * by_spread * (structure * mean_x - mean_y), own)
    tl.store(terms + 3 * plane, -brightness * structure * by_spread, own)
    tl.store(terms + 6 * plane, brightness * by_spread, own)
    loss = (1 - ssim_weight) * tl.abs(encoded - target) + ssim_weight * (1 - brightness * structure)
    tl.atomic_add(sums + _LOSS, tl.sum(tl.where(own, loss, 0)) / (3 * plane), sem="relaxed")


@cuda_kernel
def _gradient(
    radiance: tl.tensor,
    curve: tl.tensor,
    gains: tl.tensor,
    vignetting: tl.tensor,
    photo: tl.tensor,
    terms: tl.tensor,
    sums: tl.tensor,
    channel_stride: int,
    row_stride: int,
    column_stride: int,
    height: int,
    width: int,
    knots: int,
    lens: tl.tuple,
    ssim_weight: float,
    by_loss: tl.tensor,
    by_radiance: tl.tensor,
    wants_curve: int,
) -> None:
    """Fills `by_radiance`, and adds the other gradients to `sums`."""
    x, y, place, inside, own = _square(height, width)
    channel, plane = tl.program_id(2).to(tl.int64), tl.cast(height, tl.int64) * width
    light = tl.load(radiance + channel * channel_stride + y.to(tl.int64) * row_stride + x * column_stride, own, 0)
    gain = tl.load(gains + channel)
    falloff, log_slope = _falloff(vignetting, lens, x, y)
    encoded, target, slope = _encoded(light * gain * falloff, curve, knots, photo + place, plane, own)

    terms += channel * plane + place
    by_ssim = _blurred(tl.load(terms, inside, 0)) + encoded * _blurred(tl.load(terms + 3 * plane, inside, 0))
    by_ssim += target * _blurred(tl.load(terms + 6 * plane, inside, 0))
    by_l1 = tl.where(encoded > target, 1.0, tl.where(encoded < target, -1.0, 0.0))
    gradient = ((1 - ssim_weight) * by_l1 - 2 * ssim_weight * by_ssim) * (tl.load(by_loss) / (3 * plane))
    by_exposure = gradient * slope * falloff
    tl.store(by_radiance + channel * plane + place, by_exposure * gain, own)
    tl.atomic_add(sums + _BY_GAIN + channel, tl.sum(by_exposure * light), sem="relaxed")
    tl.atomic_add(sums + _BY_VIGNETTING, tl.sum(by_exposure * light * log_slope) * gain, sem="relaxed")
    if wants_curve:
        add_table_gradient(sums + _BY_CURVE, knots, light * gain * falloff, tl.where(slope == 0, 0, gradient))
