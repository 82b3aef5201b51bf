"""The directions for which a file can state an interval, and the attributes that state it."""

from collections.abc import Mapping

import numpy as np

from panorama_hdr.files.stored import Attributes

Ratios = tuple[float, float]  # the ends of a 90% interval, over the illuminance that the pixels give

FACINGS = {
    "Up": (0.0, 1.0, 0.0),
    "Front": (0.0, 0.0, -1.0),
    "Right": (1.0, 0.0, 0.0),
    "Back": (0.0, 0.0, 1.0),
    "Left": (-1.0, 0.0, 0.0),
}
INFERRED = "luxInferred"  # "yes" if some of the light was inferred, for files that do not say how much
ZENITH = "zenith"  # "x y z": which way is up in a fisheye


def facing_of(normal: np.ndarray) -> str | None:
    """The name of the facing that a unit `normal` has, if any."""
    return next((name for name, axis in FACINGS.items() if np.allclose(normal, axis, rtol=0, atol=1e-6)), None)


def ratio_names(facing: str) -> tuple[str, str]:
    return f"lux{facing}LowRatio", f"lux{facing}HighRatio"


def ratio_attributes(ratios: Mapping[str, Ratios]) -> Attributes:
    """
    >>> ratio_attributes({"Left": (0.8, 1.5)})
    {'luxLeftLowRatio': 0.8, 'luxLeftHighRatio': 1.5}
    """
    return {name: end for facing, ends in ratios.items() for name, end in zip(ratio_names(facing), ends, strict=True)}


def vector_attribute(vector: np.ndarray) -> str:
    return " ".join(f"{x + 0:.9g}" for x in np.round(vector, 12))


def stated_direction(attributes: Mapping[str, float | str], name: str) -> np.ndarray | None:
    """The unit vector [3] in an attribute, or None if it is missing or is something else."""
    try:
        vector = np.array([float(word) for word in str(attributes.get(name, "")).split()])
    except ValueError:
        return None
    if vector.shape != (3,) or not 1e-9 < np.abs(vector).max() < 1e9:
        return None
    return vector / np.linalg.norm(vector)
