"""The optimisation loop that every stage shares, on one process or under torchrun."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, distributed, nn

from panorama_hdr.errors import InputError
from panorama_hdr.progress import Progress, Reporter

_CHECKPOINT_SECONDS = 30
_WARM_UP_STEPS = 30


@dataclass(frozen=True)
class Stage:
    """`loss` takes the step and a generator seeded by it, so a resumed run draws the same batches."""

    name: str
    steps: int
    module: nn.Module
    learning_rate: float
    loss: Callable[[int, Generator], Tensor]


@dataclass(frozen=True)
class Rank:
    index: int
    count: int
    device: torch.device


@contextmanager
def join_ranks(device: str | None) -> Iterator[Rank]:
    """This process's place among those that torchrun started, if it did."""
    if device == "cuda" and not torch.cuda.is_available():
        raise InputError("--device cuda: PyTorch finds no CUDA card")
    on_cuda = device == "cuda" or (device is None and torch.cuda.is_available())
    where = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0))) if on_cuda else torch.device("cpu")
    if not distributed.is_torchelastic_launched():
        yield Rank(0, 1, where)
        return
    distributed.init_process_group("nccl" if on_cuda else "gloo", device_id=where if on_cuda else None)
    try:
        yield Rank(distributed.get_rank(), distributed.get_world_size(), where)
    finally:
        distributed.destroy_process_group()


def run_stage(
    stage: Stage,
    rank: Rank,
    seed: int,
    report: Reporter,
    save: Callable[[int, dict[str, Tensor]], None] | None = None,
    first_step: int = 0,
    state: dict[str, Tensor] | None = None,
) -> None:
    """Train from `first_step` with the optimiser `state` that was given to `save` there."""
    parameters = {name: each for name, each in stage.module.named_parameters() if each.requires_grad}
    optimisers = _optimisers(parameters, stage.learning_rate)
    slots = {name: optimiser.state[each] for optimiser in optimisers for name, each in _named(optimiser)}
    for key, tensor in (state or {}).items():
        name, slot = key.split("/")
        slots[name][slot] = tensor if slot == "step" else tensor.to(rank.device)
    stage.module.train()
    saved_at, average = time.monotonic(), 0.0
    for step in range(first_step, stage.steps):
        rng = np.random.default_rng([seed, rank.index, step])
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(int(rng.integers(2**31)))
            loss = stage.loss(step, rng)
        gradients = torch.autograd.grad(loss, list(parameters.values()), materialize_grads=True)
        flat = torch.cat([gradient.reshape(-1) for gradient in gradients])
        if rank.count > 1:
            distributed.all_reduce(flat.div_(rank.count))
        if not (norm := flat.norm()).isfinite():
            raise InputError(f"training diverged at step {step} of '{stage.name}'; lower --learning-rate")
        flat *= (2 / norm).clamp(max=1)
        for each, gradient in zip(parameters.values(), flat.split([g.numel() for g in gradients]), strict=True):
            each.grad = gradient.view_as(each)
        for optimiser in optimisers:
            pace = min((step + 1) / _WARM_UP_STEPS, 1, (stage.steps - step) / (0.7 * stage.steps))
            optimiser.param_groups[0]["lr"] = stage.learning_rate * pace
            optimiser.step()
        average += (loss.item() - average) / min(step + 1 - first_step, 50)
        if save and (step + 1 == stage.steps or time.monotonic() - saved_at > _CHECKPOINT_SECONDS):
            save(step + 1, {f"{name}/{slot}": value for name in slots for slot, value in slots[name].items()})
            saved_at = time.monotonic()
        report(Progress(stage.name, step + 1, stage.steps, f"loss {average:.4f}"))
    stage.module.eval().zero_grad()


def _optimisers(parameters: dict[str, nn.Parameter], rate: float) -> list[torch.optim.Optimizer]:
    """Muon for the hidden layers' matrices, and AdamW for the rest."""
    hidden = {
        name: each
        for name, each in parameters.items()
        if each.ndim == 2 and min(each.shape) >= 16 and each.shape[1] > 32
    }
    others = [(name, each) for name, each in parameters.items() if name not in hidden]
    optimisers: list[torch.optim.Optimizer] = [torch.optim.AdamW(others, rate, (0.9, 0.99), weight_decay=0.01)]
    if hidden:
        optimisers.append(
            torch.optim.Muon(list(hidden.items()), rate, weight_decay=0.05, adjust_lr_fn="match_rms_adamw")
        )
    return optimisers


def _named(optimiser: torch.optim.Optimizer) -> Iterator[tuple[str, nn.Parameter]]:
    group = optimiser.param_groups[0]
    return zip(group["param_names"], group["params"], strict=True)
