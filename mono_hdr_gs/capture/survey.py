"""Where each photo was taken and how it was exposed: all that a run keeps of its capture."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import PurePosixPath
from statistics import median_low
from typing import Literal

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from mono_hdr_gs.capture.cameras import Camera
from mono_hdr_gs.capture.faces import Face, faces_of
from mono_hdr_gs.capture.linear import BRACKET_STEP_STOPS
from mono_hdr_gs.capture.photo_files import is_linear
from mono_hdr_gs.raster.interface import Pinhole
from panorama_hdr.errors import InputError

Vector3 = tuple[float, float, float]
Scale = Literal["exif", "file", "relative"]  # what the views' mid grey rests on

_SPREAD_VIEWS, _DARKEST_VIEWS = 120, 20  # part of the run format: they say which photos have depth maps

# The stored picture's direction that is up once EXIF orientations 1 to 8 are applied.
_UPRIGHT = {1: (0, -1), 2: (0, -1), 3: (0, 1), 4: (0, 1), 5: (-1, 0), 6: (-1, 0), 7: (1, 0), 8: (1, 0)}


@dataclass(frozen=True)
class View:
    name: str  # the photo's path below the photos' folder
    camera: Camera
    world_to_camera: tuple[tuple[float, ...], ...]  # 3 × 4, in the input model's frame
    mid_grey_cd_m2: float | None  # the luminance that EXIF puts at code 118
    orientation: int
    held_out: bool
    posed_upright: bool = False  # whether the camera describes the photo after its EXIF rotation
    darker_shots: int = 0  # of a linear picture, which it takes to cover its highlights
    truth: str | None = None  # where its dataset keeps the HDR truth, relative to the scene

    @property
    def turned_by(self) -> int:
        """The EXIF orientation that takes the stored pixels to the camera's."""
        return self.orientation if self.posed_upright else 1

    @property
    def rotation(self) -> NDArray[np.float64]:
        return np.array(self.world_to_camera)[:, :3]

    @property
    def position(self) -> NDArray[np.float64]:
        return -self.rotation.T @ np.array(self.world_to_camera)[:, 3]

    @property
    def picture_up(self) -> NDArray[np.float64]:
        return np.array(_UPRIGHT[1 if self.posed_upright else self.orientation]) @ self.rotation[:2]

    def faces(self) -> dict[Face | None, "View"]:
        """The view itself if one pinhole covers it, or else a view of each face of the cube that it reaches."""
        if not self.camera.is_wide:
            return {None: self}
        poses = {face: (face.turn @ self.world_to_camera).tolist() for face in faces_of(self.camera)}
        return {f: replace(self, camera=f.camera, world_to_camera=tuple(map(tuple, pose))) for f, pose in poses.items()}


@dataclass(frozen=True)
class Part:
    """Which of `Survey.training_photos` a training view is cut from, and where."""

    photo: int
    face: Face | None
    view: View


@dataclass(frozen=True)
class Survey:
    """Gaussians live in scene units, (input − centre) / unit, so that float32 and the recipe suit any model."""

    views: tuple[View, ...]
    centre: Vector3  # the middle of the cameras
    unit: float  # the typical distance from a camera to what it shows
    up: Vector3
    scale: Scale = "exif"
    best_mid_grey_cd_m2: float | None = None  # the best exposure of a bracket

    @cached_property
    def training_photos(self) -> tuple[View, ...]:
        return tuple(view for view in self.views if not view.held_out)

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        parts = []
        for index, photo in enumerate(self.training_photos):
            for face, view in photo.faces().items():
                levels = (
                    (photo.mid_grey_cd_m2 or 0) * 2 ** (BRACKET_STEP_STOPS * (1 + n)) for n in range(photo.darker_shots)
                )
                parts += [
                    Part(index, face, shot) for shot in (view, *(replace(view, mid_grey_cd_m2=x) for x in levels))
                ]
        return tuple(parts)

    @cached_property
    def training_views(self) -> tuple[View, ...]:
        """What training draws: each photo, or each face of a wide one, and each darker shot of a linear one."""
        return tuple(part.view for part in self.parts)

    @cached_property
    def shared_poses(self) -> list[list[int]]:
        """Training views grouped by camera and pose, each group led by the one exposed most like the reference."""
        groups: dict[tuple, list[int]] = defaultdict(list)
        for index, view in enumerate(self.training_views):
            groups[view.camera, view.world_to_camera].append(index)
        stops = [abs(math.log(self.exif_gain(view) or 1)) for view in self.training_views]
        return [sorted(group, key=stops.__getitem__) for group in groups.values()]

    @property
    def best_photos(self) -> list[View]:
        """The training photos, without the other shots of each bracket."""
        return [self.training_photos[n] for n in dict.fromkeys(self.parts[g[0]].photo for g in self.shared_poses)]

    @cached_property
    def first_parts(self) -> dict[View, int]:
        """For each training photo and training view, its first place in `training_views`."""
        pairs = list(enumerate(self.parts))[::-1]
        return {view: index for index, part in pairs for view in (part.view, self.training_photos[part.photo])}

    @property
    def is_linear(self) -> bool:
        return is_linear(self.views[0].name)

    @cached_property
    def test_views(self) -> tuple[View, ...]:
        return tuple(view for view in self.views if view.held_out)

    @cached_property
    def depth_views(self) -> list[int]:
        """Which training views light recovery and coverage look at: an even spread, and the darkest."""
        total = len(self.training_views)
        darkest = np.argsort([-(view.mid_grey_cd_m2 or 0) for view in self.training_views], stable=True)
        spread = np.linspace(0, total - 1, min(total, _SPREAD_VIEWS)).round().astype(np.int64)
        return np.union1d(spread, darkest[:_DARKEST_VIEWS]).tolist()

    @cached_property
    def reference_mid_grey_cd_m2(self) -> float | None:
        """The exposure that LDR colours are stored at, if any training photo states its own."""
        known = [view.mid_grey_cd_m2 for view in self.training_photos if view.mid_grey_cd_m2]
        return self.best_mid_grey_cd_m2 or (median_low(known) if known else None)

    def exif_gain(self, view: View) -> float | None:
        """How much brighter the photo is than the reference exposure, if both are known."""
        reference = self.reference_mid_grey_cd_m2
        return reference / view.mid_grey_cd_m2 if reference and view.mid_grey_cd_m2 else None

    def to_scene(self, points: ArrayLike) -> NDArray[np.float64]:
        return (np.asarray(points, np.float64) - self.centre) / self.unit

    def pinhole(self, view: View) -> Pinhole:
        """The view's undistorted camera, in scene units."""
        return replace(view.camera.pinhole, world_to_camera=pose_matrix(view.rotation, self.to_scene(view.position)))

    def corrected(self, corrections: NDArray[np.floating]) -> "Survey":
        """With each training photo turned and shifted by its row [6] of `corrections`, in scene units."""
        rows, views = iter(corrections * np.repeat([1, self.unit], 3)), []
        for view in self.views:
            pose = None if view.held_out else corrected_pose(np.array(view.world_to_camera), next(rows))[:3]
            views.append(view if pose is None else replace(view, world_to_camera=tuple(map(tuple, pose.tolist()))))
        return replace(self, views=tuple(views))

    def view_named(self, name: str) -> View:
        """The view of a photo, given its name with or without the folder or suffix, in any letter case."""
        wanted = name.replace("\\", "/")
        views = self.views
        matches = [view for view in views if view.name == wanted] or [
            view for view in views if wanted.casefold() in _aliases(view)
        ]
        if len(matches) != 1:
            problem = f"{len(matches)} photos match" if matches else "no posed photo is called"
            raise InputError(f"{problem} {name!r}; use a name such as {(matches or views)[0].name!r}")
        return matches[0]


def _aliases(view: View) -> set[str]:
    path = PurePosixPath(view.name.casefold())
    return {str(path), str(path.with_suffix("")), path.name, path.stem}


def pose_matrix(rotation: NDArray[np.float64], position: NDArray[np.float64]) -> NDArray[np.float64]:
    """World to camera, from the camera's axes (as rows) and its position."""
    return np.vstack([np.column_stack([rotation, -rotation @ position]), [0, 0, 0, 1]])


def corrected_pose(world_to_camera: NDArray[np.float64], correction: NDArray[np.floating]) -> NDArray[np.float64]:
    """The camera turned about its centre by the rotation vector `correction[:3]`, and shifted by `correction[3:]`."""
    rotation, translation = world_to_camera[:3, :3], world_to_camera[:3, 3]
    turn = cv2.Rodrigues(correction[:3].astype(np.float64))[0]
    return pose_matrix(rotation @ turn.T, correction[3:] - rotation.T @ translation)


def estimate_up(views: list[View]) -> NDArray[np.float64]:
    """People pitch a camera freely but seldom roll it, so up is square to every picture's horizon.

    Where all the photos face one way that leaves the pitch open, and their mean upward direction settles it.
    """
    tops = np.array([view.picture_up for view in views])
    horizons = np.cross(tops, [view.rotation[2] for view in views])
    mean_top = tops.sum(0) + 1e-3 * tops[0]
    mean_top /= np.linalg.norm(mean_top)
    prior = 0.005 * (np.eye(3) - np.outer(mean_top, mean_top))
    up = mean_top
    for roll_scale in (0.5, 0.2, 0.1, 0.05, 0.05):  # reweighting sets aside the photos that were rolled
        weights = 1 / (1 + (horizons @ up / roll_scale) ** 2) ** 2
        up = np.linalg.eigh((horizons.T * weights) @ horizons / weights.sum() + prior)[1][:, 0]
    return up if up @ mean_top >= 0 else -up
