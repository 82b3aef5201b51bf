"""Light on the sphere: HDR from one 360° photo, HDR files, photometry and illuminance."""

from typing import TYPE_CHECKING

from panorama_hdr.errors import InputError
from panorama_hdr.lazy import lazy_names

if TYPE_CHECKING:
    from panorama_hdr.convert import Conversion, Viewing, convert_hdr
    from panorama_hdr.evaluate import Scores, evaluate_network
    from panorama_hdr.files.hdr import HdrImage, read_hdr, write_hdr
    from panorama_hdr.framing import Lens
    from panorama_hdr.lux import LuxReading, measure_lux
    from panorama_hdr.merge import Merge, merge_bracket
    from panorama_hdr.network.model import load_network
    from panorama_hdr.reconstruct import Reconstruction, reconstruct_photo, reconstruct_photos
    from panorama_hdr.report import LightingReport, lighting_report
    from panorama_hdr.report_pages import write_report
    from panorama_hdr.train import Training, train_network
    from panorama_hdr.training.recipe import Recipe

__all__ = [
    "Conversion", "HdrImage", "InputError", "Lens", "LightingReport", "LuxReading", "Merge", "Recipe", "Reconstruction",
    "Scores", "Training", "Viewing", "convert_hdr", "evaluate_network", "lighting_report", "load_network",
    "measure_lux", "merge_bracket", "read_hdr", "reconstruct_photo", "reconstruct_photos", "train_network", "write_hdr",
    "write_report",
]  # fmt: skip

__getattr__ = lazy_names(
    __name__,
    {
        ".convert": ("Conversion", "Viewing", "convert_hdr"),
        ".evaluate": ("Scores", "evaluate_network"),
        ".files.hdr": ("HdrImage", "read_hdr", "write_hdr"),
        ".framing": ("Lens",),
        ".lux": ("LuxReading", "measure_lux"),
        ".merge": ("Merge", "merge_bracket"),
        ".network.model": ("load_network",),
        ".reconstruct": ("Reconstruction", "reconstruct_photo", "reconstruct_photos"),
        ".report": ("LightingReport", "lighting_report"),
        ".report_pages": ("write_report",),
        ".train": ("Training", "train_network"),
        ".training.recipe": ("Recipe",),
    },
)
