"""One training step: draw a view, compare it with its photo through the converters, and update."""

import bisect
import math
import os
from collections.abc import Sequence
from functools import lru_cache
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from mono_hdr_gs.capture.pixels import Planes
from mono_hdr_gs.capture.survey import Survey
from mono_hdr_gs.raster.devices import rasterise
from mono_hdr_gs.raster.interface import Gaussians, Pinhole
from mono_hdr_gs.scene.converters import Converters
from mono_hdr_gs.training.adam import Slot, adam_step, corrected_rate, torch_adam_step
from mono_hdr_gs.training.densify import densify, record_influence
from mono_hdr_gs.training.loss import photo_loss
from mono_hdr_gs.training.recipe import Recipe
from mono_hdr_gs.training.state import TrainingState
from mono_hdr_gs.training.stereo import PICTURE_PIXELS
E=lambda k,d: float(os.environ.get(k,d))

STEREO_LEVEL = -1
_SLOW_INTERVAL = int(E("SI",4))  # harmonics and the response change slowly, so they are updated every few steps
_MIN_ROUND_STEPS = E("MR",80)
_MIN_EXPOSURE_SPREAD_STOPS = 0.2


def level_cameras(survey: Survey, recipe: Recipe) -> list[list[Pinhole]]:
    """For each training view, its camera at each stage of the recipe, then at `STEREO_LEVEL`."""
    cameras = []
    for view in survey.training_views:
        pinhole = survey.pinhole(view)
        excess = view.camera.excess_over(recipe.max_photo_px)
        for_stereo = max(1.0, math.sqrt(pinhole.width * pinhole.height / PICTURE_PIXELS))
        cameras.append([pinhole.shrunk(excess * f) for f in recipe.shrink_factors] + [pinhole.shrunk(for_stereo)])
    return cameras


class Pictures(Protocol):
    cameras: Sequence[Sequence[Pinhole]]  # by view, then by level

    def read(self, view: int, level: int) -> Planes: ...


class Trainer:
    """A step depends only on the state and the recipe's seed, so a resumed run continues as if never stopped."""

    def __init__(
        self, photos: Pictures, gains: list[float], recipe: Recipe, state: TrainingState, fixed: Converters | None = None
    ) -> None:
        """`gains` are the photos' exposures. The converters are the state's, unless `fixed` ones are given."""
        self.photos, self.gains, self.recipe, self.state = photos, gains, recipe, state
        # At a single exposure every curve fits, and blending would drag it towards none at all.
        self.learns_response = not fixed and bool(np.log2(self.gains).std() > _MIN_EXPOSURE_SPREAD_STOPS)
        self.round_steps = len(self.gains) * math.ceil(_MIN_ROUND_STEPS / len(self.gains))  # sees every photo
        self.converters = fixed or Converters.from_parameters(state.response[0]).to(state.gaussians.device)

    def step(self) -> torch.Tensor:
        """Advances the state by one step, and returns that step's loss."""
        state, recipe, device = self.state, self.recipe, self.state.gaussians.device
        progress = state.step / recipe.steps
        epoch, place = divmod(state.step, len(self.gains))
        order, backgrounds = _epoch_draws(recipe.seed, epoch, len(self.gains))
        view, level = order[place], bisect.bisect(recipe.shrink_until, progress)
        slow = state.step % _SLOW_INTERVAL == 0

        rates = self._rates(progress, slow)
        tensors = {name: tensor.detach().requires_grad_(name in rates) for name, tensor in state.gaussians.named().items()}
        learned = [tensors[name] for name in rates]
        converters = self.converters
        if slow and self.learns_response:
            learned.append(state.response[0].clone().requires_grad_())
            converters = Converters.from_parameters(learned[-1].to(device))

        frame = rasterise(Gaussians(**tensors), converters.l2h, self.photos.cameras[view][level], tuple(backgrounds[place]*recipe.background))
        photo = torch.from_numpy(self.photos.read(view, level)).to(device)
        loss = photo_loss(frame.image, converters.h2l_curve, self.gains[view], photo, recipe.ssim_weight)
        gradients = torch.autograd.grad(loss, learned)

        influence = frame.influence()
        slots = [
            Slot(tensors[name], gradient, getattr(state.momentum, name), getattr(state.variance, name), rate)
            for (name, rate), gradient in zip(rates.items(), gradients, strict=False)
        ]
        adam_step(slots, influence.weight_px)
        if converters is not self.converters:
            self._update_response(gradients[-1], progress)
        state.step += 1
        if progress < recipe.densify_until:
            record_influence(state.tally, influence)
            if state.step % self.round_steps == 0:
                self._densify(progress)
        return loss.detach()

    def _rates(self, progress: float, slow: bool) -> dict[str, float]:
        recipe, updates = self.recipe, self.state.step + 1
        easing = self._easing(progress)
        rates = {
            "means": recipe.mean_rate * (recipe.final_mean_rate / recipe.mean_rate) ** (progress**E("MP",2)),
            "rotations": recipe.rotation_rate * easing,
            "log_scales": recipe.scale_rate * easing,
            "opacity_logits": recipe.opacity_rate * easing,
            "colours": recipe.colour_rate * easing,
        }
        rates = {name: corrected_rate(rate, updates) for name, rate in rates.items()}
        if slow and recipe.sh_degree:
            rates["harmonics"] = corrected_rate(recipe.harmonics_rate * easing, self._slow_updates)
        return rates

    def _easing(self, progress: float) -> float:
        return self.recipe.final_rate_share ** (progress**4)

    @property
    def _slow_updates(self) -> int:
        return self.state.step // _SLOW_INTERVAL + 1

    def _update_response(self, gradient: torch.Tensor, progress: float) -> None:
        values, momentum, variance = self.state.response
        rate = corrected_rate(self.recipe.response_rate * self._easing(progress), self._slow_updates)
        torch_adam_step([Slot(values, gradient + E("RP",1e-4) * values, momentum, variance, rate)], torch.ones(1))
        self.converters = Converters.from_parameters(values).to(self.state.gaussians.device)

    def _densify(self, progress: float) -> None:
        recipe = self.recipe
        grown = min(1.0, (progress + self.round_steps / recipe.steps) / recipe.densify_until)
        count = recipe.gaussians * (recipe.seed_share + (1 - recipe.seed_share) * grown**E("GP",1))
        densify(self.state, int(count), recipe.prune_weight_px)


@lru_cache(maxsize=1)
def _epoch_draws(seed: int, epoch: int, views: int) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    random = np.random.default_rng([seed, epoch])
    return random.permutation(views), random.random((views, 3))
