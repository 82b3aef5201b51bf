"""Real spherical harmonics in the order and signs of the splat PLY format."""

from math import pi, sqrt
from typing import Any

CONSTANT_BAND = sqrt(1 / pi) / 2


def coefficient_count(degree: int) -> int:
    """Coefficients a channel, the constant one aside."""
    return (degree + 1) ** 2 - 1


def directional_basis(x: Any, y: Any, z: Any) -> tuple[Any, ...]:
    """Bands 1 to 3 at a unit direction, for arrays, tensors or either kind of kernel."""
    xx, yy, zz = x * x, y * y, z * z
    constant = 0.28209479177387814  # CONSTANT_BAND, as Triton reads no plain globals
    return (
        -constant * 3**0.5 * y,
        constant * 3**0.5 * z,
        -constant * 3**0.5 * x,
        constant * 15**0.5 * x * y,
        -constant * 15**0.5 * y * z,
        constant * (5 / 4) ** 0.5 * (3 * zz - 1),
        -constant * 15**0.5 * x * z,
        constant * (15 / 4) ** 0.5 * (xx - yy),
        -constant * (35 / 8) ** 0.5 * y * (3 * xx - yy),
        constant * 105**0.5 * x * y * z,
        -constant * (21 / 8) ** 0.5 * y * (5 * zz - 1),
        constant * (7 / 4) ** 0.5 * z * (5 * zz - 3),
        -constant * (21 / 8) ** 0.5 * x * (5 * zz - 1),
        constant * (105 / 4) ** 0.5 * z * (xx - yy),
        -constant * (35 / 8) ** 0.5 * x * (xx - 3 * yy),
    )
