"""The command tables of the virtual instruments, and the SCPI syntax that most of them share."""

import functools
import math
import re
from collections import deque
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, TypeVar

from fiberhil.instruments.drivers.base import Identity
from fiberhil.instruments.drivers.quantities import NUMBER
from fiberhil.instruments.virtual.world import World

Method = TypeVar("Method", bound=Callable[..., Any])
_SUFFIX_FACTORS = {"": 1.0, "DB": 1.0, "M": 1.0, "NM": 1e-9, "UM": 1e-6, "PM": 1e-12}
_ROUNDING = 1e-9  # relative; a limit that is sent in another unit must still be in range
_REMEMBERED_COMMANDS = 1024
_LONGEST_ERROR_TEXT = 100
# SCPI's error codes, and the bits of the event status register that they set.
_UNDEFINED_HEADER = -113
DATA_OUT_OF_RANGE = -222
_QUEUE_OVERFLOW = -350
_COMMAND_ERROR_BIT = 32
EXECUTION_ERROR_BIT = 16
# Each virtual instrument, by the name of the driver whose instrument it imitates.
DEVICES: dict[str, type["Device"]] = {}


class UnknownCommandError(Exception):
    pass


class BadValueError(Exception):
    pass


class QueuedError(NamedTuple):
    code: int
    text: str


_NO_ERROR = QueuedError(0, "No error")


def handles(pattern: str) -> Callable[[Method], Method]:
    """Mark a method as the handler of the commands that match a regular expression. Its arguments are the groups."""

    def mark(method: Method) -> Method:
        vars(method).setdefault("patterns", []).append(re.compile(pattern, re.IGNORECASE))
        return method

    return mark


def scpi(header: str, arguments: str = "") -> Callable[[Method], Method]:
    """Mark a handler by its SCPI header, and by a regular expression for its arguments.

    In the header, capitals are the short form, and brackets hold optional parts.
    """
    pattern = header.replace("*", r"\*").replace("?", r"\?").replace("[", "(?:").replace("]", ")?")
    pattern = re.sub(r"([A-Z0-9]+)([a-z]+)", r"\1(?:\2)?", pattern)
    if arguments:
        gap = r"\s*" if header.endswith("?") else r"\s+"
        pattern += gap + arguments
    return handles(f":?{pattern}")


def value_of(text: str, low: float, high: float) -> float:
    """Read a number with an optional unit suffix, or MIN or MAX. One outside the range is a `BadValueError`."""
    if text.upper() in ("MIN", "MINIMUM"):
        return low
    if text.upper() in ("MAX", "MAXIMUM"):
        return high
    value = math.nan
    found = re.fullmatch(rf"({NUMBER})\s*([A-Z]*)", text.strip().upper())
    if found:
        value = float(found[1]) * _SUFFIX_FACTORS.get(found[2], math.nan)
    if not low - _ROUNDING * abs(low) <= value <= high + _ROUNDING * abs(high):
        raise BadValueError(f"{text} is out of range")
    return value


def block(data: bytes, digits: int = 7) -> bytes:
    """Return binary data as an IEEE 488.2 block, whose length has so many digits."""
    return f"#{digits}{len(data):0{digits}d}".encode() + data


class Device:
    """One virtual instrument. `respond` gets each message while the world is locked, and returns the bytes to send."""

    maker: ClassVar[str]
    model: ClassVar[str]
    firmware: ClassVar[str]

    def __init_subclass__(cls, name: str = "") -> None:
        """`name` is that of the driver whose instrument it imitates."""
        if name:
            DEVICES[name] = cls

    def __init__(self, world: World) -> None:
        self.world = world
        self.tcp_port = 0  # 0 on a serial line
        self.hold_until_s = 0.0  # a reply waits until this time on the bench's clock
        self._handlers: list[tuple[re.Pattern[str], Callable[..., Any]]] = []
        for name in dir(type(self)):
            for pattern in getattr(getattr(type(self), name), "patterns", ()):
                self._handlers.append((pattern, getattr(self, name)))
        self._find = functools.lru_cache(_REMEMBERED_COMMANDS)(self._search)
        self.power_on()

    @property
    def identity(self) -> Identity:
        return Identity(self.maker, self.model, self.world.serial, self.firmware)

    def power_on(self) -> None:
        """Take the settings that the instrument starts with."""

    def respond(self, message: str) -> bytes:
        raise NotImplementedError

    def takes_empty_lines(self) -> bool:
        return False

    def run(self, command: str) -> Any:
        return self._find(command)()

    def _search(self, command: str) -> Callable[[], Any]:
        for pattern, method in self._handlers:
            found = pattern.fullmatch(command)
            if found:
                return functools.partial(method, *found.groups())
        raise UnknownCommandError(command)


class ScpiDevice(Device):
    """Commands joined by semicolons, an error queue, and the event status register."""

    reply_end = b"\n"
    queue_length = 30

    def __init__(self, world: World) -> None:
        self.errors: deque[QueuedError] = deque()
        self.event_status = 0
        super().__init__(world)

    def respond(self, message: str) -> bytes:
        replies = []
        node = ""
        for part in message.split(";"):
            if not part.strip():
                continue
            try:
                command, reply = self._run_at(node, part.strip())
            except UnknownCommandError:
                self.fail(_UNDEFINED_HEADER, "Undefined header", _COMMAND_ERROR_BIT)
                continue
            except BadValueError as error:
                self.fail(DATA_OUT_OF_RANGE, str(error), EXECUTION_ERROR_BIT)
                continue
            header = command.split()[0]
            node = header.rpartition(":")[0] + ":"
            if isinstance(reply, bytes):
                replies.append(reply)
            elif reply is not None:
                replies.append(str(reply).encode("latin-1"))
        if not replies:
            return b""
        return b";".join(replies) + self.reply_end

    def _run_at(self, node: str, command: str) -> tuple[str, Any]:
        """Return the whole command and its reply. A header may go on from the node of the command before it."""
        try:
            return command, self.run(command)
        except UnknownCommandError:
            return node + command, self.run(node + command)

    def fail(self, code: int, text: str, status_bit: int) -> None:
        """Queue an error. The last free place goes to the error that says the queue is full."""
        self.event_status |= status_bit
        free_places = self.queue_length - len(self.errors)
        if free_places == 1:
            self.errors.append(QueuedError(_QUEUE_OVERFLOW, "Queue overflow"))
        elif free_places > 1:
            harmless_text = re.sub(r"[^\w .+-]", " ", text, flags=re.ASCII)
            self.errors.append(QueuedError(code, harmless_text[:_LONGEST_ERROR_TEXT]))

    @scpi("SYSTem:ERRor?")
    def next_error(self) -> str:
        error = self.errors.popleft() if self.errors else _NO_ERROR
        return f'{error.code:+d},"{error.text}"'

    @scpi("*IDN?")
    def identify(self) -> str:
        return ",".join(self.identity)

    @scpi("*ESR?")
    def read_event_status(self) -> int:
        status = self.event_status
        self.event_status = 0
        return status

    @scpi("*CLS")
    def clear_status(self) -> None:
        self.errors.clear()
        self.event_status = 0

    @scpi("*RST")
    def reset(self) -> None:
        self.power_on()

    @scpi("*OPC?")
    def complete(self) -> int:
        return 1

    @scpi("*TST?")
    def self_test(self) -> int:
        return 0

    @scpi("*WAI")
    def wait(self) -> None:
        """Nothing is pending on most instruments."""
