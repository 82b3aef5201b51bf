"""The manual's examples, run as they are written, on small stand-ins for the reader's files."""

import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import mono_hdr_gs
import panorama_hdr
from mono_hdr_gs.training.recipe import read_settings
from tests import scenes
from tests.panorama import photos

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in (ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md")))}
SMALLER = {"16384": "256", "IMG_0412.jpg": "001.png", "IMG_0420.jpg": "002.png", "IMG_0437.jpg": "003.png"}


def blocks(page, language):
    text = PAGES[page].read_text("utf-8")
    for big, small in SMALLER.items():
        text = text.replace(big, small)
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def commands(page):
    """All but `view`, which waits for Ctrl-C and has tests of its own."""
    lines = (line for block in blocks(page, "sh") for line in block.splitlines())
    return [
        shlex.split(line, comments=True) for line in lines if re.match(r"(mono-hdr-gs|panorama-hdr) (?!view)", line)
    ]


@pytest.fixture
def desk(capture, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(capture, "capture")
    photos.save_photo(tmp_path / "photo.jpg", photos.room(photos.sphere()))
    return tmp_path


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)])
def test_the_commands_run_and_write_what_they_name(page, desk, run, command, panorama_command):
    lines = commands(page)
    if not any(words[1] == "train" for words in lines):
        shutil.copytree(run.name, "run")
        panorama_hdr.write_hdr("hdr/photo.exr", panorama_hdr.reconstruct_photo("photo.jpg").image)
    for table in blocks(page, "csv"):
        (desk / "readings.csv").write_text(table)
    for path in blocks(page, "json"):
        (desk / "path.json").write_text(json.dumps(json.loads(path) | {"width": 96, "height": 64, "fps": 1}))
    for view in run.survey.views:
        radiance = (scenes.true_view_cd_m2(view.camera, view.rotation, view.position) / 179).astype(np.float32)
        path = desk / "truth" / ("hdr" if view.held_out else "hdr_train") / f"{view.name[:-4]}.exr"
        panorama_hdr.write_hdr(path, panorama_hdr.HdrImage(radiance, True, "perspective"))
    (desk / "brief.toml").write_text("steps = 300\nfield_cells = 24\nfield_rays = 512\n")
    for program, *words in lines:
        briefly = {"train": ["--config", "brief.toml"], "grid": ["--points", 16]}.get(words[0], [])
        status, _, errors = (command if program == "mono-hdr-gs" else panorama_command)(*words, *briefly)
        assert status == 0, (words, errors)
        assert "--out" not in words or (desk / words[words.index("--out") + 1]).exists()


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_the_python_examples_run(page, desk):
    for example in blocks(page, "python"):
        assert len([line for line in example.splitlines() if line]) <= 10
        exec(example, {})
        assert all((desk / name).exists() for name in re.findall(r'"(\w+\.\w+)"', example))


def test_the_settings_example_loads(tmp_path):
    (tmp_path / "mine.toml").write_text(blocks("training.md", "toml")[0])
    assert read_settings("default", tmp_path / "mine.toml", None)["gaussians"] == 500_000


def test_every_public_name_of_the_splat_package_is_in_the_manual():
    text = PAGES["python.md"].read_text("utf-8")
    assert [name for name in mono_hdr_gs.__all__ if not (name in text and getattr(mono_hdr_gs, name))] == []


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page].read_text("utf-8")):
        target = PAGES[page].parent / file if file else PAGES[page]
        assert target.exists()
        headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
