"""Quaternion algebra, for arrays, tensors or lanes."""

from typing import Any


def rotated_axes(w: Any, x: Any, y: Any, z: Any) -> tuple[tuple[Any, Any, Any], ...]:
    """Where a unit quaternion sends the x, y and z axes.

    >>> rotated_axes(0, 0, 0, 1)
    ((-1, 0, 0), (0, -1, 0), (0, 0, 1))
    """
    return (
        (1 - 2 * (y * y + z * z), 2 * (x * y + w * z), 2 * (x * z - w * y)),
        (2 * (x * y - w * z), 1 - 2 * (x * x + z * z), 2 * (y * z + w * x)),
        (2 * (x * z + w * y), 2 * (y * z - w * x), 1 - 2 * (x * x + y * y)),
    )
