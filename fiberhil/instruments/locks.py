"""One lock for each instrument, so that no command steals another's replies or changes what it measures.

A second lock belongs to a campaign's watchdog. It outlives the campaign's own, and whoever comes next waits for it.
The operating system releases both when their process ends.
"""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import filelock
import platformdirs

from fiberhil.core.errors import InstrumentError

_GLANCE_S = 0.2  # a watchdog may hold the lock for a moment, to see whether it is free
_RESTORING_S = 120.0  # longer than a watchdog's attempt at five instruments that do not answer


def state_folder() -> Path:
    return Path(os.environ.get("FIBERHIL_STATE_DIR") or platformdirs.user_state_dir("fiberhil"))


def digest(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:16]


@contextmanager
def _held(name: str, suffix: str, timeout_s: float) -> Iterator[None]:
    lock = filelock.FileLock(state_folder() / f"{digest(name)}.{suffix}", timeout=timeout_s)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise
    except OSError:
        pass  # No campaign can start without the folder, and a restore must not depend on it.
    try:
        yield
    finally:
        with suppress(OSError):
            lock.release()


@contextmanager
def claim(name: str, what: str) -> Iterator[None]:
    """Hold the instrument that `name` stands for. `what` is how an error speaks of it."""
    with ExitStack() as stack:
        try:
            stack.enter_context(_held(name, "lock", _GLANCE_S))
            with _held(name, "watchdog", _RESTORING_S):
                pass
        except filelock.Timeout:
            raise InstrumentError(
                f"{what} is in use by a running campaign, monitor or other command"
            ) from None
        yield


@contextmanager
def watched(names: Iterable[str]) -> Iterator[None]:
    """Hold these instruments as their watchdog."""
    with ExitStack() as stack:
        for name in sorted(names):
            stack.enter_context(_held(name, "watchdog", _RESTORING_S))
        yield


def is_claimed(name: str) -> bool:
    try:
        with _held(name, "lock", 0):
            return False
    except filelock.Timeout:
        return True
