"""The panel's HTML. viser inserts it as it is, so all that comes from a file or a path is escaped here."""

import html
import shlex
from pathlib import Path

from mono_hdr_gs.lighting.illuminance import SceneLux
from mono_hdr_gs.viewer.picking import Pick
from mono_hdr_gs.viewer.pictures import CLIPPED_RGB, EMPTY_RGB, INFERRED_RGB, NOTABLE_SHARE
from mono_hdr_gs.viewer.subjects import Subject
from panorama_hdr.false_colour import format_level

_BLOCK = "margin:0 0.9em 0.6em;font-size:0.8em;line-height:1.4;overflow-wrap:anywhere"
_CODE = "display:block;margin-top:0.2em;padding:0.3em 0.5em;border-radius:4px;background:#8882;user-select:all"


def printable(text: object) -> str:
    """A file's name need not be Unicode, but all that is sent to the page must be."""
    return str(text).encode("utf-8", "replace").decode()


def note(text: str) -> str:
    return f'<div style="{_BLOCK};opacity:0.75">{_escaped(text)}</div>' if text else ""


def figure(value: str, beside: str = "") -> str:
    return f'<div style="{_BLOCK}"><b style="font-size:1.7em">{_escaped(value)}</b> {_escaped(beside)}</div>'


def pasteable(label: str, text: str) -> str:
    """One click selects all of `text`."""
    return f'<div style="{_BLOCK}">{_escaped(label)}<code style="{_CODE}">{_escaped(text)}</code></div>'


def command(*words: str | Path) -> str:
    paths = (word.absolute() if isinstance(word, Path) else word for word in words)
    return shlex.join(["mono-hdr-gs", *map(str, paths)])


def inferred_key() -> str:
    rows = {
        (150, 150, 150): "Recorded by the photos",
        INFERRED_RGB: "Inferred: stronger with its share of the light",
        CLIPPED_RGB: "Clipped, with nothing inferred",
        EMPTY_RGB: "Nothing there",
    }
    swatch = "display:inline-block;width:1em;height:1em;margin-right:0.5em;vertical-align:-0.15em;border-radius:2px"
    lines = (f'<span style="{swatch};background:rgb{rgb}"></span>{meaning}' for rgb, meaning in rows.items())
    return f'<div style="{_BLOCK}">{"<br>".join(lines)}</div>'


def luminance(subject: Subject, picked: Pick) -> str:
    value = f"{'at least ' * picked.lower_bound}{format_level(picked.luminance)}"
    if picked.lower_bound:
        origin = "This is at the clip level, so the true luminance may be many times higher."
    elif picked.inferred_share is None:
        origin = "" if subject.folder else "A PLY does not record which light was inferred."
    elif picked.inferred_share >= NOTABLE_SHARE:
        origin = f"{picked.inferred_share:.0%} of this is inferred: the source clipped in the photos."
    else:
        origin = "None of this is inferred."
    head = figure(f"{value} cd/m²") if subject.absolute else figure(value, "relative: there is no absolute scale")
    return head + note(origin) + _step(subject)


def lux(subject: Subject, reading: SceneLux) -> str:
    words = reading.in_words()
    head = figure(*words[:2]) + "".join(map(note, words[2:]))
    return head + note(" ".join(reading.notes)) + _step(subject)


def distance(subject: Subject, units: float, known_m: float) -> str:
    if subject.metres_per_unit:
        text = figure(f"{units * subject.metres_per_unit:.4g} m", f"{units:.5g} units")
    else:
        text = figure(f"{units:.5g} units", "of the model's frame")
    if subject.folder and known_m > 0 and units > 0:
        words = command("calibrate", subject.folder, "--metres-per-unit", f"{known_m / units:.6g}")
        text += pasteable("Set the run's metres with", words)
    return text


def _step(subject: Subject) -> str:
    return "" if subject.unfinished_at is None else note(f"Read at step {subject.unfinished_at:,} of training.")


def _escaped(text: str) -> str:
    return html.escape(printable(text))
