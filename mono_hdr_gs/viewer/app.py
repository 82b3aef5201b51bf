"""The viewer as a whole: a server, its tabs, and the scene that they share."""

import threading
from pathlib import Path
from typing import Self

import viser

from mono_hdr_gs.raster.devices import DeviceName, choose_device, memory_errors_explained
from mono_hdr_gs.viewer import texts
from mono_hdr_gs.viewer.following import Follower
from mono_hdr_gs.viewer.jobs import Worker
from mono_hdr_gs.viewer.path_panel import Recording
from mono_hdr_gs.viewer.ply_subject import PlySubject
from mono_hdr_gs.viewer.run_subject import RunSubject
from mono_hdr_gs.viewer.server import HOST, LoopbackServer, set_value
from mono_hdr_gs.viewer.splat_ply import read_splat_ply
from mono_hdr_gs.viewer.subjects import Subject
from mono_hdr_gs.viewer.tab import Tab

_POLL_S = 0.5
_BRAND_RGB = (217, 119, 6)


class Viewer:
    """A running viewer, which `open_viewer` returns. Close it, or use it in a `with` block.

    Attributes:
        url: The page's address.
    """

    def __init__(self, title: str, source: Subject | Follower, port: int | None) -> None:
        self._subject = source if isinstance(source, Subject) else None
        self._recording, self._lock, self._closed = Recording(), threading.RLock(), threading.Event()
        self._tabs: dict[int, Tab] = {}
        self._closer = Worker(lambda _: None)  # a tab waits for its saves, which must not hold up the others
        self._server = server = LoopbackServer(port)
        self.url = f"http://{HOST}:{server.get_port()}"
        server.gui.configure_theme(
            control_width="large", dark_mode=True, show_logo=False, show_share_button=False, brand_color=_BRAND_RGB
        )
        server.gui.main_panel.dock_right()
        server.gui.set_panel_label(texts.printable(title))
        server.scene.configure_default_lights(False, False)  # only unlit lines are drawn in the browser
        server.scene.configure_environment_map(None)
        self._status = server.gui.add_html("", order=-2)
        self._progress = server.gui.add_progress_bar(0, visible=False, order=-1)
        self._following = None
        if isinstance(source, Follower):
            self._show_sighting(source)
            self._following = threading.Thread(target=self._follow, args=(source,), name="viewer", daemon=True)
            self._following.start()
        server.on_client_connect(self._match_tabs)
        server.on_client_disconnect(self._match_tabs)

    def wait(self) -> None:
        """Blocks until the viewer is closed, or Ctrl-C raises KeyboardInterrupt."""
        while not self._closed.wait(1):  # on Windows, Ctrl-C cannot end a wait without a limit
            pass

    def close(self) -> None:
        """Stops serving, once any save in progress is written."""
        if self._closed.is_set():
            return
        self._closed.set()
        if self._following:
            self._following.join()
        self._match_tabs()
        self._closer.close()
        self._server.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _follow(self, follower: Follower) -> None:
        while not self._closed.wait(_POLL_S):
            if follower.poll():
                self._show_sighting(follower)

    def _show_sighting(self, follower: Follower) -> None:
        sighting = follower.sighting
        self._status.content = texts.note(sighting.status)
        set_value(self._progress, 100 * (sighting.share_done or 0))
        self._progress.visible = sighting.share_done is not None
        if sighting.run:
            with self._lock:
                self._subject = RunSubject(sighting.run)
                for tab in self._tabs.values():
                    tab.show(self._subject)
            self._match_tabs()

    def _match_tabs(self, _: viser.ClientHandle | None = None) -> None:
        """One for each client, once there is a scene. viser's callbacks come in any order, so it goes by the list."""
        with self._lock:
            clients = {} if self._closed.is_set() else self._server.get_clients()
            for number in self._tabs.keys() - clients.keys():
                self._closer.add(self._tabs.pop(number).close)
            if self._subject:
                for number in clients.keys() - self._tabs.keys():
                    self._tabs[number] = Tab(clients[number], self._subject, self._recording)


@memory_errors_explained()
def open_viewer(path: Path | str, port: int | None = None, device: DeviceName | None = None) -> Viewer:
    """Starts serving a run or a splat PLY to a browser on this machine, and returns at once.

    Args:
        path: A splat PLY, or a run's folder. A run is reloaded whenever it changes, so it may still be training.
        port: On 127.0.0.1. By default the first that is free from 8080; 0 takes any.
        device: CUDA if there is a card, unless given.

    Raises:
        InputError: If the path is neither a sound run nor a splat PLY, or the port is in use.
    """
    path, target = Path(path), choose_device(device)
    is_ply = not path.is_dir() and (path.exists() or path.suffix.lower() == ".ply")
    source = PlySubject(read_splat_ply(path), target) if is_ply else Follower(path, target)
    return Viewer(path.absolute().name, source, port)
