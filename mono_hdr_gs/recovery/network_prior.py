"""What the panorama network makes of each source, on probes drawn where photos were taken."""

import numpy as np

from mono_hdr_gs.lighting.probes import draw_probe, panorama_axes
from mono_hdr_gs.recovery.emitters import Emitters
from mono_hdr_gs.recovery.sightings import Array
from mono_hdr_gs.scene.run import Run
from panorama_hdr.network.grid import WORK_ROWS
from panorama_hdr.network.inference import infer_light
from panorama_hdr.network.model import load_network
from panorama_hdr.photometry.luminance import REC709

_PROBES = 3
_CLIPPING_FROM, _CLIPPED_AT = 0.9, 0.97
_WHOLE_SPHERE = 0.95


def network_excess(run: Run, emitters: Emitters, unit: float) -> Array:
    """Each source's luminance [K] above the reference clip level; NaN if no probe shows it clipped.

    `unit` is the length, in scene units, that the emitters' positions are in.
    """
    network, views, axes = load_network(), run.survey.training_views, panorama_axes(run)
    sums = np.zeros((2, len(emitters)))
    for view in (views[(2 * index + 1) * len(views) // (2 * _PROBES)] for index in range(_PROBES)):
        probe = draw_probe(run, view.position, axes, 2 * WORK_ROWS, exact=False)
        seen = None if probe.coverage.mean() > _WHOLE_SPHERE else probe.coverage
        linear = np.minimum(probe.radiance, 1) * (1 if seen is None else seen[..., None])
        clipped = np.clip((linear - _CLIPPING_FROM) / (_CLIPPED_AT - _CLIPPING_FROM), 0, 1)
        excess = infer_light(network, linear, clipped, seen, run.clip_cd_m2).excess @ REC709

        x, y, z = axes @ (unit * emitters.points - run.survey.to_scene(view.position)).T
        rows = (np.arctan2(np.hypot(x, z), y) / np.pi * WORK_ROWS).astype(int).clip(max=WORK_ROWS - 1)
        columns = ((np.arctan2(x, -z) / np.pi + 1) * WORK_ROWS).astype(int) % (2 * WORK_ROWS)
        weights = clipped[rows, columns, 1] * emitters.areas[:, 1] / (x * x + y * y + z * z)
        sums += [
            np.bincount(emitters.sources, part, len(emitters)) for part in (weights * excess[rows, columns], weights)
        ]
    return sums[0] / np.where(sums[1] > 0, sums[1], np.nan)
