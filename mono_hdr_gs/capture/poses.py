"""Posed photos, whatever file or solver they came from."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mono_hdr_gs.capture.cameras import Camera


@dataclass(frozen=True)
class PosedPhoto:
    """
    Attributes:
        name: As the model spells it.
        camera: At any size of the right shape. A width and height of 0 stand for the photo's own, and then the
            parameters are in units of its width, measured from its centre.
        sightings: Indices of the points that it saw, if the model says.
        is_test: Whether the model itself sets it aside.
        exposure: In any unit, if a dataset states it.
        truth: As in `View`.
    """

    name: str
    camera: Camera
    world_to_camera: NDArray[np.float64]  # [3, 4]
    sightings: NDArray[np.int64] | None = None
    mask: Path | None = None
    is_test: bool = False
    exposure: float | None = None
    truth: str | None = None


@dataclass(frozen=True)
class Poses:
    source: Path
    photos: list[PosedPhoto]
    points: NDArray[np.float64]  # [P, 3]; some may be NaN
    photo_folder: Path | None = None  # where the model says that its photos are
    misfit: float = math.inf  # the median reprojection error of its points, as a share of a photo's longer side
    is_selection: bool = False  # whether it leaves some of the photos out on purpose
