"""Picture quality of HDR against its truth. Both are first scaled by one factor, which suits an HDR display."""

import numpy as np

from panorama_hdr.errors import InputError
from panorama_hdr.photometry.sphere import row_solid_angles
from panorama_hdr.training.panoramas import median_luminance

DISPLAY_MEDIAN_CD_M2 = 50.0
_PU21 = 0.353487901, 0.3734658629, 8.277049286e-05, 0.9062562627, 0.09150303166, 0.9099517204, 596.3148142
_PU21_RANGE_CD_M2 = 0.005, 10_000


def pu21(cd_m2: np.ndarray) -> np.ndarray:
    """Mantiuk and Azimi's perceptually uniform encoding (2021), in its default "banding with glare" form.

    >>> pu21(np.array([0.005, 100])).round().tolist()
    [0.0, 256.0]
    """
    a, b, c, power, outer, offset, gain = _PU21
    powered = np.clip(cd_m2, *_PU21_RANGE_CD_M2) ** power
    return np.maximum(gain * (((a + b * powered) / (1 + c * powered)) ** outer - offset), 0)


def pu21_psnr(radiance: np.ndarray, truth: np.ndarray) -> float:
    """In dB over the sphere, for lat-long pictures [H, W, 3], with a peak of 256."""
    ours, true = map(pu21, _on_display(radiance, truth))
    error = np.average(np.square(ours - true).mean(axis=(1, 2)), weights=row_solid_angles(*truth.shape[:2]))
    return float(10 * np.log10(256**2 / (error + 1e-12)))


class ColorVideoVdp:
    """Mantiuk and others' visual difference predictor (2024): 10 JOD means no visible difference."""

    def __init__(self) -> None:
        try:
            import pycvvdp
        except ImportError as error:
            raise InputError(
                f"ColorVideoVDP is missing ({error}); install it with: pip install 'mono-hdr-gs[cvvdp]'"
            ) from error
        self._metric = pycvvdp.cvvdp(display_name="standard_hdr_linear", quiet=True)

    def __call__(self, radiance: np.ndarray, truth: np.ndarray) -> float:
        return float(self._metric.predict(*_on_display(radiance, truth), dim_order="HWC")[0])


def _on_display(radiance: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    scale = np.float32(DISPLAY_MEDIAN_CD_M2 / median_luminance(truth))
    return radiance * scale, truth * scale
