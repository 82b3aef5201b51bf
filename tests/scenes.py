"""Captures and runs that the tests make, with answers known in closed form."""

import numpy as np
import pycolmap
import torch
from PIL import ExifTags, Image

from mono_hdr_gs.capture.cameras import Camera
from mono_hdr_gs.capture.survey import Survey, View, pose_matrix
from mono_hdr_gs.raster.interface import Gaussians
from mono_hdr_gs.scene.converters import SHAPE_TERMS, Converters
from mono_hdr_gs.scene.run import Run
from panorama_hdr.camera.response import linear_to_srgb, srgb_to_linear

CLIP_CD_M2 = 100.0
MID_GREY_CD_M2 = CLIP_CD_M2 * float(srgb_to_linear(118 / 255))
SRGB = Converters.from_parameters(torch.zeros(SHAPE_TERMS + 1))
ROOM_RADIUS = 3.0
LAMP_DEG, LAMP_CD_M2 = 14, 2000.0
PINHOLE = Camera("PINHOLE", 96, 72, (50.0, 52.0, 44.0, 38.5))


def sphere_directions(count):
    """An even spread, by the golden angle."""
    y = 1 - (2 * np.arange(count) + 1) / count
    angle = np.arange(count) * np.pi * (3 - 5**0.5)
    return np.stack([np.sqrt(1 - y * y) * np.cos(angle), y, np.sqrt(1 - y * y) * np.sin(angle)], 1)


def looking(forward, up=(0, 1, 0)):
    """Camera axes as rows."""
    right = np.cross(forward, up)
    return np.array([axis / np.linalg.norm(axis) for axis in (right, np.cross(forward, right), forward)])


def wall_cd_m2(directions):
    """A round room with patterned walls and a lamp overhead: RGB luminance towards each unit direction."""
    waves = np.random.default_rng(0).normal(size=(3, 12)) * 5
    pattern = np.sin(directions @ waves + np.arange(12)).reshape(*directions.shape[:-1], 3, 4).mean(-1)
    return np.where(directions[..., 1:2] > np.cos(np.radians(LAMP_DEG)), LAMP_CD_M2, 18 * np.exp(1.4 * pattern))


def wall_directions(position, rays):
    rays = rays / np.linalg.norm(rays, axis=-1, keepdims=True)
    along = rays @ position
    return (
        position + rays * (np.sqrt(along**2 + ROOM_RADIUS**2 - position @ position) - along)[..., None]
    ) / ROOM_RADIUS


class RoundRoom:
    """What `write_capture` asks of a room."""

    points = ROOM_RADIUS * sphere_directions(300)
    wander = 0.7  # how far the camera strays from the origin

    def cd_m2(self, position, rays):
        return wall_cd_m2(wall_directions(position, rays))


ROUND_ROOM = RoundRoom()


def true_view_cd_m2(camera, rotation, position, room=ROUND_ROOM):
    pixels = np.stack(np.meshgrid(np.arange(camera.width), np.arange(camera.height)), -1).reshape(-1, 2) + 0.5
    rays = np.nan_to_num(camera.to_colmap().cam_ray_from_img(pixels), nan=1) @ rotation
    return room.cd_m2(position, rays).reshape(camera.height, camera.width, 3)


def true_lux(position, normal, room=ROUND_ROOM):
    directions = sphere_directions(400_000)
    luminance = room.cd_m2(np.array(position, float), directions) @ [0.2126, 0.7152, 0.0722]
    return 4 * np.pi * np.mean(luminance * np.maximum(directions @ normal, 0))


def write_capture(
    folder,
    views=32,
    camera=PINHOLE,
    exif=True,
    stops=(0,),
    encode=linear_to_srgb,
    text=False,
    scale=1.0,
    shift=0.0,
    room=ROUND_ROOM,
    falloff=1.0,
):
    """Photographs a room through a lens that passes `falloff`.

    The model's frame is the room's, times `scale`, plus `shift`."""
    (folder / "images").mkdir(parents=True)
    (folder / "sparse/0").mkdir(parents=True)
    model, colmap = pycolmap.Reconstruction(), camera.to_colmap()
    colmap.camera_id = 1
    model.add_camera_with_trivial_rig(colmap)
    random = np.random.default_rng(1)
    points = room.points
    tracks = [pycolmap.Track() for _ in points]
    grid = np.linspace(0, 1, 4096)
    mid_grey = CLIP_CD_M2 * np.interp(118 / 255, encode(grid), grid)
    for index, forward in enumerate(random.permutation(sphere_directions(views))):
        position, rotation = random.uniform(-room.wander, room.wander, 3), looking(forward)
        gain = 2.0 ** stops[index % len(stops)]
        encoded = encode(np.minimum(true_view_cd_m2(camera, rotation, position, room) * falloff * gain / CLIP_CD_M2, 1))
        tags = Image.Exif()
        if exif:
            base = ExifTags.Base
            seconds = 15.4 * 4 / (mid_grey * 100) * gain
            tags[ExifTags.IFD.Exif] = {base.ExposureTime: seconds, base.FNumber: 2.0, base.ISOSpeedRatings: 100}
        name = f"{index:03d}.png"
        Image.fromarray(np.rint(255 * encoded).astype(np.uint8)).save(folder / "images" / name, exif=tags)

        in_camera = (points - position) @ rotation.T
        seen = np.flatnonzero(in_camera[:, 2] > 0.8 * np.linalg.norm(in_camera, axis=1))
        image = pycolmap.Image(
            name=name, keypoints=colmap.img_from_cam(in_camera[seen]), camera_id=1, image_id=index + 1
        )
        model.add_image_with_trivial_frame(image, pycolmap.Rigid3d(pose_matrix(rotation, position * scale + shift)[:3]))
        for keypoint, point in enumerate(seen):
            tracks[point].add_element(index + 1, keypoint)
    for point, track in zip(points, tracks, strict=True):
        if track.length():
            model.add_point3D(point * scale + shift, track)
    (model.write_text if text else model.write_binary)(folder / "sparse/0")
    return folder


def painted_sphere(paint, count=6000, directions=None, mid_grey_cd_m2=MID_GREY_CD_M2):
    """A run built by hand: an opaque shell round the origin. `paint` maps directions to LDR colours."""
    points = sphere_directions(count)
    gaussians = Gaussians(
        torch.tensor(points.T).float().contiguous(),
        torch.eye(4, 1).repeat(1, count),
        torch.full((3, count), np.log(3 / count**0.5)),
        torch.full((1, count), 3.0),
        torch.tensor(np.broadcast_to(paint(points), points.shape).T.copy()).float(),
        torch.zeros(0, count),
    )
    camera = Camera("SIMPLE_PINHOLE", 400, 400, (200.0, 200.0, 200.0))
    views = tuple(
        View(
            f"{index}.jpg",
            camera,
            tuple(map(tuple, pose_matrix(looking(forward), np.zeros(3))[:3])),
            mid_grey_cd_m2,
            1,
            False,
        )
        for index, forward in enumerate(sphere_directions(30) if directions is None else directions)
    )
    survey = Survey(views, (0.0, 0.0, 0.0), 1.0, (0.0, 1.0, 0.0))
    return Run(
        "sphere",
        "nowhere",
        survey,
        gaussians,
        SRGB,
        np.zeros((len(views), 3), np.float32),
        1600,
        None,
        1,
        1,
    )
