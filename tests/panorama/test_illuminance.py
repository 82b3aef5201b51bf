"""The hemisphere integral against skies whose illuminance is known in closed form."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from panorama_hdr.errors import InputError
from panorama_hdr.photometry.illuminance import cosine_weights, covered_fraction, illuminance_lux
from panorama_hdr.photometry.sphere import Fisheye, latlong_directions, row_solid_angles

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=30)
normals = st.tuples(*[st.floats(-1, 1)] * 3).map(np.array).filter(lambda n: np.linalg.norm(n) > 0.01)
sides = st.integers(1, 300)
UP, AXIS = (0, 1, 0), (0, 0, -1)


def grey(luminance_cd_m2):
    return np.repeat(luminance_cd_m2[..., None] / 179, 3, axis=-1)


def test_the_frame_is_not_mirrored():
    directions = latlong_directions(101, 202)
    assert directions[0, :, 1] == pytest.approx(1, abs=1e-3)
    assert directions[50, 101] == pytest.approx([0, 0, -1], abs=0.02)
    assert directions[50, 151] == pytest.approx([1, 0, 0], abs=1e-12)


@seeded
@given(sides, sides)
def test_upward_weights_are_exact_at_any_size(height, width):
    edges = np.minimum(np.linspace(0, np.pi, height + 1), np.pi / 2)
    expected = np.diff(np.sin(edges) ** 2)[:, None] * np.full(width, np.pi / width)
    np.testing.assert_allclose(cosine_weights(height, width, UP), expected, atol=1e-14)
    assert row_solid_angles(height, width).sum() * width == pytest.approx(4 * np.pi)


@seeded
@given(sides, sides, normals)
def test_a_uniform_sky_gives_pi_times_its_luminance(height, width, normal):
    assert illuminance_lux(grey(np.full((height, width), 100.0)), normal) == pytest.approx(100 * np.pi, rel=2e-4)


def test_the_cie_overcast_sky():
    elevation_sine = latlong_directions(256, 512)[..., 1]
    sky = grey(np.where(elevation_sine > 0, 1000 * (1 + 2 * elevation_sine) / 3, 0))
    assert illuminance_lux(sky, UP) == pytest.approx(1000 * 7 * np.pi / 9, rel=1e-4)
    assert illuminance_lux(sky, (1, 0, 1)) == pytest.approx(1000 * (np.pi / 6 + 4 / 9), rel=1e-4)


@seeded
@given(st.integers(0, 255), st.integers(0, 511), normals)
def test_a_small_sun_follows_the_cosine_law(row, column, normal):
    sky = np.zeros((256, 512))
    sky[row, column] = 1e5 / row_solid_angles(256, 512)[row]
    cosine = latlong_directions(256, 512)[row, column] @ normal / np.linalg.norm(normal)
    assert illuminance_lux(grey(sky), normal) == pytest.approx(1e5 * max(cosine, 0), abs=250)


@seeded
@given(normals)
def test_turning_the_panorama_turns_the_normal(normal):
    x, y, z = normal
    turned = np.roll(cosine_weights(16, 32, normal), 8, axis=1)
    np.testing.assert_allclose(turned, cosine_weights(16, 32, (-z, y, x)), atol=1e-12)


@seeded
@given(normals, st.sampled_from(["angular", "hemispherical"]))
def test_a_tilted_surface_sees_part_of_a_fisheye(normal, mapping):
    tilt_cosine = -normal[2] / np.linalg.norm(normal)
    seen = covered_fraction(np.ones((33, 33)), normal, Fisheye(mapping))
    assert seen == pytest.approx((1 + tilt_cosine) / 2, abs=1e-3)


@pytest.mark.parametrize("fisheye", [Fisheye("angular", 60, 60), Fisheye("hemispherical", 120, 120)])
def test_a_narrow_fisheye_sees_a_cone(fisheye):
    expected = np.pi * np.sin(np.radians(fisheye.horizontal_deg / 2)) ** 2
    assert cosine_weights(50, 50, AXIS, fisheye).sum() == pytest.approx(expected, rel=1e-3)


def test_negative_pixels_are_dark():
    assert illuminance_lux(np.full((4, 8, 3), -1.0), UP) == 0


@pytest.mark.parametrize("length", [1e-300, 1e300])
def test_the_length_of_the_normal_does_not_matter(length):
    np.testing.assert_allclose(cosine_weights(4, 8, (length, length, 0)), cosine_weights(4, 8, (1, 1, 0)))


@pytest.mark.parametrize("normal", [(0, 0, 0), (np.nan, 1, 0), (np.inf, 0, 0), (0, 1)])
def test_a_normal_without_a_direction_is_refused(normal):
    with pytest.raises(InputError, match="normal"):
        cosine_weights(4, 8, normal)


def test_working_memory_is_far_below_the_size_of_the_image():
    sky = np.broadcast_to(np.float32(1), (2048, 4096, 3))  # 100 MB if it were stored
    tracemalloc.start()
    illuminance_lux(sky, (1, 2, 3))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6
