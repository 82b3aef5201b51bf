"""Google's Photo Sphere XMP: where a crop lies on the sphere, and how the camera leaned."""

import math
from dataclasses import dataclass
from xml.etree import ElementTree

NAMESPACE = "http://ns.google.com/photos/1.0/panorama/"
_CROP = (
    "CroppedAreaLeftPixels",
    "CroppedAreaTopPixels",
    "CroppedAreaImageWidthPixels",
    "CroppedAreaImageHeightPixels",
    "FullPanoWidthPixels",
    "FullPanoHeightPixels",
)
_SLACK = 0.01  # of a size, for rounding when an editor scaled the photo


@dataclass(frozen=True)
class GPano:
    """
    Attributes:
        pitch_deg: How far the centre of the picture looked above the horizon.
        roll_deg: How far the camera's right side dipped.
        crop: The left, top, width and height of the photo as shares of the whole sphere's picture, if stated.
    """

    pitch_deg: float = 0.0
    roll_deg: float = 0.0
    crop: tuple[float, float, float, float] | None = None


def parse_gpano(xmp: bytes, width: int, height: int) -> GPano | None:
    """What the packet says of a photo of this size, or None if it has no GPano. Faults are raised as ValueError."""
    if NAMESPACE.encode() not in xmp:
        return None
    try:
        root = ElementTree.fromstring(xmp.strip(b"\0 \t\r\n"))
    except (ElementTree.ParseError, LookupError) as error:
        raise ValueError(f"its GPano metadata is damaged ({error})") from error
    prefix = f"{{{NAMESPACE}}}"
    properties = {  # XMP allows a property as an attribute or as an element
        name.removeprefix(prefix): value.strip()
        for element in root.iter()
        for name, value in (*element.items(), (element.tag, element.text or ""))
        if name.startswith(prefix) and value.strip()
    }
    if (projection := properties.get("ProjectionType", "equirectangular")).casefold() != "equirectangular":
        raise ValueError(f"GPano says that its projection is {projection[:40]!r}, not equirectangular")
    pitch_deg, roll_deg = (_number(name, properties.get(name, "0")) for name in ("PosePitchDegrees", "PoseRollDegrees"))
    if not all(name in properties for name in _CROP):
        return GPano(pitch_deg, roll_deg)
    return GPano(pitch_deg, roll_deg, _crop([_number(name, properties[name]) for name in _CROP], width, height))


def _number(name: str, text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not abs(value) < 1e7:
        raise ValueError(f"GPano's {name} must be a number, not {text[:40]!r}")
    return value


def _crop(values: list[float], width: int, height: int) -> tuple[float, float, float, float]:
    left, top, crop_width, crop_height, full_width, full_height = values
    if min(values[2:]) < 1 or abs(full_width / (2 * full_height) - 1) > _SLACK:
        raise ValueError(f"GPano's whole panorama must be twice as wide as high, not {full_width:g}x{full_height:g}")
    if abs(width / crop_width * crop_height - height) > 1 + _SLACK * height:
        raise ValueError(
            f"it is {width}x{height}, but GPano describes a {crop_width:g}x{crop_height:g} crop: was it cropped again?"
        )
    if top < 0 or top + crop_height > full_height * (1 + _SLACK) or crop_width > full_width * (1 + _SLACK):
        raise ValueError("GPano's crop reaches outside the whole panorama")
    return left / full_width % 1, top / full_height, min(crop_width / full_width, 1), min(crop_height / full_height, 1)
