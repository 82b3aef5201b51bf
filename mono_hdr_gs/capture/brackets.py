"""Captures with several exposures at each pose."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median_low
from typing import Literal

import numpy as np

from mono_hdr_gs.capture.folders import NameIndex
from mono_hdr_gs.capture.photo_files import read_pixels
from mono_hdr_gs.capture.poses import PosedPhoto
from mono_hdr_gs.capture.survey import View
from panorama_hdr.camera.exposure import MID_GREY
from panorama_hdr.errors import InputError

ExposureChoice = int | Literal["all", "middle"] | None  # "middle" takes one exposure only where there are brackets

_SAMPLED = 5
_MAX_IMBALANCE = 4
_APART = 1.5  # a ratio of exposures
_ONE_WAY, _FAR_APART = 0.95, 4  # the length of the mean heading, and a ratio of exposures
_NUMBERED = re.compile(r"(.+)_(\d)\.\w+")


def pose_and_shot(name: str) -> tuple[str, int] | None:
    """
    >>> pose_and_shot("left/012_4.jpg"), pose_and_shot("IMG_0042.jpg")
    (('left/012', 4), None)
    """
    return (match[1], int(match[2])) if (match := _NUMBERED.fullmatch(name)) else None


def with_siblings(photos: list[PosedPhoto], files: Sequence[str]) -> list[PosedPhoto] | None:
    """If the photos are named POSE_SHOT and just one shot of every pose is posed, all the shots with that pose."""
    shots: dict[str, list[str]] = defaultdict(list)
    for file in files:
        if numbered := pose_and_shot(file):
            shots[numbered[0]].append(file)
    index = NameIndex(files)
    poses = [(pose_and_shot(index.find(photo.name) or "") or [""])[0] for photo in photos] if shots else []
    if not poses or len(set(poses)) < len(poses) or any(len(shots.get(pose, ())) < 2 for pose in poses):
        return None
    return [replace(photo, name=file) for photo, pose in zip(photos, poses, strict=True) for file in shots[pose]]


def brackets(views: Iterable[View]) -> list[list[View]]:
    """The sets of photos that share a pose and state different exposures, each from dark to bright."""
    by_pose: dict[tuple, dict[float, View]] = defaultdict(dict)
    for view in views:
        if view.mid_grey_cd_m2:
            by_pose[view.camera, view.world_to_camera][-view.mid_grey_cd_m2] = view
    return [[shots[level] for level in sorted(shots)] for shots in by_pose.values() if len(shots) > 1]


def are_all_bracketed(views: Sequence[View]) -> bool:
    """Whether every pose has exposures well apart. Numbered photos that do not may come from the cameras of a rig."""
    spans = [(shots[0].mid_grey_cd_m2 or 0) / (shots[-1].mid_grey_cd_m2 or 1) for shots in brackets(views)]
    return sum(span > _APART for span in spans) == len({view.world_to_camera for view in views})


def sampled_brackets(views: Iterable[View], count: int) -> list[list[View]]:
    found = brackets(views)
    return found[:: max(1, -(-len(found) // count))]


def spread_brackets(views: Sequence[View]) -> list[list[View]]:
    """Stand-ins for brackets where photos all face one way, at a few exposures far apart: one photo from each."""
    by_level = defaultdict(list)
    for view in views:
        by_level[view.mid_grey_cd_m2 or 0].append(view)
    facing_one_way = np.linalg.norm(np.mean([view.rotation[2] for view in views], axis=0)) > _ONE_WAY
    if not facing_one_way or len(by_level) > _SAMPLED or not 0 < _FAR_APART * min(by_level) <= max(by_level):
        return []
    if (rounds := max(map(len, by_level.values()))) > _MAX_IMBALANCE * min(map(len, by_level.values())):
        return []  # a few dark photos show only the lamps
    return [[photos[index % len(photos)] for photos in by_level.values()] for index in range(rounds)]


def best_exposure(training: list[View], folder: Path) -> float | None:
    """If most photos are in brackets, the mid grey of the shots whose median is typically nearest to mid grey.

    The middle of a bracket that covers the lamps is nearly black, which is a poor place to store colours.
    """
    if 2 * sum(map(len, brackets(training))) <= len(training):
        return None

    def offset(view: View) -> float:
        return abs(float(np.median(read_pixels(folder / view.name).values[::8, ::8])) - MID_GREY)

    return median_low(min(shots, key=offset).mid_grey_cd_m2 or 0 for shots in sampled_brackets(training, _SAMPLED))


def at_one_exposure(views: list[View], choice: ExposureChoice) -> list[View]:
    """The training and test views at one of the training exposures, counted from the darkest."""
    training = [view for view in views if not view.held_out]
    if choice is None or choice == "all" or (choice == "middle" and not brackets(training)):
        return views
    levels = sorted({view.mid_grey_cd_m2 for view in training if view.mid_grey_cd_m2}, reverse=True)
    if not levels:
        raise InputError("--exposure-index needs photos that state their exposure")
    if choice != "middle" and not 0 <= choice < len(levels):
        raise InputError(f"--exposure-index must be from 0 to {len(levels) - 1}, or all, not {choice}")
    level = levels[len(levels) // 2 if choice == "middle" else choice]
    return [view for view in views if view.mid_grey_cd_m2 == level]
