"""Light budgets at many points, for a small part of the cost of a panorama at each.

The cube's faces are integrated as they are drawn, with no resampling. What was seen, and the filling for the rest,
are then worked out on small lat-long maps, for a batch of points at a time.
"""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from mono_hdr_gs.compiled.kernels import Map, one_core_each
from mono_hdr_gs.lighting.budget import Budget, lux_suggested_by_surfaces, recordable_level
from mono_hdr_gs.lighting.coverage import (
    Witnesses,
    missing_share,
    outlook_from,
    solidity,
    spread_light,
    surface_distances,
)
from mono_hdr_gs.lighting.latlong import face_cameras, face_vector_areas, join_faces
from mono_hdr_gs.lighting.probes import CLIPPED, even_blur, panorama_axes, scene_origin
from mono_hdr_gs.raster.interface import Frame, Pinhole
from mono_hdr_gs.scene.run import Run
from mono_hdr_gs.scene.sources import NO_SOURCE, overflow
from panorama_hdr.photometry.illuminance import cosine_weights
from panorama_hdr.photometry.luminance import EFFICACY, REC709
from panorama_hdr.photometry.sphere import row_solid_angles

_HEIGHT, _WIDTH = 64, 128  # of the maps
_FINENESSES = (4, 6, 8, 11, 16)  # pixels drawn across one of a map's; the last is as fine as `light_budget` draws
_ROUGH_FINENESS = 4
_TRIAL_POINTS, _TRIAL_TOLERANCE = 12, 0.0025
_POINTS_AT_ONCE = {"cpu": 8, "cuda": 128}
_NEAR_SHARE = 0.05
_SOURCE_BLOCK = 4  # map pixels across a block in which overflow is shared among the sources that lie there


@dataclass(frozen=True)
class PointLight:
    budget: Budget
    clearance: float  # scene units: `_NEAR_SHARE` of the cosine-weighted hemisphere ends nearer than this


@torch.no_grad()
def light_at_points(
    run: Run, positions: NDArray[np.float64], normal: NDArray[np.float64], done: Callable[[int], None] = lambda _: None
) -> list[PointLight]:
    """The light on surfaces at `positions` [points, 3] that share a unit `normal`, all in the input frame."""
    origins = np.array([scene_origin(run, position) for position in positions]).reshape(-1, 3)
    if not len(origins):
        return []
    kind, lights = run.scene.device.type, list[PointLight]()
    with one_core_each(_POINTS_AT_ONCE[kind]) if kind == "cpu" else nullcontext(map) as each:
        meter = _Meter(run, normal[None], each)
        finenesses = meter.finenesses_for(origins)
        for start in range(0, len(origins), _POINTS_AT_ONCE[kind]):
            lights += meter.read(origins[start : start + _POINTS_AT_ONCE[kind]], finenesses)
            done(len(lights))
    return lights


@torch.no_grad()
def rough_budgets(run: Run, position: NDArray[np.float64], normals: NDArray[np.float64]) -> list[Budget]:
    """Budgets at one point for several unit `normals` [N, 3]: good for their proportions, not for a tiny lamp's lux."""
    lights = _Meter(run, normals).read(scene_origin(run, position)[None], [_ROUGH_FINENESS] * 6)
    return [light.budget for light in lights]


class _Meter:
    """Reads one of the `normals` [M, 3] at many points, or all of them at one."""

    def __init__(self, run: Run, normals: NDArray[np.float64], each: Map = map) -> None:
        self._run, self._axes, self._each = run, panorama_axes(run), each
        self._seen_from, self._lens = even_blur(run)
        self.device = run.scene.device
        self._witnesses, self._recordable = Witnesses(run, self.device), recordable_level(run)
        self._normals, self._rec709 = self._tensor(normals @ self._axes.T), self._tensor(REC709)
        self._map_weights = self._tensor([cosine_weights(_HEIGHT, _WIDTH, self._axes @ each) for each in normals])
        self._face_weights: dict[int, Tensor] = {}
        self._faced = (self._weights(1).flatten(1).amax(1) > 0).tolist()
        self._cells = _cells_along(face_vector_areas(_WIDTH, 1, self.device).transpose(0, 1).flatten(1), 1)
        self._sources = None if run.sources is None else _SourceMap(run, self._axes)

    def finenesses_for(self, origins: NDArray[np.float64]) -> list[int]:
        """For each face, the coarsest drawing that gives the light of the finest at some of the points."""
        chosen = [_FINENESSES[-1] if faced else 1 for faced in self._faced]
        if len(origins) < 3 * _TRIAL_POINTS:
            return chosen
        trials = np.random.default_rng(0).permutation(origins)[:_TRIAL_POINTS]
        views = [(self._seen_from(origin), face_cameras(origin, self._axes, _WIDTH)) for origin in trials]

        def light(face: int, fineness: int) -> Tensor:
            drawn = self._each(lambda view: self._draw_face(view[0], view[1][face], face, fineness), views)
            return torch.stack([planes[0].sum() for planes in drawn])

        finest = {face: light(face, chosen[face]) for face, faced in enumerate(self._faced) if faced}
        allowed = _TRIAL_TOLERANCE * torch.stack(list(finest.values())).sum(0) + 1e-12
        for face, wanted in finest.items():
            close = (each for each in _FINENESSES[:-1] if ((light(face, each) - wanted) / allowed).square().mean() < 1)
            chosen[face] = next(close, chosen[face])
        return chosen

    def read(self, origins: NDArray[np.float64], finenesses: list[int]) -> list[PointLight]:
        drawn = torch.stack(list(self._each(lambda origin: self._draw_cube(origin, finenesses), origins)), 2)
        count = len(self._normals)
        lit, origins = drawn[:, :count].flatten(1, 2), origins.repeat(count, 0)
        faces = drawn[:, count:].expand(-1, -1, len(origins), -1, -1)
        shaded = faces[:, 1:4] / faces[:, :1].clamp(min=1e-30)
        # Light is added into the maps' pixels, where looking it up from them could miss a lamp or count it twice.
        amounts = torch.cat([lit[:, None], lit[:, None] * shaded], 1).permute(1, 2, 0, 3, 4).flatten(2)
        amounts = amounts.new_zeros(*amounts.shape[:2], _HEIGHT * _WIDTH).index_add_(2, self._cells, EFFICACY * amounts)
        maps = join_faces(faces[:, [0, 4, 5, 6]].flatten(1, 2), _WIDTH).unflatten(0, (4, -1))
        luminance, alpha, distances = maps[0], maps[1], surface_distances(maps[2], maps[3])
        around = self._witnesses.outlook(origins, self._axes, distances)
        coverage, amounts = solidity(alpha) * around.seen, amounts.unflatten(2, (_HEIGHT, _WIDTH))
        source_lux = amounts.new_zeros(len(origins), 0)
        if self._run.knows_highlights:
            planes = torch.stack([luminance, luminance, luminance, alpha], 1)
            filling = torch.nn.functional.interpolate(
                spread_light(planes, coverage, around.distant)[:, :1], (_HEIGHT, _WIDTH), mode="bilinear"
            )[:, 0]
            filling *= missing_share(alpha * around.framed, coverage)
            amounts *= around.framed
            amounts[:2] += EFFICACY * filling * self._map_weights
            luminance = luminance * around.framed + filling
        if self._sources is not None:
            source_lux = self._sources.shared_out(origins, amounts[3] * coverage)

        lux, photographed, clipped, _ = amounts
        parts = [lux, lux * coverage, photographed * coverage, clipped, self._map_weights * coverage / np.pi]
        sums = torch.cat([torch.stack(parts, 1).sum((2, 3)), self._clearances(distances), source_lux], 1)
        return self._lights(sums.cpu().double().numpy(), EFFICACY * luminance.cpu().numpy(), coverage.cpu().numpy())

    def _lights(self, sums: NDArray[np.float64], luminances: NDArray, coverages: NDArray) -> list[PointLight]:
        behinds = np.broadcast_to((self._map_weights == 0).cpu().numpy(), coverages.shape)
        lights, solid_angles = [], row_solid_angles(_HEIGHT, _WIDTH)[:, None]
        for row, luminance, seen, behind in zip(sums, luminances, coverages, behinds, strict=True):
            (lux, seen_lux, photographed_lux, clipped_lux, coverage, clearance), source_lux = row[:6].tolist(), row[6:]
            budget = Budget(
                measured_lux=max(0.0, seen_lux - float(source_lux.sum())),
                source_lux=source_lux,
                unseen_lux=max(0.0, lux - seen_lux),
                seen_lux=seen_lux,
                photographed_lux=photographed_lux,
                clipped_lux=clipped_lux,
                coverage=min(1.0, coverage),
                typical_lux=max(seen_lux, lux_suggested_by_surfaces(luminance, seen * solid_angles, behind)),
            )
            lights.append(PointLight(budget, clearance))
        return lights

    def _draw_cube(self, origin: NDArray[np.float64], finenesses: list[int]) -> Tensor:
        """Coarse faces [6, M + 7, s, s]: what `_draw_face` gives, then nearness and its alpha."""
        blurred, draw_outlook, planes = self._seen_from(origin), outlook_from(self._run, origin), list[Tensor]()
        for face, camera in enumerate(face_cameras(origin, self._axes, _WIDTH)):
            depth = draw_outlook(camera)
            planes += [self._draw_face(blurred, camera, face, finenesses[face]), depth.image[:1], depth.alpha[None]]
        return torch.cat(planes).unflatten(0, (6, -1))

    def _draw_face(self, run: Run, camera: Pinhole, face: int, fineness: int) -> Tensor:
        """[M + 5, s, s]: each coarse pixel's illuminance for each normal, then its means of what `_shades` lists."""
        shades = self._shades(run.draw(self._lens(camera.resized(fineness * camera.width, fineness * camera.height))))
        planes = *(shades[0] * self._weights(fineness)[face]), *shades
        rows = torch.stack([plane.unflatten(0, (-1, fineness)).sum(1) for plane in planes])
        return rows.unflatten(2, (-1, fineness)) @ rows.new_full((fineness,), 1 / fineness**2)

    def _shades(self, frame: Frame) -> list[Tensor]:
        """Luminance; as much of it as a photo could record; all of it that clips; its overflow; and alpha."""
        luminance = (self._rec709 @ frame.image.flatten(1)).view_as(frame.alpha).relu_()
        clips = frame.image.amax(0).sub_(CLIPPED).sign_().relu_()
        return [
            luminance,
            luminance.clamp(max=self._recordable),
            clips.mul_(luminance),
            (luminance - 1).relu_(),
            frame.alpha,
        ]

    def _weights(self, fineness: int) -> Tensor:
        """[6, M, S, S], such that the mean over a coarse pixel of this times luminance is its illuminance."""
        if fineness not in self._face_weights:
            areas = face_vector_areas(_WIDTH, fineness, self.device)
            self._face_weights[fineness] = torch.einsum("fiyx,mi->fmyx", areas, self._normals * fineness**2).relu_()
        return self._face_weights[fineness]

    def _clearances(self, distances: Tensor) -> Tensor:
        ordered, order = distances[:, ::2, ::2].flatten(1).sort(1)
        nearer = self._map_weights[:, ::2, ::2].flatten(1).expand_as(order).gather(1, order).cumsum(1)
        return ordered.gather(1, (nearer < _NEAR_SHARE * nearer[:, -1:]).sum(1, keepdim=True))

    def _tensor(self, values: ArrayLike) -> Tensor:
        return torch.tensor(np.array(values), dtype=torch.float32, device=self.device)


class _SourceMap:
    """Tells whose overflow arrives from a direction, by which Gaussians lie there. It bears only on the interval."""

    def __init__(self, run: Run, axes: NDArray[np.float64]) -> None:
        assert run.sources is not None
        gaussians, self._count = run.gaussians, len(run.sources)
        brightness = gaussians.means.new_tensor(REC709) @ overflow(gaussians.colours)
        areas = (gaussians.log_scales.sum(0) - gaussians.log_scales.amin(0)).exp()
        power, glowing = brightness * areas * gaussians.opacity_logits[0].sigmoid(), brightness > 0
        self._axes, self._power = axes, power[glowing]
        self._means = power.new_tensor(axes) @ gaussians.means[:, glowing]
        labels = run.sources.labels.to(power.device)[glowing].long()
        self._labels = labels.where(labels != NO_SOURCE, self._count)  # overflow that darker photos measured

    def shared_out(self, origins: NDArray[np.float64], overflow_lux: Tensor) -> Tensor:
        """Each source's part [points, K] of the lat-long `overflow_lux` [points, h, w]."""
        blocks = torch.nn.functional.avg_pool2d(overflow_lux, _SOURCE_BLOCK, divisor_override=1).flatten(1)
        offsets = self._means[:, None] - self._means.new_tensor(self._axes @ origins.T)[..., None]
        slots = _cells_along(offsets, _SOURCE_BLOCK) * (self._count + 1) + self._labels
        power = blocks.new_zeros(len(origins), blocks.shape[1] * (self._count + 1))
        power = power.scatter_add_(1, slots, self._power / (offsets.square().sum(0) + 1e-6)).unflatten(
            1, (blocks.shape[1], -1)
        )
        # The glow of a large Gaussian reaches blocks that hold no centre; those go by the whole sphere's shares.
        power += 1e-6 * power.sum(1, keepdim=True)
        return (blocks[:, None] @ (power / power.sum(2, keepdim=True).clamp(min=1e-30)))[:, 0, :-1]


def _cells_along(vectors: Tensor, block: int) -> Tensor:
    """The index of the block of map pixels that each of `vectors` [3, ...] points into."""
    (x, y, z), height, width = vectors, _HEIGHT // block, _WIDTH // block
    rows = (torch.atan2(torch.hypot(x, z), y) * (height / np.pi)).long().clamp_(0, height - 1)
    return rows * width + ((torch.atan2(x, -z) / (2 * np.pi) + 0.5) * width).long().clamp_(0, width - 1)
