"""A splat PLY, drawn the way web viewers draw it or, if its colours are radiance, blended as light."""

from dataclasses import replace

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mono_hdr_gs.lighting.illuminance import SceneLux
from mono_hdr_gs.lighting.latlong import draw_latlong
from mono_hdr_gs.lighting.probes import pose_attributes
from mono_hdr_gs.output.camera_path import Keyframe
from mono_hdr_gs.raster.devices import rasterise
from mono_hdr_gs.raster.interface import Frame, Pinhole, Shading
from mono_hdr_gs.raster.scenes import draw_nearness
from mono_hdr_gs.viewer.splat_ply import SplatFile
from mono_hdr_gs.viewer.subjects import CLIPPED, Light, Subject, Vector, level_axes
from panorama_hdr.camera.exposure import MID_GREY_CODE
from panorama_hdr.camera.response import linear_to_srgb, srgb_to_linear
from panorama_hdr.errors import InputError
from panorama_hdr.files.hdr import HdrImage
from panorama_hdr.photometry.luminance import REC709

_LEVELS = 2**16
_LINEAR_OF_LEVEL = srgb_to_linear(np.linspace(0, 1, _LEVELS)).astype(np.float32)
_CODE_OF_LEVEL = np.rint(255 * linear_to_srgb(np.linspace(0, 1, _LEVELS))).astype(np.uint8)
_FOV_DEG, _OUTSIDE_UNITS = 60.0, 3.0
_HOLLOW_ALPHA, _HOLLOW_UNITS = 0.7, 0.3


class PlySubject(Subject):
    def __init__(self, file: SplatFile, device: torch.device) -> None:
        self.centre, self.unit, self.up = np.array(file.centre), file.unit, np.array(file.up)
        self.absolute, self.sorts_by_depth = file.white_cd_m2 is not None, not file.linear
        self._linear, self.white_luminance = file.linear, file.white_cd_m2 or 1.0
        gaussians = file.gaussians.map(lambda tensor: tensor.to(device))
        self._shading = Shading(gaussians.means.new_tensor([0.0, 1.0]), overflow=0.0)
        self._peak = self._gain = 1.0
        if file.linear:  # shading clamps at 1, so colours are drawn as shares of a bound on them
            bounds = gaussians.colours.abs().amax(0) + gaussians.harmonics.abs().sum(0)
            self._peak, lit = max(float(bounds.max()), 1e-20), gaussians.colours[1][gaussians.colours[1] > 1e-20]
            self._gain = float(srgb_to_linear(MID_GREY_CODE) / float(lit.median())) if len(lit) else 1.0
            colours, harmonics = gaussians.colours / self._peak, gaussians.harmonics / self._peak
            gaussians = replace(gaussians, colours=colours, harmonics=harmonics)
        self.scene = self._gaussians = gaussians

    def viewpoints(self) -> dict[str, Keyframe]:
        """A PLY has no cameras. A hollow scene, such as a room, starts inside, and anything else outside."""
        right, forward, up = level_axes(self.up)
        gazes = {"front": forward, "left": right, "back": -forward, "right": -right, "top": -up}
        outside = {
            f"From the {side}": self.level_eye(self.to_input(-_OUTSIDE_UNITS * gaze), gaze, forward, _FOV_DEG)
            for side, gaze in gazes.items()
        }
        middle = {"From the middle": self.level_eye(self.centre, forward, up, _FOV_DEG)}
        return middle | outside if self._is_hollow([forward, right, -forward, -right]) else outside | middle

    def tone_mapped(self, camera: Pinhole, ev: float) -> NDArray[np.uint8]:
        image = self._draw(camera).image
        if self._linear:
            codes = _CODE_OF_LEVEL.take(_levels(image.mul_(self._peak * self._gain * 2**ev)))
        else:
            codes = _CODE_OF_LEVEL.take(_levels(torch.from_numpy(_LINEAR_OF_LEVEL) * 2**ev)).take(_levels(image))
        return np.asarray(cv2.merge(list(codes)), np.uint8)

    def light(self, camera: Pinhole) -> Light:
        frame = self._draw(camera)
        radiance = self._radiance(frame.image)
        clipped = radiance.max(0) >= (np.inf if self._linear else CLIPPED)
        luminance = np.tensordot((REC709 * self.white_luminance).astype(np.float32), radiance, 1)
        return Light(luminance, frame.alpha.cpu().numpy(), clipped)

    def inferred_luminance(self, camera: Pinhole) -> None:
        return None

    def panorama(self, at: Vector, width: int) -> HdrImage:
        """Sorted by distance, as the faces would otherwise disagree where they meet."""
        right, forward, up = level_axes(self.up)
        axes = np.array([right, up, -forward])
        planes = draw_latlong(self._draw, (at - self.centre) / self.unit, axes, width)
        radiance = np.asarray(cv2.merge(list(self._radiance(planes[:3]))), np.float32)
        return HdrImage(radiance, self.absolute, "latlong", attributes=pose_attributes(at, axes))

    def lux(self, at: Vector, normal: Vector) -> SceneLux:
        if self.absolute:
            raise InputError("A PLY does not record what the photos saw, so it gives no lux. Open its run for that.")
        raise InputError("This PLY states no absolute scale, so it gives no lux.")

    def _draw(self, camera: Pinhole) -> Frame:
        return rasterise(self._gaussians, self._shading, camera)

    def _radiance(self, image: Tensor) -> NDArray[np.float32]:
        return (image * self._peak).cpu().numpy() if self._linear else _LINEAR_OF_LEVEL.take(_levels(image))

    def _is_hollow(self, gazes: list[Vector]) -> bool:
        cameras = [self.pinhole(self.level_eye(self.centre, gaze, self.up, 90), 32, 16) for gaze in gazes]
        frames = [draw_nearness(self.scene, camera) for camera in cameras]
        alpha, nearness = torch.stack([torch.stack([frame.alpha, frame.image[0]]) for frame in frames]).mean((0, 2, 3))
        return bool(alpha > _HOLLOW_ALPHA and nearness < alpha / (1 + _HOLLOW_UNITS))


def _levels(values: Tensor) -> NDArray[np.int32]:
    return values.clamp(0, 1).mul_(_LEVELS - 1).add_(0.5).int().cpu().numpy()
