"""HDR Gaussian splatting from single-exposure photos."""

from typing import TYPE_CHECKING

from panorama_hdr.errors import InputError
from panorama_hdr.lazy import lazy_names

if TYPE_CHECKING:
    from mono_hdr_gs.demo import run_demo
    from mono_hdr_gs.evaluate import evaluate_run
    from mono_hdr_gs.lighting.grid import GridPoint, LuxGrid
    from mono_hdr_gs.lighting.work_plane import GridLayout
    from mono_hdr_gs.output.camera_path import CameraPath, Keyframe, path_views, read_camera_path, write_camera_path
    from mono_hdr_gs.output.summary import Summary, summarise
    from mono_hdr_gs.output.views import render_view
    from mono_hdr_gs.pipeline.calibration import KnownDistance, calibrate
    from mono_hdr_gs.pipeline.fit import train
    from mono_hdr_gs.pipeline.grid import measure_grid, write_grid
    from mono_hdr_gs.pipeline.rendering import render_views
    from mono_hdr_gs.pipeline.results import export_ply, load_run, measure_lux, render_panorama
    from mono_hdr_gs.viewer.app import Viewer, open_viewer

__all__ = [
    "CameraPath",
    "GridLayout",
    "GridPoint",
    "InputError",
    "Keyframe",
    "KnownDistance",
    "LuxGrid",
    "Summary",
    "Viewer",
    "calibrate",
    "evaluate_run",
    "export_ply",
    "load_run",
    "measure_grid",
    "measure_lux",
    "open_viewer",
    "path_views",
    "read_camera_path",
    "render_panorama",
    "render_view",
    "render_views",
    "run_demo",
    "summarise",
    "train",
    "write_camera_path",
    "write_grid",
]

__getattr__ = lazy_names(
    __name__,
    {
        ".demo": ("run_demo",),
        ".evaluate": ("evaluate_run",),
        ".lighting.grid": ("GridPoint", "LuxGrid"),
        ".lighting.work_plane": ("GridLayout",),
        ".output.camera_path": ("CameraPath", "Keyframe", "path_views", "read_camera_path", "write_camera_path"),
        ".output.summary": ("Summary", "summarise"),
        ".output.views": ("render_view",),
        ".pipeline.calibration": ("KnownDistance", "calibrate"),
        ".pipeline.fit": ("train",),
        ".pipeline.grid": ("measure_grid", "write_grid"),
        ".pipeline.rendering": ("render_views",),
        ".pipeline.results": ("export_ply", "load_run", "measure_lux", "render_panorama"),
        ".viewer.app": ("Viewer", "open_viewer"),
    },
)
