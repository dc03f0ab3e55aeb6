"""Write on another thread, so that a full disk or a stalled pipe can neither stop nor hold up the caller."""

import queue
import threading
from collections.abc import Callable
from typing import Generic, Self, TypeVar

Item = TypeVar("Item")
_MAX_BACKLOG = 100_000  # items; as log lines, they take tens of MB
_CLOSING_S = 5.0  # on exit, waiting items get this long to be delivered


class Outbox(Generic[Item]):
    """A queue whose items are delivered in order by a background thread. Use it in a `with` block.

    Parameters
    ----------
    deliver : function
        Writes one item. After it has failed once, or has fallen too far behind, further items are dropped.
    on_failure : function, optional
        Is then called once, with the reason.
    """

    def __init__(
        self, deliver: Callable[[Item], object], on_failure: Callable[[str], object] = lambda reason: None
    ) -> None:
        self._deliver = deliver
        self._on_failure = on_failure
        self._failed = False
        self._items: queue.SimpleQueue[Item | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._messenger: threading.Thread | None = None
        self._thread.start()

    def write(self, item: Item) -> None:
        """Queue an item. This never blocks, and never raises."""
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
            # Reporting the failure may block on the same pipe, so it gets a thread of its own.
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
