"""Drawing the whole sphere around a point.

Six pinhole views overlap at their edges and fade into each other. All sort by distance from the point, so they
agree on what lies in front, and the fade hides what is left of their different perspectives.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import grid_sample

from mono_hdr_gs.capture.survey import pose_matrix
from mono_hdr_gs.raster.interface import Frame, Pinhole
from panorama_hdr.photometry.sphere import latlong_angles, row_solid_angles

_REACH = 1.12  # tangent of a face's half angle; 1 would only meet the next face
_BAND_PIXELS = 2**18  # keeps the working arrays in the cache
_SIDE_AZIMUTHS = (0, math.pi / 2, math.pi, -math.pi / 2)


def draw_latlong(
    draw: Callable[[Pinhole], Frame], position: NDArray[np.float64], axes: NDArray[np.float64], width: int
) -> Tensor:
    """RGB and alpha [4, width/2, width]. The rows of `axes` are the panorama's +x, +y and +z in the scene."""
    focal_px = width / (2 * math.pi)
    size = 2 * math.ceil(_REACH * focal_px + 1)
    polar, azimuth = latlong_angles(width // 2, width)
    sums = None
    for face, rows, column_spans in _faces(polar, azimuth):
        frame = draw(Pinhole(pose_matrix(face @ axes, position), (focal_px,) * 2, (size / 2,) * 2, size, size))
        picture = torch.cat([frame.image, frame.alpha[None]])[None]
        sums = picture.new_zeros(5, len(polar), width) if sums is None else sums
        for columns in column_spans:
            step = max(1, _BAND_PIXELS // (columns.stop - columns.start))
            for band in (slice(top, min(top + step, rows.stop)) for top in range(rows.start, rows.stop, step)):
                slopes = _face_slopes(face, polar[band], azimuth[columns], picture.device)
                weights = ((_REACH - slopes.abs()) / (2 * (_REACH - 1))).clamp_(0, 1).prod(0)
                grid = (slopes * (2 * focal_px / size)).permute(1, 2, 0)[None]
                sums[:4, band, columns].addcmul_(grid_sample(picture, grid, align_corners=False)[0], weights)
                sums[4, band, columns] += weights
    assert sums is not None
    return sums[:4] / sums[4].detach() if sums.requires_grad else sums[:4].div_(sums[4])


def shrink_latlong(planes: Tensor, factor: int) -> Tensor:
    """Averages [C, H, W] over blocks by solid angle, which keeps the light arriving from each."""
    if factor == 1:
        return planes
    weights = planes.new_tensor(row_solid_angles(*planes.shape[1:])).view(-1, factor, 1)
    rows = (planes.unflatten(1, (-1, factor)) * (weights / weights.sum(1, keepdim=True))).sum(2)
    return rows.unflatten(2, (-1, factor)).mean(3)


def _faces(polar: NDArray, azimuth: NDArray) -> Iterator[tuple[NDArray[np.float64], slice, list[slice]]]:
    """Each face's camera axes (right, down, forward), and the rows and columns of the panorama that it can reach."""
    side_rows = _spans(np.abs(polar - math.pi / 2) < math.atan(_REACH))[0]
    for heading in _SIDE_AZIMUTHS:
        sine, cosine = math.sin(heading), math.cos(heading)
        columns = _spans(np.cos(azimuth - heading) > math.cos(math.atan(_REACH)))
        yield np.array([[cosine, 0, sine], [0, -1, 0], [sine, 0, -cosine]]), side_rows, columns
    for sign in (1, -1):
        rows = _spans(sign * np.cos(polar) > math.cos(math.atan(math.sqrt(2) * _REACH)))[0]
        yield np.array([[1.0, 0, 0], [0, 0, -sign], [0, sign, 0]]), rows, [slice(0, len(azimuth))]


def _spans(chosen: NDArray[np.bool_]) -> list[slice]:
    edges = np.flatnonzero(np.diff(chosen, prepend=False, append=False)).tolist()
    return [slice(start, stop) for start, stop in zip(edges[::2], edges[1::2], strict=True)]


def _face_slopes(face: NDArray[np.float64], polar: NDArray, azimuth: NDArray, device: torch.device) -> Tensor:
    """x/z and y/z [2, rows, columns] in the face's camera. A direction is (sin a, cot p, −cos a), up to its length."""
    by_column = np.outer(face[:, 0], np.sin(azimuth)) - np.outer(face[:, 2], np.cos(azimuth))
    by_row = np.outer(face[:, 1], 1 / np.tan(polar))
    columns, rows = (torch.tensor(part, dtype=torch.float32, device=device) for part in (by_column, by_row))
    in_face = columns[:, None, :] + rows[:, :, None]
    return in_face[:2] / in_face[2]
