"""Laying out a preview sheet: rows of captioned pictures under a few lines of text."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from panorama_hdr.lettering import FAINT_INK, PAPER, text_width, wrapped, write_text

WIDTH_PX = 1400
_GAP_PX, _LINE_PX, _TEXT_PX, _CAPTION_PX = 12, 24, 17, 14
_MAX_ROW_PX = 420


@dataclass(frozen=True)
class Tile:
    picture: NDArray[np.uint8]  # [H, W, 3]
    caption: str


def draw_sheet(lines: Sequence[str], rows: Sequence[Sequence[Tile]], legend: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """The pictures of a row get one height, at which they fill the width. `legend` goes under the last of them."""
    lines = [part for line in lines for part in wrapped(line, _TEXT_PX, WIDTH_PX - 2 * _GAP_PX)]
    heights = [_row_height(row) for row in rows]
    top = 2 * _GAP_PX + len(lines) * _LINE_PX
    sheet = Image.new("RGB", (WIDTH_PX, top + sum(heights) + len(rows) * (_LINE_PX + _GAP_PX) + len(legend)), PAPER)
    canvas = ImageDraw.Draw(sheet)
    for number, line in enumerate(lines):
        write_text(canvas, (_GAP_PX, _GAP_PX + (number + 0.5) * _LINE_PX), line, _TEXT_PX)
    for row, height in zip(rows, heights, strict=True):
        left = _GAP_PX
        for tile in row:
            width = max(1, round(height * _aspect(tile)))
            write_text(canvas, (left, top + _LINE_PX / 2), _cut(tile.caption, width), _CAPTION_PX, colour=FAINT_INK)
            filtering = cv2.INTER_AREA if height < len(tile.picture) else cv2.INTER_LINEAR
            picture = cv2.resize(tile.picture, (width, height), interpolation=filtering)
            sheet.paste(Image.fromarray(picture), (left, top + _LINE_PX))
            left += width + _GAP_PX
        top += height + _LINE_PX + _GAP_PX
    sheet.paste(Image.fromarray(legend), (WIDTH_PX - _GAP_PX - legend.shape[1], top - _GAP_PX))
    return np.asarray(sheet)


def _aspect(tile: Tile) -> float:
    return tile.picture.shape[1] / tile.picture.shape[0]


def _row_height(row: Sequence[Tile]) -> int:
    return max(1, min(_MAX_ROW_PX, int((WIDTH_PX - (len(row) + 1) * _GAP_PX) / sum(map(_aspect, row)))))


def _cut(caption: str, width_px: int) -> str:
    """Without as much of its start as does not fit, since names differ at their ends."""
    kept = caption[-100:]
    while len(kept) > 1 and text_width(kept if kept == caption else f"...{kept}", _CAPTION_PX) > width_px:
        kept = kept[1:]
    return caption if kept == caption else f"...{kept}"
