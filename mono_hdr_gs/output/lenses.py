"""What a rendered view's header says about its lens."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from mono_hdr_gs.capture.cameras import Camera
from mono_hdr_gs.capture.faces import assemble, faces_of
from panorama_hdr.files.hdr import WIDE_LENS, HdrImage
from panorama_hdr.files.photos import as_stored
from panorama_hdr.photometry.sphere import Fisheye

_MAX_MISFIT_DEG = 0.5


def with_projection(image: HdrImage, camera: Camera, turned_by: int) -> HdrImage:
    """Marks a view as lat-long, or as a fisheye if light can be measured in it as one; else it states its lens."""
    if camera.is_spherical:
        return replace(image, projection="latlong")
    if not camera.is_wide and "FISHEYE" not in camera.model:
        return image
    if not (angles_deg := _equidistant_angles_deg(camera)):
        lens = " ".join([camera.model, *(f"{parameter:.9g}" for parameter in camera.params)])
        return replace(image, attributes={**image.attributes, WIDE_LENS: lens})
    fisheye, coverage = Fisheye("angular", *angles_deg[:: -1 if turned_by > 4 else 1]), None
    if camera.is_wide:  # it is black beyond 90°
        whites = [np.ones((face.camera.height, face.camera.width, 3), np.float32) for face in faces_of(camera)]
        coverage = as_stored(assemble(camera, whites)[..., 0], turned_by)
    return replace(image, projection="fisheye", fisheye=fisheye, coverage=coverage)


@lru_cache(maxsize=16)
def _equidistant_angles_deg(camera: Camera) -> tuple[float, float] | None:
    """The angles across and down the frame of the centred equidistant lens that matches the camera, if one does."""
    off_axis, around = np.meshgrid(np.radians(np.arange(2, 89, 2)), np.radians(np.arange(0, 360, 15)))
    headings = np.stack([np.cos(around), np.sin(around)], -1).reshape(-1, 2)
    off_axis, size = off_axis.reshape(-1, 1), np.array([camera.width, camera.height])
    pixels = camera.to_colmap().img_from_cam(np.hstack([np.sin(off_axis) * headings, np.cos(off_axis)]))
    inside = ((pixels >= 0) & (pixels <= size)).all(1)
    if not inside.any():
        return None
    offsets, angles = pixels[inside] / size - 0.5, np.degrees(off_axis * headings)[inside]
    spans = (offsets * angles).sum(0) / np.square(offsets).sum(0)
    matches = np.abs(offsets * spans - angles).max() < _MAX_MISFIT_DEG and 0 < spans.min() <= spans.max() <= 360
    return (round(float(spans[0]), 4), round(float(spans[1]), 4)) if matches else None
