import re
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import ExifTags, Image

from panorama_hdr import HdrImage, InputError, lighting_report, measure_lux, reconstruct_photo, write_hdr, write_report
from panorama_hdr.false_colour import false_colour
from panorama_hdr.photometry.sphere import latlong_directions

LAMPS = {(0, 1, 0): 300, (0, 0, 1): 100}  # discs of 10° radius: one at the pole, one across the seam
DISC_SR = 2 * np.pi * (1 - np.cos(np.radians(10)))


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += f"{data}|"


@pytest.fixture
def room(tmp_path):
    def save(name="room.exr", absolute=True, **details):
        radiance = np.ones((128, 256, 3), np.float32)
        for axis, level in LAMPS.items():
            radiance[latlong_directions(128, 256) @ axis > np.cos(np.radians(10))] = level
        write_hdr(tmp_path / name, HdrImage(radiance, absolute, "latlong", **details))
        return tmp_path / name

    return save


def page_of(path, **options):
    write_report(path, path.with_name("report.html"), **options)
    return Page(path.with_name("report.html"))


def test_sources_are_found_whole_with_their_share_of_the_light(room):
    report = lighting_report(room())
    total = 4 * np.pi + DISC_SR * (sum(LAMPS.values()) - 2)
    for source, (axis, level) in zip(report.sources, LAMPS.items(), strict=True):
        assert source.direction == pytest.approx(axis, abs=0.01)
        assert source.luminance == pytest.approx(179 * level, rel=1e-4)
        assert source.share == pytest.approx(DISC_SR * level / total, rel=0.05)  # the discs have pixels for edges
    overhead, on_horizon = np.pi * np.sin(np.radians(10)) ** 2, 2 / 3 * np.radians(10) ** 3  # cosine-weighted sr
    shares = np.array([300 * overhead, 100 * on_horizon]) / (np.pi + 299 * overhead + 99 * on_horizon)
    assert [source.lux_share for source in report.sources] == pytest.approx(shares, abs=0.005)
    assert (report.false_colour[300, 400] == false_colour(np.array([[179.0]]), report.scale)).all()


def test_only_stated_intervals_are_shown_and_the_figures_are_those_of_lux(room):
    path = room(attributes={"luxBackLowRatio": 0.5, "luxBackHighRatio": 2.0, "luxInferredShare": 0.3})
    readings = lighting_report(path).readings
    assert all(reading == measure_lux(path, reading.normal) for reading in readings.values())
    behind, text = readings["Vertical, facing behind"].lux, page_of(path).text
    assert re.findall(r"\d+ to \d+ lx", text) == [f"{behind / 2:.0f} to {behind * 2:.0f} lx"]
    assert "inferred, not measured" in text


def test_bounds_and_gaps_are_not_passed_off_as_measurements(room):
    assert len(re.findall(r"at least \d+ lx", page_of(room(attributes={"luxBound": "lower"})).text)) == 5
    text = page_of(room(coverage=(latlong_directions(128, 256)[..., 1] < 0).astype(np.float32))).text
    assert text.count("lx, incomplete") == 5 and ", guessed" in text and "Hatched" in text


def test_a_relative_file_gives_no_lux_until_it_has_a_scale(room):
    text = page_of(room(absolute=False)).text
    assert "relative" in text and not re.search(r"\d (lx|cd)", text)
    assert re.search(r"\d lx", page_of(room(absolute=False), white_luminance_cd_m2=179).text)


def test_the_page_loads_nothing_and_text_stays_text(room):
    page = page_of(room("<b>é&amp;.exr", attributes={"calibration": "<script>alert(1)</script>"}))
    assert "<b>é&amp;.exr" in page.text and "<script>" in page.text and not page.tags & {"b", "script", "link"}
    assert len(page.links) == 6 and all(link.startswith("data:image/") for link in page.links)


@pytest.mark.parametrize(("zenith", "names"), [("0 0 -1", ["Horizontal"]), ("0 1 0", ["Vertical", "Horizontal"])])
def test_a_fisheye_names_its_surfaces_by_where_it_looks(tmp_path, zenith, names):
    write_hdr(tmp_path / "f.hdr", HdrImage(np.ones((64, 64, 3)), True, "fisheye", attributes={"zenith": zenith}))
    report = lighting_report(tmp_path / "f.hdr")
    assert [name.split(",")[0] for name in report.readings] == names and not report.sources
    assert [reading.coverage for reading in report.readings.values()] == pytest.approx([1, 0.5][: len(names)], abs=0.01)


@pytest.mark.parametrize(("rows", "level"), [(1, 1), (4, 0), (4, -1), (4, 1e-38), (4, 1e36)])
def test_any_picture_makes_a_png(tmp_path, panorama_command, rows, level):
    write_hdr(tmp_path / "a.exr", HdrImage(np.full((rows, 2 * rows, 3), level), True, "latlong"))
    assert panorama_command("report", tmp_path / "a.exr", "--out", tmp_path / "a.png")[0] == 0
    assert Image.open(tmp_path / "a.png").height > 1000


def test_a_report_needs_a_name_that_says_its_format(room):
    with pytest.raises(InputError, match="html"):
        write_report(room(), room())


def test_a_reconstruction_states_an_interval_for_each_wall(network, tmp_path):
    tags, base = Image.Exif(), ExifTags.Base
    tags[ExifTags.IFD.Exif] = {base.ExposureTime: 0.01, base.FNumber: 2.0, base.ISOSpeedRatings: 100}
    lamp = latlong_directions(64, 128)[..., 0] > 0.98
    Image.fromarray(np.where(lamp, 255, 90).astype(np.uint8)).convert("RGB").save(tmp_path / "a.png", exif=tags)
    write_hdr(tmp_path / "a.exr", reconstruct_photo(tmp_path / "a.png", weights=network).image)
    widths = {name: each.lux_high / each.lux_low for name, each in lighting_report(tmp_path / "a.exr").readings.items()}
    assert widths["Vertical, facing right"] > 1.2 * widths["Vertical, facing left"] > 1.5
