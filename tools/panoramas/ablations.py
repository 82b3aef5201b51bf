"""The paper's ablations: each variant trains from scratch with the same budget, and meets the same held-out shots."""

import json
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from panorama_hdr import InputError, Recipe, evaluate_network, load_network, train_network
from panorama_hdr.files.atomic import atomic_path
from panorama_hdr.network.cells import Cells
from panorama_hdr.network.hallucinator import Hallucinator
from panorama_hdr.network.inference import estimate_response
from panorama_hdr.network.model import WEIGHTS, Network, save_network
from panorama_hdr.progress import Reporter, quiet
from panorama_hdr.training import losses
from panorama_hdr.training.checkpoint import SETTINGS
from panorama_hdr.training.loop import Stage, join_ranks, run_stage
from panorama_hdr.training.panoramas import held_out, list_panoramas
from panorama_hdr.training.shots import Studio
from panorama_hdr.training.site_examples import photo_cells
from panorama_hdr.training.stages import Curriculum
from panorama_hdr.training.trials import trial_at

DIRECT = "lux regressed directly"
COLUMNS = {
    "within_25": ".1%",
    "within_10": ".1%",
    "median_lux_error": ".1%",
    "mean_std_stops": ".3f",
    "pu21_psnr": ".2f",
}


def ablate(data: list[Path], out: Path, steps: int, holdout: int, report: Reporter = quiet) -> str:
    """Returns a Markdown table, scored on the first folder. Finished variants in `out` are kept, so it resumes."""
    if holdout < 2:
        raise InputError(f"--holdout must be at least 2, not {holdout}")
    recipe = Recipe(steps=steps, learning_rate=2e-3, holdout=holdout, widening=1)
    variants = {
        "full": recipe,
        "no illuminance loss": replace(recipe, illuminance_weight=0),
        "no exposure input": replace(recipe, exposure_input=False),
        DIRECT: recipe,
    }
    network = load_network()  # its first two stages serve every variant, so only the hallucinator differs
    torch.manual_seed(0)
    network.hallucinator = Hallucinator()
    save_network(start := out / "start.safetensors", network)
    lines = ["| Variant | " + " | ".join(COLUMNS) + " |", "| --- " * (len(COLUMNS) + 1) + "|"]
    for name, variant in variants.items():
        folder = out / f"{name.replace(' ', '_')}_{steps}_{holdout}"
        if not (path := folder / "scores.json").exists():
            scores = (
                _regress(network, data, variant, report)
                if name == DIRECT
                else _train(data, folder, variant, start, report)
            )
            with atomic_path(path) as temporary:
                temporary.write_text(json.dumps(scores))
        scores = json.loads(path.read_text())
        lines.append(
            f"| {name} | " + " | ".join(format(scores[c], f) if c in scores else "" for c, f in COLUMNS.items()) + " |"
        )
    return "\n".join(lines)


def _train(data: list[Path], folder: Path, recipe: Recipe, start: Path, report: Reporter) -> dict[str, float]:
    if not (folder / WEIGHTS).exists():
        result = train_network(data, folder, recipe, start, resume=(folder / SETTINGS).exists(), report=report)
        if result and result.scores:
            return asdict(result.scores)
    return asdict(evaluate_network(data[0], folder, recipe.holdout, report=report))


class Regressor(nn.Module):
    """The hallucinator's encoder, with one number in place of its decoder."""

    def __init__(self, encoder: Hallucinator) -> None:
        super().__init__()
        self.encoder, self.head = encoder, nn.Linear(encoder.gather.out_features, 1)

    def forward(self, cells: Cells) -> Tensor:
        """The log of the upward illuminance [B], in units of the clip level."""
        context, _, mean = self.encoder.read(cells)
        return 2 * self.head(context)[:, 0] + (torch.pi * mean.flatten()).log()


def _regress(network: Network, data: list[Path], recipe: Recipe, report: Reporter) -> dict[str, float]:
    folders = [list_panoramas(folder) for folder in data]
    studio = Studio([[entry for entry in folder if not held_out(entry.group, recipe.holdout)] for folder in folders])
    with join_ranks(None) as rank:
        regressor, curriculum = (
            Regressor(network.hallucinator).to(rank.device),
            Curriculum(network, recipe, rank, studio),
        )

        def loss(step: int, rng: Generator) -> Tensor:
            batch = curriculum.panoramas(step, rng)
            error = regressor(batch.cells) - losses.log_illuminance(batch.truth)[:, 0]
            return (losses.illuminance_loss(error) * losses.normal_weights(batch.cells)[:, 0]).mean()

        run_stage(Stage("Regression", recipe.steps, regressor, recipe.learning_rate, loss), rank, recipe.seed, report)
    errors, regressor = [], regressor.cpu().requires_grad_(False)
    for trial in map(trial_at, (entry for entry in folders[0] if held_out(entry.group, recipe.holdout))):
        for photo, lux in zip(trial.photos, trial.lux, strict=True):
            cells = photo_cells(photo, estimate_response(network, [photo.codes]))
            errors.append(abs(float((regressor(cells) + cells.log_clip_cd_m2).exp()) / lux - 1))
    within_25, within_10 = (float(np.mean(np.less_equal(errors, bound))) for bound in (0.25, 0.1))
    return {"within_25": within_25, "within_10": within_10, "median_lux_error": float(np.median(errors))}
