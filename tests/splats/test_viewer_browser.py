"""The viewer in real headless Chromium, judged by its pixels, its text and the files that it leaves."""

import io
import json
import re
import shlex
import shutil
import threading
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import mono_hdr_gs
from mono_hdr_gs.output.camera_path import read_camera_path
from mono_hdr_gs.viewer import pacing, screen
from mono_hdr_gs.viewer.app import open_viewer
from mono_hdr_gs.viewer.pictures import INFERRED_RGB, fitted_scale
from mono_hdr_gs.viewer.run_subject import RunSubject
from panorama_hdr.false_colour import false_colour, legend
from panorama_hdr.files.hdr import read_hdr
from panorama_hdr.photometry.luminance import luminance_cd_m2
from tests import scenes
from tests.splats import viewed
from tests.splats.viewed import until

playwright = pytest.importorskip("playwright.sync_api")

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
FLAGS = [
    *("--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"),
    *("--no-first-run", "--enable-unsafe-swiftshader"),
]
LEFT, RIGHT, LAMP = (-0.6, -0.2), (0.6, -0.2), (0.0, 0.5)  # slopes right and up in the first photo, which spans ±1
LEFT_CODE, RIGHT_CODE = 124, 63  # in sRGB

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on PATH")


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM, args=FLAGS)


class User:
    def __init__(self, context, url):
        self.page = context.new_page()
        self.page.goto(url)
        self.page.add_style_tag(content=".mantine-Notifications-root {display: none}")  # about software WebGL

    def position(self, slopes):
        box = self.page.locator("canvas[data-engine]").bounding_box()
        return box["x"] + (box["width"] + slopes[0] * box["height"]) / 2, box["y"] + (1 - slopes[1]) * box["height"] / 2

    def sees(self, *expected, tolerance=4):
        """Waits for each (slopes, colour)."""

        def matches():
            picture = Image.open(io.BytesIO(self.page.screenshot())).convert("RGB")
            found = [picture.getpixel(tuple(map(int, self.position(slopes)))) for slopes, _ in expected]
            return all(np.abs(np.subtract(a, b)).max() <= tolerance for a, (_, b) in zip(found, expected, strict=True))

        until(matches)

    def reads(self, pattern):
        return until(lambda: re.search(pattern, self.page.inner_text("body")))

    def click(self, slopes):
        self.page.mouse.click(*self.position(slopes))

    def drag(self, start, end):
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(*end, steps=3)
        self.page.mouse.up()

    def choose(self, label, option):
        self.page.get_by_label(label, exact=True).first.click()
        self.page.get_by_role("option", name=option, exact=True).click()

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def probe(self):
        words = self.reads(r"--at (\S+) (\S+) (\S+) --normal (\S+) (\S+) (\S+)").groups()
        return np.array(words[:3], float), np.array(words[3:], float)


@pytest.fixture
def visit(browser, caplog):
    """Opens a tab. Afterwards, no page may have failed or asked anything of another address."""
    context = browser.new_context(viewport={"width": 760, "height": 400}, reduced_motion="reduce")
    context.set_default_timeout(180_000)
    allowed, requested, errors = ["blob:", "data:"], [], []
    context.on("request", lambda request: requested.append(request.url))
    context.on("weberror", lambda failure: errors.append(failure.error))
    context.on("console", lambda message: errors.append(message.text) if "Content Security" in message.text else None)

    def open_tab(viewer):
        allowed.append(viewer.url + "/")
        return User(context, viewer.url)

    yield open_tab
    context.close()
    assert not errors
    assert not [url for url in requested if not url.startswith(tuple(allowed))]
    assert not [record for record in caplog.get_records("call") if record.exc_info]


def test_looking_and_reading(tmp_path, visit, command, monkeypatch):
    run, sizes, draw = viewed.lit_shell(), [], screen.draw_picture
    monkeypatch.setattr(pacing, "DRAFT_S", 1e-6)  # as on a slow machine
    monkeypatch.setattr(screen, "draw_picture", lambda *given: (sizes.append(given[1].width), draw(*given))[1])
    with open_viewer(viewed.save(tmp_path, run), 0, "cpu") as viewer:
        user = visit(viewer)
        user.sees((LEFT, LEFT_CODE), (RIGHT, RIGHT_CODE), (LAMP, 255))

        slider = user.page.get_by_role("slider")
        box = slider.bounding_box()
        user.drag((x := box["x"] + box["width"] / 2, y := box["y"] + box["height"] / 2), (x + 20, y))
        ev = until(lambda: float(slider.get_attribute("aria-valuenow")))
        assert 1 < ev < 4
        user.sees((RIGHT, 255 * scenes.linear_to_srgb(0.05 * 2**ev)))
        canvas = user.page.locator("canvas[data-engine]")
        until(lambda: min(sizes) < sizes[-1] == int(canvas.get_attribute("width")), 60)  # a draft, then sharp

        user.choose("Show", "False colour")
        subject = RunSubject(run)
        scale = fitted_scale(subject, list(subject.viewpoints().values()))
        colours = false_colour(np.array([[viewed.LEFT_CD_M2, viewed.RIGHT_CD_M2, viewed.LAMP_CD_M2]]), scale)[0]
        user.sees(*zip((LEFT, RIGHT, LAMP), colours.astype(int), strict=True), tolerance=8)
        shown = np.array(Image.open(io.BytesIO(user.page.locator("img[src^='blob:']").screenshot())).convert("RGB"))
        expected = legend(scale, "cd/m²", shown.shape[1])
        assert shown[15, shown.shape[1] // 3] == pytest.approx(expected[15, shown.shape[1] // 3].astype(int), abs=20)

        user.choose("Show", "Inferred light")
        user.sees((LAMP, INFERRED_RGB), tolerance=26)
        user.reads("Recorded by the photos")
        user.click(LAMP)
        reading = user.reads(r"([\d.]+) cd/m²\s+(\d+)% of this is inferred")
        assert tuple(map(float, reading.groups())) == pytest.approx((viewed.LAMP_CD_M2, 87.5), rel=0.01)
        user.click(RIGHT)
        assert float(user.reads(r"([\d.]+) cd/m²\s+None of")[1]) == pytest.approx(viewed.RIGHT_CD_M2, rel=0.01)

        user.choose("Click to", "Measure a distance")
        until(lambda: "None of" not in user.page.inner_text("body"))
        user.click(LEFT)
        user.reads("Click the other end")
        user.click(RIGHT)
        assert float(user.reads(r"([\d.]+) units")[1]) == pytest.approx(viewed.RADIUS * 1.2 / 1.4**0.5, rel=0.02)
        user.page.get_by_label("True metres").fill("5")
        assert command(*shlex.split(user.reads(r"mono-hdr-gs (calibrate .*)")[1]))[0] == 0
        user.reads(r"\b5 m ")  # once the run has reloaded

        other = visit(viewer)  # with a look and a camera of its own
        other.sees((LEFT, LEFT_CODE), (RIGHT, RIGHT_CODE))
        other.choose("Photo", "1.jpg")
        other.sees((LEFT, LEFT_CODE), (RIGHT, LEFT_CODE))
        user.page.bring_to_front()
        user.sees((LAMP, INFERRED_RGB), tolerance=26)
    assert {path.name for path in tmp_path.iterdir()} <= {".lock", "run.json", "scene.safetensors"}


def test_probing_and_recording(tmp_path, visit, command, monkeypatch):
    release, measure = threading.Event(), RunSubject.lux
    monkeypatch.setattr(RunSubject, "lux", lambda *given: (release.wait(180), measure(*given))[1])
    folder = viewed.save(tmp_path / "<b>my run", viewed.lit_shell())
    with open_viewer(folder, 0, "cpu") as viewer:
        user = visit(viewer)
        user.sees((LEFT, LEFT_CODE), (RIGHT, RIGHT_CODE))
        user.press("Place at the camera")
        at, normal = user.probe()
        assert [*at, *normal] == pytest.approx([*viewed.CENTRE, 0, 1, 0], abs=1e-4)
        user.press("Next")
        user.sees((RIGHT, LEFT_CODE))  # while the lux is held up
        release.set()
        lux, low, high = map(float, user.reads(r"([\d.]+) lx 90% interval: ([\d.]+) to ([\d.]+)").groups())
        lamp = np.pi * np.sin(np.radians(viewed.LAMP_DEG)) ** 2 * viewed.LAMP[1] * (viewed.LAMP_CD_M2 - 12.5)
        assert low < lux < high
        assert lux == pytest.approx(np.pi * 12.5 + lamp, rel=0.05)
        pasted = shlex.split(user.reads(r"--at .*")[0])
        assert json.loads(command("lux", folder, *pasted, "--json")[1])["lux"] == pytest.approx(lux, abs=0.06)

        user.choose("Width", "1024")
        user.press("Save panorama")
        panorama = read_hdr(user.reads(r"Saved\s+(.*panorama_001.exr)")[1])
        assert (panorama.absolute, panorama.radiance.shape) == (True, (512, 1024, 3))
        assert luminance_cd_m2(panorama.radiance[256, 256]) == pytest.approx(viewed.LEFT_CD_M2, rel=0.02)

        user.choose("Click to", "Place the probe")
        user.choose("Facing", "Off the surface")
        user.click((0, 0))
        until(lambda: user.probe()[1][0] < -0.97)
        at = user.probe()[0]
        assert at - viewed.CENTRE == pytest.approx([0.975 * viewed.RADIUS, 0, 0], abs=0.04)
        x, y = user.position((0, 0))
        until(lambda: user.drag((x, y - 45), (x, y - 85)) or user.probe()[0][1] > at[1] + 0.2, 60)  # its upward arrow
        assert user.probe()[0][[0, 2]] == pytest.approx(at[[0, 2]], abs=1e-3)

        user.page.get_by_text("Camera path").click()
        for count, place, seen in ((1, "0.jpg", RIGHT_CODE), (2, "1.jpg", LEFT_CODE)):
            user.choose("Photo", place)
            user.sees((RIGHT, seen))
            user.press("Add this view")
            until(lambda n=count: user.page.get_by_label("Keyframe").first.input_value() == f"{n} of {n}")
        user.press("Add this view")
        until(lambda: user.page.get_by_label("Keyframe").first.input_value() == "3 of 3")
        user.press("Remove keyframe")
        user.choose("Keyframe", "1 of 2")
        user.sees((RIGHT, RIGHT_CODE))
        user.page.get_by_label("Seconds").fill("0.2")
        user.press("Preview")
        user.sees((RIGHT, LEFT_CODE))
        user.press("Save path")
        words = shlex.split(user.reads(r"mono-hdr-gs render .*")[0])
        assert words[2:5] == [str(folder), "--views", str(folder / "viewer/path_001.json")]
    path = read_camera_path(words[4])
    assert path.seconds == 0.2
    assert command(*words[1:])[0] == 0
    assert (folder / "viewer/path_001.mp4").stat().st_size
    poses = np.array([[*key.position, *key.forward, key.vertical_fov_deg] for key in path.keyframes])
    assert poses == pytest.approx(np.array([[*viewed.CENTRE, 0, 0, 1, 90], [*viewed.CENTRE, 1, 0, 0, 90]]), abs=1e-3)


def test_following_training(tmp_path, visit):
    final, name = viewed.lit_shell(exif=False), "<img src=x onerror=throw(1)> {1} \udcff.jpg"
    views = (replace(final.survey.views[0], name=name), *final.survey.views[1:])
    final = replace(final, survey=replace(final.survey, views=views), step=4, steps=4)
    grey = replace(final.gaussians, colours=final.gaussians.colours * 0 + 0.8)
    with open_viewer(tmp_path, 0, "cpu") as viewer:
        user = visit(viewer)
        user.reads("Waiting for training to start")
        viewed.save(tmp_path, replace(final, scene=grey, step=1, sources=None))
        user.reads("Step 1 of 4")
        user.sees((LEFT, 204))
        assert user.page.get_by_label("Photo", exact=True).first.input_value() == name.replace("\udcff", "?")
        viewed.save(tmp_path, final)
        user.sees((LEFT, LEFT_CODE), (RIGHT, RIGHT_CODE))
        user.click(LEFT)
        assert float(user.reads(r"([\d.]+) relative")[1]) == pytest.approx(0.2, rel=0.01)
        user.press("Place at the camera")
        user.reads("lux is unknown")
        assert "cd/m" not in user.page.inner_text("body")
        user.choose("Drag to", "Look around")
        user.drag(user.position((0, -0.8)), user.position((0.5, -0.8)))  # a quarter turn to the right
        user.sees((LEFT, RIGHT_CODE), (RIGHT, RIGHT_CODE))


def test_a_ply_is_shown_and_only_downloaded_from(tmp_path, visit):
    mono_hdr_gs.export_ply(viewed.lit_shell(), ply := tmp_path / "scene.ply", hdr=True)
    with open_viewer(ply, 0, "cpu") as viewer:
        user = visit(viewer)
        user.sees(((0, 0.85), 255))  # the lamp, in a narrower view
        user.click(LEFT)
        assert float(user.reads(r"([\d.]+) cd/m²")[1]) == pytest.approx(viewed.LEFT_CD_M2, rel=0.01)
        user.press("Place at the camera")
        user.choose("Width", "1024")
        with user.page.expect_download() as started:
            user.press("Download panorama")
        assert list(tmp_path.iterdir()) == [ply]
        started.value.save_as(saved := tmp_path / started.value.suggested_filename)
        assert luminance_cd_m2(read_hdr(saved).radiance[256, 256]) == pytest.approx(viewed.LEFT_CD_M2, rel=0.02)
        user.choose("Up", "−y")
        user.sees(((0, -0.85), 255))
