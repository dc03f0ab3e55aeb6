"""What can be made to go wrong on virtual instruments, and how another process asks for it."""

import json
import socket
from typing import Annotated, Any, Self

from pydantic import model_validator

from fiberhil.core.config import Config, named, within
from fiberhil.core.errors import InputError, LinkError
from fiberhil.instruments.virtual.wire import HOST, LINK_FAULTS, LinkFault

MAX_REQUEST_BYTES = 4096
_DEFAULT_DELAY_S = 3.0  # longer than most drivers wait for a reply
_REPLY_TIMEOUT_S = 30.0


class Injection(Config):
    """A physical fault, a change of conditions, or a fault of one instrument's link.

    Attributes
    ----------
    role : on a bench, the instrument whose link fails. In a network, the name of whatever is meant.
    dark_channels : the source's channels that are switched off from now on, counted from 1.
    after : how many sound replies come before the one that a link fault strikes.
    """

    fault: str | None = None
    severity_db: float | None = None
    port: int | None = None
    position_m: float | None = None
    branch: str | None = None
    temperature_c: Annotated[float, within(-20, 90)] | None = None
    dark_channels: tuple[int, ...] | None = None
    analyzer_at: Annotated[str, named("side", ["input", "output"])] | None = None
    link: Annotated[str, named("link fault", LINK_FAULTS)] | None = None
    role: str | None = None
    seconds: Annotated[float, within(0, 3600)] | None = None
    after: Annotated[int, within(0, 10**9)] = 0

    @model_validator(mode="after")
    def _does_something(self) -> Self:
        asked = (self.fault, self.link, self.temperature_c, self.dark_channels, self.analyzer_at)
        if all(value is None for value in asked):
            raise InputError("give a fault, a link fault, a temperature or the analyzer's place")
        return self

    def link_fault(self) -> LinkFault:
        assert self.link
        seconds = self.seconds
        if seconds is None:
            seconds = _DEFAULT_DELAY_S if self.link == "delay" else 0.0
        return LinkFault(self.link, seconds, self.after)


def inject(control_port: int, **keys: Any) -> None:
    """Inject into virtual instruments that another process serves. The keywords are the fields of `Injection`."""
    request = Injection(**keys).model_dump_json(exclude_unset=True)
    try:
        with (
            socket.create_connection((HOST, control_port), timeout=_REPLY_TIMEOUT_S) as link,
            link.makefile("rb") as stream,
        ):
            link.sendall(request.encode() + b"\n")
            reply = json.loads(stream.readline(MAX_REQUEST_BYTES))
    except (OSError, ValueError):
        raise LinkError(f"no virtual bench answers on control port {control_port}") from None
    if "error" in reply:
        raise InputError(reply["error"])
