"""Fitting a picture into a frame of another shape."""

import cv2
import numpy as np
from numpy.typing import NDArray


def letterboxed(picture: NDArray, width: int, height: int, bars: int = 0) -> NDArray:
    """`picture` [H, W, 3], resized to fit and centred between bars of that value."""
    if picture.shape[:2] == (height, width):
        return picture
    scale = min(width / picture.shape[1], height / picture.shape[0])
    columns, rows = (max(1, round(side * scale)) for side in picture.shape[1::-1])
    inner = cv2.resize(picture, (columns, rows), interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)
    frame = np.full((height, width, 3), bars, picture.dtype)
    frame[(height - rows) // 2 :, (width - columns) // 2 :][:rows, :columns] = inner
    return frame
