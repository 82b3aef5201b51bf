"""A folder of HDR panoramas, with an optional index.csv that gives each one's environment and location."""

import threading
import zlib
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch

from panorama_hdr.errors import InputError
from panorama_hdr.files.hdr import read_hdr
from panorama_hdr.files.tables import folded, read_table
from panorama_hdr.photometry.luminance import REC709, luminance_cd_m2
from panorama_hdr.photometry.sphere import row_solid_angles

INDEX = "index.csv"
MAX_ROWS = 512  # larger panoramas are reduced to this
TYPICAL_MEDIAN_CD_M2 = {"indoor": 40.0, "outdoor": 1500.0}
_HALF_SCALE = 256  # centres float16's range on a panorama's: from 2⁻¹⁶ to 2²⁴ times its median
_CACHE_BYTES, _SLAB_BYTES = 4 * 2**30, 2**28


@dataclass(frozen=True)
class Entry:
    path: Path
    environment: str  # "indoor", "outdoor" or ""
    group: str  # panoramas of one place share it, and are held out together


@dataclass(frozen=True)
class Truth:
    """Lat-long `radiance` [H, 2H, 3] in units of its median luminance, which is known only if the file is absolute."""

    radiance: np.ndarray
    median_cd_m2: float | None


def held_out(group: str, holdout: int) -> bool:
    """About one group in `holdout`, chosen by name, so that adding files never moves a group across the split."""
    return holdout > 0 and zlib.crc32(group.encode()) % holdout == 0


def list_panoramas(folder: Path) -> list[Entry]:
    """The panoramas that the index names, or else every .exr and .hdr file."""
    if not folder.is_dir():
        raise InputError(f"{folder}: not a folder")
    paths = [
        path for path in sorted(folder.iterdir()) if path.suffix.lower() in (".exr", ".hdr") and path.name[0] != "."
    ]
    if not paths:
        raise InputError(f"{folder}: holds no .exr or .hdr panoramas, and no meters.csv for photos")
    if not (folder / INDEX).exists():
        return [Entry(path, "", path.stem) for path in paths]
    by_name, entries = {folded(name): path for path in paths for name in (path.stem, path.name)}, []
    for line, row in read_table(folder / INDEX, [("name",)], ("environment", "group"), 50_000_000).rows.items():
        name, environment = folded(row.get("name", "")), row.get("environment", "").casefold()
        if name not in by_name:
            raise InputError(f"{folder / INDEX}, line {line}: there is no .exr or .hdr file named {name[:80]!r}")
        if environment and environment not in TYPICAL_MEDIAN_CD_M2:
            raise InputError(
                f"{folder / INDEX}, line {line}: environment must be indoor or outdoor, not {environment[:40]!r}"
            )
        entries.append(Entry(by_name[name], environment, row.get("group") or by_name[name].stem))
    if not entries:
        raise InputError(f"{folder / INDEX}: lists no panoramas")
    return entries


def read_truth(path: Path) -> Truth:
    image = read_hdr(path)
    height, width = image.radiance.shape[:2]
    if image.projection == "fisheye" or abs(width - 2 * height) > 1:
        raise InputError(f"{path}: a lat-long panorama is twice as wide as it is high, not {width}x{height}")
    rows = MAX_ROWS if height > 3 * MAX_ROWS // 4 else MAX_ROWS // 2
    radiance = cv2.resize(np.maximum(image.radiance, 0), (2 * rows, rows), interpolation=cv2.INTER_AREA)
    median = median_luminance(radiance)
    if median <= 0:
        raise InputError(f"{path}: more than half of the panorama is black")
    return Truth(radiance / np.float32(median), float(luminance_cd_m2(np.full(3, median))) if image.absolute else None)


def median_luminance(radiance: np.ndarray) -> float:
    """Over the sphere, in the units of `radiance` [H, W, 3]."""
    luminance = radiance[2::4, 2::4] @ REC709
    weights = np.broadcast_to(row_solid_angles(*luminance.shape)[:, None], luminance.shape)
    return float(np.quantile(luminance, 0.5, weights=weights, method="inverted_cdf"))


class TruthCache:
    """Keeps panoramas in memory as float16, up to a limit. Those beyond it are read again each time."""

    def __init__(self) -> None:
        self._kept: dict[Path, tuple[torch.Tensor, float | None]] = {}
        self._free, self._slabs, self._lock = torch.empty(0), 0, threading.Lock()

    def read(self, path: Path) -> Truth:
        if (kept := self._kept.get(path)) is None:
            truth = read_truth(path)
            kept = (torch.from_numpy(truth.radiance) / _HALF_SCALE).clamp(max=65_000).half(), truth.median_cd_m2
            with self._lock:
                self._keep(path, *kept)
        return Truth(kept[0].float().mul_(_HALF_SCALE).numpy(), kept[1])

    def _keep(self, path: Path, pixels: torch.Tensor, median_cd_m2: float | None) -> None:
        """In large slabs: thousands of separate blocks fragment the heap to nearly three times their size."""
        if len(self._free) < pixels.numel() and self._slabs < _CACHE_BYTES // _SLAB_BYTES:
            self._free, self._slabs = torch.empty(_SLAB_BYTES // 2, dtype=torch.half), self._slabs + 1
        if len(self._free) >= pixels.numel():
            place, self._free = self._free[: pixels.numel()], self._free[pixels.numel() :]
            self._kept[path] = place.view_as(pixels).copy_(pixels), median_cd_m2
