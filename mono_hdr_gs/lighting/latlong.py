"""Drawing the whole sphere around a point.

Six pinhole views overlap at their edges and fade into each other. All sort by distance from the point, so they
agree on what lies in front, and the fade hides what is left of their different perspectives.
"""

import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import grid_sample

from mono_hdr_gs.capture.survey import pose_matrix
from mono_hdr_gs.compiled.kernels import beside
from mono_hdr_gs.raster.interface import Frame, Pinhole
from panorama_hdr.photometry.sphere import latlong_angles, row_solid_angles

_REACH = 1.12  # tangent of a face's half angle; 1 would only meet the next face
_HALF_VIEW = 1.123  # and of its frame; the same at any width, since it shapes the splats that lie beyond it
_BAND_PIXELS = {"cpu": 2**18, "cuda": 2**24}  # on the CPU, few enough to stay in the cache
_SIDE_AZIMUTHS = (0, math.pi / 2, math.pi, -math.pi / 2)
_FACES = (  # each camera's right, down and forward, as rows
    *(np.array([[math.cos(a), 0, math.sin(a)], [0, -1, 0], [math.sin(a), 0, -math.cos(a)]]) for a in _SIDE_AZIMUTHS),
    *(np.array([[1.0, 0, 0], [0, 0, -sign], [0, sign, 0]]) for sign in (1, -1)),
)


def draw_latlong(
    draw: Callable[[Pinhole], Frame], position: NDArray[np.float64], axes: NDArray[np.float64], width: int
) -> Tensor:
    """RGB and alpha [4, width/2, width]. The rows of `axes` are the panorama's +x, +y and +z in the scene."""
    frames = map(draw, face_cameras(position, axes, width))
    return join_faces((torch.cat([frame.image, frame.alpha[None]]) for frame in frames), width)


def face_cameras(position: NDArray[np.float64], axes: NDArray[np.float64], width: int) -> list[Pinhole]:
    """The six overlapping views that a panorama of this width is made of."""
    focal_px, size = _face_lens(width)
    return [
        Pinhole(pose_matrix(face @ axes, position), (focal_px,) * 2, (size / 2,) * 2, size, size) for face in _FACES
    ]


def join_faces(pictures: Iterable[Tensor], width: int) -> Tensor:
    """The lat-long [C, width/2, width] of the `pictures` [C, size, size] that `face_cameras` took."""
    focal_px, size = _face_lens(width)
    polar, azimuth = latlong_angles(width // 2, width)
    sums = None
    for face, picture, (rows, column_spans) in zip(_FACES, pictures, _reaches(polar, azimuth), strict=True):
        sums = picture.new_zeros(len(picture) + 1, len(polar), width) if sums is None else sums
        for columns in column_spans:
            step = max(1, _BAND_PIXELS[picture.device.type] // (columns.stop - columns.start))
            for band in (slice(top, min(top + step, rows.stop)) for top in range(rows.start, rows.stop, step)):
                slopes = _face_slopes(face, polar[band], azimuth[columns], picture)
                weights = _fade(slopes)
                grid = (slopes * (2 * focal_px / size)).permute(1, 2, 0)[None]
                samples = grid_sample(picture[None], grid, padding_mode="border", align_corners=False)[0]
                sums[:-1, band, columns].addcmul_(samples, weights)
                sums[-1, band, columns] += weights
    assert sums is not None
    return sums[:-1] / sums[-1].detach() if sums.requires_grad else sums[:-1].div_(sums[-1])


def face_vector_areas(width: int, fineness: int, device: torch.device) -> Tensor:
    """[6, 3, S, S] in the panorama's frame: each face pixel's direction, times the solid angle that it answers for.

    The faces are those of `face_cameras`, with `fineness` times as many pixels each way.
    """
    focal_px, size = (fineness * length for length in _face_lens(width))
    slopes = (torch.arange(round(size), device=device) + 0.5 - size / 2) / focal_px
    across, down = torch.meshgrid(slopes, slopes, indexing="xy")
    rays, faces = torch.stack([across, down, torch.ones_like(down)]), slopes.new_tensor(np.array(_FACES))
    # A cube looks the same from each of its faces, so one face's share of the overlaps serves for all.
    in_others = torch.einsum("fij,jyx->ifyx", faces @ faces[0].T, rays)
    fades = _fade(in_others[:2] / in_others[2].clamp(min=1e-6))
    areas = rays * (fades[0] / fades.sum(0).clamp(min=1e-9) / (focal_px * rays.square().sum(0)) ** 2)
    return torch.einsum("fij,iyx->fjyx", faces, areas)


def shrink_latlong(planes: Tensor, factor: int) -> Tensor:
    """Averages [C, H, W] over blocks by solid angle, which keeps the light arriving from each."""
    if factor == 1:
        return planes
    weights = planes.new_tensor(row_solid_angles(*planes.shape[1:])).view(-1, factor, 1)
    rows = (planes.unflatten(1, (-1, factor)) * (weights / weights.sum(1, keepdim=True))).sum(2)
    return rows.unflatten(2, (-1, factor)).mean(3)


def _face_lens(width: int) -> tuple[float, int]:
    """The focal length and the side of a face, in pixels."""
    size = 2 * max(2, round(_HALF_VIEW * width / (2 * math.pi)))
    return size / 2 / _HALF_VIEW, size


def _fade(slopes: Tensor) -> Tensor:
    """A face's weight [...] at `slopes` [2, ...], which falls to nothing across its overlap with the next."""
    return ((_REACH - slopes.abs()) / (2 * (_REACH - 1))).clamp_(0, 1).prod(0)


def _reaches(polar: NDArray, azimuth: NDArray) -> Iterator[tuple[slice, list[slice]]]:
    """The rows and columns of the panorama that each face can reach."""
    side_rows = _spans(np.abs(polar - math.pi / 2) < math.atan(_REACH))[0]
    for heading in _SIDE_AZIMUTHS:
        yield side_rows, _spans(np.cos(azimuth - heading) > math.cos(math.atan(_REACH)))
    for sign in (1, -1):
        yield _spans(sign * np.cos(polar) > math.cos(math.atan(math.sqrt(2) * _REACH)))[0], [slice(0, len(azimuth))]


def _spans(chosen: NDArray[np.bool_]) -> list[slice]:
    edges = np.flatnonzero(np.diff(chosen, prepend=False, append=False)).tolist()
    return [slice(start, stop) for start, stop in zip(edges[::2], edges[1::2], strict=True)]


def _face_slopes(face: NDArray[np.float64], polar: NDArray, azimuth: NDArray, picture: Tensor) -> Tensor:
    """x/z and y/z [2, rows, columns] in the face's camera. A direction is (sin a, cot p, −cos a), up to its length."""
    by_column = np.outer(face[:, 0], np.sin(azimuth)) - np.outer(face[:, 2], np.cos(azimuth))
    by_row = np.outer(face[:, 1], 1 / np.tan(polar))
    in_face = beside(picture, by_column)[:, None, :] + beside(picture, by_row)[:, :, None]
    return in_face[:2] / in_face[2]
