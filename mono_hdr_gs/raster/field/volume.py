"""Volume rendering of the field."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import softplus

from mono_hdr_gs.raster.field.interface import MAX_LOG_DENSITY, MAX_OPTICAL_DEPTH, Field, Rays, contracted
from mono_hdr_gs.raster.field.lookups import field_outputs, march
from mono_hdr_gs.raster.interface import Frame, Influence, Pinhole

_RAYS_AT_ONCE = 2**13


@dataclass(frozen=True)
class Samples:
    """S samples, in order along each of the rays."""

    rays: Rays
    owners: Tensor  # [S] each one's ray
    distances: Tensor  # [S]
    outputs: Tensor  # [OUTPUTS, S]
    lengths: Tensor  # [S]

    @cached_property
    def weights(self) -> Tensor:
        """[S] each sample's share of its ray's colour."""
        thickness = (self.outputs[0].clamp(max=MAX_LOG_DENSITY).exp() * self.lengths).clamp(max=2 * MAX_OPTICAL_DEPTH)
        return (-self.sum_before(thickness)).exp() * -(-thickness).expm1()

    @property
    def colours(self) -> Tensor:
        """LDR colours [3, S]."""
        colours, *by_axis = self.outputs[1:].split(3)
        for change, direction in zip(by_axis, self.rays.directions, strict=True):
            colours = colours.addcmul(change, direction.take(self.owners))
        return softplus(colours)

    def blend(self, values: Tensor) -> Tensor:
        """[C, rays] from `values` [C, S]."""
        return values.new_zeros(len(values), len(self.rays.phases)).index_add_(1, self.owners, values * self.weights)

    def sum_before(self, values: Tensor) -> Tensor:
        """The sum [S] of the `values` that lie earlier on each sample's ray."""
        sums = values.cumsum(0, dtype=torch.float64) - values
        return (sums - sums.index_select(0, self._firsts)).to(values.dtype)

    @cached_property
    def _firsts(self) -> Tensor:
        counts = self.owners.bincount(minlength=len(self.rays.phases))
        return (counts.cumsum(0) - counts).take(self.owners)


def trace(field: Field, rays: Rays) -> Samples:
    boxed = rays.in_box(field)
    owners, steps = march(field, boxed)
    starts, lengths = (row.take(steps) for row in field.steps)
    distances, columns = starts.addcmul(lengths, rays.phases.take(owners)), owners.expand(3, -1)
    places = contracted(boxed.origins.gather(1, columns).addcmul_(boxed.directions.gather(1, columns), distances))
    return Samples(rays, owners, distances, field_outputs(field, places), lengths)


def pixel_directions(camera: Pinhole, pixels: Tensor) -> Tensor:
    """Unit directions [3, P] through the centres of the `pixels` [P], which count along the rows."""
    (fx, fy), (cx, cy) = camera.focal_px, camera.centre_px
    x, y = (pixels % camera.width + (0.5 - cx)) / fx, (pixels // camera.width + (0.5 - cy)) / fy
    unit = torch.stack([x, y, torch.ones_like(x)]) * (x * x + y * y + 1).rsqrt()
    return x.new_tensor(camera.world_to_camera[:3, :3].T) @ unit


def draw(field: Field, paint: Callable[[Samples], Tensor], camera: Pinhole) -> Frame:
    """Blends the values [C, S] that `paint` gives the samples."""
    origin, parts = field.planes.new_tensor(camera.position)[:, None], []
    for pixels in torch.arange(camera.width * camera.height, device=field.device).split(_RAYS_AT_ONCE):
        middles = origin.new_full(pixels.shape, 0.5)
        samples = trace(field, Rays(origin.expand(3, len(pixels)), pixel_directions(camera, pixels), middles))
        parts.append(samples.blend(torch.cat([paint(samples), torch.ones_like(samples.distances)[None]])))
    planes, nothing = torch.cat(parts, 1).view(-1, camera.height, camera.width), origin.new_zeros(2, 0)
    return Frame(planes[:-1], planes[-1], lambda: Influence(nothing[0], nothing))
