"""The EWA projection of 16 Gaussians at a time, and its gradient."""

import math
from typing import NamedTuple

from mono_hdr_gs.compiled.kernels import Floats, Vector, inlined
from mono_hdr_gs.compiled.lanes import clamp, exp2, maximum, sqrt, where
from mono_hdr_gs.compiled.memory import load_part, store_part
from mono_hdr_gs.raster.cpu.layout import Columns, Lens
from mono_hdr_gs.raster.interface import NEAR
from mono_hdr_gs.raster.rotations import rotated_axes

Triple = tuple[Vector, Vector, Vector]

_rotated_axes = inlined(rotated_axes)


class Footprint(NamedTuple):
    x: Vector  # of the centre, in pixels
    y: Vector
    variance_x: Vector
    variance_y: Vector
    whitening: Triple  # the xx, xy and yy of U, where UᵀU is the inverse of the 2D covariance
    axes: tuple[Triple, Triple, Triple]  # scaled, in the camera's frame
    across: Triple  # each axis's extent along the image's x
    down: Triple
    slope_x: Vector  # x/z, held near the frustum
    slope_y: Vector
    quaternion: tuple[Vector, Vector, Vector, Vector]  # of unit length
    inverse_norm: Vector


@inlined
def dot(a: Triple, b: Triple) -> Vector:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def cross(a: Triple, b: Triple) -> Triple:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inlined
def scaled(a: Triple, factor: Vector) -> Triple:
    return a[0] * factor, a[1] * factor, a[2] * factor


@inlined
def added(a: Triple, b: Triple) -> Triple:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@inlined
def load_triple(array: Floats, first: int) -> Triple:
    return load_part(array, (0, first)), load_part(array, (1, first)), load_part(array, (2, first))


@inlined
def _store_triple(array: Floats, first: int, a: Triple) -> None:
    for row in range(3):
        store_part(array, (row, first), a[row])


@inlined
def _exp(x: Vector) -> Vector:
    return exp2(clamp(x * math.log2(math.e), -100, 100))


@inlined
def _rotate(m: Floats, a: Triple) -> Triple:
    return (
        m[0, 0] * a[0] + m[0, 1] * a[1] + m[0, 2] * a[2],
        m[1, 0] * a[0] + m[1, 1] * a[1] + m[1, 2] * a[2],
        m[2, 0] * a[0] + m[2, 1] * a[1] + m[2, 2] * a[2],
    )


@inlined
def offset_from_camera(gaussians: Columns, lens: Lens, first: int) -> Triple:
    x, y, z = load_triple(gaussians.means, first)
    return x - lens.position[0], y - lens.position[1], z - lens.position[2]


@inlined
def camera_point(lens: Lens, offset: Triple) -> Triple:
    return _rotate(lens.to_camera, offset)


@inlined
def load_opacity(gaussians: Columns, first: int) -> Vector:
    return 1 / (1 + _exp(-load_part(gaussians.opacity_logits, (0, first))))


@inlined
def footprint(gaussians: Columns, lens: Lens, first: int, point: Triple) -> Footprint:
    """The ellipses of Gaussians `first` onwards, whose centres are at `point` in the camera's frame."""
    w, x, y = load_triple(gaussians.rotations, first)
    z = load_part(gaussians.rotations, (3, first))
    inverse_norm = 1 / sqrt(maximum(w * w + x * x + y * y + z * z, 1e-24))
    quaternion = w * inverse_norm, x * inverse_norm, y * inverse_norm, z * inverse_norm
    directions = _rotated_axes(*quaternion)
    log_scales = load_triple(gaussians.log_scales, first)
    a = scaled(_rotate(lens.to_camera, directions[0]), _exp(log_scales[0]))
    b = scaled(_rotate(lens.to_camera, directions[1]), _exp(log_scales[1]))
    c = scaled(_rotate(lens.to_camera, directions[2]), _exp(log_scales[2]))

    inverse_z = 1 / maximum(point[2], NEAR)
    slope_x = clamp(point[0] * inverse_z, lens.slope_limits[0, 0], lens.slope_limits[1, 0])
    slope_y = clamp(point[1] * inverse_z, lens.slope_limits[0, 1], lens.slope_limits[1, 1])
    zoom_x, zoom_y = lens.focal[0] * inverse_z, lens.focal[1] * inverse_z
    across = scaled((a[0] - slope_x * a[2], b[0] - slope_x * b[2], c[0] - slope_x * c[2]), zoom_x)
    down = scaled((a[1] - slope_y * a[2], b[1] - slope_y * b[2], c[1] - slope_y * c[2]), zoom_y)

    variance_x, variance_y = dot(across, across) + lens.blur, dot(down, down) + lens.blur
    # Lagrange's identity gives the determinant without the cancellation that breaks long, thin splats.
    normal = cross(across, down)
    determinant = dot(normal, normal) + lens.blur * (variance_x + variance_y - lens.blur)
    u_xx = sqrt(variance_y / determinant)
    whitening = u_xx, -u_xx * dot(across, down) / variance_y, 1 / sqrt(variance_y)
    centre_x, centre_y = point[0] * zoom_x + lens.centre[0], point[1] * zoom_y + lens.centre[1]
    return Footprint(
        centre_x, centre_y, variance_x, variance_y, whitening, (a, b, c),
        across, down, slope_x, slope_y, quaternion, inverse_norm,
    )  # fmt: skip


@inlined
def store_geometry_gradients(
    gradients: Columns,
    lens: Lens,
    first: int,
    point: Triple,
    shape: Footprint,
    drawn: Vector,
    first_moments: tuple[Vector, Vector],
    second_moments: Triple,
) -> None:
    """Gradients of the means, rotations and scales, from the moments of ∂loss/∂ln(alpha) in whitened coordinates."""
    u_xx, u_xy, u_yy = shape.whitening
    aa, ab, bb = second_moments
    white_a = added(scaled(shape.across, u_xx), scaled(shape.down, u_xy))
    white_b = scaled(shape.down, u_yy)
    by_a, by_b = added(scaled(white_a, aa), scaled(white_b, ab)), added(scaled(white_a, ab), scaled(white_b, bb))
    by_across, by_down = scaled(by_a, u_xx), added(scaled(by_a, u_xy), scaled(by_b, u_yy))

    inverse_z = 1 / maximum(point[2], NEAR)
    zoom_x, zoom_y = lens.focal[0] * inverse_z, lens.focal[1] * inverse_z
    zero = where(drawn, 0, 0)
    torque, by_slope_x, by_slope_y, by_size = (zero, zero, zero), zero, zero, zero
    for k in range(3):
        by_scale = by_a[k] * white_a[k] + by_b[k] * white_b[k]
        store_part(gradients.log_scales, (k, first), where(drawn, by_scale, 0))
        by_x, by_y = by_across[k] * zoom_x, by_down[k] * zoom_y
        torque = added(torque, cross(shape.axes[k], (by_x, by_y, -by_x * shape.slope_x - by_y * shape.slope_y)))
        by_slope_x -= by_x * shape.axes[k][2]
        by_slope_y -= by_y * shape.axes[k][2]
        by_size += by_scale

    true_x, true_y = point[0] * inverse_z, point[1] * inverse_z
    by_slope_x = where(true_x == shape.slope_x, by_slope_x, 0) + lens.focal[0] * u_xx * first_moments[0]
    by_slope_y = where(true_y == shape.slope_y, by_slope_y, 0)
    by_slope_y += lens.focal[1] * (u_xy * first_moments[0] + u_yy * first_moments[1])
    by_point = scaled((by_slope_x, by_slope_y, -by_size - by_slope_x * true_x - by_slope_y * true_y), inverse_z)
    x, y, z = _rotate(lens.to_world, by_point)
    _store_triple(gradients.means, first, (where(drawn, x, 0), where(drawn, y, 0), where(drawn, z, 0)))

    # A turn ω changes the quaternion by ½·ω⊗q, so a torque τ is a gradient of 2·τ⊗q.
    torque = scaled(_rotate(lens.to_world, torque), 2 * shape.inverse_norm)
    w, x, y, z = shape.quaternion
    by_vector = added(scaled(torque, w), cross(torque, (x, y, z)))
    store_part(gradients.rotations, (0, first), where(drawn, -dot(torque, (x, y, z)), 0))
    for k in range(3):
        store_part(gradients.rotations, (k + 1, first), where(drawn, by_vector[k], 0))
