"""How long jobs report to their caller, and how the command line shows it."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    stage: str
    done: int
    total: int
    detail: str = ""


Reporter = Callable[[Progress], None]


def quiet(progress: Progress) -> None:
    """The reporter that shows nothing."""


@contextmanager
def console_reporter() -> Iterator[Reporter]:
    """Bars on a terminal; in a log, a line for every tenth of a stage. Both go to standard error."""
    if not sys.stderr.isatty():
        yield _line_reporter()
        return
    from rich import progress as bars
    from rich.console import Console

    columns = bars.BarColumn(), bars.MofNCompleteColumn(), bars.TimeRemainingColumn(elapsed_when_finished=True)
    labels = bars.TextColumn("{task.description}"), bars.TextColumn("{task.fields[detail]}")
    with bars.Progress(labels[0], *columns, labels[1], console=Console(stderr=True), refresh_per_second=4) as display:
        tasks: dict[str, bars.TaskID] = {}

        def report(progress: Progress) -> None:
            if progress.stage not in tasks:
                tasks[progress.stage] = display.add_task(progress.stage, total=progress.total, detail="")
            display.update(tasks[progress.stage], completed=progress.done, detail=progress.detail)

        yield report


def _line_reporter() -> Reporter:
    shown: dict[str, int] = {}
    start = last = time.monotonic()

    def report(progress: Progress) -> None:
        nonlocal last
        tenth, now = 10 * progress.done // progress.total, time.monotonic()
        if tenth != shown.get(progress.stage) and (now - last > 1 or tenth == 10):
            shown[progress.stage], last = tenth, now
            detail = f", {progress.detail}" if progress.detail else ""
            print(f"[{now - start:4.0f} s] {progress.stage} {progress.done}/{progress.total}{detail}", file=sys.stderr)

    return report
