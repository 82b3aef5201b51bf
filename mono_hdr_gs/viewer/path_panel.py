"""Recording a camera path for `render`."""

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mono_hdr_gs.output.camera_path import MAX_KEYFRAMES, CameraPath, Keyframe, path_views, write_camera_path
from mono_hdr_gs.viewer import texts
from mono_hdr_gs.viewer.jobs import Worker
from mono_hdr_gs.viewer.saving import Writer
from mono_hdr_gs.viewer.screen import Screen
from mono_hdr_gs.viewer.server import set_value
from mono_hdr_gs.viewer.subjects import keyframe
from panorama_hdr.errors import InputError

_SIZES = {"1280 × 720": (1280, 720), "1920 × 1080": (1920, 1080), "3840 × 2160": (3840, 2160)}
_NONE = "None yet"


@dataclass
class Recording:
    """The keyframes belong to the viewer, so that reloading a page does not lose them."""

    keyframes: tuple[Keyframe, ...] = ()
    listeners: list[Callable[[], None]] = field(default_factory=list)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def splice(self, start: int, stop: int, *added: Keyframe) -> None:
        with self._lock:
            self.keyframes = (*self.keyframes[:start], *added, *self.keyframes[stop:])
            for listener in list(self.listeners):
                listener()


class PathPanel:
    def __init__(
        self,
        screen: Screen,
        worker: Worker,
        recording: Recording,
        move_to: Callable[[Keyframe], None],
        save: Callable[[str, Writer], Path | None],
    ) -> None:
        self._screen, self._recording, self._move_to, self._save = screen, recording, move_to, save
        self._player, self._stopped, gui = Worker(screen.complain), threading.Event(), screen.client.gui
        self._stopped.set()
        self._adding = gui.add_button("Add this view", color="gray")
        self._chosen = gui.add_dropdown("Keyframe", [_NONE], hint="A new one goes after this one")
        self._removing = gui.add_button("Remove keyframe", color="gray")
        self._seconds = gui.add_number("Seconds", 8.0, min=0.1, max=600.0, step=0.1)
        self._size = gui.add_dropdown("Size", list(_SIZES))
        self._loop = gui.add_checkbox("Loop", False)
        self._playing = gui.add_button("Preview", color="gray")
        self._saving = gui.add_button("Save path" if screen.subject.folder else "Download path")
        self._saved = gui.add_html("")
        self._adding.on_click(lambda _: worker.add(self._add))
        self._removing.on_click(lambda _: worker.add(self._remove))
        self._chosen.on_update(lambda event: worker.add(self._visit) if event.client else None)
        self._playing.on_click(lambda _: worker.add(self._toggle_preview))
        self._saving.on_click(lambda _: worker.add(self._save_path))
        recording.listeners.append(self._relist)
        self._relist()

    def close(self) -> None:
        self._recording.listeners.remove(self._relist)
        self._stopped.set()
        self._player.close()

    @property
    def _number(self) -> int:
        """Of the chosen keyframe, from 1; 0 if there is none."""
        return self._chosen.options.index(self._chosen.value) + 1 if self._recording.keyframes else 0

    def _relist(self) -> None:
        count = len(self._recording.keyframes)
        self._chosen.options = tuple(f"{number} of {count}" for number in range(1, count + 1)) or (_NONE,)
        set_value(self._chosen, self._chosen.options[-1])
        self._removing.disabled = self._saving.disabled = not count
        self._playing.disabled, self._adding.disabled = count < 2, count >= MAX_KEYFRAMES

    def _add(self) -> None:
        number = self._number
        self._recording.splice(number, number, self._screen.eye())
        set_value(self._chosen, self._chosen.options[number])

    def _remove(self) -> None:
        if number := self._number:
            self._recording.splice(number - 1, number)
            set_value(self._chosen, self._chosen.options[max(0, number - 2)])

    def _visit(self) -> None:
        if number := self._number:
            self._move_to(self._recording.keyframes[number - 1])

    def _path(self) -> CameraPath:
        width, height = _SIZES[self._size.value]
        return CameraPath(self._recording.keyframes, width, height, seconds=self._seconds.value, loop=self._loop.value)

    def _toggle_preview(self) -> None:
        if self._stopped.is_set():
            path, self._stopped = self._path(), threading.Event()
            stopped, self._playing.label = self._stopped, "Stop"
            self._player.add(lambda: self._play(path, stopped))
        else:
            self._stopped.set()

    def _play(self, path: CameraPath, stopped: threading.Event) -> None:
        """In real time, through the frames that `render` would draw."""
        try:
            views, start, index = path_views(path), time.monotonic(), -1
            while index < len(views) - 1 and not stopped.wait(1 / path.fps):
                index = min(len(views) - 1, int((time.monotonic() - start) * path.fps))
                view = views[index]
                fov_deg = 2 * math.degrees(math.atan(path.height / 2 / view.camera.params[0]))
                eye = keyframe(view.position, view.rotation[2], -view.rotation[1], float(np.clip(fov_deg, 1, 170)))
                self._screen.move_to(eye, self._screen.subject.unit)
            if index >= 0:
                self._move_to(eye)
        finally:
            stopped.set()
            self._playing.label = "Preview"

    def _save_path(self) -> None:
        try:
            camera_path = self._path()
            file = self._save("path.json", lambda path: write_camera_path(path, camera_path))
        except InputError as error:
            self._saved.content = texts.note(str(error))
            return
        run, ev = self._screen.subject.folder, self._screen.look.ev
        out = (file or Path("path.json")).with_suffix(".mp4")
        places = (run or "RUN", "--views", file or "path.json", "--out", out if file else out.name)
        words = texts.command("render", *places, *(("--ev", f"{ev:.1f}") if ev else ()))
        self._saved.content = texts.pasteable(
            "Saved. Render it with" if file else "With the run that the PLY came from", words
        )
