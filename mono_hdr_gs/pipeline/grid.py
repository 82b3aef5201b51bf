"""The public functions for lux over a work plane."""

import csv
from pathlib import Path

from mono_hdr_gs.lighting.grid import LuxGrid, scene_grid
from mono_hdr_gs.lighting.illuminance import require_absolute
from mono_hdr_gs.lighting.work_plane import GridLayout
from mono_hdr_gs.output.heat_map import draw_heat_map
from mono_hdr_gs.raster.devices import memory_errors_explained
from mono_hdr_gs.scene.run import Run
from panorama_hdr.errors import InputError
from panorama_hdr.files.atomic import atomic_path
from panorama_hdr.files.own_files import check_replaceable
from panorama_hdr.progress import Progress, Reporter, quiet
from panorama_hdr.sheet import save_png

_WRITER = "mono-hdr-gs grid"
_COLUMNS = "row,column,x,y,z,status,lux,lux_low,lux_high,coverage"


@memory_errors_explained()
def measure_grid(run: Run, layout: GridLayout | None = None, report: Reporter = quiet) -> LuxGrid:
    """The illuminance over a work plane: by default 400 points at desk height, over the whole room.

    Raises:
        InputError: If the run has no absolute scale, or no point of the grid can be measured.
    """
    require_absolute(run)
    return scene_grid(run, layout or GridLayout(), lambda done, total: report(Progress("Measuring", done, total)))


def grid_paths(out: Path | str) -> tuple[Path, Path]:
    """The table and the heat map that `write_grid` would write. Raises InputError if either is someone else's file."""
    path = Path(out)
    if path.suffix.lower() not in (".csv", ".png"):
        if path.is_file() or (path.suffix[1:].isalpha() and not path.is_dir()):
            raise InputError(f"{path}: --out must be a folder, or end in .csv or .png")
        path /= "grid.csv"
    table, picture = (
        path if path.suffix.lower() == suffix else path.with_suffix(suffix) for suffix in (".csv", ".png")
    )
    check_replaceable(table, _WRITER, _COLUMNS)
    check_replaceable(picture, _WRITER)
    return table, picture


def write_grid(grid: LuxGrid, out: Path | str) -> tuple[Path, Path]:
    """Writes STEM.csv and STEM.png if `out` is either of them, or grid.csv and grid.png into the folder `out`."""
    table, picture = grid_paths(out)
    with atomic_path(table) as new_table, atomic_path(picture) as new_picture:
        _write_table(grid, new_table)
        save_png(draw_heat_map(grid), new_picture, _WRITER)
    return table, picture


def _write_table(grid: LuxGrid, path: Path) -> None:
    on_plane = grid.plane.coordinates(grid.plane.positions)[:, :2] * (grid.metres_per_unit or 1)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow([*_COLUMNS.split(","), f"across_{grid.length_unit}", f"along_{grid.length_unit}"])
        for index, (point, place) in enumerate(zip(grid.points, on_plane, strict=True)):
            figures = point.lux, point.lux_low, point.lux_high, point.coverage, *place
            writer.writerow(
                [
                    *divmod(index, grid.plane.columns),
                    *(f"{x:.12g}" for x in point.position),
                    point.status,
                    *("" if figure is None else f"{figure:.5g}" for figure in figures),
                ]
            )
