"""A first look at a trained run: a few lines of text, and a preview sheet."""

import math
import shlex
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import cv2
import numpy as np
from numpy.typing import NDArray

from mono_hdr_gs.capture.folders import find_masks
from mono_hdr_gs.capture.photo_files import read_pixels
from mono_hdr_gs.capture.survey import View
from mono_hdr_gs.lighting.illuminance import SceneLux, scene_lux
from mono_hdr_gs.lighting.probes import draw_probe, panorama_axes
from mono_hdr_gs.output.preview import Tile, draw_preview
from mono_hdr_gs.output.views import render_view, view_gain
from mono_hdr_gs.raster.devices import memory_errors_explained
from mono_hdr_gs.raster.interface import Gaussians
from mono_hdr_gs.scene.run import Run
from panorama_hdr.errors import InputError
from panorama_hdr.false_colour import LuminanceScale, false_colour, format_level, legend
from panorama_hdr.files.photos import upright, write_png
from panorama_hdr.photometry.luminance import EFFICACY, luminance_cd_m2

PREVIEW = "preview.png"
_VIEWS, _MAX_VIEW_PX, _MAX_PHOTO_PIXELS = 3, 1024, 30e6  # the last is in all, as decoding would take the longest
_MAX_FIELD_PX, _PANORAMA_PX = 400, 676
_STOPS = (-6, -4, -2, 0, 2)
_DARKEST_SHARE = 0.01
_MAX_PSNR = 100.0
_UNSEEN = np.uint8(128)
_ARBITRARY = "relative; without HDR truth the paper's method gives arbitrary HDR, and no lux"
_SCALE_SOURCES = {
    "meters": "absolute, from light-meter readings",
    "exif": "absolute, from the photos' exposure",
    "file": "absolute, from the pictures' headers",
    "relative": "relative, as the photos state no absolute exposure; lux needs a meter reading",
}


@dataclass(frozen=True)
class Summary:
    """What `summarise` found. `str` gives it as text.

    Attributes:
        lines: The findings, for people.
        next_commands: Commands to try, quoted for a shell.
        preview: The sheet that was written.
        psnr: The mean over the few views shown, in dB, or None if their photos are gone.
        stops: The dynamic range of the panorama at the middle, from its darkest 1% to its brightest pixel.
        lux: The reading at the middle, facing up, or None if the run is relative.
    """

    lines: tuple[str, ...]
    next_commands: tuple[str, ...]
    preview: Path
    psnr: float | None
    stops: float
    lux: SceneLux | None

    def __str__(self) -> str:
        return "\n".join([*self.lines, f"Preview: {self.preview}", "Next:", *(f"  {c}" for c in self.next_commands)])


@dataclass(frozen=True)
class _Comparison:
    view: View
    radiance: NDArray[np.float32]  # in the run's file units
    tiles: list[Tile]
    psnr: float | None


@memory_errors_explained()
def summarise(run: Run, preview: Path | str | None = None) -> Summary:
    """Sums up a run from a few views and one panorama, and writes the sheet, by default as RUN/preview.png."""
    survey, path = run.survey, Path(run.name, PREVIEW) if preview is None else Path(preview)
    comparisons = [_compare(run, view) for view in _few_views(survey.test_views or survey.training_photos)]
    scores = [comparison.psnr for comparison in comparisons if comparison.psnr is not None]
    middle, is_absolute = np.array(survey.centre), run.calibration != "relative"
    probe = draw_probe(run, middle, panorama_axes(run), _PANORAMA_PX, exact=False)
    levels = luminance_cd_m2(probe.radiance) * (run.radiance_scale / (1 if is_absolute else EFFICACY))
    is_seen = probe.coverage > 0.5
    seen = levels[is_seen & (levels > 0)]
    darkest, brightest = np.quantile(seen, (_DARKEST_SHARE, 1)).tolist() if seen.size else (1.0, 1.0)
    stops, lux = math.log2(brightest / darkest), scene_lux(run, middle, np.array(survey.up)) if is_absolute else None

    held_out = f", {len(survey.test_views):,} held out" if survey.test_views else ""
    span = f", from {format_level(darkest)} to {format_level(brightest)} cd/m2" if is_absolute else ""
    lines = [
        f"Photos: {len(survey.training_photos):,} trained on{held_out}",
        _psnr_line(run, scores),
        f"Scale: {_ARBITRARY if run.is_arbitrary else _SCALE_SOURCES[run.calibration]}",
        f"Dynamic range: {f'{stops:.1f} stops{span}' if seen.size else 'unknown, as seen from the middle'}",
        *([f"Lux at the middle, facing up: {'. '.join(lux.in_words())}"] if lux else []),
    ]
    scale = LuminanceScale.around(seen)
    rows = [
        [tile for comparison in comparisons for tile in comparison.tiles],
        _exposures(run, max(comparisons, key=lambda comparison: comparison.radiance.mean())),
        [
            Tile(run.converters.photograph(probe.radiance, 1), "The panorama at the middle"),
            Tile(np.where(is_seen[..., None], false_colour(levels, scale), _UNSEEN), "Luminance; grey is unseen"),
        ],
    ]
    write_png(path, draw_preview(lines, rows, legend(scale, "cd/m²" if is_absolute else "relative", _PANORAMA_PX)))
    return Summary(tuple(lines), _next_commands(run), path, fmean(scores) if scores else None, stops, lux)


def _few_views(views: tuple[View, ...]) -> list[View]:
    affordable = int(_MAX_PHOTO_PIXELS / (views[0].camera.width * views[0].camera.height))
    count = max(1, min(1 if views[0].camera.is_wide else _VIEWS, len(views), affordable))
    return [views[int((index + 0.5) * len(views) / count)] for index in range(count)]


def _compare(run: Run, view: View) -> _Comparison:
    """As in `eval`, pixels that a mask hides count as correct."""
    max_px = _MAX_VIEW_PX if isinstance(run.scene, Gaussians) else _MAX_FIELD_PX
    rendered, folder = render_view(run, view, max_px=max_px), Path(run.photo_folder)
    shown, size = upright(rendered.ldr, view.orientation), rendered.ldr.shape[1::-1]
    try:
        pixels = read_pixels(folder / view.name, (find_masks(folder.parent, folder, [view.name]) or {}).get(view.name))
    except (InputError, OSError):
        return _Comparison(view, rendered.hdr.radiance, [Tile(shown, f"{view.name}: render")], None)
    photo = np.asarray(cv2.resize(pixels.codes(view.mid_grey_cd_m2), size, interpolation=cv2.INTER_AREA), np.uint8)
    ignored = cv2.resize(pixels.ignored, size, interpolation=cv2.INTER_NEAREST_EXACT)
    psnr = min(_MAX_PSNR, cv2.PSNR(cv2.copyTo(rendered.ldr, ignored, photo.copy()), rendered.ldr))
    tiles = [Tile(upright(photo, view.orientation), f"{view.name}: photo"), Tile(shown, f"render, {psnr:.1f} dB")]
    return _Comparison(view, rendered.hdr.radiance, tiles, psnr)


def _exposures(run: Run, comparison: _Comparison) -> list[Tile]:
    view, step = comparison.view, math.ceil(len(comparison.radiance) / _PANORAMA_PX)
    radiance = upright(comparison.radiance[::step, ::step], view.orientation) / run.radiance_scale
    return [Tile(run.converters.photograph(radiance, view_gain(run, view, ev)), f"{ev:+d} EV") for ev in _STOPS]


def _psnr_line(run: Run, scores: list[float]) -> str:
    if not scores:
        return "PSNR: unknown, as the photos cannot be read"
    survey = run.survey
    if survey.test_views:
        return f"PSNR: {fmean(scores):.1f} dB on {len(scores)} of {len(survey.test_views):,} held-out views"
    return (
        f"PSNR: {fmean(scores):.1f} dB on {len(scores)} of {len(survey.training_photos):,} training views; "
        "--holdout 8 scores unseen ones"
    )


def _next_commands(run: Run) -> tuple[str, ...]:
    folder = shlex.quote(f"./{run.name}" if run.name.startswith("-") else run.name)
    commands = [
        f"view {folder}",
        f"render {folder} --views orbit --out orbit.mp4",
        f"panorama {folder} --out probe.exr",
    ]
    if not run.is_arbitrary:
        commands.append(f"calibrate {folder} --meters meters.csv" if run.calibration == "relative" else f"lux {folder}")
    if isinstance(run.scene, Gaussians):
        commands.append(f"export {folder} --out scene.ply")
    return tuple(f"mono-hdr-gs {command}" for command in commands)
