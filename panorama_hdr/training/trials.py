"""Photos whose true illuminance is known, for scoring a network."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np

from panorama_hdr.camera.exposure import Exposure
from panorama_hdr.framing import PanoramaFraming
from panorama_hdr.network.interval import UP
from panorama_hdr.photometry.illuminance import illuminance_lux
from panorama_hdr.photometry.luminance import EFFICACY
from panorama_hdr.sphere_photo import SpherePhoto
from panorama_hdr.training.cameras import random_camera
from panorama_hdr.training.panoramas import Entry, list_panoramas, read_truth
from panorama_hdr.training.shots import plausible_median_cd_m2
from panorama_hdr.training.site import SitePhoto, is_site, list_site
from panorama_hdr.training.site_examples import true_radiance

BRACKET_STOPS = (-2.5, -0.5, 1.5)  # of the scene's median above mid grey

Place = Entry | list[SitePhoto]


@dataclass(frozen=True)
class Trial:
    """Photos from one place, the lux at each, and the true radiance in Radiance units if there is one."""

    photos: list[SpherePhoto]
    lux: list[float]
    truth: np.ndarray | None


def list_places(folder: Path) -> Sequence[Place]:
    if not is_site(folder):
        return list_panoramas(folder)
    photos = sorted(list_site(folder), key=lambda photo: photo.group)
    return [list(bracket) for _, bracket in groupby(photos, lambda photo: photo.group)]


def group_of(place: Place) -> str:
    return place.group if isinstance(place, Entry) else place[0].group


def trial_at(place: Place) -> Trial:
    """A site's own photos, or a bracket of a panorama through a simulated camera that its name chooses."""
    if not isinstance(place, Entry):
        return Trial([photo.read() for photo in place], [photo.lux for photo in place], true_radiance(place[0]))
    rng = np.random.default_rng(zlib.crc32(place.path.stem.encode()))
    truth, camera = read_truth(place.path), random_camera(rng)
    median_cd_m2 = truth.median_cd_m2 or plausible_median_cd_m2(place.environment, rng, 1)
    framing, photos = PanoramaFraming(*truth.radiance.shape[:2]), []
    for stops in BRACKET_STOPS:
        codes = camera.photograph(truth.radiance * np.float32(2**stops / camera.curve[-1]), rng)
        exposure = Exposure(Exposure(1, 2, 100).mid_grey_cd_m2 * 2**stops / median_cd_m2, 2, 100)
        photos.append(SpherePhoto(place.path, codes, exposure, framing))
    radiance = truth.radiance * np.float32(median_cd_m2 / EFFICACY)
    return Trial(photos, [illuminance_lux(radiance, UP[0])] * len(photos), radiance)
