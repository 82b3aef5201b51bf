"""Writes that leave either the old file or the whole new one."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from panorama_hdr.errors import InputError

PARTIAL_PREFIX = ".partial-"


@contextmanager
def atomic_path(path: Path | str) -> Iterator[Path]:
    """Yield an empty sibling of `path` with the same suffix, which replaces `path` if the block succeeds.

    Missing folders are created. An OSError, in the block too, becomes an InputError.
    """
    path = Path(path)
    temporary = path.parent / f"{PARTIAL_PREFIX}{secrets.token_hex(6)}{path.suffix}"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary.touch(exist_ok=False)  # not mkstemp, whose files only their owner can read
        try:
            yield temporary
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)
    except FileExistsError as error:
        raise InputError(f"{path}: cannot write: {error.filename} is a file, not a folder") from error
    except OSError as error:
        raise InputError(f"{path}: cannot write: {error.strerror or error}") from error
