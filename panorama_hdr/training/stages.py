"""The four stages of training: detail, response, patches and whole panoramas."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from panorama_hdr.network.dequantiser import MARGIN, MAX_CORRECTION
from panorama_hdr.network.hallucinator import Highlights
from panorama_hdr.network.model import Network
from panorama_hdr.network.tone_statistics import tone_statistics
from panorama_hdr.training import losses
from panorama_hdr.training.examples import PATCH, Examples, example_of, framed, patch_of, turned
from panorama_hdr.training.loop import Rank, Stage
from panorama_hdr.training.perceptual import Perceptual
from panorama_hdr.training.recipe import Recipe
from panorama_hdr.training.shots import Studio

_USES_PER_SHOT = 2  # a shot costs as much as a training step on it, so it is used again at another heading
_WINDOW = 512  # shots in play at any time
_RESPONSE_BATCH, _RESPONSE_USES = 128, 32
_TONE_NOISE = 0.2
_DETAIL_PATCH = 96
_VARIATION_WEIGHT, _PERCEPTUAL_WEIGHT, _PLACEMENT_WEIGHT = 0.1, 0.001, 0.3


class Pool[Item]:
    """Numbered items, each made from its own seed when first asked for, so that resuming needs no saved copy."""

    def __init__(self, make: Callable[[Generator], Item], seed: Sequence[int]) -> None:
        self._make, self._seed = make, seed
        self._items: dict[int, Item] = {}

    def take(self, numbers: Iterable[int], oldest: int = 0) -> list[Item]:
        """Items before `oldest` are forgotten."""
        numbers = list(numbers)
        if oldest:
            self._items = {number: item for number, item in self._items.items() if number >= oldest}
        missing = list(set(numbers) - self._items.keys())
        seeds = (np.random.default_rng([*self._seed, number]) for number in missing)
        with ThreadPoolExecutor(torch.get_num_threads()) as workers:
            self._items.update(zip(missing, workers.map(self._make, seeds), strict=True))
        return [self._items[number] for number in numbers]


class Curriculum:
    """What one rank trains on: simulated shots from `studio`, and a site's examples, in equal shares by folder."""

    def __init__(
        self,
        network: Network,
        recipe: Recipe,
        rank: Rank,
        studio: Studio,
        site: Sequence[Examples] = (),
        perceptual: Perceptual | None = None,
    ) -> None:
        self.network, self.recipe, self.device = network, recipe, rank.device
        self.studio, self.site, self.perceptual = studio, site, perceptual
        self._tones = Pool(self._tone_sample, (recipe.seed, rank.index, 1))
        self._examples = Pool(self._example, (recipe.seed, rank.index, 2))
        network.hallucinator.exposure.requires_grad_(recipe.exposure_input)

    def stages(self) -> list[Stage]:
        recipe, network = self.recipe, self.network
        return [
            Stage("Detail", recipe.detail_steps, network.dequantiser, 5e-3, self._detail_loss),
            Stage("Response", recipe.response_steps, network.lineariser, 2e-3, self._response_loss),
            Stage("Patches", recipe.patch_steps, network.hallucinator, recipe.learning_rate, self._patch_loss),
            Stage("Panoramas", recipe.steps, network.hallucinator, recipe.learning_rate, self._panorama_loss),
        ]

    def panoramas(self, step: int, rng: Generator) -> Examples:
        return Examples.joined([framed(turned(each, rng), rng) for each in self._draw(step, rng)]).to(self.device)

    def _example(self, rng: Generator) -> Examples:
        if self.site and rng.integers(len(self.studio.folders) + 1) == 0:
            return self.site[int(rng.integers(len(self.site)))]
        return example_of(self.studio.shoot(rng, small=True), rng)

    def _draw(self, step: int, rng: Generator) -> list[Examples]:
        oldest = step * self.recipe.batch // _USES_PER_SHOT
        return self._examples.take((oldest + rng.integers(_WINDOW, size=self.recipe.batch)).tolist(), oldest)

    def _detail_loss(self, step: int, rng: Generator) -> Tensor:
        codes, ideal = [], []
        for _ in range(4):
            sensor, camera = self.studio.scene(rng)[:2]
            top, left = (rng.integers(side - _DETAIL_PATCH) for side in sensor.shape[:2])
            patch = sensor[top : top + _DETAIL_PATCH, left : left + _DETAIL_PATCH]
            zoom = int(rng.choice([1, 2, 4]))  # large photos are smoother from pixel to pixel than our panoramas
            patch = cv2.resize(patch, None, fx=zoom, fy=zoom)[:_DETAIL_PATCH, :_DETAIL_PATCH]
            codes.append(camera.photograph(patch, rng))
            ideal.append(camera.ideal_codes(patch) - codes[-1])
        wanted = self._tensor(ideal)[:, MARGIN:-MARGIN, MARGIN:-MARGIN].clamp(-2 * MAX_CORRECTION, 2 * MAX_CORRECTION)
        error = (self.network.dequantiser(self._tensor(codes)) - wanted).square().mean(dim=(1, 2, 3))
        return (error / (wanted.square().mean(dim=(1, 2, 3)) + 0.05)).mean()

    def _tone_sample(self, rng: Generator) -> tuple[np.ndarray, ...]:
        shot = self.studio.shoot(rng, any_contrast=True)
        shares = np.bincount(shot.codes[::4, ::4, 1].ravel(), minlength=256) + 0.0
        shares[-2:] *= 0.1  # clipped pixels are the hallucinator's
        return tone_statistics(shot.codes), shot.camera.curve, (shares / shares.sum()).astype(np.float32)

    def _response_loss(self, step: int, rng: Generator) -> Tensor:
        shots = max(1, self.recipe.response_steps * _RESPONSE_BATCH // _RESPONSE_USES)
        samples = self._tones.take(rng.integers(shots, size=_RESPONSE_BATCH).tolist())
        statistics, curves, shares = map(self._tensor, zip(*samples, strict=True))
        # Noise on each number, and on each feature as a whole, keeps it from recognising the scenes.
        statistics += _TONE_NOISE * (torch.randn_like(statistics) + torch.randn_like(statistics[..., :1]))
        error = ((self.network.lineariser(statistics) + 0.01) / (curves + 0.01)).log2().abs()
        return (error * (shares + 0.3 / 256)).sum(dim=1).mean()

    def _patch_loss(self, step: int, rng: Generator) -> Tensor:
        wholes = self._draw(step, rng)
        batch = Examples.joined([patch_of(turned(each, rng), rng) for each in wholes * 2]).to(self.device)
        return self._picture_loss(self.network.hallucinator(batch.cells), batch)

    def _panorama_loss(self, step: int, rng: Generator) -> Tensor:
        batch = self.panoramas(step, rng)
        highlights = self.network.hallucinator(batch.cells)
        radiance, weights = highlights.radiance, losses.normal_weights(batch.cells)
        error = losses.log_illuminance(radiance) - losses.log_illuminance(batch.truth)
        light = (weights * losses.illuminance_loss(error)).sum(dim=1)
        light = light + _PLACEMENT_WEIGHT * losses.misplaced_light(radiance, batch.truth, batch.cells)
        interval = (weights * losses.interval_loss(highlights, error)).sum(dim=1)
        return self._picture_loss(highlights, batch) + (self.recipe.illuminance_weight * light + interval).mean()

    def _picture_loss(self, highlights: Highlights, batch: Examples) -> Tensor:
        radiance = highlights.radiance
        error = losses.log_radiance(radiance) - losses.log_radiance(batch.truth)
        loss = (losses.log_l2(error, batch.cells) + _VARIATION_WEIGHT * losses.total_variation(highlights)).mean()
        if self.perceptual is None:
            return loss
        # VGG-16 is far larger than our network, so it sees one strip of one example: that with the most clipping.
        strips = batch.cells.clipped[0].unflatten(2, (-1, PATCH)).sum(dim=(0, 1, 3))
        columns = slice(left := int(strips.argmax()) * PATCH // 2, left + PATCH // 2)
        return loss + _PERCEPTUAL_WEIGHT * self.perceptual(radiance[:1, ..., columns], batch.truth[:1, ..., columns])

    def _tensor(self, arrays: Sequence[np.ndarray]) -> Tensor:
        return torch.from_numpy(np.stack(arrays)).to(self.device)
