import json
import math
import shutil
from pathlib import Path

import pytest

import mono_hdr_gs
from mono_hdr_gs.scene.manifest import FORMAT_VERSION, MANIFEST
from tests import scenes

SAVED = Path(__file__).parents[1] / "saved_runs"


def test_a_run_saved_in_format_2_keeps_its_sources_and_readings():
    run = mono_hdr_gs.load_run(SAVED / "format_2")
    reading = mono_hdr_gs.measure_lux(run, (0, 0, 0), normal=(0, 1, 0))
    assert reading.calibration == "meters"
    assert reading.lux == pytest.approx(400, rel=0.02)  # what its meter read
    assert reading.inferred_share > 0.5
    assert reading.lux_high / reading.lux_low < 1.4


def test_a_format_1_run_is_a_lower_bound_until_resume_recovers_it(tmp_path):
    folder = shutil.copytree(SAVED / "format_1", tmp_path / "run")
    before = mono_hdr_gs.load_run(folder)
    assert mono_hdr_gs.measure_lux(before).lux_high is None
    stops = [round(math.log2(scenes.MID_GREY_CD_M2 / view.mid_grey_cd_m2)) for view in before.survey.views]
    after = mono_hdr_gs.train(scenes.write_capture(tmp_path / "scene", views=16, stops=stops), folder, resume=True)
    assert json.loads((folder / MANIFEST).read_text())["version"] == FORMAT_VERSION
    assert not mono_hdr_gs.measure_lux(after).lower_bound
    pictures = [mono_hdr_gs.render_view(run, run.survey.views[1]).ldr.mean() for run in (before, after)]
    assert pictures[0] == pytest.approx(pictures[1], rel=0.03)


@pytest.mark.parametrize(("kind", "lux", "mean_code"), [("paper", 71.453, 124.69), ("field", 70.786, 127.11)])
def test_runs_saved_in_format_3_keep_their_pictures_and_lux(kind, lux, mean_code):
    run = mono_hdr_gs.load_run(SAVED / f"format_3_{kind}")
    assert (run.calibration, run.metres_per_unit) == ("file", 2)
    assert mono_hdr_gs.measure_lux(run, normal=(0, -1, 0)).lux == pytest.approx(lux, rel=2e-3)
    assert mono_hdr_gs.render_view(run, run.survey.views[1]).ldr.mean() == pytest.approx(mean_code, abs=0.1)
