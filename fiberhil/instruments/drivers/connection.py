"""Bytes to and from one VISA resource, clear of pyvisa's traps.

Resources are opened by name and never listed, since listing broadcasts on the network.
"""

import contextlib
import copy
import json
import os
import select
import socket
import time
from collections.abc import Callable
from typing import Any, Protocol, Self

import pyvisa
from pyvisa import constants

from fiberhil.core.errors import InputError, LinkError

MAX_LINE_BYTES = 65_536
MAX_BLOCK_BYTES = 32_000_000
NETCONF_SCHEME = "netconf://"
_QUIET_MS = 60
_BITS_A_BYTE = 10  # on a serial line, with its start and stop bits
# Besides VISA's own errors, pyvisa-py lets through a ValueError from USB, a RuntimeError from HiSLIP, an
# RPCError from VXI-11 and a bare Exception from a socket.
_FAILURES = (Exception,)


class Log(Protocol):
    def write(self, line: str, /) -> object: ...


def parse_address(address: str) -> Any:
    try:
        return pyvisa.rname.parse_resource_name(address)
    except ValueError:
        raise InputError(
            f"{address!r} is no VISA address; they look like TCPIP::192.0.2.1::8002::SOCKET, "
            "ASRL/dev/ttyUSB0::INSTR or GPIB0::28::INSTR"
        ) from None


def line_name(address: str) -> str:
    """Return one name for the usual spellings of an address."""
    if address.lower().startswith(NETCONF_SCHEME):
        return address.lower()
    parts = parse_address(address)
    if parts.interface_type == "ASRL" and parts.board.startswith("/"):
        return os.path.realpath(parts.board)  # such as /dev/serial/by-id/...
    return str(parts).lower().replace("localhost", "127.0.0.1")


class Connection:
    """An open resource. Every failure is a `LinkError`, after which `reset` gives a clean start.

    Parameters
    ----------
    backend : "@py" for pyvisa-py, "@ivi" for a vendor's VISA, or the path of a VISA library.
    timeout_s, baud_rate : left out, the driver's own.
    log : gets one JSON line for each message, under `name`. Its failure stops no exchange.
    prefix : picks one of several units on the line, where the driver knows of such.

    `in_step` says that the last exchange came to its end. The modules of a mainframe share it, with the connection.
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
        self.address, self.backend, self.prefix = address, backend, prefix
        self.timeout_s, self.baud_rate = timeout_s or 0.0, baud_rate
        self.is_socket, self.is_serial = self._kind_of(address)
        self.reply_end, self.in_step, self.bytes_moved = "\n", False, 0
        self._log, self.name = log, name
        self._resource: Any = None
        self._socket: socket.socket | None = None

    def _kind_of(self, address: str) -> tuple[bool, bool]:
        """Return whether it is a socket, and whether it is a serial line."""
        parts = parse_address(address)
        return parts.resource_class == "SOCKET", parts.interface_type == "ASRL"

    @property
    def serial_time_s(self) -> float:
        """How long all exchanges so far would have taken on a serial line, if the instrument has one."""
        return self.bytes_moved * _BITS_A_BYTE / self.baud_rate if self.baud_rate else 0.0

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
            resource.timeout, resource.read_termination = timeout_ms, self.reply_end
            if self.is_serial and self.baud_rate:
                resource.baud_rate = self.baud_rate
        except _FAILURES as error:
            self.close()
            raise LinkError(f"cannot open it: {' '.join(str(error).split())[:300]}") from None
        if self.is_socket:
            self._send_at_once(resource)

    def _send_at_once(self, resource: Any) -> None:
        """Turn Nagle's algorithm off, or a write followed by a query stalls for 40 ms."""
        session = getattr(resource.visalib, "sessions", {}).get(resource.session)
        self._socket = getattr(session, "interface", None)
        with contextlib.suppress(*_FAILURES):
            if isinstance(self._socket, socket.socket):  # pyvisa-py cannot set the attribute itself
                self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            else:
                resource.set_visa_attribute(constants.ResourceAttribute.tcpip_nodelay, True)

    def close(self) -> None:
        resource, self._resource, self._socket = self._resource, None, None
        if resource is not None:
            with contextlib.suppress(*_FAILURES):
                resource.close()

    def reset(self) -> None:
        """Get rid of anything that an earlier exchange may still have on its way."""
        self._note("reset", b"")
        # On a socket, clear() and flush() drop nothing that is late, and never return once the peer has gone.
        if self._resource is not None and not self.is_socket:
            with contextlib.suppress(*_FAILURES):
                (self.drain if self.is_serial else self._resource.clear)()
                return
        self.close()
        self.open()
        self.drain()

    def drain(self) -> None:
        """On a serial line, discard input until it falls quiet."""
        if not self.is_serial:
            return
        deadline_s = time.monotonic() + 2 * self.timeout_s
        try:
            while time.monotonic() < deadline_s:
                time.sleep(_QUIET_MS / 1e3)
                if not self._resource.bytes_in_buffer:
                    return
                self._resource.flush(constants.BufferOperation.discard_read_buffer)
        except _FAILURES as error:
            raise self._failure(error) from None
        raise LinkError("the line does not fall quiet; check the baud rate")

    def write(self, data: bytes) -> None:
        self._note("sent", data)
        try:
            self._resource.write_raw(data)
        except _FAILURES as error:
            raise self._failure(error) from None

    def _read(self, count: int, to_reply_end: bool) -> bytes:
        try:
            data = self._resource.read_bytes(count, break_on_termchar=to_reply_end)
        except _FAILURES as error:
            raise self._failure(error) from None
        self._note("received", data)
        return data

    def read_exactly(self, count: int) -> bytes:
        if count > MAX_BLOCK_BYTES:
            raise LinkError(f"a reply of {count} bytes is over the limit of {MAX_BLOCK_BYTES}")
        return self._read(count, False)

    def read_until(self, is_whole: Callable[[bytes], object]) -> str:
        """Read up to the reply's last character as often as it takes. Latin-1 makes any byte a character."""
        data = self._read(MAX_LINE_BYTES, True)
        while not is_whole(data) and len(data) < MAX_LINE_BYTES:
            data += self._read(MAX_LINE_BYTES, True)
        if len(data) >= MAX_LINE_BYTES:
            raise LinkError("the reply has no end")
        return data.decode("latin-1")

    def read_line(self) -> str:
        """Return the next line that holds anything: a block may have left its CR or LF behind."""
        return self.read_until(bytes.strip).strip()

    def read_line_if_any(self) -> str:
        """Return the next line, which is empty if the instrument sends an empty one or stays silent."""
        try:
            return self.read_until(bool).strip()
        except LinkError:
            if self._resource is None:
                raise
            return ""

    def read_block(self) -> bytes:
        """Read an IEEE 488.2 block, whatever it contains, and whether or not anything follows it."""
        for _ in range(8):
            if (mark := self.read_exactly(1)) not in b"\r\n ":
                break
        digits = self.read_exactly(1) if mark == b"#" else b""
        length = self.read_exactly(int(digits)) if digits.isdigit() else b""
        if not length.isdigit():
            raise LinkError("the reply is not a block")
        return self.read_exactly(int(length))

    def read_slow_line(self, wait_s: float, meanwhile: Callable[[], None]) -> str:
        """Wait for a reply that takes long by design. pyvisa-py would spin through it all if the peer closed."""
        if isinstance(self._socket, socket.socket):
            deadline_s = time.monotonic() + wait_s
            try:
                while time.monotonic() < deadline_s:
                    meanwhile()
                    if select.select([self._socket], [], [], 0.1)[0]:
                        if (first := self._socket.recv(1, socket.MSG_PEEK)) not in (b"\r", b"\n"):
                            break
                        self._note("received", self._socket.recv(len(first)))
            except OSError as error:
                raise self._failure(error) from None
            return self.read_line()
        self._resource.timeout = 1e3 * (wait_s + self.timeout_s)
        try:
            return self.read_line()
        finally:
            if self._resource is not None:
                self._resource.timeout = 1e3 * self.timeout_s

    def _failure(self, error: Exception) -> LinkError:
        timed_out = getattr(error, "error_code", None) == constants.StatusCode.error_timeout
        reason = (
            f"no reply within {self.timeout_s:g} s"
            if timed_out
            else getattr(error, "strerror", None) or str(error)
        )
        self._note("failed", reason.encode())
        if not timed_out:  # a session that has dropped is of no more use, whatever `clear` says
            self.close()
        return LinkError(reason)

    def _note(self, what: str, data: bytes) -> None:
        self.bytes_moved += len(data)
        if self._log:
            line = {
                "unix_time_s": round(time.time(), 4),
                "instrument": self.name,
                what: data.decode("latin-1"),
            }
            with contextlib.suppress(OSError, ValueError):
                self._log.write(json.dumps(line) + "\n")
