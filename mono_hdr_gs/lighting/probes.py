"""The light that arrives at a point in the scene, and which of it the photos saw."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mono_hdr_gs.compiled.kernels import aligned_empty, beside
from mono_hdr_gs.lighting.coverage import Outlook, missing_share, outlook, solidity, spread_light
from mono_hdr_gs.lighting.latlong import draw_latlong, shrink_latlong
from mono_hdr_gs.raster.interface import Pinhole
from mono_hdr_gs.scene.run import Run
from panorama_hdr.errors import InputError
from panorama_hdr.files.stored import Attributes

MIN_WIDTH, MAX_WIDTH = 8, 16384
CLIPPED = 0.95  # of the clip level
_BAND_PIXELS = {"cpu": 2**16, "cuda": 2**24}  # on the CPU, few enough to stay in the cache
_MIN_DRAWN_WIDTH = 2048  # smaller panoramas are averaged down from this, so that no small lamp falls between samples
_LEAST_BLUR_PX2 = 1e-3
_SAMPLED_WIDTH = 512
_MAX_DISTANCE = 1e5  # scene units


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


def pose_attributes(position: NDArray[np.float64], axes: NDArray[np.float64]) -> Attributes:
    """A panorama's place and orientation, for its header."""
    vectors = {"position": position, "up": axes[1], "forward": -axes[2]}
    return {name: " ".join(f"{x + 0:.12g}" for x in vector) for name, vector in vectors.items()}


def scene_origin(run: Run, position: NDArray[np.float64]) -> NDArray[np.float64]:
    """`position`, which is in the input frame, in scene units."""
    origin = run.survey.to_scene(position)
    if math.hypot(*origin) > _MAX_DISTANCE:
        raise InputError(f"{run.name}: the point {position.tolist()} is far outside the scene; use the model's frame")
    return origin


def even_blur(run: Run) -> tuple[Callable[[NDArray[np.float64]], Run], Callable[[Pinhole], Pinhole]]:
    """What gives the run to draw from an origin in the scene, and the change to make to each camera.

    A blur of so many pixels covers a fifth of the solid angle in a cube's corner that it does in the middle of a face,
    and a tiny lamp's light would shrink with it. So in a recovered run the Gaussians themselves are widened.
    """
    variance = run.as_trained(Pinhole(np.eye(4), (1, 1), (0, 0), 1, 1)).blur_px2  # in radians²
    if run.sources is None:
        return lambda _: run, lambda camera: replace(camera, blur_px2=variance * camera.focal_px[0] ** 2)
    gaussians, variances = run.gaussians, (2 * run.gaussians.log_scales).exp_()

    def seen_from(origin: NDArray[np.float64]) -> Run:
        squares = (gaussians.means - beside(variances, origin)[:, None]).square_().sum(0)
        return replace(
            run, scene=replace(gaussians, log_scales=variances.add(squares, alpha=variance).log_().mul_(0.5))
        )

    return seen_from, lambda camera: replace(camera, blur_px2=_LEAST_BLUR_PX2)


@torch.no_grad()
def draw_probe(
    run: Run, position: NDArray[np.float64], axes: NDArray[np.float64], width: int, exact: bool = True
) -> Probe:
    """The panorama at `position`, which is in the input frame. Unless `exact`, small lamps may gain or lose light."""
    if not MIN_WIDTH <= width <= MAX_WIDTH or width % 2:
        raise InputError(f"--width must be an even number from {MIN_WIDTH} to {MAX_WIDTH}, not {width}")

    origin, factor = scene_origin(run, position), math.ceil(_MIN_DRAWN_WIDTH / width) if exact else 1
    seen_from, lens = even_blur(run)
    blurred = seen_from(origin)
    planes = draw_latlong(lambda camera: blurred.draw(lens(camera)), origin, axes, width * factor)
    clipped = shrink_latlong((planes[:3].amax(0, keepdim=True) >= CLIPPED).float(), factor)[0] > 0
    planes, around = shrink_latlong(planes, factor), outlook(run, origin, axes)
    coverage = solidity(planes[3]).mul_(_enlarged(around.seen, width)[0])
    if run.knows_highlights:  # an unrecovered run gives a lower bound, with no guesses
        _fill(planes, coverage, around)
    return Probe(_fetched(planes[:3].relu_().permute(1, 2, 0)), _fetched(coverage), clipped.cpu().numpy(), axes)


def _fill(planes: Tensor, coverage: Tensor, around: Outlook) -> None:
    """Fills the holes in the radiance, and replaces the fringes of Gaussians that lie beyond every photo's frame."""
    width = coverage.shape[1]
    step, band = max(1, width // _SAMPLED_WIDTH), max(1, _BAND_PIXELS[planes.device.type] // width)
    spread = spread_light(planes[None, :, ::step, ::step], coverage[None, ::step, ::step], around.distant)
    filling, kept = _enlarged(spread[0], width), _enlarged(around.framed, width)[0]
    for rows in (slice(top, top + band) for top in range(0, len(coverage), band)):
        if coverage[rows].min() < 1:  # most bands need nothing
            missing = missing_share(planes[3, rows] * kept[rows], coverage[rows])
            planes[:3, rows].relu_().mul_(kept[rows]).addcmul_(filling[:, rows], missing)


def _enlarged(planes: Tensor, width: int) -> Tensor:
    return torch.nn.functional.interpolate(planes[None], (width // 2, width), mode="bilinear")[0]


def _fetched(picture: Tensor) -> NDArray[np.float32]:
    return torch.from_numpy(aligned_empty(*picture.shape)).copy_(picture).numpy()
