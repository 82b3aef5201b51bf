"""A page as one picture, filled from the top down."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, PngImagePlugin

from panorama_hdr.lettering import FAINT_INK, INK, PAPER, Colour, text_width, wrapped, write_text

_MARGIN_PX, _GAP_PX = 32, 12
_HEADING_PX, _TEXT_PX = 22, 16
_RULE: Colour = (220, 222, 226)


class Sheet:
    def __init__(self, width_px: int) -> None:
        self.inner_px = width_px - 2 * _MARGIN_PX
        self._strips: list[Image.Image] = []

    def heading(self, text: str) -> None:
        self._strip(_GAP_PX if self._strips else 0)
        self.text(text, size_px=_HEADING_PX)

    def text(self, text: str, colour: Colour = INK, size_px: int = _TEXT_PX) -> None:
        for line in wrapped(text, size_px, self.inner_px):
            write_text(ImageDraw.Draw(self._strip(size_px * 3 // 2)), (0, 0.75 * size_px), line, size_px, colour=colour)

    def note(self, text: str) -> None:
        self.text(text, FAINT_INK, _TEXT_PX - 2)

    def picture(self, pixels: np.ndarray, description: str = "") -> None:
        """Add RGB uint8 `pixels` [H, W, 3], centred. Only a web page has a use for the description."""
        self._strip(len(pixels) + _GAP_PX).paste(Image.fromarray(pixels), ((self.inner_px - pixels.shape[1]) // 2, 4))

    def captioned(self, pictures: Sequence[tuple[np.ndarray, str]]) -> None:
        """Add pictures of one size side by side, each above its caption."""
        height, step = len(pictures[0][0]), self.inner_px / len(pictures)
        strip = self._strip(height + 2 * _TEXT_PX + 4)
        for index, (pixels, caption) in enumerate(pictures):
            middle = (index + 0.5) * step
            strip.paste(Image.fromarray(pixels), (round(middle - pixels.shape[1] / 2), 4))
            write_text(
                ImageDraw.Draw(strip), (middle, height + _TEXT_PX + 2), caption, _TEXT_PX - 2, "centre", FAINT_INK
            )

    def table(self, rows: Sequence[Sequence[str]]) -> None:
        """The first row is the header."""
        widths = np.array(
            [max(text_width(cell, _TEXT_PX) for cell in column) + 24 for column in zip(*rows, strict=True)]
        )
        lefts = (np.cumsum(widths) - widths) * self.inner_px / widths.sum()
        for index, row in enumerate(rows):
            canvas = ImageDraw.Draw(self._strip(30))
            canvas.line((0, 29, self.inner_px, 29), _RULE)
            for left, cell in zip(lefts.tolist(), row, strict=True):
                write_text(canvas, (left, 15), cell, _TEXT_PX, colour=INK if index else FAINT_INK)
        self._strip(_GAP_PX)

    def finished(self) -> Image.Image:
        height = sum(strip.height for strip in self._strips)
        page, top = Image.new("RGB", (self.inner_px + 2 * _MARGIN_PX, height + 2 * _MARGIN_PX), PAPER), _MARGIN_PX
        for strip in self._strips:
            page.paste(strip, (_MARGIN_PX, top))
            top += strip.height
        return page

    def _strip(self, height_px: int) -> Image.Image:
        self._strips.append(Image.new("RGB", (self.inner_px, height_px), PAPER))
        return self._strips[-1]


def save_png(picture: Image.Image, path: Path, writer: str) -> None:
    """Save it marked as the work of `writer`, which `check_replaceable` looks for."""
    text = PngImagePlugin.PngInfo()
    text.add_text("Software", writer)
    picture.save(path, "PNG", pnginfo=text, compress_level=2)
