"""Compiling kernels, and running them on every core.

A parallel kernel takes a ticket counter first and loops `for job in claim_jobs(tickets, count)`. Plain threads
run it with the GIL released. Unlike numba's own pool, they can be called from several threads at once, and
the results do not depend on their number.
"""

import hashlib
import math
import os
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
import torch
from numba import types
from numpy.typing import ArrayLike, NDArray

from mono_hdr_gs.compiled.lanes import intrinsic

Floats = NDArray[np.float32]
Integers = NDArray[np.integer]
Map = Callable[..., Iterator[Any]]
Vector = Any  # `Lanes` in a kernel's annotations

_kernel_threads = ContextVar("kernel_threads", default=0)
_njit: Callable[..., Any] = numba.njit  # whose annotations omit the options that save compile time

inlined = _njit(forceinline=True, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False)


def kernel(function: Callable[..., Any]) -> Any:
    """Compiles on first use and caches on disk.

    numba checks only a kernel's own file for changes, not those that it inlines code or constants from.
    Naming the kernel after every module that its own imports keeps an update from running stale machine code.
    """
    function.__qualname__ += f"_{_source_digest(function.__module__)}"
    return _njit(function, cache=True, nogil=True, error_model="numpy", no_cfunc_wrapper=True)


@cache
def _source_digest(module: str) -> str:
    """Covers a module of this package and, in turn, those of the package that it imports."""
    path = Path(__file__).parents[2].joinpath(*module.split(".")).with_suffix(".py")
    source = path.read_text("utf-8") if path.is_file() else ""
    imports = re.findall(r"^from (mono_hdr_gs\S*) import (\w*)", source, re.MULTILINE)
    digests = [_source_digest(name) for parent, child in imports for name in (parent, f"{parent}.{child}")]
    return hashlib.sha256("".join([source, *digests]).encode()).hexdigest()[:12]


@intrinsic
def _next_ticket(typing: Any, tickets: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        counter = context.make_array(tickets)(context, builder, values[0]).data
        return builder.atomic_rmw("add", counter, context.get_constant(types.int64, 1), "monotonic")

    return types.int64(tickets), lower


@numba.njit
def claim_jobs(tickets: Integers, count: int) -> Iterator[int]:
    """The numbers below `count` that this thread draws from the counter that all the threads share."""
    job = _next_ticket(tickets)
    while job < count:
        yield job
        job = _next_ticket(tickets)


@cache
def _workers(process_id: int) -> ThreadPoolExecutor:
    """One pool a process, because threads do not survive a fork."""
    return ThreadPoolExecutor(os.cpu_count(), "mono-hdr-gs")


@contextmanager
def kernels_keep_the_cores() -> Iterator[None]:
    """Runs torch's own operations on one thread, for loops that alternate them with kernels.

    Otherwise torch's threads spin on the cores that the next kernel needs, and its sums depend on their number.
    """
    count = torch.get_num_threads()
    token = _kernel_threads.set(count)
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(count)
        _kernel_threads.reset(token)


@contextmanager
def one_core_each(most: int) -> Iterator[Map]:
    """A `map` for jobs that each keep to one core, which leaves none idle between their kernels."""
    with ThreadPoolExecutor(min(most, torch.get_num_threads())) as pool, kernels_keep_the_cores():
        yield pool.map


def run_parallel(function: Callable[..., None], *arguments: Any) -> None:
    """Runs a parallel kernel on as many threads as torch uses."""
    tickets = np.zeros(1, np.int64)
    pool, threads = _workers(os.getpid()), _kernel_threads.get() or torch.get_num_threads()
    helpers = [pool.submit(function, tickets, *arguments) for _ in range(threads - 1)]
    function(tickets, *arguments)
    for helper in helpers:
        if not helper.cancel():
            helper.result()


def as_array(tensor: torch.Tensor) -> NDArray[Any]:
    """A CPU tensor's memory as a C-contiguous array."""
    return tensor.detach().contiguous().numpy()


def beside(tensor: torch.Tensor, values: ArrayLike) -> torch.Tensor:
    """A few `values` as floats on the tensor's device. Unlike `new_tensor`, it does not wait for a card to be idle."""
    return torch.from_numpy(np.array(values, np.float32, order="C")).to(tensor.device, non_blocking=True)


def aligned_empty(*shape: int) -> Floats:
    """Uninitialised floats that start on a cache line. Unlike torch, NumPy asks for huge pages, which is faster."""
    size = math.prod(shape)
    buffer = np.empty(size + 16, np.float32)
    first = -(buffer.ctypes.data // 4) % 16
    return buffer[first : first + size].reshape(shape)


@numba.njit(error_model="numpy")
def scratch(rows: int, columns: int) -> Floats:
    """Zeros for use inside a kernel, starting on a cache line."""
    buffer = np.zeros(rows * columns + 16, np.float32)
    first = -(np.int64(buffer.ctypes.data) // 4) % 16
    return buffer[first : first + rows * columns].reshape(rows, columns)
