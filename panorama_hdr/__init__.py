"""Light on the sphere: HDR files, photometry and illuminance."""

from typing import TYPE_CHECKING

from panorama_hdr.errors import InputError
from panorama_hdr.lazy import lazy_names

if TYPE_CHECKING:
    from panorama_hdr.files.hdr import HdrImage, read_hdr, write_hdr
    from panorama_hdr.lux import LuxReading, measure_lux

__all__ = ["HdrImage", "InputError", "LuxReading", "measure_lux", "read_hdr", "write_hdr"]

__getattr__ = lazy_names(
    __name__, {".files.hdr": ("HdrImage", "read_hdr", "write_hdr"), ".lux": ("LuxReading", "measure_lux")}
)
