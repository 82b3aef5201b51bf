"""Training the panorama network, or fine-tuning it on a site."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock, Timeout
from torch import Tensor, distributed

from panorama_hdr.errors import InputError
from panorama_hdr.evaluate import Scores, score_places
from panorama_hdr.network.model import WEIGHTS, Network, load_network, save_network
from panorama_hdr.progress import Progress, Reporter, quiet
from panorama_hdr.training import checkpoint
from panorama_hdr.training.checkpoint import Position, Settings
from panorama_hdr.training.examples import Examples
from panorama_hdr.training.loop import Rank, join_ranks, run_stage
from panorama_hdr.training.panoramas import Entry, held_out
from panorama_hdr.training.perceptual import Perceptual
from panorama_hdr.training.recipe import Recipe
from panorama_hdr.training.shots import Studio
from panorama_hdr.training.site import SitePhoto
from panorama_hdr.training.site_examples import site_example, site_response
from panorama_hdr.training.stages import Curriculum
from panorama_hdr.training.trials import Place, group_of, list_places

_MIN_CALIBRATION_SHOTS = 19  # the fewest for which a 90% quantile is not simply the worst shot
_MAX_SCORED_PLACES = 100
_SITE_MARGIN = 0.05  # in log units: what is left of the scale's uncertainty once a meter has checked it
_LOCK = ".lock"


@dataclass(frozen=True)
class Training:
    """
    Attributes:
        weights: The file that `reconstruct --weights` takes.
        scores: On the held-out locations, if there were any.
        calibrated: Whether those were enough to calibrate the interval. If so, its score is not independent.
    """

    weights: Path
    scores: Scores | None
    calibrated: bool


def train_network(
    data: Sequence[Path | str] | Path | str,
    out: Path | str,
    recipe: Recipe | None = None,
    start: Path | str | None = None,
    from_scratch: bool = False,
    vgg16: Path | str | None = None,
    resume: bool = False,
    device: str | None = None,
    report: Reporter = quiet,
) -> Training | None:
    """Train, and write `out`/weights.safetensors. Under torchrun, every rank but the first returns None.

    Args:
        data: Folders of HDR panoramas, and at most one site: a folder of 360° photos with a meters.csv.
        out: A new or empty folder, unless resuming.
        recipe: The settings. When resuming, the saved ones are used.
        start: Weights to start from, in place of the shipped ones.
        from_scratch: Start from random weights.
        vgg16: A safetensors file of VGG-16, which turns on the perceptual loss.
        resume: Carry on from the last checkpoint in `out`.
        device: "cpu" or "cuda". CUDA if there is a card, unless given.
    """
    if start is not None and from_scratch:
        raise InputError("--start and --from-scratch exclude each other")
    out, folders = Path(out), [Path(data)] if isinstance(data, Path | str) else [Path(folder) for folder in data]
    origin = "scratch" if from_scratch else "shipped" if start is None else str(Path(start).resolve())
    perceptual_path = None if vgg16 is None else str(Path(vgg16).resolve())
    settings = Settings([str(folder.resolve()) for folder in folders], recipe or Recipe(), origin, perceptual_path)
    settings = _resumed_settings(out, settings) if resume else settings
    recipe = settings.recipe
    panoramas, site, unseen = _split(folders, recipe)
    if site and settings.start == "scratch" and not panoramas:
        raise InputError(f"{folders[0]}: a site's photos can only fine-tune; drop --from-scratch, or add panoramas")
    network = _first_network(settings)
    perceptual = Perceptual(Path(settings.vgg16)) if settings.vgg16 else None

    with join_ranks(device) as rank, ExitStack() as held:
        report, studio = report if rank.index == 0 else quiet, Studio(panoramas)
        _check_free(out, resume, rank)
        # Every file is read before the first step, so that a bad one stops the run now and not hours in.
        studio.load(report)
        examples = _site_examples(network, site, report)
        held.enter_context(_claimed(out, settings, resume, rank))
        position = checkpoint.read_checkpoint(out, network)
        network.to(rank.device)
        curriculum = Curriculum(network, recipe, rank, studio, examples, perceptual and perceptual.to(rank.device))
        for index, stage in list(enumerate(curriculum.stages()))[position.stage :]:
            save = partial(_save, out, network, index) if rank.index == 0 else None
            here = position if index == position.stage else Position(index, 0, {})
            run_stage(stage, rank, recipe.seed, report, save, here.step, here.optimiser)
        return _finish(network.cpu().eval(), out, recipe, unseen, report) if rank.index == 0 else None


def _resumed_settings(out: Path, asked: Settings) -> Settings:
    saved, defaults = checkpoint.read_settings(out), Settings(asked.data, Recipe(), "shipped", None)
    if (out / WEIGHTS).exists():
        raise InputError(f"{out}: this training has finished; use --start {out} with another --out to train further")
    given, unset, kept = ({**vars(each), **vars(each.recipe), "recipe": None} for each in (asked, defaults, saved))
    for name in given:
        if given[name] != kept[name] and (given[name] != unset[name] or name == "data"):
            raise InputError(
                f"{out}: was started with {name} = {kept[name]}, not {given[name]}; --resume keeps its settings"
            )
    return saved


def _split(folders: list[Path], recipe: Recipe) -> tuple[list[list[Entry]], list[SitePhoto], list[Place]]:
    """The panoramas of each folder and the site's photos to train on, and the held-out places that judge the result."""
    if not folders:
        raise InputError("give at least one folder to train on")
    panoramas, site, unseen = [], list[SitePhoto](), list[Place]()
    for folder in folders:
        places = list_places(folder)
        kept = [place for place in places if not held_out(group_of(place), recipe.holdout)]
        if not kept:
            raise InputError(
                f"{folder}: --holdout {recipe.holdout} leaves none of its locations to train on; use --holdout 0"
            )
        if entries := [place for place in kept if isinstance(place, Entry)]:
            panoramas.append(entries)
        elif site:
            raise InputError(f"{folder}: only one of the folders may be a site, since its camera is learned")
        else:
            site = [photo for place in kept if not isinstance(place, Entry) for photo in place]
        if folder == folders[0] or not entries:
            unseen = [place for place in places if held_out(group_of(place), recipe.holdout)]
    if not panoramas and (recipe.detail_steps or recipe.response_steps):
        raise InputError("--detail-steps and --response-steps need a folder of HDR panoramas")
    return panoramas, site, unseen[:: -(-len(unseen) // _MAX_SCORED_PLACES) or 1]


def _first_network(settings: Settings) -> Network:
    if settings.start != "scratch":
        return load_network(None if settings.start == "shipped" else settings.start)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(settings.recipe.seed)
        return Network().eval()


def _check_free(out: Path, resume: bool, rank: Rank) -> None:
    if rank.index == 0 and not resume and out.exists() and any(path.name != _LOCK for path in out.iterdir()):
        raise InputError(f"{out}: is not empty; choose a new folder, or add --resume")


@contextmanager
def _claimed(out: Path, settings: Settings, resume: bool, rank: Rank) -> Iterator[None]:
    """The first rank checks and locks the folder. The others wait for that, and are stopped by torchrun if it fails."""
    lock = FileLock(out / _LOCK, timeout=0)
    try:
        if rank.index == 0:
            lock.acquire()
            _check_free(out, resume, rank)
            checkpoint.write_settings(out, settings)
        if rank.count > 1:
            distributed.barrier()
        yield
    except Timeout as error:
        raise InputError(f"{out}: another training is using this folder") from error
    finally:
        lock.release()


def _site_examples(network: Network, site: list[SitePhoto], report: Reporter) -> list[Examples]:
    if not site:
        return []
    curve, examples = site_response(network, site, report), []
    network.site_curve.copy_(torch.from_numpy(curve))
    for done, photo in enumerate(site, 1):
        examples.append(site_example(network, photo, curve))
        report(Progress("Site photos", done, len(site)))
    return examples


def _save(out: Path, network: Network, stage: int, step: int, optimiser: dict[str, Tensor]) -> None:
    checkpoint.write_checkpoint(out, network, Position(stage, step, optimiser))


def _finish(network: Network, out: Path, recipe: Recipe, unseen: list[Place], report: Reporter) -> Training:
    scores, calibrated = None, False
    if recipe.widening:
        network.widening.fill_(recipe.widening)
    if unseen:
        scores, ratios = score_places(network, unseen, None, report)
        if calibrated := len(ratios) >= _MIN_CALIBRATION_SHOTS and not recipe.widening:
            scores = _calibrate(network, scores, np.log(ratios + 1e-30), at_site=not isinstance(unseen[0], Entry))
    save_network(out / WEIGHTS, network)
    (out / checkpoint.CHECKPOINT).unlink(missing_ok=True)
    return Training(out / WEIGHTS, scores, calibrated)


def _calibrate(network: Network, scores: Scores, log_ratios: np.ndarray, at_site: bool) -> Scores:
    """Split conformal calibration: widen the network's own margins until 90% of new shots should fall inside."""
    error, ends = log_ratios[:, 0], log_ratios[:, 1:]
    margins = np.sqrt(np.maximum((ends - error[:, None]) ** 2 - float(network.scale_margin) ** 2, 1e-6))
    needed = np.sort(np.maximum(error / margins[:, 0], -error / margins[:, 1]))
    factor = max(float(needed[math.ceil(0.9 * (len(needed) + 1)) - 1]), 0.01)
    network.widening *= factor
    if at_site:
        network.scale_margin.fill_(_SITE_MARGIN)
    lower, higher = np.hypot(factor * margins, float(network.scale_margin)).T
    holds, ratio = np.mean((error <= lower) & (-error <= higher)), np.median(np.exp(lower + higher))
    return replace(scores, interval_holds=float(holds), interval_ratio=float(ratio))
