"""Loading the compiled code that drawing on a card needs."""

import contextlib
import subprocess
import sys
from functools import cache
from importlib.util import find_spec
from typing import Any

import torch

from panorama_hdr.errors import InputError


@cache
def gsplat_kernels() -> Any:
    """gsplat's extension module, built first if need be. Raises `InputError` if it cannot be."""
    remedy = (
        f"Install the CUDA {torch.version.cuda} toolkit and a C++ compiler, and put nvcc on PATH or set CUDA_HOME; "
        "or install a gsplat 1.5.3 wheel built for this torch; or pass --device cpu."
    )
    try:
        with contextlib.redirect_stdout(sys.stderr):  # gsplat reports its build on stdout, which --json owns
            from gsplat.cuda._backend import _C as kernels
    except (ImportError, OSError, RuntimeError) as error:
        lines = str(error).strip().splitlines() or [type(error).__name__]
        cause = next((line for line in lines if "error:" in line), lines[0])
        raise InputError(f"gsplat could not build its CUDA kernels ({cause[:300]}). {remedy}") from error
    if kernels is None:
        raise InputError(f"gsplat needs nvcc to build its CUDA kernels, and found none. {remedy}")
    return kernels


def check_triton() -> None:
    """Triton comes with torch on Linux. It builds its launchers with a C compiler."""
    if not find_spec("triton"):
        raise InputError("CUDA needs Triton: pip install triton (on Windows, triton-windows), or pass --device cpu.")
    import triton

    try:
        triton.runtime.driver.active.get_current_target()
    except (RuntimeError, OSError, subprocess.CalledProcessError) as error:
        raise InputError(
            f"Triton could not start ({error}). Install a C compiler and Python's headers, or pass --device cpu."
        ) from error
