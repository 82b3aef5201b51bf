"""Views of a trained scene, as linear radiance and as the camera would have recorded them."""

import math
from collections import Counter
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from mono_hdr_gs.capture.cameras import distortion_map
from mono_hdr_gs.capture.faces import assemble
from mono_hdr_gs.capture.survey import View
from mono_hdr_gs.scene.run import Run
from panorama_hdr.errors import InputError
from panorama_hdr.files.hdr import HdrImage, Projection, write_hdr
from panorama_hdr.files.photos import as_stored, write_png

MAX_STOPS = 60


@dataclass(frozen=True)
class RenderedView:
    hdr: HdrImage
    ldr: NDArray[np.uint8]  # [H, W, 3]


def exposure_gain(stops: float) -> float:
    if not abs(stops) <= MAX_STOPS:
        raise InputError(f"--ev must be within ±{MAX_STOPS} stops, not {stops}")
    return 2**stops


@torch.no_grad()
def render_view(run: Run, view: View, ev: float = 0.0) -> RenderedView:
    """One view on its photo's stored pixel grid, distortion included. `ev` brightens the LDR picture, in stops."""
    gain, pictures = run.gain(view) * exposure_gain(ev), []
    for face in view.faces().values():
        # Sharper filters would ring around lamps, so the bilinear warp is given finer pixels instead.
        magnification = math.ceil(2 / face.camera.excess_over(run.max_photo_px)) if view.camera.is_distorted else 1
        camera = run.survey.pinhole(face)
        camera = camera.resized(camera.width * magnification, camera.height * magnification)
        image = run.draw(run.as_trained(camera, face)).image
        pictures.append(np.maximum(cv2.merge(list(image.cpu().numpy())), 0, dtype=np.float32))
    if view.camera.is_wide:
        radiance = assemble(view.camera, pictures)
    else:
        radiance = _distorted(pictures[0], view, magnification) if view.camera.is_distorted else pictures[0]
    if run.converters.vignetting and view in run.survey.views:
        falloff = run.converters.falloff(view.camera.pinhole)
        gain = gain * (_distorted(falloff, view, 1) if view.camera.is_distorted else falloff)[..., None]
    ldr = run.converters.photograph(radiance, gain)
    radiance, ldr = (as_stored(picture, view.turned_by) for picture in (radiance, ldr))
    projection: Projection = "latlong" if view.camera.is_spherical else "perspective"
    attributes = {"calibration": run.calibration}
    hdr = HdrImage(radiance * run.radiance_scale, run.calibration != "relative", projection, attributes=attributes)
    return RenderedView(hdr, ldr)


def _distorted(picture: NDArray[np.float32], view: View, magnification: int) -> NDArray[np.float32]:
    source = (distortion_map(view.camera) + 0.5) * magnification - 0.5
    return np.asarray(cv2.remap(picture, source, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE))


def file_stems(views: tuple[View, ...]) -> list[str]:
    """Each photo's name without its suffix, or with it where two would otherwise collide."""
    stems = [str(PurePosixPath(view.name).with_suffix("")) for view in views]
    counts = Counter(stem.casefold() for stem in stems)
    return [stem if counts[stem.casefold()] == 1 else view.name for stem, view in zip(stems, views, strict=True)]


def write_view(rendered: RenderedView, folder: Path, stem: str) -> list[Path]:
    if Path(stem).is_absolute() or ".." in Path(stem).parts:
        raise InputError(f"{folder}: the view {stem!r} would be written outside this folder")
    exr, png = folder / f"{stem}.exr", folder / f"{stem}.png"
    write_hdr(exr, rendered.hdr)
    write_png(png, rendered.ldr)
    return [exr, png]
