"""Keeping what the user saves: inside the run under a new name, or as a download."""

import itertools
import secrets
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from panorama_hdr.errors import InputError
from panorama_hdr.files.atomic import PARTIAL_PREFIX

SAVES = "viewer"

Writer = Callable[[Path], None]


def save_in_run(run_folder: Path, name: str, write: Writer) -> Path:
    """Saves `path.json` as viewer/path_001.json, or under the next number that is free."""
    folder, stem, suffix = run_folder / SAVES, Path(name).stem, Path(name).suffix
    if folder.is_symlink():
        raise InputError(f"{folder}: is a link, and the viewer writes only inside the run")
    temporary = folder / f"{PARTIAL_PREFIX}{secrets.token_hex(6)}{suffix}"
    try:
        folder.mkdir(exist_ok=True)
        write(temporary)
        for number in itertools.count(1):
            with suppress(FileExistsError):
                path = folder / f"{stem}_{number:03d}{suffix}"
                path.touch(exist_ok=False)  # claims the name, against other viewers too
                break
        return temporary.replace(path)
    except OSError as error:
        raise InputError(f"{folder}: cannot write: {error.strerror or error}") from error
    finally:
        with suppress(OSError):
            temporary.unlink()


def as_bytes(name: str, write: Writer) -> bytes:
    """The file's content. The writers need a path, so it passes through a private temporary folder."""
    with TemporaryDirectory() as folder:
        write(Path(folder, name))
        return Path(folder, name).read_bytes()
