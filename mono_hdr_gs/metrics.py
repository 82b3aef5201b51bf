"""How alike two pictures are. Each is [H, W, 3] in 0..1."""

import contextlib
import math
import pickletools
import sys
import warnings
from importlib.resources import files
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray

from mono_hdr_gs.scene.paper_converters import mu_law
from mono_hdr_gs.training.ssim import RADIUS, ssim_map
from panorama_hdr.errors import InputError

LpipsNetwork = Literal["alex", "vgg"]

_MAX_PSNR = 100.0  # for identical pictures, since JSON has no infinity
_VGG_WEIGHTS = "timm/vgg16.tv_in1k", "model.safetensors"  # torchvision's, on Hugging Face


def psnr(result: NDArray, truth: NDArray) -> float:
    """
    >>> round(psnr(np.zeros(4), np.full(4, 0.1)), 6)
    20.0
    """
    return -10 * math.log10(max(np.square(result - truth).mean(dtype=np.float64), 10 ** (-_MAX_PSNR / 10)))


def ssim(result: NDArray, truth: NDArray) -> float:
    """Over the pixels whose whole window lies in the picture."""
    return float(ssim_map(_planes(result), _planes(truth))[:, RADIUS:-RADIUS, RADIUS:-RADIUS].mean())


def compressed(radiance: NDArray[np.float32], peak: float) -> NDArray[np.float32]:
    """The μ-law picture in which `peak` and anything brighter is 1."""
    return mu_law(torch.from_numpy(radiance).clamp(0, peak), torch.tensor(peak)).numpy()


class Lpips:
    """Zhang, Isola, Efros, Shechtman and Wang's learned distance (2018), version 0.1. Its weights are downloaded."""

    def __init__(self, network: LpipsNetwork, device: torch.device) -> None:
        try:
            import lpips
            from huggingface_hub import hf_hub_download
        except (ImportError, RuntimeError) as error:  # torchvision raises the second beside the wrong torch
            raise InputError(f"LPIPS is missing ({error}); in the clone, run: pip install -e '.[lpips]'") from error
        from safetensors.torch import load_file

        try:
            with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(sys.stderr):
                self._metric = lpips.LPIPS(pretrained=False, net=network, pnet_rand=network == "vgg", verbose=False)
            if network == "vgg":
                weights = load_file(hf_hub_download(*_VGG_WEIGHTS))
                names = {name: f"features.{name.partition('.')[2]}" for name in self._metric.net.state_dict()}
                self._metric.net.load_state_dict({name: weights[stored] for name, stored in names.items()})
        except OSError as error:
            raise InputError(f"the weights for --lpips {network} could not be downloaded: {error}") from error
        for layer, values in zip(self._metric.lins, lpips_channel_weights(network), strict=True):
            layer.model[-1].weight.data = torch.tensor(values).view(1, -1, 1, 1)
        self._metric, self._device = self._metric.to(device), device

    @torch.no_grad()
    def __call__(self, result: NDArray, truth: NDArray) -> float:
        return float(self._metric(*(_planes(x)[None].to(self._device) for x in (result, truth)), normalize=True))


def lpips_channel_weights(network: LpipsNetwork) -> list[NDArray[np.float32]]:
    """Each layer's, from the lpips package's file: five pickles, which are only scanned, then the raw floats."""
    with (files("lpips") / f"weights/v0.1/{network}.pth").open("rb") as file:
        *_, by_layer, as_stored = (
            [word for _, word, _ in pickletools.genops(file) if isinstance(word, str) and word.isdigit()]
            for _ in range(5)
        )
        stored = {key: np.frombuffer(file.read(4 * int.from_bytes(file.read(8), "little")), "<f4") for key in as_stored}
    return [stored[key] for key in by_layer]


def _planes(picture: NDArray) -> torch.Tensor:
    return torch.from_numpy(picture).float().permute(2, 0, 1)
