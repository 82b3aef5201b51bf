"""Radiance as an independent oracle. Run with -s to see each disagreement."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

from panorama_hdr import measure_lux
from panorama_hdr.files.hdr import HdrImage, write_hdr
from panorama_hdr.photometry.sphere import latlong_directions

pyradiance = pytest.importorskip("pyradiance")

# A blue sky, a brown ground and a warm source off every axis, so that a mirrored frame or wrong primaries would show.
SCENE = """
void glow blue 0 0 4 2 4 9 0
blue source sky 0 0 4 0 1 0 180
void glow brown 0 0 4 1.5 1 0.4 0
brown source ground 0 0 4 0 -1 0 180
void light warm 0 0 3 900 500 150
warm source sun 0 0 4 0.5 0.6 -0.62 10
"""
RADIANCE_WEIGHTS = 179 * np.array([0.265, 0.670, 0.065])


def radiance(program, *arguments, stdin=b"", check=True):
    executable = Path(pyradiance.__file__).parent / "bin" / program
    return subprocess.run([executable, *map(str, arguments)], input=stdin, capture_output=True, check=check).stdout


def assert_agrees(label, lux, reference):
    print(f"{label}: {100 * (lux / reference - 1):+.2f}%")
    assert lux == pytest.approx(reference, rel=0.01)


def rtrace_lux(octree, normal):
    ray = "0 0 0 {} {} {}".format(*normal).encode()
    rgb = radiance("rtrace", "-h", "-I", "-u-", "-ab", 1, "-aa", 0, "-ad", 20000, "-lw", 1e-6, octree, stdin=ray)
    return np.array(rgb.split(), float) @ RADIANCE_WEIGHTS


@pytest.fixture(scope="module")
def octree(tmp_path_factory):
    path = tmp_path_factory.mktemp("radiance") / "scene.oct"
    path.write_bytes(radiance("oconv", "-", stdin=SCENE.encode()))
    return path


@pytest.fixture(scope="module")
def panorama(octree):
    directions = latlong_directions(400, 800)
    rays = np.concatenate([np.zeros_like(directions), directions], axis=-1).astype(np.float32)
    path = octree.with_name("panorama.hdr")
    picture = radiance("rtrace", "-ffc", "-x", 800, "-y", 400, octree, stdin=rays.tobytes())
    path.write_bytes(picture.replace(b"FORMAT=", b"PRIMARIES= .64 .33 .29 .6 .15 .06 .3333 .3333\nFORMAT=", 1))
    return path


@pytest.mark.parametrize("normal", [(0, 1, 0), (0, -1, 0), (1, 0, 0), (-1, 0, 0), (0, 0, -1), (1, 2, -3)])
def test_a_panorama_agrees_with_rtrace(octree, panorama, normal):
    assert_agrees(f"lat-long {normal}", measure_lux(panorama, normal, 179).lux, rtrace_lux(octree, normal))


@pytest.mark.parametrize(("view_type", "angle", "normal"), [("a", 180, None), ("h", 180, None), ("a", 360, (1, 1, 0))])
def test_an_exposed_fisheye_agrees_with_rtrace(octree, tmp_path, view_type, angle, normal):
    view = [f"-vt{view_type}", "-vd", 0, 0, -1, "-vu", 0, 1, 0, "-vh", angle, "-vv", angle]
    picture = radiance("rpict", *view, "-x", 600, "-y", 600, "-ps", 1, "-pj", 0, octree)
    (tmp_path / "view.hdr").write_bytes(radiance("pfilt", "-1", "-e", -3, stdin=picture))
    lux = measure_lux(tmp_path / "view.hdr", normal).lux
    assert_agrees(f"-vt{view_type} {angle}", lux, rtrace_lux(octree, normal or (0, 0, -1)))


@pytest.mark.parametrize("colour", [(5, 5, 5), (9, 1, 0.2), (0.3, 1, 9)])
def test_evalglare_reads_our_fisheyes(tmp_path, colour):
    ramp = np.linspace(0.2, 3, 800, dtype=np.float32)
    image = HdrImage(np.outer(ramp, ramp)[..., None] * np.float32(colour), absolute=True, projection="fisheye")
    write_hdr(tmp_path / "view.exr", image)
    write_hdr(tmp_path / "view.hdr", image)
    printed = radiance("evalglare", "-V", tmp_path / "view.hdr", check=False)  # it exits 1 on success
    assert_agrees(f"evalglare {colour}", measure_lux(tmp_path / "view.exr").lux, float(printed.split()[-1]))


def test_an_xyz_picture_gives_the_same_lux(octree, tmp_path):
    view = ["-vta", "-vd", 0, 0, -1, "-vu", 0, 1, 0, "-vh", 180, "-vv", 180]
    (tmp_path / "rgb.hdr").write_bytes(radiance("rpict", *view, "-x", 64, "-y", 64, octree))
    (tmp_path / "xyz.hdr").write_bytes(radiance("ra_xyze", tmp_path / "rgb.hdr"))
    assert measure_lux(tmp_path / "xyz.hdr").lux == pytest.approx(measure_lux(tmp_path / "rgb.hdr").lux, rel=0.01)
