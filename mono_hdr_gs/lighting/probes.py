"""The light that arrives at a point in the scene, and which of it the photos saw."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mono_hdr_gs.lighting.coverage import Outlook, outlook, spread_light
from mono_hdr_gs.lighting.latlong import draw_latlong, shrink_latlong
from mono_hdr_gs.raster.devices import rasterise
from mono_hdr_gs.raster.interface import Gaussians, Pinhole
from mono_hdr_gs.scene.run import Run
from panorama_hdr.errors import InputError

MIN_WIDTH, MAX_WIDTH = 8, 16384
_MIN_DRAWN_WIDTH = 2048  # smaller panoramas are averaged down from this, so that no small lamp falls between samples
_LEAST_BLUR_PX2 = 1e-3
_SAMPLED_WIDTH = 512
_FAINT_ALPHA, _SOLID_ALPHA = 0.4, 0.8
_MAX_DISTANCE = 1e5  # scene units
_CLIPPED = 0.95  # of the clip level


@dataclass(frozen=True)
class Probe:
    radiance: NDArray[np.float32]  # [H, W, 3] lat-long, in units of the reference clip level
    coverage: NDArray[np.float32]  # [H, W] 1 where the photos saw a surface, 0 where they did not
    clipped: NDArray[np.bool_]  # [H, W] where some of the pixel is at the clip level or above
    axes: NDArray[np.float64]  # [3, 3] the panorama's +x, +y and +z as rows, in the input frame


def checked_vector(name: str, value: Sequence[float] | NDArray) -> NDArray[np.float64]:
    vector = np.asarray(value, np.float64)
    if vector.shape != (3,) or not np.isfinite(vector).all():
        raise InputError(f"{name} must be three finite numbers, not {vector.tolist()}")
    return vector


def checked_direction(name: str, value: Sequence[float] | NDArray) -> NDArray[np.float64]:
    vector = checked_vector(name, value)
    if not vector.any():
        raise InputError(f"{name} is 0 0 0, which has no direction")
    return vector / math.hypot(*vector)


def panorama_axes(
    run: Run, up: Sequence[float] | None = None, forward: Sequence[float] | None = None
) -> NDArray[np.float64]:
    """Up defaults to the scene's, and forward to the first photo's heading. Forward is made level."""
    top = checked_direction("--up", run.survey.up if up is None else up)
    first = run.survey.views[0]
    headings = [first.rotation[2], first.picture_up] if forward is None else [checked_direction("--forward", forward)]
    for heading in headings:  # a photo facing straight up or down has only its top edge to go by
        right = np.cross(heading, top)
        if np.linalg.norm(right) > 1e-3:
            right /= np.linalg.norm(right)
            return np.array([right, top, np.cross(right, top)])
    raise InputError("--forward is parallel to --up, so it gives no heading")


def evenly_blurred(run: Run, origin: NDArray[np.float64]) -> tuple[Gaussians, Callable[[Pinhole], Pinhole]]:
    """The Gaussians to draw from `origin`, and the change to make to each camera.

    A blur of so many pixels covers a fifth of the solid angle in a cube's corner that it does in the middle of a face,
    and a tiny lamp's light would shrink with it. So in a recovered run the Gaussians themselves are widened.
    """
    gaussians = run.gaussians
    if run.sources is None:
        return gaussians, run.as_trained
    variance = run.as_trained(Pinhole(np.eye(4), (1, 1), (0, 0), 1, 1)).blur_px2  # in radians²
    widths = variance * (gaussians.means - gaussians.means.new_tensor(origin)[:, None]).square().sum(0)
    log_scales = (2 * gaussians.log_scales).exp_().add_(widths).log_().mul_(0.5)
    return replace(gaussians, log_scales=log_scales), lambda camera: replace(camera, blur_px2=_LEAST_BLUR_PX2)


@torch.no_grad()
def draw_probe(
    run: Run, position: NDArray[np.float64], axes: NDArray[np.float64], width: int, exact: bool = True
) -> Probe:
    """The panorama at `position`, which is in the input frame. Unless `exact`, small lamps may gain or lose light."""
    if not MIN_WIDTH <= width <= MAX_WIDTH or width % 2:
        raise InputError(f"--width must be an even number from {MIN_WIDTH} to {MAX_WIDTH}, not {width}")

    origin, factor = run.survey.to_scene(position), math.ceil(_MIN_DRAWN_WIDTH / width) if exact else 1
    if math.hypot(*origin) > _MAX_DISTANCE:
        raise InputError(f"{run.name}: the point {position.tolist()} is far outside the scene; use the model's frame")
    gaussians, lens = evenly_blurred(run, origin)
    shading = run.converters.l2h
    planes = draw_latlong(lambda camera: rasterise(gaussians, shading, lens(camera)), origin, axes, width * factor)
    clipped = shrink_latlong((planes[:3].amax(0, keepdim=True) >= _CLIPPED).float(), factor)[0].cpu().numpy() > 0
    planes, around = shrink_latlong(planes, factor), outlook(run, origin, axes)
    *colours, alpha = planes.cpu().numpy()
    radiance = np.asarray(cv2.merge(colours), np.float32)
    np.maximum(radiance, 0, out=radiance)
    solid = (alpha - np.float32(_FAINT_ALPHA)) * np.float32(1 / (_SOLID_ALPHA - _FAINT_ALPHA))
    coverage = solid.clip(0, 1, out=solid) * _enlarged(around.seen, width)
    if run.sources is not None:  # an unrecovered run gives a lower bound, with no guesses
        _fill(radiance, planes, coverage, around)
    return Probe(radiance, coverage, clipped, axes)


def _fill(radiance: NDArray[np.float32], planes: Tensor, coverage: NDArray[np.float32], around: Outlook) -> None:
    """Fills the holes in `radiance`, and replaces the fringes of Gaussians that lie beyond every photo's frame."""
    width = coverage.shape[1]
    step = max(1, width // _SAMPLED_WIDTH)
    spread = spread_light(planes[:, ::step, ::step], planes.new_tensor(coverage[::step, ::step]), around.distant)
    filling, kept = _enlarged(spread.permute(1, 2, 0), width), _enlarged(around.framed, width)
    for row, alpha in enumerate(planes[3].cpu().numpy()):  # a row stays in the cache, and most need nothing
        if coverage[row].min() < 1:
            alpha = alpha * kept[row]
            missing = np.maximum((1 - alpha) * (1 - coverage[row]), 1 - alpha / _SOLID_ALPHA)
            radiance[row] = radiance[row] * kept[row].repeat(3).reshape(-1, 3) + filling[row] * missing.repeat(
                3
            ).reshape(-1, 3)


def _enlarged(picture: Tensor, width: int) -> NDArray[np.float32]:
    return np.asarray(cv2.resize(picture.contiguous().cpu().numpy(), (width, width // 2)))
