"""A trained scene, and the scale that turns its radiance into cd/m²."""

from dataclasses import dataclass, replace
from statistics import median
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray

from mono_hdr_gs.capture.survey import Survey, View
from mono_hdr_gs.raster.interface import BLUR_PX2, Frame, Gaussians, Pinhole
from mono_hdr_gs.raster.scenes import Scene, draw
from mono_hdr_gs.scene.converters import Converters
from mono_hdr_gs.scene.paper_converters import PaperConverters, TruthFit
from mono_hdr_gs.scene.sources import Metering, Sources
from panorama_hdr.errors import InputError
from panorama_hdr.photometry.luminance import EFFICACY

Calibration = Literal["meters", "exif", "file", "relative"]

AnyConverters = Converters | PaperConverters

DEPTH_MAP_PX = 64


@dataclass(frozen=True)
class Run:
    """Radiance is in units of the clip level at the reference exposure until `radiance_scale` multiplies it."""

    name: str  # its folder, for messages
    photo_folder: str
    survey: Survey
    scene: Scene
    converters: AnyConverters
    log_gains: NDArray[np.float32]  # [training views, 3] learned for photos without EXIF
    max_photo_px: int  # larger photos were shrunk to this for training
    metered_clip_cd_m2: float | None
    step: int
    steps: int
    sources: Sources | None = None  # None until the clipped light has been recovered
    metering: Metering | None = None  # already applied to the Gaussians
    depth_maps: NDArray[np.float32] | None = None  # [survey.depth_views, side, side] of 1 / (1 + depth)
    pose_corrections: NDArray[np.float32] | None = None  # [training photos, 6] already applied to the survey
    metres_per_unit: float | None = None  # of the input model's frame

    @property
    def gaussians(self) -> Gaussians:
        if not isinstance(self.scene, Gaussians):
            raise InputError(f"{self.name}: is a radiance field, which has no Gaussians; train another --preset")
        return self.scene

    @property
    def physical(self) -> Converters:
        """For the work that only the physical converters allow."""
        assert isinstance(self.converters, Converters)
        return self.converters

    @property
    def truth_fit(self) -> TruthFit | None:
        return self.converters.truth if isinstance(self.converters, PaperConverters) else None

    @property
    def is_arbitrary(self) -> bool:
        """Whether nothing ties its HDR to real light: the paper's closed loop holds for any invertible converters."""
        return isinstance(self.converters, PaperConverters) and not self.converters.truth

    @property
    def knows_highlights(self) -> bool:
        """Whether the light that clipped in the photos was recovered or learned from truth."""
        return self.sources is not None or self.truth_fit is not None

    def draw(self, camera: Pinhole) -> Frame:
        """The radiance that reaches a camera, which is in scene units."""
        return draw(self.scene, self.converters.l2h, camera)

    def draw_recorded(self, camera: Pinhole) -> Frame:
        """The radiance, and as the last three channels the light that `converters.photograph` makes the LDR picture of.

        With the physical converters these are the same three. The paper's method blends LDR colour for its picture.
        """
        if isinstance(self.converters, Converters):
            return self.draw(camera)
        frame = draw(self.scene, lambda colours: torch.cat([self.converters.l2h(colours), colours]), camera)
        frame.image[3:] = Converters.srgb().to(frame.image.device).l2h(frame.image[3:].clamp(max=1))
        return frame

    @property
    def has_vignetting(self) -> bool:
        return isinstance(self.converters, Converters) and bool(self.converters.vignetting)

    @property
    def calibration(self) -> Calibration:
        if self.metered_clip_cd_m2:
            return "meters"
        if self.is_arbitrary:
            return "relative"
        if self.truth_fit and self.truth_fit.clip_cd_m2:
            return "file"
        return self.survey.scale if self.survey.reference_mid_grey_cd_m2 else "relative"

    @property
    def clip_cd_m2(self) -> float | None:
        """X in the camera equation: the luminance of a white that just clips at the reference exposure."""
        if self.calibration == "relative":
            return None
        measured = self.metered_clip_cd_m2 or (self.truth_fit and self.truth_fit.clip_cd_m2)
        return measured or (self.survey.reference_mid_grey_cd_m2 or 0) / self.converters.mid_grey

    @property
    def radiance_scale(self) -> float:
        """To Radiance units if the run is calibrated. Otherwise to linear pictures' own units, or a clip level of 1."""
        if self.clip_cd_m2 or self.is_arbitrary or not self.survey.is_linear:
            return (self.clip_cd_m2 or EFFICACY) / EFFICACY
        return (self.survey.reference_mid_grey_cd_m2 or 1) / self.converters.mid_grey / EFFICACY

    def gain(self, view: View) -> NDArray[np.float32]:
        """How much brighter than the reference exposure the view's photo is, in red, green and blue.

        EXIF says so if it can. Otherwise a training photo has what was learned for it, a held-out photo that of
        the training photos taken nearest to it, and a view without a photo the reference exposure.
        """
        survey = self.survey
        if isinstance(self.converters, PaperConverters):  # which know one exposure
            return np.ones(3, np.float32)
        if not view.held_out and not survey.exif_gain(view):
            return np.exp(self.log_gains[survey.first_parts[view]])
        if (gain := survey.exif_gain(view)) or view not in survey.views:
            return np.full(3, gain or 1, np.float32)
        poses = np.array([[*survey.to_scene(v.position), *v.rotation[2]] for v in (view, *survey.training_views)])
        weights = (np.square(poses[1:] - poses[0]).sum(1) + 1e-5) ** -1.5
        stated = np.log([survey.exif_gain(other) or 1 for other in survey.training_views])
        return np.exp(np.average(self.log_gains + stated[:, None], 0, weights)).astype(np.float32)

    def trained_focal_px(self, view: View) -> float:
        return view.camera.pinhole.focal_px[0] / view.camera.excess_over(self.max_photo_px)

    def as_trained(self, camera: Pinhole, view: View | None = None) -> Pinhole:
        """`camera` with the angular blur that the Gaussians were fitted under, in `view` or in a typical one.

        Thin Gaussians get much of their width from that blur. Holding it fixed keeps the light the same at any size.
        """
        focal_px = median(map(self.trained_focal_px, [view] if view else self.survey.training_views))
        return replace(camera, blur_px2=BLUR_PX2 * (camera.focal_px[0] / focal_px) ** 2)
