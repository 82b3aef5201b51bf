"""Where the pixels of lat-long and fisheye images lie on the sphere.

Every image has the same frame: its centre looks along −z, +y is up and +x is to the right. In a lat-long image
that puts +y on the top row and +x three quarters across. Pixels are cells, sampled at their centres.

A cell's *vector area* is the integral of the unit direction over its solid angle. Its dot product with a normal
is the cosine-weighted solid angle of the cell, exactly, as long as the cell lies on one side of the surface.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np


def latlong_angles(height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Radians at pixel centres: polar [H] down from +y, and azimuth [W], 0 at the centre and positive to the right.

    >>> [np.degrees(angles).tolist() for angles in latlong_angles(2, 4)]
    [[45.0, 135.0], [-135.0, -45.0, 45.0, 135.0]]
    """
    polar, azimuth = _latlong_edges(height, width)
    return (polar[:-1] + polar[1:]) / 2, (azimuth[:-1] + azimuth[1:]) / 2


def latlong_directions(height: int, width: int) -> np.ndarray:
    """Unit directions [H, W, 3] through the pixel centres."""
    polar, azimuth = latlong_angles(height, width)
    ring = np.sin(polar)[:, None]
    return _vectors(ring * np.sin(azimuth), np.cos(polar)[:, None], -ring * np.cos(azimuth))


def row_solid_angles(height: int, width: int) -> np.ndarray:
    """Steradians [H] of one pixel in each row: Δφ·Δcos θ, by Archimedes' hat-box theorem.

    >>> float(row_solid_angles(5, 10).sum() * 10 / np.pi)
    4.0
    """
    polar, _ = _latlong_edges(height, width)
    return -np.diff(np.cos(polar)) * (2 * np.pi / width)


def latlong_vector_areas(height: int, width: int, rows: range) -> np.ndarray:
    """Vector areas [len(rows), W, 3] in steradians, from the closed forms of ∫sin²θ dθ and ∫sin θ cos θ dθ."""
    polar, azimuth = _latlong_edges(height, width)
    polar = polar[rows.start : rows.stop + 1]
    sideways = np.diff(polar / 2 - np.sin(2 * polar) / 4)[:, None]
    upward = np.diff(np.sin(polar) ** 2)[:, None] * (np.pi / width)
    return _vectors(-sideways * np.diff(np.cos(azimuth)), upward, -sideways * np.diff(np.sin(azimuth)))


@dataclass(frozen=True)
class Fisheye:
    """A fisheye view as Radiance defines it; the angles span the frame from edge to edge.

    Distance from the centre is proportional to the angle off the axis (`angular`, or equidistant: -vta) or to its
    sine (`hemispherical`: -vth). The image circle is as wide as the wider of the two angles.
    """

    mapping: Literal["angular", "hemispherical"] = "angular"
    horizontal_deg: float = 180.0
    vertical_deg: float = 180.0

    def __post_init__(self) -> None:
        if self.mapping not in ("angular", "hemispherical"):
            raise ValueError(f"unknown fisheye mapping {self.mapping!r}")
        widest_deg = 360 if self.mapping == "angular" else 180
        if not (0 < self.horizontal_deg <= widest_deg and 0 < self.vertical_deg <= widest_deg):
            raise ValueError(f"{self.mapping} fisheyes span more than 0° and at most {widest_deg}°")

    @property
    def half_extent(self) -> np.ndarray:
        """Half the frame's width and height [2] on the image plane: radians if angular, else sines."""
        half_angles = np.radians([self.horizontal_deg, self.vertical_deg]) / 2
        return half_angles if self.mapping == "angular" else np.sin(half_angles)

    def directions(self, right: np.ndarray, up: np.ndarray) -> np.ndarray:
        """Unit vectors [3, ...] through places in the frame, whose edges are at ±1."""
        x, y = (place * extent for place, extent in zip((right, up), self.half_extent.tolist(), strict=True))
        radius = np.maximum(np.sqrt(x * x + y * y), 1e-12)
        off_axis = radius if self.mapping == "angular" else np.arcsin(np.minimum(radius, 1))
        shrink = np.sin(off_axis) / radius
        return np.stack([x * shrink, y * shrink, -np.cos(off_axis)])

    def places(self, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The inverse of `directions`. What the lens cannot see lies beyond its circle."""
        x, y, z = directions
        sine = np.sqrt(x * x + y * y)
        radius = np.arctan2(sine, -z) if self.mapping == "angular" else np.where(z > 0, 2 - sine, sine)
        stretch, (across, down) = radius / np.maximum(sine, 1e-12), self.half_extent.tolist()
        return np.where(sine > 1e-12, x * stretch, radius) / across, y * stretch / down

    def vector_areas(self, height: int, width: int, rows: range) -> np.ndarray:
        """Vector areas [len(rows), W, 3] in steradians of the part of each pixel inside the image circle."""
        half_width, half_height = self.half_extent
        x = np.linspace(-half_width, half_width, width + 1)
        y = np.linspace(half_height, -half_height, height + 1)[rows.start : rows.stop + 1, None]
        radius, rim = np.hypot(x, y), max(half_width, half_height)
        off_axis = np.minimum(radius, rim)  # corners beyond the circle are pulled onto it
        if self.mapping == "hemispherical":
            off_axis = np.arcsin(off_axis)
        stretch = np.sin(off_axis) / np.maximum(radius, 1e-30)
        corners = _vectors(x * stretch, y * stretch, -np.cos(off_axis))
        # By Stokes' theorem the outline alone fixes a vector area: half the cross product of the diagonals.
        # Unlike the mapping's Jacobian, this stays finite at the rim of a hemispherical view.
        areas = np.cross(corners[:-1, 1:] - corners[1:, :-1], corners[1:, 1:] - corners[:-1, :-1]) / 2
        inside = radius < rim
        return areas * (inside[:-1, :-1] | inside[:-1, 1:] | inside[1:, :-1] | inside[1:, 1:])[..., None]


def _latlong_edges(height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    return np.linspace(0, np.pi, height + 1), np.linspace(-np.pi, np.pi, width + 1)


def _vectors(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    return np.stack(np.broadcast_arrays(x, y, z), axis=-1)
