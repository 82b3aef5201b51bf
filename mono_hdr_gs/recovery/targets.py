"""What each photo's pixels ask of the Gaussians that draw a source."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mono_hdr_gs.capture.pixels import OUTSIDE, Planes
from mono_hdr_gs.raster.interface import Pinhole
from mono_hdr_gs.recovery.sightings import Array, source_pixels
from mono_hdr_gs.scene.run import Run
from mono_hdr_gs.scene.sources import NO_SOURCE

_SURROUND_PX = 4
_RIM_WEIGHT = 0.3


@dataclass(frozen=True)
class Target:
    """A training photo that shows sources. Pixels are flat indices."""

    camera: Pinhole
    read: Callable[[], Planes]
    gain: Tensor  # [3]
    pixels: Tensor  # all that belong to a source
    surround: Tensor  # those and their neighbours
    nearest_labels: Tensor  # [h, w] the source nearest to each cell
    aimed: Tensor  # [M] those whose radiance is known: recorded here, or inferred
    labels: Tensor  # [M]
    radiance: Tensor  # [3, M]
    weights: Tensor  # [M] low on the rim, where a pixel is only partly source

    def totals(self, image: Tensor, sources: int) -> Tensor:
        """[2, 3, sources]: the light that `image` [3, H, W] has on each source's pixels, then the light wanted."""
        pair = torch.stack([image.flatten(1)[:, self.aimed], self.radiance])
        return pair.new_zeros(2, 3, sources).index_add(2, self.labels, pair)


def make_target(
    run: Run,
    view: int,
    camera: Pinhole,
    read: Callable[[], Planes],
    cell_labels: NDArray[np.int64],
    inferred: Array,
) -> Target:
    """`inferred` [K, 3] is each source's radiance, and NaN for one that darker photos measured."""
    photo, gain = read(), run.gain(run.survey.training_views[view])
    size, unlabelled = (camera.width, camera.height), (cell_labels == NO_SOURCE).view(np.uint8)
    nearest = cv2.distanceTransformWithLabels(unlabelled, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)[1]
    labels: NDArray = cv2.resize(cell_labels.astype(np.int16), size, interpolation=cv2.INTER_NEAREST_EXACT).ravel()
    pixels = np.flatnonzero((labels != NO_SOURCE) & (photo[3].ravel() < OUTSIDE))
    exposure = gain[:, None] * run.physical.falloff(camera).ravel()[pixels]
    recorded = run.physical.linear_of_code[photo[:3].reshape(3, -1)[:, pixels]] / exposure
    clipped = source_pixels(photo).ravel()[pixels]
    radiance, bright = np.where(clipped, inferred[labels[pixels]].T, recorded), clipped | (recorded[1] > 1)
    known = bright & np.isfinite(radiance[1])

    mask = np.zeros(size[::-1], np.uint8)
    mask.ravel()[pixels[bright]] = 1
    surround = np.flatnonzero(cv2.dilate(mask, np.ones((2 * _SURROUND_PX + 1,) * 2)))
    weights = np.where(cv2.erode(mask, np.ones((3, 3))).ravel()[pixels[known]], 1, _RIM_WEIGHT)
    parts = gain, pixels[bright], surround, cell_labels[unlabelled == 0][nearest - 1], pixels[known]
    aims = labels[pixels[known]].astype(np.int64), radiance[:, known].clip(min=0.1).astype("f4"), weights.astype("f4")
    return Target(camera, read, *(torch.from_numpy(part).to(run.gaussians.device) for part in (*parts, *aims)))
