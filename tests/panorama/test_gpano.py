import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from panorama_hdr.files.gpano import GPano, parse_gpano
from panorama_hdr.framing import Lens, frame_photo
from tests.panorama.photos import crop, xmp

PROPERTIES = {"ProjectionType": "equirectangular", "PosePitchDegrees": -3.5, "PoseRollDegrees": "+12"} | crop(
    100, 50, 200, 100, 200
)


@pytest.mark.parametrize("as_elements", [False, True])
@pytest.mark.parametrize("prefix", [b"GPano", b"ns7"])
def test_both_spellings_and_any_prefix_agree(as_elements, prefix):
    packet = xmp(PROPERTIES, as_elements).replace(b"GPano", prefix)
    assert parse_gpano(packet, 100, 50) == GPano(-3.5, 12, (0.25, 0.25, 0.5, 0.5))


def test_other_xmp_is_ignored():
    assert parse_gpano(b"<broken", 100, 50) is None


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"ProjectionType": "cylindrical"}, "cylindrical"),
        ({"PoseRollDegrees": "nan"}, "PoseRollDegrees"),
        ({"CroppedAreaImageHeightPixels": 150}, "cropped again"),
        ({"CroppedAreaTopPixels": 150}, "outside"),
        ({"FullPanoWidthPixels": 600}, "twice as wide"),
    ],
)
def test_contradictions_are_named(change, cause):
    with pytest.raises(ValueError, match=cause):
        parse_gpano(xmp(PROPERTIES | change), 100, 50)


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(
    st.dictionaries(
        st.sampled_from(list(PROPERTIES)), st.integers(-10, 420) | st.floats() | st.text(max_size=4), max_size=3
    ),
    st.lists(st.tuples(st.integers(0, 600), st.integers(0, 255)), max_size=2),
)
def test_a_mangled_packet_is_refused_or_places_the_photo_on_its_sphere(change, damage):
    packet = bytearray(xmp(PROPERTIES | change))
    for place, byte in damage:
        packet[place % len(packet)] = byte
    try:
        framing = frame_photo(50, 100, Lens(), parse_gpano(bytes(packet), 100, 50))
    except ValueError:
        return
    (placed,), _ = framing.placed([np.ones((50, 100), np.float32)])
    assert placed.shape == (framing.height, 2 * framing.height) and 0 < placed.max() <= 1.001
