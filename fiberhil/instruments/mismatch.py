"""Find out why an instrument does not answer as its driver expects. Only the queries that failed are sent again."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from fiberhil.core.errors import InstrumentError, LinkError
from fiberhil.instruments.drivers.connection import Connection, Exchange
from fiberhil.instruments.drivers.netconf_connection import NetconfConnection
from fiberhil.instruments.drivers.quantities import NUMBER, UNIT

_LINE_ENDS = {b"\r\n": "CRLF", b"\r": "CR", b"\n": "LF", b"\0": "NUL"}
_COMMAND_ENDS = (b"\r\n", b"\r", b"\n")
_GREETING_S = 0.5  # how long a unit may take to speak first
_NO_REPLY_S = 0.05  # for a command that got none before either
_PATIENCE = 2.5  # time-outs, after which a slow reply is no longer waited for
_NOISE_SHARE = (
    0.25  # of the bytes. At a wrong baud rate about two thirds are no text, and a degree sign is one or two.
)
_SHOWN_EXCHANGES = 3
_SHOWN_BYTES = 300
_REFUSAL = re.compile(rb"^\W*(\?|!!)|err|unknow|invalid|illegal|not.defined|\bnak\b|syntax", re.IGNORECASE)
_OWN_DIALECT = "in a description, or in a subclass of the driver (docs/how-to/own-amplifier.md)"


class Mismatch(NamedTuple):
    """`exchanges` holds the last few, as `sent` and `received`, each byte as its Latin-1 character."""

    exchanges: list[dict[str, str]]
    cause: str


def explain(connection: Connection) -> Mismatch | None:
    """Return what was said and the likeliest cause, if a driver has given up on this connection."""
    found = _explained(connection)
    for exchange in found.exchanges if found else []:
        exchange["received"] = connection.without_secrets(exchange["received"])
    return found


def _explained(connection: Connection) -> Mismatch | None:
    failure = connection.gave_up
    if failure is None:
        return None
    exchanges = list(connection.recent)
    if not isinstance(failure, LinkError):
        return _mismatch(exchanges[-1:], _cause_of_refusal(str(failure))) if exchanges else None
    if isinstance(connection, NetconfConnection):  # its framing is standard, so there is nothing to probe
        return _mismatch(exchanges[-1:], _cause_over_netconf(exchanges))
    if not exchanges or _is_unreachable(str(failure)):
        return _mismatch([], _cause_of_no_link(connection, str(failure)))
    try:
        return _probe(connection, exchanges, str(failure))
    except InstrumentError as error:
        return _mismatch(exchanges, _cause_of_no_link(connection, str(error)))
    finally:
        connection.close()
        connection.in_step = False


def _mismatch(exchanges: Sequence[Exchange], cause: str) -> Mismatch:
    shown = [
        {name: data[:_SHOWN_BYTES].decode("latin-1") for name, data in vars(exchange).items()}
        for exchange in exchanges[-_SHOWN_EXCHANGES:]
    ]
    return Mismatch(shown, cause)


def _cause_over_netconf(exchanges: list[Exchange]) -> str:
    if not exchanges:
        return "the address or its port number, usually 830; or NETCONF is not enabled on the unit"
    return "the unit is slower than timeout_s, or its reply is not as its model says"


def _is_unreachable(message: str) -> bool:
    return "Connection refused" in message


def _cause_of_no_link(connection: Connection, message: str) -> str:
    if "fall quiet" in message:
        return f"the baud rate, now {connection.baud_rate}, or a unit that sends without being asked"
    if "login" in message:
        return "the login: its commands, or the password"
    if "Permission denied" in message:
        return "your user may not open this port; on Linux, join the group dialout"
    if connection.is_serial:
        return "the address: there is no such port, or another program has it open"
    return "the address or its port number; or the instrument is off, or serves another client"


def _cause_of_refusal(message: str) -> str:
    if "unit" in message.partition(": ")[2]:
        return f"the unit of this reading; say what it is {_OWN_DIALECT}"
    return "the instrument does not have this command, or does not allow it now"


def _probe(connection: Connection, exchanges: list[Exchange], message: str) -> Mismatch:
    """A reply that lacks the expected ending is lost in a time-out, so ask again and take whatever comes."""
    connection.reset()
    if greeting := connection.listen(_GREETING_S):
        cause = "it speaks first; give greeting = true in a description"
        if _is_noise(greeting):
            cause = _cause_of_noise(connection)
        elif (prompt := _prompt_of(greeting)) and not _has_expected_prompt(connection, greeting):
            cause = f"the prompt, which is {prompt!r}, and a greeting; give prompt and greeting = true in a description"
        return _mismatch([Exchange(b"", greeting), *_asked_again(connection, exchanges)[-1:]], cause)
    heard = _asked_again(connection, exchanges)
    if heard[-1].received:
        return _mismatch(heard, _cause_of_reply(connection, heard, exchanges[-1], message))
    if len(heard) > 1 and any(exchange.received for exchange in heard):
        return _mismatch(
            heard, "the instrument does not have this query, or takes longer than timeout_s over it"
        )
    return _other_line_ends(connection, heard[-1])


def _asked_again(connection: Connection, exchanges: list[Exchange]) -> list[Exchange]:
    heard = []
    for exchange in exchanges:
        connection.write(exchange.sent)
        expects_reply = exchange.received or exchange is exchanges[-1]
        wait_s = _PATIENCE * connection.timeout_s if expects_reply else _NO_REPLY_S
        heard.append(Exchange(exchange.sent, connection.listen(wait_s)))
    return heard


def _other_line_ends(connection: Connection, silent: Exchange) -> Mismatch:
    command = silent.sent.rstrip(b"\r\n")
    for line_end in _COMMAND_ENDS:
        if command + line_end == silent.sent:
            continue
        connection.reset()
        connection.write(command + line_end)
        if reply := connection.listen(connection.timeout_s):
            name = _LINE_ENDS[line_end]
            cause = f"the line end: it answers once a command ends in {name}; give command_end {_OWN_DIALECT}"
            return _mismatch([silent, Exchange(command + line_end, reply)], cause)
    if connection.is_serial:
        cause = f"the baud rate, now {connection.baud_rate}; or the cable, which may need to be crossed; or the port"
    else:
        cause = "another instrument or port number; or it is not in remote mode, or serves another client"
    return _mismatch([silent], f"{cause}. It is silent with every line end")


def _is_noise(data: bytes) -> bool:
    text = data.rstrip(b"\0") or data
    return len(re.findall(rb"[^ -~\t\r\n]", text)) > _NOISE_SHARE * len(text)


def _cause_of_noise(connection: Connection) -> str:
    if connection.is_serial:
        return f"the baud rate, now {connection.baud_rate}: the reply is no text. Give baud_rate in the bench file"
    return "the baud rate of a serial server, or a binary protocol: the reply is no text"


def _prompt_of(reply: bytes) -> str:
    """Return what follows the last line end."""
    return re.split(rb"[\r\n\0]", reply)[-1].decode("latin-1").lstrip()[-40:]


def _has_expected_prompt(connection: Connection, reply: bytes) -> bool:
    expected, found = connection.prompt.strip(), _prompt_of(reply).strip()
    return found == expected or ("{any}" in expected and found.endswith(expected[-1]))


def _cause_of_reply(connection: Connection, heard: list[Exchange], first_time: Exchange, message: str) -> str:
    sent, reply = heard[-1].sent, heard[-1].received
    if _is_noise(reply):
        return _cause_of_noise(connection)
    line_end = next((name for ending, name in _LINE_ENDS.items() if reply.endswith(ending)), None)
    prompt = _prompt_of(reply)
    if connection.prompt and not prompt:
        return f"the prompt: none comes, and replies end in {line_end}. Use a description with reply_end and no prompt"
    if prompt and not _has_expected_prompt(connection, reply):
        if not re.search(rb"[\r\n\0]", reply):
            return f"the line end: the reply has none. Give its last character as reply_end {_OWN_DIALECT}"
        return f"the prompt, which is {prompt!r}; give prompt {_OWN_DIALECT}"
    if connection.reply_end.encode() not in reply:
        return f"the line end: replies end in {line_end}; give reply_end {_OWN_DIALECT}"
    if "no reply" in message and not first_time.received:
        return (
            f"the reply takes longer than timeout_s = {connection.timeout_s:g}; raise that in the bench file"
        )
    lines = [line.strip() for line in re.split(rb"[\r\n\0]+", reply.removesuffix(prompt.encode("latin-1")))]
    lines = [line for line in lines if line]
    is_echoed = bool(lines) and lines[0].upper() == sent.strip().upper()
    if is_echoed and not connection.expects_echo:
        return "it echoes each command; switch that off, or give echo = true in a description"
    return _cause_of_wording(heard, lines[is_echoed:], message)


def _cause_of_wording(heard: list[Exchange], lines: list[bytes], message: str) -> str:
    if "identifies itself" in message or "now says" in message:
        return "another instrument is at this address, or it needs another driver"
    if "no echo" in message:
        return "it does not echo; remove echo = true from the description"
    if "version" in message and any(b"=" in exchange.received for exchange in heard):
        return f'it writes "=" after a label, where the driver expects ":"; give its replies {_OWN_DIALECT}'
    if lines and _REFUSAL.search(lines[0]):
        return "the instrument does not have this command, or wants another line end before it"
    if len(lines) == 1 and (template := _template_for(lines[0].decode("latin-1"))):
        return f'the reply is worded otherwise; in a description, reply = "{template}" would fit it'
    return f"the reply is worded otherwise; give its wording {_OWN_DIALECT}"


def _template_for(line: str) -> str | None:
    """Take the last number to be the reading."""
    numbers = list(re.finditer(rf"(?<![\w.]){NUMBER}(?:\s*{UNIT})?", line))
    if not numbers:
        return None
    return f"{line[: numbers[-1].start()]}{{value}}{line[numbers[-1].end() :]}"[:80]
