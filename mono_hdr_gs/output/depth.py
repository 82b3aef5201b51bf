"""The depth that compositors read from an EXR's Z channel."""

from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray

from mono_hdr_gs.lighting.latlong import draw_latlong
from mono_hdr_gs.raster.interface import Frame, Pinhole
from mono_hdr_gs.raster.scenes import draw_nearness
from mono_hdr_gs.scene.run import Run
from panorama_hdr.files.hdr import HdrImage

NO_SURFACE = 1e10
_SURFACE_ALPHA = 0.5


def depth_planes(run: Run, camera: Pinhole, along_axis: bool) -> Frame:
    """Nearness, alpha and distance over depth, as the three channels. Unlike depth, these can be resampled."""
    frame = draw_nearness(run.scene, camera)
    across, down = frame.alpha.new_tensor(camera.squared_slopes() * along_axis).split([camera.width, camera.height])
    return replace(frame, image=torch.stack([frame.image[0], frame.alpha, (1 + across + down[:, None]).sqrt()]))


@torch.no_grad()
def panorama_planes(run: Run, position: NDArray[np.float64], axes: NDArray[np.float64], width: int) -> NDArray:
    """`depth_planes` as a lat-long [H, W, 3], around a point in the input frame."""
    origin = run.survey.to_scene(position)
    planes = draw_latlong(lambda camera: depth_planes(run, run.as_trained(camera), False), origin, axes, width)
    return planes[:3].permute(1, 2, 0).cpu().numpy()


def with_depth(image: HdrImage, run: Run, planes: NDArray[np.float32], along_axis: bool) -> HdrImage:
    """`image` with the depth that `planes` [H, W, 3] from `depth_planes` give, and its meaning in the header."""
    nearness, alpha, secants = np.moveaxis(planes, 2, 0)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        depth = (alpha / nearness - 1) / secants * (run.survey.unit * (run.metres_per_unit or 1))
    depth = np.where(alpha >= _SURFACE_ALPHA, depth.clip(0, NO_SURFACE), np.float32(NO_SURFACE))
    meaning = {
        "depthAlong": "axis" if along_axis else "ray",
        "depthUnit": "metre" if run.metres_per_unit else "model unit",
    }
    return replace(image, depth=depth, attributes={**image.attributes, **meaning})
