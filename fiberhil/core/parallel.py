"""Work through a list on several cores, giving the results in order."""

import collections
import gc
import itertools
import multiprocessing.connection
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any, TypeVar

from fiberhil.core.errors import FiberhilError

Item = TypeVar("Item")
Result = TypeVar("Result")
# A forked worker has the models already, and needs no guard in the user's script. Only Linux forks safely.
CAN_FORK = sys.platform == "linux"
_AHEAD = 3  # items for each worker, which bounds the memory that waits for a slow reader
_work: list[Callable[[Any], Any]] = []  # in a worker


def in_order(
    function: Callable[[Item], Result], items: Iterable[Item], workers: int
) -> Generator[Result, None, None]:
    if workers <= 1:
        yield from map(function, items)
        return
    waiting, running = iter(items), collections.deque[Future[Result]]()
    pool = ProcessPoolExecutor(
        workers, multiprocessing.get_context("fork" if CAN_FORK else "spawn"), _start, (function,)
    )
    gc.freeze()  # a collection writes to every object, and each worker would then need its own copy of them
    try:
        while True:
            # Python warns of a fork beside any thread. Ours is a progress bar, whose locks no worker takes.
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                running += (
                    pool.submit(_run, item)
                    for item in itertools.islice(waiting, _AHEAD * workers - len(running))
                )
            if not running:
                return
            yield running.popleft().result()
    except BrokenProcessPool:
        raise FiberhilError("a worker process died, perhaps for lack of memory") from None
    finally:
        pool.shutdown(cancel_futures=True)
        gc.unfreeze()


def exit_when_closed(watched: Any) -> None:
    """Leave Ctrl-C to the parent, and end this worker once the parent closes its end of a pipe, or dies."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def wait() -> None:
        multiprocessing.connection.wait([watched])
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()


def _start(function: Callable[[Any], Any]) -> None:
    if parent := multiprocessing.parent_process():
        exit_when_closed(parent.sentinel)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if torch := sys.modules.get("torch"):  # its threads do not survive a fork, and would fight over the cores
        torch.set_num_threads(1)
    _work.append(function)


def _run(item: Any) -> Any:
    return _work[0](item)
