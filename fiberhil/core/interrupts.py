"""Postpone Ctrl-C while code runs that cannot be interrupted safely.

Python raises KeyboardInterrupt wherever it happens to be. Inside a function that HDF5 has called back, that leaves
a file which cannot be closed, and can crash the process.
"""

import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

Item = TypeVar("Item")


class _Hold:
    """A signal handler that remembers Ctrl-C, and passes it on to the real handler later.

    While `is_open` is set, it passes Ctrl-C on at once.
    """

    def __init__(self, real_handler: Any) -> None:
        self._real_handler = real_handler
        self._was_pressed = False
        self.is_open = False

    def __call__(self, *_: object) -> None:
        self._was_pressed = True
        if self.is_open:
            self.pass_on()

    def pass_on(self) -> None:
        if self._was_pressed:
            self._was_pressed = False
            self._real_handler(signal.SIGINT, None)


def _current_handler() -> Any:
    """Return the handler of Ctrl-C, or None outside the main thread. Other threads are never interrupted."""
    if threading.current_thread() is not threading.main_thread():
        return None
    return signal.getsignal(signal.SIGINT)


@contextmanager
def held() -> Iterator[None]:
    """Postpone Ctrl-C until the block ends. Wrap any slow iteration inside the block in `interruptible`."""
    handler = _current_handler()
    if not callable(handler):
        yield
        return
    hold = _Hold(handler)
    signal.signal(signal.SIGINT, hold)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        hold.pass_on()


def interruptible(items: Iterable[Item]) -> Iterator[Item]:
    """Yield the items. Inside `held`, let Ctrl-C through while each item is being produced."""
    hold = _current_handler()
    if not isinstance(hold, _Hold):
        yield from items
        return
    remaining = iter(items)
    while True:
        try:
            hold.is_open = True
            hold.pass_on()
            item = next(remaining)
        except StopIteration:
            return
        finally:
            hold.is_open = False
        yield item
