"""The paper's loss, and the training of its converters. Gaussians and the radiance field share both."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from mono_hdr_gs.capture.pixels import OUTSIDE
from mono_hdr_gs.capture.truth import TruthStore
from mono_hdr_gs.compiled.kernels import beside
from mono_hdr_gs.raster.interface import Frame, Gaussians, Pinhole
from mono_hdr_gs.raster.scenes import draw
from mono_hdr_gs.scene.paper_converters import L2H_SIZE, START_EXPONENT, PaperConverters, mu_law
from mono_hdr_gs.training.adam import Slot, corrected_rate, dense_adam_step
from mono_hdr_gs.training.loss import photo_loss
from mono_hdr_gs.training.objective import Shot
from mono_hdr_gs.training.recipe import Recipe
from mono_hdr_gs.training.uploads import Uploads

Distance = Callable[[Tensor, Tensor], Tensor]  # between a picture in 0..1 and planes [4, ...] of codes and flags

_FINAL_L2H_SHARE = 0.1


def start_networks(recipe: Recipe, device: torch.device) -> Tensor:
    """[3, size]: the converters' weights, then Adam's two moments."""
    weights = PaperConverters.random(recipe.seed, recipe.converters == "plain").weights
    return torch.nn.functional.pad(weights[None], (0, 0, 0, 2)).to(device)


class PaperFit:
    def __init__(self, networks: Tensor, recipe: Recipe, truth: TruthStore | None) -> None:
        self._networks, self._recipe, self.truth = networks, recipe, truth
        self._identity, self._gain = networks.new_tensor([0.0, 1.0]), networks.new_ones(3)
        self._true_view = Uploads(truth.read, networks.device) if truth else None

    @property
    def converters(self) -> PaperConverters:
        return PaperConverters(self._networks[0].clone(), self._recipe.converters == "plain")

    def learning(self) -> tuple[PaperConverters, Callable[[Tensor], Tensor]]:
        """Converters that record gradients, and a shader that gives LDR and HDR colour [6, N] for one drawing."""
        converters = self.converters
        converters.weights.requires_grad_()
        return converters, lambda colours: torch.cat([colours, converters.unscaled_l2h(colours)])

    def loss(
        self, converters: PaperConverters, image: Tensor, photo: Tensor, truth: Tensor | None, distance: Distance
    ) -> Tensor:
        """`image` [6, ...] is LDR and then HDR. Each HDR picture is divided by its own peak."""
        ldr, hdr = image.chunk(2)
        loss = distance(ldr, photo)
        if truth is not None and self.truth:
            truth = truth * (math.exp(START_EXPONENT) / self.truth.typical)
            loss = loss + self._recipe.hdr_weight * self._hdr_distance(hdr, truth, photo[3:] & OUTSIDE, distance)
        if self._recipe.loop_weight:
            loss = loss + self._recipe.loop_weight * distance(converters.h2l(mu_law(hdr, hdr.detach().max())), photo)
        return loss

    def _hdr_distance(self, hdr: Tensor, truth: Tensor, flags: Tensor, distance: Distance) -> Tensor:
        """In μ-law, against the truth's peak.

        The paper divides each picture by its own peak, which sends the whole error of scale into one pixel and grows a
        spike there. Here that error is shared by all the pixels, in proportion to their light.
        """
        compressed, target = mu_law(hdr, truth.max()), mu_law(truth, truth.max())
        light = torch.maximum(hdr.detach(), truth) * (flags == 0)
        peak_error = (light * (compressed - target).abs()).sum() / light.sum().clamp(min=1e-20)
        return distance(compressed, torch.cat([255 * target, flags.float()])) + self._recipe.peak_weight * peak_error

    def update_networks(self, gradient: Tensor | None, step: int) -> None:
        if gradient is not None:  # with neither truth nor the loop, nothing reaches them
            recipe, size = self._recipe, self._networks.shape[1]
            rates = recipe.l2h_rate * _FINAL_L2H_SHARE ** (step / recipe.steps), recipe.h2l_rate
            slots = [
                Slot(values, gradient[span], momentum, variance, corrected_rate(rate, step + 1))
                for span, rate in zip((slice(L2H_SIZE), slice(L2H_SIZE, size)), rates, strict=True)
                for values, momentum, variance in [self._networks[:, span]]
            ]
            dense_adam_step(slots)

    # The `Objective` of a trainer of Gaussians.

    def compare(self, gaussians: Gaussians, shot: Shot) -> tuple[Tensor, Frame, dict[str, Tensor]]:
        (converters, shader), [(view, photo)] = self.learning(), shot.photos.items()
        frame, recipe = draw(gaussians, shader, shot.camera), self._recipe
        if recipe.background:
            backdrop = shader(beside(frame.image, shot.background)[:, None]).detach()
            frame = replace(frame, image=torch.addcmul(frame.image, backdrop[..., None], 1 - frame.alpha))
        truth = self._true_view(view, shot.level) if self._true_view else None

        def distance(picture: Tensor, planes: Tensor) -> Tensor:
            flat = self._identity[0]
            return photo_loss(picture, self._identity, self._gain, flat, shot.camera, planes, recipe.ssim_weight)

        loss = self.loss(converters, frame.image, photo, truth, distance)
        return loss, frame, {"networks": converters.weights}

    def update(self, gradients: dict[str, Tensor], shot: Shot, recipe: Recipe) -> None:
        self.update_networks(gradients["networks"], shot.step)

    def green_codes(self, gaussians: Gaussians, view: int, camera: Pinhole) -> np.ndarray:
        return 255 * draw(gaussians, lambda colours: colours, camera).image[1].cpu().numpy()
