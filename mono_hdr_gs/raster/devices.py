"""Choosing a device, and drawing on whichever one holds the Gaussians."""

import contextlib
from collections.abc import Iterator
from typing import Literal

import torch

from mono_hdr_gs.raster.cpu import draw as cpu
from mono_hdr_gs.raster.cuda.backend import check_triton, gsplat_kernels
from mono_hdr_gs.raster.interface import Frame, Gaussians, Pinhole, Shading
from panorama_hdr.errors import InputError

DeviceName = Literal["cpu", "cuda"]


def rasterise(
    gaussians: Gaussians, shading: Shading, camera: Pinhole, background: tuple[float, ...] = (0.0, 0.0, 0.0)
) -> Frame:
    """Blends shaded Gaussians from near to far.

    Differentiable in the Gaussians and the shading curve. The direction that harmonics are read in counts as constant.
    """
    if gaussians.means.is_cuda:
        from mono_hdr_gs.raster.cuda import draw as cuda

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
    gsplat_kernels()
    check_triton()
    return torch.device("cuda")
