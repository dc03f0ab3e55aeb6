"""Put a virtual instrument on a loopback TCP port or a pseudo-terminal, with the faults that a cable can have."""

import functools
import os
import random
import re
import select
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from fiberhil.instruments.virtual.device import Device

HOST = "127.0.0.1"
LINK_FAULTS = ("delay", "garbage", "disconnect")
_MAX_MESSAGE_BYTES = 65_536
_READ_BYTES = 4096
_TICK_S = 0.05  # how often a thread that waits looks whether its wire is closed
_UNREAD_S = 1.0  # a reply that nobody reads from a pseudo-terminal for so long is lost
_WAKING_S = 5.0  # the longest that closing a listener waits for its thread
# Line noise: control characters, bytes over 127, and the characters that end or mark a reply.
_NOISE = bytes([*range(0, 9), *range(0x80, 0xB0), *b"\r\n>?"])


@dataclass
class LinkFault:
    """A fault that strikes one reply.

    Attributes
    ----------
    kind : one of `LINK_FAULTS`.
    seconds : [s] the delay or the outage, in real time.
    after : how many sound replies come first.
    """

    kind: str
    seconds: float = 0.0
    after: int = 0


class Listener:
    """A loopback TCP port that serves each client on a thread, until it is closed. Port 0 takes any free one."""

    def __init__(self, serve: Callable[[socket.socket], None], port: int = 0) -> None:
        self._serve = serve
        self._socket = socket.create_server((HOST, port))
        self.port: int = self._socket.getsockname()[1]
        self._clients: set[socket.socket] = set()
        self._closed = False
        self._thread = threading.Thread(target=self._accept_clients, daemon=True)
        self._thread.start()

    def _accept_clients(self) -> None:
        with self._socket:
            while not self._closed:
                try:
                    client, _ = self._socket.accept()
                except OSError:  # such as too many open files
                    time.sleep(_TICK_S)
                    continue
                if self._closed:
                    client.close()
                else:
                    self._clients.add(client)
                    threading.Thread(target=self._serve_client, args=(client,), daemon=True).start()

    def _serve_client(self, client: socket.socket) -> None:
        with client, suppress(OSError):
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._serve(client)
        self._clients.discard(client)

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        # The thread sleeps until a client comes, so that hundreds of idle ports cost nothing. This client wakes it.
        with suppress(OSError):
            socket.create_connection((HOST, self.port), _WAKING_S).close()
        self._thread.join(_WAKING_S)
        for client in list(self._clients):
            with suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)


class Wire:
    """An instrument's one connector.

    Parameters
    ----------
    device : Device
    pty : bool
        Serve on a pseudo-terminal, not on TCP.
    port : int
        The TCP port, or 0 for any free one.
    seed : int
        Of the line noise.

    Attributes
    ----------
    address : its VISA resource name.
    faults : those that are still to strike, in order.
    """

    def __init__(self, device: Device, pty: bool, port: int, seed: int) -> None:
        self.device = device
        self.faults: list[LinkFault] = []
        self.dead_until_s = 0.0
        self._random = random.Random(seed)
        self._closed = False
        self._listener: Listener | None = None
        if pty:
            self.address = f"ASRL{self._open_pty()}::INSTR"
        else:
            self._listener = Listener(self._serve, port)
            device.tcp_port = self._listener.port
            self.address = f"TCPIP::{HOST}::{device.tcp_port}::SOCKET"

    def _serve(self, client: socket.socket) -> None:
        self._converse(functools.partial(client.recv, _READ_BYTES), client.sendall)

    def close(self) -> None:
        self._closed = True
        if self._listener:
            self._listener.close()

    def _open_pty(self) -> str:
        """Start serving on a new pseudo-terminal, and return the name of the client's end."""
        import tty  # not on Windows

        our_end, client_end = os.openpty()  # holding the client's end open keeps the line up between clients
        tty.setraw(client_end)
        os.set_blocking(our_end, False)

        def receive() -> bytes:
            while not self._closed:
                readable, _, _ = select.select([our_end], [], [], _TICK_S)
                if readable:
                    with suppress(BlockingIOError):
                        return os.read(our_end, _READ_BYTES)
            return b""

        def send(data: bytes) -> None:
            while data:
                _, writable, _ = select.select([], [our_end], [], _UNREAD_S)
                if not writable:
                    return  # as on a real line, what nobody reads is lost
                with suppress(BlockingIOError):
                    written = os.write(our_end, data)
                    data = data[written:]

        def serve() -> None:
            while not self._closed:
                self._converse(receive, send)
            os.close(our_end)
            os.close(client_end)

        name = os.ttyname(client_end)
        threading.Thread(target=serve, daemon=True).start()
        return name

    @property
    def is_dead(self) -> bool:
        """Whether an injected outage still lasts."""
        return time.monotonic() < self.dead_until_s

    def _converse(self, receive: Callable[[], bytes], send: Callable[[bytes], object]) -> None:
        """Answer messages, which end in CR, LF or both. Returning drops the link."""
        unfinished = b""
        while True:
            data = receive()
            if not data or self.is_dead:
                return
            *messages, unfinished = re.split(rb"\r\n?|\n", unfinished + data)
            if len(unfinished) > _MAX_MESSAGE_BYTES:
                return
            for message in messages:
                if not self._answer(message.strip(), send):
                    return

    def _answer(self, message: bytes, send: Callable[[bytes], object]) -> bool:
        """Pass one message to the instrument, and send its reply. Returns whether the link is still up."""
        if not message and not self.device.takes_empty_lines():
            return True
        with self.device.world.lock:
            reply = self.device.respond(message.decode("latin-1"))
            if not reply:
                return True
            fault = self._fault_due()
        self._wait_while_held()
        return self._deliver(reply, fault, send)

    def _wait_while_held(self) -> None:
        clock = self.device.world.clock
        while not self._closed:
            wait_s = self.device.hold_until_s - clock.now_s()
            if wait_s <= 0:
                return
            time.sleep(min(wait_s / clock.speed, _TICK_S))

    def _fault_due(self) -> LinkFault | None:
        """Count one reply, and return the fault that strikes it, if any."""
        if not self.faults:
            return None
        self.faults[0].after -= 1
        if self.faults[0].after >= 0:
            return None
        return self.faults.pop(0)

    def _deliver(self, reply: bytes, fault: LinkFault | None, send: Callable[[bytes], object]) -> bool:
        """Send a reply as the fault leaves it. Returns whether the link is still up."""
        if fault and fault.kind == "disconnect":
            self.dead_until_s = time.monotonic() + fault.seconds
            return False
        if fault and fault.kind == "delay":
            time.sleep(fault.seconds)
        if fault and fault.kind == "garbage":
            reply = self._garbled(reply)
        send(reply)
        return True

    def _garbled(self, reply: bytes) -> bytes:
        """Put a burst of line noise in place of a few bytes. It may destroy the terminator, or add one."""
        start = self._random.randrange(len(reply))
        lost_bytes = self._random.randint(1, 4)
        burst = b"\xff" + bytes(self._random.choices(_NOISE, k=self._random.randint(0, 5)))
        return reply[:start] + burst + reply[start + lost_bytes :]
