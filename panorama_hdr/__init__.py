"""Light on the sphere: HDR from one 360° photo, HDR files, photometry and illuminance."""

from typing import TYPE_CHECKING

from panorama_hdr.errors import InputError
from panorama_hdr.lazy import lazy_names

if TYPE_CHECKING:
    from panorama_hdr.evaluate import Scores, evaluate_network
    from panorama_hdr.files.hdr import HdrImage, read_hdr, write_hdr
    from panorama_hdr.framing import Lens
    from panorama_hdr.lux import LuxReading, measure_lux
    from panorama_hdr.merge import Merge, merge_bracket
    from panorama_hdr.network.model import load_network
    from panorama_hdr.reconstruct import Reconstruction, reconstruct_photo, reconstruct_photos
    from panorama_hdr.train import Training, train_network
    from panorama_hdr.training.recipe import Recipe

__all__ = [
    "HdrImage", "InputError", "Lens", "LuxReading", "Merge", "Recipe", "Reconstruction", "Scores", "Training",
    "evaluate_network", "load_network", "measure_lux", "merge_bracket", "read_hdr", "reconstruct_photo",
    "reconstruct_photos", "train_network", "write_hdr",
]  # fmt: skip

__getattr__ = lazy_names(
    __name__,
    {
        ".evaluate": ("Scores", "evaluate_network"),
        ".files.hdr": ("HdrImage", "read_hdr", "write_hdr"),
        ".framing": ("Lens",),
        ".lux": ("LuxReading", "measure_lux"),
        ".merge": ("Merge", "merge_bracket"),
        ".network.model": ("load_network",),
        ".reconstruct": ("Reconstruction", "reconstruct_photo", "reconstruct_photos"),
        ".train": ("Training", "train_network"),
        ".training.recipe": ("Recipe",),
    },
)
