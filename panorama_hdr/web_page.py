"""A page as one HTML file that loads nothing, with the same calls as `Sheet`. All text is escaped."""

from base64 import b64encode
from collections.abc import Sequence
from html import escape
from io import BytesIO

import numpy as np
from PIL import Image

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { margin: 2rem auto; padding: 0 1rem; font: 16px/1.5 system-ui, sans-serif; color: #1c1e22; background: #fff }
h1 { font-size: 1.6rem; overflow-wrap: anywhere } h2 { font-size: 1.25rem; margin: 2rem 0 .5rem } p { margin: .3rem 0 }
img { display: block; max-width: 100%; margin: .4rem auto } small, th, figcaption { color: #60646c; font-weight: 400 }
table { width: 100%; border-collapse: collapse; margin-bottom: .6rem; font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: .3rem .6rem .3rem 0; border-bottom: 1px solid #dcdee2 }
.row { display: flex; gap: 1% } figure { flex: 1; margin: 0 0 .6rem; text-align: center; font-size: .9rem }
figure, table { break-inside: avoid } h2 { break-after: avoid }
"""


class WebPage:
    def __init__(self, width_px: int, writer: str) -> None:
        self._head = [
            '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">',
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
            f'<meta name="generator" content="{escape(writer)}">',
            f"<style>{_STYLE}body {{ max-width: {width_px}px }}</style>",
        ]
        self._body: list[str] = []

    def heading(self, text: str) -> None:
        """The first is the page's title too."""
        if not self._body:
            self._head.append(_element("title", text))
        self._body.append(_element("h2" if self._body else "h1", text))

    def text(self, text: str) -> None:
        self._body.append(_element("p", text))

    def note(self, text: str) -> None:
        self._body.append(f"<p>{_element('small', text)}</p>")

    def picture(self, pixels: np.ndarray, description: str) -> None:
        """Lossless, so that its colours can be read against a legend."""
        self._body.append(_image(pixels, description, "png"))

    def captioned(self, pictures: Sequence[tuple[np.ndarray, str]]) -> None:
        figures = (
            f"<figure>{_image(pixels, text, 'jpeg')}{_element('figcaption', text)}</figure>"
            for pixels, text in pictures
        )
        self._body.append(f'<div class="row">{"".join(figures)}</div>')

    def table(self, rows: Sequence[Sequence[str]]) -> None:
        """The first row is the header."""
        lines = ("".join(_element("td" if index else "th", cell) for cell in row) for index, row in enumerate(rows))
        self._body += ["<table>", *(f"<tr>{line}</tr>" for line in lines), "</table>"]

    def finished(self) -> str:
        return "\n".join(
            ['<!doctype html><html lang="en"><head>', *self._head, "</head><body>", *self._body, "</body></html>\n"]
        )


def _element(tag: str, text: str) -> str:
    return f"<{tag}>{escape(text)}</{tag}>"


def _image(pixels: np.ndarray, description: str, kind: str) -> str:
    stream = BytesIO()
    Image.fromarray(pixels).save(stream, kind, quality=90, compress_level=2)
    return f'<img alt="{escape(description)}" src="data:image/{kind};base64,{b64encode(stream.getvalue()).decode()}">'
