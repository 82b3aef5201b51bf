"""A box of matte walls lit by one ceiling panel, with its interreflection solved by radiosity."""

from itertools import product

import cv2
import numpy as np

HALF_M = np.array([2.0, 1.3, 2.0])
PANEL_HALF_M = 0.3
CELLS = 14  # along each side of a face
FACES = list(product(range(3), (-1, 1)))  # the axis and the side


def _face_points(axis, side, steps):
    grid = (np.indices((steps, steps)).reshape(2, -1).T + 0.5) / steps * 2 - 1
    return np.insert(grid, axis, side, axis=1) * HALF_M


def _form_factors(points, normals, sources, source_normals, areas):
    offsets = sources - points[:, None]
    squares = np.square(offsets).sum(-1) + 1e-9
    cosines = (offsets * normals[:, None]).sum(-1).clip(0) * (-offsets * source_normals).sum(-1).clip(0) / squares
    return cosines * areas / (np.pi * squares + areas)


class BoxRoom:
    wander = 0.5

    def __init__(self, wall_albedo, mean_cd_m2=20.0):
        self._paints = np.array([wall_albedo] * 2 + [0.3, 0.8] + [wall_albedo] * 2)
        points = np.concatenate([_face_points(*face, CELLS) for face in FACES])
        normals = np.repeat([-side * np.eye(3)[axis] for axis, side in FACES], CELLS**2, 0)
        areas = np.repeat([4 * HALF_M.prod() / HALF_M[axis] / CELLS**2 for axis, _ in FACES], CELLS**2)
        between = _form_factors(points, normals, points, normals, areas)
        between /= between.sum(1, keepdims=True)  # the room is closed
        panel = _face_points(1, 1, 6) * [PANEL_HALF_M / HALF_M[0], 1, PANEL_HALF_M / HALF_M[2]]
        direct = _form_factors(points, normals, panel, [0, -1, 0], (PANEL_HALF_M / 3) ** 2).sum(1, keepdims=True)
        albedo, light = self._albedo(points, np.repeat(np.arange(6), CELLS**2)), direct
        for _ in range(40):
            light = direct + between @ (albedo * light)
        self.panel_cd_m2 = mean_cd_m2 / (albedo * light).mean()
        self._light = (self.panel_cd_m2 * light).reshape(6, CELLS, CELLS, 3).astype(np.float32)
        self.points = points[::3]

    def _albedo(self, points, faces):
        """Plain paint, with coloured spots for stereo to hold on to."""
        spots = np.sin(7 * points + 1).prod(1, keepdims=True) > 0.15
        hues = 0.35 + 0.3 * np.sin(points @ np.random.default_rng(0).normal(size=(3, 3)) * 3)
        return np.where(spots, hues, self._paints[faces, None])

    def cd_m2(self, position, rays):
        reach = (np.copysign(HALF_M, rays) - position) / np.where(rays, rays, 1e-12)
        axes, points = np.abs(reach).argmin(1), position + rays * np.abs(reach).min(1, keepdims=True)
        faces, light = 2 * axes + (rays[np.arange(len(rays)), axes] > 0), np.zeros(points.shape)
        for face, (axis, _) in enumerate(FACES):
            fine = cv2.resize(self._light[face], (256, 256))
            cells = (np.delete(points[faces == face] / HALF_M, axis, 1) * 128 + 128).astype(int).clip(0, 255)
            light[faces == face] = fine[tuple(cells.T)]
        on_panel = (faces == 3) & (np.abs(points[:, ::2]).max(1) < PANEL_HALF_M)
        return np.where(on_panel[:, None], self.panel_cd_m2, self._albedo(points, faces) * light)
