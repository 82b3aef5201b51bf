"""Who can reach the viewer. Every request here goes to a server that the test has started."""

import http.client
import signal
import socket
import subprocess
import sys

import pytest
import viser
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from mono_hdr_gs import InputError
from mono_hdr_gs.viewer import server as serving
from mono_hdr_gs.viewer.server import HOST, LoopbackServer


@pytest.fixture(scope="module")
def server():
    server = LoopbackServer(0)
    yield server
    server.stop()


def get(port, path="/", **headers):
    connection = http.client.HTTPConnection(HOST, port, timeout=60)
    connection.request("GET", path, headers=headers)
    response = connection.getresponse()
    response.read()
    connection.close()
    return response


def first_message(port, host, origin):
    with socket.create_connection((HOST, port)) as wire:
        protocols = [f"viser-v{viser.__version__}"]
        with connect(f"ws://{host}", sock=wire, origin=origin, subprotocols=protocols) as websocket:
            return websocket.recv(60)


def test_it_listens_on_ipv4_loopback_alone():
    with serving._listen(0) as listener:
        assert (listener.family, listener.getsockname()[0]) == (socket.AF_INET, "127.0.0.1")


def test_a_taken_port_is_an_error_if_it_was_asked_for_and_skipped_if_not(server, monkeypatch):
    with pytest.raises(InputError, match=f"port {server.get_port()}: it is in use"):
        LoopbackServer(server.get_port())
    with pytest.raises(InputError, match="--port must be"):
        LoopbackServer(70000)
    monkeypatch.setattr(serving, "FIRST_PORT", server.get_port())
    monkeypatch.setattr(serving, "_PORTS_TRIED", 1)
    with serving._listen(None) as listener:
        assert listener.getsockname()[1] != server.get_port()


@pytest.mark.parametrize("host", ["127.0.0.1:{}", "localhost:{}", "localhost:9000"])
def test_its_own_page_connects_by_any_local_name_or_forwarded_port(server, host):
    host = host.format(server.get_port())
    assert first_message(server.get_port(), host, f"http://{host}")


@pytest.mark.parametrize(
    ("host", "origin"),
    [
        ("127.0.0.1:{}", "https://other.invalid"),
        ("127.0.0.1:{}", "http://127.0.0.1:1"),
        ("127.0.0.1:{}", "null"),
        ("other.invalid:{}", "http://other.invalid:{}"),
        ("localhost.other.invalid:{}", "http://localhost.other.invalid:{}"),
    ],
)
def test_another_page_is_refused(server, host, origin):
    port = server.get_port()
    with pytest.raises(InvalidStatus, match="403"):
        first_message(port, host.format(port), origin.format(port))


def test_the_page_cannot_be_framed_or_pointed_at_another_server(server):
    page, pointed = get(server.get_port()), get(server.get_port(), "/?websocket=ws://other.invalid")
    assert page.status == 200
    assert "frame-ancestors 'none'" in page.headers["Content-Security-Policy"]
    assert (pointed.status, pointed.headers["Location"]) == (303, "/")
    assert get(server.get_port(), Host="other.invalid").status == 403


def test_no_tunnel_is_opened(server, monkeypatch):
    monkeypatch.setattr("viser._viser.ViserTunnel", lambda *_: pytest.fail("opened a tunnel"))
    assert server.request_share_url() is None


def test_the_command_prints_its_address_and_ends_quietly_on_ctrl_c(tmp_path):
    script = "import signal as s, mono_hdr_gs.cli as c; s.signal(s.SIGINT, s.default_int_handler); c.main()"
    words = [sys.executable, "-c", script, "view", tmp_path, "--port", "0", "--device", "cpu"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            host, port = process.stdout.readline().split()[1].removeprefix("http://").split(":")
            assert (host, get(int(port)).status) == (HOST, 200)
            process.send_signal(signal.SIGINT)
            assert (*process.communicate(timeout=60), process.returncode) == ("", "", 0)
        finally:
            process.kill()
    assert not list(tmp_path.iterdir())
