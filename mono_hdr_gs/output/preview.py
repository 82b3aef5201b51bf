"""Laying out a run's preview sheet: rows of captioned pictures under a few lines of text."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mono_hdr_gs.output.letterbox import letterboxed
from panorama_hdr.sheet import Sheet

WIDTH_PX = 1440
_GAP_PX, _MAX_ROW_PX, _MAX_CAPTION = 12, 400, 28


@dataclass(frozen=True)
class Tile:
    picture: NDArray[np.uint8]  # [H, W, 3]
    caption: str


def draw_preview(lines: Sequence[str], rows: Sequence[Sequence[Tile]], legend: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """`legend` goes under the last picture."""
    sheet = Sheet(WIDTH_PX)
    for line in lines:
        sheet.text(line)
    for row in rows:
        width = sheet.inner_px // len(row) - _GAP_PX
        tallest = max(tile.picture.shape[0] / tile.picture.shape[1] for tile in row)
        height = max(1, min(_MAX_ROW_PX, round(width * tallest)))
        sheet.captioned([(letterboxed(tile.picture, width, height, 255), _cut(tile.caption)) for tile in row])
    sheet.picture(np.pad(legend, ((0, 0), (sheet.inner_px - legend.shape[1], 0), (0, 0)), constant_values=255))
    return np.asarray(sheet.finished())


def _cut(caption: str) -> str:
    """Names differ at their ends, so it is the start that goes."""
    return caption if len(caption) <= _MAX_CAPTION else f"...{caption[3 - _MAX_CAPTION :]}"
