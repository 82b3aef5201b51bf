"""Gaussians for ordinary viewers.

Those blend gamma-encoded colour and sort by depth, where we blend light and sort by distance. The same Gaussians
would come out darker and streakier there, so a copy is refitted, the viewers' way, to our own LDR views.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
import torch

from mono_hdr_gs.capture.pixels import Planes
from mono_hdr_gs.raster.devices import rasterise
from mono_hdr_gs.raster.interface import Gaussians, Pinhole
from mono_hdr_gs.scene.converters import Converters
from mono_hdr_gs.scene.run import Run
from mono_hdr_gs.training.camera_fit import CameraFit
from mono_hdr_gs.training.levels import level_cameras
from mono_hdr_gs.training.recipe import load_recipe
from mono_hdr_gs.training.state import TrainingState
from mono_hdr_gs.training.trainer import Trainer

_SHARE_OF_STEPS, _MIN_STEPS = 0.12, 100
_CACHE_BYTES = 2**28


class _OwnViews:
    """Stands in for the photos, which may be gone."""

    def __init__(self, run: Run, cameras: list[list[Pinhole]]) -> None:
        self._run, self._own_cameras = run, cameras
        self.cameras: Sequence[Sequence[Pinhole]] = [
            [replace(camera, sorts_by_depth=True) for camera in levels] for levels in cameras
        ]
        largest = max(4 * camera.width * camera.height for levels in cameras for camera in levels)
        self._cached = lru_cache(_CACHE_BYTES // largest)(self._draw)

    def read(self, view: int, level: int) -> Planes:
        return self._cached(view, level)

    def _draw(self, view: int, level: int) -> Planes:
        image = rasterise(self._run.gaussians, self._run.converters.l2h, self._own_cameras[view][level]).image
        return np.pad(self._run.converters.photograph(image.cpu().numpy(), 1), ((0, 1), (0, 0), (0, 0)))


def fit_for_viewers(run: Run, report: Callable[[int, int], None]) -> Gaussians:
    """Calls `report` with the steps done and the steps in all."""
    steps = max(_MIN_STEPS, math.ceil(_SHARE_OF_STEPS * run.step))
    recipe = replace(
        load_recipe(run.survey, steps=steps),
        max_photo_px=run.max_photo_px,
        shrink_factors=(2.0, 1.0),
        shrink_until=(0.6,),
        densify_until=0.0,
        mean_rate=1e-4,
        scale_rate=1e-2,
    )
    views = _OwnViews(run, level_cameras(run.survey, recipe))
    state = TrainingState.start(run.gaussians.map(torch.clone), len(views.cameras))
    state.gaussians.colours.clamp_(max=1)
    trainer = Trainer(views, CameraFit(state, [1.0] * len(views.cameras), Converters.identity()), recipe, state)
    for done in range(1, steps + 1):
        trainer.step()
        report(done, steps)
    return state.gaussians
