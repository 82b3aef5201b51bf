"""An analytic room, and a plain camera for it. Neither uses the package."""

import numpy as np
from PIL import Image
from PIL.ExifTags import IFD, Base

WALL_CD_M2, LAMP_CD_M2 = 60, 6000
MID_GREY_SECONDS = 15.4 * 4 / (100 * WALL_CD_M2)  # at f/2 and ISO 100
LAMP = np.array([0.35, 0.75, -0.56]) / np.linalg.norm([0.35, 0.75, -0.56])


def sphere(height=128):
    polar = (np.arange(height)[:, None] + 0.5) / height * np.pi
    azimuth = ((np.arange(2 * height) + 0.5) / height - 1) * np.pi
    return np.stack(
        np.broadcast_arrays(np.sin(polar) * np.sin(azimuth), np.cos(polar), -np.sin(polar) * np.cos(azimuth)), -1
    )


def fisheye(side=256, fov_deg=180):
    """Directions, which are NaN outside the circle."""
    x, y = np.meshgrid(*[((np.arange(side) + 0.5) / side - 0.5) * np.radians(fov_deg)] * 2)
    angle = np.where(np.hypot(x, y) > np.radians(fov_deg) / 2, np.nan, np.hypot(x, y))
    return np.stack([np.sin(angle) * x / angle, -np.sin(angle) * y / angle, -np.cos(angle)], -1)


def room(directions, lamp_cd_m2=LAMP_CD_M2):
    """cd/m² [..., 3]: patterned walls, a darker floor and a round lamp with a halo."""
    x, y, z = np.moveaxis(directions, -1, 0)
    pattern = np.exp(0.35 * np.sin(9 * x + 2) * np.sin(7 * z) + 0.25 * np.sin(13 * y + 5 * x))
    tint = 1 + 0.15 * np.stack([np.sin(5 * z), 0 * x, np.cos(4 * x)], -1)
    off_lamp = np.arccos(np.clip(directions @ LAMP, -1, 1))
    lamp = lamp_cd_m2 * (np.clip((0.13 - off_lamp) / 0.03, 0, 1) + 0.02 * np.exp(-off_lamp / 0.15))
    return np.nan_to_num((WALL_CD_M2 * pattern * (0.7 + 0.3 * np.tanh(8 * y + 2)))[..., None] * tint + lamp[..., None])


def upward_lux(cd_m2):
    weights = np.diff(np.sin(np.minimum(np.linspace(0, np.pi, len(cd_m2) + 1), np.pi / 2)) ** 2)
    return float(np.pi * weights @ (cd_m2 @ [0.2126, 0.7152, 0.0722]).mean(axis=1))


def srgb(light):
    return np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)


def s_curve(light):
    return 1.25 * light / (light + 0.25)


def save_photo(path, cd_m2, stops=0, response=srgb, exif=True, gpano=None, stated_stops=None, orientation=1):
    grid = np.linspace(0, 1, 4096)
    light = cd_m2 / WALL_CD_M2 * 2.0**stops * np.interp(118 / 255, response(grid), grid)
    light = np.clip(np.random.default_rng(0).normal(light, np.sqrt(light / 15000)), 0, 1)
    tags = Image.Exif()
    tags[Base.Orientation] = orientation
    if exif:
        seconds = MID_GREY_SECONDS * 2.0 ** (stops if stated_stops is None else stated_stops)
        tags[IFD.Exif] = {Base.ExposureTime: seconds, Base.FNumber: 2.0, Base.ISOSpeedRatings: 100}
    path.parent.mkdir(parents=True, exist_ok=True)
    extra = {"xmp": xmp(gpano)} if gpano else {}
    Image.fromarray(np.rint(255 * response(light)).astype(np.uint8)).save(path, quality=95, exif=tags, **extra)
    return path


def xmp(properties, as_elements=False):
    attributes = "" if as_elements else " ".join(f'GPano:{name}="{value}"' for name, value in properties.items())
    elements = "".join(f"<GPano:{name}>{value}</GPano:{name}>" for name, value in properties.items()) * as_elements
    return (
        '<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?><x:xmpmeta xmlns:x="adobe:ns:meta/">'
        '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        f'<rdf:Description xmlns:GPano="http://ns.google.com/photos/1.0/panorama/" {attributes}>{elements}'
        '</rdf:Description></rdf:RDF></x:xmpmeta>\n   <?xpacket end="w"?>\0'
    ).encode()


def crop(left, top, width, height, full_height):
    names = (
        "CroppedAreaLeft",
        "CroppedAreaTop",
        "CroppedAreaImageWidth",
        "CroppedAreaImageHeight",
        "FullPanoWidth",
        "FullPanoHeight",
    )
    values = left, top, width, height, 2 * full_height, full_height
    return {f"{name}Pixels": value for name, value in zip(names, values, strict=True)}
