"""Gaussians for ordinary viewers.

Those blend gamma-encoded colour and sort by depth, where we blend light and sort by distance. The same Gaussians
would come out darker and streakier there, so a copy is refitted, the viewers' way, to our own LDR views.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import cv2
import numpy as np
import torch

from mono_hdr_gs.capture.pixels import Planes
from mono_hdr_gs.capture.survey import pose_matrix
from mono_hdr_gs.raster.devices import rasterise
from mono_hdr_gs.raster.interface import Gaussians, Pinhole
from mono_hdr_gs.scene.converters import Converters
from mono_hdr_gs.scene.run import Run
from mono_hdr_gs.training.camera_fit import CameraFit
from mono_hdr_gs.training.levels import level_cameras
from mono_hdr_gs.training.recipe import Recipe, load_recipe
from mono_hdr_gs.training.state import TrainingState
from mono_hdr_gs.training.trainer import Trainer

_SHARE_OF_STEPS, _MIN_STEPS = 0.15, 300
_SURELY_WHITE = 1.5  # a source's harmonics are on the scale of its overflow, and would darken plain white
_TURN_RADIANS, _SHIFT = 0.15, 0.03  # standard deviations


class _OwnViews:
    """Stands in for the photos, which may be gone: a new view for every step, each near a photo's.

    Turning a camera changes the order by depth, so the fit cannot lean on the order that any one view has.
    """

    def __init__(self, run: Run, recipe: Recipe) -> None:
        self._run, random, photographed = run, np.random.default_rng(0), level_cameras(run.survey, recipe)
        self.cameras: Sequence[Sequence[Pinhole]] = [
            _moved(photographed[step % len(photographed)], random) for step in range(recipe.steps)
        ]

    def read(self, view: int, level: int) -> Planes:
        camera = replace(self.cameras[view][level], sorts_by_depth=False)
        image = rasterise(self._run.gaussians, self._run.converters.l2h, camera).image
        return np.pad(self._run.converters.photograph(image.cpu().numpy(), 1), ((0, 1), (0, 0), (0, 0)))


def _moved(levels: list[Pinhole], random: np.random.Generator) -> list[Pinhole]:
    turn = cv2.Rodrigues(random.normal(size=3) * _TURN_RADIANS)[0]
    pose = pose_matrix(turn @ levels[0].world_to_camera[:3, :3], levels[0].position + random.normal(size=3) * _SHIFT)
    return [replace(camera, world_to_camera=pose, sorts_by_depth=True) for camera in levels]


def fit_for_viewers(run: Run, report: Callable[[int, int], None]) -> Gaussians:
    """Calls `report` with the steps done and the steps in all."""
    steps = max(_MIN_STEPS, math.ceil(_SHARE_OF_STEPS * run.step))
    recipe = replace(
        load_recipe(run.survey, steps=steps),
        max_photo_px=run.max_photo_px,
        shrink_factors=(3.0, 2.0, 1.0),
        shrink_until=(0.4, 0.8),
        densify_until=0.0,
        mean_rate=7e-4,
        colour_rate=8e-3,
    )
    views = _OwnViews(run, recipe)
    state = TrainingState.start(run.gaussians.map(torch.clone), len(views.cameras))
    state.gaussians.harmonics.mul_(state.gaussians.colours.amin(0) < _SURELY_WHITE)
    state.gaussians.colours.clamp_(max=1)
    trainer = Trainer(views, CameraFit(state, [1.0] * len(views.cameras), Converters.identity()), recipe, state)
    for done in range(1, steps + 1):
        trainer.step()
        report(done, steps)
    return state.gaussians
