"""Running the steps, with checkpoints, until they are done or the user stops them."""

import logging
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from mono_hdr_gs.scene.watching import is_watched
from mono_hdr_gs.training.recipe import Recipe
from panorama_hdr.progress import Progress, Reporter

_log = logging.getLogger("mono_hdr_gs")

CHECKPOINT_INTERVAL_S = 10.0
_MAX_CHECKPOINT_SHARE = 0.02  # of the time, which spaces out the checkpoints of very large scenes
_WATCHED_INTERVAL_S, _MAX_WATCHED_SHARE = 1.0, 0.1  # while a viewer follows the run


class Learner(Protocol):
    recipe: Recipe

    @property
    def steps_done(self) -> int: ...

    @property
    def detail(self) -> str: ...

    def step(self) -> None: ...

    def save(self, folder: Path, finished: bool) -> None: ...


def run_steps(trainer: Learner, folder: Path, report: Reporter) -> None:
    """Ctrl-C or SIGTERM saves, then raises KeyboardInterrupt."""
    due = watched_due = time.monotonic()
    with _deferred_interrupts() as interrupted:
        while trainer.steps_done < trainer.recipe.steps:
            now = time.monotonic()
            if interrupted.is_set() or now >= due or (now >= watched_due and is_watched(folder)):
                stopping = interrupted.is_set()
                trainer.save(folder, finished=False)
                if stopping:
                    _log.warning(f"{folder}: saved at step {trainer.steps_done}; train with --resume to carry on")
                    raise KeyboardInterrupt
                saving_s = time.monotonic() - now
                due = now + max(CHECKPOINT_INTERVAL_S, saving_s / _MAX_CHECKPOINT_SHARE)
                watched_due = now + max(_WATCHED_INTERVAL_S, saving_s / _MAX_WATCHED_SHARE)
            trainer.step()
            report(Progress("Training", trainer.steps_done, trainer.recipe.steps, trainer.detail))
        trainer.save(folder, finished=True)


@contextmanager
def _deferred_interrupts() -> Iterator[threading.Event]:
    """Turns the signals into a flag, so that they never land in the middle of a step."""
    interrupted = threading.Event()
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, lambda *_: interrupted.set()) for number in numbers}
    try:
        yield interrupted
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler or signal.SIG_DFL)
