"""The sizes on which the networks work. Importing them does not import torch."""

import numpy as np

ROWS = 128  # of the hallucinator's lat-long input; its output has half as many
WORK_ROWS = 2 * ROWS  # of the grid on which inferred light is shaped
# How surely each code clipped. It starts below 255 because JPEG ripples and tints the edges of a white area.
CLIP_WEIGHT = np.clip((np.arange(256, dtype=np.float32) - 243) / 9, 0, 1)
