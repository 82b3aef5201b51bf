import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from panorama_hdr import InputError
from panorama_hdr.false_colour import LuminanceScale, false_colour, legend
from panorama_hdr.lettering import write_text


def test_equal_ratios_are_equal_steps_and_the_ends_hold_what_lies_beyond():
    colours = false_colour(np.array([[1, 10, 100, 0, -1, np.nan, 1e9, np.inf]]), LuminanceScale(1, 100))[0]
    assert (colours[3:6] == colours[0]).all() and (colours[6:] == colours[2]).all()
    assert colours[:3].argmax(axis=1).tolist() == [2, 1, 0]  # blue, green, red
    assert (
        false_colour(np.array([[3e3]]), LuminanceScale(1e3, 1e4))
        == false_colour(np.array([[9.0]]), LuminanceScale(1, 100))
    ).all()


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.floats(width=32), min_size=1, max_size=20))
def test_any_picture_has_a_scale_and_a_legend(values):
    scale = LuminanceScale.around(np.array(values, np.float32))
    assert legend(scale, "lx", 300).shape[1:] == (300, 3)
    assert all(scale.low <= tick <= scale.high for tick in scale.ticks(5)) and len(scale.ticks(5)) > 1


@pytest.mark.parametrize("limits", [(0, 1), (2, 1), (1, np.nan), (1, np.inf)])
def test_limits_that_have_no_logarithm_are_refused(limits):
    with pytest.raises(InputError, match="0 < low < high"):
        LuminanceScale(*limits)


def test_the_square_in_a_unit_is_a_raised_two_and_not_a_missing_glyph():
    def inked_rows(text):
        picture = Image.new("RGB", (60, 60), "white")
        write_text(ImageDraw.Draw(picture), (5, 30), text, 30)
        return np.flatnonzero((np.array(picture) < 128).any(axis=(1, 2)))

    assert inked_rows("²").max() < 32 < inked_rows("2").max()
