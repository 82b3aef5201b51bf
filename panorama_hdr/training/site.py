"""A site's own data: 360° photos from one camera, each with a lux reading, and perhaps its true HDR."""

from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from panorama_hdr.errors import InputError
from panorama_hdr.files.meter_table import read_photo_readings
from panorama_hdr.framing import Lens
from panorama_hdr.sphere_photo import SpherePhoto, read_sphere_photo

METERS = "meters.csv"
MAX_PHOTOS = 20_000


@dataclass(frozen=True)
class SitePhoto:
    """The photos of one sub-folder share a `group`: they are a bracket from one place, and are held out together."""

    path: Path
    lux: float
    group: str
    truth: Path | None

    def read(self) -> SpherePhoto:
        photo = read_sphere_photo(self.path, Lens())
        if photo.exposure is None:
            raise InputError(
                f"{self.path}: its EXIF lacks the shutter time, aperture or ISO, which a site's photos need"
            )
        return photo


def is_site(folder: Path) -> bool:
    return (folder / METERS).exists()


def list_site(folder: Path) -> list[SitePhoto]:
    photos = []
    for source, name, lux in read_photo_readings(folder / METERS, MAX_PHOTOS):
        path = next((root / name for root in (folder, folder / "images") if (root / name).is_file()), None)
        if path is None:
            raise InputError(f"{source}: there is no photo {name[:200]!r} in {folder} or its images/")
        relative = PurePosixPath(name.removeprefix("images/"))
        group = str(relative.parent if relative.parent.name else relative.with_suffix(""))
        truths = (folder / "truth" / f"{group}{suffix}" for suffix in (".exr", ".hdr"))
        photos.append(SitePhoto(path, lux, group, next(filter(Path.is_file, truths), None)))
    return photos
