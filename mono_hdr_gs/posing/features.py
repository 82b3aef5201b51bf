"""SIFT features, and matches between the photos most likely to overlap."""

from dataclasses import dataclass
from itertools import combinations

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_MAX_SIDE_PX, _MAX_FEATURES = 1600, 4000
_GLANCE = 256  # the largest features, which are enough to tell whether two photos overlap
_NEIGHBOURS, _NEXT_IN_ORDER = 12, 3
_RATIO = 0.8
_BLOCK = 256  # rows of the similarity matrix, so that it stays in the cache


@dataclass(frozen=True)
class Features:
    """Largest first. Descriptors are RootSIFT, stored in a byte for each number."""

    keypoints: NDArray[np.float32]  # [N, 2] in the photo's pixels, centres at half-integers
    descriptors: Tensor  # [N, 128]

    def vectors(self, count: int | None = None) -> Tensor:
        return torch.nn.functional.normalize(self.descriptors[:count].float(), dim=1)


def detect(codes: NDArray[np.uint8], ignored: NDArray[np.uint8], is_panorama: bool) -> Features:
    height, width = ignored.shape
    shrink = max(1.0, max(height, width) / (_MAX_SIDE_PX * (2 if is_panorama else 1)))
    size = max(1, round(width / shrink)), max(1, round(height / shrink))
    grey, mask = (
        cv2.resize(a, size, interpolation=cv2.INTER_AREA) for a in (cv2.cvtColor(codes, cv2.COLOR_RGB2GRAY), ignored)
    )
    sift = cv2.SIFT.create(_MAX_FEATURES * (2 if is_panorama else 1), 3, 0.01, enable_precise_upscale=True)
    keypoints, descriptors = sift.detectAndCompute(grey, (mask == 0).view(np.uint8))
    if not keypoints:
        return Features(np.zeros((0, 2), np.float32), torch.zeros(0, 128, dtype=torch.uint8))
    order = np.argsort([-keypoint.size for keypoint in keypoints], stable=True)
    places = (np.array(cv2.KeyPoint.convert(keypoints))[order] + 0.5) * np.divide((width, height), size)
    roots = np.sqrt(descriptors[order] / np.maximum(descriptors[order].sum(1, keepdims=True), 1))
    return Features(places.astype(np.float32), torch.from_numpy(np.minimum(512 * roots + 0.5, 255).astype(np.uint8)))


def match(first: Tensor, second: Tensor) -> NDArray[np.uint32]:
    """Index pairs [M, 2] of unit vectors that are each other's nearest, and clearly so by Lowe's ratio test."""
    if min(len(first), len(second)) < 2:
        return np.zeros((0, 2), np.uint32)
    nearest, best, runner_up = np.empty(len(first), np.intp), np.empty(len(first), "f4"), np.empty(len(first), "f4")
    best_for_second = np.zeros(len(second), np.float32)
    for start in range(0, len(first), _BLOCK):
        block = slice(start, start + _BLOCK)
        similarity = (first[block] @ second.T).numpy()
        np.maximum(best_for_second, similarity.max(0), out=best_for_second)
        nearest[block] = similarity.argmax(1)
        winners = np.arange(len(similarity)), nearest[block]
        best[block], similarity[winners] = similarity[winners], -1
        runner_up[block] = similarity.max(1)
    kept = (best >= best_for_second[nearest]) & (1 - best < _RATIO**2 * (1 - runner_up))
    return np.column_stack([np.flatnonzero(kept), nearest[kept]]).astype(np.uint32)


def likely_partners(features: Features, others: list[Features]) -> list[int]:
    """The indices of the `others` whose largest features best match these."""
    glance = features.vectors(_GLANCE)
    overlaps = [len(match(glance, other.vectors(_GLANCE))) for other in others]
    return np.argsort(overlaps, stable=True)[::-1][:_NEIGHBOURS].tolist()


def likely_pairs(photos: list[Features]) -> list[tuple[int, int]]:
    """Each photo with the next few by name, and with those that look most like it."""
    pairs = {(a, b) for a in range(len(photos)) for b in range(a + 1, min(a + 1 + _NEXT_IN_ORDER, len(photos)))}
    glances, overlaps = [photo.vectors(_GLANCE) for photo in photos], np.zeros((len(photos),) * 2, np.int32)
    for a, b in combinations(range(len(photos)), 2):
        overlaps[a, b] = overlaps[b, a] = len(match(glances[a], glances[b]))
    for a, row in enumerate(overlaps):
        pairs |= {(min(a, b), max(a, b)) for b in np.argsort(-row, stable=True)[:_NEIGHBOURS].tolist() if b != a}
    return sorted(pairs)
