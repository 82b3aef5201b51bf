"""`perceptron` on a card, without ever storing the hidden layer.

A block of pixels is laid out like a row of the weights: its inputs, a one for the bias, and its outputs' gradients.
So the one matrix of weights, padded to 16 columns, serves in every product.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from mono_hdr_gs.compiled.cuda import cuda_kernel, product

_PIXELS, _COLUMNS = tl.constexpr(32), tl.constexpr(16)
_MAX_PROGRAMS = 528  # each adds its share of the weights' gradient once


class CudaPerceptron(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weights: Tensor) -> Tensor:
        (*batch, ins, count), (rows, columns) = inputs.shape, weights.shape[-2:]
        outs = columns - ins - 1
        ctx.tensors, outputs = (
            (inputs.contiguous(), weights.contiguous()),
            inputs.new_empty(*batch, outs, count),
        )
        ctx.grid = min(triton.cdiv(count, _PIXELS.value), _MAX_PROGRAMS), weights.numel() // (rows * columns)
        ctx.sizes = count, ins, outs, rows - 1
        _forward(ctx.grid, *ctx.tensors, outputs, *ctx.sizes, num_warps=8)
        return outputs

    @staticmethod
    def backward(ctx: Any, *by_outputs: Tensor) -> tuple[Tensor, Tensor]:
        by_inputs, by_weights = torch.empty_like(ctx.tensors[0]), torch.zeros_like(ctx.tensors[1])
        _backward(ctx.grid, *ctx.tensors, by_outputs[0].contiguous(), by_inputs, by_weights, *ctx.sizes, num_warps=8)
        return by_inputs, by_weights


@triton.jit
def _weight_places(columns: tl.constexpr, units: tl.constexpr) -> tl.tuple:
    """Of this network's hidden units [units, 16], of its outputs' biases [1, 16], and which columns exist."""
    column = tl.arange(0, _COLUMNS)[None, :]
    first = tl.program_id(1) * (units + 1) * columns + column
    return first + tl.arange(0, units)[:, None] * columns, first + units * columns, column < columns


@triton.jit
def _pixel_places(block: tl.tensor, count: int, first_column: tl.constexpr, rows: tl.constexpr) -> tl.tuple:
    """Where the entries [pixels, 16] of an array [networks, rows, count] lie, if its rows start at `first_column`."""
    pixel, row = block * _PIXELS + tl.arange(0, _PIXELS)[:, None], tl.arange(0, _COLUMNS)[None, :] - first_column
    return (tl.program_id(1) * rows + row).to(tl.int64) * count + pixel, (pixel < count) & (row >= 0) & (row < rows)


@triton.jit
def _inputs(inputs: tl.tensor, block: tl.tensor, count: int, ins: tl.constexpr) -> tl.tensor:
    places, real = _pixel_places(block, count, 0, ins)
    return tl.where(tl.arange(0, _COLUMNS)[None, :] == ins, 1, tl.load(inputs + places, real, 0))


@cuda_kernel
def _forward(
    inputs: tl.tensor,
    weights: tl.tensor,
    outputs: tl.tensor,
    count: int,
    ins: tl.constexpr,
    outs: tl.constexpr,
    units: tl.constexpr,
) -> None:
    of_units, of_biases, used = _weight_places(ins + 1 + outs, units)
    matrix, biases = tl.load(weights + of_units, used, 0), tl.load(weights + of_biases, used, 0)
    block = tl.program_id(0)
    while block * _PIXELS < count:
        hidden = tl.maximum(product(_inputs(inputs, block, count, ins), tl.trans(matrix)), 0)
        places, real = _pixel_places(block, count, ins + 1, outs)
        tl.store(outputs + places, product(hidden, matrix) + biases, real)
        block += tl.num_programs(0)


@cuda_kernel
def _backward(
    inputs: tl.tensor,
    weights: tl.tensor,
    by_outputs: tl.tensor,
    by_inputs: tl.tensor,
    by_weights: tl.tensor,
    count: int,
    ins: tl.constexpr,
    outs: tl.constexpr,
    units: tl.constexpr,
) -> None:
    of_units, of_biases, used = _weight_places(ins + 1 + outs, units)
    matrix = tl.load(weights + of_units, used, 0)
    by_matrix, by_biases = tl.zeros((units, _COLUMNS), tl.float32), tl.zeros((_PIXELS, _COLUMNS), tl.float32)
    block = tl.program_id(0)
    while block * _PIXELS < count:
        places, real = _pixel_places(block, count, ins + 1, outs)
        given, pulls = _inputs(inputs, block, count, ins), tl.load(by_outputs + places, real, 0)
        hidden = tl.maximum(product(given, tl.trans(matrix)), 0)
        by_hidden = tl.where(hidden > 0, product(pulls, tl.trans(matrix)), 0)
        by_matrix += product(tl.trans(by_hidden), given) + product(tl.trans(hidden), pulls)
        by_biases += pulls
        places, real = _pixel_places(block, count, 0, ins)
        tl.store(by_inputs + places, product(by_hidden, matrix), real)
        block += tl.num_programs(0)
    tl.atomic_add(by_weights + of_units, by_matrix, used, sem="relaxed")
    tl.atomic_add(by_weights + of_biases, tl.sum(by_biases, 0, keep_dims=True), used, sem="relaxed")
