"""What every driver does: identify its instrument, and retry a failed exchange without mixing up replies."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

from fiberhil.core.errors import InputError, InstrumentError, LinkError, RefusedError
from fiberhil.instruments.clock import Clock
from fiberhil.instruments.drivers.connection import Connection
from fiberhil.instruments.drivers.errors import WrongInstrumentError
from fiberhil.instruments.drivers.quantities import NUMBER, reading_in, unexpected

Result = TypeVar("Result")

VIRTUAL_PREFIX = "VIRTUAL-"  # starts the serial number of every virtual instrument
ATTEMPTS = 5  # at one exchange, before the driver gives up
_FIRST_PAUSE_S = 0.05  # before the second attempt; it doubles with each further one
_REFUSALS_TO_BELIEVE = 2  # noise or a stale error can look like one refusal
_MAX_QUEUED_ERRORS = 40  # more than any instrument's error queue holds
_NUMBER = re.compile(NUMBER)
NAMED: dict[str, type["Driver"]] = {}  # every driver class that has declared a name


class Identity(NamedTuple):
    """Who an instrument says it is. A field that it does not report is empty."""

    maker: str
    model: str
    serial: str
    firmware: str = ""

    @property
    def virtual(self) -> bool:
        return self.serial.startswith(VIRTUAL_PREFIX)

    def __str__(self) -> str:
        words = [word for word in (self.maker, self.model) if word]
        if self.serial:
            words.append(f"serial {self.serial}")
        return " ".join(words)


def number(reply: str) -> float:
    """Parse a reply that must be one finite number and nothing else."""
    if not _NUMBER.fullmatch(reply):
        raise unexpected(reply)
    value = float(reply)
    if not math.isfinite(value):
        raise unexpected(reply)
    return value


def matching(pattern: str, reply: str) -> re.Match[str]:
    """Match a whole reply against a regular expression, in any letter case. A mismatch is a `LinkError`."""
    found = re.fullmatch(pattern, reply, re.IGNORECASE)
    if not found:
        raise unexpected(reply)
    return found


def wrong_instrument(reply: str) -> LinkError:
    """Return the error for an identity that the driver does not recognize."""
    return WrongInstrumentError(f"it identifies itself as {reply[:80]!r}, which this driver is not for")


def identity_from(reply: str, pattern: str) -> Identity:
    """Parse the reply to `*IDN?`, and refuse an instrument that the driver is not for.

    Parameters
    ----------
    reply : str
        The maker, model, serial number and any firmware version, separated by commas.
    pattern : str
        A regular expression that must be found in "MAKER MODEL", in any letter case.
    """
    fields = [field.strip() for field in reply.split(",")]
    if len(fields) < 3 or not reply.isascii():
        raise wrong_instrument(reply)
    maker, model, serial, *versions = fields
    if not re.search(pattern, f"{maker} {model}", re.IGNORECASE):
        raise wrong_instrument(reply)
    firmware = versions[-1] if versions else ""
    return Identity(maker, model, serial, firmware)


class Driver(ABC):
    """One instrument on one connection. Connecting changes no setting.

    A subclass implements `_identify` and its role's methods, and runs each exchange through `_ask` or `_do`.
    An exchange is a function that talks to the instrument with `_write` and `_query`. If it fails, `_do` gets
    commands and replies back in step, and calls it again.

    docs/how-to/own-amplifier.md lists these hooks. Users' drivers rely on them, so they must not change,
    although their names start with an underscore.
    """

    role: ClassVar[str]
    baud_rate: ClassVar[int | None] = None
    timeout_s: ClassVar[float] = 2.0
    connection_class: ClassVar[type[Connection]] = Connection
    # The keys of a bench file that only this driver takes. They are passed to `__init__` as keywords.
    options: ClassVar[tuple[str, ...]] = ()
    shares_its_line: ClassVar[bool] = False  # as the modules of a mainframe do
    notes: tuple[str, ...] = ()  # what the user should know of this unit, such as what it does not report
    command_end = "\n"
    reply_end = "\n"  # the last character of a reply
    prompt = ""  # what ends every reply, if the instrument sends one
    _read_back_decides = False  # true within `_trusting_read_backs`

    def __init_subclass__(cls, name: str = "") -> None:
        """Register `class Voa(Attenuator, name="acme-voa")` under the name that bench files will use."""
        if name:
            NAMED[name] = cls

    @classmethod
    def read_options(cls, options: dict[str, Any]) -> dict[str, Any]:
        """Read any file that the options name. The watchdog gets the result, so it needs no disk."""
        return options

    def __init__(self, connection: Connection, clock: Clock | None = None) -> None:
        self.connection = connection
        self.clock = Clock()
        connection.reply_end = self.reply_end[-1]
        connection.prompt = self.prompt
        connection.log_in = self._log_in
        connection.baud_rate = connection.baud_rate or self.baud_rate
        connection.timeout_s = connection.timeout_s or self.timeout_s
        self._known: Identity | None = None
        try:
            self.greet()
            # A faster clock is for virtual instruments alone: hardware gets its full waits.
            if clock and (self.identity.virtual or clock.speed == 1):
                self.clock = clock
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
        """Whether the last exchange was completed."""
        return self.connection.in_step

    def greet(self) -> None:
        """Reset the connection, and check that the same instrument answers."""
        self.connection.in_step = False
        self._do(lambda: None)

    def _log_in(self) -> None:  # noqa: B027
        """Log in, with `_write` and `_query`. This runs after each reset, and nothing of it is logged."""

    @abstractmethod
    def _identify(self) -> Identity:
        """Ask the instrument who it is, with `_write` and `_query`. This runs after each reset."""

    def _discover(self) -> None:  # noqa: B027
        """Find out, once, what this instrument can do."""

    def check_settings(self) -> None:  # noqa: B027
        """Raise if a front-panel setting would falsify the readings. Change nothing."""

    def snapshot(self) -> dict[str, Any]:
        """Return the settings that `restore` puts back after a campaign. They must be fit for JSON."""
        return {}

    def restore(self, snapshot: dict[str, Any]) -> None:  # noqa: B027
        """Put the settings of a snapshot back and read them back. Leave any laser off."""

    def put_back(self, snapshot: dict[str, Any]) -> None:
        """Call `restore`, and ignore a refusal if every setting reads back as in the snapshot."""
        try:
            with self._trusting_read_backs():
                self.restore(snapshot)
        except RefusedError:
            if not snapshot or self.snapshot() != snapshot:
                raise

    @contextmanager
    def _trusting_read_backs(self) -> Iterator[None]:
        """Within this block, judge a setting only by its read-back.

        Some instruments report an error for a setting that they do accept. That must not stop a shutdown.
        """
        before = self._read_back_decides
        self._read_back_decides = True
        try:
            yield
        finally:
            self._read_back_decides = before

    def _do(self, exchange: Callable[[], Result]) -> Result:
        """Run an exchange and return its result, retrying if it fails. It must be safe to repeat."""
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
                failure = error
                refusals += 1
                if refusals == _REFUSALS_TO_BELIEVE:
                    connection.in_step = True
                    break
        message = connection.without_secrets(self._failure_message(failure))
        connection.gave_up = type(failure)(message)
        raise connection.gave_up

    def _try_once(self, exchange: Callable[[], Result]) -> Result:
        try:
            if not self.connection.in_step:
                self._get_in_step()
            self.connection.in_step = False  # it stays so if anything interrupts the exchange
            result = exchange()
        except InputError:
            raise
        except (ValueError, IndexError) as error:  # as when a user's driver passes noise to `float`
            raise LinkError(f"a reply cannot be read: {error}") from None
        self.connection.in_step = True
        return result

    def _failure_message(self, failure: InstrumentError) -> str:
        """Add to a failure which instrument it was, and what was last asked."""
        where = f"{self.role} at {self.connection.address}"
        if not isinstance(failure, LinkError):
            return f"{where}: {failure}"
        if self.connection.recent:
            last_command = self.connection.recent[-1].sent.decode("latin-1").strip()
            where += f", asked {last_command[:60]!r}"
        return f"{where}: {failure} ({ATTEMPTS} tries)"

    def _get_in_step(self) -> None:
        """Resynchronize commands and replies, by asking for the identity.

        Replies come in order, so no stale reply can follow the identity.
        """
        self.connection.reset()
        found = self._identify()
        self.connection.drain()
        if self._known is None:
            if found != self._identify():  # noise may have altered the first answer
                raise LinkError("its identity does not repeat")
        elif found != self._known:
            raise WrongInstrumentError(f"it was {self._known}, and now says that it is {found}")
        self._known = found
        self.connection.secrets = []

    def _write(self, command: str) -> None:
        """Send one command, with no retry."""
        self.connection.write((command + self.command_end).encode("ascii"))

    def _query(self, command: str) -> str:
        """Send one command and return the next line, with no retry."""
        self._write(command)
        return self.connection.read_line()

    def _ask(self, command: str, parse: Callable[[str], Result]) -> Result:
        """Send a query and parse its reply, retrying if either fails."""
        return self._do(lambda: parse(self._query(command)))

    def _is_past(self, deadline_s: float) -> bool:
        """Return whether a time on the bench's clock has passed, in a way that a replay can repeat."""
        return self.connection.noted("time_is_up", self.clock.now_s() > deadline_s)

    def _measurement_deadline_s(self, limit_s: float) -> float:
        """Return the time on the bench's clock at which to stop waiting for a measurement of up to `limit_s`."""
        # A fast clock races ahead during the exchanges themselves, and they must not use up the limit.
        allowance_s = (self.clock.speed - 1) * self.connection.timeout_s
        return self.clock.now_s() + limit_s + allowance_s

    def _confirm(self, what: str, wanted: float, found: float, tolerance: float) -> None:
        """Raise unless a setting has read back within `tolerance`. NaN never has."""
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
    """An instrument with a SCPI error queue, which `SYST:ERR?` reads."""

    error_query = "SYST:ERR?"

    def _errors(self) -> list[str]:
        """Empty the error queue, within an exchange, and return what it held."""
        errors = []
        for _ in range(_MAX_QUEUED_ERRORS):
            reply = self._query(self.error_query)
            code = int(matching(r"([-+]?\d+)\s*,[ -~]*", reply)[1])
            if code == 0:
                break
            errors.append(reply)
        return errors

    def _knows(self, query: str) -> bool:
        """Return whether the instrument has a query. An unknown query gets no reply, and queues an error."""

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
