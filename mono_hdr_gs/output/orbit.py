"""A loop of new views that stays among the photos."""

import numpy as np
from numpy.typing import NDArray

from mono_hdr_gs.capture.cameras import Camera
from mono_hdr_gs.capture.survey import Survey, View
from mono_hdr_gs.output.camera_path import centred_camera, new_view

FRAMES = 60
_MAX_FRAME_PX = 1920


def orbit_views(survey: Survey, count: int = FRAMES) -> tuple[View, ...]:
    """An ellipse through the spread of the cameras, facing their subject or, lacking one, turning a full circle."""
    views, up = survey.training_photos, np.array(survey.up)
    positions = np.array([view.position for view in views]) - survey.centre
    gazes = np.array([view.rotation[2] for view in views])
    variances, directions = np.linalg.eigh(np.cov(positions.T))
    radii = directions[:, 1:] * np.sqrt(np.maximum(variances[1:], 0))
    subject, mean_gaze = _subject(positions, gazes, survey.unit), gazes.mean(0)
    if subject is None and np.linalg.norm(np.cross(mean_gaze, up)) > 0.7:
        subject = mean_gaze * 4 * survey.unit
    subject = None if views[0].camera.is_spherical else subject  # a 360° camera faces nothing
    level = np.linalg.svd(up[None])[2][1:]
    camera, frames = _upright_camera(views[0]), []
    for index, angle in enumerate(np.linspace(0, 2 * np.pi, count, endpoint=False)):
        turn = np.array([np.sin(angle), np.cos(angle)])
        position = radii @ turn
        forward = turn @ level if subject is None else subject - position
        right = np.cross(forward, up) + 1e-9 * np.linalg.norm(forward) * level[0]
        rotation = np.array([axis / np.linalg.norm(axis) for axis in (right, np.cross(forward, right), forward)])
        frames.append(new_view(f"orbit_{index:03d}", camera, rotation, position + survey.centre))
    return tuple(frames)


def _subject(positions: NDArray, gazes: NDArray, unit: float) -> NDArray[np.float64] | None:
    """The point nearest to all the optical axes, if most cameras really look at it."""
    across = np.eye(3) - gazes[:, :, None] * gazes[:, None, :]
    point = np.linalg.lstsq(across.sum(0), np.einsum("nij,nj->i", across, positions))[0]
    offsets = point - positions
    distances = np.linalg.norm(offsets, axis=1)
    return point if np.mean(((offsets * gazes).sum(1) > 0.85 * distances) & (distances > 0.3 * unit)) > 0.7 else None


def _upright_camera(view: View) -> Camera:
    if view.camera.is_wide:
        return centred_camera(1280, 720, 640)
    shrink = view.camera.excess_over(_MAX_FRAME_PX)
    width, height = (2 * round(side / shrink / 2) for side in (view.camera.width, view.camera.height))
    if view.orientation > 4 and not view.posed_upright:
        width, height = height, width
    return centred_camera(width, height, view.camera.pinhole.focal_px[0] / shrink)
