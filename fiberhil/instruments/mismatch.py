"""Find out why an instrument does not answer as its driver expects.

Only what the driver last sent is sent again. Each cause is worded to follow "likeliest cause: ".
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from fiberhil.core.errors import InstrumentError, LinkError
from fiberhil.instruments.drivers.connection import Connection, Exchange
from fiberhil.instruments.drivers.errors import (
    MissingEchoError,
    MissingVersionError,
    UnitError,
    WrongInstrumentError,
)
from fiberhil.instruments.drivers.netconf_connection import NetconfConnection
from fiberhil.instruments.drivers.quantities import NUMBER, UNIT

_LINE_END_NAMES = {b"\r\n": "CRLF", b"\r": "CR", b"\n": "LF", b"\0": "NUL"}
_ANY_LINE_END = re.compile(rb"[\r\n\0]")
_COMMAND_ENDS = (b"\r\n", b"\r", b"\n")  # those to try on a silent unit
_GREETING_S = 0.5  # how long a unit may take to speak first
_NO_REPLY_S = 0.05  # the wait after a command that got no reply the first time either
_PATIENCE = 2.5  # how many time-outs a slow reply is waited for
# A reply is noise if more than this share of its bytes is not text. A wrong baud rate gives about two thirds,
# and a degree sign only a byte or two.
_NOISE_SHARE = 0.25
_SHOWN_EXCHANGES = 3
_SHOWN_BYTES = 300
_REFUSAL = re.compile(rb"^\W*(\?|!!)|err|unknow|invalid|illegal|not.defined|\bnak\b|syntax", re.IGNORECASE)
_OWN_DIALECT = "in a description, or in a subclass of the driver (docs/how-to/own-amplifier.md)"


class Mismatch(NamedTuple):
    """The last few exchanges, and the likeliest cause of their failure.

    Each exchange has the keys `sent` and `received`, with each byte as its Latin-1 character.
    """

    exchanges: list[dict[str, str]]
    cause: str


class _Explanation(NamedTuple):
    evidence: Sequence[Exchange]
    cause: str


def explain(connection: Connection) -> Mismatch | None:
    """Return what was said and the likeliest cause, if a driver has given up on this connection."""
    if connection.gave_up is None:
        return None
    explanation = _investigate(connection, connection.gave_up)
    if explanation is None:
        return None
    shown = []
    for exchange in explanation.evidence[-_SHOWN_EXCHANGES:]:
        sent = exchange.sent[:_SHOWN_BYTES].decode("latin-1")
        received = exchange.received[:_SHOWN_BYTES].decode("latin-1")
        shown.append({"sent": sent, "received": connection.without_secrets(received)})
    return Mismatch(shown, explanation.cause)


def _investigate(connection: Connection, failure: InstrumentError) -> _Explanation | None:
    exchanges = list(connection.recent)
    if not isinstance(failure, LinkError):
        if not exchanges:
            return None
        return _Explanation(exchanges[-1:], _cause_of_refusal(failure))
    if isinstance(connection, NetconfConnection):  # its framing is standard, so there is nothing to probe
        return _Explanation(exchanges[-1:], _cause_over_netconf(exchanges))
    if not exchanges or "Connection refused" in str(failure):
        return _Explanation([], _cause_of_no_link(connection, failure))
    try:
        return _probe(connection, exchanges, failure)
    except InstrumentError as error:
        return _Explanation(exchanges, _cause_of_no_link(connection, error))
    finally:
        connection.close()
        connection.in_step = False


def _cause_of_refusal(failure: InstrumentError) -> str:
    if isinstance(failure, UnitError):
        return f"the unit of this reading; say what it is {_OWN_DIALECT}"
    return "the instrument does not have this command, or does not allow it now"


def _cause_over_netconf(exchanges: list[Exchange]) -> str:
    if not exchanges:
        return "the address or its port number, usually 830; or NETCONF is not enabled on the unit"
    return "the unit is slower than timeout_s, or its reply does not follow its data model"


def _cause_of_no_link(connection: Connection, failure: InstrumentError) -> str:
    # A failure of the line itself is told by its text, since that is all that a replayed log keeps of it.
    message = str(failure)
    if "fall quiet" in message:
        return f"the baud rate, now {connection.baud_rate}, or a unit that sends without being asked"
    if "login" in message:
        return "the login: its commands, or the password"
    if "Permission denied" in message:
        return "your user may not open this port; on Linux, join the group dialout"
    if connection.is_serial:
        return "the address: there is no such port, or another program has it open"
    return "the address or its port number; or the instrument is off, or serves another client"


def _probe(connection: Connection, exchanges: list[Exchange], failure: LinkError) -> _Explanation:
    """Ask again, and take whatever comes. The driver lost any reply that lacked the ending which it expects."""
    connection.reset()
    greeting = connection.listen(_GREETING_S)
    heard = _ask_again(connection, exchanges)
    if greeting:
        evidence = [Exchange(sent=b"", received=greeting), heard[-1]]
        return _Explanation(evidence, _cause_of_greeting(connection, greeting))
    if heard[-1].received:
        was_silent = "no reply" in str(failure) and not exchanges[-1].received
        return _Explanation(heard, _cause_of_reply(connection, heard, failure, was_silent))
    if any(exchange.received for exchange in heard):  # it answers earlier commands, but not the last
        return _Explanation(
            heard, "the instrument does not have this query, or takes longer than timeout_s over it"
        )
    return _try_other_line_ends(connection, heard[-1])


def _ask_again(connection: Connection, exchanges: list[Exchange]) -> list[Exchange]:
    heard = []
    for exchange in exchanges:
        connection.write(exchange.sent)
        expects_reply = exchange.received or exchange is exchanges[-1]
        wait_s = _PATIENCE * connection.timeout_s if expects_reply else _NO_REPLY_S
        heard.append(Exchange(exchange.sent, connection.listen(wait_s)))
    return heard


def _try_other_line_ends(connection: Connection, unanswered: Exchange) -> _Explanation:
    command = unanswered.sent.rstrip(b"\r\n")
    for line_end in _COMMAND_ENDS:
        if command + line_end == unanswered.sent:
            continue
        connection.reset()
        connection.write(command + line_end)
        reply = connection.listen(connection.timeout_s)
        if reply:
            name = _LINE_END_NAMES[line_end]
            cause = f"the line end: it answers once a command ends in {name}; give command_end {_OWN_DIALECT}"
            return _Explanation([unanswered, Exchange(command + line_end, reply)], cause)
    if connection.is_serial:
        cause = f"the baud rate, now {connection.baud_rate}; or the cable, which may need to be crossed; or the port"
    else:
        cause = "another instrument or port number; or it is not in remote mode, or serves another client"
    return _Explanation([unanswered], f"{cause}. It is silent with every line end")


def _cause_of_greeting(connection: Connection, greeting: bytes) -> str:
    if _is_noise(greeting):
        return _cause_of_noise(connection)
    prompt = _prompt_of(greeting)
    if prompt and not _is_expected_prompt(connection, prompt):
        return f"the prompt, which is {prompt!r}, and a greeting; give prompt and greeting = true in a description"
    return "it speaks first; give greeting = true in a description"


def _cause_of_reply(
    connection: Connection, heard: list[Exchange], failure: LinkError, was_silent: bool
) -> str:
    """Explain a reply that came on asking again. `was_silent` says that the driver itself got none in time."""
    last = heard[-1]
    if _is_noise(last.received):
        return _cause_of_noise(connection)
    if cause := _cause_in_framing(connection, last.received):
        return cause
    if was_silent:
        return (
            f"the reply takes longer than timeout_s = {connection.timeout_s:g}; raise that in the bench file"
        )
    lines = _lines_of(last.received)
    if lines and lines[0].upper() == last.sent.strip().upper():
        if not connection.expects_echo:
            return "it echoes each command; switch that off, or give echo = true in a description"
        del lines[0]
    return _cause_in_wording(heard, lines, failure)


def _is_noise(data: bytes) -> bool:
    text = data.rstrip(b"\0") or data  # some units end their replies in NUL
    unprintable = re.findall(rb"[^ -~\t\r\n]", text)
    return len(unprintable) > _NOISE_SHARE * len(text)


def _cause_of_noise(connection: Connection) -> str:
    if connection.is_serial:
        return f"the baud rate, now {connection.baud_rate}: the reply is no text. Give baud_rate in the bench file"
    return "the baud rate of a serial server, or a binary protocol: the reply is no text"


def _cause_in_framing(connection: Connection, reply: bytes) -> str | None:
    """Return what is wrong with the prompt or the line end of a reply, if anything."""
    line_end = _line_end_of(reply)
    prompt = _prompt_of(reply)
    if connection.prompt and not prompt:
        return f"the prompt: none comes, and replies end in {line_end}. Use a description with reply_end and no prompt"
    if prompt and not _is_expected_prompt(connection, prompt):
        if not _ANY_LINE_END.search(reply):
            return f"the line end: the reply has none. Give its last character as reply_end {_OWN_DIALECT}"
        return f"the prompt, which is {prompt!r}; give prompt {_OWN_DIALECT}"
    if connection.reply_end.encode() not in reply:
        return f"the line end: replies end in {line_end}; give reply_end {_OWN_DIALECT}"
    return None


def _line_end_of(reply: bytes) -> str | None:
    for line_end, name in _LINE_END_NAMES.items():
        if reply.endswith(line_end):
            return name
    return None


def _prompt_of(reply: bytes) -> str:
    """Return what follows the last line end."""
    last_part = _ANY_LINE_END.split(reply)[-1]
    return last_part.decode("latin-1").lstrip()[-40:]


def _is_expected_prompt(connection: Connection, prompt: str) -> bool:
    expected = connection.prompt.strip()
    if "{any}" in expected:  # a description's template, of which only the last character is certain
        return prompt.strip().endswith(expected[-1])
    return prompt.strip() == expected


def _lines_of(reply: bytes) -> list[bytes]:
    """Return the lines of a reply that are not blank, without any prompt."""
    body = reply.removesuffix(_prompt_of(reply).encode("latin-1"))
    return [line.strip() for line in _ANY_LINE_END.split(body) if line.strip()]


def _cause_in_wording(heard: list[Exchange], lines: list[bytes], failure: LinkError) -> str:
    if isinstance(failure, WrongInstrumentError):
        return "another instrument is at this address, or it needs another driver"
    if isinstance(failure, MissingEchoError):
        return "it does not echo; remove echo = true from the description"
    if isinstance(failure, MissingVersionError) and any(b"=" in exchange.received for exchange in heard):
        return f'it writes "=" after a label, where the driver expects ":"; give its replies {_OWN_DIALECT}'
    if lines and _REFUSAL.search(lines[0]):
        return "the instrument does not have this command, or wants another line end before it"
    if len(lines) == 1:
        template = _template_for(lines[0].decode("latin-1"))
        if template:
            return f'the reply is worded otherwise; in a description, reply = "{template}" would fit it'
    return f"the reply is worded otherwise; give its wording {_OWN_DIALECT}"


def _template_for(line: str) -> str | None:
    """Suggest a template for a line, taking its last number to be the reading."""
    numbers = list(re.finditer(rf"(?<![\w.]){NUMBER}(?:\s*{UNIT})?", line))
    if not numbers:
        return None
    start, end = numbers[-1].span()
    template = line[:start] + "{value}" + line[end:]
    return template[:80]
