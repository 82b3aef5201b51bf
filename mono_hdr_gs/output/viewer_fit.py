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
from numpy.typing import NDArray

from mono_hdr_gs.capture.pixels import Planes
from mono_hdr_gs.capture.survey import pose_matrix
from mono_hdr_gs.raster.interface import Gaussians, Pinhole
from mono_hdr_gs.scene.converters import Converters
from mono_hdr_gs.scene.run import Run
from mono_hdr_gs.training.camera_fit import CameraFit
from mono_hdr_gs.training.levels import level_cameras
from mono_hdr_gs.training.recipe import Recipe, load_recipe
from mono_hdr_gs.training.state import TrainingState
from mono_hdr_gs.training.trainer import Trainer

_SHARE_OF_STEPS, _MIN_STEPS = 0.27, 500
_MAX_LOG_GAIN = math.log(2) / 2  # half a stop; more could only be mimicked by floaters
_MIN_CORRELATION, _JUDGED_VIEWS = 0.5, 200
_SURELY_WHITE = 1.5  # a source's harmonics are on the scale of its overflow, and would darken plain white
_TURN_RADIANS, _SHIFT = 0.15, 0.03  # standard deviations


class _OwnViews:
    """Stands in for the photos, which may be gone: a new view for every step, each near a photo's.

    Turning a camera changes the order by depth, so the fit cannot lean on the order that any one view has.
    """

    def __init__(self, run: Run, recipe: Recipe) -> None:
        self._run, random, views = run, np.random.default_rng(0), run.survey.training_views
        # Shrinking the blur with the picture makes it a sample of the full-sized one's pixels, not a softer picture.
        photographed = [
            run.as_trained(levels[0], view)
            for levels, view in zip(level_cameras(run.survey, recipe), views, strict=True)
        ]
        self._gains = followed_gains(run)
        self._photos = np.resize(random.permutation(len(views)), recipe.steps)
        self.cameras: Sequence[Sequence[Pinhole]] = [[_moved(photographed[photo], random)] for photo in self._photos]

    def read(self, view: int, level: int) -> Planes:
        run, camera = self._run, replace(self.cameras[view][level], sorts_by_depth=False)
        gain = self._gains[self._photos[view], :, None, None]
        if run.has_vignetting:
            gain = gain * run.physical.falloff(camera)
        return np.pad(
            run.converters.photograph(run.draw_recorded(camera).image[-3:].cpu().numpy(), gain),
            ((0, 1), (0, 0), (0, 0)),
        )


def followed_gains(run: Run) -> NDArray[np.float32]:
    """The RGB gain [training views, 3] at which to fit each view.

    Automatic exposure follows the camera's pose, so harmonics can mimic it for a viewer, which has none.
    A bracket, or exposures that neighbouring photos do not share, are left at the reference.
    """
    survey, views = run.survey, run.survey.training_views
    log_gains = np.log([run.gain(view) for view in views])
    poses = np.array([[*survey.to_scene(view.position), *view.rotation[2]] for view in views])
    photos, judged = (
        np.array([part.photo for part in survey.parts]),
        np.arange(0, len(views), -(-len(views) // _JUDGED_VIEWS)),
    )
    distances = np.square(poses[judged, None] - poses).sum(2)
    neighbours = np.where(photos[judged, None] == photos, np.inf, distances).argmin(1)
    drift = log_gains - log_gains.mean(0)
    follows = (drift[judged] * drift[neighbours]).sum() > _MIN_CORRELATION * np.square(drift[judged]).sum()
    return np.exp(log_gains.clip(-_MAX_LOG_GAIN, _MAX_LOG_GAIN) * follows)


def _moved(camera: Pinhole, random: np.random.Generator) -> Pinhole:
    turn = cv2.Rodrigues(random.normal(size=3) * _TURN_RADIANS)[0]
    pose = pose_matrix(turn @ camera.world_to_camera[:3, :3], camera.position + random.normal(size=3) * _SHIFT)
    return replace(camera, world_to_camera=pose, sorts_by_depth=True)


def fit_for_viewers(run: Run, report: Callable[[int, int], None]) -> Gaussians:
    """Calls `report` with the steps done and the steps in all."""
    steps = max(_MIN_STEPS, math.ceil(_SHARE_OF_STEPS * run.step))
    recipe = replace(
        load_recipe(run.survey, steps=steps),
        max_photo_px=run.max_photo_px,
        shrink_factors=(3.0,),
        shrink_until=(),
        densify_until=0.0,
        ssim_weight=0.1,
        mean_rate=4e-4,
        opacity_rate=0.12,
        harmonics_rate=2e-3,
        colour_rate=8e-3,
    )
    gaussians, views = run.gaussians, _OwnViews(run, recipe)
    state = TrainingState.start(gaussians.map(torch.clone), len(views.cameras))
    state.gaussians.harmonics.mul_(state.gaussians.colours.amin(0) < _SURELY_WHITE)
    state.gaussians.colours.clamp_(max=1)
    trainer = Trainer(views, CameraFit(state, [1.0] * len(views.cameras), Converters.identity()), recipe, state)
    for done in range(1, steps + 1):
        trainer.step()
        report(done, steps)
    return state.gaussians
