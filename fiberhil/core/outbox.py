"""Write on another thread, so that a full disk or a stalled pipe can neither stop nor hold up the caller."""

import queue
import threading
from collections.abc import Callable
from typing import Generic, Self, TypeVar

Item = TypeVar("Item")
_MAX_BACKLOG = 100_000  # items: tens of MB of log lines
_CLOSING_S = 5.0


class Outbox(Generic[Item]):
    """Passes each item to `deliver` in order, until that fails once. `on_failure` is then told why."""

    def __init__(
        self, deliver: Callable[[Item], object], on_failure: Callable[[str], object] = lambda reason: None
    ) -> None:
        self._deliver, self._on_failure, self._failed = deliver, on_failure, False
        self._items: queue.SimpleQueue[Item | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._messenger: threading.Thread | None = None
        self._thread.start()

    def write(self, item: Item) -> None:
        if self._items.qsize() > _MAX_BACKLOG:
            self._fail("nothing reads it")
        if not self._failed:
            self._items.put(item)

    def _work(self) -> None:
        try:
            for item in iter(self._items.get, None):
                self._deliver(item)
        except (OSError, ValueError) as error:
            self._fail(getattr(error, "strerror", None) or str(error))

    def _fail(self, reason: str) -> None:
        if not self._failed:
            self._failed = True
            # Telling of it may stall too, on the same pipe.
            messenger = threading.Thread(target=self._on_failure, args=(reason,), daemon=True)
            messenger.start()
            self._messenger = messenger

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._items.put(None)
        self._thread.join(_CLOSING_S)
        if self._thread.is_alive():
            self._fail("nothing reads it")
        if self._messenger:
            self._messenger.join(_CLOSING_S)
