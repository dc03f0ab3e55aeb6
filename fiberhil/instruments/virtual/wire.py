"""Put a virtual instrument on a loopback TCP port or a pty, with the faults that a cable can have."""

import contextlib
import functools
import os
import random
import re
import select
import socket
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from fiberhil.instruments.virtual.device import Device

HOST = "127.0.0.1"
LINK_FAULTS = ("delay", "garbage", "disconnect")
_MAX_MESSAGE_BYTES = 65_536
_TICK_S = 0.05
_NOISE = bytes([*range(0, 9), *range(0x80, 0xB0), *b"\r\n>?"])


@dataclass
class LinkFault:
    """It strikes the reply that follows `after` sound ones. `seconds` is the delay, or the outage, in real time."""

    kind: str
    seconds: float = 0.0
    after: int = 0


class Listener:
    """A loopback TCP port that serves each client on a thread, until it is closed."""

    def __init__(self, serve: Callable[[socket.socket], None], port: int = 0) -> None:
        self._socket, self._serve = socket.create_server((HOST, port)), serve
        self._socket.settimeout(_TICK_S)
        self.port: int = self._socket.getsockname()[1]
        self._clients: set[socket.socket] = set()
        self._closed = False
        self._thread = threading.Thread(target=self._accept, daemon=True)
        self._thread.start()

    def _accept(self) -> None:
        with self._socket:
            while not self._closed:
                with contextlib.suppress(OSError):
                    client, _ = self._socket.accept()
                    self._clients.add(client)
                    threading.Thread(target=self._client, args=(client,), daemon=True).start()

    def _client(self, client: socket.socket) -> None:
        with client, contextlib.suppress(OSError):
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._serve(client)
        self._clients.discard(client)

    def close(self) -> None:
        self._closed = True
        self._thread.join()
        for client in list(self._clients):
            with contextlib.suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)


class Wire:
    """An instrument's one connector. `address` is its VISA resource name."""

    def __init__(self, device: Device, pty: bool, port: int, seed: int) -> None:
        self.device, self.faults = device, list[LinkFault]()
        self._draws, self.dead_until_s, self._closed = random.Random(seed), 0.0, False
        self._listener: Listener | None = None
        if pty:
            self.address = f"ASRL{self._open_pty()}::INSTR"
        else:
            self._listener = Listener(self._serve, port)
            device.tcp_port = self._listener.port
            self.address = f"TCPIP::{HOST}::{device.tcp_port}::SOCKET"

    def _serve(self, client: socket.socket) -> None:
        self._converse(functools.partial(client.recv, 4096), client.sendall)

    def close(self) -> None:
        self._closed = True
        if self._listener:
            self._listener.close()

    def _open_pty(self) -> str:
        import tty  # not on Windows

        ours, theirs = os.openpty()  # holding their end open keeps the line up between clients
        tty.setraw(theirs)
        os.set_blocking(ours, False)

        def receive() -> bytes:
            while not self._closed:
                if select.select([ours], [], [], _TICK_S)[0]:
                    with contextlib.suppress(BlockingIOError):
                        return os.read(ours, 4096)
            return b""

        def send(data: bytes) -> None:
            # As on a real line, what nobody reads is lost.
            while data and select.select([], [ours], [], 20 * _TICK_S)[1]:
                with contextlib.suppress(BlockingIOError):
                    data = data[os.write(ours, data) :]

        def serve() -> None:
            while not self._closed:
                self._converse(receive, send)
            os.close(ours)
            os.close(theirs)

        name = os.ttyname(theirs)
        threading.Thread(target=serve, daemon=True).start()
        return name

    def _converse(self, receive: Callable[[], bytes], send: Callable[[bytes], object]) -> None:
        """Answer messages, which end in CR, LF or both. Returning drops the link."""
        world, pending = self.device.world, b""
        while (data := receive()) and time.monotonic() >= self.dead_until_s:
            *messages, pending = re.split(rb"\r\n?|\n", pending + data)
            if len(pending) > _MAX_MESSAGE_BYTES:
                return
            for message in map(bytes.strip, messages):
                if not (message or self.device.takes_empty_lines()):
                    continue
                with world.lock:
                    reply = self.device.respond(message.decode("latin-1"))
                    fault = self._due() if reply and self.faults else None
                while (
                    reply
                    and not self._closed
                    and (wait_s := self.device.hold_until_s - world.clock.now_s()) > 0
                ):
                    time.sleep(min(wait_s / world.clock.speed, _TICK_S))
                if reply and not self.deliver(reply, fault, send):
                    return

    def deliver(self, reply: bytes, fault: LinkFault | None, send: Callable[[bytes], object]) -> bool:
        """Send a reply as the fault leaves it. Returns whether the link is still up."""
        if fault and fault.kind == "disconnect":
            self.dead_until_s = time.monotonic() + fault.seconds
            return False
        if fault and fault.kind == "delay":
            time.sleep(fault.seconds)
        send(self._garbled(reply) if fault and fault.kind == "garbage" else reply)
        return True

    def _due(self) -> LinkFault | None:
        self.faults[0].after -= 1
        return self.faults.pop(0) if self.faults[0].after < 0 else None

    def _garbled(self, reply: bytes) -> bytes:
        """Put a burst of line noise in place of a few bytes, which may be the terminator or add one."""
        start, lost = self._draws.randrange(len(reply)), self._draws.randint(1, 4)
        burst = b"\xff" + bytes(self._draws.choices(_NOISE, k=self._draws.randint(0, 5)))
        return reply[:start] + burst + reply[start + lost :]
