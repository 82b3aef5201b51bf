"""One training step: draw a view, compare it with its photo through the converters, and update."""

import bisect
import math
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from mono_hdr_gs.capture.pixels import Planes
from mono_hdr_gs.raster.interface import Gaussians, Pinhole
from mono_hdr_gs.training.adam import Slot, adam_step, corrected_rate
from mono_hdr_gs.training.checkpoint import save_checkpoint
from mono_hdr_gs.training.densify import densify, record_influence
from mono_hdr_gs.training.free_space import floating
from mono_hdr_gs.training.levels import STEREO_LEVEL
from mono_hdr_gs.training.objective import SLOW_INTERVAL, Objective, Shot
from mono_hdr_gs.training.pose_fit import MISALIGNED_PX, PoseFit, misalignment_px
from mono_hdr_gs.training.recipe import Recipe
from mono_hdr_gs.training.state import PEAK_WEIGHT, TrainingState
from mono_hdr_gs.training.uploads import Uploads

_MIN_ROUND_STEPS = 80
_POSE_CHECK = 0.14  # the share of the steps after which the poses are judged
_POSE_CHECK_VIEWS = 40
_MIN_STEPS_TO_JUDGE = 100  # any sooner, the renders are too rough to line up with anything


class Pictures(Protocol):
    cameras: Sequence[Sequence[Pinhole]]  # by view, then by level

    def read(self, view: int, level: int) -> Planes: ...


class Trainer:
    """A step depends only on the state and the recipe's seed, so a resumed run continues as if never stopped."""

    def __init__(
        self,
        photos: Pictures,
        objective: Objective,
        recipe: Recipe,
        state: TrainingState,
        poses: PoseFit | None = None,
        groups: Sequence[Sequence[int]] | None = None,
    ) -> None:
        """The views of one of the `groups` share a camera, so one drawing is compared with all their photos."""
        self.photos, self.objective, self.recipe, self.state, self.poses = photos, objective, recipe, state, poses
        self._photo = Uploads(photos.read, state.gaussians.device)
        self._groups = groups or [[view] for view in range(len(photos.cameras))]
        self._epoch_steps = len(self._groups)
        self._round_steps = self._epoch_steps * math.ceil(_MIN_ROUND_STEPS / self._epoch_steps)  # so all photos vote

    @property
    def steps_done(self) -> int:
        return self.state.step

    @property
    def detail(self) -> str:
        return f"{len(self.state.gaussians):,} Gaussians"

    def save(self, folder: Path, finished: bool) -> None:
        save_checkpoint(folder, self.state, self.objective.converters, finished)

    def step(self) -> None:
        state, recipe = self.state, self.recipe
        progress, (epoch, place) = state.step / recipe.steps, divmod(state.step, self._epoch_steps)
        order, backgrounds = _epoch_draws(recipe.seed, epoch, self._epoch_steps)
        views, level = self._groups[order[place]], bisect.bisect(recipe.shrink_until, progress)
        camera = self.photos.cameras[views[0]][level]
        camera = self.poses.corrected(views[0], camera) if self.poses else camera
        photos = {view: self._photo(view, level) for view in views}
        background = tuple(backgrounds[place] * recipe.background)
        shot = Shot(state.step, epoch, level, camera, photos, background, recipe.ssim_weight)
        rates = self._rates(progress, shot.is_slow)

        tensors = {name: t.detach().requires_grad_(name in rates) for name, t in state.gaussians.named().items()}
        loss, frame, learned = self.objective.compare(Gaussians(**tensors), shot)
        learned |= {name: tensor for name, tensor in tensors.items() if tensor.requires_grad}
        with torch.autograd.set_multithreading_enabled(False):  # handing over to a card's thread takes time
            gradients = dict(zip(learned, torch.autograd.grad(loss, list(learned.values())), strict=True))

        if self.poses and self.poses.is_active:
            for view in views:
                self.poses.record(view, state.gaussians.means, gradients["means"])
            if place == self._epoch_steps - 1:
                self.poses.update(recipe.pose_rate * (1 - progress), epoch + 1)
        influence, momenta, variances = frame.influence(), state.momentum.named(), state.variance.named()
        names = [name for name in tensors if name in rates]
        slots = [Slot(tensors[n], gradients[n], momenta[n], variances[n], rates[n], n == "colours") for n in names]
        adam_step(slots, influence.weight_px)
        self.objective.update(gradients, shot, recipe)
        state.step += 1
        judging = state.step == round(_POSE_CHECK * recipe.steps) >= _MIN_STEPS_TO_JUDGE
        if self.poses and judging and self._misalignment_px(level) > MISALIGNED_PX:
            self.poses.activate()
        if progress < recipe.densify_until:
            record_influence(state.tally, influence)
            if state.step % self._round_steps == 0:
                self._densify(progress)

    @torch.no_grad()
    def _misalignment_px(self, level: int) -> float:
        """The typical shift between a render and its photo, in pixels of the sharpest level."""
        shifts = []
        for view, *_ in self._groups[:: -(-self._epoch_steps // _POSE_CHECK_VIEWS)]:
            cameras = self.photos.cameras[view]
            green = self.objective.green_codes(self.state.gaussians, view, cameras[level])
            shift = misalignment_px(green, self.photos.read(view, level))
            shifts.append(shift * max(camera.width for camera in cameras[:STEREO_LEVEL]) / cameras[level].width)
        return float(np.median(shifts))

    def _rates(self, progress: float, slow: bool) -> dict[str, float]:
        """The rate of each parameter that this step updates."""
        recipe, step = self.recipe, self.state.step
        easing = recipe.easing(step)
        rates = {
            "means": recipe.mean_rate * (recipe.final_mean_rate / recipe.mean_rate) ** (progress**2),
            "rotations": recipe.rotation_rate * easing,
            "log_scales": recipe.scale_rate * easing,
            "opacity_logits": recipe.opacity_rate * easing,
            "colours": recipe.colour_rate * easing,
        }
        rates = {name: corrected_rate(rate, step + 1) for name, rate in rates.items()}
        if slow and len(self.state.gaussians.harmonics):
            rates["harmonics"] = corrected_rate(recipe.harmonics_rate * easing, step // SLOW_INTERVAL + 1)
        return rates

    def _densify(self, progress: float) -> None:
        state, recipe = self.state, self.recipe
        floaters = floating(state.gaussians.means, [levels[0] for levels in self.photos.cameras], state.nearness)
        kept = (state.tally[PEAK_WEIGHT] >= recipe.prune_weight_px) & ~floaters
        grown = min(1.0, (progress + self._round_steps / recipe.steps) / recipe.densify_until)
        densify(state, kept, int(recipe.gaussians * (recipe.seed_share + (1 - recipe.seed_share) * grown)))


@lru_cache(maxsize=1)
def _epoch_draws(seed: int, epoch: int, views: int) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """The order of the views, and a background for each."""
    random = np.random.default_rng([seed, epoch])
    return random.permutation(views), random.random((views, 3))
