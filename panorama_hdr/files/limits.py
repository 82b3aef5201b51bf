"""The largest image that any reader decodes."""

from pathlib import Path

from panorama_hdr.errors import InputError

MAX_PIXELS = 200_000_000  # a 16K panorama has 134 million


def check_size(path: Path, width: int, height: int) -> None:
    """Refuse an empty or oversized image from its header, before its pixels take any memory."""
    if width < 1 or height < 1:
        raise InputError(f"{path}: the image has no pixels")
    if width * height > MAX_PIXELS:
        raise InputError(f"{path}: {width}x{height} is over the limit of {MAX_PIXELS // 10**6} megapixels")
