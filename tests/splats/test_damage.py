"""Fuzzing what reads models and runs: the outcome is a result or a message, never a traceback or a hang."""

import json
import shutil
from pathlib import Path

import numpy as np
import pycolmap
import pytest
import torch

import mono_hdr_gs
from mono_hdr_gs.capture.loading import load_capture
from mono_hdr_gs.lighting import probes
from tests import scenes

SAVED = Path(__file__).parents[1] / "saved_runs/format_1"


@pytest.mark.parametrize("name", ["cameras.bin", "images.bin", "points3D.bin", "frames.bin", "rigs.bin"])
def test_a_model_cut_anywhere_or_with_a_wrong_count_is_refused(tmp_path, name):
    path = scenes.write_capture(tmp_path, views=4) / "sparse/0" / name
    whole, random = path.read_bytes(), np.random.default_rng(0)
    cut = [whole[:length] for length in random.integers(len(whole), size=15)]
    for data in (*cut, *(random.bytes(8) + whole[8:] for _ in range(5))):
        path.write_bytes(data)
        with pytest.raises(mono_hdr_gs.InputError, match=f"{name}: the COLMAP model is damaged"):
            load_capture(tmp_path, None, print)


def test_a_rig_of_several_cameras_passes_the_check(own_capture):
    model, rig = pycolmap.Reconstruction(own_capture / "sparse/0"), pycolmap.Rig(rig_id=2)
    for number, pose in ((2, None), (3, pycolmap.Rigid3d()), (4, None)):
        camera = scenes.PINHOLE.to_colmap()
        camera.camera_id = number
        model.add_camera(camera)
        rig.add_ref_sensor(camera.sensor_id) if number == 2 else rig.add_sensor(camera.sensor_id, pose)
    model.add_rig(rig)
    model.write(own_capture / "sparse/0")
    assert len(load_capture(own_capture, None, print).survey.views) == 32


def places(value):
    """Every (container, key) in a JSON document, but only the first two of a list."""
    keys = list(value) if isinstance(value, dict) else range(min(2, len(value))) if isinstance(value, list) else []
    return [place for key in keys for place in [(value, key), *places(value[key])]]


@pytest.mark.parametrize("saved", [SAVED, SAVED.with_name("format_2"), SAVED.with_name("format_3_paper")])
def test_any_wrong_value_in_a_manifest_gives_a_picture_or_a_message(tmp_path, saved):
    folder, manifest = shutil.copytree(saved, tmp_path / "run"), json.loads((saved / "run.json").read_text())
    refused = 0
    for container, key in places(manifest):
        original = container[key]
        for container[key] in (None, "x", -1, 0, float("nan"), [], {"a": 1}, 10**400):
            (folder / "run.json").write_text(json.dumps(manifest))
            try:
                run = mono_hdr_gs.load_run(folder)
                assert np.isfinite(mono_hdr_gs.render_view(run, run.survey.views[0]).hdr.radiance).all()
            except mono_hdr_gs.InputError as error:
                assert str(folder) in str(error)
                refused += 1
        container[key] = original
    assert refused > 200


def test_running_out_of_memory_while_drawing_is_a_message(command, tmp_path, monkeypatch):
    monkeypatch.setattr(probes, "draw_latlong", lambda *scene: torch.empty(2**60, dtype=torch.uint8))
    status, _, errors = command("panorama", SAVED, "--out", tmp_path / "p.exr")
    assert status == 1
    assert "out of memory" in errors
