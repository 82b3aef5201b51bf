"""The intervals that a scene's panorama carries, so that the file alone can say how far to trust its lux."""

import numpy as np
from numpy.typing import NDArray

from mono_hdr_gs.lighting.batch import rough_budgets
from mono_hdr_gs.lighting.illuminance import scene_readings
from mono_hdr_gs.scene.run import Run
from panorama_hdr.facings import FACINGS, INFERRED, ratio_attributes
from panorama_hdr.files.stored import Attributes


def interval_attributes(run: Run, position: NDArray[np.float64], axes: NDArray[np.float64]) -> Attributes:
    """Header attributes for the panorama that `draw_probe` draws with the same `position` and `axes`."""
    attributes: Attributes = {INFERRED: "yes"} if run.sources else {}
    if run.calibration == "relative":
        return attributes
    normals = np.array(list(FACINGS.values())) @ axes
    readings = scene_readings(run, rough_budgets(run, position, normals), np.tile(position, (len(normals), 1)), normals)
    pairs = zip(FACINGS, readings, strict=True)
    return attributes | ratio_attributes(
        {
            name: (each.lux_low / each.lux, each.lux_high / each.lux)
            for name, each in pairs
            if each.lux and each.lux_high
        }
    )
