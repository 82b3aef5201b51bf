"""Compiling Triton kernels, and the pieces that several share. Import it only on the way to a card."""

import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any

import triton
import triton.language as tl


def cuda_kernel(function: Callable[..., None]) -> Callable[..., None]:
    """A kernel to call with its grid first.

    It compiles on first use and caches on disk: once, where Triton would again for each kind of size and address.
    """
    varying = [p.name for p in inspect.signature(function).parameters.values() if p.annotation is not tl.constexpr]
    kernel = triton.jit(function, do_not_specialize=varying, do_not_specialize_on_alignment=varying)
    return lambda grid, *arguments, **options: kernel[grid](*arguments, enable_fp_fusion=True, **options)


def for_cuda_kernels(arithmetic: Callable[..., Any]) -> Any:
    """Plain `arithmetic` on arguments of `Any` type, as a function that kernels can call."""
    names = {"__name__": arithmetic.__module__, "tl": tl, "Any": tl.tensor}
    return triton.jit(FunctionType(arithmetic.__code__, names))


@triton.jit
def block_indices(count: int, size: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """This program's `size` indices, and which of them are below `count`."""
    indices = tl.program_id(0).to(tl.int64) * size + tl.arange(0, size)
    return indices, indices < count


@triton.jit
def _segment(knots: int, x: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    position = x * (knots - 1)
    knot = tl.minimum(tl.where(position > 0, position, 0), knots - 2).to(tl.int32)  # NaN reads the first
    return knot, position - knot


@triton.jit
def curve_and_slope(table: tl.tensor, knots: int, x: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """`apply_curve`, with its derivative."""
    knot, fraction = _segment(knots, x)
    low = tl.load(table + knot)
    rise = tl.load(table + knot + 1) - low
    return low + fraction * rise, rise * (knots - 1)


@triton.jit
def add_table_gradient(by_table: tl.tensor, knots: int, x: tl.tensor, gradient: tl.tensor) -> None:
    """Shares the gradient of the curve's value at `x` between the two knots around it."""
    knot, fraction = _segment(knots, x)
    tl.atomic_add(by_table + knot, gradient * (1 - fraction), gradient != 0, sem="relaxed")
    tl.atomic_add(by_table + knot + 1, gradient * fraction, gradient != 0, sem="relaxed")


@triton.jit
def product(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    """A matrix product as precise as float32's, on the tensor cores of cards that have them."""
    return tl.dot(a, b, input_precision="tf32x3")
