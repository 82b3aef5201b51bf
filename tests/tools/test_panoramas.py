import csv
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

from panorama_hdr import HdrImage, InputError, load_network, read_hdr, reconstruct_photo, write_hdr
from panorama_hdr.camera.response import srgb_to_linear
from panorama_hdr.files.photos import read_photo
from panorama_hdr.photometry.illuminance import illuminance_lux
from panorama_hdr.training.panoramas import list_panoramas, read_truth
from panorama_hdr.training.site import list_site
from tests.panorama.photos import WALL_CD_M2, room, s_curve, save_photo, sphere, upward_lux
from tools.panoramas.ablations import ablate
from tools.panoramas.generate import generate
from tools.panoramas.polyhaven import download
from tools.panoramas.render import render
from tools.panoramas.stage import Finish, Stage

UP = np.array([0.0, 1.0, 0.0])
GREY = Finish(np.full(3, 0.5))


@pytest.mark.slow
def test_open_ground_returns_its_albedo_of_sun_and_sky():
    stage = Stage(np.ones((256, 512, 3), np.float32), np.array([0.6, 0.8, 0]), np.full(3, 10.0), np.ones(2), False)
    stage.solid((0, -0.5, 0), (400, 1, 400), GREY)
    radiance = render(stage, 1.5 * UP, np.random.default_rng(0))
    irradiance = np.pi + 0.8 * 10
    assert illuminance_lux(radiance, UP) / 179 == pytest.approx(irradiance, rel=0.01)
    assert radiance[150:].mean() == pytest.approx(0.5 * irradiance / np.pi, rel=0.01)


@pytest.mark.parametrize(("size", "facing"), [((0.3, 0.3, 0.3), (0, 0, 0)), ((0.5, 0.002, 0.5), -UP)])
def test_a_closed_room_conserves_its_lamps_flux(size, facing):
    stage = Stage(np.zeros((256, 512, 3), np.float32), UP, np.zeros(3), np.ones(2), True)
    for normal in (*np.eye(3), *-np.eye(3)):
        stage.solid(2.5 * normal, np.where(normal, 1, 6), GREY)
    stage.lamp((0.2, 0.9, 0.2), size, np.full(3, 96.0), facing)
    radiance, directions = render(stage, np.zeros(3), np.random.default_rng(0))[..., 1], sphere(256)
    wall_areas = np.sqrt(1 - directions[..., 1] ** 2) / np.abs(directions).max(axis=-1) ** 3 * (radiance < 2)
    # One lumen for each square metre, of which half is absorbed at every bounce.
    assert np.average(radiance, weights=wall_areas) == pytest.approx(0.5 / (1 - 0.5) / np.pi, rel=0.08)


@pytest.mark.slow
def test_generated_scenes_repeat_and_feed_the_ablations(tmp_path):
    generate(tmp_path / "a", 6)
    generate(tmp_path / "b", 2)
    entries = list_panoramas(tmp_path / "a")
    assert [entry.environment for entry in entries] == ["indoor", "outdoor"] * 3
    assert entries[1].path.read_bytes() == (tmp_path / "b" / entries[1].path.name).read_bytes()
    assert all(np.median(read_hdr(entry.path).radiance) > 0 for entry in entries)
    table = ablate([tmp_path / "a"], tmp_path / "out", steps=1, holdout=3)
    assert [line.split("|")[1].strip() for line in table.splitlines()[2:]] == [
        "full", "no illuminance loss", "no exposure input", "lux regressed directly",
    ]  # fmt: skip
    assert ablate([tmp_path / "a"], tmp_path / "out", steps=1, holdout=3) == table


def test_the_shipped_network_reads_an_s_curve_and_the_light_of_new_scenes(tmp_path):
    generate(tmp_path, 16, seed=7)
    network, ours, plain = load_network(), [], []
    for entry in list_panoramas(tmp_path):
        cd_m2 = WALL_CD_M2 * read_truth(entry.path).radiance
        photo = save_photo(tmp_path / "photo.jpg", cd_m2, -0.5, s_curve)
        undone = srgb_to_linear(read_photo(photo) / 255) / srgb_to_linear(118 / 255) * WALL_CD_M2 * 2**0.5
        for errors, result in ((ours, 179 * reconstruct_photo(photo, weights=network).image.radiance), (plain, undone)):
            walls = np.abs(np.log2((result + 1) / (cd_m2 + 1)))[cd_m2 < 300].mean()
            errors.append((walls, abs(np.log2(upward_lux(result) / upward_lux(cd_m2)))))
    assert (np.mean(ours, axis=0) < 0.6 * np.mean(plain, axis=0)).all()


@pytest.mark.slow
def test_a_generated_site_has_readings_that_match_its_truth(tmp_path):
    pytest.importorskip("mitsuba")
    from tools.panoramas.site import generate_site

    generate_site(tmp_path / "site", 1, 0, "scalar_rgb")
    photos = list_site(tmp_path / "site")
    assert len({photo.read().exposure for photo in photos}) == 5 and len({photo.group for photo in photos}) == 1
    assert illuminance_lux(read_hdr(photos[0].truth).radiance, UP) == pytest.approx(photos[0].lux, rel=1e-3)


@pytest.fixture
def server():
    pages, requests = {}, []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append((self.path, self.headers["User-Agent"]))
            page = pages.get(self.path, b"")
            self.send_response(200 if page else 404)
            self.end_headers()
            self.wfile.write(page if isinstance(page, bytes) else json.dumps(page).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{http.server_port}", pages, requests
        http.shutdown()


def test_the_download_checks_resumes_and_credits(tmp_path, server, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    api, pages, requests = server
    with pytest.raises(InputError, match="cannot list"):
        download(tmp_path / "out", None, api)
    write_hdr(tmp_path / "served.hdr", HdrImage(room(sphere(16)), False, "latlong"))
    pages["/picture"] = (tmp_path / "served.hdr").read_bytes()
    pages["/assets?type=hdris"] = {
        "hall_01": {"categories": ["indoor"], "authors": {"=A. Author": "All"}},
        "hall_02": {"categories": ["indoor"]},
        "field": {"categories": ["outdoor"], "coords": [51.52, -0.13]},
        "../escape": {},
        "gone": {},
    }
    good = hashlib.md5(pages["/picture"]).hexdigest()
    for name, md5 in (("hall_01", good), ("hall_02", good), ("field", "0" * 32)):
        pages[f"/files/{name}"] = {"hdri": {"1k": {"hdr": {"url": f"{api}/picture", "md5": md5}}}}
    failures = download(tmp_path / "out", None, api)
    assert [failure.split(":")[0] for failure in failures] == ["'../escape'", "'field'", "'gone'"]
    pages["/files/field"]["hdri"]["1k"]["hdr"]["md5"] = good
    requests.clear()
    assert len(download(tmp_path / "out", None, api)) == 2
    assert requests.count(("/picture", "mono-hdr-gs")) == 1
    assert [(entry.environment, entry.group) for entry in list_panoramas(tmp_path / "out")] == [
        ("outdoor", "at_51.5_-0.1"), ("indoor", "hall"), ("indoor", "hall"),
    ]  # fmt: skip
    assert list(csv.DictReader((tmp_path / "out/index.csv").read_text().splitlines()))[1]["authors"] == "'=A. Author"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "served.hdr"]
