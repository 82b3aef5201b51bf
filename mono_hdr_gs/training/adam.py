"""Adam that moves only the Gaussians a frame drew, and leaves the others' momentum alone."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mono_hdr_gs.compiled.kernels import Floats, Integers, claim_jobs, kernel, run_parallel
from mono_hdr_gs.compiled.lanes import WIDTH, bits, maximum, sqrt, where
from mono_hdr_gs.compiled.memory import load_part, store_part

BETAS = (0.9, 0.99)
VARIANCE_FLOOR = 1e-30  # in place of the usual epsilon; it also keeps slow denormal numbers away
_COLUMNS_PER_JOB = 4096
OVERFLOW_HASTE = 8.0


class Slot(NamedTuple):
    """One [rows, N] parameter with its gradient and moments."""

    values: Tensor
    gradient: Tensor
    momentum: Tensor
    variance: Tensor
    rate: float  # with the bias correction in it
    overflows: bool = False  # colours: they hurry above 1, for lamps, and stop at 0, below which is no gradient


def corrected_rate(rate: float, updates: int) -> float:
    return rate * (1 - BETAS[1] ** updates) ** 0.5 / (1 - BETAS[0] ** updates)


def adam_step(slots: list[Slot], weights: Tensor) -> None:
    """Updates, in place, the columns whose `weights` [N] are not zero."""
    if weights.is_cuda:
        from mono_hdr_gs.training.adam_cuda import cuda_adam_step

        return cuda_adam_step(slots, weights)
    arrays = [tuple(tensor.detach().numpy() for tensor in slot[:4]) for slot in slots]
    rates = np.array([(slot.rate, slot.overflows * OVERFLOW_HASTE) for slot in slots], np.float32)
    run_parallel(_step, tuple(arrays), rates, weights.numpy())


@torch.no_grad()
def dense_adam_step(slots: list[Slot]) -> None:
    """Updates every value of a few short vectors."""
    one = slots[0].values.new_ones(1)
    if one.is_cuda:
        return adam_step([Slot._make([*(t.view(-1, 1) for t in slot[:4]), *slot[4:]]) for slot in slots], one)
    for values, gradient, momentum, variance, rate, _ in slots:
        momentum.lerp_(gradient, 1 - BETAS[0])
        variance.lerp_(gradient.square(), 1 - BETAS[1])
        values.addcmul_(momentum * (variance + VARIANCE_FLOOR).rsqrt_(), one, value=-rate)


@kernel
def _step(tickets: Integers, slots: tuple[tuple[Floats, ...], ...], rates: Floats, weights: Floats) -> None:
    count = len(weights)
    for job in claim_jobs(tickets, -(-count // _COLUMNS_PER_JOB)):
        for slot in range(len(slots)):
            values, gradients, momenta, variances = slots[slot]
            for row in range(len(values)):
                for first in range(job * _COLUMNS_PER_JOB, min((job + 1) * _COLUMNS_PER_JOB, count), WIDTH):
                    drawn, index = ~(load_part(weights, (first,)) == 0), (row, first)
                    if not bits(drawn):
                        continue
                    gradient = load_part(gradients, index)
                    momentum, variance = load_part(momenta, index), load_part(variances, index)
                    momentum += where(drawn, (gradient - momentum) * (1 - BETAS[0]), 0)
                    variance += where(drawn, (gradient * gradient - variance) * (1 - BETAS[1]), 0)
                    value = load_part(values, index)
                    rate = (maximum(value - 1, 0) * rates[slot, 1] + 1) * rates[slot, 0]
                    move = where(drawn, momentum / sqrt(variance + VARIANCE_FLOOR) * rate, 0)
                    store_part(momenta, index, momentum)
                    store_part(variances, index, variance)
                    store_part(values, index, maximum(value - move, 0) if rates[slot, 1] else value - move)
