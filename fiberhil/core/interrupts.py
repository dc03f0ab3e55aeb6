"""Keep Ctrl-C out of code that cannot take it.

Python raises KeyboardInterrupt wherever it happens to be. In a function that HDF5 has called, that leaves a
file which cannot be closed, and can crash the process.
"""

import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

Item = TypeVar("Item")


class _Hold:
    """Stands in for a signal handler, and passes on what came meanwhile when it is opened."""

    def __init__(self, handler: Any) -> None:
        self.handler, self.is_open, self._pressed = handler, False, False

    def __call__(self, *_: object) -> None:
        self._pressed = True
        if self.is_open:
            self.pass_on()

    def pass_on(self) -> None:
        if self._pressed:
            self._pressed = False
            self.handler(signal.SIGINT, None)


def _handler() -> Any:
    """Only the main thread is ever interrupted."""
    return signal.getsignal(signal.SIGINT) if threading.current_thread() is threading.main_thread() else None


@contextmanager
def held() -> Iterator[None]:
    """Put off Ctrl-C until the block ends. What may take long in it goes through `interruptible`."""
    if not callable(handler := _handler()):
        yield
        return
    signal.signal(signal.SIGINT, hold := _Hold(handler))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        hold.pass_on()


def interruptible(items: Iterable[Item]) -> Iterator[Item]:
    """Within `held`, let Ctrl-C through while each item is being made."""
    if not isinstance(hold := _handler(), _Hold):
        yield from items
        return
    waiting = iter(items)
    while True:
        try:
            hold.is_open = True
            hold.pass_on()
            item = next(waiting)
        except StopIteration:
            return
        finally:
            hold.is_open = False
        yield item
