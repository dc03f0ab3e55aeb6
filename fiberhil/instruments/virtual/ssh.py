"""Put a virtual NETCONF amplifier behind a real SSH server on loopback (RFC 6242)."""

import logging
import os
import re
import secrets
import socket
import threading
from contextlib import closing, suppress
from typing import Any

from fiberhil.core.errors import LinkError
from fiberhil.instruments.drivers.netconf import VIRTUAL_CAPABILITY
from fiberhil.instruments.drivers.netconf_connection import (
    CHUNKED_FRAMING,
    CHUNKS_END,
    MESSAGE_END,
    PASSWORD_VARIABLE,
    PLAIN_FRAMING,
    framed,
    hello,
    require_extra,
)
from fiberhil.instruments.virtual.netconf import NetconfDevice
from fiberhil.instruments.virtual.wire import HOST, Wire

_CHUNK = re.compile(rb"\n#(\d{1,7})\n")
_MAX_MESSAGE_BYTES = 1_000_000
_READ_BYTES = 65_536
_LOGIN_S = 30.0


class SshWire(Wire):
    """A NETCONF amplifier's connector. It takes any user, and any password unless the client's variable holds one."""

    def __init__(self, device: NetconfDevice, port: int, seed: int) -> None:
        require_extra()
        import paramiko

        # Otherwise a client that drops its link would print a traceback.
        logging.getLogger("paramiko").addHandler(logging.NullHandler())
        self._key = paramiko.ECDSAKey.generate()
        self._password = os.environ.get(device.keys.get("password_env", PASSWORD_VARIABLE))
        self.host_key = f"{self._key.get_name()} {self._key.get_base64()}"
        super().__init__(device, False, port, seed)
        self.address = f"netconf://fiberhil@{HOST}:{device.tcp_port}"

    def _serve(self, client: socket.socket) -> None:
        import paramiko
        from paramiko import common

        started = threading.Event()
        password = self._password

        class Gate(paramiko.ServerInterface):  # type: ignore[misc]
            def check_auth_password(self, username: str, given: str) -> int:
                is_right = password is None or secrets.compare_digest(given.encode(), password.encode())
                return common.AUTH_SUCCESSFUL if is_right else common.AUTH_FAILED

            def check_channel_request(self, kind: str, chanid: int) -> int:
                if kind == "session":
                    return common.OPEN_SUCCEEDED
                return common.OPEN_FAILED_ADMINISTRATIVELY_PROHIBITED

            def check_channel_subsystem_request(self, channel: Any, name: str) -> bool:
                if name == "netconf":
                    started.set()
                return name == "netconf"

        if self.is_dead:
            return
        with (
            closing(paramiko.Transport(client)) as transport,
            suppress(paramiko.SSHException, EOFError, LinkError),
        ):
            transport.add_server_key(self._key)
            transport.start_server(server=Gate())
            channel = transport.accept(_LOGIN_S)
            if channel and started.wait(_LOGIN_S):
                self._session(channel)

    def _session(self, channel: Any) -> None:
        offered = [PLAIN_FRAMING, CHUNKED_FRAMING, VIRTUAL_CAPABILITY + self.device.world.serial]
        channel.sendall(framed(hello(offered, "<session-id>1</session-id>"), is_chunked=False))
        session = _Session(channel)
        client_hello = session.receive() or b""
        session.is_chunked = CHUNKED_FRAMING.encode() in client_hello
        for message in iter(session.receive, None):
            with self.device.world.lock:
                reply = self.device.respond(message.decode(errors="replace"))
                fault = self._fault_due()
            if self.is_dead or not self._deliver(reply, fault, session.send):
                return


class _Session:
    """The messages on one SSH channel. They are framed in chunks once both hellos have offered that."""

    def __init__(self, channel: Any) -> None:
        self._channel = channel
        self._received = b""
        self.is_chunked = False

    def receive(self) -> bytes | None:
        """Return the next message, or None if the client has gone or sends too much."""
        terminator = CHUNKS_END if self.is_chunked else MESSAGE_END
        while terminator not in self._received:
            data = self._channel.recv(_READ_BYTES)
            self._received += data
            if not data or len(self._received) >= _MAX_MESSAGE_BYTES:
                return None
        message, _, self._received = self._received.partition(terminator)
        if self.is_chunked:
            return _CHUNK.sub(b"", message)
        return message

    def send(self, reply: bytes) -> None:
        self._channel.sendall(framed(reply, self.is_chunked))
