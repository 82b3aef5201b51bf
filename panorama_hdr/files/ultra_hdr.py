"""Ultra HDR JPEG: an ordinary picture, with a gain map from which HDR displays rebuild the light."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from panorama_hdr.errors import InputError
from panorama_hdr.files.atomic import atomic_path
from panorama_hdr.photometry.display import PQ_PEAK_NITS, REFERENCE_WHITE_NITS, roll_off

MIN_SIDE_PX, MAX_SIDE_PX = 8, 8192  # libultrahdr's limits
_QUALITY = 95
_FULL_GAIN_NITS = 1000.0  # dimmer displays apply part of the gain map; the default would hold back nearly all


def write_ultra_hdr(path: Path | str, light: NDArray[np.float32]) -> None:
    """Write linear Rec.709 `light` [H, W, 3] atomically. 1 is reference white; highlights roll off to 49."""
    import imagecodecs

    height, width = light.shape[:2]
    if not MIN_SIDE_PX <= min(height, width) <= max(height, width) <= MAX_SIDE_PX:
        raise InputError(f"{path}: Ultra HDR takes sides of {MIN_SIDE_PX} to {MAX_SIDE_PX} px, not {width}x{height}")
    rgba = np.ones((height, width, 4), np.float16)
    rgba[..., :3] = roll_off(np.maximum(light, 0, dtype=np.float32), PQ_PEAK_NITS / REFERENCE_WHITE_NITS)
    encoded = imagecodecs.ultrahdr_encode(rgba, _QUALITY, gamut=imagecodecs.ULTRAHDR.CG.BT_709, nits=_FULL_GAIN_NITS)
    with atomic_path(path) as temporary:
        temporary.write_bytes(encoded)
