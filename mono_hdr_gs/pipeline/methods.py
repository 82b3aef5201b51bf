"""Putting together the trainer that a recipe names, and finishing what it trained."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import torch

from mono_hdr_gs.capture.loading import Capture
from mono_hdr_gs.capture.pixels import PhotoStore
from mono_hdr_gs.capture.truth import TruthStore
from mono_hdr_gs.compiled.kernels import kernels_keep_the_cores
from mono_hdr_gs.recovery.recover import recover_light
from mono_hdr_gs.scene import storage
from mono_hdr_gs.training.camera_fit import CameraFit
from mono_hdr_gs.training.checkpoint import load_checkpoint
from mono_hdr_gs.training.field_state import FieldState
from mono_hdr_gs.training.field_trainer import FieldTrainer
from mono_hdr_gs.training.first_response import first_response
from mono_hdr_gs.training.levels import level_cameras
from mono_hdr_gs.training.loop import Learner, run_steps
from mono_hdr_gs.training.objective import Objective
from mono_hdr_gs.training.paper_fit import PaperFit, start_networks
from mono_hdr_gs.training.pose_fit import MISALIGNED_PX, PoseFit
from mono_hdr_gs.training.recipe import Recipe
from mono_hdr_gs.training.seeding import seed_state
from mono_hdr_gs.training.state import TrainingState
from mono_hdr_gs.training.trainer import Trainer
from mono_hdr_gs.training.truth_scale import scaled_to_truth
from panorama_hdr.progress import Progress, Reporter


@dataclass(frozen=True)
class Job:
    """One run's training, from wherever its folder says that it has got to."""

    capture: Capture
    recipe: Recipe
    photos: PhotoStore
    truth: TruthStore | None
    folder: Path
    device: torch.device
    report: Reporter

    def run(self) -> None:
        if not self._is_started or storage.read_run(self.folder, torch.device("cpu")).step < self.recipe.steps:
            self._train()
        factors, run = self.recipe.shrink_factors, storage.read_run(self.folder, self.device)
        self.photos.cameras, largest = level_cameras(run.survey, self.recipe), factors.index(min(factors))
        if self.recipe.converters == "physical":
            run = recover_light(run, self.photos, largest, lambda *n: self.report(Progress("Recovering light", *n)))
        elif self.truth:
            run = scaled_to_truth(run, self.photos, self.truth, largest)
        storage.write_finished(self.folder, run)

    def _train(self) -> None:
        trainer = self._field_trainer() if self.recipe.scene == "field" else self._gaussian_trainer()
        with nullcontext() if self.recipe.converters == "physical" else kernels_keep_the_cores():
            run_steps(trainer, self.folder, self.report)

    @property
    def _is_started(self) -> bool:
        return (self.folder / storage.TENSORS).exists()

    def _seeds(self) -> TrainingState:
        self.report(Progress("Finding surfaces", 0, 1))
        with ThreadPoolExecutor(1) as aside:
            response = aside.submit(first_response, self.capture) if self.recipe.converters == "physical" else None
            state = seed_state(self.capture, self.photos, self.recipe, self.device)
        if response:
            state.response[0] = response.result()
        else:
            state.networks = start_networks(self.recipe, self.device)
        self.report(Progress("Finding surfaces", 1, 1))
        return state

    def _gaussian_trainer(self) -> Learner:
        survey, recipe = self.capture.survey, self.recipe
        networks = None if recipe.converters == "physical" else start_networks(recipe, self.device)
        state = load_checkpoint(self.folder, survey, networks, self.device) if self._is_started else self._seeds()
        objective: Objective
        if state.networks is None:
            objective = CameraFit(state, list(map(survey.exif_gain, survey.training_views)), None, survey)
        else:
            objective = PaperFit(state.networks, recipe, self.truth)
        cameras, owners = [levels[0] for levels in self.photos.cameras], [part.photo for part in survey.parts]
        side_px = max(max(view.camera.width, view.camera.height) for view in survey.training_photos)
        doubtful = recipe.pose_rate and self.capture.misfit * min(side_px, recipe.max_photo_px) > MISALIGNED_PX
        poses = PoseFit(state.poses, cameras, owners) if doubtful else None
        groups = survey.shared_poses if state.networks is None else None
        return Trainer(self.photos, objective, recipe, state, poses, groups)

    def _field_trainer(self) -> Learner:
        survey, recipe = self.capture.survey, self.recipe
        if self._is_started:
            state = FieldState.load(self.folder, survey, start_networks(recipe, self.device))
        else:
            state = FieldState.start(self._seeds(), [levels[0] for levels in self.photos.cameras], survey.up, recipe)
        return FieldTrainer(self.photos, PaperFit(state.networks, recipe, self.truth), recipe, state)
