"""The camera's side of the closed loop: the response, the vignetting, and exposures that photos do not state."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from mono_hdr_gs.capture.survey import Survey
from mono_hdr_gs.scene.converters import Converters
from mono_hdr_gs.training.adam import Slot, torch_adam_step
from mono_hdr_gs.training.state import TrainingState

_MIN_SPREAD_STOPS = 0.2
_PULL_TO_SRGB = 2e-4 * torch.tensor([1, 1, 2, 4, 8, 1])  # strongest on the shortest waves
_PULL_TO_NO_VIGNETTING, _MAX_VIGNETTING = 1e-4, 4.0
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
        self._state, self._unknown = state, [gain is None for gain in gains]
        photos = [part.photo for part in survey.parts] if survey else range(len(gains))
        self._siblings = [slice(bisect_left(photos, photo), bisect_right(photos, photo)) for photo in photos]
        self._gains = state.balance.new_tensor([[gain or 1.0] * 3 for gain in gains])
        known = [gain for gain in gains if gain]
        # At a single exposure every curve fits, and blending would drag it towards no curve at all.
        self._learns_response = not fixed and len(known) > 1 and bool(np.log2(known).std() > _MIN_SPREAD_STOPS)
        self._learns_response &= not (survey and survey.is_linear)
        # A face's axis is not its lens's, and 360° cameras correct their own vignetting.
        self._learns_vignetting = not fixed and not (survey and any(view.camera.is_wide for view in survey.views))
        self._converters = (fixed or Converters.from_parameters(state.response[0])).to(state.gaussians.device)

    def for_step(self, view: int, slow: bool) -> tuple[Converters, Tensor, Tensor, dict[str, Tensor]]:
        """The converters, the photo's RGB gain, the vignetting, and the tensors behind them that need gradients."""
        converters, gain, learned = self._converters, self._gains[view], {}
        vignetting = self._state.vignetting[0, 0].clone()
        if slow and self._learns_vignetting:
            learned["vignetting"] = vignetting.requires_grad_()
        if slow and self._learns_response:
            learned["response"] = self._state.response[0].clone().requires_grad_()
            converters = Converters.from_parameters(learned["response"].to(gain.device))
        if self._unknown[view]:
            learned["balance"] = self._state.balance[0, view].clone().requires_grad_()
            gain = learned["balance"].exp()
        return converters, gain, vignetting, learned

    def update_vignetting(self, gradient: Tensor, rate: float) -> None:
        values, momentum, variance = self._state.vignetting
        slot = Slot(values, gradient + _PULL_TO_NO_VIGNETTING, momentum, variance, rate)
        torch_adam_step([slot], values.new_ones(1))
        values.clamp_(0, _MAX_VIGNETTING)

    def update_response(self, gradient: Tensor, rate: float) -> None:
        values, momentum, variance = self._state.response
        torch_adam_step([Slot(values, gradient + _PULL_TO_SRGB * values, momentum, variance, rate)], torch.ones(1))
        self._converters = Converters.from_parameters(values).to(self._gains.device)

    def update_balance(self, view: int, gradient: Tensor, rate: float, visits: int) -> None:
        values, momentum, variance = self._state.balance[:, view]
        momentum.lerp_(gradient, 1 - _BALANCE_BETAS[0])
        variance.lerp_(gradient.square(), max(1 - _BALANCE_BETAS[1], 1 / visits))
        values.addcdiv_(momentum, variance.sqrt() + 1e-9, value=-rate)
        self._state.balance[0, self._siblings[view]] = values.clone()  # the faces of one photo share its exposure
        if all(self._unknown):  # with no photo to anchor them, the gains could drift into the scene together
            self._state.balance[0] -= self._state.balance[0].mean(0)
