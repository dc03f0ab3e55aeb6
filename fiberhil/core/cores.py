"""Count the cores that this process may use, and limit the threads of its numerical libraries."""

import functools
import math
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

# The work on one trace, or on one batch of a small network, is too short to share among more threads than this.
# They would spend their time waiting for each other. Further cores are used through processes instead.
FEW_THREADS = 2

_CONTAINER_QUOTA = Path("/sys/fs/cgroup/cpu.max")
_is_worker = False


def usable_cores() -> int:
    """Count the cores that this process may use, which a job scheduler or a container can restrict."""
    if _is_worker:
        return 1
    cores = os.cpu_count() or 1
    if hasattr(os, "sched_getaffinity"):
        cores = len(os.sched_getaffinity(0))
    try:
        quota_us, period_us = _CONTAINER_QUOTA.read_text().split()
        return min(cores, math.ceil(int(quota_us) / int(period_us)))
    except (OSError, ValueError):  # there is no such file, or the quota is "max"
        return cores


@contextmanager
def as_worker() -> Iterator[None]:
    """Mark this process as a worker for the rest of its life. It keeps to one core, because other workers use the rest."""
    global _is_worker
    _is_worker = True
    with threads_at_most(1):
        yield


@contextmanager
def threads_at_most(count: int) -> Iterator[None]:
    """Within the block, limit torch, BLAS and OpenMP to `count` threads. A library that has fewer keeps its number.

    This affects only the libraries that are already loaded.
    """
    count = min(count, usable_cores())
    with ExitStack() as restoring:
        torch = sys.modules.get("torch")
        if torch and torch.get_num_threads() > count:
            restoring.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(count)
        for library in _threaded_libraries(len(sys.modules)):
            if (library.num_threads or 1) > count:
                restoring.callback(library.set_num_threads, library.num_threads)
                library.set_num_threads(count)
        yield


@functools.lru_cache(maxsize=1)
def _threaded_libraries(imported_modules: int) -> list[Any]:
    """Find the loaded libraries that run threads.

    The search takes as long as diagnosing a trace, so it is cached. The argument is only the cache's key: it makes the
    search run again after an import.
    """
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().lib_controllers
