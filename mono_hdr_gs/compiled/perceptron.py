"""A ReLU layer between three inputs and six outputs, for every pixel of a picture.

The CPU kernels never store the hidden layer, which would be 128 numbers a pixel.
"""

from typing import Any

import torch
from torch import Tensor

from mono_hdr_gs.compiled.kernels import Floats, Integers, as_array, claim_jobs, inlined, kernel, run_parallel, scratch
from mono_hdr_gs.compiled.lanes import WIDTH, maximum, spread, totals, where
from mono_hdr_gs.compiled.memory import load, load_part, store, store_part

_BLOCK = 512  # pixels a job; their inputs and gradients stay in the first-level cache
_PITCH = _BLOCK + WIDTH  # keeps the rows from competing for the same cache sets


def perceptron(inputs: Tensor, weights: Tensor) -> Tensor:
    """[O, P] from `inputs` [I, P]. Row h of `weights` [H + 1, I + 1 + O] has hidden unit h's weights on the inputs,
    its bias, and its weights in the outputs. The last row ends with the outputs' biases.

    Leading axes, if any, are a batch of separate networks.
    """
    if inputs.is_cuda:
        from mono_hdr_gs.compiled.perceptron_cuda import CudaPerceptron

        return CudaPerceptron.apply(inputs, weights)
    if inputs.shape[:-1] == (3,) and weights.shape[1] == 10:
        return _Fused.apply(inputs, weights)
    return torch_perceptron(inputs, weights)


def torch_perceptron(inputs: Tensor, weights: Tensor) -> Tensor:
    incoming, bias, outgoing = weights.tensor_split([inputs.shape[-2], inputs.shape[-2] + 1], dim=-1)
    hidden = (incoming[..., :-1, :] @ inputs).add_(bias[..., :-1, :]).relu_()
    return outgoing[..., :-1, :].mT @ hidden + outgoing[..., -1:, :].mT


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weights: Tensor) -> Tensor:
        ctx.arrays, outputs = (as_array(inputs), as_array(weights)), torch.empty(6, inputs.shape[1])
        run_parallel(_forward, *ctx.arrays, outputs.numpy())
        return outputs

    @staticmethod
    def backward(ctx: Any, *by_outputs: Tensor) -> tuple[Tensor, Tensor]:
        inputs, weights = ctx.arrays
        by_inputs, shares = torch.empty(inputs.shape), torch.zeros(-(-inputs.shape[1] // _BLOCK), *weights.shape)
        run_parallel(_backward, inputs, weights, as_array(by_outputs[0]), by_inputs.numpy(), shares.numpy())
        by_weights = shares.sum(0)
        by_weights[-1, 4:] = by_outputs[0].sum(1)
        return by_inputs, by_weights


@inlined
def _hidden(w: Floats, unit: int, red: Any, green: Any, blue: Any) -> Any:
    return maximum(red * w[unit, 0] + (green * w[unit, 1] + (blue * w[unit, 2] + w[unit, 3])), 0)


@kernel
def _forward(tickets: Integers, inputs: Floats, w: Floats, outputs: Floats) -> None:
    count, units = inputs.shape[1], len(w) - 1
    for job in claim_jobs(tickets, -(-count // _BLOCK)):
        for x in range(job * _BLOCK, min((job + 1) * _BLOCK, count), WIDTH):
            red, green, blue = load_part(inputs, (0, x)), load_part(inputs, (1, x)), load_part(inputs, (2, x))
            a = b = c = d = e = f = spread(0)
            for unit in range(units):
                hidden = _hidden(w, unit, red, green, blue)
                a, b, c = a + hidden * w[unit, 4], b + hidden * w[unit, 5], c + hidden * w[unit, 6]
                d, e, f = d + hidden * w[unit, 7], e + hidden * w[unit, 8], f + hidden * w[unit, 9]
            sums = a, b, c, d, e, f
            for k in range(6):
                store_part(outputs, (k, x), sums[k] + w[units, 4 + k])


@kernel
def _backward(
    tickets: Integers, inputs: Floats, w: Floats, by_outputs: Floats, by_inputs: Floats, by_w: Floats
) -> None:
    """Fills `by_inputs`, and each job's share of the hidden units' rows in `by_w` [jobs, H + 1, 10]."""
    count, rows = inputs.shape[1], scratch(12, _PITCH)  # the inputs, their gradients, and the outputs' gradients
    for job in claim_jobs(tickets, len(by_w)):
        first, length = job * _BLOCK, min(_BLOCK, count - job * _BLOCK)
        for x in range(0, length, WIDTH):
            for k in range(3):
                store(rows, (k, x), load_part(inputs, (k, first + x)))
                store(rows, (3 + k, x), 0)
            for k in range(6):
                store(rows, (6 + k, x), load_part(by_outputs, (k, first + x)))
        for unit in range(len(w) - 1):
            by_red = by_green = by_blue = by_bias = a = b = c = d = e = f = spread(0)
            for x in range(0, length, WIDTH):
                red, green, blue = load(rows, (0, x)), load(rows, (1, x)), load(rows, (2, x))
                hidden, pull = _hidden(w, unit, red, green, blue), spread(0)
                for k in range(6):
                    pull += load(rows, (6 + k, x)) * w[unit, 4 + k]
                a, b = a + hidden * load(rows, (6, x)), b + hidden * load(rows, (7, x))
                c, d = c + hidden * load(rows, (8, x)), d + hidden * load(rows, (9, x))
                e, f = e + hidden * load(rows, (10, x)), f + hidden * load(rows, (11, x))
                pull = where(hidden > 0, pull, 0)
                by_red, by_green, by_blue = by_red + pull * red, by_green + pull * green, by_blue + pull * blue
                by_bias += pull
                for k in range(3):
                    store(rows, (3 + k, x), load(rows, (3 + k, x)) + pull * w[unit, k])
            store_part(by_w, (job, unit, 0), totals((by_red, by_green, by_blue, by_bias, a, b, c, d, e, f)))
        for x in range(0, length, WIDTH):
            for k in range(3):
                store_part(by_inputs, (k, first + x), load(rows, (3 + k, x)))
