"""From a photo's own colour space to sRGB, through Little CMS."""

from functools import lru_cache

import numpy as np

from panorama_hdr.camera.response import srgb_to_linear

ADOBE_RGB = b"adobergb"  # stands for the profile that cameras name in EXIF and do not embed
# Codes of ITU-T H.273, which video and HEIC use in place of a profile.
HDR_TRANSFERS = {16: "PQ", 18: "HLG"}
_WIDE_PRIMARIES = {9: (0.708, 0.292, 0.17, 0.797, 0.131, 0.046), 12: (0.68, 0.32, 0.265, 0.69, 0.15, 0.06)}
_SPACES = {b"RGB ": "rgb", b"GRAY": "gray"}


def to_srgb(pixels: np.ndarray, profile: bytes | None) -> np.ndarray:
    """Uint8 sRGB from uint8 or uint16 `pixels` [H, W, 3]. A damaged or CMYK profile counts as none.

    White stays white, and a clipped channel stays clipped. Colours beyond sRGB are brought to its edge.
    """
    if profile and _differs_from_srgb(profile):
        pixels = _transform(pixels, profile)
    return pixels if pixels.dtype == np.uint8 else ((pixels + np.uint32(128)) // 257).astype(np.uint8)


@lru_cache
def coded_profile(primaries: int, transfer: int) -> bytes | None:
    """A profile for BT.2020 or Display P3 primaries with sRGB's curve. Raises ValueError for an HDR curve."""
    if transfer in HDR_TRANSFERS:
        raise ValueError(f"it is {HDR_TRANSFERS[transfer]} HDR; export it as an ordinary photo, or as linear EXR")
    if primaries not in _WIDE_PRIMARIES:
        return None
    import imagecodecs

    curve = np.rint(65535 * srgb_to_linear(np.linspace(0, 1, 1024))).astype(np.uint16)
    return imagecodecs.cms_profile(
        "rgb", whitepoint=(0.3127, 0.329), primaries=_WIDE_PRIMARIES[primaries], transferfunction=curve
    )


@lru_cache(maxsize=8)
def _differs_from_srgb(profile: bytes) -> bool:
    import imagecodecs

    samples = np.indices((6, 6, 6), np.uint8).reshape(3, 1, -1).transpose(1, 2, 0) * np.uint8(51)
    if profile[16:20] == b"GRAY":
        samples = samples[..., 1:2].repeat(3, axis=2)
    try:
        return bool(np.abs(_transform(samples, profile).astype(int) - samples).max() > 2)
    except (imagecodecs.CmsError, KeyError):
        return False


def _transform(pixels: np.ndarray, profile: bytes) -> np.ndarray:
    import imagecodecs

    profile = imagecodecs.cms_profile("adobergb") if profile == ADOBE_RGB else profile
    space = _SPACES[profile[16:20]]
    source = np.ascontiguousarray(pixels[..., 1] if space == "gray" else pixels)
    srgb, colorimetric = imagecodecs.cms_profile("srgb"), imagecodecs.CMS.INTENT.RELATIVE_COLORIMETRIC
    flags = (
        imagecodecs.CMS.FLAGS.NOOPTIMIZE if pixels.dtype == np.uint16 else None
    )  # its shortcut crushes linear shadows
    return imagecodecs.cms_transform(
        source, profile, srgb, colorspace=space, outcolorspace="rgb", intent=colorimetric, flags=flags
    )
