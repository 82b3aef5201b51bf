"""Reading COLMAP models, binary or text."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from mono_hdr_gs.capture.binary_check import check_binary_model
from mono_hdr_gs.capture.cameras import Camera
from mono_hdr_gs.capture.folders import child
from mono_hdr_gs.capture.poses import PosedPhoto, Poses
from panorama_hdr.errors import InputError

# An id, seven numbers of pose, a camera and a name with a suffix, which no line of points has.
_IMAGE_LINE = re.compile(r"(\d{1,10})(?: \S+){7} \d+ (.{0,1000}\.[A-Za-z]{3,4})\s*$")


def read_colmap(folder: Path) -> Poses | None:
    """The model with the most posed photos, since COLMAP numbers its models in no order of size."""
    sparse = child(folder, "sparse")
    places = [sparse, *sorted(sparse.iterdir())] if sparse.is_dir() else []
    places = [place for place in (*places, folder) if any(map(Path.is_file, _model_files(place)))]
    if not places:
        return None
    import pycolmap  # after NumPy: imported first, it breaks zlib for the whole process

    kinds = [kind for kind in pycolmap.CameraModelId.__members__.values() if kind.value >= 0]
    counts = {kind.value: len(pycolmap.Camera.create_from_model_id(1, kind, 1, 1, 1).params) for kind in kinds}
    models = {}
    for place in places:
        check_binary_model(place, counts)
        try:
            models[place] = pycolmap.Reconstruction(place)
        except (ValueError, RuntimeError, IndexError, MemoryError) as error:
            raise InputError(f"{place}: the COLMAP model is damaged or incomplete ({error})") from error
    return _poses(*max(models.items(), key=lambda item: item[1].num_reg_images()))


def _model_files(place: Path) -> list[Path]:
    return [place / f"{name}.{suffix}" for name in ("cameras", "points3D") for suffix in ("bin", "txt")]


def _poses(source: Path, model: Any) -> Poses:
    seen: dict[int, list[int]] = {image_id: [] for image_id, image in model.images.items() if image.has_pose}
    model.update_point_3d_errors()  # the stored errors may predate a change of poses
    points, errors_px = np.zeros((model.num_points3D(), 3)), []
    for index, (_, point) in enumerate(sorted(model.points3D.items())):
        points[index] = point.xyz
        errors_px += [point.error] if point.track.length() and point.error < np.inf else []
        for element in point.track.elements:
            seen.get(element.image_id, []).append(index)
    cameras = {
        number: Camera(camera.model.name, camera.width, camera.height, tuple(camera.params.tolist()))
        for number, camera in model.cameras.items()
    }
    photos, whole_names = (
        [],
        {} if (source / "images.bin").is_file() else _names_in_text(source / "images.txt", set(seen)),
    )
    for image_id, indices in seen.items():
        image = model.images[image_id]
        try:
            name = whole_names.get(image_id) or image.name
        except UnicodeDecodeError as error:
            raise InputError(f"{source}: a photo's name is not UTF-8: {error.object[:80]!r}") from error
        pose = image.cam_from_world().matrix()  # through its rig, if it has one
        photos.append(PosedPhoto(name, cameras[image.camera_id], pose, np.unique(np.array(indices, np.int64))))
    longest_px = max((max(camera.width, camera.height) for camera in cameras.values()), default=1)
    return Poses(
        source, photos, points, None, float(np.median(errors_px)) / max(longest_px, 1) if errors_px else np.inf
    )


def _names_in_text(path: Path, loaded: set[int]) -> dict[int, str]:
    """COLMAP's own reader cuts a name at its first space, and drops a photo whose line of points is missing."""
    with path.open(encoding="utf-8", errors="surrogateescape") as file:
        names = {int(match[1]): match[2].rstrip() for match in map(_IMAGE_LINE.match, file) if match}
    if dropped := sorted(names.keys() - loaded):
        raise InputError(
            f"{path}: each photo needs a second line, even an empty one; {names[dropped[0]]!r} was not read"
        )
    return names
