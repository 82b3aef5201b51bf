"""What RGBE's shared exponent does to a pixel, and rounding that keeps the luminance of strong colours."""

import numpy as np

from panorama_hdr.photometry.primaries import RADIANCE_PRIMARIES, REC709_PRIMARIES, convert_primaries, rgb_to_xyz

_PIXELS_PER_BAND = 2**15
_TOLERANCE = 0.004  # what rounding does to a grey at worst
_GREEN = 1


def half_steps(pixels: np.ndarray) -> np.ndarray:
    """Half of the step [..., 1] between the values that each of `pixels` [..., 3] can take; zero for black."""
    brightest = np.maximum(np.maximum(pixels[..., 0], pixels[..., 1]), pixels[..., 2])
    return np.ldexp((brightest > 0).astype(np.float32), np.frexp(brightest)[1] - 9)[..., None]


def prepare_for_rgbe(radiance: np.ndarray) -> None:
    """Move those colours of Rec.709 `radiance` [H, W, 3] whose luminance an absolute .hdr file would change.

    In a deep blue, one step of green is a twentieth of the luminance. The brightest channel makes up for that.
    """
    weights, step = rgb_to_xyz(RADIANCE_PRIMARIES)[1].astype(np.float32), max(1, _PIXELS_PER_BAND // radiance.shape[1])
    for band in (radiance[top : top + step] for top in range(0, len(radiance), step)):
        moved, colours = _moved(convert_primaries(band.reshape(-1, 3), REC709_PRIMARIES, RADIANCE_PRIMARIES), weights)
        band[np.divmod(moved, band.shape[1])] = convert_primaries(colours, RADIANCE_PRIMARIES, REC709_PRIMARIES)


def _moved(rgb: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which of `rgb` [N, 3] would be stored with the wrong luminance, and storable colours with the right one."""
    result, wanted = np.maximum(rgb, 0), rgb @ weights
    steps = np.maximum(2 * half_steps(result), 1e-30)
    misses = np.abs(((np.floor(result / steps) + 0.5) * steps) @ weights - wanted)
    moved = pending = np.flatnonzero((misses > _TOLERANCE * wanted) & (wanted > 1e-20))
    for scale, nudge in ((scale, nudge) for nudge in (0, 1, -1) for scale in (1, 0.5, 2)):
        if not len(pending):
            break
        colours, step = result[pending], scale * steps[pending]
        codes, brightest = np.floor(colours / step) + 0.5, (np.arange(len(pending)), colours.argmax(1))
        codes[:, _GREEN] += nudge
        codes[brightest] += np.rint((wanted[pending] / step[:, 0] - codes @ weights) / weights[brightest[1]])
        fits = (codes.min(1) > 0) & (codes.max(1) > 128) & (codes.max(1) < 256)
        result[pending[fits]], pending = (codes * step)[fits], pending[~fits]
    return moved, result[moved]
