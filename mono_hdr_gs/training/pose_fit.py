"""Small corrections to the photos' poses, learned from the gradient that the Gaussians already receive.

Moving a camera is moving the scene the other way, so a pose's gradient is the force and torque on all the means.
Sound poses only drift under it, so it starts only if the renders are measurably out of line with their photos.
"""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mono_hdr_gs.capture.pixels import Planes
from mono_hdr_gs.capture.survey import corrected_pose
from mono_hdr_gs.raster.interface import Pinhole

MISALIGNED_PX = 0.7  # sound poses measure 0.25 to 0.6
_BETAS = 0.6, 0.95  # short memories, as a photo comes round only once an epoch


class PoseFit:
    def __init__(self, state: Tensor, cameras: Sequence[Pinhole], photos: Sequence[int]) -> None:
        """`state` [4, photos, 6] holds each photo's turn and shift, their two moments, and this epoch's gradient.

        `cameras` are the training views' uncorrected ones, and `photos` says which photo each is part of.
        """
        self._state, self._photos = state, photos
        self._active = bool(state[2].any())
        self._corrections = state[0].cpu().numpy().copy()
        positions = np.zeros((state.shape[1], 3))
        positions[list(photos)] = [camera.position for camera in cameras]
        self._positions = state.new_tensor(positions)
        self._frame_motions = state.new_tensor(_frame_motions(positions))

    @property
    def is_active(self) -> bool:
        return self._active

    def activate(self) -> None:
        self._active = True
        self._state[2] += 1e-30  # which a checkpoint remembers

    def corrected(self, view: int, camera: Pinhole) -> Pinhole:
        return replace(
            camera, world_to_camera=corrected_pose(camera.world_to_camera, self._corrections[self._photos[view]])
        )

    def record(self, view: int, means: Tensor, gradient: Tensor) -> None:
        photo, force, moments = self._photos[view], gradient.sum(1), means @ gradient.T
        torque = (moments - moments.T)[(1, 2, 0), (2, 0, 1)] - torch.linalg.cross(self._positions[photo], force)
        self._state[3, photo] -= torch.cat([torque, force])

    def update(self, rate: float, epochs: int) -> None:
        """Once an epoch, so that a card is waited for only then."""
        values, momentum, variance, gradient = self._state
        momentum.lerp_(gradient, 1 - _BETAS[0])
        variance.lerp_(gradient.square().view(-1, 2, 3).mean(2).repeat_interleave(3, 1), max(1 - _BETAS[1], 1 / epochs))
        values.addcdiv_(momentum, variance.sqrt() + 1e-12, value=-rate)
        values.view(-1).sub_(self._frame_motions @ (self._frame_motions.T @ values.view(-1)))
        gradient.zero_()
        self._corrections = values.cpu().numpy().copy()


def misalignment_px(rendered: NDArray[np.float32], photo: Planes) -> float:
    """How far a rendered green plane [H, W], in codes, lies from the photo's: one robust step of Lucas and Kanade."""
    ours, theirs = (cv2.GaussianBlur(plane.astype(np.float32), (0, 0), 1) for plane in (rendered, photo[1]))
    usable, difference = cv2.dilate(photo[3], np.ones((5, 5), np.uint8)) == 0, theirs - ours
    terms = np.stack([*np.gradient((ours + theirs) / 2), ours, np.ones_like(ours)])[:, usable]  # the last two: exposure
    weighted = terms / (1 + (difference[usable] / 20) ** 2)
    return float(np.hypot(*np.linalg.lstsq(weighted @ terms.T.astype(float), weighted @ difference[usable])[0][:2]))


def _frame_motions(positions: np.ndarray) -> np.ndarray:
    """An orthonormal basis [6·photos, 7] of the corrections that only turn, shift or scale the whole frame."""
    still = np.zeros_like(positions)
    motions = [np.hstack([still + axis, np.cross(axis, positions)]) for axis in np.eye(3)]
    motions += [np.hstack([still, shift]) for shift in (positions, *(still + axis for axis in np.eye(3)))]
    return np.linalg.qr(np.reshape(motions, (7, -1)).T)[0]
