"""HDR files in another format, projection, direction or size, with the same light."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from panorama_hdr.errors import InputError
from panorama_hdr.facings import (
    FACINGS,
    INFERRED,
    ZENITH,
    facing_of,
    ratio_attributes,
    ratio_names,
    stated_direction,
    vector_attribute,
)
from panorama_hdr.files.hdr import HdrImage, check_hdr_suffix, read_hdr, write_hdr
from panorama_hdr.files.limits import MAX_PIXELS
from panorama_hdr.files.own_files import check_distinct
from panorama_hdr.files.radiance_header import is_attribute_name
from panorama_hdr.files.rgbe import prepare_for_rgbe
from panorama_hdr.files.stored import Attributes
from panorama_hdr.lux import check_spherical, default_facing, grid_of, is_inferred, stated_ratios
from panorama_hdr.photometry.illuminance import Normal, unit_normal
from panorama_hdr.photometry.reprojection import Grid, reproject
from panorama_hdr.photometry.sphere import Fisheye

MIN_WIDTH, MAX_WIDTH = 8, 16384
_FISHEYE_WIDTH = 1024  # evalglare is made for 800 to 1500
_STATED_LUX = ("lux", "luxLow", "luxHigh")
_RATIOS = {name for facing in FACINGS for name in ratio_names(facing)}


@dataclass(frozen=True)
class Viewing:
    """The picture wanted. Directions are in the input file's frame: +y is its top, −z its centre and +x its right.

    Attributes:
        projection: By default the input's own.
        forward: Where the centre looks. In a panorama it is made level.
        up: What is at the top. In a fisheye it is made square to `forward`.
        width: In pixels. A new fisheye has 1024, and any other picture keeps the input's detail.
        fov_deg: The angle across a fisheye's circle; 180 if None.
    """

    projection: Literal["equirect", "fisheye"] | None = None
    forward: Normal | None = None
    up: Normal | None = None
    width: int | None = None
    fov_deg: float | None = None

    def __post_init__(self) -> None:
        if self.projection not in (None, "equirect", "fisheye"):
            raise InputError(f"--projection must be equirect or fisheye, not {self.projection!r}")
        for name, vector in (("--forward", self.forward), ("--up", self.up)):
            if vector is not None:
                unit_normal(vector, name)
        if self.width is not None and not MIN_WIDTH <= self.width <= MAX_WIDTH:
            raise InputError(f"--width must be from {MIN_WIDTH} to {MAX_WIDTH}, not {self.width}")
        if self.fov_deg is not None and not 10 <= self.fov_deg <= 360:
            raise InputError(f"--fov must be from 10 to 360 degrees, not {self.fov_deg:g}")


@dataclass(frozen=True)
class Conversion:
    image: HdrImage
    notes: tuple[str, ...]  # caveats, as sentences for the user


def convert_hdr(
    path: Path | str, out: Path | str, viewing: Viewing | None = None, white_luminance_cd_m2: float | None = None
) -> Conversion:
    """Write an .exr or .hdr file as another, keeping the light that arrives from each direction.

    Args:
        path: The file to read.
        out: The file to write, which cannot be the same.
        viewing: Its projection, direction and size. By default only the format changes.
        white_luminance_cd_m2: Luminance of a pixel of (1, 1, 1). Without it, a relative file stays relative.
    """
    check_hdr_suffix(out)
    check_distinct(Path(path), Path(out))
    source = read_hdr(path, white_luminance_cd_m2)
    # The writer's mark goes, since it would let that writer replace this file.
    dropped = {"software"} if white_luminance_cd_m2 is None else {"software", *_STATED_LUX, *_RATIOS}
    attributes = {name: value for name, value in source.attributes.items() if name not in dropped}
    attributes |= {} if white_luminance_cd_m2 is None else {"calibration": "user"}
    image = replace(source, attributes=attributes, alpha=None)
    if viewing and any(value is not None for value in vars(viewing).values()):
        image = _reframed(path, image, viewing)
    is_radiance = Path(out).suffix.lower() == ".hdr"
    if is_radiance:
        image = replace(image, attributes={name: x for name, x in image.attributes.items() if is_attribute_name(name)})
        if image.absolute:
            prepare_for_rgbe(image.radiance)
    write_hdr(out, image)

    notes = []
    if not image.absolute:
        notes.append(
            "The scale is relative. For lux, or for evalglare, give --white-luminance (179 for Radiance units)."
        )
    if image.coverage is not None and image.coverage[grid_of(image).shows(*grid_of(image).pixels())].min() < 0.5:
        notes.append(
            "Part of this picture was never observed" + (", and .hdr cannot say which." if is_radiance else ".")
        )
    if image.attributes.get("luxBound") == "lower":
        notes.append("Light sources clipped, so their luminance and any glare rating are too low.")
    if is_inferred(image):
        notes.append("The luminance of clipped sources was inferred, so a glare rating is only an estimate.")
    if source.alpha is not None and source.alpha.min() < 1:
        notes.append("The alpha channel is not carried over.")
    return Conversion(image, tuple(notes))


def _reframed(path: Path | str, image: HdrImage, viewing: Viewing) -> HdrImage:
    check_spherical(path, image)
    source = grid_of(image)
    target = _target_grid(source, viewing)
    rotation = _rotation(viewing, target, stated_direction(image.attributes, ZENITH))
    radiance, coverage = reproject(image.radiance, image.coverage, source, target, rotation)
    result = HdrImage(
        radiance, image.absolute, "fisheye" if target.fisheye else "latlong", coverage, {}, target.fisheye or Fisheye()
    )
    return replace(result, attributes=_carried_attributes(path, image, result, rotation))


def _target_grid(source: Grid, viewing: Viewing) -> Grid:
    if viewing.projection == "fisheye" or (viewing.projection is None and source.fisheye):
        fov_deg, side = viewing.fov_deg or 180.0, viewing.width or _FISHEYE_WIDTH
        grid = Grid(side, side, Fisheye("angular", fov_deg, fov_deg))
        if viewing.projection is None and viewing.fov_deg is None:  # the same lens
            width = viewing.width or source.width
            grid = Grid(max(1, round(width * source.height / source.width)), width, source.fisheye)
    elif viewing.fov_deg is not None:
        raise InputError("--fov is for fisheyes; add --projection fisheye")
    elif viewing.width and viewing.width % 2:
        raise InputError(f"a panorama's --width must be even, not {viewing.width}")
    else:
        height = viewing.width // 2 if viewing.width else min(round(np.pi / source.pitch), MAX_WIDTH // 2)
        grid = Grid(height, 2 * height)
    if grid.height * grid.width > MAX_PIXELS:
        raise InputError(f"{grid.width}x{grid.height} is over the limit of {MAX_PIXELS // 10**6} megapixels")
    return grid


def _rotation(viewing: Viewing, target: Grid, zenith: np.ndarray | None) -> np.ndarray:
    """The new +x, +y and +z as rows. A default that is parallel to the other direction gives way, as a head tilts."""
    levels = zenith is not None and (not target.fisheye or viewing.forward is not None)
    up = unit_normal(
        viewing.up if viewing.up is not None else zenith if zenith is not None and levels else FACINGS["Up"]
    )
    forward = unit_normal(FACINGS["Front"] if viewing.forward is None else viewing.forward)
    right = np.cross(forward, up)
    if np.linalg.norm(right) < 1e-6:
        if (viewing.up is not None and (target.fisheye or viewing.forward is not None)) or (
            viewing.forward is not None and not target.fisheye
        ):
            raise InputError("--forward and --up are parallel; give both, in different directions")
        right = np.array([1.0, 0, 0]) if abs(forward[0]) < 0.9 else np.array([0, 0, 1.0])
        right -= (right @ forward) * forward
    right /= np.linalg.norm(right)
    return np.array([right, np.cross(right, forward), -forward] if target.fisheye else [right, up, np.cross(right, up)])


def _carried_attributes(path: Path | str, source: HdrImage, result: HdrImage, rotation: np.ndarray) -> Attributes:
    """What the source states, as far as it still holds. An interval follows the direction that it was stated for."""
    figures = {*_STATED_LUX, "luxInferredShare"}
    attributes = {name: x for name, x in source.attributes.items() if name not in {*figures, *_RATIOS, ZENITH}}
    same_frame = grid_of(source).fisheye == grid_of(result).fisheye and np.allclose(rotation, np.eye(3))

    def new_facing(facing: str) -> str | None:
        turned = facing_of(rotation @ FACINGS[facing])
        whole = turned and _holds_hemisphere(source, facing) and _holds_hemisphere(result, turned)
        return turned if whole or same_frame else None

    ratios = {new: ends for old, ends in stated_ratios(path, source).items() if (new := new_facing(old))}
    if new_facing(default_facing(source)) == default_facing(result):
        attributes |= {name: x for name, x in source.attributes.items() if name in figures}
    attributes |= ratio_attributes(ratios) | ({INFERRED: "yes"} if is_inferred(source) else {})

    zenith = stated_direction(source.attributes, ZENITH) if grid_of(source).fisheye else np.array(FACINGS["Up"])
    if zenith is not None and grid_of(result).fisheye:
        attributes[ZENITH] = vector_attribute(rotation @ zenith)
    up, forward = (stated_direction(attributes, name) for name in ("up", "forward"))  # in a scene's frame
    if up is not None and forward is not None:
        axes = rotation @ np.array([np.cross(forward, up), up, -forward])
        attributes |= {"up": vector_attribute(axes[1]), "forward": vector_attribute(-axes[2])}
    return attributes


def _holds_hemisphere(image: HdrImage, facing: str) -> bool:
    narrowest_deg = min(image.fisheye.horizontal_deg, image.fisheye.vertical_deg)
    return image.projection != "fisheye" or narrowest_deg >= (180 if facing == "Front" else 360)
