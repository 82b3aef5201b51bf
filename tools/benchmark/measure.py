"""Wall time and peak memory, each job in its own process. This one stays small, as children inherit its peak."""

import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

_BYTES_PER_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_bytes: int
    result: Any = None
    peak_gpu_bytes: int = 0

    @property
    def cells(self) -> list[str]:
        gpu = f" + {self.peak_gpu_bytes / 1e9:.2f} GB on the GPU" if self.peak_gpu_bytes else ""
        return [f"{self.seconds:.{1 if self.seconds > 3 else 2}f} s", f"{self.peak_bytes / 1e9:.2f} GB{gpu}"]


def run_command(*words: object) -> Cost:
    program = [sys.executable, "-c", "from mono_hdr_gs.cli import main; main()", *map(str, words)]
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        process = subprocess.Popen(program, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        if status:
            log.seek(0)
            sys.exit(f"mono-hdr-gs {words[0]} failed:\n{log.read()}")
    return Cost(seconds, usage.ru_maxrss * _BYTES_PER_RSS_UNIT)


def in_fresh_process(job: str, *arguments: object) -> Cost:
    """Calls `module.function` from this package. If that returns a function, only calling it in turn is timed."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measure, job, arguments).result()


def _measure(job: str, arguments: tuple[object, ...]) -> Cost:
    import torch

    result = resolve_name(f"tools.benchmark.{job}")(*arguments)
    start = time.perf_counter()
    if callable(result):
        result = result()
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    gpu = torch.cuda.max_memory_allocated() if torch.cuda.is_initialized() else 0
    return Cost(seconds, peak * _BYTES_PER_RSS_UNIT, result, gpu)
