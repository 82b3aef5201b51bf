"""Writing the sources' radiance into the Gaussians as overflow.

A Gaussian a hundred times over the clip level shows to the very end of its tail, which would draw a halo. So those
on a source's edge are split, only those well inside are brightened, and all around are fitted to the photos again.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mono_hdr_gs.capture.pixels import Planes
from mono_hdr_gs.raster.devices import rasterise
from mono_hdr_gs.raster.interface import Gaussians, Pinhole
from mono_hdr_gs.raster.weights import blend_weights
from mono_hdr_gs.recovery.sightings import Array, source_pixels
from mono_hdr_gs.scene.run import Run
from mono_hdr_gs.scene.sources import NO_SOURCE, brightened, overflow, with_overflow
from mono_hdr_gs.training.adam import Slot, adam_step, corrected_rate
from mono_hdr_gs.training.densify import densify
from mono_hdr_gs.training.loss import photo_loss
from mono_hdr_gs.training.state import PULL, TrainingState
from panorama_hdr.photometry.luminance import REC709

_SPLIT_ROUNDS, _SPLIT_SHARE = 3, 0.06  # of all the Gaussians, in each round
_MIN_SPLIT_PX = 0.7
_SPILL = 0.15  # the light, in clip levels, that a Gaussian may put outside its source before fitting
_SOURCE_WEIGHT, _RIM_WEIGHT, _TOTAL_WEIGHT = 0.15, 0.3, 2.0
_RATES = {"means": 2e-4, "rotations": 4e-3, "log_scales": 2e-2, "opacity_logits": 4e-2, "colours": 4e-3}
_FINAL_RATE_SHARE, _SSIM_WEIGHT, _BACKGROUND = 0.1, 0.2, (0.1, 0.1, 0.1)
_SURROUND_PX = 4


@dataclass(frozen=True)
class SourceView:
    """A training photo that shows a source."""

    index: int  # among the training views
    camera: Pinhole
    read: Callable[[], Planes]
    cell_labels: NDArray[np.int64]  # [h, w] as in `Emitters.labels`, for the sources to be inferred


@dataclass(frozen=True)
class _Target:
    view: SourceView
    pixels: Tensor  # [M] flat indices of the sources' pixels
    labels: Tensor  # [M]
    weights: Tensor  # [M] low on the rim, where a pixel is only partly source
    surround: Tensor  # flat indices of those pixels and their neighbours
    nearest_labels: Tensor  # [h, w] for every cell


def fit_overflow(
    run: Run, views: list[SourceView], radiance: Array, steps: int, report: Callable[[int], None]
) -> tuple[Gaussians, Tensor]:
    """Gaussians whose sources have this `radiance` [K, 3], and each one's source. `report` counts the steps."""
    targets = [_target(view, run.gaussians.device) for view in views]
    wanted = run.gaussians.means.new_tensor(radiance.T)
    state = TrainingState.start(run.gaussians, 0)
    for _ in range(_SPLIT_ROUNDS):
        _split_edges(state, targets, wanted)
    inside, near, labels, _ = _membership(state.gaussians, targets)
    _brighten_interiors(state.gaussians, inside, wanted[:, labels])
    _fit(run, state, targets, wanted, near > 0.01, steps, report)
    inside, _, labels, _ = _membership(state.gaussians, targets)
    labels = torch.where((inside > 0.1) & overflow(state.gaussians.colours).any(0), labels, NO_SOURCE)
    return brightened(
        state.gaussians, labels, _shortfall(replace(run, gaussians=state.gaussians), targets, wanted)
    ), labels


def _target(view: SourceView, device: torch.device) -> _Target:
    size = view.camera.width, view.camera.height
    unlabelled = (view.cell_labels == NO_SOURCE).astype(np.uint8)
    nearest = cv2.distanceTransformWithLabels(unlabelled, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)[1]
    labels = cv2.resize(view.cell_labels.astype(np.int16), size, interpolation=cv2.INTER_NEAREST_EXACT)
    mask = (source_pixels(view.read()) & (labels != NO_SOURCE)).view(np.uint8)
    pixels = np.flatnonzero(mask)
    weights = np.where(cv2.erode(mask, np.ones((3, 3))).ravel()[pixels], 1, _RIM_WEIGHT).astype(np.float32)
    surround = np.flatnonzero(cv2.dilate(mask, np.ones((2 * _SURROUND_PX + 1,) * 2)))
    parts = (
        pixels,
        labels.ravel()[pixels].astype(np.int64),
        weights,
        surround,
        view.cell_labels[unlabelled == 0][nearest - 1],
    )
    return _Target(view, *(torch.from_numpy(part).to(device) for part in parts))


def _membership(gaussians: Gaussians, targets: list[_Target]) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """For each Gaussian: the shares of its weight on and near the sources, its source, and its most pixels on it."""
    totals, most = torch.zeros_like(gaussians.colours), torch.zeros_like(gaussians.colours[0])
    labels = torch.zeros_like(most, dtype=torch.int64)
    for target in targets:
        camera, (rows, columns) = target.view.camera, target.nearest_labels.shape
        masks = gaussians.means.new_zeros(3, camera.height * camera.width)
        masks[0, target.pixels], masks[1, target.surround], masks[2] = 1, 1, 1
        weights = blend_weights(gaussians, lambda draw: draw(camera).image.flatten() @ masks.flatten())  # noqa: B023
        totals += weights
        best = (weights[0] > most).nonzero()[:, 0]
        x, y, _ = camera.resized(columns, rows).project(gaussians.means[:, best].T.cpu().numpy())[0].T
        labels[best] = target.nearest_labels[y.clip(0, rows - 1).astype(int), x.clip(0, columns - 1).astype(int)]
        most[best] = weights[0, best]
    inside, near = totals[:2] / totals[2].clamp(min=1e-9)
    return inside, near, labels, most


def _split_edges(state: TrainingState, targets: list[_Target], wanted: Tensor) -> None:
    inside, _, labels, most_px = _membership(state.gaussians, targets)
    brightness = wanted[1, labels]
    spilling = (inside > 0.3) & ((1 - inside) * brightness > _SPILL) & (most_px > _MIN_SPLIT_PX)
    state.tally[PULL] = spilling * most_px * brightness.log()
    added = min(int(spilling.sum()), int(_SPLIT_SHARE * len(inside)))
    densify(state, torch.ones_like(spilling), len(inside) + added)


def _brighten_interiors(gaussians: Gaussians, inside: Tensor, wanted: Tensor) -> None:
    amounts = torch.minimum(wanted - 1, _SPILL / (1 - inside).clamp(min=1e-6))
    chosen = (inside > 0.5) & (amounts[1] > overflow(gaussians.colours[1])) & (gaussians.colours[1] > 0.8)
    gaussians.colours[:, chosen] = with_overflow(gaussians.colours.clamp(min=1), amounts)[:, chosen]
    gaussians.harmonics[:, chosen & (amounts[1] > 1)] = 0


def _fit(
    run: Run,
    state: TrainingState,
    targets: list[_Target],
    wanted: Tensor,
    movable: Tensor,
    steps: int,
    report: Callable[[int], None],
) -> None:
    random, device = np.random.default_rng(0), state.gaussians.device
    order = np.concatenate([random.permutation(len(targets)) for _ in range(-(-steps // len(targets)))])
    vignetting = wanted.new_tensor(run.converters.vignetting)
    momenta, variances = state.momentum.named(), state.variance.named()
    for step, target in enumerate(targets[index] for index in order[:steps]):
        tensors = {name: t.detach().requires_grad_(name in _RATES) for name, t in state.gaussians.named().items()}
        frame = rasterise(Gaussians(**tensors), run.converters.l2h, target.view.camera, _BACKGROUND)
        gain = frame.image.new_tensor(run.gain(run.survey.training_views[target.view.index]))
        photo = torch.from_numpy(target.view.read()).to(device)
        loss = photo_loss(
            frame.image, run.converters.h2l_curve, gain, vignetting, target.view.camera, photo, _SSIM_WEIGHT
        )
        loss = loss + _SOURCE_WEIGHT * _source_loss(frame.image, target, wanted)
        gradients = torch.autograd.grad(loss, [tensors[name] for name in _RATES])
        easing = corrected_rate(_FINAL_RATE_SHARE ** ((step / steps) ** 2), step + 1)
        slots = [
            Slot(tensors[name], gradient, momenta[name], variances[name], rate * easing, name == "colours")
            for (name, rate), gradient in zip(_RATES.items(), gradients, strict=True)
        ]
        adam_step(slots, frame.influence().weight_px * movable)
        report(step + 1)


def _source_loss(image: Tensor, target: _Target, wanted: Tensor) -> Tensor:
    """The error in stops of each pixel, and of each source's total, which is what lux depends on."""
    ratios = image.flatten(1)[:, target.pixels].clamp(min=0.1) / wanted[:, target.labels]
    counts = target.labels.bincount(minlength=wanted.shape[1])
    means = (torch.zeros_like(wanted).index_add(1, target.labels, ratios) + 1e-3) / (counts + 1e-3)
    return (
        (ratios.log().abs() * target.weights).sum() + _TOTAL_WEIGHT * (means.log().abs() * counts).sum()
    ) / image.numel()


@torch.no_grad()
def _shortfall(run: Run, targets: list[_Target], wanted: Tensor) -> Array:
    """The factor [K] on each source's overflow that makes its light over all the photos what is wanted."""
    weights, sums = wanted.new_tensor(REC709), wanted.new_zeros(2, wanted.shape[1])
    for target in targets:
        image = rasterise(run.gaussians, run.converters.l2h, target.view.camera).image
        pair = torch.stack([wanted[:, target.labels], image.flatten(1)[:, target.pixels]])
        sums.index_add_(1, target.labels, weights @ (pair - 1).clamp(min=0))
    return ((sums[0] + 1) / (sums[1] + 1)).clamp(0.5, 2).cpu().numpy()
