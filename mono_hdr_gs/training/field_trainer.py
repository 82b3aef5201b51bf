"""One training step of the radiance field: rays from several photos, through the paper's loss."""

import bisect
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from mono_hdr_gs.raster.field.interface import Rays
from mono_hdr_gs.raster.field.volume import Samples, pixel_directions, trace
from mono_hdr_gs.training.adam import Slot, adam_step, corrected_rate
from mono_hdr_gs.training.field_state import LEARNED, FieldState, grid_cells
from mono_hdr_gs.training.free_space import GRID, confirmed, stereo_views
from mono_hdr_gs.training.loss import bounded
from mono_hdr_gs.training.paper_fit import PaperFit
from mono_hdr_gs.training.recipe import Recipe
from mono_hdr_gs.training.trainer import Pictures

_VIEWS_A_STEP = 8
_OCCUPANCY_INTERVAL = 100
_MIXING_SHARE = 0.1  # of the rate
_STEREO_WEIGHT, _SPREAD_WEIGHT = 0.02, 0.005


class FieldTrainer:
    """As with Gaussians, a step depends only on the state and the recipe's seed."""

    def __init__(self, photos: Pictures, fit: PaperFit, recipe: Recipe, state: FieldState) -> None:
        self.photos, self.fit, self.recipe, self.state = photos, fit, recipe, state
        self._depth_maps = {view: index for index, view in enumerate(stereo_views(len(photos.cameras)).tolist())}

    @property
    def steps_done(self) -> int:
        return self.state.step

    @property
    def detail(self) -> str:
        return f"{self.state.field.cells} cells a side"

    def save(self, folder: Path, finished: bool) -> None:
        self.state.save(folder, self.fit.converters, len(self.photos.cameras), finished)

    def step(self) -> None:
        state, recipe = self.state, self.recipe
        progress, random = state.step / recipe.steps, np.random.default_rng([recipe.seed, state.step])
        level = bisect.bisect(recipe.shrink_until, progress)
        if grid_cells(recipe, level) != state.field.cells:
            state.resize(grid_cells(recipe, level))
        if state.step and state.step % _OCCUPANCY_INTERVAL == 0:
            state.refresh_occupancy(random)

        views = random.permutation(len(self.photos.cameras))[:_VIEWS_A_STEP].tolist()
        picks = [self._pick(view, level, recipe.field_rays // len(views), random) for view in views]
        origins, directions, photo, truth, stereo = (torch.cat(parts, -1) for parts in zip(*picks, strict=True))
        phases = origins.new_tensor(random.random(len(stereo), np.float32))
        learned = {name: getattr(state.field, name).detach().requires_grad_() for name in LEARNED}
        samples = trace(replace(state.field, **learned), Rays(origins, directions, phases))

        converters, shader = self.fit.learning()
        alpha = samples.blend(torch.ones_like(samples.distances)[None])
        backdrop = shader(origins.new_tensor(random.random(origins.shape) * recipe.background)).detach()
        image = samples.blend(shader(samples.colours)) + backdrop * (1 - alpha)
        loss = self.fit.loss(converters, image, photo, truth if len(truth) else None, _squared_error)
        loss = loss + _geometry_loss(samples, stereo, progress)
        *gradients, by_networks = torch.autograd.grad(loss, [*learned.values(), converters.weights])

        rate = corrected_rate(recipe.field_rate * recipe.final_rate_share**progress, state.step + 1)
        for (name, values), gradient in zip(learned.items(), gradients, strict=True):
            rows = (tensor.view(1, -1) for tensor in (values.detach(), gradient.contiguous(), *state.moments[name]))
            slot = Slot._make([*rows, rate * (_MIXING_SHARE if name == "mixing" else 1), False])
            adam_step([slot], slot.gradient[0])
        self.fit.update_networks(by_networks, state.step)
        state.step += 1

    def _pick(self, view: int, level: int, count: int, random: np.random.Generator) -> tuple[Tensor, ...]:
        """For random pixels: the rays, the photo's planes, the truth if any, and 1 / distance by stereo or else 0."""
        camera, device = self.photos.cameras[view][level], self.state.field.device
        chosen = np.sort(random.integers(camera.width * camera.height, size=count))
        pixels = torch.from_numpy(chosen).to(device)
        directions, photo = pixel_directions(camera, pixels), self.photos.read(view, level).reshape(4, -1)[:, chosen]
        truth = np.zeros((0, count), np.float32)
        if self.fit.truth:
            truth = self.fit.truth.read(view, level).reshape(3, -1)[:, chosen]
        nearness = directions.new_zeros(count)
        if view in self._depth_maps:
            cells = pixels // camera.width * GRID // camera.height * GRID + pixels % camera.width * GRID // camera.width
            along_axis = self.state.nearness[self._depth_maps[view]].take(cells)
            nearness = (
                along_axis * confirmed(along_axis) * (directions.new_tensor(camera.world_to_camera[2, :3]) @ directions)
            )
        origins = directions.new_tensor(camera.position)[:, None].expand(3, count)
        return origins, directions, torch.from_numpy(photo).to(device), torch.from_numpy(truth).to(device), nearness


def _squared_error(picture: Tensor, planes: Tensor) -> Tensor:
    encoded, target = bounded(picture, planes)
    return (encoded - target).square().mean()


def _geometry_loss(samples: Samples, stereo: Tensor, progress: float) -> Tensor:
    """Gathers each ray's weight at one distance (Barron et al., 2022), and at first draws it to stereo's surface."""
    weights, logs = samples.weights, samples.distances.log()
    spread = 2 * weights * (logs * samples.sum_before(weights) - samples.sum_before(weights * logs))
    ratios = samples.distances * stereo.take(samples.owners)
    misses = torch.where(ratios > 0, ratios.log().abs().clamp(max=0.5), 0)
    return (_SPREAD_WEIGHT * spread + _STEREO_WEIGHT * (1 - progress) ** 2 * weights * misses).sum() / len(stereo)
