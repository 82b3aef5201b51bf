"""Solving for poses with pycolmap, from features and matches."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pycolmap  # after NumPy: imported first, it breaks zlib for the whole process
import torch

from mono_hdr_gs.posing.features import Features, likely_pairs, likely_partners, match

_MIN_INLIERS = 20
_ENOUGH_REGISTERED = 0.9
_FULL_FRAME_DIAGONAL_MM = 43.27


@dataclass(frozen=True)
class Lens:
    """Photos with equal lenses share one camera."""

    model: str
    width: int
    height: int
    focal_mm: float | None  # some makers state only this, which tells zoom settings apart
    focal_35mm: float | None

    def first_guess(self, camera_id: int) -> pycolmap.Camera:
        longer = max(self.width, self.height)
        focal_px = longer / 3 if "FISHEYE" in self.model else 1.2 * longer
        if known := bool(self.focal_35mm and "FISHEYE" not in self.model):
            focal_px = (self.focal_35mm or 0) / _FULL_FRAME_DIAGONAL_MM * np.hypot(self.width, self.height)
        camera = pycolmap.Camera.create_from_model_name(camera_id, self.model, focal_px, self.width, self.height)
        camera.has_prior_focal_length = known or camera.is_spherical()
        return camera


@dataclass(frozen=True)
class Photo:
    name: str
    lens: Lens
    features: Features


def solve(
    photos: list[Photo], later: list[Photo], scratch: Path, report: Callable[[str, int, int], None]
) -> pycolmap.Reconstruction | None:
    """The largest model of `photos`. Those in `later` are then placed in it, and change nothing else."""
    pycolmap.logging.minloglevel = int(pycolmap.logging.FATAL)
    pycolmap.set_random_seed(0)
    database, threads = scratch / "features.db", torch.get_num_threads()
    camera_ids = {lens: number for number, lens in enumerate(dict.fromkeys(photo.lens for photo in photos), 1)}
    _write_matches(database, photos, camera_ids, report)

    report("Solving poses", 0, 3)
    geometry = pycolmap.TwoViewGeometryOptions()
    geometry.ransac.random_seed = 0
    verifier = pycolmap.GeometricVerifierOptions(num_threads=threads)
    pycolmap.geometric_verification(database, verifier, two_view_geometry_options=geometry)
    report("Solving poses", 1, 3)
    if not all(lens.first_guess(1).has_prior_focal_length for lens in camera_ids):
        pycolmap.calibrate_view_graph(database, pycolmap.ViewGraphCalibrationOptions(random_seed=0))
    options = pycolmap.GlobalPipelineOptions(num_threads=threads, random_seed=0)
    models = list(pycolmap.global_mapping(database, scratch, scratch / "global", options).values())
    report("Solving poses", 2, 3)
    if max((model.num_reg_images() for model in models), default=0) < _ENOUGH_REGISTERED * len(photos):
        slower = pycolmap.IncrementalPipelineOptions(num_threads=threads, random_seed=0, extract_colors=False)
        models += pycolmap.incremental_mapping(database, scratch, scratch / "incremental", slower).values()
    if not models:
        return None
    model = max(models, key=lambda model: model.num_reg_images())
    for number, photo in enumerate(later, len(photos) + 1):
        _place(model, photo, number, camera_ids.get(photo.lens, 0), photos)
    report("Solving poses", 3, 3)
    return model


def _write_matches(
    path: Path, photos: list[Photo], camera_ids: dict[Lens, int], report: Callable[[str, int, int], None]
) -> None:
    with pycolmap.Database.open(path) as database, pycolmap.DatabaseTransaction(database):
        for lens, number in camera_ids.items():
            camera, rig = lens.first_guess(number), pycolmap.Rig(rig_id=number)
            rig.add_ref_sensor(camera.sensor_id)
            database.write_camera(camera, use_camera_id=True)
            database.write_rig(rig, use_rig_id=True)
        for number, photo in enumerate(photos, 1):
            image = pycolmap.Image(name=photo.name, camera_id=camera_ids[photo.lens], image_id=number)
            frame = pycolmap.Frame(frame_id=number, rig_id=image.camera_id)
            frame.add_data_id(image.data_id)
            database.write_image(image, use_image_id=True)
            database.write_frame(frame, use_frame_id=True)
            database.write_keypoints(number, photo.features.keypoints)
        pairs = likely_pairs([photo.features for photo in photos])
        for done, (a, b) in enumerate(pairs, 1):
            if len(matches := match(photos[a].features.vectors(), photos[b].features.vectors())) >= _MIN_INLIERS:
                database.write_matches(a + 1, b + 1, matches)
            report("Matching photos", done, len(pairs))


def _place(model: pycolmap.Reconstruction, photo: Photo, number: int, camera_id: int, photos: list[Photo]) -> None:
    if not model.exists_camera(camera_id):
        return
    posed = [model.images[index] for index in sorted(model.reg_image_ids()) if index <= len(photos)]
    features, sightings = [photos[image.image_id - 1].features for image in posed], set()
    for partner in likely_partners(photo.features, features):
        keypoints = posed[partner].points2D
        for ours, theirs in match(photo.features.vectors(), features[partner].vectors()).tolist():
            if keypoints[theirs].has_point3D():
                sightings.add((ours, keypoints[theirs].point3D_id))
    if len(sightings) < _MIN_INLIERS:
        return
    indices, point_ids = zip(*sorted(sightings), strict=True)
    points = np.array([model.points3D[point_id].xyz for point_id in point_ids])
    options = pycolmap.AbsolutePoseEstimationOptions()
    options.ransac.random_seed, options.ransac.max_error = 0, max(4, max(photo.lens.width, photo.lens.height) / 400)
    found = pycolmap.estimate_and_refine_absolute_pose(
        photo.features.keypoints[list(indices)], points, model.cameras[camera_id], options
    )
    if found and found["num_inliers"] >= _MIN_INLIERS:
        image = pycolmap.Image(name=photo.name, camera_id=camera_id, image_id=number)
        model.add_image_with_trivial_frame(image, found["cam_from_world"])
