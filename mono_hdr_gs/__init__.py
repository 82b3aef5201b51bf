"""HDR Gaussian splatting from single-exposure photos."""

from typing import TYPE_CHECKING

from panorama_hdr.errors import InputError
from panorama_hdr.lazy import lazy_names

if TYPE_CHECKING:
    from mono_hdr_gs.demo import run_demo
    from mono_hdr_gs.evaluate import evaluate_run
    from mono_hdr_gs.output.views import render_view
    from mono_hdr_gs.pipeline.calibration import calibrate
    from mono_hdr_gs.pipeline.fit import train
    from mono_hdr_gs.pipeline.results import export_ply, load_run, measure_lux, render_panorama, render_views

__all__ = [
    "InputError",
    "calibrate",
    "evaluate_run",
    "export_ply",
    "load_run",
    "measure_lux",
    "render_panorama",
    "render_view",
    "render_views",
    "run_demo",
    "train",
]

__getattr__ = lazy_names(
    __name__,
    {
        ".demo": ("run_demo",),
        ".evaluate": ("evaluate_run",),
        ".output.views": ("render_view",),
        ".pipeline.calibration": ("calibrate",),
        ".pipeline.fit": ("train",),
        ".pipeline.results": ("export_ply", "load_run", "measure_lux", "render_panorama", "render_views"),
    },
)
