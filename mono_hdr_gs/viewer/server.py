"""A viser server that only this machine can reach, and only its own page can drive.

viser has no options for this: it takes any origin's websocket, lets the page's address name another server to obey,
and opens a public tunnel on request. So its one call to `websockets` is wrapped while it starts.
"""

import contextlib
import errno
import io
import socket
import threading
import warnings
from collections.abc import Callable
from http import HTTPStatus
from typing import Any
from unittest.mock import patch

import viser
import websockets.asyncio.server
from websockets.asyncio.server import ServerConnection
from websockets.http11 import Request, Response

from panorama_hdr.errors import InputError

HOST, FIRST_PORT = "127.0.0.1", 8080
_PORTS_TRIED = 100
_OWN_NAMES = (HOST, "localhost", "[::1]")  # on any port, so that `ssh -L` works
_POLICY = (
    "default-src 'self' blob: data: 'unsafe-inline' 'unsafe-eval'; connect-src blob: data: ws://{host} 'self'; "
    "frame-ancestors 'none'; form-action 'none'"
)
_starting = threading.Lock()

_Responder = Callable[[ServerConnection, Request], Response | None]


class LoopbackServer(viser.ViserServer):
    """Listens on `port`, on any free one if that is 0, or on the first free one from 8080 if it is None."""

    def __init__(self, port: int | None) -> None:
        listener, serve, guarded = _listen(port), websockets.asyncio.server.serve, threading.Event()

        def serve_guarded(handler: Any, _host: str, _port: int, process_request: _Responder, **options: Any) -> Any:
            guarded.set()
            return serve(handler, sock=listener, process_request=_own_page_only(process_request), **options)

        warnings.filterwarnings("ignore", "Queued a .* on a closed connection")  # a tab may close at any moment
        with _starting, patch.object(websockets.asyncio.server, "serve", serve_guarded), _silenced():
            super().__init__(HOST, listener.getsockname()[1], verbose=False)
        if not guarded.is_set():
            self.stop()
            listener.close()
            raise InputError(f"viser {viser.__version__} cannot be kept from other web pages; install viser 1.1")

    def request_share_url(self, verbose: bool = True) -> None:
        """Never opens a tunnel, whatever a page asks for."""

    def stop(self) -> None:
        with _silenced():
            super().stop()


def set_value(control: Any, value: object) -> None:
    """viser declares the setter in a way that mypy takes for read-only."""
    control.value = value


def _silenced() -> contextlib.AbstractContextManager[Any]:
    """viser prints banners even when it is not verbose."""
    return contextlib.redirect_stdout(io.StringIO())


def _listen(port: int | None) -> socket.socket:
    if port is not None and not 0 <= port < 2**16:
        raise InputError(f"--port must be from 0 to 65535, not {port}")
    for candidate in [*range(FIRST_PORT, FIRST_PORT + _PORTS_TRIED), 0] if port is None else [port]:
        try:
            return socket.create_server((HOST, candidate))
        except OSError as error:
            cause = "it is in use" if error.errno == errno.EADDRINUSE else error.strerror
    raise InputError(f"cannot listen on port {candidate}: {cause}; choose another --port")


def _own_page_only(respond: _Responder) -> _Responder:
    def checked(connection: ServerConnection, request: Request) -> Response | None:
        host = ",".join(request.headers.get_all("Host"))
        name, _, port = host.rpartition(":")
        # A foreign name that resolves to this machine would make its pages our own origin.
        is_local = host in _OWN_NAMES or (name in _OWN_NAMES and port.isdecimal())
        if not is_local or request.headers.get_all("Origin") not in ([], [f"http://{host}"]):
            return connection.respond(HTTPStatus.FORBIDDEN, "Only the viewer's own page may connect.\n")
        if "?" in request.path:  # viser's page would take its orders from a server or file named there
            redirect = connection.respond(HTTPStatus.SEE_OTHER, "")
            redirect.headers["Location"] = "/"
            return redirect
        if response := respond(connection, request):
            response.headers["Content-Security-Policy"] = _POLICY.format(host=host)
        return response

    return checked
