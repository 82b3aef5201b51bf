import json
import re
import shutil
import subprocess
import sys

import numpy as np
import OpenEXR
import pytest
from PIL import Image

import panorama_hdr
from panorama_hdr.camera.response import srgb_to_linear
from tests import scenes


def test_help_imports_nothing_heavy():
    script = "import sys, mono_hdr_gs.cli; print({'torch', 'numpy', 'numba'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"


def test_render_writes_absolute_exr_and_png_at_any_exposure(command, run_folder, tmp_path):
    assert command("render", run_folder, "--views", "test", "--out", tmp_path, "--ev", -1)[:2] == (0, "")
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        f"{index:03d}.{suffix}" for index in (0, 8, 16, 24) for suffix in ("exr", "png")
    ]
    with OpenEXR.File(str(tmp_path / "008.exr")) as file:
        assert file.header()["whiteLuminance"] == 179
        luminance = 179 * file.channels()["RGB"].pixels
    recorded = srgb_to_linear(np.asarray(Image.open(tmp_path / "008.png")) / 255)
    np.testing.assert_allclose(recorded, np.minimum(luminance / scenes.CLIP_CD_M2 / 2, 1), rtol=0.03, atol=1e-3)


def test_an_orbit_shows_the_room_from_new_places(command, run_folder, tmp_path):
    assert command("render", run_folder, "--views", "orbit", "--out", tmp_path)[0] == 0
    frames = np.array([Image.open(path) for path in sorted(tmp_path.glob("*.png"))], float)
    assert len(frames) == 60
    assert frames.mean((1, 2, 3)).min() > 90
    assert np.abs(frames[0] - frames[30]).mean() > 15


@pytest.mark.parametrize("suffix", ["exr", "hdr"])
def test_lux_agrees_with_the_exported_panorama(command, run_folder, tmp_path, suffix):
    path, place = tmp_path / f"probe.{suffix}", ("--at", -0.2, 0.1, "-1e-1")
    assert (
        command("panorama", run_folder, *place, "--up", 0, 1, 0, "--forward", 0, 0, -1, "--width", 256, "--out", path)[
            0
        ]
        == 0
    )
    for normal in ((0, 1, 0), (1, 0, 0), (-1, -2, 3)):
        reading = json.loads(command("lux", run_folder, *place, "--normal", *normal, "--json")[1])
        assert reading["lux"] == pytest.approx(panorama_hdr.measure_lux(path, normal).lux, rel=0.01)
        assert reading["calibration"] == "exif"
        assert reading["lux_low"] < reading["lux"] < reading["lux_high"]
        assert sum(reading[f"{part}_share"] for part in ("measured", "inferred", "unseen")) == pytest.approx(1)


def test_a_panorama_is_marked_lat_long_and_has_coverage_but_no_alpha(command, run_folder, tmp_path):
    assert command("panorama", run_folder, "--at-photo", "003", "--width", 64, "--out", tmp_path / "p.exr")[0] == 0
    with OpenEXR.File(str(tmp_path / "p.exr")) as file:
        assert file.header()["envmap"] == OpenEXR.ENVMAP_LATLONG
        assert set(file.channels()) == {"RGB", "coverage"}


def test_lux_states_its_interval_and_what_was_measured(command, run_folder):
    expected = (
        r"\d+ lx \(calibration: exif\)\n90% interval: \d+ to \d+ lx\nMeasured \d+%, inferred \d+%, never seen 0%\n"
    )
    assert re.match(expected, command("lux", run_folder)[1])


def test_a_relative_run_gives_no_lux_until_it_is_calibrated(command, tmp_path):
    scene, run, table = scenes.write_capture(tmp_path / "scene", exif=False), tmp_path / "run", tmp_path / "m.csv"
    assert command("train", scene, "--out", run, "--steps", 400)[0] == 0
    status, output, errors = command("lux", run, "--json")
    assert (status, output) == (1, "")
    assert "mono-hdr-gs calibrate" in errors
    table.write_text("x,y,z,nx,ny,nz,lux\n0,0,50,0,0,1,500\n")
    assert "no reading could be used" in command("calibrate", run, "--meters", table)[2]
    table.write_text("x,y,z,nx,ny,nz,lux\n0,0,0,0,-1,0,64\n")
    assert command("calibrate", run, "--meters", table)[0] == 0
    assert command("lux", run, "--at", 0, 0, 0, "--normal", 0, -1, 0)[1].startswith("64 lx (calibration: meters)")


def test_eval_matches_scores_worked_out_from_the_files(command, run, run_folder, capture, tmp_path):
    command("render", run_folder, "--views", "test", "--out", tmp_path / "views")
    ldr, hdr = [], []
    for view in run.survey.test_views:
        truth = scenes.true_view_cd_m2(view.camera, view.rotation, view.position) / 179
        name = view.name.replace("png", "exr")
        panorama_hdr.write_hdr(tmp_path / "truth" / name, panorama_hdr.HdrImage(truth, True, "perspective"))
        pair = np.stack([panorama_hdr.read_hdr(tmp_path / "views" / name).radiance, truth])
        hdr.append(np.diff(np.log(1 + 5000 * np.minimum(pair / truth.max(), 1)) / np.log(5001), axis=0))
        photos = [Image.open(folder / view.name) for folder in (tmp_path / "views", capture / "images")]
        ldr.append(np.diff(np.array(photos) / 255, axis=0))
    scores = json.loads(command("eval", run_folder, "--hdr-truth", tmp_path / "truth", "--json")[1])
    for key, errors in (("ldr_psnr", ldr), ("hdr_psnr_mu", hdr)):
        assert scores[key] == pytest.approx(np.mean([-10 * np.log10(np.mean(e**2)) for e in errors]), abs=0.01)
    assert 0.9 < scores["ldr_ssim"] < 1


def test_train_never_overwrites(command, capture, run_folder, tmp_path):
    before = {path: path.read_bytes() for path in run_folder.iterdir()}
    assert "--resume" in command("train", capture, "--out", run_folder)[2]
    assert command("train", capture, "--out", run_folder, "--resume")[0] == 0
    assert before == {path: path.read_bytes() for path in before}
    assert set(run_folder.iterdir()) == {*before, run_folder / "preview.png"}
    (tmp_path / "thesis.txt").write_text("precious")
    assert "not a run or an empty folder" in command("train", capture, "--out", tmp_path, "--resume")[2]
    assert "already holds other files" in command("demo", "--out", tmp_path)[2]
    assert "cannot write" in command("train", capture, "--out", tmp_path / "thesis.txt/run")[2]
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("lux --normal 0 0 0", "no direction"),
        ("lux --at 1e300 0 0", "far outside"),
        ("lux --at nan 0 0", "finite"),
        ("lux --at 0 0 0 --at-photo 001", "not both"),
        ("lux --at-photo nobody.jpg", "no posed photo"),
        ("panorama --out p.png", ".exr or .hdr"),
        ("panorama --out p.exr --width 99999", "--width"),
        ("panorama --out p.exr --up 0 1 0 --forward 0 -2 0", "parallel"),
        ("render --views test --out views --ev 1e9", "--ev"),
        ("render --views tset --out views", "test, train, orbit or PATH.json"),
        ("render --views path.json --out a.mp4", "path.json: cannot read"),
        ("render --views test --out a.mov", "a folder, FILE.mp4 or FILE.jpg"),
        ("render --views test --out a.jpg", "one view, not 4"),
        ("render --views test --out a.mp4 --ev nan", "--ev"),
        ("render --views test --out a.mp4 --primaries acescg", "EXR files only"),
        ("panorama --out p.hdr --depth", "EXR files only"),
        ("export --out scene.obj", ".ply"),
        ("eval --hdr-truth nowhere", "nowhere: no such folder"),
        ("eval --hdr-truth .", "000.exr: no such file"),
    ],
)
def test_a_mistake_ends_in_one_line(command, run_folder, tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    name, *options = words.split()
    status, output, errors = command(name, run_folder, *options)
    assert (status, output, errors.count("\n")) == (1, "", 1)
    assert message in errors
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("run.json", lambda data: data[:100], "run.json: the file is damaged"),
        ("run.json", lambda data: data.replace(b'"version": ', b'"version": 9'), "newer release"),
        ("run.json", lambda data: data.replace(b'"unit"', b'"other"'), "'unit' is missing"),
        ("scene.safetensors", lambda data: data[:-100], "scene.safetensors: the file is damaged"),
        ("scene.safetensors", lambda data: data[:-4] + b"\xff" * 4, "not all finite"),
    ],
)
def test_a_damaged_run_is_named(command, run_folder, tmp_path, name, damage, message):
    copy = shutil.copytree(run_folder, tmp_path / "run")
    (copy / name).write_bytes(damage((copy / name).read_bytes()))
    status, _, errors = command("lux", copy)
    assert status == 1
    assert message in errors


def test_the_demo_writes_everything_and_its_lux_is_sound(tmp_path):
    import mono_hdr_gs

    result = mono_hdr_gs.run_demo(tmp_path, steps=600)
    assert {path.name for path in tmp_path.iterdir()} == {
        "run", "views", "scene.ply", "panorama.exr", "panorama.png", "lux.json",
    }  # fmt: skip
    assert result.scores.ldr_psnr > 23
    assert result.reading.lux_low < result.true_lux < result.reading.lux_high
    assert result.reading.lux > 4 * result.true_lux_below_clip
