"""The three ways to show a view."""

from dataclasses import dataclass
from enum import StrEnum

import cv2
import numpy as np
from numpy.typing import NDArray

from mono_hdr_gs.output.camera_path import Keyframe
from mono_hdr_gs.raster.interface import Pinhole
from mono_hdr_gs.viewer.subjects import Subject
from panorama_hdr.false_colour import LuminanceScale, false_colour

INFERRED_RGB, CLIPPED_RGB, EMPTY_RGB = (255, 140, 0), (230, 40, 160), (40, 70, 160)
SOLID_ALPHA = 0.5  # less than this is a gap in the scene
NOTABLE_SHARE = 0.01  # of a pixel's light, for it to count as inferred

_SCALE_VIEWS, _SCALE_PX, _BRIGHTEST_SHARE = 8, 96, 0.999
_BRIGHTEST_GREY = 190  # so that the colours stand out


class Mode(StrEnum):
    TONE_MAPPED = "Tone-mapped"
    FALSE_COLOUR = "False colour"
    INFERRED = "Inferred light"


@dataclass(frozen=True)
class Look:
    mode: Mode = Mode.TONE_MAPPED
    ev: float = 0.0
    scale: LuminanceScale = LuminanceScale(1, 10)  # noqa: RUF009 (frozen)


def draw_picture(subject: Subject, camera: Pinhole, look: Look) -> NDArray[np.uint8]:
    """RGB [H, W, 3]."""
    if look.mode == Mode.TONE_MAPPED:
        return subject.tone_mapped(camera, look.ev)
    light = subject.light(camera)
    if look.mode == Mode.FALSE_COLOUR:
        picture = false_colour(light.luminance, look.scale)
        picture[light.alpha < SOLID_ALPHA] = 0
        return picture
    exposed = np.minimum(light.luminance * np.float32(2**look.ev / subject.white_luminance), 1)
    grey = cv2.convertScaleAbs(np.sqrt(exposed), alpha=_BRIGHTEST_GREY)  # near enough to sRGB, and saves a drawing
    picture = np.asarray(cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB), np.uint8)
    picture[light.clipped] = CLIPPED_RGB
    if (inferred := subject.inferred_luminance(camera)) is not None:
        tinted = inferred > NOTABLE_SHARE * light.luminance
        share = np.minimum(inferred[tinted] / np.maximum(light.luminance[tinted], 1e-30), 1)[:, None]
        picture[tinted] = np.rint(grey[tinted][:, None] * (1 - share) + share * INFERRED_RGB)
    picture[light.alpha < SOLID_ALPHA] = EMPTY_RGB
    return picture


def fitted_scale(subject: Subject, eyes: list[Keyframe]) -> LuminanceScale:
    """One that suits these views together, so that a colour keeps its meaning as the camera moves."""
    chosen = eyes[:: -(-len(eyes) // _SCALE_VIEWS)]
    lights = [subject.light(subject.pinhole(eye, 3 * _SCALE_PX // 2, _SCALE_PX)) for eye in chosen]
    values = np.concatenate([light.luminance[light.alpha >= SOLID_ALPHA] for light in lights])
    return LuminanceScale.around(values.clip(max=np.quantile(values, _BRIGHTEST_SHARE)) if len(values) else values)
