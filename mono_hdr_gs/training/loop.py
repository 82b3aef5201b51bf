"""Running the steps, with checkpoints, until they are done or the user stops them."""

import logging
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from mono_hdr_gs.scene.watching import is_watched
from mono_hdr_gs.training.checkpoint import save_checkpoint
from mono_hdr_gs.training.trainer import Trainer

_log = logging.getLogger("mono_hdr_gs")

CHECKPOINT_INTERVAL_S = 10.0
_MAX_CHECKPOINT_SHARE = 0.02  # of the time, which spaces out the checkpoints of very large scenes
_WATCHED_INTERVAL_S, _MAX_WATCHED_SHARE = 1.0, 0.1  # while a viewer follows the run


def run_steps(trainer: Trainer, folder: Path, report: Callable[[int, int], None]) -> None:
    """Reports the step and the number of Gaussians. Ctrl-C or SIGTERM saves, then raises KeyboardInterrupt."""
    state, due = trainer.state, time.monotonic()
    watched_due = due
    with _deferred_interrupts() as interrupted:
        while state.step < trainer.recipe.steps:
            now = time.monotonic()
            if interrupted.is_set() or now >= due or (now >= watched_due and is_watched(folder)):
                stopping = interrupted.is_set()
                save_checkpoint(folder, state, finished=False)
                if stopping:
                    _log.warning(f"{folder}: saved at step {state.step}; train with --resume to carry on")
                    raise KeyboardInterrupt
                saving_s = time.monotonic() - now
                due = now + max(CHECKPOINT_INTERVAL_S, saving_s / _MAX_CHECKPOINT_SHARE)
                watched_due = now + max(_WATCHED_INTERVAL_S, saving_s / _MAX_WATCHED_SHARE)
            trainer.step()
            report(state.step, len(state.gaussians))
        save_checkpoint(folder, state, finished=True)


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
