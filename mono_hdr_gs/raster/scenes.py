"""Drawing a scene, whatever it is made of."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from mono_hdr_gs.compiled.kernels import beside
from mono_hdr_gs.raster.devices import rasterise
from mono_hdr_gs.raster.field import volume
from mono_hdr_gs.raster.field.interface import Field
from mono_hdr_gs.raster.interface import Frame, Gaussians, Pinhole, Shading
from mono_hdr_gs.raster.weights import draw_values

Scene = Gaussians | Field
Shader = Callable[[Tensor], Tensor]  # from LDR colours [3, N], none negative, to what is blended [3·k, N]


def draw(scene: Scene, shader: Shader, camera: Pinhole) -> Frame:
    if isinstance(scene, Field):
        return volume.draw(scene, lambda samples: shader(samples.colours), camera)
    if isinstance(shader, Shading):
        return rasterise(scene, shader, camera)
    values = shader(_colours_seen(scene, camera).clamp(min=0))
    peak = values.detach().amax().clamp(min=1) if len(scene) else 1
    frame = draw_values(scene, values / peak, camera)
    return replace(frame, image=frame.image * peak)


def _colours_seen(gaussians: Gaussians, camera: Pinhole) -> Tensor:
    if gaussians.means.is_cuda:
        from mono_hdr_gs.raster.cuda.draw import colours_seen_from

        return colours_seen_from(gaussians, camera.position)
    return gaussians.colours_seen_from(camera.position)


def draw_nearness(scene: Scene, camera: Pinhole) -> Frame:
    """Blends 1 / (1 + distance from the camera) into each channel; divide by alpha for the surface's own."""
    return nearness_from(scene, camera.position)(camera)


def nearness_from(scene: Scene, position: NDArray[np.float64]) -> Callable[[Pinhole], Frame]:
    """`draw_nearness` for any number of cameras at `position`."""
    if isinstance(scene, Field):
        return partial(volume.draw, scene, lambda samples: (1 / (1 + samples.distances)).expand(3, -1))
    offsets = scene.means - beside(scene.means, position)[:, None]
    return partial(draw_values, scene, (1 / (1 + offsets.square().sum(0).sqrt())).repeat(3, 1))
