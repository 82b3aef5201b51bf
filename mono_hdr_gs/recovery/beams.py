"""Making the Gaussians of windows and small ceiling lamps shine as their lobes do.

The photos see a downlight at a slant, and the few Gaussians that fit inside its outline do not widen as it does
from below. A meter there would read low, so the first band of their harmonics makes up the difference.
"""

import numpy as np
import torch
from torch import Tensor

from mono_hdr_gs.capture.survey import pose_matrix
from mono_hdr_gs.raster.harmonics import directional_basis
from mono_hdr_gs.raster.interface import Gaussians, Pinhole
from mono_hdr_gs.raster.weights import draw_values
from mono_hdr_gs.recovery.emitters import Emitters
from mono_hdr_gs.recovery.sightings import Array
from mono_hdr_gs.recovery.surfaces import Surfaces
from mono_hdr_gs.recovery.transport import gather
from mono_hdr_gs.scene.run import Run
from mono_hdr_gs.scene.sources import colour_per_overflow, overflow
from panorama_hdr.photometry.luminance import REC709

_SPOTS, _MAX_SOURCES, _MIN_SHARE = 20, 16, 0.01
_SIDEWAYS, _DOWNWARD, _CLEARANCE = 0.35, 0.25, 0.15  # how far the spots stray from the cameras, and keep from walls
_MAX_SLOPE, _MARGIN, _SIDE_PX = 2.0, 0.08, 64
_SMALL_AREA, _MAX_CHANGE = 0.01, 2.5


@torch.no_grad()
def shape_beams(run: Run, surfaces: Surfaces, emitters: Emitters, lobe_luminance: Array, unit: float) -> Gaussians:
    """`lobe_luminance` [K, 2] is that of `run.sources`, and `unit` the typical depth in scene units."""
    assert run.sources is not None
    gaussians, up = run.gaussians.map(torch.clone), np.array(run.survey.up)
    inferred, spots = np.flatnonzero(~emitters.measured), _spots(run, surfaces, unit)
    areas = np.eye(len(emitters))[inferred][:, emitters.sources] @ emitters.areas
    flux, in_wall = (areas * lobe_luminance).sum(1), np.abs(emitters.axes[inferred] @ up) < 0.5
    eligible = emitters.mounted[inferred] & (in_wall | (areas[:, 0] < _SMALL_AREA))
    notable = np.flatnonzero(eligible & (flux > _MIN_SHARE * flux.sum()))
    luminance = gaussians.colours.new_tensor(REC709) @ overflow(gaussians.colours)
    for label in notable[np.argsort(-flux[notable])][: _MAX_SOURCES * bool(len(spots))]:
        source, members = inferred[label], run.sources.labels == label
        patches = emitters.points[emitters.sources == source]
        normals = patches.mean(0) - spots
        normals /= np.linalg.norm(normals, axis=1, keepdims=True)
        light = gather(surfaces, emitters, spots, normals, up)
        wanted, unshadowed = (part[:, source] @ lobe_luminance[label] for part in (light.per_lobe, light.unshadowed))
        drawn = np.array(
            [
                _drawn(run, luminance * members, unit * spot, normal, unit * patches)
                for spot, normal in zip(spots, normals, strict=True)
            ]
        )
        clear = (wanted > 0.8 * unshadowed) & (drawn > wanted / _MAX_CHANGE**2)
        if clear.sum() >= 4:
            _tilt(gaussians, members, normals[clear] @ up, wanted[clear] / drawn[clear], up)
    return gaussians


def _spots(run: Run, surfaces: Surfaces, unit: float) -> Array:
    """Places where a meter might be held, in typical depths."""
    random, up = np.random.default_rng(0), np.array(run.survey.up)
    eyes = run.survey.to_scene([view.position for view in run.survey.training_views]) / unit
    shifts = random.uniform(-_SIDEWAYS, _SIDEWAYS, (3 * _SPOTS, 3))
    shifts -= np.outer(shifts @ up + random.uniform(0, _DOWNWARD, len(shifts)), up)
    spots = random.choice(eyes, len(shifts)) + shifts
    return spots[surfaces.planes.clearance(spots) > _CLEARANCE][:_SPOTS]


def _drawn(run: Run, luminance: Tensor, spot: Array, normal: Array, patches: Array) -> float:
    """The irradiance over π that Gaussians of this `luminance` [N] give a surface; 0 if no one view holds them."""
    right = np.cross(normal, np.eye(3)[np.abs(normal).argmin()])
    right /= np.linalg.norm(right)
    rotation = np.array([right, np.cross(normal, right), normal])
    local = (patches - spot) @ rotation.T
    reach = 1.2 * np.abs(local[:, :2] / local[:, 2:].clip(min=1e-6)).max() + _MARGIN
    if reach > _MAX_SLOPE or not (brightest := float(luminance.max())):
        return 0.0
    focal_px = _SIDE_PX / (2 * reach)
    camera = Pinhole(pose_matrix(rotation, spot), (focal_px,) * 2, (_SIDE_PX / 2,) * 2, _SIDE_PX, _SIDE_PX)
    image = draw_values(run.gaussians, (luminance / brightest).repeat(3, 1), run.as_trained(camera)).image[0]
    slopes = np.square(np.indices(image.shape) + 0.5 - _SIDE_PX / 2).sum(0) / focal_px**2
    return brightest * float((image.cpu().numpy() / (1 + slopes) ** 2).sum()) / (np.pi * focal_px**2)


def _tilt(gaussians: Gaussians, members: Tensor, rises: Array, ratios: Array, up: Array) -> None:
    """Multiplies the overflow of `members` by about `ratios`, seen along directions that rise by `rises`."""
    # Overflow is a cube, so to first order a colour's share of the change is the cube root.
    changes = 3 * (ratios.clip(1 / _MAX_CHANGE, _MAX_CHANGE) ** (1 / 3) - 1)
    offsets = rises - rises.mean()
    slope = np.clip(offsets @ changes / (offsets @ offsets + 0.02), -3, 3) if len(gaussians.harmonics) else 0.0
    steps = colour_per_overflow(gaussians.colours[:, members])
    gaussians.colours[:, members] += steps * (changes.mean() - slope * rises.mean())
    if slope:
        basis = np.array(directional_basis(*np.eye(3))[:3])
        band = steps.new_tensor(np.linalg.solve(basis.T, slope * up))
        gaussians.harmonics[:9, members] += (band[:, None, None] * steps).flatten(0, 1)
