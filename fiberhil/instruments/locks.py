"""One lock for each instrument, so that no command steals another's replies or changes what it measures.

Each instrument also has a second lock, which a campaign's watchdog holds. If the campaign dies, the next command
waits on that lock until the watchdog has restored the instrument.

The operating system releases a lock when its process ends. All users of a computer share the locks.
"""

import hashlib
import os
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import filelock
import platformdirs

from fiberhil.core.errors import InstrumentError

PREFIX = "fiberhil-"  # starts the name of each of our files in the state folder
_CLAIM_WAIT_S = 0.2  # a watchdog may take an instrument's lock for a moment, to see whether it is free
_RESTORING_S = 120.0  # longer than a watchdog spends on five instruments that do not answer
_RETRY_S = 0.02
READ_BY_EVERYONE = 0o644
# This folder survives a restart, and only a file's owner can replace or remove a file in it. A subfolder of
# our own would belong to whoever ran first, who could then remove everybody's records.
_SHARED_FOLDER = Path("/var/tmp")


def state_folder() -> Path:
    """Return the folder of the locks and the records."""
    if chosen := os.environ.get("FIBERHIL_STATE_DIR"):
        return Path(chosen)
    if sys.platform == "win32":
        return Path(platformdirs.site_data_dir("fiberhil"))
    return _SHARED_FOLDER


def digest(name: str) -> str:
    """Return a short hash of a text, fit for a file's name."""
    return hashlib.sha256(name.encode()).hexdigest()[:16]


def _open_lock_file(path: Path) -> int:
    """Open a lock's file, whoever made it. It is never written, and no link is followed, so it is safe to open."""
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        descriptor = os.open(path, flags | os.O_CREAT | os.O_EXCL, READ_BY_EVERYONE)
    except FileExistsError:
        try:
            return os.open(path, flags)
        except OSError:  # then there is no telling whether somebody holds it
            raise InstrumentError(f"cannot open the lock {path}; its owner must remove it") from None
    with suppress(OSError):
        os.fchmod(descriptor, READ_BY_EVERYONE)  # whatever the umask
    return descriptor


def _acquire(path: Path, timeout_s: float, stack: ExitStack) -> None:
    """Take a lock until `stack` closes, or raise TimeoutError."""
    if sys.platform == "win32":
        stack.enter_context(filelock.FileLock(path, timeout=timeout_s))
        return
    import fcntl  # filelock would refuse a file that another user has made

    descriptor = _open_lock_file(path)
    stack.callback(os.close, descriptor)
    deadline_s = time.monotonic() + timeout_s
    while True:
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return
        if time.monotonic() >= deadline_s:
            raise TimeoutError
        time.sleep(_RETRY_S)


@contextmanager
def _held(name: str, suffix: str, timeout_s: float) -> Iterator[None]:
    """Hold an instrument's own lock, whose `suffix` is "lock", or its watchdog's, whose suffix is "watchdog"."""
    path = state_folder() / f"{PREFIX}{digest(name)}.{suffix}"
    with ExitStack() as stack:
        try:
            _acquire(path, timeout_s, stack)
        except TimeoutError:
            raise
        except OSError:
            # The folder is unusable. A restore must work even so, and a campaign will fail to store its records.
            pass
        yield


@contextmanager
def claim(name: str, what: str) -> Iterator[None]:
    """Lock an instrument for the length of the block, or raise at once if it is in use.

    Parameters
    ----------
    name : str
        Identifies the instrument, by its address or by its identity.
    what : str
        What an error calls it.
    """
    with ExitStack() as stack:
        try:
            stack.enter_context(_held(name, "lock", _CLAIM_WAIT_S))
            with _held(name, "watchdog", _RESTORING_S):
                pass  # this only waits for any watchdog that is still restoring it
        except TimeoutError:
            raise InstrumentError(
                f"{what} is in use by a running campaign, monitor or other command"
            ) from None
        yield


@contextmanager
def watched(names: Iterable[str]) -> Iterator[None]:
    """Hold the watchdog's lock of each of these instruments."""
    with ExitStack() as stack:
        for name in sorted(names):
            stack.enter_context(_held(name, "watchdog", _RESTORING_S))
        yield


def is_claimed(name: str) -> bool:
    """Return whether some command holds an instrument's own lock."""
    try:
        with _held(name, "lock", timeout_s=0):
            return False
    except TimeoutError:
        return True
