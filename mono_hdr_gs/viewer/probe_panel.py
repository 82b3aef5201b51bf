"""A light meter that the user places: its lux, its coordinates and its panorama."""

import threading
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path

import numpy as np
import viser

from mono_hdr_gs.lighting.probes import checked_direction
from mono_hdr_gs.viewer import texts
from mono_hdr_gs.viewer.jobs import Worker
from mono_hdr_gs.viewer.picking import rounded
from mono_hdr_gs.viewer.saving import Writer
from mono_hdr_gs.viewer.screen import Screen
from mono_hdr_gs.viewer.server import set_value
from mono_hdr_gs.viewer.subjects import Vector
from panorama_hdr.errors import InputError
from panorama_hdr.files.hdr import write_hdr

MARK_RGB = (255, 80, 255)
_WIDTHS = ("1024", "2048", "4096", "8192")
_GIZMO_PX, _NEEDLE = 70, 0.35


class Facing(StrEnum):
    UP = "Up (horizontal)"
    SURFACE = "Off the surface"
    CAMERA = "Towards the camera"
    VIEW = "Along the view"
    TYPED = "As typed"


class ProbePanel:
    """Lux and panoramas are slow, so they have a thread of their own."""

    def __init__(self, screen: Screen, save: Callable[[str, Writer], Path | None]) -> None:
        self._screen, self._save, self._slow, gui = screen, save, Worker(screen.complain), screen.client.gui
        self._position: Vector | None = None
        self._surface_normal: Vector | None = None
        self._request, self._lock = object(), threading.RLock()
        self._reading = gui.add_html("")
        self._at_camera = gui.add_button("Place at the camera", color="gray")
        self._facing = gui.add_dropdown("Facing", [facing.value for facing in Facing])
        self._normal = gui.add_vector3("Normal", screen.subject.up, step=0.001, visible=False)
        self._coordinates = gui.add_html("")
        self._width = gui.add_dropdown("Width", _WIDTHS, initial_value="2048", hint="Of the panorama, in pixels")
        self._saving = gui.add_button("Save panorama" if screen.subject.folder else "Download panorama")
        self._saved = gui.add_html("")
        scene = screen.client.scene
        self._gizmo = scene.add_transform_controls(
            "/probe", _GIZMO_PX, fixed=True, disable_rotations=True, depth_test=False, visible=False
        )
        self._needle = scene.add_line_segments(
            "/probe/normal", np.zeros((1, 2, 3)), MARK_RGB, thickness=5, thickness_units="screen"
        )
        self._at_camera.on_click(lambda _: self.place(np.array(screen.eye().position), None))
        self._facing.on_update(lambda _: self.measure())
        self._normal.on_update(lambda event: self.measure() if event.client else None)
        self._gizmo.on_update(self._dragged)
        self._saving.on_click(lambda _: self._save_panorama())
        self.clear()

    def clear(self) -> None:
        self._position, self._request = None, object()
        self._gizmo.visible, self._saving.disabled, self._coordinates.content = False, True, ""
        self._reading.content = texts.note("Choose “Place the probe” above and click a surface, or:")

    def place(self, position: Vector, surface_normal: Vector | None) -> None:
        self._position, self._surface_normal = position, surface_normal
        self._gizmo.position = self._screen.stage.place(position)
        self._gizmo.visible, self._saving.disabled = True, False
        self.measure()

    def measure(self, aim: bool = True) -> None:
        """Without `aim`, the probe keeps the way it faces, wherever the camera has gone."""
        with self._lock:  # viser calls from many threads, and the lux shown must be of the coordinates shown
            self._measure(aim)

    def close(self) -> None:
        self._slow.close()

    def _measure(self, aim: bool) -> None:
        self._normal.visible = self._facing.value == Facing.TYPED
        if self._position is None:
            return
        subject = self._screen.subject
        self._request = request = object()
        try:
            normal = checked_direction("The normal", self._aim(self._position) if aim else self._normal.value)
        except InputError as error:
            self._reading.content, self._coordinates.content = texts.note(f"{error}."), ""
            return
        if self._facing.value != Facing.TYPED:
            set_value(self._normal, normal)
        self._needle.points = np.array([[np.zeros(3), _NEEDLE * self._screen.stage.axes @ normal]], np.float32)
        at, facing = rounded(self._position, subject.unit), rounded(normal)
        self._coordinates.content = texts.pasteable(
            "For lux", f"--at {' '.join(at)} --normal {' '.join(facing)}"
        ) + texts.pasteable("For meters.csv, before your reading", ",".join([*at, *facing, ""]))
        self._reading.content = texts.figure("…", "measuring")

        def read() -> None:  # at the rounded figures, so that pasting them gives the same lux
            try:
                text = texts.lux(subject, subject.lux(np.array(at, float), np.array(facing, float)))
            except InputError as error:
                text = texts.note(str(error))
            with self._lock:
                if request is self._request:
                    self._reading.content = text

        self._slow.replace(read)

    def _aim(self, position: Vector) -> Vector:
        subject, eye = self._screen.subject, self._screen.eye()
        to_camera = eye.position - position
        return {
            Facing.UP: subject.up,
            Facing.SURFACE: subject.up if self._surface_normal is None else self._surface_normal,
            Facing.CAMERA: to_camera if np.linalg.norm(to_camera) > 1e-4 * subject.unit else np.negative(eye.forward),
            Facing.VIEW: np.array(eye.forward),
            Facing.TYPED: np.array(self._normal.value),
        }[Facing(self._facing.value)]

    def _dragged(self, _: viser.TransformControlsEvent) -> None:
        with self._lock:
            self._position = self._screen.stage.point(self._gizmo.position)
            self._measure(aim=False)

    def _save_panorama(self) -> None:
        if self._position is None:
            return
        subject, width = self._screen.subject, int(self._width.value)
        at = np.array(rounded(self._position, subject.unit), float)

        def save() -> None:
            try:
                image = subject.panorama(at, width)
                path = self._save("panorama.exr", lambda path: write_hdr(path, image))
                self._saved.content = texts.pasteable("Saved", str(path)) if path else ""
            except InputError as error:
                self._saved.content = texts.note(str(error))

        self._saved.content = texts.note("Drawing the panorama…")
        self._slow.add(save)
