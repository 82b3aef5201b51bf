"""The VGG-16 perceptual loss, from weights in torchvision's layout."""

from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn
from torch.nn import functional

from panorama_hdr.errors import InputError

_BLOCKS = ((0, 2), (5, 7), (10, 12, 14))  # the convolutions before each of the first three poolings


class Perceptual(nn.Module):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self.blocks = nn.ModuleList()
        try:
            with safe_open(path, "pt") as file:
                for indices in _BLOCKS:
                    layers: list[nn.Module] = []
                    for index in indices:
                        tensors = {name: file.get_tensor(f"features.{index}.{name}") for name in ("weight", "bias")}
                        layers += [nn.Conv2d(tensors["weight"].shape[1], len(tensors["bias"]), 3, padding=1), nn.ReLU()]
                        layers[-2].load_state_dict(tensors)
                    self.blocks.append(nn.Sequential(*layers))
        except (SafetensorError, OSError, RuntimeError, IndexError) as error:
            raise InputError(f"{path}: not VGG-16 weights in safetensors format ({error})") from error
        self.requires_grad_(False)

    def forward(self, radiance: Tensor, truth: Tensor) -> Tensor:
        """The mean squared difference of features, after mapping both [B, 3, H, W] by the μ-law of the truth's peak."""
        peak = truth.amax(dim=(1, 2, 3), keepdim=True).clamp(min=1)
        mean, deviation = (truth.new_tensor(v).view(3, 1, 1) for v in ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)))
        ours, true = ((torch.log1p(5000 * light / peak) / 8.517 - mean) / deviation for light in (radiance, truth))
        loss = radiance.new_zeros(())
        for block in self.blocks:
            ours, true = (functional.max_pool2d(block(features), 2) for features in (ours, true))
            loss = loss + functional.mse_loss(ours, true)
        return loss
