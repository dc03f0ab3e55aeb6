"""Send bytes to one VISA resource and read its replies, working around pyvisa's quirks.

Resources are opened by name and never listed, since listing broadcasts on the network.
"""

import contextlib
import copy
import os
import select
import socket
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeVar

import pyvisa
from pyvisa import constants

from fiberhil.core.errors import InputError, InstrumentError, LinkError, RefusedError
from fiberhil.instruments.exchange_log import Log, note

Value = TypeVar("Value")

# These two bound the memory that a runaway reply can take.
MAX_LINE_BYTES = 65_536
MAX_BLOCK_BYTES = 32_000_000
NETCONF_SCHEME = "netconf://"
HIDDEN = "(hidden)"  # stands for a password in logs and messages
_QUIET_S = 0.06  # a serial line that is silent for this long has no reply on its way
_MAX_BYTES_BEFORE_BLOCK = 8  # the line ends that an earlier reply has left behind, and the block's "#"
_PEEK_INTERVAL_S = 0.1  # how often a slow reply is looked for
_BITS_A_BYTE = 10  # on a serial line, with its start and stop bits
_KEPT_EXCHANGES = 8  # enough for any driver's greeting, and the command after it
_MAX_HEARD_BYTES = 4096  # kept of a reply of unknown form; more than any greeting
_END_OF_SPEECH_S = 0.2  # a pause of this length ends a reply of unknown form
# Besides VISA's own errors, pyvisa-py lets through a ValueError from USB, a RuntimeError from HiSLIP, an
# RPCError from VXI-11 and a bare Exception from a socket.
_FAILURES = (Exception,)


@dataclass
class Exchange:
    """One command, and all that was received after it."""

    sent: bytes
    received: bytes = b""


class LineKind(NamedTuple):
    """What an address leads to. USB and GPIB are neither of these."""

    is_socket: bool
    is_serial: bool


def parse_address(address: str) -> Any:
    """Return pyvisa's parts of a resource name."""
    try:
        return pyvisa.rname.parse_resource_name(address)
    except ValueError:
        _, at_sign, after_login = address.rpartition("@")
        shown = f"...@{after_login}" if at_sign else address  # a login may hold a password
        raise InputError(
            f"{shown!r} is no VISA address; an address looks like TCPIP::192.0.2.1::8002::SOCKET, "
            "ASRL/dev/ttyUSB0::INSTR or GPIB0::28::INSTR"
        ) from None


def line_name(address: str) -> str:
    """Return the same name for the usual spellings of one address, so that they share a lock."""
    if address.lower().startswith(NETCONF_SCHEME):
        return address.lower()
    parts = parse_address(address)
    if parts.interface_type == "ASRL" and parts.board.startswith("/"):
        return os.path.realpath(parts.board)  # such as /dev/serial/by-id/...
    return str(parts).lower().replace("localhost", "127.0.0.1")


class Connection:
    """The link to one VISA resource. Every failure is a `LinkError`, after which `reset` gives a clean start.

    Parameters
    ----------
    address : str
        A VISA resource name.
    backend : str
        "@py" for pyvisa-py, "@ivi" for a vendor's VISA, or the path of a VISA library.
    timeout_s : float, optional
        [s] The longest wait for a reply. By default the driver sets its own.
    baud_rate : int, optional
        Of a serial line. By default the driver sets its own.
    log : Log, optional
        It gets one JSON line for each message. If it fails, the exchanges go on.
    name : str
        What the log calls this instrument.
    prefix : str
        Picks one of several amplifiers on the line, for a driver that supports that.

    Attributes
    ----------
    in_step : bool
        Whether the last exchange was completed, so that the next reply will belong to the next command.
        The modules of a mainframe share one connection, and so this flag.
    reply_end, prompt, expects_echo, log_in
        How replies are framed, and how to log in. The driver sets these.
    recent : deque of Exchange
        The last few exchanges since the last reset.
    gave_up : InstrumentError or None
        The error with which the driver gave up its last exchange, if it did.
    secrets : list of str
        What the login has sent. Any echo of it is hidden, until the driver clears this list.
    """

    def __init__(
        self,
        address: str,
        backend: str = "@py",
        timeout_s: float | None = None,
        baud_rate: int | None = None,
        log: Log | None = None,
        name: str = "",
        prefix: str = "",
    ) -> None:
        self.address = address
        self.backend = backend
        self.prefix = prefix
        self.timeout_s = timeout_s or 0.0
        self.baud_rate = baud_rate
        self.name = name
        self.is_socket, self.is_serial = self._kind_of(address)
        self.reply_end = "\n"
        self.prompt = ""
        self.expects_echo = False
        self.log_in: Callable[[], None] | None = None
        self.in_step = False
        self.bytes_moved = 0
        self.recent: deque[Exchange] = deque(maxlen=_KEPT_EXCHANGES)
        self.gave_up: InstrumentError | None = None
        self.secrets: list[str] = []
        self._log = log
        self._is_logging_in = False
        self._resource: Any = None
        self._socket: socket.socket | None = None

    def _kind_of(self, address: str) -> LineKind:
        parts = parse_address(address)
        return LineKind(is_socket=parts.resource_class == "SOCKET", is_serial=parts.interface_type == "ASRL")

    @property
    def is_open(self) -> bool:
        return self._resource is not None

    @property
    def serial_time_s(self) -> float:
        """How long all exchanges so far would take at the baud rate. It is 0 if there is none."""
        if not self.baud_rate:
            return 0.0
        return self.bytes_moved * _BITS_A_BYTE / self.baud_rate

    def another(self) -> Self:
        """Return a second connection with the same settings, not yet open."""
        other = copy.copy(self)
        other._resource = other._socket = None
        return other

    def open(self) -> None:
        try:
            manager = pyvisa.ResourceManager(self.backend)
            timeout_ms = round(1e3 * self.timeout_s)
            resource: Any = manager.open_resource(self.address, open_timeout=timeout_ms)
            self._resource = resource
            resource.timeout = timeout_ms
            resource.read_termination = self.reply_end
            if self.is_serial and self.baud_rate:
                resource.baud_rate = self.baud_rate
        except _FAILURES as error:
            self.close()
            raise LinkError(f"cannot open it: {' '.join(str(error).split())[:300]}") from None
        if self.is_socket:
            self._disable_nagle(resource)

    def _disable_nagle(self, resource: Any) -> None:
        """Turn Nagle's algorithm off, or a write followed by a query stalls for 40 ms."""
        session = getattr(resource.visalib, "sessions", {}).get(resource.session)
        self._socket = getattr(session, "interface", None)
        with contextlib.suppress(*_FAILURES):
            if isinstance(self._socket, socket.socket):  # pyvisa-py cannot set the attribute itself
                self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            else:
                resource.set_visa_attribute(constants.ResourceAttribute.tcpip_nodelay, True)

    def close(self) -> None:
        resource = self._resource
        self._resource = None
        self._socket = None
        if resource is not None:
            with contextlib.suppress(*_FAILURES):
                resource.close()

    def reset(self) -> None:
        """Discard any reply that is still on its way, and log in again."""
        self.recent.clear()
        self._note(reset="")
        self._noting_failure("reset", self._start_afresh)

    def _start_afresh(self) -> None:
        if not self._cleared():
            self.close()
            self.open()
            self._drain()
        if self.log_in:
            self._log_in_unseen(self.log_in)

    def _cleared(self) -> bool:
        """Try to discard pending input without reopening, and return whether that worked."""
        # On a socket, pyvisa's clear() and flush() miss a late reply, and hang once the peer has gone.
        if not self.is_open or self.is_socket:
            return False
        try:
            if self.is_serial:
                self._drain()
            else:
                self._resource.clear()
        except _FAILURES:
            return False
        return True

    def _log_in_unseen(self, log_in: Callable[[], None]) -> None:
        """Log in, keeping all of it out of the log and of messages, since it may hold a password."""
        self.secrets = []
        self._is_logging_in = True
        try:
            log_in()
            if self.secrets:
                self.listen(_END_OF_SPEECH_S)  # swallow any echo of the password
        except RefusedError:  # it is not tried again, since that can lock an account
            raise InstrumentError(f"the {self.name} at {self.address} refuses the login") from None
        except InputError:
            raise
        except (LinkError, ValueError) as error:
            if self.secrets:  # the error's own text may quote them
                raise LinkError("the login was not answered as expected") from None
            raise LinkError(str(error)) from None
        finally:
            self._is_logging_in = False

    def without_secrets(self, text: str) -> str:
        """Return `text` with whatever the login has sent hidden."""
        for secret in self.secrets:
            text = text.replace(secret, HIDDEN)
        return text

    def drain(self) -> None:
        """On a serial line, discard input until it falls quiet."""
        self._noting_failure("drain", self._drain)

    def _drain(self) -> None:
        if not self.is_serial:
            return
        deadline_s = time.monotonic() + 2 * self.timeout_s
        try:
            while time.monotonic() < deadline_s:
                time.sleep(_QUIET_S)
                if not self._resource.bytes_in_buffer:
                    return
                self._resource.flush(constants.BufferOperation.discard_read_buffer)
        except _FAILURES as error:
            raise self._failure(error) from None
        raise LinkError("the line does not fall quiet; check the baud rate")

    def pause(self, duration_s: float) -> None:
        """Wait in real time, as a line needs to recover. A request to stop does not end this wait."""
        time.sleep(duration_s)

    def write(self, data: bytes) -> None:
        """Send these bytes as they are, with no line end added."""
        self._note_sent(data)
        self._noting_failure("write", self._send, data)

    def _send(self, data: bytes) -> None:
        try:
            self._resource.write_raw(data)
        except _FAILURES as error:
            raise self._failure(error) from None

    def _read(self, count: int, to_reply_end: bool) -> bytes:
        data = self._noting_failure("read", self._receive, count, to_reply_end)
        self._note_received(data)
        return data

    def _receive(self, count: int, to_reply_end: bool) -> bytes:
        try:
            return self._resource.read_bytes(count, break_on_termchar=to_reply_end)
        except _FAILURES as error:
            raise self._failure(error) from None

    def listen(self, wait_s: float) -> bytes:
        """Return whatever starts to arrive within `wait_s`, however it ends. It is empty after silence."""
        data = self._hear(wait_s)
        self._note_received(data)
        return data

    def _hear(self, wait_s: float) -> bytes:
        """Read one byte at a time, since pyvisa drops a reply that times out before its end."""
        data = b""
        deadline_s = time.monotonic() + wait_s + self.timeout_s
        with contextlib.suppress(LinkError):
            while self.is_open and len(data) < _MAX_HEARD_BYTES and time.monotonic() < deadline_s:
                with self._waiting_up_to(_END_OF_SPEECH_S if data else wait_s):
                    data += self._receive(1, to_reply_end=False)
        return data

    @contextlib.contextmanager
    def _waiting_up_to(self, wait_s: float) -> Iterator[None]:
        self._resource.timeout = 1e3 * wait_s
        try:
            yield
        finally:
            if self.is_open:
                self._resource.timeout = 1e3 * self.timeout_s

    def read_exactly(self, count: int) -> bytes:
        """Read `count` bytes, whatever they are."""
        if count > MAX_BLOCK_BYTES:
            raise LinkError(f"a reply of {count} bytes is over the limit of {MAX_BLOCK_BYTES}")
        return self._read(count, to_reply_end=False)

    def read_until(self, is_whole: Callable[[bytes], object]) -> str:
        """Read up to the next `reply_end`, again and again, until `is_whole` accepts all that has come.

        The reply is decoded as Latin-1, in which every byte is a character.
        """
        data = self._read(MAX_LINE_BYTES, to_reply_end=True)
        while not is_whole(data) and len(data) < MAX_LINE_BYTES:
            data += self._read(MAX_LINE_BYTES, to_reply_end=True)
        if len(data) >= MAX_LINE_BYTES:
            raise LinkError("the reply has no end")
        return data.decode("latin-1")

    def read_line(self) -> str:
        """Return the next line that is not blank. A binary block may have left its line end behind."""
        return self.read_until(bytes.strip).strip()

    def read_line_if_any(self) -> str:
        """Return the next line, which is empty if the instrument sends an empty one or stays silent."""
        try:
            return self.read_until(bool).strip()
        except LinkError:
            if not self.is_open:
                raise
            return ""

    def read_block(self) -> bytes:
        """Read an IEEE 488.2 block: "#", the number of digits in its length, that length, and the data.

        Any line end after the data is left unread, since not every instrument sends one.
        """
        for _ in range(_MAX_BYTES_BEFORE_BLOCK):
            mark = self.read_exactly(1)
            if mark not in b"\r\n ":
                break
        if mark != b"#":
            raise LinkError("the reply is not a block")
        digit_count = self._read_block_number(1)
        length = self._read_block_number(digit_count)
        return self.read_exactly(length)

    def _read_block_number(self, digit_count: int) -> int:
        digits = self.read_exactly(digit_count)
        if not digits.isdigit():
            raise LinkError("the reply is not a block")
        return int(digits)

    def read_slow_line(self, wait_s: float, meanwhile: Callable[[], None]) -> str:
        """Read a reply that may take `wait_s` longer than usual, such as the end of a measurement.

        A socket is watched here, since pyvisa-py would spin for the whole wait if the peer closed it.
        `meanwhile` is called about ten times a second during that.
        """
        if not isinstance(self._socket, socket.socket):
            with self._waiting_up_to(wait_s + self.timeout_s):
                return self.read_line()
        deadline_s = time.monotonic() + wait_s
        while time.monotonic() < deadline_s:
            meanwhile()
            if self._noting_failure("read", self._reply_has_begun, self._socket):
                break
        return self.read_line()

    def _reply_has_begun(self, link: socket.socket) -> bool:
        try:
            readable, _, _ = select.select([link], [], [], _PEEK_INTERVAL_S)
            if not readable:
                return False
            if link.recv(1, socket.MSG_PEEK) not in (b"\r", b"\n"):
                return True
            self._note_received(link.recv(1))  # a line end that the previous reply left behind
        except OSError as error:
            raise self._failure(error) from None
        return False

    def noted(self, name: str, value: Value) -> Value:
        """Log and return a value that steers the work but comes from no reply, such as whether time is up.

        A replay returns the logged value in its place. The value must be fit for JSON.
        """
        self._note(noted=name, value=value)
        return value

    def _failure(self, error: Exception) -> LinkError:
        """Turn any error of pyvisa into a `LinkError`."""
        if getattr(error, "error_code", None) == constants.StatusCode.error_timeout:
            return LinkError(f"no reply within {self.timeout_s:g} s")
        self.close()  # a dropped session is useless, even if `clear` then succeeds on it
        return LinkError(getattr(error, "strerror", None) or str(error))

    def _noting_failure(self, during: str, step: Callable[..., Value], *arguments: object) -> Value:
        """Run a step, and log its failure with all that a replay needs to repeat it."""
        try:
            return step(*arguments)
        except InstrumentError as error:
            self._note(failed=str(error), during=during, error=type(error).__name__, is_open=self.is_open)
            raise

    def _note_sent(self, data: bytes) -> None:
        self.bytes_moved += len(data)
        if self._is_logging_in:
            if data.strip():
                self.secrets.append(data.decode("latin-1").strip())
            return
        self.recent.append(Exchange(data))
        if self._log:
            self._note(sent=data.decode("latin-1"))

    def _note_received(self, data: bytes) -> None:
        self.bytes_moved += len(data)
        if self._is_logging_in:
            return
        if self.secrets:
            data = self.without_secrets(data.decode("latin-1")).encode("latin-1")
        if self.recent and len(self.recent[-1].received) < _MAX_HEARD_BYTES:
            self.recent[-1].received += data[:_MAX_HEARD_BYTES]
        if self._log:
            self._note(received=data.decode("latin-1"))

    def _note(self, **facts: object) -> None:
        if self._log and not self._is_logging_in:
            note(self._log, instrument=self.name, **facts)
