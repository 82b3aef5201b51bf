"""How a viewer asks a running training for more frequent checkpoints: by touching a file in the run."""

import time
from contextlib import suppress
from pathlib import Path

_MARKER, _FRESH_S = ".watched", 10.0


def mark_watched(folder: Path) -> None:
    """Call it every few seconds, once the folder has a manifest."""
    with suppress(OSError):  # a run that cannot be written to is not being trained
        (folder / _MARKER).touch()


def is_watched(folder: Path) -> bool:
    try:
        return time.time() - (folder / _MARKER).stat().st_mtime < _FRESH_S
    except OSError:
        return False
