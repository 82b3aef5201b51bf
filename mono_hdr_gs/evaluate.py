"""Scoring a run against its photos and, if the user has it, HDR ground truth."""

import math
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray

from mono_hdr_gs.capture.folders import find_masks, photo_folder
from mono_hdr_gs.capture.photo_files import read_pixels
from mono_hdr_gs.output.views import file_stems, render_view
from mono_hdr_gs.raster.devices import memory_errors_explained
from mono_hdr_gs.scene.run import Run
from mono_hdr_gs.training.ssim import RADIUS, ssim_map
from panorama_hdr.errors import InputError
from panorama_hdr.files.hdr import read_hdr

MU = 5000
_MAX_PSNR = 100.0  # for identical pictures, since JSON has no infinity


@dataclass(frozen=True)
class Scores:
    """Means over the views. `hdr_scale` is "fitted" when the run is relative and one factor was fitted to the truth."""

    views: Literal["test", "train"]
    count: int
    ldr_psnr: float
    ldr_ssim: float
    hdr_psnr_mu: float | None
    hdr_scale: Literal["absolute", "fitted"] | None


def psnr(result: NDArray, truth: NDArray) -> float:
    """For values in 0..1.

    >>> round(psnr(np.zeros(4), np.full(4, 0.1)), 6)
    20.0
    """
    return -10 * math.log10(max(np.square(result - truth).mean(dtype=np.float64), 10 ** (-_MAX_PSNR / 10)))


def psnr_mu(result: NDArray, truth: NDArray) -> float:
    """PSNR after the μ-law, with both pictures divided by the truth's peak, as in HDR-NeRF, so that scale counts."""
    peak = truth.max()
    return psnr(*(np.log1p(MU * np.clip(picture / peak, 0, 1)) / math.log1p(MU) for picture in (result, truth)))


def ssim(result: NDArray, truth: NDArray) -> float:
    """For [H, W, 3] in 0..1, over the pixels whose whole window lies in the picture."""
    x, y = (torch.from_numpy(picture).float().permute(2, 0, 1) for picture in (result, truth))
    return float(ssim_map(x, y)[:, RADIUS:-RADIUS, RADIUS:-RADIUS].mean())


@memory_errors_explained()
def evaluate_run(run: Run, hdr_truth: Path | str | None = None, scene: Path | str | None = None) -> Scores:
    """Scores the held-out views, or the training views if none were held out.

    Args:
        run: A loaded run.
        hdr_truth: A folder with STEM.exr for each view, in Radiance units unless the files say otherwise.
        scene: The capture or its photos' folder, if it has moved since training.
    """
    views = run.survey.test_views or run.survey.training_photos
    images = photo_folder(Path(scene), None) if scene else Path(run.photo_folder)
    masks = find_masks(Path(scene) if scene else images.parent, images, (view.name for view in views)) or {}
    if missing := [view.name for view in views if not (images / view.name).is_file()]:
        raise InputError(f"{images / missing[0]}: the photo is gone; if the capture has moved, give it with --scene")
    truths = [Path(hdr_truth, f"{stem}.exr") for stem in file_stems(views)] if hdr_truth else []
    if absent := [path for path in truths if not path.is_file()]:
        raise InputError(f"{absent[0]}: no such file; --hdr-truth needs one EXR for each view scored")

    scale = 1.0
    if truths and run.calibration == "relative":
        pairs = ((render_view(run, view).hdr.radiance, path) for view, path in zip(views, truths, strict=True))
        scale = math.exp(fmean(_log_ratio(radiance, _read_truth(path, radiance)) for radiance, path in pairs))
    rows = []
    for index, view in enumerate(views):
        rendered = render_view(run, view)
        pixels = read_pixels(images / view.name, masks.get(view.name))
        photo = _same_size(images / view.name, pixels.codes(view.mid_grey_cd_m2), rendered.ldr)
        photo = np.where(pixels.ignored[..., None], rendered.ldr, photo)
        ldr, radiance = (rendered.ldr / np.float32(255), photo / np.float32(255)), rendered.hdr.radiance * scale
        rows.append((psnr(*ldr), ssim(*ldr), psnr_mu(radiance, _read_truth(truths[index], radiance)) if truths else 0))
    ldr_psnr, ldr_ssim, hdr_psnr_mu = np.mean(rows, axis=0).tolist()
    return Scores(
        views="test" if run.survey.test_views else "train",
        count=len(views),
        ldr_psnr=ldr_psnr,
        ldr_ssim=ldr_ssim,
        hdr_psnr_mu=hdr_psnr_mu if truths else None,
        hdr_scale=("fitted" if run.calibration == "relative" else "absolute") if truths else None,
    )


def _read_truth(path: Path, like: NDArray) -> NDArray:
    truth = _same_size(path, read_hdr(path).radiance, like)
    if truth.max() <= 0:
        raise InputError(f"{path}: the picture is black")
    return truth


def _same_size(path: Path, picture: NDArray, like: NDArray) -> NDArray:
    if picture.shape != like.shape:
        sizes = [f"{array.shape[1]}x{array.shape[0]}" for array in (picture, like)]
        raise InputError(f"{path}: the picture is {sizes[0]}, but the view is {sizes[1]}")
    return picture


def _log_ratio(radiance: NDArray, truth: NDArray) -> float:
    return float(np.median(np.log(np.maximum(truth, 1e-12) / np.maximum(radiance, 1e-12))))
