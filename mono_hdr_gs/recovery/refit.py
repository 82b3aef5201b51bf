"""Writing the sources' radiance into the Gaussians as overflow.

A Gaussian a hundred times over the clip level shows to the very end of its tail, which would draw a halo. So those
on a source's edge are split, only those well inside are brightened, and all around are fitted to the photos again.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from mono_hdr_gs.raster.devices import rasterise
from mono_hdr_gs.raster.interface import Gaussians
from mono_hdr_gs.raster.weights import blend_weights
from mono_hdr_gs.recovery.targets import Target
from mono_hdr_gs.scene.run import Run
from mono_hdr_gs.scene.sources import NO_SOURCE, brightened, overflow, with_overflow
from mono_hdr_gs.training.adam import Slot, adam_step, corrected_rate
from mono_hdr_gs.training.densify import densify
from mono_hdr_gs.training.loss import photo_loss
from mono_hdr_gs.training.state import PULL, TrainingState
from panorama_hdr.photometry.luminance import REC709

_SPLIT_ROUNDS, _SPLIT_SHARE = 3, 0.06  # of all the Gaussians, in each round
_MIN_SPLIT_PX = 0.7
_SPILL = 0.08  # the light, in clip levels, that a Gaussian may put outside its source before fitting
_SOURCE_WEIGHT, _TOTAL_WEIGHT = 0.06, 4.0
_RATES = {"means": 2e-4, "rotations": 4e-3, "log_scales": 2e-2, "opacity_logits": 4e-2, "colours": 4e-3}
_FINAL_RATE_SHARE, _SSIM_WEIGHT = 0.1, 0.2
_NEAR_SHARE = 0.01
_SHORT = 1.2  # a source drawn within this factor of its light keeps the detail that training gave it


def fit_overflow(
    run: Run, targets: list[Target], sources: int, steps: int, report: Callable[[int], None]
) -> tuple[Gaussians, Tensor]:
    """Gaussians that meet the targets, and each one's source. `report` counts the steps."""
    drawn, wanted, counts = _totals(run, targets, sources)
    levels = torch.where(wanted[1] > _SHORT * drawn[1], wanted / counts.clamp(min=1), 1).clamp(min=1)
    state = TrainingState.start(run.gaussians.map(torch.clone), 0)
    for _ in range(_SPLIT_ROUNDS):
        _split_edges(state, targets, levels)
    inside, near, labels, _ = _membership(state.gaussians, targets)
    _brighten_interiors(state.gaussians, inside, levels[:, labels])
    _fit(run, state, targets, sources, near > _NEAR_SHARE, steps, report)

    inside, _, labels, _ = _membership(state.gaussians, targets)
    labels = torch.where((inside > 0.1) & overflow(state.gaussians.colours).any(0), labels, NO_SOURCE)
    drawn, wanted, counts = _totals(replace(run, gaussians=state.gaussians), targets, sources)
    excess = (drawn.new_tensor(REC709) @ torch.stack([wanted, drawn]) - counts).clamp(min=0) + 0.1 * counts + 1
    return brightened(state.gaussians, labels, (excess[0] / excess[1]).clamp(0.5, 2).cpu().numpy()), labels


@torch.no_grad()
def _totals(run: Run, targets: list[Target], sources: int) -> tuple[Tensor, Tensor, Tensor]:
    """Over all the photos: each source's light [3, K] as drawn and as wanted, and its number of pixels [K]."""
    totals = [t.totals(rasterise(run.gaussians, run.converters.l2h, t.camera).image, sources) for t in targets]
    drawn, wanted = torch.stack(totals).sum(0)
    return drawn, wanted, torch.cat([target.labels for target in targets]).bincount(minlength=sources)


def _membership(gaussians: Gaussians, targets: list[Target]) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """For each Gaussian: the shares of its weight on and near the sources, its source, and its most pixels on it."""
    totals, most = torch.zeros_like(gaussians.colours), torch.zeros_like(gaussians.colours[0])
    labels = torch.zeros_like(most, dtype=torch.int64)
    for target in targets:
        camera, (rows, columns) = target.camera, target.nearest_labels.shape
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


def _split_edges(state: TrainingState, targets: list[Target], wanted: Tensor) -> None:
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
    targets: list[Target],
    sources: int,
    movable: Tensor,
    steps: int,
    report: Callable[[int], None],
) -> None:
    random, device = np.random.default_rng(0), state.gaussians.device
    order = np.concatenate([random.permutation(len(targets)) for _ in range(-(-steps // len(targets)))])
    vignetting = state.gaussians.means.new_tensor(run.converters.vignetting)
    momenta, variances = state.momentum.named(), state.variance.named()
    for step, target in enumerate(targets[index] for index in order[:steps]):
        tensors = {name: t.detach().requires_grad_(name in _RATES) for name, t in state.gaussians.named().items()}
        frame = rasterise(Gaussians(**tensors), run.converters.l2h, target.camera)
        photo = torch.from_numpy(target.read()).to(device)
        loss = photo_loss(
            frame.image, run.converters.h2l_curve, target.gain, vignetting, target.camera, photo, _SSIM_WEIGHT
        )
        loss = loss + _SOURCE_WEIGHT * _source_loss(frame.image, target, sources)
        gradients = torch.autograd.grad(loss, [tensors[name] for name in _RATES])
        easing = corrected_rate(_FINAL_RATE_SHARE ** ((step / steps) ** 2), step + 1)
        slots = [
            Slot(tensors[name], gradient, momenta[name], variances[name], rate * easing, name == "colours")
            for (name, rate), gradient in zip(_RATES.items(), gradients, strict=True)
        ]
        adam_step(slots, frame.influence().weight_px * movable)
        report(step + 1)


def _source_loss(image: Tensor, target: Target, sources: int) -> Tensor:
    """The log error of each pixel, and of each source's total, which is what lux depends on."""
    errors = (image.flatten(1)[:, target.aimed].clamp(min=0.1) / target.radiance).log().abs()
    drawn, wanted = target.totals(image, sources).clamp(min=0.1)
    total_errors = (drawn / wanted).log().abs() * target.labels.bincount(minlength=sources)
    return ((errors * target.weights).sum() + _TOTAL_WEIGHT * total_errors.sum()) / image.numel()
