"""Exported files are read back by gsplat's conventions and drawn by the plain reference, as a viewer would."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from gsplat.exporter import export_splats
from plyfile import PlyData

import mono_hdr_gs
from mono_hdr_gs.capture.survey import pose_matrix
from mono_hdr_gs.evaluate import psnr
from mono_hdr_gs.output.ply import write_ply
from mono_hdr_gs.output.viewer_fit import followed_gains
from mono_hdr_gs.raster.devices import rasterise
from mono_hdr_gs.raster.interface import Gaussians, Shading
from tests import reference, scenes


def read(path):
    vertices = PlyData.read(path)["vertex"]

    def rows(*names):
        return torch.tensor(np.array([vertices[name] for name in names]))

    return Gaussians(
        rows(*"xyz"),
        rows(*(f"rot_{k}" for k in range(4))),
        rows(*(f"scale_{k}" for k in range(3))),
        rows("opacity"),
        0.5 + 0.28209479 * rows(*(f"f_dc_{k}" for k in range(3))),
        rows(*(f"f_rest_{15 * channel + k}" for k in range(15) for channel in range(3))),
    )


def in_input_frame(view):
    return replace(view.camera.pinhole, world_to_camera=pose_matrix(view.rotation, view.position))


def test_the_layout_is_the_one_gsplat_writes(tmp_path):
    g = reference.random_scene(0)[0]
    g = replace(g, rotations=torch.nn.functional.normalize(g.rotations, dim=0))
    survey = replace(scenes.painted_sphere(lambda directions: 0.5, 10).survey, centre=(1.0, 2.0, 3.0), unit=2.0)
    write_ply(tmp_path / "ours.ply", g, survey, [])
    geometry = g.means.T * 2 + torch.tensor([1, 2, 3]), g.log_scales.T + np.log(2), g.rotations.T, g.opacity_logits[0]
    colours = (g.colours.T[:, None] - 0.5) / 0.28209479, g.harmonics.T.unflatten(1, (15, 3))
    export_splats(*geometry, *colours, save_to=str(tmp_path / "gsplat.ply"))
    ours, theirs = (PlyData.read(tmp_path / name)["vertex"].data for name in ("ours.ply", "gsplat.ply"))
    assert ours.dtype.itemsize == 62 * 4
    assert [name for name in ours.dtype.names if name not in ("nx", "ny", "nz")] == list(theirs.dtype.names)
    for name in theirs.dtype.names:
        np.testing.assert_allclose(ours[name], theirs[name], atol=1e-5, err_msg=name)


def test_drawn_as_viewers_draw_it_the_ply_looks_like_our_render(command, run, run_folder, tmp_path):
    assert command("export", run_folder, "--out", tmp_path / "scene.ply")[0] == 0
    view = run.survey.test_views[1]
    camera, clamped = replace(in_input_frame(view), sorts_by_depth=True), Shading(torch.tensor([0.0, 1.0]), overflow=0)
    shown = reference.rasterise(read(tmp_path / "scene.ply"), clamped, camera)[0].permute(1, 2, 0).numpy()
    assert psnr(shown, mono_hdr_gs.render_view(run, view).ldr / 255) > 35


def test_the_ply_follows_automatic_exposure_but_not_a_bracket():
    def followed_stops(directions, stops):
        run = scenes.painted_sphere(lambda directions: 0.5, 10, directions)
        pairs = zip(run.survey.views, stops, strict=True)
        views = tuple(replace(view, mid_grey_cd_m2=20 / 2**stop) for view, stop in pairs)
        return np.log2(followed_gains(replace(run, survey=replace(run.survey, views=views)))[:, 0])

    directions = scenes.sphere_directions(41)
    assert followed_stops(directions, directions[:, 1]) == pytest.approx(directions[:, 1].clip(-0.5, 0.5), abs=1e-5)
    assert not followed_stops(directions.repeat(3, 0), [-2, 0, 2] * 41).any()


def test_the_hdr_ply_holds_the_radiance_of_our_render(run, tmp_path):
    mono_hdr_gs.export_ply(run, tmp_path / "hdr.ply", hdr=True)
    assert "colour linear Rec.709, whiteLuminance 179" in PlyData.read(tmp_path / "hdr.ply").comments
    dimmed = read(tmp_path / "hdr.ply")
    dimmed = replace(dimmed, colours=dimmed.colours / 100, harmonics=dimmed.harmonics / 100)
    for view in run.survey.test_views:
        shown = 100 * rasterise(dimmed, Shading(torch.tensor([0.0, 1.0])), in_input_frame(view)).image.permute(1, 2, 0)
        assert shown.numpy() == pytest.approx(mono_hdr_gs.render_view(run, view).hdr.radiance, rel=0.03, abs=2e-3)
