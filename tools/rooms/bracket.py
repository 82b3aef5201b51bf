"""A second capture of the room, with several exposures at each pose."""

import json
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pycolmap
from numpy.random import Generator

from panorama_hdr.camera.exposure import Exposure
from panorama_hdr.photometry.luminance import EFFICACY
from tools.rooms.photos import Camera
from tools.rooms.tracer import Frame

EXPOSURES, TRAINED = 5, (0, 2, 4)
_HEADROOM = 1.1


def write_bracket(
    folder: Path,
    frames: Mapping[str, Frame],
    held_out: Collection[str],
    camera: Camera,
    brightest: Exposure,
    model: Path,
    noise: Generator,
) -> None:
    """The exposures step evenly from one at which nothing clips up to `brightest`. Test poses get all of them."""
    peak_cd_m2 = _HEADROOM * EFFICACY * max(float(frame.radiance.max()) for frame in frames.values())
    shares = np.geomspace(min(camera.clip_cd_m2(brightest) / peak_cd_m2, 0.25), 1, EXPOSURES)
    times_s = np.maximum(np.round(brightest.exposure_s * shares, 6), 1e-6)  # as EXIF will state them
    (folder / "images").mkdir(parents=True)
    pycolmap.Reconstruction(model).export_PLY(folder / "points.ply")
    for split in ("train", "test"):
        entries = []
        for stem, frame in frames.items():
            if (stem in held_out) != (split == "test"):
                continue
            view = frame.view
            pose = np.vstack([np.column_stack([view.camera_to_world * [1, -1, -1], view.position_m]), [0, 0, 0, 1]])
            lens = {"w": view.width, "h": view.height, "fl_x": view.focal_px}
            for index in TRAINED if split == "train" else range(EXPOSURES):
                name = f"images/{stem}_{index}.jpg"
                camera.save_photo(folder / name, frame.radiance, replace(brightest, exposure_s=times_s[index]), noise)
                entries.append({"file_path": name, "transform_matrix": pose.tolist(), **lens})
        content = {"ply_file_path": "points.ply", "frames": entries}
        (folder / f"transforms_{split}.json").write_text(json.dumps(content) + "\n")
