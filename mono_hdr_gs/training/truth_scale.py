"""The scale of a run trained on HDR truth, which the paper's loss leaves open by dividing each picture by its peak."""

from dataclasses import replace

import numpy as np
import torch

from mono_hdr_gs.capture.truth import TruthStore
from mono_hdr_gs.scene.converters import Converters
from mono_hdr_gs.scene.paper_converters import PaperConverters, TruthFit
from mono_hdr_gs.scene.run import Run
from mono_hdr_gs.training.trainer import Pictures
from panorama_hdr.photometry.luminance import EFFICACY

_VIEWS, _PIXELS = 16, 30_000
_TINY = 1e-20


@torch.no_grad()
def scaled_to_truth(run: Run, photos: Pictures, truth: TruthStore, level: int) -> Run:
    assert isinstance(run.converters, PaperConverters)
    greens, energies = [], []
    for view in np.unique(np.linspace(0, len(photos.cameras) - 1, _VIEWS).round().astype(int)):
        drawn, true = run.draw(photos.cameras[view][level]).image.cpu().numpy(), truth.read(view, level)
        _, codes, _, flags = photos.read(view, level)
        green = np.stack([drawn[1][flags == 0], true[1][flags == 0], codes[flags == 0]])
        greens.append(green[:, :: 1 + green.shape[1] // _PIXELS])
        energies.append((drawn.sum() + _TINY) / true.sum())
    drawn, true, codes = np.maximum(np.concatenate(greens, 1), _TINY)
    if not len(codes):
        return run
    to_truth = float(np.median(true / drawn))
    middle = np.abs(codes - 118) <= np.quantile(np.abs(codes - 118), 0.05)
    clip_level = float(np.median(true[middle] / Converters.srgb().linear_of_code[codes[middle].astype(int)].clip(1e-4)))
    deviation = float(np.sqrt(np.mean(np.log(to_truth * np.array(energies)) ** 2)))
    fit = TruthFit(run.converters.gain * to_truth / clip_level, truth.absolute * EFFICACY * clip_level, deviation)
    return replace(run, converters=replace(run.converters, truth=fit))
