"""What a lighting report says about an HDR file: its figures and pictures, before they are laid out."""

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw

from panorama_hdr.camera.response import linear_to_srgb
from panorama_hdr.facings import FACINGS, ZENITH, stated_direction
from panorama_hdr.false_colour import LuminanceScale, false_colour
from panorama_hdr.files.hdr import HdrImage, read_hdr
from panorama_hdr.lettering import INK, PAPER, write_text
from panorama_hdr.lux import LuxReading, check_spherical, default_facing, grid_of, image_lux, is_inferred
from panorama_hdr.photometry.bright_sources import BrightSource, find_bright_sources
from panorama_hdr.photometry.luminance import EFFICACY, luminance_cd_m2
from panorama_hdr.photometry.reprojection import Grid, shrink

WIDTH_PX = 1024  # of the false colour, and of two exposures side by side

_WORK_PX = 2048  # larger pictures are averaged down to this, which keeps their light
_TALLEST_PX = 720
_MAX_SOURCES = 8
_LEVEL_SINE = 0.02
_SRGB_CODES = np.rint(255 * linear_to_srgb(np.linspace(0, 1, 2**12))).astype(np.uint8)


@dataclass(frozen=True)
class Exposure:
    stops: int  # from the exposure that puts the typical luminance at mid grey
    white: float  # the luminance that just clips
    pixels: np.ndarray  # RGB uint8


@dataclass(frozen=True)
class LightingReport:
    """
    Attributes:
        name: The file's name.
        size: Its width and height in pixels.
        is_fisheye: Otherwise it is a panorama.
        absolute: Whether luminances are in cd/m². Otherwise they are pixel values, and there are no readings.
        inferred: Whether the file says that the light of clipped sources was worked out, not recorded.
        clipped: Whether it says that light is missing from clipped sources.
        readings: The illuminance on each named surface. The first is the one that `sources` give their share of.
        sources: The brightest, by their share of all the light.
        exposures: The picture, from bright to dark.
        scale: That of the false colour.
        false_colour: RGB uint8, with the sources numbered and what was never observed hatched.
        hatched: Whether any of it is.
    """

    name: str
    size: tuple[int, int]
    is_fisheye: bool
    absolute: bool
    inferred: bool
    clipped: bool
    readings: dict[str, LuxReading]
    sources: tuple[BrightSource, ...]
    exposures: tuple[Exposure, ...]
    scale: LuminanceScale
    false_colour: np.ndarray
    hatched: bool


def lighting_report(
    path: Path | str, white_luminance_cd_m2: float | None = None, limits: tuple[float, float] | None = None
) -> LightingReport:
    """Measure an .exr or .hdr panorama or fisheye. `write_report` lays the result out.

    Args:
        path: The file.
        white_luminance_cd_m2: Luminance of a pixel of (1, 1, 1), as `measure_lux` takes it.
        limits: The ends of the false-colour scale. By default, round numbers that suit the picture.
    """
    scale = LuminanceScale(*limits) if limits else None
    original = read_hdr(path, white_luminance_cd_m2)
    check_spherical(path, original)
    image = _shrunk(original, _WORK_PX / max(original.radiance.shape))
    own_scale, surfaces = white_luminance_cd_m2 is None, _surfaces(image) if image.absolute else {}
    readings = {name: image_lux(path, image, normal, own_scale) for name, normal in surfaces.items()}
    grid, normal = grid_of(image), np.array(FACINGS[default_facing(image)])
    sources = find_bright_sources(_luminance(image), image.coverage, grid, normal, _MAX_SOURCES)

    shown = _resized(image, min(WIDTH_PX / grid.width, _TALLEST_PX / grid.height))
    luminance, inside = _luminance(shown), grid_of(shown).shows(*grid_of(shown).pixels())
    scale = scale or LuminanceScale.around(luminance[inside])
    unseen = inside & (shown.coverage < 0.5) if shown.coverage is not None else np.zeros_like(inside)
    return LightingReport(
        name=Path(path).name,
        size=(grid_of(original).width, grid_of(original).height),
        is_fisheye=grid.fisheye is not None,
        absolute=image.absolute,
        inferred=is_inferred(image),
        clipped=image.attributes.get("luxBound") == "lower",
        readings=readings,
        sources=tuple(sources),
        exposures=_exposures(_shrunk(shown, 1 / 3 if grid.fisheye else 0.49), luminance[inside]),
        scale=scale,
        false_colour=_marked(false_colour(luminance, scale), grid_of(shown), inside, unseen, sources),
        hatched=bool(unseen.any()),
    )


def _surfaces(image: HdrImage) -> dict[str, np.ndarray]:
    if image.projection != "fisheye":
        names = (
            "Horizontal, facing up",
            *(f"Vertical, facing {side}" for side in ("the centre", "right", "behind", "left")),
        )
        return dict(zip(names, map(np.array, FACINGS.values()), strict=True))
    axis, zenith = np.array(FACINGS["Front"]), stated_direction(image.attributes, ZENITH)
    if zenith is None:
        return {"Along the lens axis (vertical, if the lens was level)": axis}
    rise = float(axis @ zenith)
    if np.sqrt(max(0, 1 - rise**2)) < _LEVEL_SINE:
        return {f"Horizontal, along the lens axis, facing {'up' if rise > 0 else 'down'}": axis}
    tilt = "Vertical" if abs(rise) < _LEVEL_SINE else f"Tilted {np.degrees(np.arcsin(rise)):+.0f}°"
    return {f"{tilt}, along the lens axis": axis, "Horizontal, facing up": zenith}


def _luminance(image: HdrImage) -> np.ndarray:
    luminance = np.maximum(luminance_cd_m2(image.radiance), 0) / (1 if image.absolute else EFFICACY)
    return np.minimum(luminance, 1e30).astype(np.float32)


def _shrunk(image: HdrImage, factor: float) -> HdrImage:
    return _resized(image, factor) if factor < 1 else image


def _resized(image: HdrImage, factor: float) -> HdrImage:
    grid = grid_of(image)
    height, width = (max(1, round(side * factor)) for side in (grid.height, grid.width))

    def resize(picture: np.ndarray) -> np.ndarray:
        if factor > 1:
            return cv2.resize(picture, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
        return shrink(picture, grid, height, width)

    coverage = None if image.coverage is None else resize(image.coverage)
    return replace(image, radiance=resize(image.radiance), coverage=coverage, alpha=None)


def _exposures(image: HdrImage, luminances: np.ndarray) -> tuple[Exposure, ...]:
    """Four, evenly spaced from one that opens the shadows to one that nearly holds the brightest light."""
    lit = luminances[luminances > 1e-30]
    white, peak = (float(np.median(lit)) / 0.18, float(lit.max())) if lit.size else (1.0, 1.0)
    step = int(np.clip(np.log2(peak / white) // 2, 2, 6))
    exposures = []
    for stops in (2, 0, -step, -2 * step):
        gain = (EFFICACY if image.absolute else 1) / white * 2.0**stops
        levels = np.clip(image.radiance.astype(np.float64) * gain, 0, 1) * (len(_SRGB_CODES) - 1) + 0.5
        exposures.append(Exposure(stops, white / 2.0**stops, _SRGB_CODES[levels.astype(np.intp)]))
    return tuple(exposures)


def _marked(
    colours: np.ndarray, grid: Grid, inside: np.ndarray, unseen: np.ndarray, sources: list[BrightSource]
) -> np.ndarray:
    colours[~inside | (unseen & (np.add(*grid.pixels()) % 8 < 2))] = PAPER
    picture = Image.fromarray(colours)
    canvas = ImageDraw.Draw(picture)
    for number, source in reversed(list(enumerate(sources, 1))):
        x, y = (float(place[0]) for place in grid.positions(np.array(source.direction)[:, None]))
        # The label stands aside, on the side of the middle, so that it hides no small source.
        left, top = x + (20 if x < grid.width / 2 else -20), y + (20 if y < grid.height / 2 else -20)
        canvas.line((x, y, left, top), PAPER, 2)
        canvas.ellipse((left - 10, top - 10, left + 10, top + 10), PAPER, INK)
        write_text(canvas, (left + 0.5, top), str(number), 14, "centre")
    return np.array(picture)
