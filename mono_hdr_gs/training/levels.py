"""The sizes at which training sees each photo."""

import math

from mono_hdr_gs.capture.survey import Survey
from mono_hdr_gs.raster.interface import Pinhole
from mono_hdr_gs.training.recipe import Recipe

STEREO_LEVEL = -1
_STEREO_PIXELS = 60_000
_COARSEST_PX = 120  # any smaller is no faster


def level_cameras(survey: Survey, recipe: Recipe) -> list[list[Pinhole]]:
    """For each training view, its camera at each stage of the recipe, then at `STEREO_LEVEL`."""
    cameras = []
    for view in survey.training_views:
        pinhole, excess = survey.pinhole(view), view.camera.excess_over(recipe.max_photo_px)
        most = max(excess, view.camera.excess_over(_COARSEST_PX))
        factors = [min(excess * factor, most) for factor in recipe.shrink_factors]
        factors.append(max(1.0, math.sqrt(pinhole.width * pinhole.height / _STEREO_PIXELS)))
        cameras.append([pinhole.shrunk(factor) for factor in factors])
    return cameras
