"""A connection whose replies and failures come from a log. It opens nothing."""

from collections.abc import Callable, Sequence
from typing import Any

from fiberhil.core.errors import InstrumentError, LinkError, RefusedError
from fiberhil.instruments.drivers.connection import Connection, Value
from fiberhil.instruments.replay import Replay

_ERRORS = {kind.__name__: kind for kind in (LinkError, RefusedError, InstrumentError)}


class Replayed(Connection):
    """A mixin that replaces only what touches the wire. Framing, retries and logging work as in the recording."""

    replay: Replay
    _is_open = False

    @property
    def is_open(self) -> bool:
        return self._is_open

    def open(self) -> None:
        self._is_open = True

    def close(self) -> None:
        self._is_open = False

    def _fail_if_it_did(self, during: str) -> None:
        """Raise the failure that the recording had in this operation, if it had one."""
        entry = self.replay.peek(self.name)
        if not entry or entry.facts.get("during") != during:
            return
        facts = self.replay.take(self.name, "failed")
        self._is_open = bool(facts.get("is_open"))
        error_class = _ERRORS.get(str(facts.get("error")), InstrumentError)
        raise error_class(facts["failed"])

    def _start_afresh(self) -> None:
        """A login is never logged, so none is repeated here."""
        self.replay.take(self.name, "reset")
        self._fail_if_it_did("reset")
        self.open()

    def _drain(self) -> None:
        self._fail_if_it_did("drain")

    def pause(self, duration_s: float) -> None:
        """Nothing needs time to recover."""

    def _send(self, data: bytes) -> None:
        self.replay.take(self.name, "sent", data.decode("latin-1"))
        self._fail_if_it_did("write")

    def _receive(self, count: int, to_reply_end: bool) -> bytes:
        self._fail_if_it_did("read")
        facts = self.replay.take(self.name, "received")
        return facts["received"].encode("latin-1", errors="replace")

    def _hear(self, wait_s: float) -> bytes:
        return self._receive(0, to_reply_end=False)

    def read_slow_line(self, wait_s: float, meanwhile: Callable[[], None]) -> str:
        return self.read_line()

    def _request(self, subtrees: Sequence[str]) -> bytes:
        """This replaces the method of a NETCONF connection."""
        self._send("".join(subtrees).encode())
        return self._receive(0, to_reply_end=True)

    def noted(self, name: str, value: Value) -> Value:
        return super().noted(name, self.replay.noted(self.name, name))


def replayed(kind: type[Connection], replay: Replay, address: str, **keys: Any) -> Connection:
    """Return a connection of this kind that takes its replies from `replay`. `address` is the recorded one."""
    replayed_kind = type(f"Replayed{kind.__name__}", (Replayed, kind), {})
    connection = replayed_kind(address, **keys)
    connection.replay = replay
    return connection
