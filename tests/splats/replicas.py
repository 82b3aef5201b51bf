"""Small stand-ins for the HDR-NeRF dataset, in each of its layouts: the round room from 35 forward-facing poses."""

import json

import numpy as np
import pycolmap
from PIL import Image

from mono_hdr_gs.capture.cameras import Camera
from mono_hdr_gs.capture.survey import pose_matrix
from panorama_hdr import HdrImage, write_hdr
from tests import scenes

CAMERA = Camera("SIMPLE_PINHOLE", 80, 64, (70.0, 40.0, 32.0))
USUAL, SOFA, FLOWER = (1 / 8, 1 / 2, 2, 8, 32), (1 / 4, 1, 2, 4, 16), (1 / 3, 1 / 6, 1 / 10, 1 / 20, 1 / 45)
POSES = 35
POSITIONS = np.random.default_rng(5).uniform(-1, 1, (POSES, 3)) * [0.5, 0.4, 0.1]
ROTATIONS = [scenes.looking([0, 2.2, -2] - position) for position in POSITIONS]  # the lamp is near the top edge


def radiance(pose):
    return (scenes.true_view_cd_m2(CAMERA, ROTATIONS[pose], POSITIONS[pose]) / 100).astype(np.float32)


def write_bracket(path, pose, exposures, gain=1):
    """`path` has a {} for the shot's number."""
    path.parent.mkdir(parents=True, exist_ok=True)
    for shot, exposure in enumerate(exposures):
        light = radiance(pose) * exposure * gain
        picture = Image.fromarray(np.rint(255 * (light / (1 + light)) ** (1 / 2.2)).astype(np.uint8))
        picture.convert("RGBA" if path.suffix == ".png" else "RGB").save(str(path).format(shot), quality=98)


def write_truth(path, pose):
    write_hdr(path, HdrImage(radiance(pose), False, "perspective"))


def released_synthetic(folder, exposures=USUAL):
    for split, poses in (("train", range(0, POSES, 2)), ("test", range(1, POSES, 2))):
        frames, table = [], {}
        for number, pose in enumerate(poses):
            write_bracket(folder / split / f"r_{number}_{{}}.png", pose, exposures)
            matrix = np.vstack([np.column_stack([ROTATIONS[pose].T * [1, -1, -1], POSITIONS[pose]]), [0, 0, 0, 1]])
            frames.append({"file_path": f"./{split}/r_{number}", "transform_matrix": matrix.tolist()})
            table |= {f"./{split}/r_{number}_{shot}.png": exposure for shot, exposure in enumerate(exposures)}
            if split == "test":
                write_truth(folder / f"test_hdr/hdr_{number:03d}.exr", pose)
        angle = 2 * np.arctan(CAMERA.width / 2 / CAMERA.params[0])
        (folder / f"transforms_{split}.json").write_text(json.dumps({"camera_angle_x": angle, "frames": frames}))
        (folder / f"exposure_{split}.json").write_text(json.dumps(table))
    return folder


def released_real(folder):
    rows = []
    for pose in range(POSES):
        write_bracket(folder / f"input_images/{pose:03d}_{{}}.jpg", pose, FLOWER, gain=30)
        right, down, forward = ROTATIONS[pose]
        lens = 4 * np.array([CAMERA.height, CAMERA.width, CAMERA.params[0]])  # stated at full size
        matrix = np.column_stack([down, right, -forward, POSITIONS[pose], lens])
        rows += [[*matrix.ravel(), 2, 4, seconds] for seconds in FLOWER]
    np.save(folder / "poses_bounds_exps.npy", rows)
    return folder


def repacked_synthetic(folder, exposures=USUAL):
    for pose in range(POSES):
        write_bracket(folder / f"images/{pose}_{{}}.png", pose, exposures)
        write_truth(folder / f"exr/{pose}.exr", pose)
    return _with_model(folder, "{}_2.png")


def repacked_real(folder):
    return _with_model(released_real(folder), "{:03d}_0.jpg")


def _with_model(folder, name):
    model, camera, points = pycolmap.Reconstruction(), CAMERA.to_colmap(), 3 * scenes.sphere_directions(1500)
    camera.camera_id = 1
    model.add_camera_with_trivial_rig(camera)
    points = points[points @ ROTATIONS[0][2] > 2.5]
    for number, pose in enumerate(np.random.default_rng(0).permutation(POSES), 1):  # ids are not in name order
        keypoints = camera.img_from_cam((points - POSITIONS[pose]) @ ROTATIONS[pose].T)
        image = pycolmap.Image(name=name.format(pose), keypoints=keypoints, camera_id=1, image_id=number)
        model.add_image_with_trivial_frame(image, pycolmap.Rigid3d(pose_matrix(ROTATIONS[pose], POSITIONS[pose])[:3]))
    for index, point in enumerate(points):
        model.add_point3D(point, pycolmap.Track([pycolmap.TrackElement(n + 1, index) for n in range(POSES)]))
    (folder / "sparse/0").mkdir(parents=True)
    model.write_binary(folder / "sparse/0")
    return folder
