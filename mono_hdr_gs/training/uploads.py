"""Pictures as tensors on the device that trains."""

from collections.abc import Callable

import torch
from numpy.typing import NDArray
from torch import Tensor

_SHARE_OF_CARD = 0.1


class Uploads:
    """Keeps the pictures of the level in use on the card, as far as they fit in a tenth of it."""

    def __init__(self, read: Callable[[int, int], NDArray], device: torch.device) -> None:
        self._read, self._device, self._level = read, device, 0
        card_bytes = torch.cuda.get_device_properties(device).total_memory if device.type == "cuda" else 0
        self._budget = self._room = _SHARE_OF_CARD * card_bytes
        self._kept: dict[int, Tensor] = {}

    def __call__(self, view: int, level: int) -> Tensor:
        if level != self._level:
            self._kept, self._level, self._room = {}, level, self._budget
        if (picture := self._kept.get(view)) is None:
            picture = torch.from_numpy(self._read(view, level)).to(self._device)
            if picture.nbytes <= self._room:
                self._kept[view], self._room = picture, self._room - picture.nbytes
        return picture
