"""Run tasks on a Dask cluster whose workers share a folder with this process. docs/how-to/cluster.md is the manual."""

import logging
import pickle
import queue
import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError, Future
from pathlib import Path
from typing import Any, TypeVar

from fiberhil.core.arguments import argument
from fiberhil.core.errors import FiberhilError, InputError
from fiberhil.core.files import require_file
from fiberhil.core.source import source_digest
from fiberhil.datasets.partial import PLAN

Result = TypeVar("Result")

CONNECT_S = 10
_RECOUNT_S = 2  # how often the workers are counted again
# Only so many tasks are sent ahead for each worker, so that memory does not grow with the number of tasks.
_TASKS_AHEAD = 3
_log = logging.getLogger(__name__)


def run_all(
    function: Callable[..., Result], tasks: Sequence[tuple[Any, ...]], folder: Path, scheduler: str
) -> Generator[Result, None, None]:
    """Yield `function(folder, *task)` for each task, in any order. Dask gives a dead worker's tasks to the others."""
    with _connect(scheduler) as client:
        from distributed import KilledWorker

        try:
            yield from _results(client, function, tasks, folder)
        except KilledWorker:
            raise FiberhilError("several workers died on one task, perhaps for lack of memory") from None
        except ImportError as error:
            raise FiberhilError(
                f"a worker lacks {error.name}; start them all from this environment"
            ) from None
        except (CancelledError, OSError):
            raise FiberhilError(f"lost the scheduler at {scheduler}") from None


def _results(
    client: Any, function: Callable[..., Result], tasks: Sequence[tuple[Any, ...]], folder: Path
) -> Generator[Result, None, None]:
    plan = (folder / PLAN).read_bytes()
    executor = client.get_executor(pure=False)
    workers = _WorkerCount(client)
    finished: queue.SimpleQueue[Future[Result]] = queue.SimpleQueue()
    sent_count = 0
    received_count = 0
    while received_count < len(tasks):
        wanted_count = received_count + _TASKS_AHEAD * max(workers.threads(), 1)
        for task in tasks[sent_count:wanted_count]:
            # It goes as bytes, so that the scheduler never loads torch, and a worker is checked before it does.
            work = pickle.dumps((function, task))
            future = executor.submit(_run_on_worker, str(folder.absolute()), plan, source_digest(), work)
            future.add_done_callback(finished.put)
            sent_count += 1
        try:
            future = finished.get(timeout=_RECOUNT_S)
        except queue.Empty:
            continue  # workers may have joined, and need tasks
        received_count += 1
        yield future.result()


def _connect(scheduler: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            f'{argument("scheduler")} needs Dask; in the project\'s folder, run: pip install -e ".[cluster]"'
        ) from None
    # Dask's client logs a traceback for each failure that it then raises.
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    place = {"address": scheduler}
    if scheduler.lower().endswith(".json"):
        require_file(Path(scheduler))  # Dask would wait for it for ever
        place = {"scheduler_file": scheduler}
    try:
        return Client(**place, timeout=CONNECT_S, set_as_default=False)
    except OSError:
        raise FiberhilError(f"no Dask scheduler answers at {scheduler} within {CONNECT_S} s") from None
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"cannot use the scheduler {scheduler!r}: {error}; give tcp://HOST:PORT, or a scheduler file, NAME.json"
        ) from None


class _WorkerCount:
    """Workers come and go. This counts them now and then, and says once when something is wrong with them."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._threads = 0
        self._next_count_s = 0.0
        self._last_advice = ""

    def threads(self) -> int:
        if time.monotonic() >= self._next_count_s:
            threads_by_worker = list(self._client.nthreads().values())
            self._threads = sum(threads_by_worker)
            self._next_count_s = time.monotonic() + _RECOUNT_S
            self._advise(threads_by_worker)
        return self._threads

    def _advise(self, threads_by_worker: list[int]) -> None:
        advice = ""
        if not threads_by_worker:
            advice = "The scheduler has no worker; waiting for one"
        elif max(threads_by_worker) > 1:
            advice = "Workers gain little from several threads; start each with --nthreads 1"
        if advice and advice != self._last_advice:
            _log.warning(advice)
        self._last_advice = advice


def _run_on_worker(folder: str, plan: bytes, code_digest: str, work: bytes) -> Any:
    if code_digest != source_digest():
        raise FiberhilError("a worker has another version of fiberhil; start them all from this environment")
    plan_path = Path(folder, PLAN)
    try:
        if not plan_path.is_file() or plan_path.read_bytes() != plan:
            raise FiberhilError(
                f"a worker does not see {folder}; write to storage that all share, at one path"
            )
        function, task = pickle.loads(work)
        return function(Path(folder), *task)
    except OSError as error:  # to the client, that would look like a lost connection
        raise FiberhilError(f"on a worker: {error}") from None
