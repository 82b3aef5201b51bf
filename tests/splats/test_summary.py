import shlex
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from mono_hdr_gs.output.summary import summarise
from panorama_hdr.camera.response import srgb_to_linear
from tests import scenes


def two_tone(folder, **options):
    """A shell that is white above and dark below, with its three views facing down."""
    views = [(x, -9, 1) for x in (-1, 0, 1)] + [tuple(d) for d in scenes.sphere_directions(30)]
    run = scenes.painted_sphere(lambda d: np.where(d[:, 1:2] > -0.2, 1, 51 / 255), 3000, views, **options)
    views = tuple(replace(view, held_out=index < 3) for index, view in enumerate(run.survey.views))
    survey = replace(run.survey, views=views)
    return replace(
        run, name=str(folder), photo_folder=str(folder / "images"), survey=survey, log_gains=run.log_gains[3:]
    )


def test_the_summary_of_a_known_room(tmp_path):
    run = two_tone(tmp_path / "it's a $run")
    (tmp_path / "it's a $run/images").mkdir(parents=True)
    for view in run.survey.test_views:
        Image.new("RGB", (400, 400), (77, 77, 77)).save(f"{run.photo_folder}/{view.name}")
    summary = summarise(run)
    assert summary.psnr == pytest.approx(20 * np.log10(255 / 26), abs=0.1)
    assert summary.stops == pytest.approx(-np.log2(srgb_to_linear(0.2)), abs=0.05)
    assert summary.lux.lux == pytest.approx(np.pi * scenes.CLIP_CD_M2, rel=0.01)
    assert "30 trained on, 3 held out" in str(summary)
    assert "on 3 of 3 held-out views" in str(summary)
    assert {shlex.split(command)[2] for command in summary.next_commands} == {run.name}
    sheet = np.asarray(Image.open(f"{run.name}/preview.png"))
    for code in (77, 51):  # the photos and the renders
        assert (sheet == code).all(2).mean() > 0.05


def test_a_relative_run_without_its_photos_claims_no_lux_or_score(tmp_path):
    summary = summarise(two_tone(tmp_path, mid_grey_cd_m2=None))
    assert (summary.psnr, summary.lux) == (None, None)
    assert "cd/m" not in str(summary)
    assert "calibrate" in str(summary)
    assert Image.open(summary.preview).width == 1440
