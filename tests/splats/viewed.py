"""A saved run for the viewer to open, with answers known in closed form.

It is a shell round cameras at `CENTRE`. The first photo faces +z, with a lamp ahead and above; its left is brighter.
"""

import time
from dataclasses import replace

import numpy as np
import torch

from mono_hdr_gs.capture.survey import pose_matrix
from mono_hdr_gs.scene import storage
from mono_hdr_gs.scene.manifest import Manifest, write_manifest
from mono_hdr_gs.scene.run import DEPTH_MAP_PX
from mono_hdr_gs.scene.sources import NO_SOURCE, Sources
from panorama_hdr.camera.response import linear_to_srgb
from tests import scenes

CENTRE, RADIUS = np.array([10.0, -20.0, 30.0]), 2.5
LEFT_CD_M2, RIGHT_CD_M2, LAMP_CD_M2 = 20.0, 5.0, 800.0
LAMP, LAMP_DEG = np.array([0, 0.5, 1]) / np.hypot(0.5, 1), 12


def paint(points):
    wall = linear_to_srgb(np.where(points[:, :1] > 0, LEFT_CD_M2, RIGHT_CD_M2) / scenes.CLIP_CD_M2)
    return np.where(
        points @ LAMP[:, None] > np.cos(np.radians(LAMP_DEG)), (LAMP_CD_M2 / scenes.CLIP_CD_M2) ** (1 / 3), wall
    )


def lit_shell(exif=True, recovered=True):
    directions = [(0, 0, 1), (1, 0, 0), *scenes.sphere_directions(20)]
    run = scenes.painted_sphere(paint, 20_000, np.array(directions), scenes.MID_GREY_CD_M2 if exif else None)
    views = [
        replace(view, world_to_camera=tuple(map(tuple, pose_matrix(view.rotation, CENTRE)[:3].tolist())))
        for view in run.survey.views
    ]
    run = replace(run, survey=replace(run.survey, views=tuple(views), centre=tuple(CENTRE.tolist()), unit=RADIUS))
    if not recovered:
        return run
    slopes = (np.arange(DEPTH_MAP_PX) + 0.5) / DEPTH_MAP_PX * 2 - 1
    nearness = 1 / (1 + (1 + slopes**2 + slopes[:, None] ** 2) ** -0.5)
    return replace(
        run,
        sources=Sources(torch.where(run.gaussians.colours[0] > 1, 0, NO_SOURCE), np.array([[0.04]])),
        depth_maps=np.tile(nearness.astype(np.float32), (len(views), 1, 1)),
    )


def save_manifest(folder, run, **changes):
    recipe = {"steps": run.steps, "max_photo_px": run.max_photo_px}
    write_manifest(folder, Manifest("nowhere", None, recipe, run.survey, **changes))


def save(folder, run):
    save_manifest(folder, run)
    if run.sources is None:
        storage.write_tensors(folder, run.step, run.gaussians, run.converters, torch.from_numpy(run.log_gains), {})
    else:
        storage.write_finished(folder, run)
    return folder


def until(condition, seconds=180):
    """The condition's first true value. The limit is long because a first frame may compile the kernels."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.03)
    return value
