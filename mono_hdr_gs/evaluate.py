"""Scoring a run against its photos and, if the user has it, HDR ground truth."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray

from mono_hdr_gs.capture.folders import find_masks, photo_folder
from mono_hdr_gs.capture.photo_files import read_pixels
from mono_hdr_gs.capture.survey import View
from mono_hdr_gs.capture.truth import read_truth, truth_paths
from mono_hdr_gs.metrics import Lpips, LpipsNetwork, compressed, psnr, ssim
from mono_hdr_gs.output.views import render_view
from mono_hdr_gs.raster.devices import memory_errors_explained
from mono_hdr_gs.scene.run import Run
from panorama_hdr.errors import InputError

_TIMED_VIEWS = 8
_SAME_EXPOSURE = 0.01


@dataclass(frozen=True)
class Quality:
    """Means over `count` pictures."""

    count: int
    psnr: float
    ssim: float
    lpips: float | None


@dataclass(frozen=True)
class Scores:
    """Means over the views.

    Attributes:
        hdr_psnr_mu: With both pictures divided by the truth's peak, so that errors of scale count.
        hdr_psnr_mu_own_peak: With each divided by its own, as in the HDR-GS and Mono-HDR-3D papers.
        hdr_scale: "fitted" when the run is relative and one factor was fitted to the truth.
        ldr_seen: The views at an exposure that training had, if there are others too.
        ldr_unseen: Those others.
        frames_per_second: Of HDR pictures at the views' size, on this machine.
    """

    views: Literal["test", "train"]
    count: int
    ldr_psnr: float
    ldr_ssim: float
    hdr_psnr_mu: float | None
    hdr_scale: Literal["absolute", "fitted"] | None
    ldr_lpips: float | None
    hdr_ssim_mu: float | None
    hdr_lpips_mu: float | None
    hdr_psnr_mu_own_peak: float | None
    hdr_ssim_mu_own_peak: float | None
    hdr_lpips_mu_own_peak: float | None
    ldr_seen: Quality | None
    ldr_unseen: Quality | None
    frames_per_second: float


Compare = Callable[[NDArray, NDArray], Quality]


@memory_errors_explained()
def evaluate_run(
    run: Run, hdr_truth: Path | str | None = None, scene: Path | str | None = None, lpips: LpipsNetwork | None = None
) -> Scores:
    """Scores the held-out views, or the training views if none were held out.

    Args:
        run: A loaded run.
        hdr_truth: A folder with STEM.exr for each view, in Radiance units unless the files say otherwise.
        scene: The capture or its photos' folder, if it has moved since training.
        lpips: The network to measure LPIPS with; it needs the `lpips` extra.
    """
    views = run.survey.test_views or run.survey.training_photos
    images = photo_folder(Path(scene), None) if scene else Path(run.photo_folder)
    masks = find_masks(Path(scene) if scene else images.parent, images, (view.name for view in views)) or {}
    if missing := [view.name for view in views if not (images / view.name).is_file()]:
        raise InputError(f"{images / missing[0]}: the photo is gone; if the capture has moved, give it with --scene")
    truths = dict(zip(truth_paths(Path(hdr_truth), views), views, strict=True)) if hdr_truth else {}  # one a pose
    perceptual = Lpips(lpips, run.scene.device) if lpips else None

    def compare(result: NDArray, truth: NDArray) -> Quality:
        return Quality(1, psnr(result, truth), ssim(result, truth), perceptual(result, truth) if perceptual else None)

    each = [compare(*_ldr_pair(run, view, images / view.name, masks.get(view.name))) for view in views]
    trained = np.log([view.mid_grey_cd_m2 or 1 for view in run.survey.training_photos])
    known = [np.abs(trained - math.log(view.mid_grey_cd_m2 or 1)).min() < _SAME_EXPOSURE for view in views]
    seen, unseen = ([q for q, flag in zip(each, known, strict=True) if flag == wanted] for wanted in (True, False))
    ldr, (hdr, own) = _mean(each), _hdr_quality(run, truths, compare) if truths else (None, None)
    return Scores(
        views="test" if run.survey.test_views else "train",
        count=len(views),
        ldr_psnr=ldr.psnr,
        ldr_ssim=ldr.ssim,
        hdr_psnr_mu=hdr.psnr if hdr else None,
        hdr_scale=("fitted" if run.calibration == "relative" else "absolute") if hdr else None,
        ldr_lpips=ldr.lpips,
        hdr_ssim_mu=hdr.ssim if hdr else None,
        hdr_lpips_mu=hdr.lpips if hdr else None,
        hdr_psnr_mu_own_peak=own.psnr if own else None,
        hdr_ssim_mu_own_peak=own.ssim if own else None,
        hdr_lpips_mu_own_peak=own.lpips if own else None,
        ldr_seen=_mean(seen) if seen and unseen else None,
        ldr_unseen=_mean(unseen) if seen and unseen else None,
        frames_per_second=_frames_per_second(run, views[:_TIMED_VIEWS]),
    )


def _ldr_pair(run: Run, view: View, path: Path, mask: Path | None) -> tuple[NDArray, NDArray]:
    rendered, pixels = render_view(run, view).ldr, read_pixels(path, mask)
    if pixels.values.shape != rendered.shape:
        sizes = [f"{array.shape[1]}x{array.shape[0]}" for array in (pixels.values, rendered)]
        raise InputError(f"{path}: the picture is {sizes[0]}, but the view is {sizes[1]}")
    photo = np.where(pixels.ignored[..., None], rendered, pixels.codes(view.mid_grey_cd_m2))
    return rendered / np.float32(255), photo / np.float32(255)


def _hdr_quality(run: Run, truths: dict[Path, View], compare: Compare) -> tuple[Quality, Quality]:
    """Against the truth's peak, and against each picture's own."""

    def pair(path: Path) -> tuple[NDArray, NDArray]:
        radiance = render_view(run, truths[path]).hdr.radiance
        return radiance, read_truth(path, *radiance.shape[:2]).radiance

    scale = math.exp(fmean(_log_ratio(*pair(path)) for path in truths)) if run.calibration == "relative" else 1.0
    shared, own = [], []
    for radiance, truth in map(pair, truths):
        target = compressed(truth, float(truth.max()))
        shared.append(compare(compressed(radiance * scale, float(truth.max())), target))
        own.append(compare(compressed(radiance, float(radiance.max())), target))
    return _mean(shared), _mean(own)


def _log_ratio(radiance: NDArray, truth: NDArray) -> float:
    return float(np.median(np.log(np.maximum(truth, 1e-12) / np.maximum(radiance, 1e-12))))


def _mean(parts: Sequence[Quality]) -> Quality:
    lpips = [part.lpips for part in parts if part.lpips is not None]
    return Quality(
        len(parts), fmean(p.psnr for p in parts), fmean(p.ssim for p in parts), fmean(lpips) if lpips else None
    )


@torch.no_grad()
def _frames_per_second(run: Run, views: Sequence[View]) -> float:
    cameras = [run.as_trained(run.survey.pinhole(face), face) for view in views for face in view.faces().values()]
    start = time.perf_counter()
    for camera in cameras:
        corner = run.draw(camera).image[0, 0, 0]
    corner.item()  # waits for a GPU to finish
    return len(views) / (time.perf_counter() - start)
