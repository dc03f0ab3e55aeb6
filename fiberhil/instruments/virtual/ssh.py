"""Put a virtual NETCONF amplifier behind a real SSH server on loopback (RFC 6242)."""

import logging
import os
import re
import secrets
import socket
import threading
from collections.abc import Iterator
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
_MAX_MESSAGE_BYTES, _LOGIN_S = 1_000_000, 30.0


class SshWire(Wire):
    """It takes any user. It takes any password too, unless the variable that a client would read holds one."""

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

        started, password = threading.Event(), self._password

        class Gate(paramiko.ServerInterface):  # type: ignore[misc]
            def check_auth_password(self, username: str, given: str) -> int:
                is_right = password is None or secrets.compare_digest(given.encode(), password.encode())
                return common.AUTH_SUCCESSFUL if is_right else common.AUTH_FAILED

            def check_channel_request(self, kind: str, chanid: int) -> int:
                return (
                    common.OPEN_SUCCEEDED
                    if kind == "session"
                    else common.OPEN_FAILED_ADMINISTRATIVELY_PROHIBITED
                )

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
            if (channel := transport.accept(_LOGIN_S)) and started.wait(_LOGIN_S):
                self._session(channel)

    def _session(self, channel: Any) -> None:
        offered = [PLAIN_FRAMING, CHUNKED_FRAMING, VIRTUAL_CAPABILITY + self.device.world.serial]
        channel.sendall(framed(hello(offered, "<session-id>1</session-id>"), is_chunked=False))
        is_chunked = False

        def messages() -> Iterator[bytes]:
            pending = b""
            while len(pending) < _MAX_MESSAGE_BYTES:
                message, end, rest = pending.partition(CHUNKS_END if is_chunked else MESSAGE_END)
                if end:
                    pending = rest
                    yield _CHUNK.sub(b"", message) if is_chunked else message
                elif data := channel.recv(65_536):
                    pending += data
                else:
                    return

        def send(reply: bytes) -> None:
            channel.sendall(framed(reply, is_chunked))

        incoming = messages()
        is_chunked = CHUNKED_FRAMING.encode() in next(incoming, b"")
        for message in incoming:
            with self.device.world.lock:
                reply = self.device.respond(message.decode(errors="replace"))
                fault = self._fault_due()
            if self.is_dead or not self._deliver(reply, fault, send):
                return
