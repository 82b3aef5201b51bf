import sys

import pytest

from panorama_hdr import cli, load_network


@pytest.fixture(scope="session")
def network():
    return load_network()


@pytest.fixture
def panorama_command(monkeypatch, capsys):
    """Runs panorama-hdr in this process, and returns its exit status, standard output and standard error."""

    def call(*words):
        monkeypatch.setattr(sys, "argv", ["panorama-hdr", *map(str, words)])
        try:
            cli.main()
        except SystemExit as stop:
            return stop.code, *capsys.readouterr()
        return 0, *capsys.readouterr()

    return call
