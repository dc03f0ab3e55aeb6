"""Post each announcement to a webhook, in order, and try again until the receiver has it.

The URL may hold a secret in any of its parts, so no message, metric or file ever shows it.
"""

import base64
import http.client
import ipaddress
import json
import os
import re
import ssl
import threading
from collections import deque
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import quote, unquote, urlsplit

from fiberhil.core.errors import InputError
from fiberhil.core.version import __version__
from fiberhil.monitoring.alarms import CLEARED, RAISED, Announcement
from fiberhil.monitoring.state import State

URL_VARIABLE = "FIBERHIL_WEBHOOK_URL"
TOKEN_VARIABLE = "FIBERHIL_WEBHOOK_TOKEN"
MAX_WAITING = 10_000  # posts of 1 to 3 kB each
_TIMEOUT_S = 10.0
_FIRST_PAUSE_S = 0.25  # after a failure; it doubles with each further one
_LONGEST_PAUSE_S = 30.0
# With these statuses a receiver objects to one post, not to us. Sending it for ever would hold up all later ones.
_REFUSALS = (400, 409, 413, 415, 422)
_TRIES_OF_A_REFUSED_POST = 20  # about seven minutes
_HAS_POSTED = "has_posted"  # the setting that says that this state folder has had a webhook
_URL_CHARACTERS = "%/?:@!$&'()*+,;=[]"  # besides letters and digits, those that go out as they are


@dataclass(frozen=True, repr=False)
class Receiver:
    """Where posts go. It has no `repr`, so that no traceback or debugger shows its secrets."""

    is_https: bool
    host: str
    port: int | None
    path: str
    headers: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, url: str | None) -> Self | None:
        """Take a URL, or else the one in the environment. Returns None if there is neither."""
        url = (url or os.environ.get(URL_VARIABLE, "")).strip()
        if not url:
            return None
        try:
            parts = urlsplit(url)
            port = parts.port
            host = (parts.hostname or "").encode("idna").decode()
            is_usable = parts.scheme in ("http", "https") and re.fullmatch(r"[\w.:%-]+", host)
        except ValueError:
            is_usable = False
        if not is_usable:
            raise InputError("the webhook must be a URL such as https://controller.example/alarms")

        headers = _authorization(parts.username, parts.password)
        is_https = parts.scheme == "https"
        if headers and not (is_https or _is_loopback(host)):
            raise InputError("a token or password would cross the network unencrypted; use an https webhook")
        path = parts.path or "/"
        if parts.query:
            path += f"?{parts.query}"
        return cls(is_https, host, port, quote(path, safe=_URL_CHARACTERS), headers)

    def post(self, announcement: Announcement) -> int:
        """Send one post, and return the HTTP status. No redirect is followed, and no proxy is used."""
        headers = {
            "Content-Type": "application/json",
            "User-Agent": f"fiberhil/{__version__}",
            "Idempotency-Key": announcement["event_id"],
        }
        kind = http.client.HTTPSConnection if self.is_https else http.client.HTTPConnection
        port = self.port or kind.default_port
        with closing(kind(self.host, port, timeout=_TIMEOUT_S)) as connection:
            connection.request("POST", self.path, json.dumps(announcement).encode(), headers | self.headers)
            return connection.getresponse().status


def _authorization(user: str | None, password: str | None) -> dict[str, str]:
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if token:
        if not (token.isascii() and token.isprintable()):
            raise InputError(f"{TOKEN_VARIABLE} must be one line of ASCII characters")
        return {"Authorization": f"Bearer {token}"}
    if user is None:
        return {}
    login = f"{unquote(user)}:{unquote(password or '')}"
    return {"Authorization": f"Basic {base64.b64encode(login.encode()).decode()}"}


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _reason_of(error: Exception) -> str:
    """Word a failure without the error's own text, which may quote the URL or the receiver's reply."""
    if isinstance(error, ssl.SSLCertVerificationError):
        return "its certificate is not trusted, or is for another host"
    if isinstance(error, ssl.SSLError):
        return "the TLS handshake failed"
    if isinstance(error, TimeoutError):
        return f"no answer within {_TIMEOUT_S:g} s"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return "it gave no HTTP answer"


class Webhook:
    """The queue of posts, and the thread that sends them.

    Only the monitor's thread touches the state. It calls `stage`, saves the state, and then calls `release`, so that
    nothing is sent which a restart would not know of.

    Parameters
    ----------
    receiver : Receiver or None
        With None, posts are still queued if this state folder has ever had a webhook. They go out when it has one again.
    state : State
    say : function
        Takes a message for the user.

    Attributes
    ----------
    delivered, failures, dropped : counts of posts and of failed tries, since the start.
    """

    def __init__(self, receiver: Receiver | None, state: State, say: Callable[[str], object]) -> None:
        self._receiver = receiver
        self._state = state
        self._say = say
        self._changed = threading.Condition()
        self._waiting = deque(state.posts())
        self._staged: list[Announcement] = []
        self._finished_ids: list[str] = []
        self._is_closed = False
        self._is_failing = False
        self.delivered = 0
        self.failures = 0
        self.dropped = 0

        self._is_queueing = bool(state.setting(_HAS_POSTED))
        self.is_new = receiver is not None and not self._is_queueing
        if self.is_new:
            self._is_queueing = True
            state.put_setting(_HAS_POSTED, True)
        if receiver is not None:
            threading.Thread(target=self._send_all, name="webhook", daemon=True).start()

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    def stage(self, announcement: Announcement) -> None:
        """Add a post to the state's unsaved changes."""
        if self._is_queueing:
            self._state.put_post(announcement)
            self._staged.append(announcement)

    def release(self) -> None:
        """Let the staged posts go out, and take the finished ones out of the state."""
        with self._changed:
            if self._staged:
                self._waiting.extend(self._staged)
                self._staged.clear()
                self._changed.notify_all()
            while len(self._waiting) > MAX_WAITING:
                self._make_room()
            for event_id in self._finished_ids:
                self._state.drop_post(event_id)
            self._finished_ids.clear()

    def _make_room(self) -> None:
        """Drop the posts that the receiver needs least. The first may be on its way, so it stays."""
        if not self.dropped:
            self._say(f"Warning: over {MAX_WAITING:,} posts wait for the webhook, so old ones are dropped")
        for post in _least_needed(list(self._waiting)[1:]):
            self._waiting.remove(post)
            self._finished_ids.append(post["event_id"])
            self.dropped += 1

    def _send_all(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._is_closed)
                if self._is_closed:
                    return
                post = self._waiting[0]
            if not self._send(post):
                return
            with self._changed:
                self._waiting.popleft()
                self._finished_ids.append(post["event_id"])
                self._changed.notify_all()

    def _send(self, post: Announcement) -> bool:
        """Try one post until it is delivered or given up. Returns False if the webhook is closed first."""
        assert self._receiver
        pause_s = _FIRST_PAUSE_S
        refusals = 0
        while True:
            try:
                status = self._receiver.post(post)
            except (OSError, ValueError, http.client.HTTPException) as error:
                self._note_failure(_reason_of(error))
            else:
                if 200 <= status < 300:
                    self._note_delivery()
                    return True
                is_redirect = 300 <= status < 400
                advice = ", a redirect, which is not followed; give the final URL" if is_redirect else ""
                self._note_failure(f"it answers with status {status}{advice}")
                refusals += status in _REFUSALS
            if refusals == _TRIES_OF_A_REFUSED_POST:
                self.dropped += 1
                self._say(f"Warning: the webhook keeps refusing the post for {post['id']}, so it is dropped")
                return True
            with self._changed:
                if self._changed.wait_for(lambda: self._is_closed, pause_s):
                    return False
            pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)

    def _note_delivery(self) -> None:
        self.delivered += 1
        if self._is_failing:
            self._say("The webhook answers again")
        self._is_failing = False

    def _note_failure(self, reason: str) -> None:
        self.failures += 1
        if not self._is_failing:
            self._say(f"Warning: cannot post to the webhook: {reason}. Posts are kept, and tried again")
        self._is_failing = True

    def close(self, wait_s: float) -> None:
        """Give the waiting posts so long [s] to go out. Those that are left stay in the state."""
        with self._changed:
            if self._receiver is not None:
                self._changed.wait_for(lambda: not self._waiting, wait_s)
            self._is_closed = True
            self._changed.notify_all()
        self.release()


def _least_needed(posts: list[Announcement]) -> list[Announcement]:
    """Return all posts of the oldest alarm that has come and gone among these, or else the oldest post.

    A receiver that never hears of such an alarm still knows which ones stand.
    """
    since_raised: dict[str, list[Announcement]] = {}
    for post in posts:
        if post["state"] == RAISED:
            since_raised[post["id"]] = []
        if post["id"] in since_raised:
            since_raised[post["id"]].append(post)
            if post["state"] == CLEARED:
                return since_raised[post["id"]]
    return posts[:1]
