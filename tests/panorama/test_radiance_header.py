"""Radiance headers as other tools write them, and as nobody should."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from panorama_hdr.errors import InputError
from panorama_hdr.files.hdr import read_hdr
from panorama_hdr.photometry.sphere import Fisheye

LEVELS = np.arange(128, 134).reshape(2, 3)
GREYS = (LEVELS + 0.5) / 256


def picture(folder, header=b"", resolution=b"-Y 2 +X 3", levels=LEVELS):
    pixels = b"".join(bytes([level, level, level, 128]) for level in levels.flat)
    (folder / "a.hdr").write_bytes(b"#?RADIANCE\n" + header + b"\n" + resolution + b"\n" + pixels)
    return folder / "a.hdr"


def test_exposures_multiply_and_history_is_ignored(tmp_path):
    image = read_hdr(picture(tmp_path, b"EXPOSURE=2\n\tEXPOSURE=9\n\tVIEW= -vta\nEXPOSURE= 4e0\nCOLORCORR=1 2 4\n"))
    assert image.radiance == pytest.approx(GREYS[..., None] / [8, 16, 32])
    assert not image.absolute


def test_later_view_lines_amend_earlier_ones(tmp_path):
    image = read_hdr(picture(tmp_path, b"VIEW= -vtv -vh 180 -vv 60\nVIEW= -vth -vv 120\n"))
    assert (image.absolute, image.projection, image.fisheye) == (True, "fisheye", Fisheye("hemispherical", 180, 120))


@pytest.mark.parametrize(
    ("resolution", "levels"),
    [(b"+Y 2 +X 3", LEVELS[::-1]), (b"-Y 2 -X 3", LEVELS[:, ::-1]), (b"+X 3 +Y 2", LEVELS[::-1].T)],
)
def test_other_scan_orders_come_back_upright(tmp_path, resolution, levels):
    assert read_hdr(picture(tmp_path, b"", resolution, levels)).radiance[..., 0] == pytest.approx(GREYS)


@pytest.mark.parametrize(
    ("header", "resolution", "cause"),
    [
        (b"EXPOSURE=0\n", b"-Y 2 +X 3", "EXPOSURE"),
        (b"EXPOSURE=nan\n", b"-Y 2 +X 3", "EXPOSURE"),
        (b"VIEW= -vts\n", b"-Y 2 +X 3", "-vts"),
        (b"VIEW= -vth -vh 200\n", b"-Y 2 +X 3", "at most 180"),
        (b"VIEW= -vta -vs 0.1\n", b"-Y 2 +X 3", "shifted"),
        (b"FORMAT=ascii\n", b"-Y 2 +X 3", "ascii"),
        (b"", b"-Y 2 +Y 3", "resolution"),
        (b"", b"-Y 0 +X 3", "no pixels"),
        (b"", b"-Y 999999 +X 999999", "over the limit"),
    ],
)
def test_faults_are_named(tmp_path, header, resolution, cause):
    with pytest.raises(InputError, match=f"a.hdr.*{cause}"):
        read_hdr(picture(tmp_path, header, resolution))


NAMES = "EXPOSURE COLORCORR PRIMARIES VIEW FORMAT whiteLuminance projection fisheyeMapping fisheyeVerticalDeg lux"
WORDS = '-vta -vth -vt -vh -vv -vs 0 1 -1 0.3 180 1e-29 1e308 nan inf fisheye angular 32-bit_rle_xyze "x" "'
variables = st.builds(
    lambda name, words: f"{name}={' '.join(words)}".encode(),
    st.sampled_from(NAMES.split()),
    st.lists(st.sampled_from(WORDS.split()), max_size=9),
)


@pytest.mark.filterwarnings("error")
@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(st.lists(variables | st.binary(max_size=20), max_size=4))
def test_any_header_gives_an_image_or_an_input_error(tmp_path_factory, lines):
    path = picture(tmp_path_factory.getbasetemp(), b"".join(line + b"\n" for line in lines))
    try:
        radiance = read_hdr(path).radiance
    except InputError as error:
        assert str(error).startswith(str(path))
    else:
        assert radiance.shape == (2, 3, 3) and np.isfinite(radiance).all()
