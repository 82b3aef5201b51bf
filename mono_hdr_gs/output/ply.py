"""The splat PLY format that viewers read."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from mono_hdr_gs.capture.survey import Survey
from mono_hdr_gs.raster.harmonics import CONSTANT_BAND, coefficient_count, directional_basis
from mono_hdr_gs.raster.interface import Gaussians
from mono_hdr_gs.scene.run import Run

_COEFFICIENTS = coefficient_count(3)  # some viewers insist on all the bands
_PROPERTIES = [
    *("x", "y", "z", "nx", "ny", "nz", "f_dc_0", "f_dc_1", "f_dc_2"),
    *(f"f_rest_{index}" for index in range(3 * _COEFFICIENTS)),
    *("opacity", "scale_0", "scale_1", "scale_2", "rot_0", "rot_1", "rot_2", "rot_3"),
]
_CHUNK = 8192


def write_ply(path: Path, gaussians: Gaussians, survey: Survey, comments: list[str]) -> None:
    """Writes the Gaussians in the input model's frame, with their colours as they are."""
    header = [
        *("ply", "format binary_little_endian 1.0", *(f"comment {comment}" for comment in comments)),
        *(f"element vertex {len(gaussians)}", *(f"property float {name}" for name in _PROPERTIES), "end_header", ""),
    ]
    with path.open("wb") as file:
        file.write("\n".join(header).encode("ascii"))
        for start in range(0, len(gaussians), _CHUNK):  # transposing in pieces keeps both sides in the cache
            file.write(_rows(gaussians, slice(start, start + _CHUNK), survey).data)


def _rows(gaussians: Gaussians, span: slice, survey: Survey) -> np.ndarray:
    part = {name: tensor[:, span].cpu().numpy().T for name, tensor in gaussians.named().items()}
    rows, count = np.zeros((len(part["means"]), len(_PROPERTIES)), "<f4"), len(gaussians.harmonics) // 3
    rows[:, :3] = part["means"].astype(np.float64) * survey.unit + survey.centre
    rows[:, 6:9] = (part["colours"] - 0.5) / CONSTANT_BAND
    for channel in range(3):
        rows[:, 9 + channel * _COEFFICIENTS :][:, :count] = part["harmonics"][:, channel::3]
    rows[:, -8:-7] = part["opacity_logits"]
    rows[:, -7:-4] = part["log_scales"] + np.log(survey.unit)
    rows[:, -4:] = part["rotations"] / np.maximum(np.linalg.norm(part["rotations"], axis=1, keepdims=True), 1e-12)
    return rows


@torch.no_grad()
def linear_gaussians(run: Run) -> Gaussians:
    """The Gaussians with radiance, in the run's file units, as their colour.

    L2H-CC is not linear, so its result is sampled over the sphere and projected back onto the harmonics.
    """
    heights, row_weights = np.polynomial.legendre.leggauss(6)
    z, azimuth = np.repeat(heights, 12), np.tile(np.arange(12) * np.pi / 6, 6)
    ring, solid_angles = np.sqrt(1 - z * z), np.repeat(row_weights, 12) * np.pi / 6
    basis = np.array(directional_basis(ring * np.cos(azimuth), ring * np.sin(azimuth), z))
    source = run.gaussians
    sampling = source.means.new_tensor(basis[: len(source.harmonics) // 3].T)
    projection = source.means.new_tensor(np.vstack([np.full_like(z, 1 / (4 * np.pi)), basis]) * solid_angles)
    fitted = source.means.new_empty(1 + _COEFFICIENTS, 3, len(source))
    for start in range(0, len(source), _CHUNK // 8):
        span = slice(start, start + _CHUNK // 8)
        directional = source.harmonics[:, span].unflatten(0, (len(source.harmonics) // 3, 3))
        radiance = run.converters.l2h(source.colours[:, span] + torch.tensordot(sampling, directional, 1))
        fitted[:, :, span] = torch.tensordot(projection, radiance.clamp_(min=0), 1) * run.radiance_scale
    return replace(source, colours=fitted[0], harmonics=fitted[1:].flatten(0, 1))
