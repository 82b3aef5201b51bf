"""One browser tab: its panels, and what a click does. Each tab has its own camera, look and probe."""

import copy
from enum import StrEnum
from pathlib import Path

import numpy as np
import viser

from mono_hdr_gs.viewer import texts
from mono_hdr_gs.viewer.jobs import Worker
from mono_hdr_gs.viewer.path_panel import PathPanel, Recording
from mono_hdr_gs.viewer.picking import Pick, meter_position, pick
from mono_hdr_gs.viewer.probe_panel import MARK_RGB, ProbePanel
from mono_hdr_gs.viewer.saving import Writer, as_bytes, save_in_run
from mono_hdr_gs.viewer.screen import Screen
from mono_hdr_gs.viewer.stage import Stage
from mono_hdr_gs.viewer.subjects import Subject, Vector
from mono_hdr_gs.viewer.view_panel import ViewPanel

_MARK_SHARE = 0.012  # of its distance
_UPS = {
    f"{sign}{name}": step * axis
    for name, axis in zip("xyz", np.eye(3), strict=True)
    for sign, step in (("+", 1), ("−", -1))
}
_FILE_UP = "Default"


class Tool(StrEnum):
    LUMINANCE = "Read luminance"
    PROBE = "Place the probe"
    DISTANCE = "Measure a distance"


class Tab:
    def __init__(self, client: viser.ClientHandle, subject: Subject, recording: Recording) -> None:
        self._client, gui = client, client.gui
        self._problem = gui.add_html(texts.note("Drawing the first picture…"))  # the kernels may need compiling
        self._worker, self.screen = Worker(self._complain), Screen(client, subject, self._complain)
        self._ends: list[Vector] = []
        self._view = ViewPanel(self.screen, self._worker)
        if subject.folder is None:
            up = gui.add_dropdown("Up", [_FILE_UP, *_UPS], hint="For a scene that lies on its side")
            up.on_update(lambda _: self.show(_turned(subject, _UPS.get(up.value, subject.up))))
        gui.add_divider()
        self._tool = gui.add_dropdown("Click to", [tool.value for tool in Tool])
        self._reading = gui.add_html("")
        self._known_m = gui.add_number("True metres", 0.0, min=0.0, step=0.001, visible=False)
        with gui.add_folder("Probe"):
            self._probe = ProbePanel(self.screen, self._save)
        with gui.add_folder("Camera path", expand_by_default=bool(recording.keyframes)):
            self._path = PathPanel(self.screen, self._worker, recording, self._view.move_to, self._save)
        self._marks = client.scene.add_line_segments(
            "/marks", np.zeros((1, 2, 3)), MARK_RGB, thickness=2.5, thickness_units="screen", visible=False
        )
        self._tool.on_update(lambda _: self._worker.add(self._forget_clicks))
        self._known_m.on_update(lambda _: self._worker.add(self._show_distance))
        self._newest = subject
        self._worker.add(lambda: self._view.follow_subject(restart=True))
        self._worker.add(lambda: self._complain(""))
        client.scene.on_click()(self._clicked)

    def show(self, subject: Subject) -> None:
        self._newest = subject
        self._worker.add(self._catch_up)

    def close(self) -> None:
        for part in (self._worker, self._path, self._probe, self.screen):
            part.close()

    def _catch_up(self) -> None:
        screen, subject = self.screen, self._newest
        if subject is screen.subject:
            return
        stage = Stage.of(subject)
        restart = not stage.matches(screen.stage)
        screen.subject, screen.stage, self._problem.content = subject, stage, ""
        self._view.follow_subject(restart)
        finished = subject.unfinished_at is None  # until then readings name their step, and leave the CPU to training
        if restart or (finished and self._tool.value != Tool.DISTANCE):
            self._forget_clicks()
        self._show_distance()
        if restart:
            self._probe.clear()
        elif finished:
            self._probe.measure(aim=False)

    def _clicked(self, event: viser.SceneClickEvent) -> None:
        subject, camera = self.screen.subject, self.screen.pinhole()
        self._worker.add(lambda: self._use_tool(pick(subject, camera, *event.screen_pos)))

    def _use_tool(self, picked: Pick | None) -> None:
        subject = self.screen.subject
        if picked is None:
            self._forget_clicks()
            self._reading.content = texts.note("There is no surface there.")
        elif self._tool.value == Tool.DISTANCE:
            self._ends = [*self._ends, picked.point] if len(self._ends) == 1 else [picked.point]
            self._mark(self._ends)
            self._show_distance()
        else:
            self._mark([picked.point])
            self._reading.content = texts.luminance(subject, picked)
            if self._tool.value == Tool.PROBE:
                self._probe.place(meter_position(subject, picked), picked.normal)

    def _forget_clicks(self) -> None:
        self._ends, self._marks.visible, self._reading.content, self._known_m.visible = [], False, "", False

    def _show_distance(self) -> None:
        self._known_m.visible = len(self._ends) == 2 and self.screen.subject.folder is not None
        if len(self._ends) == 2:
            units = float(np.linalg.norm(self._ends[1] - self._ends[0]))
            self._reading.content = texts.distance(self.screen.subject, units, self._known_m.value)
        elif self._ends:
            self._reading.content = texts.note("Click the other end.")

    def _mark(self, points: list[Vector]) -> None:
        """A cross on each point, and a line from the first to the last."""
        places = self.screen.stage.place(points)
        sizes = _MARK_SHARE * np.linalg.norm(places - self._client.camera.position, axis=1)
        crosses = [
            [place - arm, place + arm] for place, size in zip(places, sizes, strict=True) for arm in size * np.eye(3)
        ]
        self._marks.points, self._marks.visible = np.array([*crosses, places[[0, -1]]], np.float32), True

    def _save(self, name: str, write: Writer) -> Path | None:
        """The file saved in a run. Beside a PLY nothing is written, and the browser downloads it."""
        if folder := self.screen.subject.folder:
            return save_in_run(folder, name, write)
        self._client.send_file_download(name, as_bytes(name, write), save_immediately=True)
        return None

    def _complain(self, message: str) -> None:
        self._problem.content = texts.note(message)


def _turned(subject: Subject, up: Vector) -> Subject:
    turned = copy.copy(subject)
    turned.up = up
    return turned
