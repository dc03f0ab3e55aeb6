"""Run tasks on a Dask cluster whose workers share a folder with this process. docs/cluster.md is the manual."""

import logging
import pickle
import queue
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError, Future
from pathlib import Path
from typing import Any, TypeVar

from fiberhil.core.errors import FiberhilError, InputError
from fiberhil.core.files import require_file
from fiberhil.core.source import source_digest
from fiberhil.datasets.partial import PLAN

Result = TypeVar("Result")

CONNECT_S, _WATCH_S = 10, 30
_log = logging.getLogger(__name__)


def run_all(
    function: Callable[..., Result], tasks: Sequence[tuple[Any, ...]], folder: Path, scheduler: str
) -> Generator[Result, None, None]:
    """Yield `function(folder, *task)` for each task. Dask gives a dead worker's tasks to the others."""
    with _connect(scheduler) as client:
        from distributed import KilledWorker

        shared = (str(folder.absolute()), (folder / PLAN).read_bytes(), source_digest())
        finished: queue.SimpleQueue[Future[Result]] = queue.SimpleQueue()
        try:
            if sum(threads := _threads(client)) > len(threads):
                _log.warning(
                    "Some workers have several threads, which gain little; start each with --nthreads 1"
                )
            executor = client.get_executor(pure=False)
            for task in tasks:
                # As bytes, so that the scheduler never loads torch, and a worker is checked before it does.
                executor.submit(_run, *shared, pickle.dumps((function, task))).add_done_callback(finished.put)
            for _ in tasks:
                yield _next(finished, client).result()
        except KilledWorker:
            raise FiberhilError("several workers died on one task, perhaps for lack of memory") from None
        except ImportError as error:
            raise FiberhilError(
                f"a worker lacks {error.name}; start them all from this environment"
            ) from None
        except (CancelledError, OSError):
            raise FiberhilError(f"lost the scheduler at {scheduler}") from None


def _connect(scheduler: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            '--scheduler needs Dask; in the project\'s folder, run: pip install ".[cluster]"'
        ) from None
    # Dask's client logs a traceback for each failure that it then raises.
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    if is_file := scheduler.lower().endswith(".json"):
        require_file(Path(scheduler))  # Dask would wait for it for ever
    try:
        place = {"scheduler_file" if is_file else "address": scheduler}
        return Client(**place, timeout=CONNECT_S, set_as_default=False)
    except OSError:
        raise FiberhilError(f"no Dask scheduler answers at {scheduler} within {CONNECT_S} s") from None
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"cannot use the scheduler {scheduler!r}: {error}; give tcp://HOST:PORT, or a scheduler file, NAME.json"
        ) from None


def _threads(client: Any) -> list[int]:
    if not (threads := list(client.nthreads().values())):
        _log.warning("The scheduler has no worker; waiting for one")
    return threads


def _next(finished: queue.SimpleQueue[Future[Result]], client: Any) -> Future[Result]:
    while True:
        try:
            return finished.get(timeout=_WATCH_S)
        except queue.Empty:
            _threads(client)


def _run(folder: str, plan: bytes, code: str, work: bytes) -> Any:
    if code != source_digest():
        raise FiberhilError("a worker has another version of fiberhil; start them all from this environment")
    try:
        if not ((path := Path(folder, PLAN)).is_file() and path.read_bytes() == plan):
            raise FiberhilError(
                f"a worker does not see {folder}; write to storage that all share, at one path"
            )
        function, task = pickle.loads(work)
        return function(Path(folder), *task)
    except OSError as error:  # to the client, that would look like a lost connection
        raise FiberhilError(f"on a worker: {error}") from None
