"""A COLMAP model with exact poses, whose points are triangulated from the photos alone."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pycolmap

from tools.rooms.views import View

SIFT_PEAK_THRESHOLD = 0.003  # under half COLMAP's default, because small photos have few features


def write_model(folder: Path, photos: Path, views: Mapping[str, View], max_points: int | None = None) -> int:
    """Write the model of the named photos, which share one lens, and return its number of points."""
    pycolmap.logging.minloglevel = int(pycolmap.logging.ERROR)
    pycolmap.set_random_seed(0)
    camera = _camera(next(iter(views.values())))
    with tempfile.TemporaryDirectory() as scratch:
        database = Path(scratch, "database.db")
        _match(database, photos, camera)
        with pycolmap.Database.open(database) as opened:
            image_ids = {image.name: image.image_id for image in opened.read_all_images()}
        posed = pycolmap.Reconstruction()
        posed.add_camera_with_trivial_rig(camera)
        for name, view in views.items():
            image = pycolmap.Image(name, camera_id=camera.camera_id, image_id=image_ids[name])
            posed.add_image_with_trivial_frame(image, _world_to_camera(view))
        options = pycolmap.IncrementalPipelineOptions(random_seed=0)
        options.triangulation.ignore_two_view_tracks = False
        triangulated = pycolmap.triangulate_points(posed, database, photos, scratch, options=options)
    if max_points is not None:
        point_ids = np.random.default_rng(0).permutation(sorted(triangulated.points3D))
        for point_id in point_ids[max_points:].tolist():
            triangulated.delete_point3D(point_id)
    model = _without_unmatched_keypoints(triangulated, camera, views)
    folder.mkdir(parents=True)
    model.write(folder)
    return model.num_points3D()


def _camera(view: View) -> pycolmap.Camera:
    params = [view.focal_px, view.focal_px, view.width / 2, view.height / 2]
    return pycolmap.Camera(camera_id=1, model="PINHOLE", width=view.width, height=view.height, params=params)


def _world_to_camera(view: View) -> pycolmap.Rigid3d:
    turn = view.camera_to_world.T
    return pycolmap.Rigid3d(pycolmap.Rotation3d(turn), -turn @ view.position_m)


def _match(database: Path, photos: Path, camera: pycolmap.Camera) -> None:
    reader = pycolmap.ImageReaderOptions(camera_model="PINHOLE", camera_params=camera.params_to_string())
    extraction, verification = pycolmap.FeatureExtractionOptions(), pycolmap.TwoViewGeometryOptions()
    extraction.sift.peak_threshold = SIFT_PEAK_THRESHOLD
    extraction.num_threads = 1  # keeps the image ids in name order
    verification.ransac.random_seed = 0
    pycolmap.extract_features(
        database, photos, camera_mode=pycolmap.CameraMode.SINGLE, reader_options=reader, extraction_options=extraction
    )
    pycolmap.match_exhaustive(database, verification_options=verification)


def _without_unmatched_keypoints(
    source: pycolmap.Reconstruction, camera: pycolmap.Camera, views: Mapping[str, View]
) -> pycolmap.Reconstruction:
    """Keypoints that observe no point would otherwise be most of the model's bytes."""
    model = pycolmap.Reconstruction()
    model.add_camera_with_trivial_rig(camera)
    tracks = {point_id: pycolmap.Track() for point_id in sorted(source.points3D)}
    for image_id, image in sorted(source.images.items()):
        matched = [keypoint for keypoint in image.points2D if keypoint.has_point3D()]
        keypoints = np.reshape([keypoint.xy for keypoint in matched], (-1, 2))
        kept = pycolmap.Image(image.name, keypoints=keypoints, camera_id=camera.camera_id, image_id=image_id)
        model.add_image_with_trivial_frame(kept, _world_to_camera(views[image.name]))
        for index, keypoint in enumerate(matched):
            tracks[keypoint.point3D_id].add_element(image_id, index)
    for point_id, track in tracks.items():
        model.add_point3D(source.points3D[point_id].xyz, track, source.points3D[point_id].color)
    model.update_point_3d_errors()
    return model
