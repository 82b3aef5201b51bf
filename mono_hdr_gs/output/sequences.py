"""Many views, drawn one after another while other threads compress them: into a folder, or a video."""

from collections import Counter, deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from mono_hdr_gs.capture.survey import View
from mono_hdr_gs.output.views import RenderedView, file_stems, grid_camera, on_view_grid, render_view, view_gain
from mono_hdr_gs.scene.run import Run
from panorama_hdr.camera.exposure import MID_GREY_CODE
from panorama_hdr.camera.response import srgb_to_linear
from panorama_hdr.errors import InputError
from panorama_hdr.files.hdr import PrimariesName, write_hdr
from panorama_hdr.files.photos import as_stored, upright, write_png
from panorama_hdr.files.ultra_hdr import write_ultra_hdr
from panorama_hdr.progress import Progress, Reporter

MAX_PHOTO_VIDEO_PX = 3840
_MAX_WRITERS = 4


def write_stills(
    run: Run, views: tuple[View, ...], folder: Path, ev: float, jpeg: bool, primaries: PrimariesName, report: Reporter
) -> list[Path]:
    """STEM.exr and STEM.png for each view, and STEM.jpg in Ultra HDR if `jpeg`."""
    stems = file_stems(views)
    if outside := [stem for stem in stems if Path(stem).is_absolute() or ".." in Path(stem).parts]:
        raise InputError(f"{folder}: the view {outside[0]!r} would be written outside this folder")

    def write(view: View, stem: str, rendered: RenderedView) -> list[Path]:
        paths = [folder / f"{stem}.{suffix}" for suffix in ("exr", "png", "jpg")[: 3 if jpeg else 2]]
        write_hdr(paths[0], rendered.hdr, primaries)
        write_png(paths[1], rendered.ldr)
        if jpeg:
            light = rendered.hdr.radiance * (_display_gain(run, view, ev) / run.radiance_scale)
            write_ultra_hdr(paths[2], upright(light, view.orientation))
        return paths

    jobs = (
        partial(write, view, stem, render_view(run, view, ev, depth=True))
        for view, stem in zip(views, stems, strict=True)
    )
    written = _overlapped(jobs, len(views), min(torch.get_num_threads(), _MAX_WRITERS), report)
    return [path for paths in written for path in paths]


def write_video(
    run: Run, views: tuple[View, ...], path: Path, fps: float, ev: float, hdr: bool, report: Reporter
) -> None:
    """One upright frame for each view, at the size that most of them have."""
    from mono_hdr_gs.output.video import video_writer  # PyAV is slow to load

    max_px = MAX_PHOTO_VIDEO_PX if views[0] in run.survey.views else None

    def draw(view: View) -> NDArray:
        if hdr:
            return display_light(run, view, ev, max_px)
        return upright(render_view(run, view, ev, max_px=max_px).ldr, view.orientation)

    sizes = Counter(_upright_size(view, max_px) for view in views)
    with video_writer(path, *sizes.most_common(1)[0][0], fps, hdr) as add:
        _overlapped((partial(add, draw(view)) for view in views), len(views), 1, report)


def display_light(run: Run, view: View, ev: float, max_px: int | None = None) -> NDArray[np.float32]:
    """The upright view for an HDR display: linear, unclipped, and with mid grey where its LDR picture has it."""
    radiance = on_view_grid(run, view, run.draw, max_px)
    radiance *= _display_gain(run, view, ev)
    return upright(as_stored(radiance, view.turned_by), view.orientation)


def _display_gain(run: Run, view: View, ev: float) -> NDArray[np.float32]:
    return view_gain(run, view, ev) * (float(srgb_to_linear(MID_GREY_CODE)) / run.converters.mid_grey)


def _upright_size(view: View, max_px: int | None) -> tuple[int, int]:
    camera = grid_camera(view, max_px)
    is_sideways = view.orientation > 4 and not view.posed_upright
    return (camera.height, camera.width) if is_sideways else (camera.width, camera.height)


def _overlapped[Result](
    jobs: Iterable[Callable[[], Result]], count: int, workers: int, report: Reporter
) -> list[Result]:
    """Runs each job on a thread while this one draws the next. Only a few are ever in memory."""
    results: list[Result] = []
    with ThreadPoolExecutor(workers) as pool:
        pending: deque[Future[Result]] = deque()
        for done, job in enumerate(jobs, 1):
            pending.append(pool.submit(job))
            while len(pending) > (workers if done < count else 0):
                results.append(pending.popleft().result())
            report(Progress("Rendering", done, count))
    return results
