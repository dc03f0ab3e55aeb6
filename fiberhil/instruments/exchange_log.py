"""Write the file that `--log` names. It is there to find faults, so it must never cause one."""

import io
import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Protocol

from fiberhil.core.outbox import Outbox
from fiberhil.core.version import __version__

LOG_VERSION = 1


class Log(Protocol):
    """Anything that takes lines of text, such as an open file."""

    def write(self, line: str, /) -> object: ...


def note(log: Log | None, **facts: object) -> None:
    """Write one entry with the time, if there is a log. A failure to write is ignored."""
    if not log:
        return
    entry = {"unix_time_s": round(time.time(), 4)} | facts
    with suppress(OSError, ValueError):
        log.write(json.dumps(entry) + "\n")


@contextmanager
def exchange_log(path: Path | None, notify: Callable[[str], object]) -> Iterator[Outbox[str] | None]:
    """Yield a log that appends to a file, on a thread of its own.

    Parameters
    ----------
    path : Path or None
        The file. With None, None is yielded.
    notify : callable
        It gets a warning if the file cannot be written. The work then goes on without a log.
    """
    if path is None:
        yield None
        return
    file: io.FileIO | None = None

    def append(line: str) -> None:
        nonlocal file
        # Opening a pipe waits for its reader, so that too is left to the outbox's thread.
        if file is None:
            file = path.open("ab", buffering=0)
        file.write(line.encode())

    def give_up(reason: str) -> None:
        notify(f"Warning: cannot write the log {path}: {reason}. The work goes on without it")

    try:
        with Outbox(append, give_up) as outbox:
            note(outbox, format_version=LOG_VERSION, release=__version__)
            yield outbox
    finally:
        if file:
            file.close()
