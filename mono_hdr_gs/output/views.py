"""Views of a trained scene, as linear radiance and as the camera would have recorded them."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from mono_hdr_gs.capture.cameras import Camera, distortion_map
from mono_hdr_gs.capture.faces import assemble
from mono_hdr_gs.capture.survey import View
from mono_hdr_gs.output.depth import depth_planes, with_depth
from mono_hdr_gs.output.lenses import with_projection
from mono_hdr_gs.raster.interface import Frame, Gaussians, Pinhole
from mono_hdr_gs.scene.run import Run
from panorama_hdr.errors import InputError
from panorama_hdr.files.hdr import HdrImage
from panorama_hdr.files.photos import as_stored

MAX_STOPS = 60


@dataclass(frozen=True)
class RenderedView:
    hdr: HdrImage
    ldr: NDArray[np.uint8]  # [H, W, 3]


def exposure_gain(stops: float) -> float:
    if not abs(stops) <= MAX_STOPS:
        raise InputError(f"--ev must be within ±{MAX_STOPS} stops, not {stops}")
    return 2**stops


def view_gain(run: Run, view: View, ev: float) -> NDArray[np.float32]:
    """The view's RGB gain [3], or [1] if it is grey, which multiplies a picture several times faster."""
    gain = run.gain(view) * exposure_gain(ev)
    return gain[:1] if gain.min() == gain.max() else gain


def render_view(
    run: Run, view: View, ev: float = 0.0, *, depth: bool = False, max_px: int | None = None
) -> RenderedView:
    """One view on its photo's stored pixel grid, distortion included.

    Args:
        run: A loaded run.
        view: One of `run.survey.views`, or a new one.
        ev: Brightens the LDR picture, in stops.
        depth: Whether to draw `hdr.depth` too, which is a second drawing.
        max_px: Shrinks the picture until its longer side is at most this.
    """
    gain, grid = view_gain(run, view, ev), grid_camera(view, max_px)
    drawn = on_view_grid(run, view, run.draw_recorded, max_px)
    if run.has_vignetting and view in run.survey.views:
        falloff = run.physical.falloff(grid.pinhole)
        gain = gain * (_distorted(falloff, grid, 1) if grid.is_distorted else falloff)[..., None]
    ldr = run.converters.photograph(drawn[..., -3:], gain)
    radiance = np.ascontiguousarray(drawn[..., :3])
    radiance *= run.radiance_scale
    radiance, ldr = (as_stored(picture, view.turned_by) for picture in (radiance, ldr))
    hdr = HdrImage(radiance, run.calibration != "relative", "perspective", attributes={"calibration": run.calibration})
    if depth:
        planes = on_view_grid(
            run, view, lambda camera: depth_planes(run, camera, not grid.is_wide), max_px, sharp=False
        )
        hdr = with_depth(hdr, run, as_stored(planes, view.turned_by), not grid.is_wide)
    return RenderedView(with_projection(hdr, grid, view.turned_by), ldr)


@torch.no_grad()
def on_view_grid(
    run: Run, view: View, draw: Callable[[Pinhole], Frame], max_px: int | None = None, sharp: bool = True
) -> NDArray[np.float32]:
    """What `draw` shows, as [H, W, C] on the grid of the view's camera. `as_stored` turns that to the photo's."""
    grid, pictures = grid_camera(view, max_px), []
    sharp &= grid.is_distorted and isinstance(run.scene, Gaussians)  # a field is too slow, and no finer than a pixel
    # A new view has no blur of its own to have been trained under, so it takes that of a typical photo.
    trained = next(iter(view.faces().values())) if view in run.survey.views else None
    for face in replace(view, camera=grid).faces().values():
        # Sharper filters would ring around lamps, so the bilinear warp is given finer pixels instead.
        magnification = math.ceil(2 / face.camera.excess_over(run.max_photo_px)) if sharp else 1
        camera = run.survey.pinhole(face)
        camera = camera.resized(camera.width * magnification, camera.height * magnification)
        image = draw(run.as_trained(camera, face if trained and grid is view.camera else trained)).image
        picture = np.asarray(cv2.merge(list(image.cpu().numpy())), np.float32)
        pictures.append(np.maximum(picture, 0, out=picture))
    if grid.is_wide:
        return assemble(grid, pictures)
    return _distorted(pictures[0], grid, magnification) if grid.is_distorted else pictures[0]


def grid_camera(view: View, max_px: int | None) -> Camera:
    camera = view.camera
    if max_px is None or (excess := camera.excess_over(max_px)) == 1:
        return camera
    return camera.resized(max(1, round(camera.width / excess)), max(1, round(camera.height / excess)))


def _distorted(picture: NDArray[np.float32], camera: Camera, magnification: int) -> NDArray[np.float32]:
    source = distortion_map(camera) * magnification + (magnification - 1) / 2
    return np.asarray(cv2.remap(picture, source, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE))


def file_stems(views: tuple[View, ...]) -> list[str]:
    """Each photo's name without its suffix, or with it where two would otherwise collide."""
    stems = [str(PurePosixPath(view.name).with_suffix("")) for view in views]
    counts = Counter(stem.casefold() for stem in stems)
    return [stem if counts[stem.casefold()] == 1 else view.name for stem, view in zip(stems, views, strict=True)]
