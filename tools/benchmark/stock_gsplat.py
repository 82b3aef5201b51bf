"""The baseline on CUDA: plain LDR splatting with gsplat's `rasterization` and `DefaultStrategy`, at 3DGS's settings."""

from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from typing import Any

import gsplat
import numpy as np
import torch
from torch import Tensor

from mono_hdr_gs.capture.loading import Capture, load_capture
from mono_hdr_gs.capture.pixels import prepare_photo
from mono_hdr_gs.capture.survey import View
from mono_hdr_gs.evaluate import psnr
from mono_hdr_gs.raster.harmonics import CONSTANT_BAND
from mono_hdr_gs.training.ssim import ssim_map

_RATES = {"means": 1.6e-4, "scales": 5e-3, "quats": 1e-3, "opacities": 5e-2, "sh0": 2.5e-3, "shN": 2.5e-3 / 20}

Shot = tuple[Tensor, Tensor, Tensor]  # world to camera [1, 4, 4], intrinsics [1, 3, 3], photo [3, H, W]


def prepare(scene: Path, steps: int = 7000, device: str = "cuda") -> Callable[[], str]:
    """Loads everything onto the card, and returns the training loop."""
    capture = load_capture(scene, 8, print)
    survey = capture.survey
    training, tests = (
        [_shot(capture, v, device) for v in views] for views in (survey.training_views, survey.test_views)
    )
    extent = 1.1 * max(float(np.linalg.norm(survey.to_scene(view.position))) for view in survey.training_views)
    splats = _initial_splats(capture, training, device)
    optimisers: dict[str, torch.optim.Optimizer] = {
        name: torch.optim.Adam([splats[name]], rate, eps=1e-15) for name, rate in _RATES.items()
    }
    strategy = gsplat.DefaultStrategy()
    state = strategy.initialize_state(extent)

    def loop() -> str:
        for step, index in enumerate(np.random.default_rng(0).integers(len(training), size=steps)):
            optimisers["means"].param_groups[0]["lr"] = _RATES["means"] * extent * 0.01 ** (step / 30_000)
            image, details = _draw(splats, training[index], min(step // 1000, 3))
            strategy.step_pre_backward(splats, optimisers, state, step, details)
            photo = training[index][2]
            (0.8 * (image - photo).abs().mean() + 0.2 * (1 - ssim_map(image, photo).mean())).backward()
            for optimiser in optimisers.values():
                optimiser.step()
                optimiser.zero_grad()
            if step < steps - 1:
                strategy.step_post_backward(splats, optimisers, state, step, details, packed=False)
        with torch.no_grad():
            scores = [
                psnr(_draw(splats, shot, 3)[0].clamp(0, 1).cpu().numpy(), shot[2].cpu().numpy()) for shot in tests
            ]
        return f"{steps:,} steps, {len(splats['means']):,} Gaussians, {fmean(scores):.2f} dB"

    return loop


def _shot(capture: Capture, view: View, device: str) -> Shot:
    camera = capture.survey.pinhole(view)
    (planes,) = prepare_photo(
        capture.read(view).codes(view.mid_grey_cd_m2), view.camera, [(camera.width, camera.height)]
    )
    parts = camera.world_to_camera[None], camera.intrinsics[None], planes[:3] / 255
    pose, intrinsics, photo = (torch.tensor(part, dtype=torch.float32, device=device) for part in parts)
    return pose, intrinsics, photo


def _initial_splats(capture: Capture, shots: list[Shot], device: str) -> torch.nn.ParameterDict:
    means = torch.tensor(capture.points, dtype=torch.float32, device=device)
    count, colours = len(means), torch.full_like(means, 0.5)
    for view, seen, (_, _, photo) in zip(capture.survey.training_views, capture.sightings, shots, strict=True):
        pixels, inside = capture.survey.pinhole(view).project(capture.points[seen])
        x, y = torch.from_numpy(pixels[inside, :2].astype(np.int64)).T
        colours[seen[inside]] = photo[:, y, x].T
    nearest = torch.cat([torch.cdist(part, means).topk(4, largest=False).values[:, 1:] for part in means.split(1024)])
    values = {
        "means": means,
        "scales": nearest.square().mean(1, keepdim=True).clamp(min=1e-12).log().repeat(1, 3) / 2,
        "quats": torch.eye(1, 4).repeat(count, 1),
        "opacities": torch.full((count,), 0.1).logit(),
        "sh0": (colours[:, None] - 0.5) / CONSTANT_BAND,
        "shN": torch.zeros(count, 15, 3),
    }
    return torch.nn.ParameterDict({name: torch.nn.Parameter(value.to(device)) for name, value in values.items()})


def _draw(splats: torch.nn.ParameterDict, shot: Shot, sh_degree: int) -> tuple[Tensor, dict[str, Any]]:
    pose, intrinsics, photo = shot
    shape = splats["means"], splats["quats"], splats["scales"].exp(), splats["opacities"].sigmoid()
    colours = torch.cat([splats["sh0"], splats["shN"]], 1)
    images, _, details = gsplat.rasterization(
        *shape, colours, pose, intrinsics, photo.shape[2], photo.shape[1], sh_degree=sh_degree, packed=False
    )
    return images[0].permute(2, 0, 1), details
