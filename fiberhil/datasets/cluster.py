"""Run tasks on a Dask cluster whose workers share a folder with this process. docs/how-to/cluster.md is the manual."""

import logging
import pickle
import queue
import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from fiberhil.core.errors import FiberhilError, InputError
from fiberhil.core.files import require_file
from fiberhil.core.source import source_digest
from fiberhil.datasets.partial import PLAN

Result = TypeVar("Result")

CONNECT_S, _RECOUNT_S, _WAITING = 10, 2, 3
_log = logging.getLogger(__name__)


def run_all(
    function: Callable[..., Result], tasks: Sequence[tuple[Any, ...]], folder: Path, scheduler: str
) -> Generator[Result, None, None]:
    """Yield `function(folder, *task)` for each task. Dask gives a dead worker's tasks to the others."""
    with _connect(scheduler) as client:
        from distributed import KilledWorker

        shared = (str(folder.absolute()), (folder / PLAN).read_bytes(), source_digest())
        try:
            yield from _results(client, function, tasks, shared)
        except KilledWorker:
            raise FiberhilError("several workers died on one task, perhaps for lack of memory") from None
        except ImportError as error:
            raise FiberhilError(
                f"a worker lacks {error.name}; start them all from this environment"
            ) from None
        except (CancelledError, OSError):
            raise FiberhilError(f"lost the scheduler at {scheduler}") from None


def _results(
    client: Any,
    function: Callable[..., Result],
    tasks: Sequence[tuple[Any, ...]],
    shared: tuple[str, bytes, str],
) -> Generator[Result, None, None]:
    finished: queue.SimpleQueue[Future[Result]] = queue.SimpleQueue()
    executor, workers, sent = client.get_executor(pure=False), _Workers(client), 0
    for received in range(len(tasks)):
        future = None
        while future is None:
            # Only a few tasks wait for each worker, so memory does not grow with their number.
            for task in tasks[sent : received + _WAITING * max(workers.threads(), 1)]:
                # As bytes, so that the scheduler never loads torch, and a worker is checked before it does.
                executor.submit(_run, *shared, pickle.dumps((function, task))).add_done_callback(finished.put)
                sent += 1
            with suppress(queue.Empty):
                future = finished.get(timeout=_RECOUNT_S)
        yield future.result()


def _connect(scheduler: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            '--scheduler needs Dask; in the project\'s folder, run: pip install -e ".[cluster]"'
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


class _Workers:
    """Workers come and go. This counts them now and then, and says once when something is amiss."""

    def __init__(self, client: Any) -> None:
        self._client, self._threads, self._due_s, self._said = client, 0, 0.0, ""

    def threads(self) -> int:
        if time.monotonic() >= self._due_s:
            each = self._client.nthreads().values()
            self._threads, self._due_s, advice = sum(each), time.monotonic() + _RECOUNT_S, ""
            if not each:
                advice = "The scheduler has no worker; waiting for one"
            elif max(each) > 1:
                advice = "Workers gain little from several threads; start each with --nthreads 1"
            if advice and advice != self._said:
                _log.warning(advice)
            self._said = advice
        return self._threads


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
