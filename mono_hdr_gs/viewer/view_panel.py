"""The controls for what the picture shows, and for where the camera is."""

from dataclasses import replace

import numpy as np

from mono_hdr_gs.output.camera_path import Keyframe
from mono_hdr_gs.viewer import texts
from mono_hdr_gs.viewer.jobs import Worker
from mono_hdr_gs.viewer.picking import pick
from mono_hdr_gs.viewer.pictures import Mode, fitted_scale
from mono_hdr_gs.viewer.screen import Screen
from mono_hdr_gs.viewer.server import set_value
from panorama_hdr.false_colour import LuminanceScale, legend

MAX_EV = 12
_LEGEND_PX = 372
_ORBIT, _LOOK_AROUND = "Orbit", "Look around"
_ON_THE_SPOT_UNITS, _MAX_PIVOT_UNITS = 0.02, 4.0


class ViewPanel:
    def __init__(self, screen: Screen, worker: Worker) -> None:
        self._screen, self._worker, gui = screen, worker, screen.client.gui
        self._viewpoints: dict[str, Keyframe] = {}
        self._scale_unit: str | None = None  # None while the false-colour scale has yet to be fitted
        is_run = screen.subject.folder is not None
        self._mode = gui.add_dropdown("Show", [mode.value for mode in Mode if is_run or mode != Mode.INFERRED])
        self._ev = gui.add_slider("Exposure, stops", -MAX_EV, MAX_EV, 0.1, 0.0, marks=((0, "0"),))
        self._legend = gui.add_image(np.zeros((1, 1, 3), np.uint8), format="png", visible=False)
        self._fit = gui.add_button("Fit the colours to this view", color="gray", visible=False)
        self._key = gui.add_html(texts.inferred_key(), visible=False)
        self._viewpoint = gui.add_dropdown("Photo" if is_run else "Go to", ["-"])
        self._step = gui.add_button_group("", ["Previous", "Return", "Next"])
        self._drag = gui.add_dropdown("Drag to", [_ORBIT, _LOOK_AROUND], hint="W A S D move, Q E lower and raise")
        for control in (self._mode, self._ev):
            control.on_update(lambda _: worker.replace(self._restyle))
        self._fit.on_click(lambda _: worker.add(lambda: self._rescale(fitted_scale(screen.subject, [screen.eye()]))))
        self._viewpoint.on_update(lambda event: worker.add(self._jump) if event.client else None)
        self._step.on_click(
            lambda _: worker.add(lambda: self._jump({"Previous": -1, "Next": 1}.get(self._step.value, 0)))
        )
        self._drag.on_update(lambda _: worker.add(lambda: self.move_to(screen.eye())))

    def follow_subject(self, restart: bool) -> None:
        """Call it on the worker whenever the screen's subject changes."""
        self._viewpoints = {texts.printable(name): eye for name, eye in self._screen.subject.viewpoints().items()}
        if restart or tuple(self._viewpoints) != self._viewpoint.options:
            self._viewpoint.options = tuple(self._viewpoints)
        if restart or self._screen.subject.unfinished_at is None:
            self._scale_unit = None
        if restart:
            set_value(self._viewpoint, self._viewpoint.options[0])
            self._jump()
        self._restyle()

    def move_to(self, eye: Keyframe) -> None:
        subject = self._screen.subject
        if self._drag.value == _LOOK_AROUND:
            distance = _ON_THE_SPOT_UNITS * subject.unit
        else:
            ahead = pick(subject, subject.pinhole(eye, 32, 32), 0.5, 0.5)
            distance = float(np.linalg.norm((ahead.point if ahead else subject.centre) - eye.position))
            distance = float(np.clip(distance / subject.unit, 0.2, _MAX_PIVOT_UNITS)) * subject.unit
        self._screen.move_to(eye, distance)

    def _jump(self, step: int = 0) -> None:
        names = list(self._viewpoints)
        name = names[(names.index(self._viewpoint.value) + step) % len(names)]
        set_value(self._viewpoint, name)
        self.move_to(self._viewpoints[name])

    def _restyle(self) -> None:
        screen, mode = self._screen, Mode(self._mode.value)
        screen.look = replace(screen.look, mode=mode, ev=float(np.clip(self._ev.value, -MAX_EV, MAX_EV)))
        if mode == Mode.FALSE_COLOUR and self._scale_unit != screen.subject.luminance_unit:
            self._rescale(fitted_scale(screen.subject, list(self._viewpoints.values())))
        self._legend.visible = self._fit.visible = mode == Mode.FALSE_COLOUR
        self._ev.visible, self._key.visible = mode != Mode.FALSE_COLOUR, mode == Mode.INFERRED
        screen.update()

    def _rescale(self, scale: LuminanceScale) -> None:
        screen, self._scale_unit = self._screen, self._screen.subject.luminance_unit
        screen.look = replace(screen.look, scale=scale)
        self._legend.image = legend(scale, screen.subject.luminance_unit, _LEGEND_PX)
        screen.update()
