"""`adam_step` in one launch on a card."""

import triton
import triton.language as tl
from torch import Tensor

from mono_hdr_gs.compiled.cuda import block_indices, cuda_kernel
from mono_hdr_gs.training import adam

_BLOCK = tl.constexpr(512)
_MOMENTUM_SHARE, _VARIANCE_SHARE = (tl.constexpr(1 - beta) for beta in adam.BETAS)
_VARIANCE_FLOOR = tl.constexpr(adam.VARIANCE_FLOOR)


def cuda_adam_step(slots: list[adam.Slot], weights: Tensor) -> None:
    tensors = tuple((slot.values, slot.gradient.contiguous(), slot.momentum, slot.variance) for slot in slots)
    rates = tuple((float(slot.rate), slot.overflows * adam.OVERFLOW_HASTE) for slot in slots)
    rows, count = tuple(slot.values.shape[0] for slot in slots), weights.shape[0]
    _step((triton.cdiv(count, _BLOCK.value), max(rows)), tensors, rates, weights, count, rows)


@cuda_kernel
def _step(slots: tl.tuple, rates: tl.tuple, weights: tl.tensor, count: int, rows: tl.constexpr) -> None:
    column, inside = block_indices(count, _BLOCK)
    drawn, row = tl.load(weights + column, inside, 0) != 0, tl.program_id(1)
    index = row.to(tl.int64) * count + column
    for slot in tl.static_range(len(slots)):
        if row < rows[slot]:
            _update(slots[slot], rates[slot][0], rates[slot][1], index, drawn)


@triton.jit
def _update(slot: tl.tuple, rate: tl.tensor, haste: tl.tensor, index: tl.tensor, drawn: tl.tensor) -> None:
    values, gradients, momenta, variances = slot
    value, gradient = tl.load(values + index, drawn, 0), tl.load(gradients + index, drawn, 0)
    momentum, variance = tl.load(momenta + index, drawn, 0), tl.load(variances + index, drawn, 0)
    momentum += (gradient - momentum) * _MOMENTUM_SHARE
    variance += (gradient * gradient - variance) * _VARIANCE_SHARE
    value -= momentum * tl.rsqrt(variance + _VARIANCE_FLOOR) * rate * (tl.maximum(value - 1, 0) * haste + 1)
    tl.store(momenta + index, momentum, drawn)
    tl.store(variances + index, variance, drawn)
    tl.store(values + index, tl.where((value < 0) & (haste > 0), 0, value), drawn)
