import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from panorama_hdr import HdrImage, InputError, Recipe, evaluate_network, load_network, train_network, write_hdr
from panorama_hdr.training import loop
from tests.panorama.photos import room, s_curve, save_photo, sphere, upward_lux

TINY = Recipe(steps=4, patch_steps=2, response_steps=2, detail_steps=2, batch=2, holdout=0)


@pytest.fixture(scope="module")
def panoramas(tmp_path_factory):
    folder = tmp_path_factory.mktemp("panoramas")
    for index, name in enumerate(("a.exr", "b.HDR", "c.exr")):
        write_hdr(folder / name, HdrImage(room(sphere(64), 3000 * 2**index), False, "latlong"))
    (folder / "index.csv").write_text(
        "My panoramas\nName;Environment;Group\na;Indoor;one\n\nb.HDR;outdoor;one\nc;;two\n"
    )
    return folder


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A lamp far brighter than it looks, and a camera that reads 30% low."""
    folder, rows = tmp_path_factory.mktemp("site"), ["photo,lux"]
    for place in range(12):
        cd_m2 = np.roll(room(sphere(64), 3000), 11 * place, axis=1) * (0.8 + 0.04 * place)
        cd_m2 = np.where(cd_m2 > 1500, 12 * cd_m2, cd_m2)
        write_hdr(folder / "truth" / f"place{place}.exr", HdrImage(cd_m2, False, "latlong"))
        for stops in (-1, 1):
            save_photo(folder / f"place{place}/{stops}.jpg", 0.7 * cd_m2, stops, s_curve)
            rows.append(f"place{place}/{stops}.jpg,{upward_lux(cd_m2):.1f}")
    (folder / "meters.csv").write_text("\n".join(rows))
    return folder


def test_every_stage_learns_and_an_interrupted_run_resumes_to_the_same_weights(panoramas, tmp_path, monkeypatch):
    whole = load_network(train_network(panoramas, tmp_path / "whole", TINY, from_scratch=True).weights).state_dict()
    untrained = Recipe(steps=0, holdout=0)
    start = load_network(
        train_network(panoramas, tmp_path / "start", untrained, from_scratch=True).weights
    ).state_dict()
    changed = {name.split(".")[0] for name in whole if not torch.equal(whole[name], start[name])}
    assert changed == {"dequantiser", "lineariser", "hallucinator"}

    def interrupt(progress):
        if (progress.stage, progress.done) == ("Panoramas", 2):
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "_CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        train_network(panoramas, tmp_path / "cut", TINY, from_scratch=True, report=interrupt)
    with pytest.raises(InputError, match="not empty"):
        train_network(panoramas, tmp_path / "cut", TINY)
    with pytest.raises(InputError, match="steps = 4, not 9"):
        train_network(panoramas, tmp_path / "cut", replace(TINY, steps=9), resume=True)
    torch.testing.assert_close(
        load_network(train_network(panoramas, tmp_path / "cut", resume=True).weights).state_dict(), whole
    )
    with pytest.raises(InputError, match="has finished"):
        train_network(panoramas, tmp_path / "cut", resume=True)


@pytest.mark.slow
def test_two_ranks_under_torchrun_share_their_gradients(panoramas, tmp_path):
    launcher = "-m torch.distributed.run --nproc-per-node 2 --rdzv-backend c10d"
    launcher += " --rdzv-endpoint 127.0.0.1:0 --local-addr 127.0.0.1"
    options = "--steps 3 --batch 2 --holdout 0 --device cpu"
    command = [sys.executable, *launcher.split(), "-m", "panorama_hdr", "train", panoramas, "--out", tmp_path / "two"]
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    done = subprocess.run(
        [*command, *options.split()], capture_output=True, text=True, env=os.environ | loopback, timeout=300
    )
    assert done.returncode == 0 and done.stdout.count("Wrote") == 1, done.stderr
    alone = train_network(panoramas, tmp_path / "one", Recipe(steps=3, batch=2, holdout=0), device="cpu").weights
    start, one, two = (
        load_network(path).hallucinator.maps.weight.detach().flatten() for path in (None, alone, tmp_path / "two")
    )
    assert 0.1 < torch.cosine_similarity(one - start, two - start, dim=0) < 0.99  # the first rank's batch, and another


@pytest.mark.parametrize("with_truth", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_fine_tuning_learns_a_site(site, tmp_path, network, with_truth):
    data = shutil.copytree(site, tmp_path / "site", ignore=None if with_truth else shutil.ignore_patterns("truth"))
    before = evaluate_network(data, network, holdout=3)
    result = train_network(data, tmp_path / "tuned", Recipe(steps=70, batch=2, holdout=3))
    assert before.median_lux_error > 0.5 and result.scores.median_lux_error < 0.15
    assert (result.scores.pu21_psnr is not None) == with_truth and not result.calibrated
    if with_truth:
        codes = np.array([60, 118, 200])
        light = 0.25 * codes / (1.25 * 255 - codes)
        np.testing.assert_allclose(load_network(result.weights).site_curve[codes], light / light[1] / 0.7, rtol=0.06)


@pytest.mark.slow
def test_enough_held_out_shots_calibrate_the_interval(site, tmp_path):
    data = shutil.copytree(site, tmp_path / "site")
    header, *rows = (data / "meters.csv").read_text().splitlines()
    (data / "meters.csv").write_text("\n".join([header, *rows * 4]))
    result = train_network(data, tmp_path / "tuned", Recipe(steps=0, holdout=2))
    assert (
        result.calibrated
        and evaluate_network(data, result.weights, 2).interval_holds == result.scores.interval_holds >= 0.9
    )


def test_eval_prints_one_json_object(panoramas, panorama_command):
    status, printed, _ = panorama_command("eval", panoramas, "--json")
    scores = json.loads(printed)
    assert (
        status == 0
        and scores["shots"] == 9
        and scores["within_10"] <= scores["within_25"]
        and scores["cvvdp_jod"] is None
    )
    assert 0 < scores["mean_std_stops"] < 0.4 and 20 < scores["pu21_psnr"] < 60 and scores["interval_ratio"] > 1


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("index.csv", "name\nmissing", "line 2: there is no"),
        ("index.csv", "name,environment\na,cave", "indoor or outdoor"),
        ("meters.csv", "photo,lux\nmissing.jpg,5", "there is no photo"),
        ("meters.csv", "x,y,z,nx,ny,nz,lux\n0,0,0,0,1,0,5", "photo,lux"),
        ("a.exr", "text", "not an OpenEXR"),
        ("a.exr", np.ones((8, 8, 3)), "twice as wide"),
        ("a.exr", np.zeros((8, 16, 3)), "is black"),
    ],
)
def test_faults_in_the_data_are_named(panoramas, tmp_path, panorama_command, name, content, cause):
    data = shutil.copytree(panoramas, tmp_path / "data")
    if isinstance(content, str):
        (data / name).write_text(content)
    else:
        write_hdr(data / name, HdrImage(content, False, "perspective"))
    for words in (["eval"], ["train", "--out", tmp_path / "out", "--steps", 1, "--holdout", 0]):
        status, _, errors = panorama_command(words[0], data, *words[1:])
        assert status == 1 and cause in errors
    assert not (tmp_path / "out").exists()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_training_on_cuda_gives_weights_for_the_cpu(panoramas, tmp_path):
    weights = train_network(panoramas, tmp_path / "run", TINY, device="cuda").weights
    assert evaluate_network(panoramas, weights).pu21_psnr > 20
