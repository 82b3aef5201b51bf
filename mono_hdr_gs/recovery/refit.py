"""Writing the sources' radiance into the Gaussians as overflow.

A Gaussian a hundred times over the clip level shows to the very end of its tail, which would draw a halo. So those
on a source's edge are split, only those well inside are brightened, and all around are fitted to the photos again.
"""

import math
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
_MAX_FACTOR = 2.0  # on a source's overflow after fitting; more would brighten its fringes
_CORES, _CORE_PX, _CORE_OPACITY, _CORE_ADVANCE, _MIN_CORE_INSIDE = 12, 0.5, 0.03, 0.003, 0.3
_NEARLY = 1.07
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

    inside, _, labels, _ = membership = _membership(state.gaussians, targets)
    labels = torch.where((inside > 0.1) & overflow(state.gaussians.colours).any(0), labels, NO_SOURCE)
    drawn, wanted, counts = _totals(replace(run, scene=state.gaussians), targets, sources)
    excess = (drawn.new_tensor(REC709) @ torch.stack([wanted, drawn]) - counts).clamp(min=0) + 0.1 * counts + 1
    factors = excess[0] / excess[1]
    gaussians = brightened(state.gaussians, labels, factors.clamp(1 / _MAX_FACTOR, _MAX_FACTOR).cpu().numpy())
    missing = (wanted - counts - _MAX_FACTOR * (drawn - counts).clamp(min=0)).clamp(min=0) * (factors > _MAX_FACTOR)
    return _add_cores(gaussians, labels, membership, targets, missing) if missing.any() else (gaussians, labels)


def is_short(run: Run, targets: list[Target], sources: int) -> np.ndarray:
    """Whether each source is drawn with less light than a lux reading would forgive."""
    drawn, wanted, _ = _totals(run, targets, sources)
    return (wanted[1] > _NEARLY * drawn[1]).cpu().numpy()


def _add_cores(
    gaussians: Gaussians, labels: Tensor, membership: tuple[Tensor, ...], targets: list[Target], missing: Tensor
) -> tuple[Gaussians, Tensor]:
    """New Gaussians that carry the light [3, K] still `missing` from the photos' pixels of each source.

    In a lamp a few pixels wide every Gaussian spills, so none gets bright. A core is a small, faint copy of one of the
    innermost. Alpha's threshold cuts a faint Gaussian's tail short, so it can be very bright without a halo.
    """
    inside, _, nearest, most_px = membership
    fitness = inside**2 * most_px.clamp(max=1)
    parents = torch.cat(
        [
            (best := (fitness * (nearest == source)).topk(min(_CORES, len(fitness)))).indices[best.values > 0]
            for source in missing.any(0).nonzero()[:, 0]
        ]
    )
    cores, sources = gaussians.map(lambda tensor: tensor[:, parents]), nearest[parents]
    eye = cores.means.new_tensor(np.mean([target.camera.position for target in targets], 0))[:, None]
    pixel = (cores.means - eye).norm(dim=0) / targets[0].camera.focal_px[0]
    cores.means.lerp_(eye, _CORE_ADVANCE)
    cores.log_scales.copy_(torch.minimum(cores.log_scales, (_CORE_PX * pixel).log()))
    cores.opacity_logits.fill_(math.log(_CORE_OPACITY))
    cores.harmonics.zero_()
    pairs = zip(gaussians.named().values(), cores.named().values(), strict=True)
    joined = Gaussians(*(torch.cat(pair, 1) for pair in pairs))

    weights = sum((_weights(joined, target, target.aimed) for target in targets), torch.zeros_like(joined.colours))
    on_source, on_aimed, everywhere = weights[:, len(gaussians) :]
    within = on_source / everywhere.clamp(min=1e-9)
    best = torch.zeros_like(missing[0]).scatter_reduce(0, sources, within, "amax")[sources]
    lit = (within > _MIN_CORE_INSIDE) & (within > 0.85 * best)
    reach = torch.zeros_like(missing[0]).index_add(0, sources, lit * on_aimed / within.clamp(min=1e-9))
    amounts = (missing / reach.clamp(min=_CORE_OPACITY))[:, sources]
    joined.colours[:, len(gaussians) :] = with_overflow(torch.ones_like(amounts), amounts)
    kept = torch.cat([torch.ones_like(labels, dtype=torch.bool), lit])
    return joined.map(lambda tensor: tensor[:, kept].contiguous()), torch.cat([labels, sources])[kept]


@torch.no_grad()
def _totals(run: Run, targets: list[Target], sources: int) -> tuple[Tensor, Tensor, Tensor]:
    """Over all the photos: each source's light [3, K] as drawn and as wanted, and its number of pixels [K]."""
    totals = [t.totals(rasterise(run.gaussians, run.physical.l2h, t.camera).image, sources) for t in targets]
    drawn, wanted = torch.stack(totals).sum(0)
    return drawn, wanted, torch.cat([target.labels for target in targets]).bincount(minlength=sources)


def _weights(gaussians: Gaussians, target: Target, others: Tensor) -> Tensor:
    """Each Gaussian's weight [3, N] on the sources' pixels, on the pixels `others`, and on the whole photo."""
    masks = gaussians.means.new_zeros(3, target.camera.height * target.camera.width)
    masks[0, target.pixels], masks[1, others], masks[2] = 1, 1, 1
    return blend_weights(gaussians, lambda draw: draw(target.camera).image.flatten() @ masks.flatten())


def _membership(gaussians: Gaussians, targets: list[Target]) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """For each Gaussian: the shares of its weight on and near the sources, its source, and its most pixels on it."""
    totals, most = torch.zeros_like(gaussians.colours), torch.zeros_like(gaussians.colours[0])
    labels = torch.zeros_like(most, dtype=torch.int64)
    for target in targets:
        camera, (rows, columns) = target.camera, target.nearest_labels.shape
        weights = _weights(gaussians, target, target.surround)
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
    vignetting = state.gaussians.means.new_tensor(run.physical.vignetting)
    momenta, variances = state.momentum.named(), state.variance.named()
    for step, target in enumerate(targets[index] for index in order[:steps]):
        tensors = {name: t.detach().requires_grad_(name in _RATES) for name, t in state.gaussians.named().items()}
        frame = rasterise(Gaussians(**tensors), run.physical.l2h, target.camera)
        photo = torch.from_numpy(target.read()).to(device)
        loss = photo_loss(
            frame.image, run.physical.h2l_curve, target.gain, vignetting, target.camera, photo, _SSIM_WEIGHT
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
