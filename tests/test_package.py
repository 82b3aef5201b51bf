import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import mono_hdr_gs

ROOT = Path(__file__).parents[1]


def test_the_wheel_does_the_job_outside_the_checkout(tmp_path):
    source = shutil.copytree(
        ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "__pycache__", "build", "*.egg-info")
    )
    build = "from setuptools.build_meta import build_wheel; build_wheel('..')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    installed = tmp_path / "installed"
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(installed)

    def files(folder):
        return {
            path.relative_to(folder)
            for path in folder.glob("*_hdr*/**/*")
            if path.is_file() and "." not in path.parent.name
        }

    assert files(source) <= files(installed)
    assert sum(path.stat().st_size for path in installed.glob("mono_hdr_gs/demo_capture/**/*")) <= 2_000_000
    shutil.rmtree(source)
    script = (
        "import mono_hdr_gs.demo as d; print(d.__file__); print(d.train(d.CAPTURE, 'run', steps=3, preset='fast').step)"
    )
    output = subprocess.run([sys.executable, "-c", script], cwd=installed, capture_output=True, text=True)
    assert output.stdout.splitlines() == [str(installed / "mono_hdr_gs/demo.py"), "3"], output.stderr


def test_a_run_saved_in_format_1_still_gives_its_pictures_and_lux():
    run = mono_hdr_gs.load_run(ROOT / "tests/saved_runs/format_1")
    assert mono_hdr_gs.measure_lux(run, normal=(0, -1, 0)).lux == pytest.approx(67.954, rel=1e-3)
    assert mono_hdr_gs.render_view(run, run.survey.views[1]).ldr.mean() == pytest.approx(168.71, abs=0.1)
