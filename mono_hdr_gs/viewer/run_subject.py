"""A run, as the viewer draws and measures it."""

import math
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from mono_hdr_gs.capture.cameras import Camera
from mono_hdr_gs.capture.survey import View
from mono_hdr_gs.lighting.budget import recordable_level
from mono_hdr_gs.lighting.illuminance import SceneLux
from mono_hdr_gs.output.camera_path import Keyframe, new_view
from mono_hdr_gs.output.views import render_view
from mono_hdr_gs.pipeline.results import measure_lux, render_panorama
from mono_hdr_gs.raster.interface import Pinhole
from mono_hdr_gs.raster.weights import draw_values
from mono_hdr_gs.scene.run import Run
from mono_hdr_gs.scene.sources import NO_SOURCE, overflow
from mono_hdr_gs.viewer.subjects import CLIPPED, Light, Plane, Subject, Vector
from panorama_hdr.files.hdr import HdrImage
from panorama_hdr.photometry.luminance import EFFICACY, REC709

_WIDE_FOV_DEG, _FOV_RANGE_DEG = 75.0, (5.0, 90.0)


class RunSubject(Subject):
    def __init__(self, run: Run) -> None:
        self.run, self.scene, self.folder = run, run.scene, Path(run.name)
        self.centre, self.unit = np.array(run.survey.centre), run.survey.unit
        self.up = np.divide(run.survey.up, math.hypot(*run.survey.up))
        self.absolute, self.metres_per_unit = run.calibration != "relative", run.metres_per_unit
        self.unfinished_at = run.step if run.step < run.steps else None
        self._recordable = math.inf if run.truth_fit else recordable_level(run)
        self.white_luminance = run.radiance_scale * (EFFICACY if self.absolute else 1)
        self._weights = REC709 * self.white_luminance

    def viewpoints(self) -> dict[str, Keyframe]:
        return {
            view.name: self.level_eye(view.position, view.rotation[2], view.picture_up, _vertical_fov_deg(view))
            for view in self.run.survey.views
        }

    def tone_mapped(self, camera: Pinhole, ev: float) -> NDArray[np.uint8]:
        lens = Camera("PINHOLE", camera.width, camera.height, (*camera.focal_px, *camera.centre_px))
        view = new_view("viewer", lens, camera.world_to_camera[:3, :3], self.to_input(camera.position))
        return render_view(self.run, view, ev).ldr

    def light(self, camera: Pinhole) -> Light:
        frame = self.run.draw(self._as_trained(camera))
        radiance = frame.image.clamp_(min=0)
        luminance = torch.tensordot(radiance.new_tensor(self._weights), radiance, 1)
        clipped = radiance.amax(0) >= CLIPPED * self._recordable
        return Light(luminance.cpu().numpy(), frame.alpha.cpu().numpy(), clipped.cpu().numpy())

    def inferred_luminance(self, camera: Pinhole) -> Plane | None:
        if self.run.sources is None:
            return None
        gaussians, members = self.run.gaussians, (self.run.sources.labels != NO_SOURCE).nonzero()[:, 0]
        colours = gaussians.map(lambda tensor: tensor[:, members]).colours_seen_from(camera.position)
        values = torch.zeros_like(gaussians.colours)
        values[0, members] = colours.new_tensor(self._weights) @ overflow(colours)
        if not values.any():
            return np.zeros((camera.height, camera.width), np.float32)
        peak = values.max()
        return (draw_values(gaussians, values / peak, self._as_trained(camera)).image[0] * peak).cpu().numpy()

    def panorama(self, at: Vector, width: int) -> HdrImage:
        return render_panorama(self.run, at.tolist(), width=width)

    def lux(self, at: Vector, normal: Vector) -> SceneLux:
        return measure_lux(self.run, at.tolist(), normal=normal.tolist())

    def _as_trained(self, camera: Pinhole) -> Pinhole:
        return replace(camera, blur_px2=self._blur_radians2 * camera.focal_px[0] ** 2)

    @cached_property
    def _blur_radians2(self) -> float:
        return self.run.as_trained(Pinhole(np.eye(4), (1, 1), (0, 0), 1, 1)).blur_px2


def _vertical_fov_deg(view: View) -> float:
    """Of the photo held upright."""
    if view.camera.is_wide:
        return _WIDE_FOV_DEG
    lens, on_its_side = view.camera.pinhole, abs(view.picture_up @ view.rotation[0]) > 0.5
    slope = lens.width / lens.focal_px[0] if on_its_side else lens.height / lens.focal_px[1]
    return float(np.clip(2 * math.degrees(math.atan(slope / 2)), *_FOV_RANGE_DEG))
