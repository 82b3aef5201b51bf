"""What lies under a click, and where a light meter would go."""

import math
from dataclasses import dataclass, replace

import numpy as np

from mono_hdr_gs.raster.interface import NEAR, Pinhole
from mono_hdr_gs.raster.scenes import draw_nearness
from mono_hdr_gs.viewer.pictures import NOTABLE_SHARE, SOLID_ALPHA
from mono_hdr_gs.viewer.subjects import Subject, Vector, within

_PIXELS = 200 * 150  # the blur keeps its angle, so a pixel's value does not depend on their number
_PATCH_PX = 5  # to each side, for the normal
_SAME_SURFACE = 0.2  # of the distance
_LIFT_UNITS = 1.25 * NEAR  # anything nearer is not drawn, and the meter would see through the surface


@dataclass(frozen=True)
class Pick:
    point: Vector  # in the input frame
    normal: Vector  # towards the camera's side
    luminance: float  # in cd/m² if the subject is absolute
    inferred_share: float | None  # None if there is no record of it
    lower_bound: bool


def pick(subject: Subject, camera: Pinhole, across: float, down: float) -> Pick | None:
    """The surface at these shares of the picture's width and height, or None where there is none."""
    camera = within(camera, _PIXELS)
    place = np.array([across * camera.width, down * camera.height])
    column, row = place.clip(0, (camera.width - 1, camera.height - 1)).astype(int).tolist()
    x, y = camera.centre_px + np.array([column, row]) + 0.5 - place  # puts that pixel's centre on the very place
    camera = replace(camera, centre_px=(x, y))
    light = subject.light(camera)
    if light.alpha[row, column] < SOLID_ALPHA:
        return None
    luminance, inferred = float(light.luminance[row, column]), subject.inferred_luminance(camera)
    share = None if inferred is None else min(1.0, float(inferred[row, column]) / max(luminance, 1e-30))
    point, normal = _surface(subject, camera, row, column)
    lower_bound = bool(light.clipped[row, column]) and (share or 0) < NOTABLE_SHARE
    return Pick(subject.to_input(point), normal, luminance, share, lower_bound)


def _surface(subject: Subject, camera: Pinhole, row: int, column: int) -> tuple[Vector, Vector]:
    frame = draw_nearness(subject.scene, camera)
    alpha, nearness = frame.alpha.cpu().numpy(), frame.image[0].cpu().numpy()
    rows, columns = np.indices(alpha.shape)
    rays = np.stack([columns + 0.5, rows + 0.5, np.ones(alpha.shape)], -1) @ np.linalg.inv(camera.intrinsics).T
    rays = rays / np.linalg.norm(rays, axis=-1, keepdims=True) @ camera.world_to_camera[:3, :3]
    distances = alpha / np.maximum(nearness, 1e-12) - 1
    points, ray, distance = camera.position + rays * distances[..., None], rays[row, column], distances[row, column]
    near = (np.hypot(rows - row, columns - column) <= _PATCH_PX) & (alpha >= SOLID_ALPHA)
    patch = points[near & (np.abs(distances - distance) < _SAME_SURFACE * distance)]
    normal = np.linalg.svd(patch - patch.mean(0))[2][-1] if len(patch) > 2 * _PATCH_PX else ray
    return points[row, column], normal * -math.copysign(1, normal @ ray)


def meter_position(subject: Subject, picked: Pick) -> Vector:
    """Just clear of the surface."""
    return picked.point + picked.normal * _LIFT_UNITS * subject.unit


def rounded(vector: Vector, unit: float = 1.0) -> list[str]:
    """To a hundred-thousandth of `unit` or better, with no exponent, which a command line would take for an option.

    >>> rounded(np.array([1 / 3, -1e-9, 4e6]))
    ['0.33333', '0.00000', '4000000.00000']
    """
    decimals = max(4, 5 - math.floor(math.log10(unit)))  # a table takes 1.234 for a possible thousand
    return [f"{x:z.{decimals}f}" for x in vector]
