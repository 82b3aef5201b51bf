"""The camera's side of the closed loop: the response, the vignetting, and exposures that photos do not state."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from mono_hdr_gs.capture.pixels import OUTSIDE
from mono_hdr_gs.capture.survey import Survey
from mono_hdr_gs.compiled.curves import apply_curve
from mono_hdr_gs.raster.devices import rasterise
from mono_hdr_gs.raster.interface import Frame, Gaussians, Pinhole
from mono_hdr_gs.scene.converters import Converters
from mono_hdr_gs.training.adam import Slot, corrected_rate, dense_adam_step
from mono_hdr_gs.training.loss import photo_loss
from mono_hdr_gs.training.objective import SLOW_INTERVAL, Shot
from mono_hdr_gs.training.recipe import Recipe
from mono_hdr_gs.training.state import TrainingState

_MIN_SPREAD_STOPS = 0.2
_PULL_TO_SRGB = 2e-4 * torch.tensor([1, 1, 2, 4, 8, 1])  # strongest on the shortest waves
_PULL_TO_NO_VIGNETTING, _MAX_VIGNETTING = 1e-4, 4.0
_VIGNETTING_HASTE = 4  # its range is that much wider than the response's
# In a bracket, a darker shot's shadows are left to the brighter ones, and its highlights count for more by this power
# of its darkness. Otherwise the cost of a halo in the brighter shots would keep the rim of every lamp dim.
_MUCH_DARKER, _NOISY_CODE, _DARKER_WEIGHT = 1.5, 24, 0.4
_DARK_MID_GREY = 0.1
_BALANCE_BETAS = (0.7, 0.9)  # short memories, as a photo comes round only once an epoch


class CameraFit:
    def __init__(
        self,
        state: TrainingState,
        gains: Sequence[float | None],
        fixed: Converters | None = None,
        survey: Survey | None = None,
    ) -> None:
        """`gains` are the views' exposures, None where unknown. `fixed` converters replace the state's."""
        self._state, self._stated, self._unknown = state, gains, [gain is None for gain in gains]
        photos = [part.photo for part in survey.parts] if survey else range(len(gains))
        self._siblings = [slice(bisect_left(photos, photo), bisect_right(photos, photo)) for photo in photos]
        self._gains = state.balance.new_tensor([[gain or 1.0] * 3 for gain in gains])
        known = [gain for gain in gains if gain]
        # At a single exposure every curve fits, and blending would drag it towards no curve at all.
        self._learns_response = not fixed and len(known) > 1 and bool(np.log2(known).std() > _MIN_SPREAD_STOPS)
        self._learns_response &= not (survey and (survey.is_linear or survey.best_mid_grey_cd_m2))  # known already
        # A face's axis is not its lens's, and 360° cameras correct their own vignetting.
        self._learns_vignetting = not fixed and not (survey and any(view.camera.is_wide for view in survey.views))
        self._use(fixed or Converters.from_parameters(state.response[0]))

    @property
    def converters(self) -> Converters:
        response, vignetting = self._state.response[0], self._state.vignetting[0]
        return replace(Converters.from_parameters(response), vignetting=float(vignetting))

    def compare(self, gaussians: Gaussians, shot: Shot) -> tuple[Tensor, Frame, dict[str, Tensor]]:
        converters, vignetting, learned = self._converters, self._state.vignetting[0, 0].clone(), {}
        if shot.is_slow and self._learns_vignetting:
            learned["vignetting"] = vignetting.requires_grad_()
        if shot.is_slow and self._learns_response:
            learned["response"] = self._state.response[0].clone().requires_grad_()
            converters = Converters.from_parameters(learned["response"].to(gaussians.device))
        background = tuple(self._grey * value for value in shot.background)
        frame, losses = rasterise(gaussians, converters.l2h, shot.camera, background), []
        lead = next(iter(shot.photos))
        for view, photo in shot.photos.items():
            gain = self._gains[view]
            if self._unknown[view]:
                learned[f"balance {view}"] = self._state.balance[0, view].clone().requires_grad_()
                gain = learned[f"balance {view}"].exp()
            darkness = (self._stated[lead] or 1) / (self._stated[view] or self._stated[lead] or 1)
            if darkness > _MUCH_DARKER:
                photo[3] |= OUTSIDE * (photo[:3].amax(0) < _NOISY_CODE).byte()
            loss = photo_loss(frame.image, converters.h2l_curve, gain, vignetting, shot.camera, photo, shot.ssim_weight)
            losses.append(loss * darkness**_DARKER_WEIGHT if darkness > 1 else loss)
        return sum(losses[1:], losses[0]), frame, learned

    def update(self, gradients: dict[str, Tensor], shot: Shot, recipe: Recipe) -> None:
        easing = recipe.easing(shot.step)
        rate = corrected_rate(recipe.response_rate * easing, shot.step // SLOW_INTERVAL + 1)
        if "response" in gradients:
            self._update_response(gradients["response"], rate)
        if "vignetting" in gradients:
            self._update_vignetting(gradients["vignetting"], _VIGNETTING_HASTE * rate)
        for view in filter(self._unknown.__getitem__, shot.photos):
            self._update_balance(view, gradients[f"balance {view}"], recipe.balance_rate * easing, shot.epoch + 1)

    def green_codes(self, gaussians: Gaussians, view: int, camera: Pinhole) -> np.ndarray:
        gain = self._state.balance[0, view, 1].exp() if self._unknown[view] else self._gains[view, 1]
        green = rasterise(gaussians, self._converters.l2h, camera).image[1] * gain
        return 255 * apply_curve(self._converters.h2l_curve, green).cpu().numpy()

    def _use(self, converters: Converters) -> None:
        self._converters = converters.to(self._gains.device)
        self._grey = min(1.0, converters.mid_grey / _DARK_MID_GREY)  # a long shoulder would leave backgrounds glaring

    def _update_vignetting(self, gradient: Tensor, rate: float) -> None:
        values, momentum, variance = self._state.vignetting
        slot = Slot(values, gradient + _PULL_TO_NO_VIGNETTING, momentum, variance, rate)
        dense_adam_step([slot])
        values.clamp_(0, _MAX_VIGNETTING)

    def _update_response(self, gradient: Tensor, rate: float) -> None:
        values, momentum, variance = self._state.response
        dense_adam_step([Slot(values, gradient + _PULL_TO_SRGB * values, momentum, variance, rate)])
        self._use(Converters.from_parameters(values))

    def _update_balance(self, view: int, gradient: Tensor, rate: float, visits: int) -> None:
        values, momentum, variance = self._state.balance[:, view]
        momentum.lerp_(gradient, 1 - _BALANCE_BETAS[0])
        variance.lerp_(gradient.square(), max(1 - _BALANCE_BETAS[1], 1 / visits))
        values.addcdiv_(momentum, variance.sqrt() + 1e-9, value=-rate)
        self._state.balance[0, self._siblings[view]] = values.clone()  # the faces of one photo share its exposure
        if all(self._unknown):  # with no photo to anchor them, the gains could drift into the scene together
            self._state.balance[0] -= self._state.balance[0].mean(0)
