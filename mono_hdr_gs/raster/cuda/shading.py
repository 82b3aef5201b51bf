"""Gaussians to the shaded rows that gsplat takes, and gsplat's gradients back to the Gaussians."""

import triton
import triton.language as tl

from mono_hdr_gs.compiled.cuda import add_table_gradient, block_indices, cuda_kernel, curve_and_slope, for_cuda_kernels
from mono_hdr_gs.raster.harmonics import directional_basis
from mono_hdr_gs.raster.interface import NEAR

BLOCK = tl.constexpr(128)
_NEAR_SQUARED = tl.constexpr(NEAR * NEAR)

_directional_basis = for_cuda_kernels(directional_basis)


@triton.jit
def _basis_and_distance(means: tl.tensor, position: tl.tensor, count: tl.tensor, inside: tl.tensor) -> tl.tuple:
    """The harmonics' basis in each Gaussian's direction, and its squared distance."""
    x = tl.load(means, inside, 0) - tl.load(position)
    y = tl.load(means + count, inside, 0) - tl.load(position + 1)
    z = tl.load(means + 2 * count, inside, 0) - tl.load(position + 2)
    squared = x * x + y * y + z * z
    scale = tl.rsqrt(tl.maximum(squared, _NEAR_SQUARED))
    return _directional_basis(x * scale, y * scale, z * scale), squared


@triton.jit
def _colour(
    colours: tl.tensor, harmonics: tl.tensor, basis: tl.tuple, count: tl.tensor, inside: tl.tensor, terms: tl.constexpr
) -> tl.tensor:
    colour = tl.load(colours, inside, 0)
    for k in tl.static_range(terms):
        colour += basis[k] * tl.load(harmonics + 3 * k * count, inside, 0)
    return colour


@cuda_kernel
def to_rows(
    gaussians: tl.tuple,
    rows: tl.tuple,
    distances: tl.tensor,
    position: tl.tensor,
    curve: tl.tensor,
    knots: int,
    overflow: float,
    total: int,
    terms: tl.constexpr,
    channels: tl.constexpr,
    padded: tl.constexpr,
) -> None:
    """Fills squared `distances` [N] and the `Rows`, whose colours are black beyond `channels`."""
    means, rotations, log_scales, opacity_logits, colours, harmonics = gaussians
    index, inside = block_indices(total, BLOCK)
    count = tl.cast(total, tl.int64)
    for k in tl.static_range(3):
        tl.store(rows[0] + 3 * index + k, tl.load(means + k * count + index, inside), inside)
        tl.store(rows[2] + 3 * index + k, tl.exp(tl.load(log_scales + k * count + index, inside, 0)), inside)
    for k in tl.static_range(4):
        tl.store(rows[1] + 4 * index + k, tl.load(rotations + k * count + index, inside), inside)
    tl.store(rows[3] + index, tl.sigmoid(tl.load(opacity_logits + index, inside, 0)), inside)

    basis, squared = _basis_and_distance(means + index, position, count, inside)
    tl.store(distances + index, squared, inside)
    for channel in tl.static_range(channels):
        first = channel * count + index
        colour = _colour(colours + first, harmonics + first, basis, count, inside, terms)
        value, _ = curve_and_slope(curve, knots, tl.clamp(colour, 0, 1))
        above = tl.maximum(colour, 1)
        tl.store(rows[4] + padded * index + channel, value + overflow * (above * above * above - 1), inside)
    for channel in tl.static_range(channels, padded):
        tl.store(rows[4] + padded * index + channel, 0.0, inside)


@cuda_kernel
def from_rows(
    gaussians: tl.tuple,
    by_rows: tl.tuple,
    pulls: tl.tensor,
    gradients: tl.tuple,
    by_curve: tl.tensor,
    influence: tl.tensor,
    position: tl.tensor,
    curve: tl.tensor,
    knots: int,
    overflow: float,
    total: int,
    wants_curve: int,
    wants_harmonics: int,
    terms: tl.constexpr,
    channels: tl.constexpr,
    padded: tl.constexpr,
) -> None:
    """Fills `gradients` and `influence` [3, N], and adds to `by_curve`."""
    means, _, log_scales, opacity_logits, colours, harmonics = gaussians
    index, inside = block_indices(total, BLOCK)
    count = tl.cast(total, tl.int64)
    weight = tl.load(by_rows[4] + padded * index + padded - 1, inside, 0)
    drawn = weight != 0
    tl.store(influence + index, weight, inside)
    for k in tl.static_range(2):
        tl.store(influence + (k + 1) * count + index, tl.load(pulls + 2 * index + k, drawn, 0), inside)
    for k in tl.static_range(3):
        tl.store(gradients[0] + k * count + index, tl.load(by_rows[0] + 3 * index + k, drawn, 0), inside)
        scale = tl.exp(tl.load(log_scales + k * count + index, drawn, 0))
        tl.store(gradients[2] + k * count + index, scale * tl.load(by_rows[2] + 3 * index + k, drawn, 0), inside)
    for k in tl.static_range(4):
        tl.store(gradients[1] + k * count + index, tl.load(by_rows[1] + 4 * index + k, drawn, 0), inside)
    opacity = tl.sigmoid(tl.load(opacity_logits + index, drawn, 0))
    tl.store(gradients[3] + index, opacity * (1 - opacity) * tl.load(by_rows[3] + index, drawn, 0), inside)

    basis = _basis_and_distance(means + index, position, count, drawn)[0]
    for channel in tl.static_range(channels):
        first = channel * count + index
        colour = _colour(colours + first, harmonics + first, basis, count, drawn, terms)
        slope = curve_and_slope(curve, knots, tl.clamp(colour, 0, 1))[1]
        slope = tl.where(colour > 1, 3 * overflow * colour * colour, tl.where(colour < 0, 0, slope))
        by_radiance = tl.load(by_rows[4] + padded * index + channel, drawn, 0)
        tl.store(gradients[4] + first, by_radiance * slope, inside)
        if wants_harmonics:
            for k in tl.static_range(terms):
                tl.store(gradients[5] + 3 * k * count + first, by_radiance * slope * basis[k], inside)
        if wants_curve:
            add_table_gradient(by_curve, knots, tl.clamp(colour, 0, 1), by_radiance)


@cuda_kernel
def fill_basis(means: tl.tensor, position: tl.tensor, basis: tl.tensor, total: int, terms: tl.constexpr) -> None:
    """Fills `basis` [terms, N]."""
    index, inside = block_indices(total, BLOCK)
    count = tl.cast(total, tl.int64)
    values = _basis_and_distance(means + index, position, count, inside)[0]
    for k in tl.static_range(terms):
        tl.store(basis + k * count + index, values[k], inside)
