"""Text on pictures, in Pillow's built-in font, so that no font has to be installed."""

import re
import unicodedata
from functools import cache
from typing import Literal

from PIL import ImageDraw, ImageFont

Colour = tuple[int, int, int]

INK: Colour = (28, 30, 34)
FAINT_INK: Colour = (96, 100, 108)
PAPER: Colour = (255, 255, 255)

_SUPERSCRIPT = 0.65  # of the size of the text
_STAND_INS = str.maketrans({"−": "-", "–": "-", "×": "x", "≥": ">="})


def write_text(
    canvas: ImageDraw.ImageDraw,
    at: tuple[float, float],
    text: str,
    size_px: int,
    align: Literal["left", "centre", "right"] = "left",
    colour: Colour = INK,
) -> None:
    """Write one line, whose middle is at the height of `at`."""
    x, y = at
    x -= text_width(text, size_px) * {"left": 0, "centre": 0.5, "right": 1}[align]
    for piece, font, raised in _pieces(text, size_px):
        canvas.text((x, y - raised), piece, colour, font, anchor="lm")
        x += font.getlength(piece)


def text_width(text: str, size_px: int) -> float:
    return sum(font.getlength(piece) for piece, font, _ in _pieces(text, size_px))


def wrapped(text: str, size_px: int, width_px: float) -> list[str]:
    """`text` broken at spaces into lines that fit."""
    lines: list[str] = []
    for word in text.split():
        if lines and text_width(f"{lines[-1]} {word}", size_px) <= width_px:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return lines


def _pieces(text: str, size_px: int) -> list[tuple[str, ImageFont.FreeTypeFont | ImageFont.ImageFont, float]]:
    """Runs of text, their font and how far each is raised. The font has no ², so that is a small 2."""
    return [
        ("2", _font(round(_SUPERSCRIPT * size_px)), size_px / 4) if run == "²" else (_drawable(run), _font(size_px), 0)
        for run in re.split("(²)", text)
        if run
    ]


def _drawable(text: str) -> str:
    """`text` in the font's few characters: accents are dropped, and what is still missing becomes a question mark."""
    letters = (c for c in unicodedata.normalize("NFKD", text.translate(_STAND_INS)) if not unicodedata.combining(c))
    return re.sub(r"[^ -~°±]", "?", "".join(letters))


@cache
def _font(size_px: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size_px)
