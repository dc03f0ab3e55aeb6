"""A NETCONF session over SSH (RFC 6241 and 6242) that can only read. Its libraries are the extra `netconf`."""

import getpass
import importlib.util
import ipaddress
import itertools
import os
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urlsplit

from fiberhil.core.errors import FiberhilError, InputError, LinkError, RefusedError
from fiberhil.instruments.drivers.connection import HIDDEN, NETCONF_SCHEME, Connection, LineKind
from fiberhil.instruments.drivers.ssh_login import Login, logged_in

PASSWORD_VARIABLE = "FIBERHIL_NETCONF_PASSWORD"
DEFAULT_PORT = 830
MAX_REPLY_BYTES = 4_000_000  # the channel monitors of a ROADM take a fortieth of this
BASE = "urn:ietf:params:xml:ns:netconf:base:1.0"
PLAIN_FRAMING = "urn:ietf:params:netconf:base:1.0"
CHUNKED_FRAMING = "urn:ietf:params:netconf:base:1.1"
MESSAGE_END = b"]]>]]>"
CHUNKS_END = b"\n##\n"
_CHUNK_HEADER = re.compile(rb"\s*#(?P<size>\d{1,10}|#)\n")  # a size of "#" ends the message
_LONGEST_HEADER = 20  # bytes, with some white space before it
# A document type, or any encoding but UTF-8, which could hide one from this search. NETCONF allows neither.
_FORBIDDEN = re.compile(
    rb"<!DOCTYPE|\A\W*<\?xml[^>]*encoding\s*=\s*(?![\"']utf-8[\"'])[\"']|\x00", re.IGNORECASE
)
# A unit that ignores the filter sends its whole configuration, accounts included.
_SECRET_LEAF = re.compile(
    rb"(<[\w:.-]{0,60}(?:passw|secret|private-key|community)[^<>]{0,200}>)[^<]+", re.IGNORECASE
)
Element = Any  # of lxml


def parsed(text: str | bytes) -> Element:
    """Parse XML safely: no entity is expanded, and nothing is fetched."""
    from lxml import etree

    data = text.encode() if isinstance(text, str) else text
    if _FORBIDDEN.search(data):
        raise LinkError("a reply declares a document type or another encoding, which NETCONF forbids")
    parser = etree.XMLParser(resolve_entities=False, no_network=True, load_dtd=False, remove_comments=True)
    try:
        return etree.fromstring(data.strip(), parser)
    except etree.XMLSyntaxError as error:
        raise LinkError(f"a reply is no XML: {str(error)[:100]}") from None


def require_extra() -> None:
    """Raise unless the libraries of the extra `netconf` are installed."""
    if not all(importlib.util.find_spec(name) for name in ("paramiko", "lxml")):
        raise InputError('NETCONF needs the extra `netconf`: pip install ".[netconf]"')


def hello(capabilities: Sequence[str], more: str = "") -> bytes:
    """Return the message with which each side starts a session. `more` is XML to add after the capabilities."""
    listed = "".join(f"<capability>{capability}</capability>" for capability in capabilities)
    return f'<hello xmlns="{BASE}"><capabilities>{listed}</capabilities>{more}</hello>'.encode()


def framed(message: bytes, is_chunked: bool) -> bytes:
    """Frame a message as one chunk, for NETCONF 1.1, or with the end mark of NETCONF 1.0."""
    if is_chunked:
        return b"\n#%d\n" % len(message) + message + CHUNKS_END
    return message + MESSAGE_END


class NetconfConnection(Connection):
    """A session with netconf://user@host:port. It can send no request but `get`, not even close-session."""

    host_key: str | None = None
    password_env = PASSWORD_VARIABLE
    capabilities: Sequence[str] = ()
    _transport: Any = None

    def _kind_of(self, address: str) -> LineKind:
        require_extra()
        with suppress(ValueError):
            parts = urlsplit(address)
            if address.lower().startswith(NETCONF_SCHEME) and parts.hostname and parts.password is None:
                self._host = parts.hostname
                self._port = parts.port or DEFAULT_PORT
                self._user = unquote(parts.username or "")
                return LineKind(is_socket=True, is_serial=False)
        raise InputError(
            "a NETCONF address looks like netconf://operator@192.0.2.20:830, and holds no password"
        )

    def _password(self) -> str | None:
        """Return the password from the environment, or None if there is none to try.

        On loopback an empty one is tried, which a virtual unit accepts. A real unit would count it as a failed login.
        """
        with suppress(ValueError):
            if ipaddress.ip_address(self._host).is_loopback:
                return os.environ.get(self.password_env, "")
        return os.environ.get(self.password_env) or None

    def open(self) -> None:
        login = Login(
            host=self._host,
            port=self._port,
            user=self._user or getpass.getuser(),
            password=self._password(),
            password_env=self.password_env,
            host_key=self.host_key,
            timeout_s=self.timeout_s,
        )
        try:
            self._transport = logged_in(login)
            self._resource = self._transport.open_session(timeout=self.timeout_s)
            self._resource.settimeout(self.timeout_s)
            self._resource.invoke_subsystem("netconf")
            self._exchange_hellos()
        except FiberhilError:
            self.close()
            raise
        except Exception as error:  # paramiko's own, the socket's, or EOFError
            self.close()
            raise LinkError(f"cannot open it: {_one_line(error)}") from None

    def _exchange_hellos(self) -> None:
        self._pending = bytearray()
        self._is_chunked = False
        self._message_ids = itertools.count(1)
        self._resource.sendall(framed(hello([PLAIN_FRAMING, CHUNKED_FRAMING]), is_chunked=False))
        message = self._next_message()
        xml_start = max(message.find(b"<"), 0)  # a login script may have printed something first
        their_hello = parsed(message[xml_start:])
        self.capabilities = [(leaf.text or "").strip() for leaf in their_hello.iter("{*}capability")]
        self._is_chunked = CHUNKED_FRAMING in self.capabilities

    def close(self) -> None:
        transport = self._transport
        self._transport = self._resource = None
        if transport is not None:
            with suppress(Exception):
                transport.close()

    def _start_afresh(self) -> None:
        self.close()
        self.open()

    def _next_message(self) -> bytes:
        """Read one message, within the time-out and the limit on its size."""
        self._deadline_s = time.monotonic() + self.timeout_s
        self._bytes_of_message = len(self._pending)
        if self._is_chunked:
            return self._read_chunks()
        return self._read_to_end_mark()

    def _read_to_end_mark(self) -> bytes:
        while MESSAGE_END not in self._pending:
            self._take_more()
        message = self._consume(self._pending.find(MESSAGE_END))
        self._consume(len(MESSAGE_END))
        return message

    def _read_chunks(self) -> bytes:
        chunks: list[bytes] = []
        while True:
            size = self._read_chunk_size()
            if size is None:
                return b"".join(chunks)
            while len(self._pending) < size:
                self._take_more()
            chunks.append(self._consume(size))

    def _read_chunk_size(self) -> int | None:
        """Consume a chunk's header, and return the size that it gives. None marks the end of the message."""
        while True:
            header = _CHUNK_HEADER.match(bytes(self._pending[:_LONGEST_HEADER]))
            if header:
                break
            if len(self._pending) >= _LONGEST_HEADER:
                raise LinkError("a reply is not framed as NETCONF 1.1 says")
            self._take_more()
        self._consume(header.end())
        if header["size"] == b"#":
            return None
        return int(header["size"])

    def _consume(self, count: int) -> bytes:
        """Remove the first `count` pending bytes, and return them."""
        data = bytes(self._pending[:count])
        del self._pending[:count]
        return data

    def _take_more(self) -> None:
        """Wait for more bytes from the unit, and add them to those pending."""
        self._resource.settimeout(max(self._deadline_s - time.monotonic(), 1e-3))
        try:
            data = self._resource.recv(65_536)
        except TimeoutError:
            raise LinkError(f"no reply within {self.timeout_s:g} s") from None
        if not data:
            raise LinkError("the unit has closed the session")
        self._pending += data
        self._bytes_of_message += len(data)
        if self._bytes_of_message > MAX_REPLY_BYTES:
            raise LinkError(f"a reply is over the limit of {MAX_REPLY_BYTES:,} bytes")

    def get(self, subtrees: Sequence[str]) -> Element:
        """Send `get` with these XML subtrees as its filter, and return the reply's `data` element."""
        self._note_sent("".join(subtrees).encode())
        text = self._noting_failure("read", self._request, subtrees)
        self._note_received(text)
        reply = parsed(text)
        for error in reply.iterfind("{*}rpc-error"):
            severity = error.findtext("{*}error-severity") or ""
            if severity.strip() != "warning":
                reason = error.findtext("{*}error-message") or error.findtext("{*}error-tag") or ""
                raise RefusedError(f"get was refused: {' '.join(reason.split())[:200]}")
        data = reply.find("{*}data")
        if data is None:
            raise LinkError("the reply holds no data")
        return data

    def _request(self, subtrees: Sequence[str]) -> bytes:
        """Send one request, and return its reply with any secret hidden.

        The reply's message-id needs no check: every failure starts a new session, so no stale reply can arrive.
        """
        request = f'<get><filter type="subtree">{"".join(subtrees)}</filter></get>'
        message = f'<rpc xmlns="{BASE}" message-id="{next(self._message_ids)}">{request}</rpc>'
        try:
            self._resource.settimeout(self.timeout_s)
            self._resource.sendall(framed(message.encode(), self._is_chunked))
            reply = self._next_message()
        except LinkError:
            raise
        except Exception as error:
            raise LinkError(_one_line(error)) from None
        return _SECRET_LEAF.sub(rb"\1" + HIDDEN.encode(), reply)


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())[:300] or type(error).__name__
