"""The package's only process pool. It works through items on several cores, and holds few results at a time."""

import collections
import concurrent.futures
import itertools
import multiprocessing
import queue
import sys
import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, Future
from contextlib import closing
from typing import Generic, TypeVar

from fiberhil.core.cores import usable_cores
from fiberhil.core.interrupts import held
from fiberhil.core.worker import Worker

Item = TypeVar("Item")
Result = TypeVar("Result")
# A forked worker inherits the loaded models, and needs no `if __name__ == "__main__"` in the user's script.
# Only Linux forks safely.
CAN_FORK = sys.platform == "linux"
# This many items are under way for each worker. It bounds the memory that results take while the caller is slow.
_ITEMS_PER_WORKER = 2


def default_workers() -> int:
    """Return one worker for each core where workers can be forked, and otherwise 1."""
    return usable_cores() if CAN_FORK else 1


def in_order(
    function: Callable[[Item], Result], items: Iterable[Item], workers: int
) -> Generator[Result, None, None]:
    """Yield `function(item)` for each item, in the items' order. Closing the generator ends the workers at once.

    Parameters
    ----------
    function : function
        It is handed to each worker once. Where workers cannot be forked, it must be picklable.
    items : iterable
        It may be endless.
    workers : int
        The number of processes, each with one thread. With 1 or fewer, the work is done in this process.
    """
    if _works_alone(workers):
        yield from map(function, items)
        return
    waiting = iter(items)
    running = collections.deque[Future[Result]]()
    with closing(_Pool(function, workers, may_fork=True)) as pool:
        while True:
            for item in itertools.islice(waiting, _ITEMS_PER_WORKER * workers - len(running)):
                running.append(pool.submit(item))
            if not running:
                return
            yield running.popleft().result()


def as_finished(
    function: Callable[[Item], Result], items: Iterable[Item], workers: int, may_fork: bool = True
) -> Generator[Result, None, None]:
    """Do as `in_order` does, but yield each result as soon as it is ready.

    Work that uses a GPU or OpenMP must set `may_fork` to false, since neither survives a fork.
    """
    if _works_alone(workers):
        yield from map(function, items)
        return
    waiting = iter(items)
    running = set[Future[Result]]()
    with closing(_Pool(function, workers, may_fork)) as pool:
        while True:
            for item in itertools.islice(waiting, _ITEMS_PER_WORKER * workers - len(running)):
                running.add(pool.submit(item))
            if not running:
                return
            done, running = concurrent.futures.wait(running, return_when=FIRST_COMPLETED)
            for future in done:
                yield future.result()


def _works_alone(workers: int) -> bool:
    """Return whether to work in this process. A worker of another pool, such as torch's or Dask's, cannot start its own."""
    return workers <= 1 or multiprocessing.current_process().daemon


class _Pool(Generic[Item, Result]):
    """Workers, each with a thread of this process that hands it items and receives its results.

    The standard library's pool cannot end a running task, and copies a large result several times on its way.
    """

    def __init__(self, function: Callable[[Item], Result], count: int, may_fork: bool) -> None:
        method = "fork" if may_fork and CAN_FORK else "spawn"
        self._tasks = queue.SimpleQueue[tuple[Item, Future[Result]] | None]()
        self._workers: list[Worker] = []
        self._threads: list[threading.Thread] = []
        try:
            for _ in range(count):
                with held():
                    self._workers.append(Worker(function, method))
            for worker in self._workers:
                thread = threading.Thread(target=self._feed, args=(worker,), daemon=True)
                with held():
                    thread.start()
                    self._threads.append(thread)
        except BaseException:
            self.close()
            raise

    def submit(self, item: Item) -> Future[Result]:
        future = Future[Result]()
        self._tasks.put((item, future))
        return future

    def _feed(self, worker: Worker) -> None:
        for item, future in iter(self._tasks.get, None):
            try:
                future.set_result(worker.apply(item))
            except Exception as error:
                future.set_exception(error)

    def close(self) -> None:
        if sys.is_finalizing():  # the workers have been ended, and the threads no longer run
            return
        with held():
            for worker in self._workers:
                worker.kill()
                self._tasks.put(None)
            for thread in self._threads:
                # The garbage collector may close a generator, and so this pool, from one of these threads.
                if thread is not threading.current_thread():
                    thread.join()
            for worker in self._workers:
                worker.close()
