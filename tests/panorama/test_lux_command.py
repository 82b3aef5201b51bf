"""`panorama-hdr lux`, as a user sees it."""

import json
import subprocess
import sys

import numpy as np
import pytest

from panorama_hdr.cli import main
from panorama_hdr.command_line import run_commands
from panorama_hdr.files.hdr import HdrImage, write_hdr

SKY = np.ones((8, 16, 3), np.float32) * (np.arange(8) < 4)[:, None, None] * 1.3
SKY_LUX = 1.3 * 179 * np.pi
STATED = {"lux": 730.0, "luxLow": 500.0, "luxHigh": 900.0}


@pytest.fixture
def lux(tmp_path, monkeypatch, capsys):
    """Write an image, run the command on it and return what it printed, parsed if it is JSON."""

    def run(options="", name="a.exr", **fields):
        write_hdr(tmp_path / name, HdrImage(**{"radiance": SKY, "absolute": True, "projection": "latlong"} | fields))
        monkeypatch.setattr(sys, "argv", ["panorama-hdr", "lux", str(tmp_path / name), *options.split()])
        main()
        printed = capsys.readouterr().out
        return json.loads(printed) if "--json" in options else printed

    return run


@pytest.mark.parametrize("name", ["a.exr", "a.hdr"])
def test_no_stated_interval_gives_null_bounds(lux, name):
    reading = lux("--json", name)
    assert reading["lux"] == pytest.approx(SKY_LUX, rel=0.004)
    assert [reading[key] for key in ("lux_low", "lux_high", "calibration", "coverage")] == [None, None, "file", 1]


@pytest.mark.parametrize(("normal", "share"), [("0 -1 0", 0), ("-1e-3 0 0", 0.5), ("-.5 0 -2", 0.5)])
def test_other_normals_do_not_borrow_the_upward_interval(lux, normal, share):
    reading = lux(f"--normal {normal} --json", attributes=STATED)
    assert (reading["lux"], reading["lux_low"]) == (pytest.approx(share * SKY_LUX, abs=0.1), None)


@pytest.mark.parametrize("name", ["a.exr", "a.hdr"])
def test_the_stated_interval_is_used_facing_up(lux, name):
    printed = lux("--normal 0 2 0", name, attributes=STATED | {"calibration": "exif"})
    assert printed == "730 lx, 90% interval 500 to 900 (calibration: exif)\n"


def test_a_header_that_contradicts_the_pixels_is_pointed_out(lux):
    assert "the pixels give 1462 lx" in lux(radiance=2 * SKY, attributes=STATED)


@pytest.mark.parametrize("absolute", [True, False])
def test_white_luminance_replaces_the_scale_and_the_interval(lux, absolute):
    reading = lux("--white-luminance 358 --json", absolute=absolute, attributes=STATED)
    assert (reading["lux"], reading["lux_high"], reading["calibration"]) == (pytest.approx(2 * SKY_LUX), None, "user")


def test_a_lower_bound_says_so(lux):
    assert lux(attributes={"luxBound": "lower"}).startswith("at least 731 lx")
    assert lux("--json", attributes={"luxBound": "lower"})["lower_bound"] is True


def test_incomplete_coverage_is_reported(lux):
    left_half = np.tile(np.arange(16) < 8, (8, 1)).astype(np.float32)
    assert "Only 50.0%" in lux(coverage=left_half)
    assert "observed" not in lux("--normal -1 0 0", coverage=left_half)
    assert lux("--json", "a.hdr", coverage=left_half)["coverage"] is None


def test_a_fisheye_is_read_along_its_axis(lux):
    fisheye = {"radiance": np.ones((9, 9, 3)), "projection": "fisheye"}
    assert lux("--json", **fisheye)["lux"] == pytest.approx(179 * np.pi, rel=1e-4)
    assert "Only 50.0%" in lux("--normal 0 1 0", **fisheye)


@pytest.mark.parametrize(
    ("options", "fields", "cause"),
    [
        ("", {"absolute": False}, "a.exr: the scale is relative; give --white-luminance"),
        ("", {"projection": "perspective"}, "perspective"),
        ("", {"radiance": SKY[:4]}, "not 16x4"),
        ("", {"attributes": {"luxLow": "dim"}}, "luxLow"),
        ("--normal 0 0 0", {}, "normal"),
        ("--white-luminance -1", {}, "positive"),
        ("--white-luminance nan", {}, "positive"),
    ],
)
def test_mistakes_end_in_one_line(lux, capsys, options, fields, cause):
    with pytest.raises(SystemExit) as stop:
        lux(options, **fields)
    printed = capsys.readouterr()
    assert (stop.value.code, printed.out, printed.err.count("\n")) == (1, "", 1)
    assert cause in printed.err


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [(KeyboardInterrupt(), 130, "interrupted"), (PermissionError(13, "Denied", "a.txt"), 1, "error: a.txt: Denied")],
)
def test_interrupts_and_system_errors(monkeypatch, capsys, error, status, message):
    def fail() -> None:
        raise error

    monkeypatch.setattr(sys, "argv", ["tool", "fail"])
    with pytest.raises(SystemExit) as stop:
        run_commands({"fail": fail}, "tool", "A tool.")
    assert (stop.value.code, capsys.readouterr().err) == (status, f"tool: {message}\n")


def test_the_command_line_imports_nothing_heavy():
    code = "import sys, panorama_hdr.cli; print(sorted({'numpy', 'cv2', 'torch', 'PIL'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "[]\n"
