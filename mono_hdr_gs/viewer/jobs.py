"""Work that is done off the server's threads."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

import torch

from mono_hdr_gs.raster.devices import memory_errors_explained
from panorama_hdr.errors import InputError

_log = logging.getLogger("mono_hdr_gs")


class Worker:
    """One thread that runs jobs in turn, and tells `complain` why one failed."""

    def __init__(self, complain: Callable[[str], None]) -> None:
        self._complain, self._lock, self._closed = complain, threading.Lock(), False
        self._pool = ThreadPoolExecutor(1, "viewer")
        self._replaceable: Future[None] | None = None

    def add(self, job: Callable[[], None]) -> None:
        with self._lock:
            if not self._closed:
                self._pool.submit(self._run, job)

    def replace(self, job: Callable[[], None]) -> None:
        """Adds a job in place of the last one added this way, if that has not started."""
        with self._lock:
            if self._replaceable:
                self._replaceable.cancel()
            if not self._closed:
                self._replaceable = self._pool.submit(self._run, job)

    def close(self) -> None:
        """Waits for the jobs that were added, so that no save is lost."""
        with self._lock:
            self._closed = True
            if self._replaceable:
                self._replaceable.cancel()
        self._pool.shutdown()

    def _run(self, job: Callable[[], None]) -> None:
        try:
            with torch.no_grad(), memory_errors_explained():
                job()
        except InputError as error:
            self._complain(str(error))
        except Exception as error:  # a future would keep it to itself
            _log.exception("the viewer failed")
            self._complain(f"The viewer failed: {error!r}")
