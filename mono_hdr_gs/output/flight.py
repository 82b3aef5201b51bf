"""Smooth camera motion through key poses, at an even speed.

Position, rotation (as a quaternion) and the focal length's logarithm follow one spline with continuous acceleration.
"""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from mono_hdr_gs.raster.rotations import rotated_axes

Array = NDArray[np.float64]

_POSITION, _TURN, _ZOOM = _PARTS = slice(0, 3), slice(3, 7), slice(7, 8)
_LEAD_KEYS = 12  # a loop's spline runs on this far at both ends, where a key's pull has died away
_SAMPLES_PER_LEG = 256
_EASING_S = 0.15
_STILL = 1e-3  # a shorter flight, in the model's units, is a turn on the spot with rounding errors
_POLE_COSINE = math.cos(math.radians(3))
# Rows: the value, slope and curvature at a leg's start, then at its end. Columns: powers of the leg's parameter.
_QUINTIC_HERMITE = np.array(
    [
        [1, 0, 0, -10, 15, -6],
        [0, 1, 0, -6, 8, -3],
        [0, 0, 0.5, -1.5, 1.5, -0.5],
        [0, 0, 0, 10, -15, 6],
        [0, 0, 0, -4, 7, -3],
        [0, 0, 0, 0.5, -1, 0.5],
    ]
)


def camera_axes(forward: Array, up: Array) -> Array:
    """Right, down and forward as rows [..., 3, 3]."""
    right = np.cross(forward, up)
    axes = np.stack([right, np.cross(forward, right), forward], axis=-2)
    return axes / np.linalg.norm(axes, axis=-1, keepdims=True)


def fly(
    positions: Array, rotations: Array, focals: Array, frames: int, fps: float, loop: bool, level_with: Array | None
) -> tuple[Array, Array, Array]:
    """The positions, rotations and focal lengths of `frames` cameras, from those of the key poses.

    The horizon stays square to `level_with`, unless the flight looks straight along it.
    """
    lead = _LEAD_KEYS * loop
    order = np.arange(-lead, len(positions) + loop + lead) % len(positions)
    first, last = lead, len(order) - 1 - lead
    offsets, turns = positions[order] - positions[0], _quaternions(rotations[order])
    # A whole flight's length counts as much as a full turn, so that turning on the spot takes time too.
    length = np.linalg.norm(np.diff(offsets[first : last + 1], axis=0), axis=1).sum()
    radius = max(length, _STILL) / (2 * np.pi)
    keys = np.column_stack([offsets / radius, 2 * turns, np.log(focals[order])])
    distinct = np.append(True, _steps(keys) > 1e-6)
    first, last = distinct.cumsum()[[first, last]] - 1
    if first == last:
        states = keys[:1].repeat(frames, axis=0)
    else:
        spline = _Spline(keys[distinct])
        states = spline(_even_pace(spline, spline.knots[first : last + 1], frames, fps, loop))
    axes = _rotations(states[:, _TURN])
    if level_with is not None and np.abs(axes[:, 2] @ level_with).max() < _POLE_COSINE:
        axes = camera_axes(axes[:, 2], level_with)
    return states[:, _POSITION] * radius + positions[0], axes, np.exp(states[:, _ZOOM][:, 0])


class _Spline:
    """A natural cubic spline, except that a part which two neighbouring keys share rests between them."""

    def __init__(self, keys: Array) -> None:
        spans = _steps(keys)[:, None]
        self.knots, chords = np.append(0, spans.cumsum()), np.diff(keys, axis=0) / spans
        starts, ends = np.arange(len(spans)), np.arange(1, len(keys))
        system, bends = np.zeros((len(keys), len(keys))), np.zeros_like(keys)
        for here, there, sign in ((starts, ends, 1), (ends, starts, -1)):
            system[here, here] += spans[:, 0] / 3
            system[here, there] += spans[:, 0] / 6
            bends[here] += sign * chords
        curvatures, slopes = np.zeros_like(bends), np.zeros_like(bends)
        curvatures[1:-1] = np.linalg.solve(system[1:-1, 1:-1], bends[1:-1])
        slopes[ends] = chords + spans * (curvatures[starts] + 2 * curvatures[ends]) / 6
        slopes[starts] = chords - spans * (2 * curvatures[starts] + curvatures[ends]) / 6
        for part in _PARTS:
            resting = np.abs(chords[:, part]).max(1) < 1e-6
            for knots in (starts[resting], ends[resting]):
                slopes[knots, part] = curvatures[knots, part] = 0
        conditions = [
            term
            for values, knots in ((keys[:-1], starts), (keys[1:], ends))
            for term in (values, slopes[knots] * spans, curvatures[knots] * spans**2)
        ]
        self._polynomials = np.einsum("cp,cld->pld", _QUINTIC_HERMITE, conditions)

    def __call__(self, places: Array) -> Array:
        legs = np.clip(np.searchsorted(self.knots, places, "right") - 1, 0, len(self.knots) - 2)
        along = ((places - self.knots[legs]) / np.diff(self.knots)[legs])[:, None]
        states = np.polynomial.polynomial.polyval(along, self._polynomials[:, legs], tensor=False)
        states[:, _TURN] *= 2 / np.linalg.norm(states[:, _TURN], axis=1, keepdims=True)
        return states


def _steps(states: Array) -> Array:
    """How far each state is from the next. The high power lets travel set the pace unless turning dominates."""
    changes = np.diff(states, axis=0)
    return np.linalg.norm([np.linalg.norm(changes[:, part], axis=1) for part in _PARTS], 4, axis=0)


def _even_pace(spline: _Spline, knots: Array, frames: int, fps: float, loop: bool) -> Array:
    """Where on the spline each frame is. Blurring the timing makes the camera ease into a stop or a reversal."""
    legs = len(knots) - 1
    places = np.interp(np.linspace(0, legs, legs * _SAMPLES_PER_LEG + 1), np.arange(legs + 1), knots)
    distances = np.append(0, _steps(spline(places)).cumsum())
    paced = np.interp(np.linspace(0, distances[-1], frames + loop), distances, places)
    if len(paced) < 3:
        return paced[:frames]
    sigma = min(_EASING_S * fps, frames / legs / 8)
    reach = math.ceil(4 * sigma)
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    strides = np.pad(np.diff(paced), reach, "wrap" if loop else "symmetric")
    eased = np.convolve(np.append(0, strides.cumsum()), kernel / kernel.sum(), "valid")[:frames]
    return eased - eased[0] + knots[0]


def _quaternions(rotations: Array) -> Array:
    """Each has the sign that is nearer to the one before, which takes the short way round."""
    vectors = np.array([cv2.Rodrigues(rotation)[0][:, 0] for rotation in rotations])
    angles = np.linalg.norm(vectors, axis=1, keepdims=True)
    quaternions = np.column_stack([np.cos(angles / 2), vectors * np.sinc(angles / (2 * np.pi)) / 2])
    flips = np.where((quaternions[1:] * quaternions[:-1]).sum(1) < 0, -1, 1)
    return quaternions * np.append(1, flips.cumprod())[:, None]


def _rotations(quaternions: Array) -> Array:
    w, x, y, z = (quaternions / np.linalg.norm(quaternions, axis=1, keepdims=True)).T
    return np.array(rotated_axes(w, x, y, z)).T
