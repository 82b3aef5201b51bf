"""Silence for native decoders, which print up to hundreds of lines about one damaged file."""

import io
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

_STDERR = 2
_lock = threading.Lock()  # the streams belong to the whole process


@contextmanager
def quiet_decoder() -> Iterator[None]:
    """Discard standard error, and Python's standard output, for the length of the block."""
    with _lock, Path(os.devnull).open("wb") as sink, redirect_stdout(io.StringIO()):
        saved = os.dup(_STDERR)
        try:
            os.dup2(sink.fileno(), _STDERR)
            yield
        finally:
            os.dup2(saved, _STDERR)
            os.close(saved)
