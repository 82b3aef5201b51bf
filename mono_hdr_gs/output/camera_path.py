"""Camera paths for fly-throughs, and PATH.json, the file that holds one."""

import json
import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass, fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np

from mono_hdr_gs.capture.cameras import Camera
from mono_hdr_gs.capture.survey import Vector3, View, pose_matrix
from mono_hdr_gs.output.flight import camera_axes, fly
from panorama_hdr.errors import InputError
from panorama_hdr.files.atomic import atomic_path

MAX_BYTES, MAX_KEYFRAMES, MAX_FRAMES, MAX_SIDE_PX = 2_000_000, 1000, 100_000, 8192
COLMAP_UP = (0.0, -1.0, 0.0)
_MAX_COORDINATE = 1e12


@dataclass(frozen=True)
class Keyframe:
    """A camera in the input model's frame. The directions may have any length, and need not be square."""

    position: Vector3
    forward: Vector3
    up: Vector3 = COLMAP_UP
    vertical_fov_deg: float = 60.0

    def __post_init__(self) -> None:
        for name in ("position", "forward", "up"):
            object.__setattr__(self, name, _vector(name, getattr(self, name)))
        object.__setattr__(self, "vertical_fov_deg", _number("vertical_fov_deg", self.vertical_fov_deg, 1, 170))
        for name in ("forward", "up"):
            if math.hypot(*getattr(self, name)) < 1 / _MAX_COORDINATE:
                raise InputError(f"{name} is 0 0 0, which has no direction")
        if math.hypot(*np.cross(self.forward, self.up)) < 1e-9 * math.hypot(*self.forward) * math.hypot(*self.up):
            raise InputError("forward is parallel to up; give the direction of the picture's top edge as up")


@dataclass(frozen=True)
class CameraPath:
    """A flight through the keyframes in order, and back to the first if `loop`. A mistake raises `InputError`."""

    keyframes: tuple[Keyframe, ...]
    width: int = 1280
    height: int = 720
    fps: float = 30.0
    seconds: float = 8.0
    loop: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "keyframes", tuple(self.keyframes))
        if not 1 <= len(self.keyframes) <= MAX_KEYFRAMES:
            raise InputError(f"a path needs from 1 to {MAX_KEYFRAMES} keyframes, not {len(self.keyframes)}")
        for name in ("width", "height"):
            if not (side := _number(name, getattr(self, name), 1, MAX_SIDE_PX)).is_integer():
                raise InputError(f"{name} must be a whole number of pixels, not {side}")
            object.__setattr__(self, name, int(side))
        object.__setattr__(self, "fps", _number("fps", self.fps, 1, 240))
        object.__setattr__(self, "seconds", _number("seconds", self.seconds, 0.001, MAX_FRAMES))
        if self.frames > MAX_FRAMES:
            raise InputError(f"seconds × fps gives {self.frames:,} frames, over the limit of {MAX_FRAMES:,}")
        if not isinstance(self.loop, bool):
            raise InputError(f"loop must be true or false, not {self.loop!r:.60}")

    @property
    def frames(self) -> int:
        return max(1, round(self.seconds * self.fps))


def read_camera_path(path: Path | str, default_up: Vector3 = COLMAP_UP) -> CameraPath:
    """Reads PATH.json. Keyframes that state no `up` get `default_up`."""
    path = Path(path)
    try:
        with path.open("rb") as file:
            text = file.read(MAX_BYTES + 1)
        if len(text) > MAX_BYTES:
            raise InputError(f"over the limit of {MAX_BYTES:,} bytes for a camera path")
        return _camera_path(json.loads(text, object_pairs_hook=_without_repeats), default_up)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except OSError as error:
        raise InputError(f"{path}: cannot read: {error.strerror or error}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON: {error}") from error


def write_camera_path(path: Path | str, camera_path: CameraPath) -> None:
    """Writes PATH.json atomically, with one keyframe on each line."""
    settings = asdict(camera_path)
    keyframes = ",\n".join(f"    {json.dumps(keyframe)}" for keyframe in settings.pop("keyframes"))
    with atomic_path(path) as temporary:
        temporary.write_text(f'{{\n  {json.dumps(settings)[1:-1]},\n  "keyframes": [\n{keyframes}\n  ]\n}}\n')


def path_views(camera_path: CameraPath) -> tuple[View, ...]:
    """One pinhole view for each frame, from the first keyframe to the last, or to one frame short of closing a loop."""
    keyframes, width, height = camera_path.keyframes, camera_path.width, camera_path.height
    ups = np.array([np.divide(keyframe.up, math.hypot(*keyframe.up)) for keyframe in keyframes])
    poses = fly(
        np.array([keyframe.position for keyframe in keyframes]),
        camera_axes(np.array([keyframe.forward for keyframe in keyframes]), ups),
        height / 2 / np.tan(np.radians([keyframe.vertical_fov_deg for keyframe in keyframes]) / 2),
        camera_path.frames,
        camera_path.fps,
        camera_path.loop,
        level_with=ups[0] if np.allclose(ups, ups[0]) else None,
    )
    digits = max(4, len(str(camera_path.frames - 1)))
    return tuple(
        new_view(f"frame_{index:0{digits}d}", centred_camera(width, height, focal_px), rotation, position)
        for index, (position, rotation, focal_px) in enumerate(zip(*poses, strict=True))
    )


def centred_camera(width: int, height: int, focal_px: float) -> Camera:
    return Camera("SIMPLE_PINHOLE", width, height, (float(focal_px), width / 2, height / 2))


def new_view(name: str, camera: Camera, rotation: np.ndarray, position: np.ndarray) -> View:
    """A view that no photo has, and so is at the reference exposure."""
    return View(name, camera, tuple(map(tuple, pose_matrix(rotation, position)[:3].tolist())), None, 1, True)


def _camera_path(content: Any, default_up: Vector3) -> CameraPath:
    settings = _entries(content, [field.name for field in fields(CameraPath)])
    if not isinstance(listed := settings.pop("keyframes", None), list):
        raise InputError('it needs "keyframes", a list such as [{"position": [0, 0, 0], "look_at": [0, 0, 1]}]')
    keyframes = []
    for number, entry in enumerate(listed, 1):
        try:
            keyframes.append(_keyframe(entry, default_up))
        except InputError as error:
            raise InputError(f"keyframe {number}: {error}") from error
    if len(keyframes) == 1:
        settings.setdefault("seconds", 0.001)  # a still
    return CameraPath(tuple(keyframes), **settings)


def _keyframe(content: Any, default_up: Vector3) -> Keyframe:
    settings = _entries(content, [*(field.name for field in fields(Keyframe)), "look_at"])
    settings.setdefault("up", default_up)
    if "position" not in settings or ("forward" in settings) == ("look_at" in settings):
        raise InputError('it needs "position", and either "forward" or "look_at"')
    if "look_at" in settings:
        target, position = _vector("look_at", settings.pop("look_at")), _vector("position", settings["position"])
        if target == position:
            raise InputError("look_at is the same point as position")
        settings["forward"] = np.subtract(target, position)
    return Keyframe(**settings)


def _entries(content: Any, known: list[str]) -> dict[str, Any]:
    """A JSON object without its nulls. An unknown key is refused, or a misspelling would pass for a default."""
    if not isinstance(content, dict):
        raise InputError(f"expected {{...}} with the keys {', '.join(known)}, not {content!r:.60}")
    if unknown := [key for key in content if key not in known]:
        close = get_close_matches(unknown[0][:60].lower(), known, 1)
        hint = f"did you mean {close[0]!r}?" if close else f"the keys are {', '.join(known)}"
        raise InputError(f"unknown key {unknown[0]!r:.60}; {hint}")
    return {key: value for key, value in content.items() if value is not None}


def _without_repeats(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    entries = {}
    for key, value in pairs:
        if key in entries:
            raise InputError(f"the key {key!r:.60} is given twice")
        entries[key] = value
    return entries


def _is_number(value: Any, low: float, high: float) -> bool:
    return isinstance(value, int | float | np.number) and not isinstance(value, bool) and bool(low <= value <= high)


def _number(name: str, value: Any, low: float, high: float) -> float:
    if not _is_number(value, low, high):
        raise InputError(f"{name} must be a number from {low:g} to {high:g}, not {value!r:.60}")
    return float(value)


def _vector(name: str, value: Any) -> Vector3:
    parts = value.tolist() if isinstance(value, np.ndarray) else value
    is_triple = isinstance(parts, list | tuple) and len(parts) == 3
    if not (is_triple and all(_is_number(part, -_MAX_COORDINATE, _MAX_COORDINATE) for part in parts)):
        raise InputError(f"{name} must be three numbers within ±{_MAX_COORDINATE:g}, as [x, y, z], not {parts!r:.60}")
    return float(parts[0]), float(parts[1]), float(parts[2])
