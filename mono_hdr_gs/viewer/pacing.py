"""Small frames while the view changes, and a sharp one when it rests."""

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mono_hdr_gs.viewer.jobs import Worker

DRAFT_S, SHARP_S, REST_S = 0.04, 1.5, 0.15
MIN_PIXELS, MAX_PIXELS = 160 * 120, 2560 * 1440
_LEAST_SHARP_PIXELS = 640 * 480
_OVER_LEAST = 1.25
_MAX_STEP = 2.0  # so that one stalled frame costs little


@dataclass
class PixelBudget:
    """How many pixels can be drawn in `seconds`, going by the last frames.

    With millions of Gaussians even the smallest frame takes longer, and a little more time buys many more pixels.
    """

    seconds: float
    pixels: float
    least: float = MIN_PIXELS
    _least_s: float = 0.0  # what a frame of `least` pixels takes, once one has been needed

    def record(self, pixels: int, elapsed_s: float) -> None:
        self._least_s = elapsed_s if self.pixels <= self.least else min(self._least_s, elapsed_s)
        fitting = pixels * max(self.seconds, _OVER_LEAST * self._least_s) / max(elapsed_s, 1e-6)
        step = min(max(math.sqrt(fitting / self.pixels), 1 / _MAX_STEP), _MAX_STEP)
        self.pixels = min(max(self.pixels * step, self.least), MAX_PIXELS)


Picture = NDArray[np.uint8]
Draw = Callable[[float], Picture]  # given the most pixels that it may have


class Pacer:
    """Drafts and sharp frames have a thread each, so that moving again never waits for a sharp frame."""

    def __init__(self, send: Callable[[Picture, bool], None], complain: Callable[[str], None]) -> None:
        self._send, self._drafts, self._sharps = send, Worker(complain), Worker(complain)
        self._draft_budget = PixelBudget(DRAFT_S, 4 * MIN_PIXELS)
        self._sharp_budget = PixelBudget(SHARP_S, MAX_PIXELS, _LEAST_SHARP_PIXELS)
        self._lock, self._outdated = threading.Lock(), threading.Event()

    def show(self, draw: Draw) -> None:
        with self._lock:
            self._outdated.set()
            self._outdated = outdated = threading.Event()
            self._drafts.replace(lambda: self._draft(draw, outdated))

    def refresh(self, draw: Draw) -> None:
        """For the same view of a newer scene, which a draft would only make flicker."""
        with self._lock:
            outdated = self._outdated
            self._drafts.add(lambda: self._sharps.replace(lambda: self._sharpen(draw, outdated)))

    def close(self) -> None:
        self._outdated.set()
        self._drafts.close()
        self._sharps.close()

    def _draft(self, draw: Draw, outdated: threading.Event) -> None:
        start = time.perf_counter()
        picture = draw(self._draft_budget.pixels)
        self._send(picture, False)
        self._draft_budget.record(picture.size // 3, time.perf_counter() - start)
        self._sharps.replace(lambda: self._sharpen(draw, outdated))

    def _sharpen(self, draw: Draw, outdated: threading.Event) -> None:
        if outdated.wait(REST_S):
            return
        start = time.perf_counter()
        picture = draw(self._sharp_budget.pixels)
        self._sharp_budget.record(picture.size // 3, time.perf_counter() - start)
        with self._lock:
            if not outdated.is_set():
                self._send(picture, True)
