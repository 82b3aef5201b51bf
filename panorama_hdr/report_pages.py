"""A lighting report as a self-contained web page, or as one picture. Both say the same things in the same order."""

import math
from collections.abc import Sequence
from pathlib import Path

from panorama_hdr.command_line import format_lux
from panorama_hdr.errors import InputError
from panorama_hdr.false_colour import format_level, legend
from panorama_hdr.files.atomic import atomic_path
from panorama_hdr.lux import EDITED, FULL_COVERAGE, LuxReading
from panorama_hdr.photometry.bright_sources import BrightSource
from panorama_hdr.report import WIDTH_PX, LightingReport, lighting_report
from panorama_hdr.sheet import Sheet, save_png
from panorama_hdr.web_page import WebPage

_WRITER = "panorama-hdr report"
_MOSTLY_SEEN = 0.95


def write_report(
    path: Path | str,
    out: Path | str,
    white_luminance_cd_m2: float | None = None,
    limits: tuple[float, float] | None = None,
) -> LightingReport:
    """Write the `lighting_report` of an HDR file to `out`, which ends in .html or .png, and return it."""
    suffix = Path(out).suffix.lower()
    if suffix not in (".html", ".htm", ".png"):
        raise InputError(f"{out}: a report's name must end in .html or .png")
    report = lighting_report(path, white_luminance_cd_m2, limits)
    page = Sheet(WIDTH_PX + 64) if suffix == ".png" else WebPage(WIDTH_PX, _WRITER)
    _lay_out(report, page)
    with atomic_path(out) as temporary:
        if isinstance(page, Sheet):
            save_png(page.finished(), temporary, _WRITER)
        else:
            temporary.write_text(page.finished(), "utf-8", "replace")
    return report


def _lay_out(report: LightingReport, page: Sheet | WebPage) -> None:
    unit = "cd/m²" if report.absolute else "relative units"
    page.heading(f"Lighting report: {report.name}")
    page.text(f"{report.size[0]} × {report.size[1]} {'fisheye' if report.is_fisheye else 'panorama'}.")
    if report.inferred:
        page.text("Where the photos clipped, the light was inferred, not measured. That includes most bright sources.")
    if report.clipped:
        page.text("Light sources clipped, so their luminance and every illuminance are lower bounds.")

    page.heading("Illuminance")
    if report.absolute:
        header = "Surface", "Illuminance", "90% interval", "Inferred", "Observed"
        page.table([header, *(_reading_row(name, reading) for name, reading in report.readings.items())])
        for note in _reading_notes(list(report.readings.values())):
            page.note(note)
    else:
        page.text(
            "The scale of this file is relative, so it gives no lux and no cd/m². If you know the luminance of a pixel "
            "of (1, 1, 1), pass it as --white-luminance."
        )

    page.heading("Luminance")
    page.picture(report.false_colour, "Luminance in false colour")
    page.picture(legend(report.scale, unit, WIDTH_PX), f"From {report.scale.low:g} to {report.scale.high:g} {unit}")
    if report.hatched:
        page.note("Hatched directions were never observed. Any light there is a guess.")

    page.heading("Brightest sources")
    if report.sources:
        surface = "axial" if report.is_fisheye else "horizontal"
        columns = "No.", "From the centre", "Size", f"Mean, {unit}", "Share of all light", f"Share of {surface} light"
        page.table([columns, *(_source_row(report, *numbered) for numbered in enumerate(report.sources, 1))])
    else:
        page.text("No source stands out from its surroundings.")

    page.heading("Exposures")
    pictures = [
        (each.pixels, f"{f'{each.stops:+d}' if each.stops else 0} EV: white at {format_level(each.white)} {unit}")
        for each in report.exposures
    ]
    for row in [pictures] if report.is_fisheye else [pictures[:2], pictures[2:]]:
        page.captioned(row)


def _reading_row(name: str, reading: LuxReading) -> Sequence[str]:
    has_interval = reading.lux_low is not None or reading.lux_high is not None
    lux = f"{format_lux(reading.lux)} lx"
    if reading.lower_bound:
        lux = f"at least {lux}"
    elif not has_interval and (reading.coverage is None or reading.coverage < _MOSTLY_SEEN):
        lux += ", incomplete"
    interval = f"{format_lux(reading.lux_low)} to {format_lux(reading.lux_high)} lx" if has_interval else "not stated"
    inferred = "not stated" if reading.inferred_share is None else f"{reading.inferred_share:.0%}"
    return name, lux, interval, inferred, "partly" if reading.coverage is None else f"{reading.coverage:.0%}"


def _reading_notes(readings: list[LuxReading]) -> list[str]:
    notes = [f"Calibration: {readings[0].calibration[:80]}."]
    if any(reading.lux_low is None and reading.lux_high is None for reading in readings):
        notes.append("Where the file states no interval, a figure is only as good as its pixels and its scale.")
    if any(reading.coverage is None or reading.coverage < FULL_COVERAGE for reading in readings):
        notes.append(
            "Observed is the share of the cosine-weighted hemisphere that was seen. The rest is missing or guessed."
        )
    return notes + [note for note in readings[0].notes if note.startswith(EDITED)]


def _source_row(report: LightingReport, number: int, source: BrightSource) -> Sequence[str]:
    x, y, z = source.direction
    across, rise = round(math.degrees(math.atan2(x, -z))), round(math.degrees(math.atan2(y, math.hypot(x, z))))
    direction = f"{abs(across)}° {'left' if across < 0 else 'right'}, {abs(rise)}° {'down' if rise < 0 else 'up'}"
    luminance = format_level(source.luminance)
    if source.coverage < 0.5:
        luminance += ", guessed"
    elif report.clipped or report.inferred:
        luminance = f"{'at least' if report.clipped else 'about'} {luminance}"
    size = f"{source.solid_angle_sr:.2g} sr"
    return str(number), direction, size, luminance, f"{source.share:.1%}", f"{source.lux_share:.1%}"
