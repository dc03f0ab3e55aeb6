"""Spread independent tasks over processes that never outlive this one, or over a cluster."""

import functools
import itertools
import multiprocessing.connection
import signal
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any, TypeVar

from fiberhil.core.errors import FiberhilError
from fiberhil.core.interrupts import held
from fiberhil.core.parallel import exit_when_closed
from fiberhil.datasets import cluster

Result = TypeVar("Result")


def run_all(
    function: Callable[..., Result],
    tasks: Sequence[tuple[Any, ...]],
    folder: Path,
    workers: int = 1,
    scheduler: str | None = None,
) -> Generator[Result, None, None]:
    """Yield `function(folder, *task)` for each task, in any order. `folder` is a claimed work folder.

    Tasks run here, in so many processes, or on the cluster of a Dask `scheduler`, where one may run twice.
    """
    if scheduler:
        return cluster.run_all(function, tasks, folder, scheduler)
    if min(workers, len(tasks)) <= 1:
        return (function(folder, *task) for task in tasks)
    return _in_processes(functools.partial(function, folder), tasks, min(workers, len(tasks)))


def _in_processes(
    function: Callable[..., Result], tasks: Iterable[tuple[Any, ...]], workers: int
) -> Generator[Result, None, None]:
    waiting = iter(tasks)
    running: set[Future[Result]] = set()
    context = multiprocessing.get_context("spawn")
    watched, lifeline = context.Pipe(duplex=False)
    pool = ProcessPoolExecutor(workers, context, exit_when_closed, (watched,))
    try:
        while True:
            for task in itertools.islice(waiting, 2 * workers - len(running)):
                running.add(_submit(pool, function, task))
            if not running:
                pool.shutdown()
                return
            done, running = wait(running, return_when=FIRST_COMPLETED)
            yield from (future.result() for future in done)
    except BrokenProcessPool:
        raise FiberhilError("a worker process died, perhaps for lack of memory") from None
    finally:
        # A task can take hours. It is not waited for, as what it has written survives a kill.
        lifeline.close()
        pool.shutdown()
        watched.close()


@held()  # a worker that is left half started prints a traceback
def _submit(
    pool: ProcessPoolExecutor, function: Callable[..., Result], task: tuple[Any, ...]
) -> Future[Result]:
    """Ctrl-C is the parent's to handle. A worker spawned here inherits the block, so it starts undisturbed."""
    if not hasattr(signal, "pthread_sigmask"):
        return pool.submit(function, *task)
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        return pool.submit(function, *task)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
