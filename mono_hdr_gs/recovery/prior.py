"""What to expect of each source before light transport has its say."""

from dataclasses import dataclass

import numpy as np

from mono_hdr_gs.recovery.emitters import Emitters
from mono_hdr_gs.recovery.sightings import Array

# Luminance above the clip level, in clip levels.
_LIT_SURFACE, _WINDOW, _LAMP = 1.0, 5.0, 15.0
_LAMP_AREA, _LAMP_EXPONENT, _SMALLEST_AREA = 0.03, -0.4, 5e-4  # smaller fittings are brighter
_SHARP_RIM, _SOFT_RIM, _SOFT_DROP = 0.3, 0.7, 3.0  # what fades gently into clipping is barely over it
_PANEL_SHARE = 0.9  # of a lamp in the ceiling
_NETWORK_RANGE, _NETWORK_WEIGHT = (0.1, 1000.0), 0.5

# Standard deviations of logarithms.
_OWN, _SHARED, _LOBE, _MEASURED = 1.0, 0.8, 1.3, 0.1
_WINDOW_DOUBT = 0.6  # a share of those; the network reads windows better than lamps
_MAX_LIKENESS, _SAME_SIZE, _SAME_HEIGHT, _SAME_RIM = 0.985, 1.0, 0.1, 0.8


@dataclass(frozen=True)
class Prior:
    """A normal distribution of the logs of each lobe's luminance above the reference clip level."""

    mean: Array  # [K, 2]
    covariance: Array  # [2K, 2K]
    likeness: Array  # [K, K] how alike two sources look, from 0 to 1


def expect(emitters: Emitters, network_excess: Array, enclosed: bool, up: Array) -> Prior:
    """The network stands alone on daylight. For a lamp in a room, its size and place count too."""
    count, rise = len(emitters), emitters.axes @ up
    areas = np.bincount(emitters.sources, emitters.areas[:, 1], count)
    window, lit = emitters.mounted & (np.abs(rise) < 0.5), rise > 0.5
    lamp = np.log(_LAMP) + _LAMP_EXPONENT * np.log(np.maximum(areas, _SMALLEST_AREA) / _LAMP_AREA)
    lamp -= _SOFT_DROP * np.clip((emitters.rims - _SHARP_RIM) / (_SOFT_RIM - _SHARP_RIM), 0, 1)
    logs = np.select([window, lit], [np.log(_WINDOW), np.log(_LIT_SURFACE)], lamp)
    logs = logs if enclosed else np.full(count, np.log(_LIT_SURFACE))
    suggested = np.log(np.clip(network_excess, *_NETWORK_RANGE))
    logs += np.nan_to_num(suggested - logs) * np.where(enclosed & ~window, _NETWORK_WEIGHT, 1)
    recorded = np.maximum(emitters.floors - 1, 0.01)
    logs = np.log(np.where(emitters.measured, recorded, np.exp(logs) + recorded))
    lobe_shares = np.where((emitters.mounted & ~window)[:, None], [_PANEL_SHARE, 1 - _PANEL_SHARE], 0.5)

    # Fittings of one size at one height are usually of one kind.
    heights = np.bincount(emitters.sources, emitters.points @ up) / np.bincount(emitters.sources)
    traits = np.column_stack(
        [
            np.log(areas) / _SAME_SIZE * ~window,
            heights / _SAME_HEIGHT * ~window,
            3 * emitters.axes,
            emitters.rims / _SAME_RIM,
        ]
    )
    likeness = _MAX_LIKENESS * np.exp(-np.square(traits[:, None] - traits).sum(-1) / 2) + (1 - _MAX_LIKENESS) * np.eye(
        count
    )
    doubt = np.where(window & np.isfinite(network_excess), _WINDOW_DOUBT, 1)
    free = np.outer(~emitters.measured, ~emitters.measured)
    whole = free * (_OWN**2 * likeness + _SHARED**2) * np.outer(doubt, doubt)
    lobes = np.where(free, _LOBE**2 * likeness * np.outer(doubt, doubt), _MEASURED**2 * np.eye(count))
    covariance = np.kron(whole, np.ones((2, 2))) + np.kron(lobes, np.eye(2))
    split = np.kron(np.diag(emitters.measured), [[1, -1], [-1, 1]])  # a measured source's lobes may still trade
    return Prior(logs[:, None] + np.log(lobe_shares), covariance + 0.5**2 * split, likeness)
