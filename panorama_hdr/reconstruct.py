"""From one photo to HDR, with its illuminance."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from panorama_hdr.errors import InputError
from panorama_hdr.facings import FACINGS, ZENITH, Ratios, ratio_attributes, vector_attribute
from panorama_hdr.files.hdr import HdrImage
from panorama_hdr.files.meter_table import check_reading
from panorama_hdr.files.own_files import check_replaceable, write_own_hdr
from panorama_hdr.framing import FisheyeFraming, Lens
from panorama_hdr.network.grid import CLIP_WEIGHT
from panorama_hdr.network.inference import Inference, estimate_response, infer_light, linearise
from panorama_hdr.network.model import Network, load_network
from panorama_hdr.photometry.luminance import EFFICACY
from panorama_hdr.progress import Progress, Reporter, quiet
from panorama_hdr.sphere_photo import SpherePhoto, read_sphere_photo

METER_MARGIN = 0.1  # in log units: what an ordinary light meter is assumed to be good for
_METER_RATIOS = math.exp(-METER_MARGIN), math.exp(METER_MARGIN)
_MAX_SOURCE_GAIN = 100  # beyond this, what clipped is a glint, and the scale itself must be wrong
_WRITER = "panorama-hdr reconstruct"


@dataclass(frozen=True)
class Reconstruction:
    """
    Attributes:
        image: The HDR picture, whose attributes repeat the figures below.
        lux: The illuminance facing up, or along a fisheye's axis. None without an absolute scale.
        lux_low: The lower end of its 90% interval.
        lux_high: The upper end.
        inferred_share: The part of that light which the photo did not record, from 0 to 1.
        calibration: Where the scale comes from: "exif", "meter", or "relative" if there is none.
        notes: Caveats, as sentences for the user.
    """

    image: HdrImage
    lux: float | None
    lux_low: float | None
    lux_high: float | None
    inferred_share: float
    calibration: str
    notes: tuple[str, ...]


def reconstruct_photo(
    photo: Path | str, lux: float | None = None, lens: Lens | None = None, weights: Network | Path | str | None = None
) -> Reconstruction:
    """Rebuild HDR from one 360° or fisheye photo.

    Args:
        photo: A JPEG, PNG, TIFF or WebP file.
        lux: A meter reading at the camera, facing up or along a fisheye's axis. The result will match it.
        lens: The photo's projection, if it is not equirectangular.
        weights: A network, or the file or training folder that holds one. The shipped one by default.

    Raises:
        InputError: If the photo is unreadable or has the wrong shape.
    """
    check_reading(lux)
    shot = read_sphere_photo(Path(photo), lens or Lens())
    return reconstruct_pixels(weights if isinstance(weights, Network) else load_network(weights), shot, lux)


def reconstruct_photos(
    photos: Sequence[Path | str],
    out: Path | str,
    lux: float | None = None,
    lens: Lens | None = None,
    weights: Path | str | None = None,
    report: Reporter = quiet,
) -> Iterator[tuple[Path, Reconstruction | InputError]]:
    """Write `out`/STEM.exr for each photo, and yield that path with the result, or with the reason for failing."""
    check_reading(lux)
    lens = lens or Lens()
    network, sources = load_network(weights), dict[str, Path]()
    for done, photo in enumerate(map(Path, photos), 1):
        target = Path(out) / f"{photo.stem}.exr"
        result: Reconstruction | InputError
        try:
            if (earlier := sources.get(target.name.casefold(), photo)) != photo:
                raise InputError(f"{photo}: {earlier} already became {target}; rename one of them")
            check_replaceable(target, _WRITER)
            result = reconstruct_photo(photo, lux, lens, network)
            write_own_hdr(target, result.image, _WRITER)
            sources[target.name.casefold()] = photo
        except InputError as error:
            result = error
        report(Progress("Photos", done, len(photos)))
        yield target, result


def reconstruct_pixels(network: Network, photo: SpherePhoto, lux: float | None = None) -> Reconstruction:
    """`reconstruct_photo` for a photo in memory."""
    framing = photo.framing
    curve = estimate_response(network, [photo.codes], framing.inside())
    clip_cd_m2 = photo.exposure.mid_grey_cd_m2 * float(curve[-1]) if photo.exposure else None
    linear = linearise(network, photo.codes, curve / curve[-1], framing.wraps)
    (linear, inferred), coverage = framing.placed([linear, cv2.LUT(photo.codes, CLIP_WEIGHT)])
    seen = None if coverage is None else framing.to_sphere(coverage)
    inference = infer_light(network, framing.to_sphere(linear), framing.to_sphere(inferred), seen, clip_cd_m2)

    inferred *= framing.from_sphere(inference.excess)
    beyond_frame = 0.0
    if coverage is not None and inference.unseen is not None:
        beyond_frame = framing.filled(inferred, coverage, inference.unseen)
    parts = framing.lux(linear), framing.lux(inferred) + beyond_frame
    # Without a scale, mid grey is put at 0.18 as compositors expect.
    scale, gain, notes = clip_cd_m2 / EFFICACY if clip_cd_m2 else 0.18 * float(curve[-1]), 1.0, list[str]()
    if lux is not None:
        scale, gain, notes = _match_reading(photo.path, lux, *parts, scale if clip_cd_m2 else None)
    radiance = cv2.addWeighted(linear, scale, inferred, scale * gain, 0, dst=linear)
    total = parts[0] + gain * parts[1]
    share = gain * parts[1] / total if total else 0.0

    attributes: dict[str, float | str] = {"luxInferredShare": share}
    calibration = "meter" if lux is not None else "exif" if clip_cd_m2 else "relative"
    estimate = low = high = None
    if calibration == "relative":
        notes.append("The photo has no EXIF exposure, so the scale is relative. Give --lux for an absolute one.")
    else:
        ratios = _interval_ratios(network, inference, framing.normal)
        estimate = scale * total
        low, high = (estimate * ratio for ratio in (ratios if lux is None else _METER_RATIOS))
        if not isinstance(framing, FisheyeFraming):  # a reading facing up says little about the light from the sides
            sides = {name: normal for name, normal in FACINGS.items() if name != "Up"}
            attributes |= ratio_attributes({name: _interval_ratios(network, inference, sides[name]) for name in sides})
        attributes |= {"lux": estimate, "luxLow": low, "luxHigh": high, "calibration": calibration}
    if isinstance(framing, FisheyeFraming) and not np.allclose(framing.rotation, np.eye(3)):
        attributes[ZENITH] = vector_attribute(framing.rotation[1])
    image = replace(framing.image(radiance, estimate is not None, coverage), attributes=attributes)
    return Reconstruction(image, estimate, low, high, share, calibration, tuple(notes))


def _interval_ratios(network: Network, inference: Inference, normal: Sequence[float]) -> Ratios:
    lower, higher = (math.hypot(margin, network.scale_margin) for margin in inference.log_margins(normal))
    return math.exp(-lower), math.exp(higher)


def _match_reading(
    path: Path, lux: float, measured: float, inferred: float, exif_scale: float | None
) -> tuple[float, float, list[str]]:
    """The scale of the whole picture and the further gain on its inferred light, which together give `lux`."""
    if measured + inferred < 1e-9:
        raise InputError(f"{path}: the photo is black where the meter looks, so it cannot match a reading")
    if exif_scale is None:
        return lux / (measured + inferred), 1.0, []
    gain = float(np.clip((lux / exif_scale - measured) / inferred, 0, _MAX_SOURCE_GAIN)) if inferred > 0 else 1.0
    scale = lux / (measured + gain * inferred)
    if math.isclose(scale, exif_scale, rel_tol=0.01):
        return scale, gain, []
    cause = (
        "Too little clipped to explain" if scale > exif_scale else "By its EXIF, the photo alone shows more light than"
    )
    return scale, gain, [f"{cause} the reading, so the whole picture was scaled by {scale / exif_scale:.3g}."]
