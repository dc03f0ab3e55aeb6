"""What every driver does: identify its instrument, and get over a bad exchange without mixing up replies."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

from fiberhil.core.errors import InputError, InstrumentError, LinkError, RefusedError
from fiberhil.instruments.clock import Clock
from fiberhil.instruments.drivers.connection import Connection
from fiberhil.instruments.drivers.quantities import NUMBER, reading_in, unexpected

Result = TypeVar("Result")

VIRTUAL_PREFIX = "VIRTUAL-"
ATTEMPTS = 5
_FIRST_PAUSE_S = 0.05
_NUMBER = re.compile(NUMBER)
NAMED: dict[str, type["Driver"]] = {}


class Identity(NamedTuple):
    maker: str
    model: str
    serial: str
    firmware: str = ""

    @property
    def virtual(self) -> bool:
        return self.serial.startswith(VIRTUAL_PREFIX)

    def __str__(self) -> str:
        return " ".join(filter(None, [self.maker, self.model, self.serial and f"serial {self.serial}"]))


def number(reply: str) -> float:
    """Read a reply that must be one finite number and nothing else."""
    if not (_NUMBER.fullmatch(reply) and math.isfinite(value := float(reply))):
        raise unexpected(reply)
    return value


def matching(pattern: str, reply: str) -> re.Match[str]:
    if not (found := re.fullmatch(pattern, reply, re.IGNORECASE)):
        raise unexpected(reply)
    return found


def identity_from(reply: str, pattern: str) -> Identity:
    """Read the reply to `*IDN?`, whose maker and model together must fit `pattern`."""
    fields = [field.strip() for field in reply.split(",")]
    if len(fields) < 3 or not reply.isascii() or not re.search(pattern, " ".join(fields[:2]), re.IGNORECASE):
        raise LinkError(f"it identifies itself as {reply[:80]!r}, which this driver is not for")
    return Identity(fields[0], fields[1], fields[2], fields[-1] if len(fields) > 3 else "")


class Driver(ABC):
    """One instrument on one connection. Connecting changes no setting.

    A subclass implements `_identify` and its role's methods, and runs each exchange through `_ask` or `_do`.
    docs/how-to/own-amplifier.md lists these hooks.
    Users' drivers rely on them, although their names start with an underscore.
    """

    role: ClassVar[str]
    baud_rate: ClassVar[int | None] = None
    timeout_s: ClassVar[float] = 2.0
    connection_class: ClassVar[type[Connection]] = Connection
    # The keys of its table in a bench file that only it takes. They are passed to it as keywords.
    options: ClassVar[tuple[str, ...]] = ()
    shares_its_line: ClassVar[bool] = False  # as the modules of a mainframe do
    notes: tuple[str, ...] = ()  # what the user should know of this unit, such as what it does not report
    command_end = "\n"
    reply_end = "\n"  # the last character of a reply
    prompt = ""  # what ends every reply, if the instrument sends one
    _read_back_decides = False

    def __init_subclass__(cls, name: str = "") -> None:
        """`class Voa(Attenuator, name="acme-voa")` is what a bench file then calls it."""
        if name:
            NAMED[name] = cls

    @classmethod
    def read_options(cls, options: dict[str, Any]) -> dict[str, Any]:
        """Read any file that the options name. The watchdog is given the result, and so needs no disk."""
        return options

    def __init__(self, connection: Connection, clock: Clock | None = None) -> None:
        self.connection, self.clock = connection, Clock()
        connection.reply_end = self.reply_end[-1]
        connection.prompt = self.prompt
        connection.log_in = self._log_in
        connection.baud_rate = connection.baud_rate or self.baud_rate
        connection.timeout_s = connection.timeout_s or self.timeout_s
        self._known: Identity | None = None
        try:
            self.greet()
            if clock:
                # A faster clock is for virtual instruments alone: hardware gets its full waits.
                self.clock = clock if self.identity.virtual or clock.speed == 1 else self.clock
            self._discover()
        except BaseException:
            self.close()
            raise

    @property
    def identity(self) -> Identity:
        assert self._known
        return self._known

    @property
    def answered(self) -> bool:
        """Whether the last exchange came to its end."""
        return self.connection.in_step

    def greet(self) -> None:
        """Start afresh, and see that the same instrument answers."""
        self.connection.in_step = False
        self._do(lambda: None)

    def _log_in(self) -> None:  # noqa: B027
        """Log in, in plain exchanges, before each `_identify` that follows a reset. None of it is logged."""

    @abstractmethod
    def _identify(self) -> Identity:
        """Greet the instrument and ask who it is, in plain exchanges. Runs on every connection."""

    def _discover(self) -> None:  # noqa: B027
        """Find out, once, what this instrument can do."""

    def check_settings(self) -> None:  # noqa: B027
        """Refuse a setting on the front panel that would falsify its readings, changing nothing."""

    def snapshot(self) -> dict[str, Any]:
        """Return the settings that `restore` puts back after a campaign, fit for JSON."""
        return {}

    def restore(self, snapshot: dict[str, Any]) -> None:  # noqa: B027
        """Put the settings back and read them back, with nothing left emitting."""

    def put_back(self, snapshot: dict[str, Any]) -> None:
        """Restore. If the instrument complains and yet has all its settings again, that is good enough."""
        try:
            with self._trusting_read_backs():
                self.restore(snapshot)
        except RefusedError:
            if not snapshot or self.snapshot() != snapshot:
                raise

    @contextmanager
    def _trusting_read_backs(self) -> Iterator[None]:
        """Some instruments complain of a setting that they take. On the way to safety, only its read-back decides."""
        before = self._read_back_decides
        self._read_back_decides = True
        try:
            yield
        finally:
            self._read_back_decides = before

    def _do(self, exchange: Callable[[], Result]) -> Result:
        """Run an exchange that is safe to repeat, a bounded number of times."""
        connection = self.connection
        if self.shares_its_line:
            connection.name = self.role
        connection.gave_up = None
        refusals = 0
        for attempt in range(ATTEMPTS):
            try:
                return self._try_once(exchange)
            except LinkError as error:
                failure: InstrumentError = error
                if attempt < ATTEMPTS - 1:
                    connection.pause(_FIRST_PAUSE_S * 2**attempt)
            except RefusedError as error:
                # Noise or a stale error can look like a refusal, so it has to be said twice.
                failure = error
                refusals += 1
                if refusals == 2:
                    connection.in_step = True
                    break
        connection.gave_up = type(failure)(connection.without_secrets(self._worded(failure)))
        raise connection.gave_up

    def _try_once(self, exchange: Callable[[], Result]) -> Result:
        try:
            if not self.connection.in_step:
                self._get_in_step()
            self.connection.in_step = False  # until the whole reply is in, whatever interrupts
            result = exchange()
        except InputError:
            raise
        except (ValueError, IndexError) as error:  # as when a user's driver gives noise to `float`
            raise LinkError(f"a reply cannot be read: {error}") from None
        self.connection.in_step = True
        return result

    def _worded(self, failure: InstrumentError) -> str:
        where = f"{self.role} at {self.connection.address}"
        if not isinstance(failure, LinkError):
            return f"{where}: {failure}"
        if self.connection.recent:
            where += f", asked {self.connection.recent[-1].sent.decode('latin-1').strip()[:60]!r}"
        return f"{where}: {failure} ({ATTEMPTS} tries)"

    def _get_in_step(self) -> None:
        """Replies come in order, so once the identity has come back, nothing older can follow."""
        self.connection.reset()
        found = self._identify()
        self.connection.drain()
        if self._known is None and found != self._identify():
            raise LinkError("its identity does not repeat")
        if self._known not in (None, found):
            raise LinkError(f"it was {self._known}, and now says that it is {found}")
        self._known = found
        self.connection.secrets = []

    def _write(self, command: str) -> None:
        self.connection.write((command + self.command_end).encode("ascii"))

    def _query(self, command: str) -> str:
        self._write(command)
        return self.connection.read_line()

    def _ask(self, command: str, parse: Callable[[str], Result]) -> Result:
        return self._do(lambda: parse(self._query(command)))

    def _is_past(self, deadline_s: float) -> bool:
        """Return whether a time on the bench's clock has passed, in a way that a replay can repeat."""
        return self.connection.noted("time_is_up", self.clock.now_s() > deadline_s)

    def _confirm(self, what: str, wanted: float, found: float, tolerance: float) -> None:
        if not abs(found - wanted) <= tolerance:
            raise RefusedError(f"{what} reads back {found:g}, not {wanted:g}")

    def close(self) -> None:
        self.connection.close()
        self.connection.in_step = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class ScpiDriver(Driver):
    """An instrument with an error queue behind `SYST:ERR?`."""

    error_query = "SYST:ERR?"

    def _errors(self) -> list[str]:
        errors = []
        for _ in range(40):  # more than any queue holds
            reply = self._query(self.error_query)
            if not int(matching(r"([-+]?\d+)\s*,[ -~]*", reply)[1]):
                break
            errors.append(reply)
        return errors

    def _knows(self, query: str) -> bool:
        """Find out whether it has a query. One that it lacks gets no reply, and queues an error."""

        def exchange() -> bool:
            self._errors()
            self._write(query)
            reply = self.connection.read_line_if_any()
            errors = self._errors()
            if not (reply or errors):
                raise LinkError("no reply, and no error either")
            return bool(reply)

        return self._do(exchange)

    def _command(self, command: str) -> None:
        """Send a setting and check the error queue, within an exchange."""
        self._write(command)
        errors = self._errors()
        if errors and not self._read_back_decides:
            raise RefusedError(f"{command} was refused: {errors[-1]}")

    def _set(self, command: str, value: float, tolerance: float, unit: str | None = None) -> None:
        """Send a numeric setting, check for errors, and read it back. `unit` is that of `value`, if it has one."""
        parse = reading_in(unit) if unit else number

        def exchange() -> None:
            self._command(f"{command} {value:.10g}")
            self._confirm(command, value, parse(self._query(f"{command}?")), tolerance)

        self._do(exchange)
