"""How a photo's pixels lie on the sphere: the step between its own grid and the network's level lat-long one."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from panorama_hdr.errors import InputError
from panorama_hdr.files.gpano import GPano
from panorama_hdr.files.hdr import HdrImage
from panorama_hdr.files.limits import MAX_PIXELS
from panorama_hdr.network.grid import WORK_ROWS
from panorama_hdr.photometry import resampling
from panorama_hdr.photometry.illuminance import illuminance_lux
from panorama_hdr.photometry.sphere import Fisheye

PhotoProjection = Literal["equirect", "fisheye"]

MIN_SIDE = 16
_LEVEL_DEG = 0.05  # a smaller lean is not worth the blur of resampling
_LENS_AXIS = (0.0, 0.0, -1.0)
_FISHEYE_WORK_SIDE = 2 * WORK_ROWS


@dataclass(frozen=True)
class PanoramaFraming:
    """An equirectangular photo. Its result is the whole sphere, level, at the photo's own pixel size."""

    height: int  # of the whole sphere
    width: int
    corner: tuple[int, int] | None = None  # the top and left of a crop
    rotation: np.ndarray | None = None

    normal = (0.0, 1.0, 0.0)

    @property
    def wraps(self) -> bool:
        return self.corner is None

    def inside(self) -> np.ndarray | None:
        """Uint8 [H, W], 1 at the photo's pixels that show the scene, or None if all do."""
        return None

    def placed(self, pictures: list[np.ndarray]) -> tuple[list[np.ndarray], np.ndarray | None]:
        """`pictures` on the result's grid, and the share of each of its pixels that the photo saw."""
        if self.corner:
            pictures = [self._pasted(each, *self.corner) for each in (*pictures, np.ones(pictures[0].shape[:2], "f4"))]
        if self.rotation is not None:
            pictures = resampling.turn_latlong(pictures, self.rotation)
        return (pictures[:-1], pictures[-1]) if self.corner else (pictures, None)

    def to_sphere(self, picture: np.ndarray) -> np.ndarray:
        # Area averages even when enlarging: interpolation would blur a small lamp into a dimmer, wider one.
        return cv2.resize(picture, (2 * WORK_ROWS, WORK_ROWS), interpolation=cv2.INTER_AREA)

    def from_sphere(self, picture: np.ndarray) -> np.ndarray:
        return resampling.resize_latlong(picture, self.height, self.width)

    def lux(self, radiance: np.ndarray) -> float:
        return illuminance_lux(radiance, self.normal)

    def filled(self, radiance: np.ndarray, coverage: np.ndarray, unseen: np.ndarray) -> float:
        """Adds the light `unseen` to the result where it has room, and returns the lux of that which has none."""
        radiance += (1 - coverage[..., None]) * self.from_sphere(unseen)
        return 0.0

    def image(self, radiance: np.ndarray, absolute: bool, coverage: np.ndarray | None) -> HdrImage:
        return HdrImage(radiance, absolute, "latlong", coverage)

    def _pasted(self, picture: np.ndarray, top: int, left: int) -> np.ndarray:
        canvas = np.zeros((self.height, self.width, *picture.shape[2:]), picture.dtype)
        canvas[top : top + len(picture), (left + np.arange(picture.shape[1])) % self.width] = picture
        return canvas


@dataclass(frozen=True)
class FisheyeFraming:
    """An equidistant fisheye whose circle is inscribed in the frame. Its result keeps the photo's grid."""

    height: int
    width: int
    fov_deg: float
    rotation: np.ndarray

    wraps = False

    @property
    def normal(self) -> tuple[float, ...]:
        return tuple((self.rotation @ _LENS_AXIS).tolist())

    @property
    def lens(self) -> Fisheye:
        side = min(self.height, self.width)
        return Fisheye("angular", self.fov_deg * self.width / side, self.fov_deg * self.height / side)

    def inside(self) -> np.ndarray:
        y, x = (np.square(np.arange(count, dtype=np.float32) - (count - 1) / 2) for count in (self.height, self.width))
        return (y[:, None] + x <= (min(self.height, self.width) / 2) ** 2).view(np.uint8)

    def placed(self, pictures: list[np.ndarray]) -> tuple[list[np.ndarray], np.ndarray]:
        inside = self.inside()
        return [cv2.copyTo(picture, inside) for picture in pictures], inside.astype(np.float32)

    def to_sphere(self, picture: np.ndarray) -> np.ndarray:
        square = cv2.resize(picture[self._square], (_FISHEYE_WORK_SIDE,) * 2, interpolation=cv2.INTER_AREA)
        directions = resampling.turned_latlong_directions(2 * WORK_ROWS, 4 * WORK_ROWS, self.rotation.T)
        fine = resampling.sample_fisheye(square, self.fov_deg, directions)
        return resampling.resize_latlong(fine, WORK_ROWS, 2 * WORK_ROWS)

    def from_sphere(self, picture: np.ndarray) -> np.ndarray:
        directions = np.tensordot(self.rotation, resampling.fisheye_directions(_FISHEYE_WORK_SIDE, self.fov_deg), 1)
        canvas = np.zeros((self.height, self.width, 3), np.float32)
        canvas[self._square] = cv2.resize(resampling.sample_latlong(picture, directions), (min(canvas.shape[:2]),) * 2)
        return canvas

    def lux(self, radiance: np.ndarray) -> float:
        return illuminance_lux(radiance, _LENS_AXIS, self.lens)

    def filled(self, radiance: np.ndarray, coverage: np.ndarray, unseen: np.ndarray) -> float:
        if self.fov_deg >= 180:
            return 0.0
        return illuminance_lux(unseen * (1 - self.to_sphere(coverage))[..., None], self.normal)

    def image(self, radiance: np.ndarray, absolute: bool, coverage: np.ndarray | None) -> HdrImage:
        return HdrImage(radiance, absolute, "fisheye", coverage, fisheye=self.lens)

    @property
    def _square(self) -> tuple[slice, ...]:
        side = min(self.height, self.width)
        return tuple(slice((count - side) // 2, (count + side) // 2) for count in (self.height, self.width))


Framing = PanoramaFraming | FisheyeFraming


@dataclass(frozen=True)
class Lens:
    """What the user says about a photo's geometry.

    Attributes:
        projection: "equirect" for a 360° photo, or "fisheye" for a circular, equidistant one.
        fov_deg: The angle across a fisheye's circle; 180 if None.
        pitch_deg: How far above the horizon the picture's centre looks. It replaces GPano's pitch.
    """

    projection: PhotoProjection = "equirect"
    fov_deg: float | None = None
    pitch_deg: float | None = None

    def __post_init__(self) -> None:
        if self.projection not in ("equirect", "fisheye"):
            raise InputError(f"--projection must be equirect or fisheye, not {self.projection!r}")
        if self.fov_deg is not None and self.projection != "fisheye":
            raise InputError("--fov is for fisheyes; add --projection fisheye")
        if self.fov_deg is not None and not 90 <= self.fov_deg <= 360:
            raise InputError(f"--fov must be from 90 to 360 degrees, not {self.fov_deg:g}")
        if self.pitch_deg is not None and not -90 <= self.pitch_deg <= 90:
            raise InputError(f"--pitch must be from -90 to 90 degrees, not {self.pitch_deg:g}")


def frame_photo(height: int, width: int, lens: Lens, gpano: GPano | None) -> Framing:
    """Raises ValueError if a photo of this size cannot be what `lens` and `gpano` describe."""
    if min(height, width) < MIN_SIDE:
        raise ValueError(f"{width}x{height} is too small; each side needs at least {MIN_SIDE} pixels")
    if lens.projection == "fisheye":
        fov_deg = lens.fov_deg or 180.0
        if fov_deg * max(height, width) > 360 * min(height, width):
            raise ValueError(f"a {width}x{height} frame is too long for a {fov_deg:g}° circle; crop it square")
        return FisheyeFraming(height, width, fov_deg, resampling.leaning(lens.pitch_deg or 0.0))

    gpano = gpano or GPano()
    lean = gpano.pitch_deg if lens.pitch_deg is None else lens.pitch_deg, gpano.roll_deg
    rotation = resampling.leaning(*lean) if max(map(abs, lean)) > _LEVEL_DEG else None
    left, top, across, down = gpano.crop or (0, 0, 1, 1)
    if across == down == 1:
        if abs(width - 2 * height) > 1:
            raise ValueError(
                f"a 360° photo is twice as wide as it is high, not {width}x{height}, unless GPano metadata says how it "
                "was cropped. For a circular fisheye, add --projection fisheye"
            )
        return PanoramaFraming(height, width, None, rotation)
    rows = max(round(width / across / 2), height, (width + 1) // 2)
    if 2 * rows**2 > MAX_PIXELS:
        raise ValueError(
            f"the whole sphere would be {2 * rows}x{rows}, over the limit of {MAX_PIXELS // 10**6} megapixels"
        )
    return PanoramaFraming(rows, 2 * rows, (min(round(top * rows), rows - height), round(left * 2 * rows)), rotation)
