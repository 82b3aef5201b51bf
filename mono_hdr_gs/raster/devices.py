"""Choosing a device, and drawing on whichever one holds the Gaussians."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Literal

import torch

from mono_hdr_gs.raster.cpu import draw as cpu
from mono_hdr_gs.raster.interface import Frame, Gaussians, Pinhole, Shading
from panorama_hdr.errors import InputError

DeviceName = Literal["cpu", "cuda"]


def rasterise(
    gaussians: Gaussians, shading: Shading, camera: Pinhole, background: tuple[float, ...] = (0.0, 0.0, 0.0)
) -> Frame:
    """Blends shaded Gaussians from near to far.

    Differentiable in the Gaussians and the shading curve. The direction that harmonics are read in counts as constant.
    """
    if gaussians.device.type == "cuda":
        from mono_hdr_gs.raster import cuda

        return cuda.draw(gaussians, shading, camera, background)
    return cpu.draw(gaussians, shading, camera, background)


@contextlib.contextmanager
def memory_errors_explained(remedy: str = "Free some, ask for less, or pass --device cpu.") -> Iterator[None]:
    """A block or a decorator in which running out of memory, on either device, raises `InputError`."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        # torch's CPU allocator has no exception of its own.
        if isinstance(error, MemoryError | torch.OutOfMemoryError) or "DefaultCPUAllocator" in str(error):
            raise InputError(f"out of memory. {remedy}") from error
        raise


def choose_device(name: DeviceName | None = None) -> torch.device:
    """CUDA if there is a card, or the device named. Raises `InputError` unless it is ready to draw."""
    if name == "cpu" or (name is None and not torch.cuda.is_available()):
        return torch.device("cpu")
    if torch.version.cuda is None:
        raise InputError(
            f"torch {torch.__version__} was built without CUDA. "
            "Install a CUDA build from https://pytorch.org/get-started, or pass --device cpu."
        )
    if not torch.cuda.is_available():
        raise InputError("torch finds no CUDA device. Check the driver with nvidia-smi, or pass --device cpu.")
    _load_gsplat_kernels()
    return torch.device("cuda")


def _load_gsplat_kernels() -> None:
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
