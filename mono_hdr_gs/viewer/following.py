"""Keeping up with a run's folder while training writes it."""

import time
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from mono_hdr_gs.posing.pose_photos import POSED
from mono_hdr_gs.raster.devices import memory_errors_explained
from mono_hdr_gs.scene import storage
from mono_hdr_gs.scene.manifest import MANIFEST, read_manifest
from mono_hdr_gs.scene.run import Run
from mono_hdr_gs.scene.watching import mark_watched
from panorama_hdr.errors import InputError

APPEAR_S = 3.0  # for `train` started at the same moment to make the folder
_MARK_S = 3.0


@dataclass(frozen=True)
class Sighting:
    run: Run | None = None  # the last that could be read
    status: str = "Waiting for training to start."
    share_done: float | None = 0.0  # of the steps, or None once there are no more


class Follower:
    """Raises `InputError` unless the folder holds a sound run, or one that training has yet to write."""

    def __init__(self, folder: Path, device: torch.device) -> None:
        self.sighting = Sighting()
        self._folder, self._device, self._marked_at = folder, device, -_MARK_S
        deadline = time.monotonic() + APPEAR_S
        while not folder.exists() and folder.parent.is_dir() and time.monotonic() < deadline:
            time.sleep(0.05)
        starting = folder.is_dir() and ((folder / storage.LOCK).exists() or not storage.has_content(folder, POSED))
        self._stamps = self._stamp_files()
        if self._stamps[0] or not starting:
            self.sighting = self._read()

    def poll(self) -> bool:
        """Whether `sighting` has changed. A file that cannot be read leaves the last scene in place."""
        stamps = self._stamp_files()
        changed, self._stamps = stamps != self._stamps, stamps
        if changed:
            try:
                self.sighting = self._read()
            except (InputError, OSError) as error:
                shown = " This is the last scene that could be read." if self.sighting.run else ""
                self.sighting = replace(self.sighting, status=f"{error}.{shown}")
        if stamps[0] and self.sighting.share_done is not None and time.monotonic() - self._marked_at >= _MARK_S:
            mark_watched(self._folder)
            self._marked_at = time.monotonic()
        return changed

    def _stamp_files(self) -> list[tuple[int, ...]]:
        return [_stamp(self._folder / name) for name in (MANIFEST, storage.TENSORS)]

    @memory_errors_explained()
    def _read(self) -> Sighting:
        if not self._stamps[1]:
            read_manifest(self._folder)
            return Sighting(None, "Waiting for the first checkpoint.")
        run = storage.read_run(self._folder, self._device)
        if run.step < run.steps:
            return Sighting(run, f"Step {run.step:,} of {run.steps:,}.", run.step / run.steps)
        return Sighting(run, "" if run.knows_highlights else "Clipped light has not been recovered.", None)


def _stamp(path: Path) -> tuple[int, ...]:
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_ino, status.st_mtime_ns, status.st_size
