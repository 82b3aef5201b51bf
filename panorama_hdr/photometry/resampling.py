"""Moving pictures between lat-long and fisheye grids, in the frame of `sphere`."""

import cv2
import numpy as np

from panorama_hdr.photometry.sphere import Fisheye, latlong_angles

_PIXELS_PER_BAND = 2**17


def leaning(pitch_deg: float, roll_deg: float = 0.0) -> np.ndarray:
    """The rotation [3, 3] to the level frame, for a camera that looks up and dips its right side by these angles.

    >>> (leaning(90) @ [0, 0, -1]).round(6).tolist(), (leaning(0, 90) @ [1, 0, 0]).round(6).tolist()
    ([0.0, 1.0, -0.0], [0.0, -1.0, 0.0])
    """
    pitch, roll = (cv2.Rodrigues(np.radians(turn))[0] for turn in ([pitch_deg, 0.0, 0.0], [0.0, 0.0, -roll_deg]))
    return pitch @ roll


def sample_latlong(image: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Bilinear look-ups in a lat-long `image` along unit `directions` [3, H, W]."""
    return _remap(image, *latlong_pixels(directions, *image.shape[:2]))


def turn_latlong(images: list[np.ndarray], rotation: np.ndarray) -> list[np.ndarray]:
    """Lat-long `images` of one size, with what lay along d moved to `rotation` @ d."""
    height, width = images[0].shape[:2]
    turned, step = [np.empty_like(image) for image in images], max(1, _PIXELS_PER_BAND // width)
    for top in range(0, height, step):
        rows = slice(top, top + step)
        pixels = latlong_pixels(turned_latlong_directions(height, width, rotation.T, rows), height, width)
        for image, target in zip(images, turned, strict=True):
            target[rows] = _remap(image, *pixels)
    return turned


def turned_latlong_directions(height: int, width: int, rotation: np.ndarray, rows: slice = slice(None)) -> np.ndarray:
    """Float32 [3, rows, W]: `rotation` applied to the direction of each pixel."""
    polar, azimuth = (angles.astype(np.float32) for angles in latlong_angles(height, width))
    right, up, back = rotation.T.astype(np.float32)[..., None, None]
    return np.sin(polar[rows, None]) * (right * np.sin(azimuth) - back * np.cos(azimuth)) + up * np.cos(
        polar[rows, None]
    )


def fisheye_directions(side: int, fov_deg: float) -> np.ndarray:
    """Float32 [3, side, side] through the pixels of an equidistant fisheye whose circle fills the square."""
    places = (np.arange(side, dtype=np.float32) + 0.5) * (2 / side) - 1
    return Fisheye("angular", fov_deg, fov_deg).directions(places, -places[:, None])


def sample_fisheye(image: np.ndarray, fov_deg: float, directions: np.ndarray) -> np.ndarray:
    """Bilinear look-ups in such a fisheye along `directions` [3, H, W]. Beyond its frame they are zero."""
    (right, up), half = Fisheye("angular", fov_deg, fov_deg).places(directions), len(image) / 2
    return cv2.remap(image, (1 + right) * half - 0.5, (1 - up) * half - 0.5, cv2.INTER_LINEAR)


def resize_latlong(image: np.ndarray, height: int, width: int) -> np.ndarray:
    """Area averages when shrinking. When enlarging, bilinear values that join across the seam."""
    if width <= image.shape[1]:
        return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
    resized = cv2.resize(image, (width, height))
    # OpenCV holds the first and last columns constant over the outer half pixel; blend them there instead.
    first, last = (cv2.resize(image[:, [column]], (1, height)) for column in (0, -1))
    towards_first = (np.arange(int(width / image.shape[1] / 2 + 0.5)) + 0.5) * image.shape[1] / width + 0.5
    blend = towards_first.reshape(-1, *[1] * (image.ndim - 2))
    resized[:, : len(blend)] = last + blend * (first - last)
    resized[:, : -len(blend) - 1 : -1] = first + blend * (last - first)
    return resized


def latlong_pixels(directions: np.ndarray, height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The columns and rows of a lat-long image at which `directions` [3, ...] lie."""
    x, y, z = directions.astype(np.float32, copy=False)
    columns = np.arctan2(x, -z) * (width / (2 * np.pi)) + (width - 1) / 2
    rows = np.arctan2(np.sqrt(x * x + z * z), y) * (height / np.pi) - 0.5
    return columns, np.clip(rows, 0, height - 1)


def _remap(image: np.ndarray, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return cv2.remap(image, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
