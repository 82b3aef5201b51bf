"""What the two HDR formats have in common: pixels and named attributes, not yet interpreted."""

from dataclasses import dataclass

import numpy as np

from panorama_hdr.photometry.primaries import REC709_PRIMARIES, Primaries
from panorama_hdr.photometry.sphere import Fisheye

Attributes = dict[str, float | str]

WHITE_LUMINANCE = "whiteLuminance"  # OpenEXR's standard attribute: the cd/m² of a pixel of (1, 1, 1)
PROJECTION = "projection"
MEAN_COVERAGE = "meanCoverage"  # stands in for the coverage channel in a format that has none
FISHEYE_ATTRIBUTES = ("fisheyeMapping", "fisheyeHorizontalDeg", "fisheyeVerticalDeg")  # the fields of `Fisheye`


@dataclass(frozen=True)
class StoredImage:
    """Float32 `rgb` [H, W, 3] in the file's own scale and `primaries`, with optional `coverage` [H, W]."""

    rgb: np.ndarray
    attributes: Attributes
    coverage: np.ndarray | None = None
    primaries: Primaries = REC709_PRIMARIES
    alpha: np.ndarray | None = None
    depth: np.ndarray | None = None


def fisheye_attributes(fisheye: Fisheye) -> Attributes:
    """The attributes that state a fisheye projection."""
    values: tuple[float | str, ...] = (fisheye.mapping, fisheye.horizontal_deg, fisheye.vertical_deg)
    return {PROJECTION: "fisheye", **dict(zip(FISHEYE_ATTRIBUTES, values, strict=True))}
