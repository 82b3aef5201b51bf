"""One training step: draw a view, compare it with its photo through the converters, and update."""

import bisect
import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from mono_hdr_gs.capture.pixels import Planes
from mono_hdr_gs.compiled.curves import apply_curve
from mono_hdr_gs.raster.devices import rasterise
from mono_hdr_gs.raster.interface import Gaussians, Pinhole
from mono_hdr_gs.training.adam import Slot, adam_step, corrected_rate
from mono_hdr_gs.training.camera_fit import CameraFit
from mono_hdr_gs.training.densify import densify, record_influence
from mono_hdr_gs.training.free_space import floating
from mono_hdr_gs.training.levels import STEREO_LEVEL
from mono_hdr_gs.training.loss import photo_loss
from mono_hdr_gs.training.pose_fit import MISALIGNED_PX, PoseFit, misalignment_px
from mono_hdr_gs.training.recipe import Recipe
from mono_hdr_gs.training.state import PEAK_WEIGHT, TrainingState

_SLOW_INTERVAL = 4  # the harmonics and the camera change slowly, so they are updated only this often
_VIGNETTING_HASTE = 4  # its range is that much wider than the response's
_MIN_ROUND_STEPS = 80
_POSE_CHECK, _POSE_CHECK_VIEWS = (
    0.14,
    40,
)  # the share of the steps after which the poses are judged, and on how many views
_MIN_STEPS_TO_JUDGE = 100  # any sooner, the renders are too rough to line up with anything


class Pictures(Protocol):
    cameras: Sequence[Sequence[Pinhole]]  # by view, then by level

    def read(self, view: int, level: int) -> Planes: ...


class Trainer:
    """A step depends only on the state and the recipe's seed, so a resumed run continues as if never stopped."""

    def __init__(
        self, photos: Pictures, camera: CameraFit, recipe: Recipe, state: TrainingState, poses: PoseFit | None = None
    ) -> None:
        self.poses = poses
        self.photos, self.camera, self.recipe, self.state = photos, camera, recipe, state
        self._views = len(photos.cameras)
        self._round_steps = self._views * math.ceil(_MIN_ROUND_STEPS / self._views)  # so pruning hears every photo

    def step(self) -> None:
        state, recipe = self.state, self.recipe
        progress, slow = state.step / recipe.steps, state.step % _SLOW_INTERVAL == 0
        epoch, place = divmod(state.step, self._views)
        order, backgrounds = _epoch_draws(recipe.seed, epoch, self._views)
        view, level = order[place], bisect.bisect(recipe.shrink_until, progress)
        easing = recipe.final_rate_share ** (progress**4)
        rates = self._rates(progress, easing, slow)

        tensors = {name: t.detach().requires_grad_(name in rates) for name, t in state.gaussians.named().items()}
        converters, gain, vignetting, learned = self.camera.for_step(view, slow)
        learned |= {name: tensor for name, tensor in tensors.items() if tensor.requires_grad}
        background = tuple(backgrounds[place] * recipe.background)
        camera = self.photos.cameras[view][level]
        camera = self.poses.corrected(view, camera) if self.poses else camera
        frame = rasterise(Gaussians(**tensors), converters.l2h, camera, background)
        photo = torch.from_numpy(self.photos.read(view, level)).to(state.gaussians.device)
        loss = photo_loss(frame.image, converters.h2l_curve, gain, vignetting, camera, photo, recipe.ssim_weight)
        gradients = dict(zip(learned, torch.autograd.grad(loss, list(learned.values())), strict=True))

        if self.poses and self.poses.is_active:
            self.poses.record(view, state.gaussians.means, gradients["means"])
            if place == self._views - 1:
                self.poses.update(recipe.pose_rate * (1 - progress), epoch + 1)
        influence, momenta, variances = frame.influence(), state.momentum.named(), state.variance.named()
        names = [name for name in tensors if name in rates]
        slots = [Slot(tensors[n], gradients[n], momenta[n], variances[n], rates[n], n == "colours") for n in names]
        adam_step(slots, influence.weight_px)
        if "response" in gradients:
            self.camera.update_response(gradients["response"], rates["response"])
        if "vignetting" in gradients:
            self.camera.update_vignetting(gradients["vignetting"], _VIGNETTING_HASTE * rates["response"])
        if "balance" in gradients:
            self.camera.update_balance(view, gradients["balance"], recipe.balance_rate * easing, epoch + 1)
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
        for view in range(0, self._views, -(-self._views // _POSE_CHECK_VIEWS)):
            cameras, (converters, gain, *_) = self.photos.cameras[view], self.camera.for_step(view, slow=False)
            green = rasterise(self.state.gaussians, converters.l2h, cameras[level]).image[1] * gain[1].detach()
            shift = misalignment_px(
                255 * apply_curve(converters.h2l_curve, green).cpu().numpy(), self.photos.read(view, level)
            )
            shifts.append(shift * max(camera.width for camera in cameras[:STEREO_LEVEL]) / cameras[level].width)
        return float(np.median(shifts))

    def _rates(self, progress: float, easing: float, slow: bool) -> dict[str, float]:
        """The rate of each parameter that this step updates."""
        recipe, step = self.recipe, self.state.step
        rates = {
            "means": recipe.mean_rate * (recipe.final_mean_rate / recipe.mean_rate) ** (progress**2),
            "rotations": recipe.rotation_rate * easing,
            "log_scales": recipe.scale_rate * easing,
            "opacity_logits": recipe.opacity_rate * easing,
            "colours": recipe.colour_rate * easing,
        }
        rates = {name: corrected_rate(rate, step + 1) for name, rate in rates.items()}
        if slow:
            rates["response"] = corrected_rate(recipe.response_rate * easing, step // _SLOW_INTERVAL + 1)
            if len(self.state.gaussians.harmonics):
                rates["harmonics"] = corrected_rate(recipe.harmonics_rate * easing, step // _SLOW_INTERVAL + 1)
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
