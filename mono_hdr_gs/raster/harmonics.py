"""Real spherical harmonics in the order and signs of the splat PLY format."""

from math import pi, sqrt
from typing import Any

CONSTANT_BAND = sqrt(1 / pi) / 2

_LINEAR = sqrt(3 / pi) / 2
_QUADRATIC = (sqrt(15 / pi) / 2, sqrt(5 / pi) / 4)
_CUBIC = (sqrt(35 / 2 / pi) / 4, sqrt(105 / pi) / 2, sqrt(21 / 2 / pi) / 4, sqrt(7 / pi) / 4)


def coefficient_count(degree: int) -> int:
    """Coefficients a channel, the constant one aside."""
    return (degree + 1) ** 2 - 1


def directional_basis(x: Any, y: Any, z: Any) -> tuple[Any, ...]:
    """Bands 1 to 3 at a unit direction, for arrays, tensors or lanes."""
    xx, yy, zz = x * x, y * y, z * z
    return (
        -_LINEAR * y,
        _LINEAR * z,
        -_LINEAR * x,
        _QUADRATIC[0] * x * y,
        -_QUADRATIC[0] * y * z,
        _QUADRATIC[1] * (3 * zz - 1),
        -_QUADRATIC[0] * x * z,
        _QUADRATIC[0] / 2 * (xx - yy),
        -_CUBIC[0] * y * (3 * xx - yy),
        _CUBIC[1] * x * y * z,
        -_CUBIC[2] * y * (5 * zz - 1),
        _CUBIC[3] * z * (5 * zz - 3),
        -_CUBIC[2] * x * (5 * zz - 1),
        _CUBIC[1] / 2 * z * (xx - yy),
        -_CUBIC[0] * x * (xx - 3 * yy),
    )
