"""Ten times the usual work, made from one capture and its run."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pycolmap
import torch
from PIL import Image

from mono_hdr_gs import load_run, render_view
from mono_hdr_gs.capture.survey import pose_matrix
from mono_hdr_gs.raster.devices import DeviceName
from mono_hdr_gs.scene import storage
from mono_hdr_gs.scene.manifest import read_manifest, write_manifest
from mono_hdr_gs.training.densify import densify
from mono_hdr_gs.training.state import PULL, TrainingState


def make_absolute(folder: Path) -> None:
    """Gives a scratch run an arbitrary scale, so that `lux` can be timed on photos without EXIF."""
    write_manifest(folder, replace(read_manifest(folder), metered_clip_cd_m2=100.0))


def write_many_photos(folder: Path, out: Path, count: int, device: DeviceName) -> None:
    """A capture of `count` views of a trained run, each a little aside from a real one. Its model has no points."""
    run, random, model = load_run(folder, device), np.random.default_rng(0), pycolmap.Reconstruction()
    (out / "images").mkdir(parents=True)
    (out / "sparse").mkdir()
    for index in range(count):
        view = run.survey.training_views[index % len(run.survey.training_views)]
        pose = pose_matrix(view.rotation, view.position + random.normal(size=3) * 0.02 * run.survey.unit)[:3]
        view = replace(view, name=f"{index:04d}.jpg", world_to_camera=tuple(map(tuple, pose)), mid_grey_cd_m2=None)
        Image.fromarray(render_view(run, view).ldr).save(out / "images" / view.name, quality=95)
        camera = view.camera.to_colmap()
        camera.camera_id = index + 1
        model.add_camera_with_trivial_rig(camera)
        image = pycolmap.Image(name=view.name, camera_id=index + 1, image_id=index + 1)
        model.add_image_with_trivial_frame(image, pycolmap.Rigid3d(pose))
    model.write(out / "sparse")


def write_large_photos(scene: Path, out: Path, longer_side_px: int) -> None:
    """The capture with its photos enlarged."""
    shutil.copytree(scene / "sparse", out / "sparse", copy_function=shutil.copyfile)
    for view in pycolmap.Reconstruction(next((out / "sparse").rglob("cameras.*")).parent).images.values():
        (out / "images" / view.name).parent.mkdir(parents=True, exist_ok=True)
        with Image.open(scene / "images" / view.name) as photo:
            width, height = (round(side * longer_side_px / max(photo.size)) for side in photo.size)
            photo.resize((width, height)).save(out / "images" / view.name, quality=95, exif=photo.getexif())


def write_subdivided_run(folder: Path, out: Path, count: int) -> None:
    """The run with its largest Gaussians split until there are `count`."""
    run = load_run(folder, "cpu")
    state = TrainingState.start(run.gaussians, len(run.log_gains), photos=len(run.survey.training_photos))
    while len(state.gaussians) < count:
        state.tally[PULL] = state.gaussians.log_scales.amax(0).exp()
        densify(state, torch.ones(len(state.gaussians), dtype=torch.bool), count)
    write_manifest(out, read_manifest(folder))
    storage.write_tensors(out, run.step, state.gaussians, run.converters, torch.from_numpy(run.log_gains), {})
