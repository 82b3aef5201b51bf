"""Splat PLY files from anywhere."""

import contextlib
from dataclasses import replace

import numpy as np
import pytest
import torch
from plyfile import PlyData, PlyElement

import mono_hdr_gs
from mono_hdr_gs import InputError
from mono_hdr_gs.output.ply import write_ply
from mono_hdr_gs.raster.harmonics import CONSTANT_BAND
from mono_hdr_gs.viewer.picking import pick
from mono_hdr_gs.viewer.ply_subject import PlySubject
from mono_hdr_gs.viewer.splat_ply import read_splat_ply
from mono_hdr_gs.viewer.subjects import keyframe
from panorama_hdr.camera.response import linear_to_srgb, srgb_to_linear
from panorama_hdr.photometry.luminance import luminance_cd_m2
from tests.splats import viewed

NAMES = ["x", "y", "z", "opacity", *(f"{a}_{i}" for a, n in (("f_dc", 3), ("scale", 3), ("rot", 4)) for i in range(n))]


def random_columns(count=40, rest=0, seed=0):
    random = np.random.default_rng(seed)
    columns = {name: random.normal(size=count) for name in [*NAMES, *(f"f_rest_{i}" for i in range(rest))]}
    return columns | {f"scale_{i}": columns[f"scale_{i}"] / 3 - 2 for i in range(3)}


def write(path, columns, kind="f4", before=(), **options):
    table = np.rec.fromarrays(list(columns.values()), [(name, kind) for name in columns])
    PlyData([*before, PlyElement.describe(table, "vertex")], **options).write(str(path))
    return path


def opened(path):
    return PlySubject(read_splat_ply(path), torch.device("cpu"))


def first_picture(subject, ev=0.0):
    return subject.tone_mapped(subject.pinhole(next(iter(subject.viewpoints().values())), 48, 32), ev).astype(int)


@pytest.mark.parametrize("rest", [0, 9, 24, 45])
@pytest.mark.parametrize("options", [{}, {"text": True}, {"byte_order": ">", "kind": "f8"}])
def test_every_degree_order_and_encoding_gives_the_same_gaussians(tmp_path, rest, options):
    columns = random_columns(rest=rest) | ({"nx": np.zeros(40)} if rest else {})
    shuffled = {name: columns[name] for name in np.random.default_rng(rest).permutation(list(columns)).tolist()}
    camera = PlyElement.describe(np.zeros(2, [("fov", "f4")]), "camera")
    file = read_splat_ply(write(tmp_path / "a.ply", shuffled, before=[camera], **options))
    found = file.gaussians
    assert found.means[1].numpy() * file.unit + file.centre[1] == pytest.approx(columns["y"], abs=1e-5)
    assert found.log_scales[2].numpy() + np.log(file.unit) == pytest.approx(columns["scale_2"], abs=1e-5)
    assert found.colours[2].numpy() == pytest.approx(0.5 + CONSTANT_BAND * columns["f_dc_2"], abs=1e-5)
    assert (found.rotations[3] / found.rotations[0]).numpy() == pytest.approx(columns["rot_3"] / columns["rot_0"], 1e-4)
    assert len(found.harmonics) == rest
    if rest:  # the second coefficient of blue
        assert found.harmonics[5].numpy() == pytest.approx(columns[f"f_rest_{2 * rest // 3 + 1}"], abs=1e-5)
    assert (file.up, file.linear, file.white_cd_m2) == ((0, -1, 0), False, None)


@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (1e7, 0), (1, 4e6)])
def test_scale_and_offset_do_not_change_the_picture(tmp_path, scale, shift):
    columns = random_columns(300, 9)
    moved = columns | {name: columns[name] * scale + shift for name in "xyz"}
    moved |= {f"scale_{i}": columns[f"scale_{i}"] + np.log(scale) for i in range(3)}
    plain, other = (
        first_picture(opened(write(tmp_path / f"{i}.ply", c, "f8"))) for i, c in enumerate((columns, moved))
    )
    assert plain.std() > 20
    assert np.abs(plain - other).max() <= 1


def test_gaussians_that_cannot_be_drawn_are_left_out_and_counted(tmp_path, caplog):
    columns = random_columns(rest=9)
    for row, name in enumerate(columns):
        columns[name][row] = np.nan
    columns["opacity"][-1], columns["scale_0"][-2], columns["x"][-3] = np.inf, -np.inf, 1e30
    found = read_splat_ply(write(tmp_path / "a.ply", columns)).gaussians
    assert len(found) == 40 - len(columns) - 1
    assert all(tensor.isfinite().all() for tensor in found.named().values())
    assert f"left out {len(columns) + 1} of 40" in caplog.text


def test_colours_are_clamped_blended_encoded_and_sorted_by_depth(tmp_path):
    """The half-clear one, far to the side, is nearer in depth and further in distance."""
    columns = dict.fromkeys(NAMES, (0, 0)) | {"x": (3, 0), "z": (4, 4.5), "opacity": (0, 20), "rot_0": (1, 1)}
    columns |= {f"scale_{i}": (3.5, 3.5) for i in range(3)} | {
        f"f_dc_{i}": (30, -0.3 / CONSTANT_BAND) for i in range(3)
    }
    subject = opened(write(tmp_path / "a.ply", columns))
    camera, code = subject.pinhole(keyframe((0, 0, 0), (0, 0, 1), (0, -1, 0), 60), 33, 33), 0.5 * 1 + 0.5 * 0.2
    assert subject.tone_mapped(camera, 0)[16, 16] == pytest.approx(255 * code, abs=1)
    assert subject.tone_mapped(camera, -2)[16, 16] == pytest.approx(
        255 * linear_to_srgb(srgb_to_linear(code) / 4), abs=1
    )
    assert subject.light(camera).luminance[16, 16] == pytest.approx(srgb_to_linear(code), rel=0.01)
    assert subject.luminance_unit == "relative"
    assert next(iter(subject.viewpoints())) == "From the front"


@pytest.mark.parametrize("exif", [True, False])
def test_our_hdr_file_keeps_its_up_its_lamp_and_its_scale(tmp_path, exif):
    mono_hdr_gs.export_ply(viewed.lit_shell(exif), tmp_path / "a.ply", hdr=True)
    subject, scale = opened(tmp_path / "a.ply"), 1 if exif else 0.01
    assert (subject.up.tolist(), subject.luminance_unit) == ([0, 1, 0], "cd/m²" if exif else "relative")
    assert next(iter(subject.viewpoints())) == "From the middle"
    picked = pick(subject, subject.pinhole(keyframe(viewed.CENTRE, viewed.LAMP, (0, 1, 0), 60), 99, 99), 0.5, 0.5)
    assert (picked.luminance, picked.lower_bound) == (pytest.approx(viewed.LAMP_CD_M2 * scale, rel=0.01), False)
    panorama = subject.panorama(viewed.CENTRE, 256)
    expected = np.array([viewed.LEFT_CD_M2, viewed.RIGHT_CD_M2, viewed.LAMP_CD_M2]) * (1 if exif else 1.79)
    assert luminance_cd_m2(panorama.radiance[[64, 64, 45], [64, 192, 128]]) == pytest.approx(expected, rel=0.02)
    assert panorama.absolute == exif
    assert 60 < np.median(first_picture(subject)) < 200
    with pytest.raises(InputError, match="gives no lux"):
        subject.lux(viewed.CENTRE, subject.up)


def test_what_we_write_is_what_we_read(tmp_path):
    run = viewed.lit_shell()
    gaussians = replace(run.gaussians, harmonics=torch.rand(45, len(run.gaussians)))
    write_ply(tmp_path / "a.ply", gaussians, run.survey, [])
    assert torch.equal(read_splat_ply(tmp_path / "a.ply").gaussians.harmonics, gaussians.harmonics)


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_comments_in_utf8_and_windows_line_ends_are_read(tmp_path, newline):
    path = write(tmp_path / "a.ply", random_columns(), text=True, comments=["NAME element vertex 7", "up 0 0 2"])
    path.write_bytes(path.read_bytes().replace(b"NAME", "café".encode()).replace(b"\n", newline))
    file = read_splat_ply(path)
    assert (len(file.gaussians), file.up) == (40, (0, 0, 1))


@pytest.mark.parametrize(
    ("text", "change", "cause"),
    [
        (False, lambda data: b"", "not a PLY"),
        (False, lambda data: data[:100], "header is cut short"),
        (False, lambda data: data[:-1], "cut short: it lists 40 Gaussians and holds 39"),
        (True, lambda data: data[:-100], "cut short"),
        (True, lambda data: data.replace(b"vertex 40", b"vertex 29000000"), "holds 40"),
        (False, lambda data: data.replace(b"vertex 40", b"vertex 99999999999999"), "opens from 1 to 30,000,000"),
        (False, lambda data: data.replace(b"vertex 40", b"vertex 0"), "lists 0 Gaussians"),
        (False, lambda data: data.replace(b"vertex 40", b"vertex -4"), "header is damaged"),
        (False, lambda data: data.replace(b"vertex 40", b"face 40"), "no vertex"),
        (False, lambda data: data.replace(b"float x", b"uint packed_position"), "compressed"),
        (False, lambda data: data.replace(b"float opacity", b"uchar opacity"), "opacity is not a float"),
        (False, lambda data: data.replace(b"scale_2", b"other"), "lack scale_2"),
        (False, lambda data: data.replace(b"f_rest_8", b"f_rest_9"), "9 f_rest"),
        (False, lambda data: data.replace(b"end_header", b"property list uchar int n\nend_header"), "list prop"),
        (
            False,
            lambda data: data.replace(b"rot_", b"a").replace(b"scale_", b"b").replace(b"f_dc", b"c"),
            "point cloud",
        ),
        (False, lambda data: data[: -40 * 23 * 4] + b"\xff" * 40 * 23 * 4, "none of its Gaussians"),
    ],
)
def test_anything_else_is_refused_with_its_cause(tmp_path, text, change, cause):
    path = write(tmp_path / "a.ply", random_columns(rest=9), text=text)
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(InputError, match=f"a.ply: .*{cause}"):
        read_splat_ply(path)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "options", [{}, {"text": True}, {"kind": "f8", "comments": ["colour linear Rec.709, relative"]}]
)
def test_a_damaged_file_is_drawn_or_refused(tmp_path, options):
    random, drawn = np.random.default_rng(0), 0
    sound = write(tmp_path / "sound.ply", random_columns(5, 9), **options).read_bytes()
    for trial in range(200):
        data = bytearray(sound)
        for place in random.integers(sound.index(b"end_header") * (trial % 2), len(data), random.integers(1, 12)):
            data[place] = random.choice([random.integers(256), *b"\x7f\xff9e -\n"])
        (path := tmp_path / f"{trial}.ply").write_bytes(data)
        with contextlib.suppress(InputError):
            subject = opened(path)
            assert np.isfinite(
                subject.light(subject.pinhole(subject.viewpoints()["From the top"], 16, 16)).luminance
            ).all()
            drawn += 1
    assert 0 < drawn < 200
