"""A controller on a socket or a serial line, made to look like a Python function."""

import math
import socket
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import serial

from fiberhil.core.arguments import argument
from fiberhil.core.checks import in_range
from fiberhil.core.errors import ControllerError, InputError
from fiberhil.instruments.controllers import protocol
from fiberhil.simulator.edfa.plant import Readings

LOOPBACK = "127.0.0.1"
_CONNECT_S = 120.0  # time for a person to start the controller in another terminal
_RESEND_S = 0.25  # how often the first readings are repeated to a board that is still starting
_SINGLE_PRECISION = 1e-6  # the relative error of a value that has passed through a float32


class RemoteController(ABC):
    """Call it with the readings, and it returns the commands that the far end answers with."""

    def __init__(self, timeout_s: float) -> None:
        self._timeout_s = timeout_s
        self._received = b""
        self._period = 0
        self._spare_answers = 0  # answers that may still arrive to repeats of the first readings

    @abstractmethod
    def send(self, frame: bytes) -> None:
        """Send one whole frame."""

    @abstractmethod
    def _read(self, count: int) -> bytes:
        """Return from 1 to `count` bytes, or raise TimeoutError."""

    def __call__(self, now: Readings) -> dict[str, float]:
        if now.time_s == 0:  # a new run begins
            self._period = 0
        else:
            self._period += 1
        try:
            command = self._exchange(protocol.readings_frame(self._period, now))
        except (TimeoutError, serial.SerialTimeoutException):
            problem = f"the controller gave no answer for {self._timeout_s:g} s"
            if self._received:
                problem += f", after {len(self._received)} of a command's {protocol.COMMAND_BYTES} bytes"
            raise ControllerError(f"{problem}; {argument('timeout_s')} sets how long to wait") from None
        except OSError:
            raise ControllerError("the controller disconnected") from None
        return {
            "pump1_current_ma": _at_limit(command.pump1_current_ma, now.pump1_limit_ma),
            "pump2_current_ma": _at_limit(command.pump2_current_ma, now.pump2_limit_ma),
            "voa_db": command.voa_db,
        }

    def _exchange(self, frame: bytes) -> protocol.Command:
        self.send(frame)
        return self._answer()

    def _answer(self) -> protocol.Command:
        """Return the command for this period, skipping any spare answers to the first."""
        command = self._next_command()
        while command.period == 0 and self._period > 0 and self._spare_answers:
            self._spare_answers -= 1
            command = self._next_command()
        if command.period != self._period:
            raise ControllerError(
                f"the controller answered period {self._period} with the number {command.period}"
            )
        return command

    def _next_command(self) -> protocol.Command:
        while True:
            if len(self._received) >= protocol.HEADER_BYTES:
                protocol.check_header(self._received)
            if len(self._received) >= protocol.COMMAND_BYTES:
                break
            self._received += self._read(protocol.COMMAND_BYTES - len(self._received))
        frame = self._received[: protocol.COMMAND_BYTES]
        self._received = self._received[protocol.COMMAND_BYTES :]
        return protocol.command_from(frame)


def _at_limit(current_ma: float, limit_ma: float) -> float:
    """Snap a current to its limit if only rounding separates them, since it must not exceed that."""
    if math.isclose(current_ma, limit_ma, rel_tol=_SINGLE_PRECISION):
        return limit_ma
    return current_ma


class _SocketController(RemoteController):
    def __init__(self, connection: socket.socket, timeout_s: float) -> None:
        super().__init__(timeout_s)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.settimeout(timeout_s)
        self._connection = connection

    def send(self, frame: bytes) -> None:
        self._connection.sendall(frame)

    def _read(self, count: int) -> bytes:
        data = self._connection.recv(count)
        if not data:
            raise ConnectionError
        return data


class _SerialController(RemoteController):
    def __init__(self, port: serial.Serial, timeout_s: float) -> None:
        super().__init__(timeout_s)
        self._port = port
        self._has_answered = False

    def send(self, frame: bytes) -> None:
        self._port.write(frame)

    def _read(self, count: int) -> bytes:
        data = self._port.read(min(max(self._port.in_waiting, 1), count))
        if not data:
            raise TimeoutError
        return data

    def _exchange(self, frame: bytes) -> protocol.Command:
        if self._has_answered:
            return super()._exchange(frame)
        self._wake(frame)
        self._has_answered = True
        return self._answer()

    def _wake(self, frame: bytes) -> None:
        """Repeat the first frame until an answer begins. Many boards restart and print text when their port opens."""
        deadline_s = time.monotonic() + self._timeout_s
        self._port.timeout = min(_RESEND_S, self._timeout_s)
        self.send(frame)
        heard = b""
        while True:
            frame_start = protocol.FRAME_START.search(heard)
            if frame_start:
                break
            if time.monotonic() > deadline_s:
                if heard:
                    raise ControllerError(f"the controller sent bytes but no frame; check {argument('baud')}")
                raise TimeoutError
            try:
                # The last few bytes are kept, in case a header has arrived only in part.
                heard = heard[-protocol.HEADER_BYTES :] + self._read(protocol.COMMAND_BYTES)
            except TimeoutError:
                self.send(frame)
                self._spare_answers += 1
        self._received = heard[frame_start.start() :]
        self._port.timeout = self._timeout_s


@contextmanager
def _ending_session(controller: RemoteController) -> Iterator[RemoteController]:
    """Tell the controller that the session is over, however the block ends."""
    try:
        yield controller
    finally:
        with suppress(OSError):  # it may have disconnected, and that has been reported
            controller.send(protocol.end_frame())


def _host_and_port(listen: int | str) -> tuple[str, int]:
    host, _, port = str(listen).strip().rpartition(":")
    if not port.isdecimal():
        raise InputError(f"{argument('listen')} takes PORT or HOST:PORT, and got {listen!r:.60}")
    return host or LOOPBACK, int(in_range("the port", int(port), 0, 65_535))


@contextmanager
def on_socket(
    listen: int | str, timeout_s: float, announce: Callable[[str], None]
) -> Iterator[RemoteController]:
    """Wait for one controller to connect, and yield it.

    Parameters
    ----------
    listen : int or str
        A port on loopback, or "HOST:PORT". Port 0 takes a free one.
    timeout_s : float
        [s] The longest wait for an answer.
    announce : callable
        It is called with the address, once that accepts connections.
    """
    host, port = _host_and_port(listen)
    try:
        server = socket.create_server((host, port))
    except OSError as error:
        raise InputError(f"cannot listen on {host}:{port}: {error.strerror}") from None
    with server:
        wait_s = max(_CONNECT_S, timeout_s)
        server.settimeout(wait_s)
        announce(f"{host}:{server.getsockname()[1]}")
        try:
            connection, _ = server.accept()
        except TimeoutError:
            raise ControllerError(f"no controller connected within {wait_s:g} s") from None
    with connection, _ending_session(_SocketController(connection, timeout_s)) as controller:
        yield controller


@contextmanager
def on_serial_line(device: str, baud: int, timeout_s: float) -> Iterator[RemoteController]:
    """Open a controller's serial port, with 8 data bits, no parity and one stop bit, and yield the controller.

    Parameters
    ----------
    device : str
        The port, such as /dev/ttyACM0 or COM3.
    baud : int
        The baud rate.
    timeout_s : float
        [s] The longest wait for an answer.
    """
    try:
        port = serial.Serial(device, baud, timeout=timeout_s, write_timeout=timeout_s, exclusive=True)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"cannot use {device} as a serial line: {reason}") from None
    with port, _ending_session(_SerialController(port, timeout_s)) as controller:
        yield controller
