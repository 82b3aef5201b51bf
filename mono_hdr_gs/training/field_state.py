"""A radiance field in training: where its grid lies, how it starts, and how it grows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import interpolate, max_pool3d

from mono_hdr_gs.capture.survey import Survey, Vector3
from mono_hdr_gs.raster.field.interface import COMPONENTS, GROUPS, MIN_OPTICAL_DEPTH, OUTPUTS, Field, expanded
from mono_hdr_gs.raster.field.lookups import field_outputs
from mono_hdr_gs.raster.interface import Pinhole
from mono_hdr_gs.scene import storage
from mono_hdr_gs.scene.paper_converters import PaperConverters
from mono_hdr_gs.training.checkpoint import restore
from mono_hdr_gs.training.free_space import GRID, floating, stereo_views
from mono_hdr_gs.training.recipe import Recipe
from mono_hdr_gs.training.state import TrainingState

LEARNED = ("planes", "lines", "mixing")

_MAX_OCCUPANCY_CELLS = 96
_BOX_QUANTILES, _BOX_MARGIN, _BOX_REACH = (0.01, 0.99), 1.08, 10.0
_YAWS = 45
_OCCUPIED = 8  # empty space settles just below the least optical depth that is drawn
_POINTS_AT_ONCE = 2**17


@dataclass
class FieldState:
    step: int
    field: Field
    moments: dict[str, Tensor]  # [2, ...] for each of `LEARNED`
    networks: Tensor  # as in `TrainingState`
    nearness: Tensor
    possible: Tensor  # [G, G, G] 0 where stereo saw through the air, or no photo looked

    @classmethod
    def start(cls, seeds: TrainingState, cameras: Sequence[Pinhole], up: Vector3, recipe: Recipe) -> "FieldState":
        """A faint fog, on a grid around the surfaces that `seeds` lie on."""
        assert seeds.networks is not None
        random, cells = torch.Generator().manual_seed(recipe.seed), grid_cells(recipe, 0)
        shapes = (cells, cells), (cells,), (OUTPUTS,)
        planes, lines, mixing = (0.1 * torch.randn(GROUPS, *shape, COMPONENTS, generator=random) for shape in shapes)
        to_box = _box(seeds.gaussians.means.T.cpu().numpy(), np.array([camera.position for camera in cameras]), up)
        side = min(recipe.field_cells // 2, _MAX_OCCUPANCY_CELLS)
        field = Field(planes, lines, mixing, torch.tensor(to_box).float(), torch.ones(side, side, side))
        field = field.map(lambda tensor: tensor.to(seeds.gaussians.device))
        points = torch.linalg.solve(field.to_box[:, :3], expanded(_cell_centres(field)) - field.to_box[:, 3:])
        air = torch.cat([floating(part, cameras, seeds.nearness) for part in points.split(_POINTS_AT_ONCE, 1)])
        possible = ~air & torch.from_numpy(_framed(points.T.cpu().numpy(), cameras)).to(air.device)
        field = replace(field, occupancy=_widened(possible.view_as(field.occupancy)))
        return cls(0, field, _no_moments(field), seeds.networks, seeds.nearness, field.occupancy.clone())

    @classmethod
    def load(cls, folder: Path, survey: Survey, networks: Tensor) -> "FieldState":
        step, tensors = storage.read_tensors(folder, networks.device, extras=True)
        field = storage.field_from(folder, tensors)
        nearness = networks.new_empty(len(stereo_views(len(survey.training_views))), GRID, GRID)
        state = cls(step, field, _no_moments(field), networks, nearness, torch.empty_like(field.occupancy))
        restore(folder, tensors, state._optimiser_tensors())
        return state

    def save(self, folder: Path, converters: PaperConverters, views: int, finished: bool) -> None:
        extras = {} if finished else self._optimiser_tensors()
        storage.write_tensors(folder, self.step, self.field, converters, torch.zeros(views, 3), extras)

    def resize(self, cells: int) -> None:
        def resized(name: str, tensor: Tensor) -> Tensor:
            if name == "mixing":
                return tensor
            sides = (cells, cells) if name == "planes" else (cells,)
            mode = "bilinear" if name == "planes" else "linear"
            return interpolate(tensor.movedim(-1, 1), sides, mode=mode, align_corners=True).movedim(1, -1).contiguous()

        self.field = replace(self.field, **{name: resized(name, getattr(self.field, name)) for name in LEARNED})
        self.moments = {name: torch.stack([resized(name, m) for m in pair]) for name, pair in self.moments.items()}

    @torch.no_grad()
    def refresh_occupancy(self, random: np.random.Generator) -> None:
        """Keeps the cells with density at a random point in them or in a neighbour."""
        field, side = self.field, len(self.possible)
        places = _cell_centres(field)[:, self.possible.flatten() > 0]
        places += places.new_tensor(random.uniform(-1 / side, 1 / side, places.shape))
        logs = torch.cat([field_outputs(field, part)[0] for part in places.split(_POINTS_AT_ONCE, 1)])
        dense = torch.zeros_like(self.possible, dtype=torch.bool)
        dense[self.possible > 0] = logs.exp() * field.steps[1].median() > _OCCUPIED * MIN_OPTICAL_DEPTH
        self.field = replace(field, occupancy=_widened(dense) * self.possible)

    def _optimiser_tensors(self) -> dict[str, Tensor]:
        rest = {"networks": self.networks, "nearness": self.nearness, "possible": self.possible}
        return {f"training.{name}": tensor for name, tensor in (self.moments | rest).items()}


def grid_cells(recipe: Recipe, level: int) -> int:
    """The grid is coarse while the photos are."""
    return max(8, round(recipe.field_cells / recipe.shrink_factors[level]))


def _no_moments(field: Field) -> dict[str, Tensor]:
    return {name: torch.stack([torch.zeros_like(getattr(field, name))] * 2) for name in LEARNED}


def _cell_centres(field: Field) -> Tensor:
    side = len(field.occupancy)
    centres = (torch.arange(side, device=field.device) + 0.5) * (2 / side) - 1
    return torch.cartesian_prod(centres, centres, centres).T.contiguous()


def _framed(points: NDArray, cameras: Sequence[Pinhole]) -> NDArray[np.bool_]:
    """Whether each point [N, 3] is in some photo. Elsewhere nothing would clear the fog, which is slow to draw."""
    framed = np.zeros(len(points), bool)
    for index in stereo_views(len(cameras)):
        framed[~framed] = cameras[index].project(points[~framed])[1]
    return framed


def _widened(cells: Tensor) -> Tensor:
    return max_pool3d(cells.float()[None], 3, 1, 1)[0]


def _box(points: NDArray, cameras: NDArray, up: Vector3) -> NDArray[np.float64]:
    """The level box of least volume round the points and cameras. Walls along its axes take few components."""
    near = np.vstack([points[np.linalg.norm(points, axis=1) < _BOX_REACH], cameras])
    upright, boxes = np.linalg.svd(np.array([up]))[2], []
    for yaw in np.linspace(0, np.pi / 2, _YAWS, endpoint=False):
        axes = upright @ cv2.Rodrigues(yaw * upright[0])[0]
        corners = np.vstack([np.quantile(near @ axes.T, _BOX_QUANTILES, axis=0), cameras @ axes.T])
        half_sides = _BOX_MARGIN * np.ptp(corners, axis=0) / 2
        half_sides = np.maximum(half_sides, half_sides.max() / 8)
        boxes.append(np.column_stack([axes, -(corners.min(0) + corners.max(0)) / 2]) / half_sides[:, None])
    return max(boxes, key=lambda box: abs(np.linalg.det(box[:, :3])))
