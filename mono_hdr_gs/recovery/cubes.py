"""Gathering points into the cubes of a grid."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

_BITS = 16  # for each axis, and for the kind


@dataclass(frozen=True)
class Cubes:
    keys: NDArray[np.int64]  # [cubes], rising
    members: NDArray[np.int64]  # [points] the cube of each

    @classmethod
    def around(cls, points: NDArray[np.float64], side: float, kinds: NDArray[np.int64] | int = 0) -> "Cubes":
        """Points [N, 3] of different `kinds` never share a cube."""
        x, y, z = np.clip(np.floor(points / side) + 2 ** (_BITS - 1), 1, 2**_BITS - 2).astype(np.int64).T
        return cls(*np.unique((((kinds << _BITS) + x << _BITS) + y << _BITS) + z, return_inverse=True))

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def kinds(self) -> NDArray[np.int64]:
        return self.keys >> 3 * _BITS

    def total(self, values: NDArray) -> NDArray[np.float64]:
        """Sums [points] or [points, columns] over each cube."""
        if values.ndim == 1:
            return np.bincount(self.members, values, len(self)).astype(np.float64)
        return np.stack([self.total(column) for column in values.T], 1)

    def mean(self, values: NDArray, weights: NDArray | None = None) -> NDArray[np.float64]:
        weights = np.ones(len(values)) if weights is None else weights
        return (self.total((values.T * weights).T).T / np.maximum(self.total(weights), 1e-30)).T

    def clusters(self, linking: NDArray[np.bool_]) -> NDArray[np.int64]:
        """For each cube, the least cube that a chain of touching cubes reaches. Only `linking` cubes pass it on.

        >>> Cubes.around(np.array([[0, 0, 0], [1, 1, 0], [2, 0, 1], [4, 0, 0]]), 1).clusters(np.ones(4, bool)).tolist()
        [0, 0, 0, 3]
        """
        steps = np.array([((x << _BITS) + y << _BITS) + z for x, y, z in product((-1, 0, 1), repeat=3)])
        wanted, labels = self.keys[:, None] + steps, np.arange(len(self))
        found = np.searchsorted(self.keys, wanted).clip(max=len(self) - 1)
        touching = (self.keys[found] == wanted) & linking[found]
        while True:
            least = np.where(touching, labels[found], len(self)).min(1)
            least = np.where(least < len(self), least, labels)
            if (least[least] == labels).all():
                return labels
            labels = least[least]
