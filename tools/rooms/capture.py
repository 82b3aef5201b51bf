"""Render a room and write it as a capture folder."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console
from rich.progress import track

from panorama_hdr.camera.exposure import Exposure
from panorama_hdr.errors import InputError
from panorama_hdr.files.hdr import HdrImage, write_hdr
from panorama_hdr.photometry.luminance import EFFICACY, luminance_cd_m2
from tools.rooms.bracket import write_bracket
from tools.rooms.layout import design_room
from tools.rooms.photos import Camera, choose_camera, meter
from tools.rooms.probes import UP, Probe, render_probe
from tools.rooms.recipe import Recipe
from tools.rooms.sparse import write_model
from tools.rooms.tracer import Frame, Tracer
from tools.rooms.variety import vary
from tools.rooms.views import plan_readings, plan_views

HOLDOUT = 8  # every 8th view is a test view
PROBES, METERS = 3, 2


@dataclass(frozen=True)
class Shoot:
    """Everything traced in one room, and the camera that records it."""

    lighting: str
    frames: dict[str, Frame]  # by file stem
    probes: list[Probe]
    meters: list[Probe]
    camera: Camera
    exposure: Exposure

    @property
    def clip_cd_m2(self) -> float:
        return self.camera.clip_cd_m2(self.exposure)

    @property
    def held_out(self) -> list[str]:
        return list(self.frames)[::HOLDOUT]


def generate(out: Path, recipe: Recipe, variant: str = "scalar_rgb", brief_truth: bool = False) -> int:
    """Write a capture to the new folder `out`, and return its number of triangulated points.

    With `brief_truth`, a short truth.json stands in for truth/ and meters.csv.
    """
    with _new_folder(out) as folder:
        shoot = _shoot(recipe, variant)
        noise = np.random.default_rng([recipe.seed, 2])
        for name in ("images", "images_auto") if recipe.auto_exposure else ("images",):
            (folder / name).mkdir()
            for stem, frame in shoot.frames.items():
                exposure = shoot.exposure if name == "images" else meter(frame.radiance)
                shoot.camera.save_photo(folder / name / f"{stem}.jpg", frame.radiance, exposure, noise)
        if brief_truth:
            _write_json(folder / "truth.json", _summary(shoot))
        else:
            _write_truth(folder / "truth", shoot)
            _write_meters(folder / "meters.csv", shoot.meters)
        views = {f"{stem}.jpg": frame.view for stem, frame in shoot.frames.items()}
        model = folder / "sparse" / "0"
        points = write_model(model, folder / "images", views, recipe.max_points)
        if recipe.bracket:
            write_bracket(folder / "bracket", shoot.frames, shoot.held_out, shoot.camera, shoot.exposure, model, noise)
        return points


@contextmanager
def _new_folder(path: Path) -> Iterator[Path]:
    """Yield a hidden folder that becomes `path` once complete, so a half-made room is never taken for a whole one."""
    if path.exists() or path.is_symlink():
        raise InputError(f"{path}: already exists; choose a new folder")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as scratch:
            folder = Path(scratch, "capture")  # the scratch folder itself is private to its owner
            folder.mkdir()
            yield folder
            folder.rename(path)
    except OSError as error:
        raise InputError(f"{path}: cannot write: {error.strerror or error}") from error


def _shoot(recipe: Recipe, variant: str) -> Shoot:
    rng, console = np.random.default_rng([recipe.seed, 1]), Console(stderr=True)
    room = design_room(recipe.seed, recipe.daylight)
    room = vary(room, recipe.seed) if recipe.varied else room
    tracer, seeds = Tracer(room, variant), count()
    positions_m = plan_readings(rng, PROBES + METERS)
    views = plan_views(rng, room, recipe.views, *recipe.size)
    digits = max(3, len(str(recipe.views - 1)))
    frames = {
        f"{index:0{digits}}": tracer.render(view, recipe.samples, next(seeds))
        for index, view in enumerate(track(views, "Views", console=console))
    }
    probes = [
        render_probe(tracer, position_m, recipe.probe_height, recipe.samples, next(seeds))
        for position_m in track(positions_m, "Probes", console=console)
    ]
    camera = choose_camera(rng, recipe.response, recipe.jpeg_quality)
    exposure = meter(np.stack([frame.radiance for frame in frames.values()]))
    return Shoot(room.lighting, frames, probes[:PROBES], probes[PROBES:], camera, exposure)


def _summary(shoot: Shoot) -> dict[str, Any]:
    probes = [
        {
            "position": probe.position_m.tolist(),
            "normal": UP,
            "lux": round(probe.lux, 2),
            "share_of_lux_lost_by_clipping": round(probe.share_lost_by_clipping(shoot.clip_cd_m2 / EFFICACY), 3),
        }
        for probe in shoot.probes
    ]
    return {"world_up": UP, "clip_cd_m2": round(shoot.clip_cd_m2, 2), "probes": probes}


def _write_truth(folder: Path, shoot: Shoot) -> None:
    for stem, frame in shoot.frames.items():
        path = folder / ("hdr" if stem in shoot.held_out else "hdr_train") / f"{stem}.exr"
        write_hdr(path, HdrImage(frame.radiance, True, "perspective"))
    training = [frame for stem, frame in shoot.frames.items() if stem not in shoot.held_out]
    truth = _summary(shoot)
    for index, (probe, entry) in enumerate(zip(shoot.probes, truth["probes"], strict=True)):
        entry |= {"file": f"probes/{index}.exr", "share_of_lux_seen_in_training": round(probe.share_seen(training), 3)}
        write_hdr(folder / entry["file"], HdrImage(probe.radiance, True, "latlong"))
    luminance = np.stack([luminance_cd_m2(frame.radiance) for frame in shoot.frames.values()])
    truth |= {
        "lighting": shoot.lighting,
        "peak_cd_m2": round(luminance.max()),
        "clipped_pixel_share": round(np.mean(luminance > shoot.clip_cd_m2), 4),
        "response": {"name": shoot.camera.response, "code_to_linear": shoot.camera.code_to_linear.round(8).tolist()},
    }
    _write_json(folder / "truth.json", truth)


def _write_meters(path: Path, meters: list[Probe]) -> None:
    rows = [(*probe.position_m, *UP, probe.lux) for probe in meters]
    np.savetxt(path, rows, fmt="%.5g", delimiter=",", header="x,y,z,nx,ny,nz,lux", comments="")


def _write_json(path: Path, content: dict[str, Any]) -> None:
    path.write_text(json.dumps(content, indent=1) + "\n")
