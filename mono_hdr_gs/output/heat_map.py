"""A lux grid as a plan, seen from the side that the plane faces."""

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from mono_hdr_gs.lighting.grid import STATUS_MEANINGS, LuxGrid, Status
from panorama_hdr.command_line import format_lux
from panorama_hdr.false_colour import FINE_STEPS, LuminanceScale, false_colour, legend, round_numbers
from panorama_hdr.lettering import FAINT_INK, INK, PAPER, Colour, text_width, write_text
from panorama_hdr.sheet import Sheet

_WIDTH_PX, _PLAN_PX, _BORDER_PX = 1100, 900, 70
_LEFT_OUT: dict[Status, Colour] = {"blocked": (130, 130, 130), "outside": (240, 240, 240), "unseen": (198, 198, 198)}
_VALUE_PX, _KEY_PX = 12, 14
_AXIS_PX = 30


def describe_grid(grid: LuxGrid) -> list[str]:
    """The statistics, and where the plane lies."""
    plane, scale, unit = grid.plane, grid.metres_per_unit or 1, grid.length_unit
    mean = f"Mean at least {format_lux(grid.mean_low)} lx"
    if not grid.lower_bound:
        mean = (
            f"Mean {format_lux(grid.mean)} lx, 90% interval {format_lux(grid.mean_low)} to {format_lux(grid.mean_high)}"
        )
    spread = f"Minimum {format_lux(grid.minimum)} lx, maximum {format_lux(grid.maximum)} lx"
    spread += "" if grid.uniformity is None else f", uniformity (minimum/mean) {grid.uniformity:.2f}"
    place = (
        f"{plane.columns} x {plane.rows} points over {plane.sides[0] * scale:.3g} x {plane.sides[1] * scale:.3g} {unit}"
    )
    place += "" if plane.height is None else f", {plane.height * scale:.3g} {unit} above the floor"
    return [f"{mean} (calibration: {grid.calibration})", spread + grid.lower_bound * ", as lower bounds", place]


def draw_heat_map(grid: LuxGrid) -> Image.Image:
    sheet, scale = Sheet(_WIDTH_PX), _scale_of(grid)
    headline, *details = describe_grid(grid)
    sheet.heading(headline)
    for line in details:
        sheet.text(line)
    sheet.picture(_plan(grid, scale, sheet.inner_px))
    sheet.picture(legend(scale, "lx", sheet.inner_px))
    sheet.picture(_key(grid, sheet.inner_px))
    for note in grid.notes:
        sheet.note(note)
    return sheet.finished()


def _scale_of(grid: LuxGrid) -> LuminanceScale:
    """Round limits close about the points, but at least a factor of two apart, so that even light looks even."""
    high = max(grid.maximum, 1e-6)
    low = min(max(grid.minimum, high / 1000), high / 2)
    return LuminanceScale(round_numbers(low / 2, low, FINE_STEPS)[-1], round_numbers(high, 2 * high, FINE_STEPS)[0])


def _plan(grid: LuxGrid, scale: LuminanceScale, width_px: int) -> NDArray[np.uint8]:
    plane = grid.plane
    px_per_unit = float(np.min((np.array([width_px, _PLAN_PX]) - 2 * _BORDER_PX) / plane.sides))
    across, down = np.maximum(1, plane.sides * px_per_unit).round().astype(int).tolist()
    left, height_px = (width_px - across) // 2, down + 2 * _BORDER_PX

    def pixels(points: NDArray[np.float64]) -> NDArray[np.float64]:
        return plane.coordinates(points)[:, :2] * [px_per_unit, -px_per_unit] + [left, _BORDER_PX + down]

    colours = false_colour(grid.lux, scale).reshape(-1, 3)
    for colour, point in zip(colours, grid.points, strict=True):
        colour[:] = _LEFT_OUT.get(point.status, colour)
    picture = Image.fromarray(_walls(pixels(grid.outline), width_px, height_px)).convert("RGB")
    cells = Image.fromarray(colours.reshape(plane.rows, -1, 3)[::-1]).resize((across, down), Image.Resampling.NEAREST)
    picture.paste(cells, (left, _BORDER_PX))
    canvas = ImageDraw.Draw(picture)
    for x, y in pixels(grid.cameras).tolist():
        _camera_mark(canvas, x, y)
    if across / plane.columns > text_width(format_lux(grid.maximum), _VALUE_PX) + 4 and down / plane.rows > _VALUE_PX:
        for point, at, colour in zip(grid.points, pixels(plane.positions).tolist(), colours, strict=True):
            if point.lux is not None:
                ink = INK if colour @ [0.3, 0.6, 0.1] > 120 else PAPER
                write_text(canvas, at, format_lux(point.lux), _VALUE_PX, "centre", ink)
    _scale_bar(canvas, grid, px_per_unit, height_px - 14)
    _compass(canvas, plane.axes, width_px - 2 * _AXIS_PX, height_px - 2 * _AXIS_PX)
    return np.array(picture)


def _walls(pixels: NDArray[np.float64], width_px: int, height_px: int) -> NDArray[np.uint8]:
    """Grey where the surfaces' `pixels` [N, 2] crowd."""
    counts = np.histogram2d(pixels[:, 1], pixels[:, 0], (height_px, width_px), ((0, height_px), (0, width_px)))[0]
    density = cv2.GaussianBlur(counts, (0, 0), 3)
    full = np.quantile(density[counts > 0], 0.8) if counts.any() else 1
    return (255 - 130 * np.minimum(density / full, 1)).astype(np.uint8)


def _camera_mark(canvas: ImageDraw.ImageDraw, x: float, y: float) -> None:
    canvas.ellipse((x - 3, y - 3, x + 3, y + 3), PAPER, INK)


def _scale_bar(canvas: ImageDraw.ImageDraw, grid: LuxGrid, px_per_unit: float, y: int) -> None:
    px_per_length = px_per_unit / (grid.metres_per_unit or 1)
    length = round_numbers(15 / px_per_length, 150 / px_per_length)[-1]
    end = 1 + length * px_per_length
    canvas.line([(1, y - 6), (1, y), (end, y), (end, y - 6)], INK, 2)
    write_text(canvas, (end + 8, y - 3), f"{length:g} {grid.length_unit}", _KEY_PX)


def _compass(canvas: ImageDraw.ImageDraw, axes: NDArray[np.float64], x: float, y: float) -> None:
    """The model's axes, as far as they lie in the plane."""
    for name, (right, top) in zip("xyz", axes[:2].T.tolist(), strict=True):
        if (length := float(np.hypot(right, top))) > 0.3:
            canvas.line((x, y, x + _AXIS_PX * right, y - _AXIS_PX * top), INK, 2)
            reach = _AXIS_PX + 12 / length
            write_text(canvas, (x + reach * right, y - reach * top), f"+{name}", _KEY_PX, "centre")


def _key(grid: LuxGrid, width_px: int) -> NDArray[np.uint8]:
    picture = Image.new("RGB", (width_px, 24), PAPER)
    canvas, x = ImageDraw.Draw(picture), 110.0
    _camera_mark(canvas, 8, 12)
    write_text(canvas, (20, 12), "camera", _KEY_PX)
    for status, meaning in STATUS_MEANINGS.items():
        if any(point.status == status for point in grid.points):
            canvas.rectangle((x, 4, x + 16, 20), _LEFT_OUT[status], FAINT_INK)
            write_text(canvas, (x + 24, 12), meaning, _KEY_PX)
            x += text_width(meaning, _KEY_PX) + 56
    return np.array(picture)
