"""Commands and replies, framed and read as a description says."""

import functools
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

from fiberhil.core.errors import InputError, LinkError, RefusedError
from fiberhil.core.examples import file_or_example
from fiberhil.core.telemetry import NO_POWER_DBM
from fiberhil.formats.toml import read_config
from fiberhil.instruments.clock import Clock
from fiberhil.instruments.drivers.base import Driver, Identity
from fiberhil.instruments.drivers.connection import Connection
from fiberhil.instruments.drivers.described import templates
from fiberhil.instruments.drivers.described.description import Description, Reading, Setting
from fiberhil.instruments.drivers.errors import MissingEchoError, UnitError
from fiberhil.instruments.drivers.quantities import (
    UNIT,
    convert,
    find_unit,
    unexpected,
    without_rounding_noise,
)

PASSWORD_VARIABLE = "FIBERHIL_PASSWORD"
_MAX_LINES = 200  # of one reply; a unit that sends more is streaming
_MAX_LINE_LENGTH = 1000  # bounds the time that matching a template can take
# Control characters, and bytes that are in no unit's symbol, come from noise or a wrong baud rate.
_TEXT = re.compile(r"[ -~\t°µÂÎ¼]*")
_STATED_UNIT = re.compile(rf"\s*[(\[]?({UNIT})")
_UNIT_IN_LABEL = re.compile(rf"[(\[]\s*({UNIT})\s*[)\]]")


class Absent(RefusedError):
    """The amplifier answers with an error, or says that it has no such reading."""


class Dialogue(Driver):
    """The half of the described driver that frames commands and parses replies. It knows nothing of amplifiers."""

    options: ClassVar[tuple[str, ...]] = ("description", "password_env")

    @classmethod
    def read_options(cls, options: dict[str, Any]) -> dict[str, Any]:
        given = options.get("description")
        if given is None:
            raise InputError(
                'edfa: give description = "FILE.toml"; `fiberhil example amplifier-description` prints one'
            )
        if isinstance(given, Description):
            return options
        return options | {"description": read_config(file_or_example(Path(given)), Description)}

    def __init__(
        self,
        connection: Connection,
        clock: Clock | None = None,
        *,
        description: Description,
        password_env: str = PASSWORD_VARIABLE,
    ) -> None:
        self.description = description
        line = description.line
        self._line = line
        self._password_env = password_env
        self._next_command_s = 0.0
        self.command_end = line.command_end
        self.prompt = line.prompt or ""
        self.reply_end = (line.prompt or line.reply_end)[-1]
        connection.baud_rate = connection.baud_rate or line.baud_rate
        connection.timeout_s = connection.timeout_s or line.timeout_s
        connection.expects_echo = line.echo
        super().__init__(connection, clock)

    def _log_in(self) -> None:
        connection = self.connection
        if self._line.greeting and not connection.is_serial:  # a serial line has just been drained of it
            connection.listen(connection.timeout_s)
        for template in self._line.login:
            password = self._password() if "{password}" in template else ""
            self._write(templates.fill(template, password=password))
            if password:
                connection.secrets.append(password)
            reply = connection.listen(connection.timeout_s).decode("latin-1")
            # On a serial line the unit may still be logged in, and would then refuse these commands.
            if not connection.is_serial:
                self._refuse_errors("the login", self._split(reply))

    def _password(self) -> str:
        password = os.environ.get(self._password_env, "")
        if not re.fullmatch("[ -~]+", password):
            raise InputError(
                f"edfa: put the unit's password, in plain ASCII, in the variable {self._password_env}"
            )
        return password

    def _identify(self) -> Identity:
        fields = {
            "maker": self.description.maker,
            "model": self.description.model,
            "serial": "",
            "firmware": "",
        }
        replies: dict[str, list[str]] = {}
        for name, query in self.description.identity.queries.items():
            if query.ask not in replies:
                replies[query.ask] = self._lines(query.ask)
            found = self._only_match(replies[query.ask], query.reply, templates.TEXT)
            fields[name] = found["value"].strip()
        return Identity(**fields)

    def _write(self, command: str) -> None:
        if self._line.pause_s:
            # This does not sleep on the bench's clock, where a request to stop would break off the exchange.
            left_s = min(self._next_command_s - self.clock.now_s(), self._line.pause_s)
            self.connection.pause(max(left_s, 0) / self.clock.speed)
        super()._write(command)
        self._next_command_s = self.clock.now_s() + self._line.pause_s

    def _split(self, text: str) -> list[str]:
        """Split text into its lines, leaving out blank ones."""
        line_ends = re.escape(f"\r\n{self._line.reply_end}")
        lines = []
        for raw_line in re.split(f"[{line_ends}]", text):
            line = raw_line.replace("\0", "").strip()
            if line:
                lines.append(line)
        return lines

    def _ends_in_prompt(self, data: bytes) -> bool:
        lines = self._split(data.decode("latin-1"))
        return bool(lines and templates.match([self.prompt], lines[-1][:_MAX_LINE_LENGTH]))

    def _next_lines(self) -> list[str]:
        """Read until at least one line has come that is not blank."""

        def has_a_line(data: bytes) -> bool:
            return bool(self._split(data.decode("latin-1")))

        return self._legible(self._split(self.connection.read_until(has_a_line)))

    def _legible(self, lines: list[str]) -> list[str]:
        """Return the lines, unless one of them looks like noise."""
        for line in lines:
            if len(line) > _MAX_LINE_LENGTH or not _TEXT.fullmatch(line):
                raise unexpected(line)
        return lines

    def _reply(self, command: str) -> list[str]:
        """Read the reply to a command that has just been sent, without any echo, prompt or last line."""
        if self._line.prompt:
            return self._reply_before_prompt(command)
        if self._line.last_line:
            return self._reply_before_last_line(command)
        return self._past_echo(command) or self._next_lines()

    def _reply_before_prompt(self, command: str) -> list[str]:
        *lines, _prompt = self._split(self.connection.read_until(self._ends_in_prompt))
        return self._without_echo(command, self._legible(lines))

    def _reply_before_last_line(self, command: str) -> list[str]:
        endings = self._line.last_line + self._line.errors  # an error comes in place of the last line
        lines = self._past_echo(command)
        while not lines or not templates.match(endings, lines[-1]):
            if len(lines) > _MAX_LINES:
                raise unexpected(lines[-1])
            lines += self._next_lines()
        self._refuse_errors(command, lines)
        return lines[:-1]

    def _past_echo(self, command: str) -> list[str]:
        """Read the echo, if the unit sends one, and return any lines that arrived with it."""
        if not self._line.echo:
            return []
        return self._without_echo(command, self._next_lines())

    def _without_echo(self, command: str, lines: list[str]) -> list[str]:
        if not self._line.echo:
            return lines
        if not lines or lines[0].upper() != command.strip().upper():
            raise MissingEchoError(f"no echo comes, but {' '.join(lines)[:80]!r}")
        return lines[1:]

    def _refuse_errors(self, command: str, lines: list[str]) -> None:
        for line in lines:
            if templates.match(self._line.errors, line):
                raise Absent(f"{command} was refused: {line[:80]}")

    def _lines(self, command: str) -> list[str]:
        """Send a query, within an exchange, and return the lines of its reply."""
        self._write(command)
        lines = self._reply(command)
        self._refuse_errors(command, lines)
        return lines

    def _command(self, command: str) -> None:
        """Send a setting, within an exchange. Its caller reads it back."""
        line = self._line
        self._write(command)
        if line.prompt or line.last_line:
            lines = self._reply(command)
        else:
            lines = self._reply_to_setting(command)
        self._refuse_errors(command, lines)
        if line.accepted and not self._fits(lines, line.accepted) and not self._read_back_decides:
            answer = f"the reply {' '.join(lines)[:80]!r}" if lines else "no reply"
            raise RefusedError(f"{command} gets {answer}, which does not fit the description's line.accepted")

    def _reply_to_setting(self, command: str) -> list[str]:
        """Read the reply to a setting, on a unit that marks no end of a reply and may send none."""
        lines = self._past_echo(command)
        if self._line.accepted and not lines:
            with suppress(LinkError):  # the identity query then tells a silent unit from a lost link
                lines = self._next_lines()
        return lines or self._lines_before_identity()

    def _lines_before_identity(self) -> list[str]:
        """Ask for the identity, and return every line that comes before it.

        Those lines answer an earlier command. Left unread, they would be taken for the next reading.
        """
        name, query = next(iter(self.description.identity.queries.items()))
        self._write(query.ask)
        earlier: list[str] = []
        while len(earlier) < _MAX_LINES:
            for line in self._next_lines():
                found = templates.match(query.reply, line, templates.TEXT)
                if found and found["value"].strip() == getattr(self.identity, name):
                    if self._line.echo:
                        return earlier[:-1]  # the last is the echo of this query
                    return earlier
                earlier.append(line)
        raise unexpected(earlier[0])

    def _only_match(self, lines: list[str], replies: Sequence[str], value_pattern: str) -> re.Match[str]:
        """Return the match of the one line that fits a template. If two fit, nobody can tell which is meant."""
        matches = []
        for line in lines:
            if found := templates.match(replies, line, value_pattern):
                matches.append(found)
        if len(matches) != 1:
            raise unexpected(" ".join(lines))
        return matches[0]

    def _fits(self, lines: list[str], replies: Sequence[str]) -> bool:
        return any(templates.match(replies, line) for line in lines)

    def _number(self, lines: list[str], query: Reading, wanted_unit: str) -> float:
        """Pick the number out of a reply, and return it in `wanted_unit`."""
        found = self._only_match(lines, query.reply, self._number_or_word)
        if found["value"] is None:
            word = found["word"]
            means_no_light = word.lower() in map(str.lower, self._line.no_light)
            if means_no_light and wanted_unit.startswith("dB"):
                return NO_POWER_DBM
            raise Absent(f"{query.ask} is answered by {word}")
        unit = self._unit_of_reply(found, query)
        value = without_rounding_noise(float(found["value"]) * query.scale)
        return convert(value, unit, wanted_unit)

    @functools.cached_property
    def _number_or_word(self) -> str:
        """The pattern of a number, or of a word that the unit sends in place of one."""
        words = "|".join(map(re.escape, self._line.absent + self._line.no_light))
        if not words:
            return templates.READING
        return f"{templates.READING}|(?P<word>{words})"

    def _unit_of_reply(self, found: re.Match[str], query: Reading) -> str:
        """Return the unit that the reply states, or else the description's. Refuse a conflict between them."""
        stated = self._stated_unit(found)
        if not stated:
            if not query.unit:
                raise UnitError(f"{query.ask} states no unit, so the description must give one")
            return query.unit
        if query.scale != 1:
            raise UnitError(f"{query.ask} states the unit {stated}, so the description's scale cannot apply")
        if isinstance(query, Setting) and find_unit(stated) != find_unit(query.unit):
            raise UnitError(f"{query.ask} states the unit {stated}, and the description sends {query.unit}")
        return stated

    def _stated_unit(self, found: re.Match[str]) -> str | None:
        """Return the unit after the number or in its label, even if the template spells it out or skips it."""
        if found["unit"]:
            return found["unit"]
        after = _STATED_UNIT.match(found.string, found.end("value"))
        if after and find_unit(after[1]):
            return after[1]
        in_label = _UNIT_IN_LABEL.findall(found.string, 0, found.start("value"))
        if in_label and find_unit(in_label[-1]):
            return in_label[-1]
        return None
