"""Running the steps, with checkpoints, until they are done or the user stops them."""

import logging
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from mono_hdr_gs.training.checkpoint import save_checkpoint
from mono_hdr_gs.training.trainer import Trainer

_log = logging.getLogger("mono_hdr_gs")

CHECKPOINT_INTERVAL_S = 10.0
_MAX_CHECKPOINT_SHARE = 0.02  # of the time, which spaces out the checkpoints of very large scenes


def run_steps(trainer: Trainer, folder: Path, report: Callable[[int, int], None]) -> None:
    """Reports the step and the number of Gaussians. Ctrl-C or SIGTERM saves, then raises KeyboardInterrupt."""
    state, due = trainer.state, time.monotonic()
    with _deferred_interrupts() as interrupted:
        while state.step < trainer.recipe.steps:
            if interrupted.is_set() or time.monotonic() >= due:
                stopping, start = interrupted.is_set(), time.monotonic()
                save_checkpoint(folder, state, finished=False)
                if stopping:
                    _log.warning(f"{folder}: saved at step {state.step}; train with --resume to carry on")
                    raise KeyboardInterrupt
                due = start + max(CHECKPOINT_INTERVAL_S, (time.monotonic() - start) / _MAX_CHECKPOINT_SHARE)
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
