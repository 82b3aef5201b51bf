"""Light on the sphere: HDR files, photometry and illuminance."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from panorama_hdr.errors import InputError

if TYPE_CHECKING:
    from panorama_hdr.lux import LuxReading, measure_lux

__all__ = ["InputError", "LuxReading", "measure_lux"]

_LAZY = {"LuxReading": "lux", "measure_lux": "lux"}  # loaded on first use, so that --help imports no NumPy


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
