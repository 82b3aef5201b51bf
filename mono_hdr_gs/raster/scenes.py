"""Drawing a scene, whatever it is made of."""

from collections.abc import Callable

from torch import Tensor

from mono_hdr_gs.raster.devices import rasterise
from mono_hdr_gs.raster.interface import Frame, Gaussians, Pinhole, Shading
from mono_hdr_gs.raster.weights import draw_values

Scene = Gaussians
Shader = Callable[[Tensor], Tensor]  # from LDR colours [3, N] to what is blended


def draw(scene: Scene, shader: Shader, camera: Pinhole) -> Frame:
    assert isinstance(shader, Shading)
    return rasterise(scene, shader, camera)


def draw_nearness(scene: Scene, camera: Pinhole) -> Frame:
    """Blends 1 / (1 + distance from the camera) into each channel; divide by alpha for the surface's own."""
    offsets = scene.means - scene.means.new_tensor(camera.position)[:, None]
    return draw_values(scene, (1 / (1 + offsets.square().sum(0).sqrt())).repeat(3, 1), camera)
