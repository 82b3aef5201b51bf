"""Gaussians for ordinary viewers.

Those blend gamma-encoded colour and sort by depth, where we blend light and sort by distance. The same Gaussians
would come out darker and streakier there, so a copy is refitted, the viewers' way, to our own LDR views.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

import numpy as np
import torch

from mono_hdr_gs.capture.pixels import Planes
from mono_hdr_gs.raster.devices import rasterise
from mono_hdr_gs.raster.interface import Gaussians
from mono_hdr_gs.scene.converters import Converters
from mono_hdr_gs.scene.run import Run
from mono_hdr_gs.training.recipe import load_recipe
from mono_hdr_gs.training.state import TrainingState
from mono_hdr_gs.training.trainer import Trainer, level_cameras
import os
_SHARE_OF_STEPS, _MIN_STEPS = float(os.environ.get("RS",0.12)), 100
_SETTINGS = {
    "shrink_factors": (2.0, 1.0),
    "shrink_until": (0.6,),
    "densify_until": 0.0,
    "mean_rate": 1e-4,
    "final_mean_rate": 1e-5,
    "final_rate_share": 0.1,
    "background": 0.3,  # viewers choose their own, so nothing may rely on black showing through
}
_CACHE_BYTES = 2**28


class _OwnViews:
    """Stands in for the photos, which may be gone."""

    def __init__(self, run: Run, recipe_cameras: list[list]) -> None:
        self.cameras = [[replace(camera, sorts_by_depth=True) for camera in levels] for levels in recipe_cameras]
        largest = max(4 * camera.width * camera.height for levels in recipe_cameras for camera in levels)

        @lru_cache(maxsize=_CACHE_BYTES // largest)
        @torch.no_grad()
        def read(view: int, level: int) -> Planes:
            radiance = rasterise(run.gaussians, run.converters.l2h, recipe_cameras[view][level]).image.cpu().numpy()
            return np.pad(run.converters.photograph(radiance, 1), ((0, 1), (0, 0), (0, 0)))

        self.read = read


def fit_for_viewers(run: Run, report: Callable[[int, int], None]) -> Gaussians:
    """Calls `report` with the steps done and the steps in all."""
    steps = max(_MIN_STEPS, math.ceil(_SHARE_OF_STEPS * run.step))
    degree = math.isqrt(len(run.gaussians.harmonics) // 3 + 1) - 1
    recipe = replace(load_recipe(run.survey, steps=steps), max_photo_px=run.max_photo_px, sh_degree=degree, **(_SETTINGS|eval(os.environ.get("RO","{}"))))
    views = _OwnViews(run, level_cameras(run.survey, recipe))
    state = TrainingState.start(run.gaussians.map(torch.clone))
    state.gaussians.colours.clamp_(max=1)
    trainer = Trainer(views, [1.0] * len(views.cameras), recipe, state, Converters.identity().to(run.gaussians.device))
    for done in range(1, steps + 1):
        trainer.step()
        report(done, steps)
    return state.gaussians
