"""Serve the viewer to this computer's own browser, and to nothing else."""

import asyncio
import logging
import secrets
import threading
from collections.abc import Callable
from concurrent.futures import Future
from importlib.resources import files
from typing import Any, NamedTuple

import tornado.netutil
import tornado.web
from bokeh.document import Document
from bokeh.server.server import BaseServer
from bokeh.server.tornado import BokehTornado
from tornado.httpserver import HTTPServer
from tornado.httputil import HTTPHeaders, HTTPMessageDelegate, HTTPServerRequest
from tornado.ioloop import IOLoop

from fiberhil.core.errors import InputError

LOOPBACK = "127.0.0.1"
_TOKEN_BYTES = 32
_HOST_NAMES = (LOOPBACK, "localhost")
_LARGEST_MESSAGE_BYTES = 1_000_000  # the job's form with 1,000 closures is the largest that the page sends


class _PackageFile(NamedTuple):
    package: str
    name: str
    content_type: str


# Everything that is served besides the page and its web socket, by its path.
_ASSETS = {
    "/bokeh.js": _PackageFile("bokeh.server", "static/js/bokeh.min.js", "text/javascript"),
    "/viewer.js": _PackageFile("fiberhil.viewer", "templates/viewer.js", "text/javascript"),
    "/viewer.css": _PackageFile("fiberhil.viewer", "templates/viewer.css", "text/css"),
}
_PATHS = ("/", "/ws", *_ASSETS)
_HEADERS = {
    # Only our two scripts may run, whatever a file's text holds, and the page may contact no other server.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; img-src data: blob:; "
    "style-src 'self' 'unsafe-inline'; form-action 'none'; base-uri 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",  # the address holds the token
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}


class _Asset(tornado.web.RequestHandler):
    def get(self) -> None:
        asset = _ASSETS[self.request.path]
        self.set_header("Content-Type", f"{asset.content_type}; charset=utf-8")
        self.write(files(asset.package).joinpath(asset.name).read_bytes())


class _Refusal(tornado.web.RequestHandler):
    def initialize(self, status: int, reason: str) -> None:
        self._status = status
        self._why = reason

    def prepare(self) -> None:
        self.set_status(self._status)
        self.set_header("Content-Type", "text/plain")
        self.finish(self._why)


class _Redirection(tornado.web.RequestHandler):
    def initialize(self, url: str) -> None:
        self._url = url

    def get(self) -> None:
        self.redirect(self._url)


class _WithOurHeaders(tornado.web.OutputTransform):
    def transform_first_chunk(
        self, status_code: int, headers: HTTPHeaders, chunk: bytes, finishing: bool
    ) -> tuple[int, HTTPHeaders, bytes]:
        headers.update(_HEADERS)
        return status_code, headers, chunk


class _PrivateApplication(BokehTornado):  # type: ignore[misc]
    """Every request is checked here, before any of Bokeh's handlers sees it."""

    def __init__(self, start_session: Callable[[Document], None], port: int, token: str) -> None:
        self._hosts = [f"{name}:{port}" for name in _HOST_NAMES]
        self._access_token = token
        self.tickets: set[bytes] = set()  # each can be exchanged for the token, once
        super().__init__(
            start_session,
            extra_websocket_origins=self._hosts,
            extra_patterns=[(path, _Asset) for path in _ASSETS],
            websocket_max_message_size_bytes=_LARGEST_MESSAGE_BYTES,
            include_headers=[],
            include_cookies=[],  # a browser sends every port the cookies of other programs on this host
            transforms=[_WithOurHeaders],
            log_function=lambda handler: None,  # a log line would reveal the token
        )

    def find_handler(self, request: HTTPServerRequest, **kwargs: Any) -> Any:
        host = request.headers.get("Host", "")
        own_origin = f"http://{host}"
        # Another site can point its own name at this address, so the host is checked. Its pages can also open a web
        # socket to any host, so the origin is checked too.
        if host not in self._hosts or request.headers.get("Origin", own_origin) != own_origin:
            return self._refusal(request, 403, "The viewer answers only its own page.")
        given = request.query_arguments.get("token", [b""])[0]
        if given in self.tickets:
            self.tickets.remove(given)
            return self.get_handler_delegate(request, _Redirection, {"url": f"/?token={self._access_token}"})
        if not secrets.compare_digest(given, self._access_token.encode()):
            return self._refusal(request, 403, "Open the whole address that `fiberhil view` has printed.")
        if request.path not in _PATHS:
            return self._refusal(request, 404, "There is no such page.")
        return super().find_handler(request, **kwargs)

    def _refusal(self, request: HTTPServerRequest, status: int, reason: str) -> HTTPMessageDelegate:
        return self.get_handler_delegate(request, _Refusal, {"status": status, "reason": reason})


class Server:
    """Serves from a thread of its own. All of the viewer's later work is done in that thread.

    Parameters
    ----------
    start_session : function
        Fills the document of a new browser tab. It is also given the token, for the page's links.
    port : int
        0 takes any free port.
    """

    def __init__(self, start_session: Callable[[Document, str], None], port: int) -> None:
        try:
            self._sockets = tornado.netutil.bind_sockets(port, LOOPBACK)
        except OSError as error:
            raise InputError(f"cannot listen on port {port}: {error.strerror}") from None
        port = self._sockets[0].getsockname()[1]
        token = secrets.token_urlsafe(_TOKEN_BYTES)
        self._page = f"http://{LOOPBACK}:{port}/"
        self.address = f"{self._page}?token={token}"
        self._application = _PrivateApplication(lambda document: start_session(document, token), port, token)
        self._stopping: Future[None] = Future()
        started: Future[None] = Future()
        self._thread = threading.Thread(target=self._run, args=[started], name="viewer", daemon=True)
        self._thread.start()
        started.result()

    def _run(self, started: "Future[None]") -> None:
        try:
            asyncio.run(self._serve(started))
        except Exception as error:
            if started.done():
                raise
            started.set_exception(error)

    async def _serve(self, started: "Future[None]") -> None:
        logging.getLogger("bokeh.server").setLevel(logging.ERROR)  # a tab that closes is worth no warning
        http_server = HTTPServer(self._application, max_body_size=_LARGEST_MESSAGE_BYTES)
        http_server.add_sockets(self._sockets)
        server = BaseServer(IOLoop.current(), self._application, http_server)
        server.start()
        started.set_result(None)
        await asyncio.wrap_future(self._stopping)
        server.stop()
        await http_server.close_all_connections()

    def address_for_one_use(self) -> str:
        """Return an address that works only once. Use it to start a browser, whose arguments other users can read."""
        ticket = secrets.token_urlsafe(_TOKEN_BYTES)
        self._application.tickets.add(ticket.encode())
        return f"{self._page}?token={ticket}"

    def close(self) -> None:
        """Stop serving. A change that is being saved is finished first."""
        if not self._stopping.done():
            self._stopping.set_result(None)
        self._thread.join()
