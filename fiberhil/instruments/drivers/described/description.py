"""The description of an amplifier's text protocol. docs/reference/descriptions.md explains each key."""

import re
from collections.abc import Collection
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from fiberhil.core.checks import in_range, one_of
from fiberhil.core.config import Config, FormatVersion, at_most, named, within
from fiberhil.core.errors import InputError, RefusedError
from fiberhil.core.telemetry import FEATURE_NAMES
from fiberhil.core.units import unit_of
from fiberhil.instruments.drivers.described import templates
from fiberhil.instruments.drivers.quantities import convert
from fiberhil.instruments.drivers.roles import ALARMS

CURRENTS = ("pump1_current_ma", "pump2_current_ma")
# The set points of each control mode. A unit has that mode if it has the first of them.
MODE_SETTINGS = {"gain": ("gain_db",), "power": ("output_dbm",), "current": CURRENTS}
OTHER_SETTINGS = {"tilt": "tilt_db", "voa": "voa_db"}  # by ability; these belong to no mode
_SETTING_NAMES = ("gain_db", "output_dbm", *CURRENTS, *OTHER_SETTINGS.values())
_READING_NAMES = tuple(name for name in FEATURE_NAMES if unit_of(name))
_LINE_END_NAMES = {"cr": "\r", "lf": "\n", "nul": "\0", r"\r": "\r", r"\n": "\n", r"\0": "\0"}
_INTEGERS = ("{value}", "{value:hex}")
_ADDRESSES = ("{address}", "{address:hex}")
_REGISTER_PLACEHOLDERS = (*_ADDRESSES, *_INTEGERS)
_MAX_TEXT = 200  # characters in one command or template


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _command(allowed: Collection[str] = (), needed: Collection[str] = ()) -> AfterValidator:
    """Return the validator of a command that may hold the placeholders `allowed`, and must hold one of `needed`."""

    def check(text: str) -> str:
        if not re.fullmatch(rf"[ -~]{{1,{_MAX_TEXT}}}", text):
            raise InputError(f"{text[:40]!r} must be one command in plain ASCII, without its line end")
        return templates.check(text, allowed, needed)

    return AfterValidator(check)


def _reply(allowed: Collection[str] = (), needed: Collection[str] = ()) -> AfterValidator:
    """Like `_command`, for the template of a reply. That may always hold {any}."""

    def check(text: str) -> str:
        if not re.fullmatch(rf"[^\r\n]{{1,{_MAX_TEXT}}}", text.strip()):
            raise InputError(f"{text[:40]!r} must be one line, of 1 to {_MAX_TEXT} characters")
        return templates.check(text.strip(), ("{any}", *allowed), needed)

    return AfterValidator(check)


def _line_end(value: Any) -> str:
    """Return the characters of a line end. It may be given as those, as escapes such as '\\r', or as "CR LF"."""
    text = str(value).lower().replace(" ", "").replace("+", "")
    if text.endswith(
        ("cr.", "lf.", "nul.")
    ):  # copied from the end of a sentence; the period must not be sent
        text = text.removesuffix(".")
    for name, character in _LINE_END_NAMES.items():
        text = text.replace(name, character)
    is_a_few_symbols = text.isascii() and re.fullmatch(r"\W{1,3}", text)
    if not is_a_few_symbols:
        raise InputError(f'{value!r:.40} is no line end; give one such as "CR", "LF", "CRLF" or "NUL"')
    return text


ONE_OR_MORE = BeforeValidator(_as_list)  # a single value stands for a list of one
FEW = at_most(20)

Command = Annotated[str, _command()]
LoginCommand = Annotated[str, _command(allowed=["{password}"])]
SettingCommand = Annotated[str, _command(allowed=["{value}"], needed=["{value}"])]
Reply = Annotated[str, _reply()]
ValueReply = Annotated[str, _reply(allowed=["{value}"], needed=["{value}"])]
StatusWordReply = Annotated[str, _reply(allowed=_INTEGERS, needed=_INTEGERS)]
Word = Annotated[str, Field(min_length=1, max_length=40)]
Bit = Annotated[int, within(0, 31)]

Commands = Annotated[tuple[Command, ...], FEW, ONE_OR_MORE]
Replies = Annotated[tuple[Reply, ...], FEW, ONE_OR_MORE]
ValueReplies = Annotated[tuple[ValueReply, ...], Field(min_length=1), FEW, ONE_OR_MORE]
Words = Annotated[tuple[Word, ...], FEW, ONE_OR_MORE]
LineEnd = Annotated[str, BeforeValidator(_line_end)]
Real = Annotated[float, within(-1e6, 1e6)]


class Line(Config):
    """How commands and replies are framed."""

    baud_rate: Annotated[int, within(300, 4_000_000)] = 9600
    timeout_s: Annotated[float, within(0.01, 600)] = 2.0
    pause_s: Annotated[float, within(0, 10)] = 0.0  # between commands
    command_end: LineEnd = "\r\n"
    reply_end: LineEnd = "\n"
    prompt: Reply | None = None
    last_line: Replies = ()  # of a reply of several lines, where there is no prompt
    echo: bool = False
    greeting: bool = False
    login: Annotated[tuple[LoginCommand, ...], FEW, ONE_OR_MORE] = ()
    accepted: Replies = ()  # the reply to a setting
    errors: Replies = ()
    absent: Words = ("N/A",)
    no_light: Words = ()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.prompt and self.last_line:
            raise InputError("give either prompt or last_line, and not both")
        if self.prompt and (self.prompt.endswith("{any}") or not self.prompt.isascii()):
            raise InputError("prompt must be ASCII, and end in the character that the unit sends last")
        return self


class TextQuery(Config):
    """A command, and the templates of which one must fit its reply."""

    ask: Command
    reply: ValueReplies = ("{value}",)


class IdentityQueries(Config):
    """How to ask the unit who it is."""

    maker: TextQuery | None = None
    model: TextQuery | None = None
    serial: TextQuery | None = None
    firmware: TextQuery | None = None

    @model_validator(mode="after")
    def _asks(self) -> Self:
        if not self.queries:
            raise InputError(
                "give at least one query whose answer never changes, such as that for the serial"
            )
        return self

    @property
    def queries(self) -> dict[str, TextQuery]:
        return {name: query for name, query in self if query}


class Reading(TextQuery):
    """The number in the reply, times `scale`, is in `unit`. Without `unit`, the reply must state one."""

    unit: Annotated[str, Field(max_length=20)] | None = None
    scale: Annotated[float, within(1e-9, 1e9)] = 1.0
    optional: bool = False

    @model_validator(mode="after")
    def _scale_has_a_unit(self) -> Self:
        if self.scale != 1 and not self.unit:
            raise InputError("scale needs a unit")
        return self


class Setting(Reading):
    """A value that can be sent and read back. `min` and `max` are in the unit that the setting's name ends in."""

    send: SettingCommand
    unit: Annotated[str, Field(max_length=20)]
    decimals: Annotated[int, within(0, 9)] | None = None
    tolerance: Annotated[float, within(0, 20)] | None = None
    min: Real | None = None
    max: Real | None = None
    only_in_mode: bool = False


class Pumps(Config):
    """How to switch the pumps, and how to tell whether they are on."""

    off: Commands = ()
    on: Commands = ()  # empty if entering a mode switches them on
    ask: Command | None = None
    is_off: Replies = ()
    is_on: Replies = ()
    off_below_ma: Annotated[float, within(0.1, 100)] | None = None  # for a unit that has no such query
    currents_show_off: bool = True  # false for a unit that reports its set current even while off
    wait_s: Annotated[float, within(0, 60)] = 5.0

    @model_validator(mode="after")
    def _can_be_read_back(self) -> Self:
        query_parts = [self.ask, self.is_off, self.is_on]
        if any(query_parts) and not all(query_parts):
            raise InputError("give ask, is_off and is_on together")
        if self.off_below_ma and not self.currents_show_off:
            raise InputError("off_below_ma needs currents_show_off")
        return self

    @property
    def can_be_read(self) -> bool:
        return bool(self.ask or self.off_below_ma)


class Mode(Config):
    """One control mode: how to enter it, and the reply that shows it."""

    enter: Commands = ()  # empty if sending its set point enters it
    reply: Annotated[Replies, Field(min_length=1)]


class Modes(Config):
    """The query for the control mode, and the modes that the unit has."""

    ask: Command
    gain: Mode | None = None
    power: Mode | None = None
    current: Mode | None = None
    other: Mode | None = None  # any further state, such as off

    @property
    def by_name(self) -> dict[str, Mode]:
        """The control modes that are described, without `other`."""
        modes = {"gain": self.gain, "power": self.power, "current": self.current}
        return {name: mode for name, mode in modes.items() if mode}


class Alarm(Config):
    """An alarm is recognized either by the replies `raised` and `clear`, or by `bits` of the number in `reply`."""

    ask: Command
    raised: Replies = ()
    clear: Replies = ()
    reply: StatusWordReply | None = None
    bits: Annotated[tuple[Bit, ...], ONE_OR_MORE] = ()

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        given = {name for name in ("raised", "clear", "reply", "bits") if getattr(self, name)}
        if given not in ({"raised", "clear"}, {"reply", "bits"}):
            raise InputError("give either raised and clear, or reply and bits")
        return self


class Registers(Config):
    """How to read and write one word."""

    ask: Annotated[str, _command(allowed=_ADDRESSES, needed=_ADDRESSES)]
    reply: Annotated[str, _reply(allowed=_REGISTER_PLACEHOLDERS, needed=_INTEGERS)]
    send: Annotated[
        str,
        _command(allowed=_REGISTER_PLACEHOLDERS, needed=_INTEGERS),
        _command(allowed=_REGISTER_PLACEHOLDERS, needed=_ADDRESSES),
    ]
    bits: Annotated[int, within(1, 32)] = 16
    signed: bool = False  # whether the unit writes a word as a number with a sign


def _by_name(what: str, names: Collection[str]) -> BeforeValidator:
    """Return the validator of a table whose keys are these names. Each may appear once, in any spelling."""

    def check(table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        spelt = {one_of(what, str(key), names): value for key, value in table.items()}
        if len(spelt) < len(table):
            raise InputError("a key is given twice, in two spellings")
        return spelt

    return BeforeValidator(check)


AlarmName = Annotated[str, named("alarm", ALARMS)]
Alarms = Annotated[tuple[Alarm, ...], FEW, ONE_OR_MORE]


class Description(Config):
    """A whole description file."""

    format_version: FormatVersion = 1
    maker: Annotated[str, Field(max_length=_MAX_TEXT)] = ""  # these two are for a unit that cannot be asked
    model: Annotated[str, Field(max_length=_MAX_TEXT)] = ""
    line: Line = Line()
    identity: IdentityQueries
    readings: Annotated[dict[str, Reading], Field(min_length=1), _by_name("reading", _READING_NAMES)]
    pumps: Pumps = Pumps()
    mode: Modes | None = None
    settings: Annotated[dict[str, Setting], _by_name("setting", _SETTING_NAMES)] = {}  # noqa: RUF012
    alarms: dict[AlarmName, Alarms] = {}  # noqa: RUF012
    registers: Registers | None = None

    @property
    def can_switch_off(self) -> bool:
        return bool(self.pumps.off) and self.pumps.can_be_read

    @property
    def control_modes(self) -> list[str]:
        """The modes whose set point is described."""
        return [mode for mode, names in MODE_SETTINGS.items() if names[0] in self.settings]

    @model_validator(mode="after")
    def _units_fit(self) -> Self:
        tables: dict[str, dict[str, Any]] = {"readings": self.readings, "settings": self.settings}
        for table, queries in tables.items():
            for name, query in queries.items():
                try:
                    convert(1.0, query.unit or unit_of(name), unit_of(name))
                except RefusedError:
                    raise InputError(
                        f"{table}.{name}.unit = {query.unit!r} cannot be converted to {unit_of(name)}"
                    ) from None
        for name, setting in self.settings.items():
            if setting.min is not None and setting.max is not None:
                in_range(f"settings.{name}.min", setting.min, -1e6, setting.max)
        return self

    @model_validator(mode="after")
    def _currents_are_read(self) -> Self:
        first_current = self.readings.get("pump1_current_ma")
        if self.pumps.off_below_ma and (first_current is None or first_current.optional):
            raise InputError(
                "pumps.off_below_ma needs readings.pump1_current_ma, which cannot be optional then"
            )
        for name in CURRENTS:
            if name in self.settings and name not in self.readings:
                raise InputError(f"settings.{name} needs readings.{name}")
        for name, setting in self.settings.items():
            if setting.optional:
                raise InputError(
                    f"settings.{name} cannot be optional; it is left out if its reading is absent"
                )
        return self

    @model_validator(mode="after")
    def _modes_fit(self) -> Self:
        """A campaign must be able to tell the mode that it finds, or it could not put that back."""
        modes = self.mode.by_name if self.mode else {}
        has_several_modes = self.mode is not None or len(self.control_modes) > 1
        for name in self.control_modes:
            if has_several_modes and name not in modes:
                raise InputError(
                    f"settings.{MODE_SETTINGS[name][0]} needs mode.{name}, to tell that mode from the others"
                )
        for name, mode in modes.items():
            if not mode.enter and name not in self.control_modes:
                raise InputError(f"mode.{name} needs enter, or settings.{MODE_SETTINGS[name][0]}")
        for name, setting in self.settings.items():
            if setting.only_in_mode and (not self.mode or name in OTHER_SETTINGS.values()):
                raise InputError(f"settings.{name}.only_in_mode is for the set point of a mode under [mode]")
        if self.pumps.on and self.mode and self.mode.other and not self.mode.other.enter:
            raise InputError("mode.other needs enter, or a unit that is found in it could not be put back")
        if self.can_switch_off and self.control_modes and not (self.pumps.on or self.mode):
            raise InputError("give pumps.on, or a [mode] whose entering switches the pumps on")
        return self
