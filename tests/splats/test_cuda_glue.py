"""The CUDA back end's own code, run on the CPU with gsplat's compiled kernels swapped for plain torch.

gsplat's Python wrappers stay in place where they can, so that their checks of shapes and arguments apply.
"""

import sys
import types
from dataclasses import replace

import numpy as np
import pytest
import torch
from gsplat.cuda import _torch_impl as plain
from gsplat.cuda import _wrapper

from mono_hdr_gs import InputError
from mono_hdr_gs.raster import cuda, devices
from mono_hdr_gs.raster.devices import choose_device
from mono_hdr_gs.raster.interface import Shading
from mono_hdr_gs.training import trainer
from mono_hdr_gs.training.camera_fit import CameraFit
from mono_hdr_gs.training.paper_fit import PaperFit, start_networks
from mono_hdr_gs.training.recipe import load_recipe
from mono_hdr_gs.training.state import TrainingState
from tests import reference, scenes
from tests.splats.test_raster import compare


def project(means, covariances, quats, scales, poses, intrinsics, width, height, blur, near, far, *rest):
    covariances, _ = plain._quat_scale_to_covar_preci(quats, scales, True, False, triu=False)
    return plain._fully_fused_projection(means, covariances, poses, intrinsics, width, height, blur, near, far)


def blend(centres, conics, colours, opacities, backgrounds, masks, width, height, tile, starts, order, absgrad):
    drawn = order.unique()
    drawn = drawn[blend.depths[0, drawn].argsort()]
    image, alpha, _, per_pixel, _ = reference.blend(
        centres[0], conics[0], colours[0], opacities[0], drawn, width, height, backgrounds[0]
    )
    if absgrad:
        centres.absgrad = torch.zeros_like(centres)
        for index, copies in per_pixel.items():

            def record(gradient, index=index):
                centres.absgrad[0, index] = gradient.abs().sum((0, 1))

            copies.register_hook(record)
    return image[None], alpha[None, ..., None]


def intersect(centres, radii, depths, image_ids, gaussian_ids, images, tile, columns, rows, sort, segmented):
    blend.depths = depths
    return plain._isect_tiles(centres, radii, depths, tile, columns, rows, sort)


@pytest.mark.parametrize(("seed", "degree"), [(0, 0), (2, 2), (3, 3)])
def test_the_glue_matches_the_reference(monkeypatch, seed, degree):
    kernels = {"intersect_tile": intersect, "intersect_offset": plain._isect_offset_encode}
    monkeypatch.setattr(_wrapper, "_make_lazy_cuda_func", kernels.__getitem__)
    monkeypatch.setattr(_wrapper._FullyFusedProjection, "apply", project)
    monkeypatch.setattr(_wrapper._RasterizeToPixels, "apply", blend)
    monkeypatch.setattr(_wrapper._SphericalHarmonics, "apply", lambda *args: plain._spherical_harmonics(*args[:3]))
    assert compare(cuda.draw, "cpu", *reference.random_scene(seed, degree=degree)).std() > 0.05

    gaussians, camera = reference.random_scene(seed, degree=0)
    six = replace(gaussians, colours=torch.cat([gaussians.colours, 1 - gaussians.colours]))
    images = (
        draw(six, Shading(torch.tensor([0.0, 1.0])), camera, (0, 0, 0)).image for draw in (cuda.draw, devices.cpu.draw)
    )
    assert torch.sub(*images).abs().mean() < 1e-4  # LDR and HDR colour share one drawing


def test_a_missing_toolchain_is_reported_before_any_data_is_read(monkeypatch, command, tmp_path):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setitem(sys.modules, "gsplat.cuda._backend", types.SimpleNamespace(_C=None))
    errors = command("train", tmp_path / "no scene", "--out", tmp_path / "run")[2]
    assert "nvcc" in errors
    assert "CUDA 13.0 toolkit" in errors
    assert "--device cpu" in errors


def test_asking_for_cuda_with_a_cpu_build_of_torch(monkeypatch):
    monkeypatch.setattr(torch.version, "cuda", None)
    with pytest.raises(InputError, match="built without CUDA"):
        choose_device("cuda")


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_a_step_keeps_every_tensor_on_the_card_and_reads_nothing_back(monkeypatch, preset):
    """Torch's meta device holds no values: mixing it with the CPU or reading from it raises."""

    def project_shapes(means, covariances, quats, scales, *rest):
        shaped = (means + scales + quats[:, :3])[None]
        return shaped[..., :2].int(), shaped[..., :2] * 1, shaped[..., 2], shaped, None

    def blend_shapes(centres, conics, colours, opacities, backgrounds, masks, width, height, *rest):
        centres.absgrad = centres.detach()
        pixels = (colours.sum(1) + backgrounds + centres.sum() + conics.sum() + opacities.sum()).expand(
            1, height, width, -1
        )
        return pixels * 1, pixels[..., :1]

    monkeypatch.setattr(_wrapper._FullyFusedProjection, "apply", project_shapes)
    monkeypatch.setattr(_wrapper._RasterizeToPixels, "apply", blend_shapes)
    monkeypatch.setattr(_wrapper._SphericalHarmonics, "apply", lambda degree, rays, terms, masks: terms.sum(1) + rays)
    monkeypatch.setattr(cuda.gsplat, "isect_tiles", lambda centres, *rest: (None, None, centres.new_empty(9)))
    monkeypatch.setattr(cuda.gsplat, "isect_offset_encode", lambda *sizes: torch.empty(1, 99, 99))
    monkeypatch.setattr(devices.cpu, "draw", cuda.draw)

    gaussians, camera = reference.random_scene(0)
    photos = types.SimpleNamespace(
        cameras=[[camera] * 5] * 3, read=lambda *place: np.zeros((4, camera.height, camera.width), np.uint8)
    )
    state = TrainingState.start(gaussians.map(lambda tensor: tensor.to("meta")), 3)
    recipe = load_recipe(scenes.painted_sphere(lambda directions: 0.5, 10).survey, preset)
    truth = types.SimpleNamespace(typical=1.0, read=lambda *place: np.ones((3, camera.height, camera.width), "f4"))
    paper = PaperFit(start_networks(recipe, torch.device("meta")), recipe, truth)
    steps = trainer.Trainer(photos, paper if preset == "paper" else CameraFit(state, [1.0, None, 1.0]), recipe, state)
    for _ in range(5):
        steps.step()
    assert (state.step, state.tally.device.type) == (5, "meta")
