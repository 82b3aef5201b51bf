"""The closed loop's loss: blended radiance, through H2L-CC, against the photo."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from mono_hdr_gs.capture.pixels import OUTSIDE
from mono_hdr_gs.compiled.kernels import aligned_empty, as_array, run_parallel
from mono_hdr_gs.raster.interface import Pinhole
from mono_hdr_gs.training.loss_kernel import BAND_ROWS, loss_and_gradient


def photo_loss(
    radiance: Tensor,
    curve: Tensor,
    gain: Tensor,
    vignetting: Tensor,
    camera: Pinhole,
    photo: Tensor,
    ssim_weight: float,
) -> Tensor:
    """L1 and 1 − SSIM between a photo and `radiance` [3, H, W] under `gain` [3], `vignetting` [] and `curve`.

    A clipped pixel is a lower bound: anything brighter matches it. Elsewhere the curve runs on past white,
    so that a pixel wrongly driven into clipping still has a gradient to come back by.
    """
    if radiance.is_cuda:
        from mono_hdr_gs.training.loss_cuda import CudaLoss

        return CudaLoss.apply(radiance, curve, gain, vignetting, camera, photo, ssim_weight)
    return _FusedLoss.apply(radiance, curve, gain, vignetting, camera, photo, ssim_weight)


def bounded(encoded: Tensor, photo: Tensor) -> tuple[Tensor, Tensor]:
    """A picture, made to match wherever the photo is masked or clips below it, and the photo in 0..1."""
    target, flags = photo[:3].to(encoded.dtype) / 255, photo[3].byte()
    clipped = torch.stack([flags & 1 << channel for channel in range(3)]) > 0
    return torch.where((flags >= OUTSIDE) | clipped & (encoded > target), target, encoded), target


class _FusedLoss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Tensor:
        radiance, curve, gain, vignetting, camera, photo, ssim_weight = arguments
        jobs = 3 * -(-radiance.shape[1] // BAND_ROWS)
        sums, ctx.by_radiance = np.zeros((jobs, 3)), torch.from_numpy(aligned_empty(*radiance.shape))
        ctx.by_curve = torch.zeros(jobs * ctx.needs_input_grad[1], len(curve))
        lens = float(vignetting), camera.squared_slopes()
        inputs = as_array(radiance), as_array(curve), as_array(gain), *lens, as_array(photo), float(ssim_weight)
        run_parallel(loss_and_gradient, *inputs, sums, ctx.by_radiance.numpy(), ctx.by_curve.numpy())
        ctx.by_gain = gain.new_tensor(sums[:, 1].reshape(-1, 3).sum(0)) / gain
        ctx.by_vignetting = vignetting.new_tensor(sums[:, 2].sum())
        return radiance.new_tensor(sums[:, 0].sum())

    @staticmethod
    def backward(ctx: Any, *by_loss: Tensor) -> tuple[Tensor | None, ...]:
        scale = float(by_loss[0])
        by_curve = scale * ctx.by_curve.sum(0) if len(ctx.by_curve) else None
        by_radiance = ctx.by_radiance if scale == 1 else scale * ctx.by_radiance
        return by_radiance, by_curve, scale * ctx.by_gain, scale * ctx.by_vignetting, None, None, None
