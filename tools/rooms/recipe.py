"""The options that determine a capture."""

from dataclasses import dataclass

from panorama_hdr.errors import InputError
from tools.rooms.layout import Daylight
from tools.rooms.photos import Response


@dataclass(frozen=True)
class Recipe:
    seed: int = 0
    """Chooses the room, its lamps, the views and the noise."""
    views: int = 56
    """Number of photos."""
    size: tuple[int, int] = (480, 360)
    """Width and height of each photo, in pixels."""
    samples: int = 64
    """Paths per pixel, rounded up to a multiple of 32."""
    daylight: Daylight | None = None
    """What is outside the window. By default the seed decides."""
    varied: bool = False
    """Redraw the finishes, dim or switch off some lamps, and strengthen the daylight."""
    response: Response = "srgb"
    """The camera's response curve. The seed shapes all but sRGB."""
    auto_exposure: bool = False
    """Also write images_auto/, metering each view on its own."""
    bracket: bool = False
    """Also write bracket/, a capture with several exposures at each pose."""
    jpeg_quality: int = 95
    """From 1 to 100."""
    probe_height: int = 256
    """Rows in each true panorama."""
    max_points: int | None = None
    """Keep at most this many triangulated points, chosen at random."""

    def __post_init__(self) -> None:
        for option, value, least in (
            ("--seed", self.seed, 0),
            ("--views", self.views, 2),
            ("--size", min(self.size), 32),
            ("--samples", self.samples, 1),
            ("--probe-height", self.probe_height, 16),
            ("--max-points", self.max_points, 1),
        ):
            if value is not None and value < least:
                raise InputError(f"{option} must be at least {least}, not {value}")
        if not 1 <= self.jpeg_quality <= 100:
            raise InputError(f"--jpeg-quality must be from 1 to 100, not {self.jpeg_quality}")


DEMO = Recipe(
    seed=6, views=48, size=(400, 300), samples=96, daylight="sun", jpeg_quality=81, probe_height=128, max_points=3600
)
