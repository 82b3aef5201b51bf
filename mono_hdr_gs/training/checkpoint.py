"""Saving and restoring a `TrainingState`."""

from pathlib import Path

import torch

from mono_hdr_gs.capture.survey import Survey
from mono_hdr_gs.scene import storage
from mono_hdr_gs.scene.run import AnyConverters
from mono_hdr_gs.training.free_space import GRID, stereo_views
from mono_hdr_gs.training.state import TrainingState
from panorama_hdr.errors import InputError


def save_checkpoint(folder: Path, state: TrainingState, converters: AnyConverters, finished: bool) -> None:
    """A finished run leaves out the optimiser, which is two thirds of the file."""
    extras = {"pose_corrections": state.poses[0].clone()} | ({} if finished else _optimiser_tensors(state))
    storage.write_tensors(folder, state.step, state.gaussians, converters, state.balance[0].clone(), extras)


def load_checkpoint(folder: Path, survey: Survey, networks: torch.Tensor | None, device: torch.device) -> TrainingState:
    """`networks` receives the paper's converters, if the run has them."""
    views, photos = len(survey.training_views), len(survey.training_photos)
    step, tensors = storage.read_tensors(folder, device, extras=True)
    nearness = torch.empty(len(stereo_views(views)), GRID, GRID, device=device)
    state = TrainingState.start(storage.gaussians_from(folder, tensors, "gaussians"), views, nearness, photos)
    state.step, state.networks = step, networks
    tensors = {"training.vignetting": state.vignetting, "training.poses": state.poses} | tensors  # format 1 has neither
    restore(folder, tensors, _optimiser_tensors(state))
    return state


def restore(folder: Path, tensors: dict[str, torch.Tensor], targets: dict[str, torch.Tensor]) -> None:
    for name, target in targets.items():
        if name not in tensors or tensors[name].shape != target.shape:
            raise InputError(f"{folder / storage.TENSORS}: the file is damaged: {name} is missing or misshapen")
        target.copy_(tensors[name])


def _optimiser_tensors(state: TrainingState) -> dict[str, torch.Tensor]:
    return {
        **storage.prefixed("training.momentum", state.momentum),
        **storage.prefixed("training.variance", state.variance),
        "training.tally": state.tally,
        "training.response": state.response,
        "training.vignetting": state.vignetting,
        "training.balance": state.balance,
        "training.poses": state.poses,
        "training.nearness": state.nearness,
    } | ({} if state.networks is None else {"training.networks": state.networks})
