"""One browser tab's camera, and the picture behind it."""

import math
import threading
from collections.abc import Callable
from functools import partial

import numpy as np
import viser
from viser.transforms import SO3

from mono_hdr_gs.output.camera_path import Keyframe
from mono_hdr_gs.raster.interface import Pinhole
from mono_hdr_gs.viewer.pacing import Pacer, Picture
from mono_hdr_gs.viewer.pictures import Look, draw_picture
from mono_hdr_gs.viewer.stage import Stage
from mono_hdr_gs.viewer.subjects import Subject, keyframe, within

_DRAFT_QUALITY, _SHARP_QUALITY = 80, 95
_FOV_RANGE_DEG = (1.0, 170.0)


class Screen:
    """Draws when the camera, the look or the subject has changed, and at no other time."""

    def __init__(self, client: viser.ClientHandle, subject: Subject, complain: Callable[[str], None]) -> None:
        self.client, self.complain = client, complain
        self.subject, self.stage, self.look = subject, Stage.of(subject), Look()
        self._pacer, self._lock = Pacer(self._send, complain), threading.Lock()
        self._shown: tuple[tuple[float, ...], Look, Subject] | None = None
        self._placed = False
        client.camera.on_update(lambda _: self.update())

    def eye(self) -> Keyframe:
        """Its up is the scene's, as the camera never rolls, unless it faces straight up or down."""
        camera, stage = self.client.camera, self.stage
        _, down, forward = SO3(camera.wxyz).as_matrix().T @ stage.axes
        up = stage.axes[2] if abs(forward @ stage.axes[2]) < 0.9999 else -down
        return keyframe(stage.point(camera.position), forward, up, np.clip(math.degrees(camera.fov), *_FOV_RANGE_DEG))

    def pinhole(self) -> Pinhole:
        camera = self.client.camera
        return self.subject.pinhole(self.eye(), max(1, camera.image_width), max(1, camera.image_height))

    def move_to(self, eye: Keyframe, pivot_distance: float) -> None:
        """Dragging then turns about the point that far ahead, in the input frame's units."""
        target = np.add(eye.position, np.multiply(eye.forward, pivot_distance / math.hypot(*eye.forward)))
        with self.client.atomic():
            self.client.camera.position = self.stage.place(eye.position)
            self.client.camera.look_at = self.stage.place(target)
            self.client.camera.fov = math.radians(eye.vertical_fov_deg)
        self._placed = True  # the browser's echo draws it; drawing now would race the echo of the move before

    def update(self) -> None:
        if not self._placed:
            return
        with self._lock:
            camera, look, subject, shown = self.pinhole(), self.look, self.subject, self._shown
            # The browser echoes each move that it is told to make, to within rounding.
            view = (*camera.world_to_camera.flat, *camera.focal_px, camera.width, camera.height)
            draw = partial(_draw, subject, camera, look)
            if not (shown and np.allclose(shown[0], view, 0, 1e-5) and shown[1] == look):
                self._pacer.show(draw)
            elif shown[2] is not subject:
                self._pacer.refresh(draw)
            else:
                return
            self._shown = view, look, subject

    def close(self) -> None:
        self._pacer.close()

    def _send(self, picture: Picture, sharp: bool) -> None:
        quality = _SHARP_QUALITY if sharp else _DRAFT_QUALITY
        self.client.scene.set_background_image(picture, "jpeg", jpeg_quality=quality)
        self.client.flush()


def _draw(subject: Subject, camera: Pinhole, look: Look, pixels: float) -> Picture:
    return draw_picture(subject, within(camera, pixels), look)
