import os
import shutil
import signal
import sys

import pytest
import torch

import mono_hdr_gs
import panorama_hdr.cli
from mono_hdr_gs import cli
from mono_hdr_gs.raster.devices import choose_device
from tests import scenes

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # the CUDA kernels then run on NumPy

if workers := int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 0)):  # which share the cores
    torch.set_num_threads(max(1, torch.get_num_threads() // workers))
    os.environ["OMP_NUM_THREADS"] = str(torch.get_num_threads())

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_cuda)]


@pytest.fixture(params=DEVICES)
def device(request):
    return choose_device(request.param)


@pytest.fixture(scope="session")
def capture(tmp_path_factory):
    """The round room. Tests that change it take `own_capture`."""
    return scenes.write_capture(tmp_path_factory.mktemp("capture"))


@pytest.fixture
def own_capture(capture, tmp_path):
    return shutil.copytree(capture, tmp_path / "scene")


@pytest.fixture(scope="session", params=DEVICES)
def run_folder(request, capture, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained") / "run"
    mono_hdr_gs.train(capture, folder, holdout=8, steps=1000, device=request.param)
    return folder


@pytest.fixture(scope="session")
def run(run_folder):
    return mono_hdr_gs.load_run(run_folder)


def in_process(main, monkeypatch, capsys):
    """Runs a command in this process, and returns its exit status, standard output and standard error."""

    def call(*words):
        monkeypatch.setattr(sys, "argv", ["command", *map(str, words)])
        try:
            main()
        except SystemExit as stop:
            return stop.code, *capsys.readouterr()
        return 0, *capsys.readouterr()

    return call


@pytest.fixture
def command(monkeypatch, capsys):
    return in_process(cli.main, monkeypatch, capsys)


@pytest.fixture
def panorama_command(monkeypatch, capsys):
    return in_process(panorama_hdr.cli.main, monkeypatch, capsys)


@pytest.fixture(scope="session")
def network():
    return panorama_hdr.load_network()
