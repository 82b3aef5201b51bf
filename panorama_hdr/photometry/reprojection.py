"""Moving light between any two pixel grids on the sphere, without gaining or losing any of it.

Looking values up is smooth, but may miss a sun or count it twice. So the light above a ceiling, which few pixels reach,
is carried the other way: each such pixel's flux is added to the pixels that it lands on.
"""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from panorama_hdr.photometry.luminance import REC709
from panorama_hdr.photometry.resampling import latlong_pixels
from panorama_hdr.photometry.sphere import Fisheye

_PIXELS_PER_BAND = 2**16
_MAX_PEAKS, _MAX_PEAK_SHARE = 2**14, 1 / 64  # of the pixels
_SAMPLES_PER_PIXEL = 4  # across a target pixel, where flux is carried
_MAX_SAMPLES = 2**21


@dataclass(frozen=True)
class Grid:
    """The pixels of a lat-long image, or of a fisheye. Positions are in pixels, with centres at whole numbers."""

    height: int
    width: int
    fisheye: Fisheye | None = None

    @property
    def pitch(self) -> float:
        """Radians across a pixel in the middle."""
        return float(2 * self.fisheye.half_extent[1] if self.fisheye else np.pi) / self.height

    def directions(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Unit vectors [3, ...] through positions that broadcast together."""
        if self.fisheye:
            return self.fisheye.directions(*self._centred(x, y))
        polar, azimuth = (y + 0.5) * (np.pi / self.height), (x + 0.5) * (2 * np.pi / self.width) - np.pi
        ring = np.sin(polar)
        return np.stack(np.broadcast_arrays(ring * np.sin(azimuth), np.cos(polar), -ring * np.cos(azimuth)))

    def positions(self, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not self.fisheye:
            return latlong_pixels(directions, self.height, self.width)
        right, up = self.fisheye.places(directions)
        return (right + 1) * (self.width / 2) - 0.5, (1 - up) * (self.height / 2) - 0.5

    def shows(self, x: np.ndarray, y: np.ndarray, slack_px: float = 0) -> np.ndarray:
        """Whether positions are inside the frame and the image circle, or within `slack_px` of the circle."""
        if not self.fisheye:
            return np.ones(np.broadcast_shapes(x.shape, y.shape), bool)
        (right, up), (across, down) = self._centred(x, y), self.fisheye.half_extent.tolist()
        in_circle = np.square(right * across) + np.square(up * down) <= (max(across, down) + slack_px * self.pitch) ** 2
        return in_circle & (np.abs(right) <= 1) & (np.abs(up) <= 1)

    def solid_angles(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Steradians that a pixel covers at these positions, whether or not they are in the image circle."""
        if not self.fisheye:
            return np.sin((y + 0.5) * (np.pi / self.height)) * (2 * np.sin(self.pitch / 2) * 2 * np.pi / self.width)
        (right, up), (across, down) = self._centred(x, y), self.fisheye.half_extent.tolist()
        radius = np.hypot(right * across, up * down)
        angular = self.fisheye.mapping == "angular"
        stretch = np.sinc(radius / np.pi) if angular else np.maximum(1 - radius**2, self.pitch / 2) ** -0.5
        return np.maximum(stretch, 1e-3) * (2 * across / self.width * self.pitch)

    def pixels(self, rows: slice = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        """Float32 x [1, W] and y [rows, 1] of the pixels' centres."""
        return np.arange(self.width, dtype=np.float32)[None], np.arange(self.height, dtype=np.float32)[rows, None]

    def _centred(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return (x + 0.5) * (2 / self.width) - 1, 1 - (y + 0.5) * (2 / self.height)


def shrink(picture: np.ndarray, grid: Grid, height: int, width: int) -> np.ndarray:
    """Float32 `picture` [H, W] or [H, W, C] on fewer pixels, each the mean by solid angle of what it covers."""
    if grid.fisheye or picture.shape[:2] == (height, width):
        return cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA)
    narrow = cv2.resize(picture, (width, grid.height), interpolation=cv2.INTER_AREA).reshape(grid.height, -1)
    old_edges, edges = (-np.cos(np.linspace(0, np.pi, rows + 1)) for rows in (grid.height, height))
    result = np.empty((height, narrow.shape[1]), np.float32)
    for row in range(height):  # solid angle goes with the cosine, so rows near a pole are far from equal
        first, last = row * grid.height // height, -(-(row + 1) * grid.height // height)
        shares = np.diff(old_edges[first : last + 1].clip(*edges[row : row + 2])) / (edges[row + 1] - edges[row])
        result[row] = shares.astype(np.float32) @ narrow[first:last]
    return result.reshape(height, width, *picture.shape[2:])


def reproject(
    radiance: np.ndarray, coverage: np.ndarray | None, source: Grid, target: Grid, rotation: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    """`radiance` [H, W, 3] and `coverage` on the `target` grid, with what lay along d moved to `rotation` @ d.

    The coverage is None if the source saw everything that the target shows.
    """
    same_view = source.fisheye == target.fisheye and np.allclose(rotation, np.eye(3), rtol=0, atol=1e-9)
    if same_view and source == target:
        return radiance, coverage
    resized = same_view and not source.fisheye and target.pitch > source.pitch
    factor = 0.75 * target.pitch / source.pitch  # a little finer than the target, since looking up blurs again
    if resized or factor > 1.25:
        height, width = (max(1, round(side / factor)) for side in (source.height, source.width))
        small = target if resized else replace(source, height=height, width=width)
        radiance = shrink(radiance, source, small.height, small.width)
        coverage, source = None if coverage is None else shrink(coverage, source, small.height, small.width), small
    if resized:
        return radiance, coverage

    base, peaks, excess = _split_peaks(radiance, source)
    result, seen = _look_up(base, coverage, source, target, rotation)
    _carry(excess, peaks, source, result, target, rotation)
    return result, seen


def _split_peaks(radiance: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The picture under a ceiling; the flat indices [N] of the pixels that pass it; and what they lost [N, 3]."""
    luminance = (radiance @ REC709.astype(np.float32)).ravel()
    rank = len(luminance) - 1 - min(_MAX_PEAKS, int(_MAX_PEAK_SHARE * len(luminance)))
    ceiling = max(0, 2 * float(np.partition(luminance, rank)[rank]))  # doubled, so that a smooth sky has no peaks
    peaks, base = np.flatnonzero(luminance > ceiling), radiance.copy()
    colours = base.reshape(-1, 3)[peaks]
    base.reshape(-1, 3)[peaks] = under = colours * (ceiling / luminance[peaks, None])
    return base, peaks, colours - under


def _look_up(
    radiance: np.ndarray, coverage: np.ndarray | None, source: Grid, target: Grid, rotation: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    result = np.empty((target.height, target.width, 3), np.float32)
    seen, complete = np.empty(result.shape[:2], np.float32), True
    border, step = cv2.BORDER_REPLICATE if source.fisheye else cv2.BORDER_WRAP, max(1, _PIXELS_PER_BAND // target.width)
    for rows in (slice(top, top + step) for top in range(0, target.height, step)):
        centres = target.pixels(rows)
        x, y = source.positions(np.tensordot(rotation.T.astype(np.float32), target.directions(*centres), 1))
        result[rows] = cv2.remap(radiance, x, y, cv2.INTER_LINEAR, borderMode=border)
        seen[rows] = 1 if coverage is None else cv2.remap(coverage, x, y, cv2.INTER_LINEAR, borderMode=border)
        if source.fisheye or target.fisheye:  # a pixel that the target's circle only cuts keeps its value
            hidden = ~(source.shows(x, y) & target.shows(*centres, slack_px=0.5))
            result[rows][hidden], seen[rows][hidden] = 0, 0
        complete = complete and bool(((seen[rows] > 0.999) | ~target.shows(*centres)).all())
    return result, None if complete else seen


def _carry(
    excess: np.ndarray, peaks: np.ndarray, source: Grid, result: np.ndarray, target: Grid, rotation: np.ndarray
) -> None:
    """Adds to `result` the flux of the source's pixels `peaks`, whose radiance is `excess` [N, 3]."""
    if not len(peaks):
        return
    count = min(math.ceil(_SAMPLES_PER_PIXEL * source.pitch / target.pitch), math.isqrt(_MAX_SAMPLES // len(peaks)))
    offsets = ((np.indices((count, count)).reshape(2, 1, -1) + 0.5) / count - 0.5).astype(np.float32)
    y, x = np.array(np.divmod(peaks, source.width), np.float32)[..., None] + offsets
    sample_sr = source.solid_angles(x, y) * source.shows(x, y) / count**2
    x, y = target.positions(np.tensordot(rotation.astype(np.float32), source.directions(x, y), 1))
    sample_sr = sample_sr * target.shows(x, y)

    # Each sample is shared between the four pixels around it, which keeps the samples' own pattern from showing.
    left, top = np.floor(x), np.floor(y)
    shares = np.stack([1 - (x - left), x - left]) * np.stack([1 - (y - top), y - top])[:, None] * sample_sr
    columns, rows = (np.stack([first, first + 1]).astype(np.int64) for first in (left, top))
    columns = columns.clip(0, target.width - 1) if target.fisheye else columns % target.width
    landed = (rows.clip(0, target.height - 1)[:, None] * target.width + columns).ravel()
    reached = np.zeros(target.height * target.width, bool)
    reached[landed] = True
    pixels = np.flatnonzero(reached)
    slots = np.empty(len(reached), np.int32)
    slots[pixels] = np.arange(len(pixels))
    flux = np.stack(
        [np.bincount(slots[landed], (shares * light[:, None]).ravel(), len(pixels)) for light in excess.T], 1
    )
    centres = np.divmod(pixels, target.width)[::-1]
    result.reshape(-1, 3)[pixels] += (
        flux * (target.shows(*centres, slack_px=0.5) / target.solid_angles(*centres))[:, None]
    )
