"""The driver of telecom amplifier modules, whose replies are lines of "LABEL: value" and then a prompt."""

import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from fiberhil.core.errors import RefusedError
from fiberhil.core.units import unit_of
from fiberhil.instruments.clock import Clock
from fiberhil.instruments.drivers.base import Identity, matching
from fiberhil.instruments.drivers.connection import Connection
from fiberhil.instruments.drivers.errors import MissingVersionError
from fiberhil.instruments.drivers.quantities import Quantity, convert, quantity, unexpected
from fiberhil.instruments.drivers.roles import PUMPING_MA, Edfa

_ERROR = re.compile(r"^\?|unknow|invalid|missing|out of rang", re.IGNORECASE)
_TEXT = re.compile(r"[ -~\t\r\n°µÂÎ¼]*")  # any other byte is noise
_UNIT_IN_LABEL = re.compile(r"[(\[](?P<unit>.+)[)\]]\s*$")  # as in "PUMP 1 ILD (A): 0.692"
_DUMP_LINE = re.compile(r"(?P<address>[0-9A-Fa-f]+):\s*(?P<words>[0-9A-Fa-f][0-9A-Fa-f ]*)")

# The query for each feature, other than those of the pumps.
_QUERIES = {
    "pd1_dbm": "PIN",
    "pd4_dbm": "POUT",
    "signal_output_dbm": "PSIG",
    "gain_db": "GAIN",
    "tilt_set_db": "TILT",
    "voa_set_db": "VOA 1",
    "case_temperature_c": "MT",
}
# The module's name for each alarm, and ours.
_ALARMS = {
    "LOS": "los",
    "LOP": "gain",
    "ILD": "pump",
    "TMP": "temperature",
    "MTH": "temperature",
    "MTL": "temperature",
}
_ALARM_IS_CLEAR = ("OFF", "OK", "0")
# A module has each of these abilities if it reports the feature.
_OPTIONAL_ABILITIES = {"tilt": "tilt_set_db", "voa": "voa_set_db", "current": "pump1_current_ma"}
# For each field of an identity, the patterns of the labels that may give it, with the best first.
_IDENTITY_LABELS = {
    "maker": ("vendor|manufact",),
    "model": ("config|model|module|part", "catalog"),
    "serial": ("serial|^s/?n",),
    "firmware": ("firmware", "software|ver"),
}

# The letters of the command MODE.
_GAIN_MODE = "G"
_POWER_MODE = "P"
_MANUAL_MODE = "M"  # with fixed pump currents
_DISABLED_MODE = "D"
_SET_POINT_UNITS = {_GAIN_MODE: "dB", _POWER_MODE: "dBm"}

_SET_TOLERANCE = 0.051  # modules round to tenths of a dB or a mA
_HALF_A_COUNT = 0.51  # the tolerance, in last digits, of a setting that reads back in another unit
_STARTING_S = 5.0  # the longest that the pumps may take to come on
_STARTING_POLL_S = 0.5


class _Field(NamedTuple):
    """One line of a reply."""

    label: str
    text: str


class _Mode(NamedTuple):
    letter: str
    set_point: float | None  # in dB or dBm, in the modes that have one


class TelecomEdfa(Edfa, name="telecom-edfa"):
    """Telecom amplifier module with an IEC 61291-6-1 style command set, and factory register access."""

    baud_rate = 9600
    command_end = "\r\n"
    prompt = ">"
    separator = ":"  # between a label and its value
    acknowledgement = "OK"  # which some modules send in reply to a setting

    def __init__(self, connection: Connection, clock: Clock | None = None) -> None:
        # For each of our units of measure, the one that this module uses for its settings, such as A for mA.
        self._native_units: dict[str, str] = {}
        self.reply_end = self.prompt.strip()[-1]
        connection.expects_echo = True  # the driver copes with an echo, and with none
        super().__init__(connection, clock)

    # Reading replies. These methods run within an exchange.

    def _reply(self, command: str) -> list[str]:
        """Send a command, and return the lines before the prompt, without any echo or prefix."""
        prefix = f"{self.connection.prefix} " if self.connection.prefix else ""
        self._write(prefix + command)
        lines = []
        for raw_line in self._read_to_prompt().splitlines():
            line = raw_line.strip()
            if line:
                lines.append(line.removeprefix(prefix))
        if lines and lines[0].upper() == command:
            del lines[0]
        return lines

    def _read_to_prompt(self) -> str:
        prompt = self.prompt.strip()
        ending = _ending_in(prompt)
        reply = self.connection.read_until(lambda data: ending.search(data.replace(b"\0", b"")))
        reply = reply.replace("\0", "").removesuffix(prompt)
        if not _TEXT.fullmatch(reply):
            raise unexpected(reply)
        return reply

    def _lines(self, command: str) -> list[str]:
        """Like `_reply`, but raise if the module refuses the command."""
        lines = self._reply(command)
        for line in lines:
            if _ERROR.search(line):
                raise RefusedError(f"{command} was refused: {line}")
        return lines

    def _field(self, command: str) -> _Field:
        """Return the line that answers a query.

        Modules word their labels differently, so a lone line need only start with the command's first word.
        Among several lines, the label must be the whole command.
        """
        lines = self._lines(command)
        for line in lines:
            label, _, text = line.partition(self.separator)
            label_words = _UNIT_IN_LABEL.sub("", label).upper().split()
            if not text or label_words[:1] != command.split()[:1]:
                continue
            if len(lines) == 1 or " ".join(label_words) in (command, f"{command} SET"):
                return _Field(label, text.strip())
        raise unexpected(" ".join(lines))

    def _value(self, command: str) -> str:
        return self._field(command).text.upper()

    def _quantity(self, command: str) -> Quantity:
        """Return the number that answers a query, with the unit that follows it or that its label gives."""
        field = self._field(command)
        found = quantity(field.text)
        if found.unit:
            return found
        if in_label := _UNIT_IN_LABEL.search(field.label):
            return found._replace(unit=in_label["unit"])
        return found

    def _command(self, command: str) -> None:
        """Send a setting. The reply must be empty, or the acknowledgement."""
        reply = " ".join(self._lines(command))
        if reply and reply.upper() != self.acknowledgement.upper():
            raise unexpected(reply)

    # Numbers and their units.

    def _number(self, command: str, unit: str) -> float:
        """Ask for a number, and return it in `unit`."""

        def exchange() -> float:
            found = self._quantity(command)
            value = found.in_unit(unit)
            # A current's set point may read AUTO, so its unit is learnt from the measured current.
            if unit == "mA" and found.unit:
                self._native_units.setdefault(unit, found.unit)
            return value

        return self._do(exchange)

    def _formatted(self, value: float, unit: str) -> str:
        """Return a value as text, in the unit of measure that the module uses."""
        converted = convert(value, unit, self._native_units.get(unit, unit))
        if converted == value:
            return f"{value:.2f}"
        return f"{converted:.6f}".rstrip("0").removesuffix(".")

    def _learn_unit(self, unit: str, found: Quantity) -> None:
        """Remember in which unit of measure the module shows a setting that we handle in `unit`."""
        found.in_unit(unit)  # this refuses an unknown unit
        self._native_units[unit] = found.unit or unit

    def _confirm_setting(self, what: str, wanted: float, unit: str, found: Quantity) -> None:
        """Check a read-back. If it shows another unit of measure than was sent, the retry will use that."""
        self._learn_unit(unit, found)
        expected = convert(wanted, unit, found.unit or unit)
        if expected == wanted:
            tolerance = _SET_TOLERANCE
        else:
            tolerance = _HALF_A_COUNT * found.step
        self._confirm(what, expected, found.value, tolerance)

    def _set(self, command: str, value: float, unit: str, query: str = "") -> None:
        """Send a number, and read it back by `query`, or else by the command alone."""

        def exchange() -> None:
            self._command(f"{command} {self._formatted(value, unit)}")
            self._confirm_setting(command, value, unit, self._quantity(query or command))

        self._do(exchange)

    # Finding out what this module is, and what it has.

    def _identify(self) -> Identity:
        for command in ("VER", "PRIVINFO"):  # Oplink and Molex modules use the second
            identity = self._parse_identity(self._reply(command))
            if identity.firmware:
                # The two amplifiers of one module must not pass for the same unit.
                return identity._replace(model=f"{identity.model} {self.connection.prefix}".strip())
        raise MissingVersionError("neither VER nor PRIVINFO gives a version")

    def _parse_identity(self, lines: list[str]) -> Identity:
        texts_by_label = {}
        for line in lines:
            label, _, text = line.partition(self.separator)
            if text:
                texts_by_label[label.strip().lower()] = text.strip()
        fields = {name: _best_match(patterns, texts_by_label) for name, patterns in _IDENTITY_LABELS.items()}
        return Identity(**fields)

    def _has(self, command: str) -> bool:
        """Return whether the module answers a query. A refusal is a normal answer here, so it is not retried."""

        def exchange() -> bool:
            try:
                return bool(self._value(command))
            except RefusedError:
                return False

        return self._do(exchange)

    def _discover(self) -> None:
        self._pump_names = self._find_pumps()
        self.pumps = len(self._pump_names)
        self._queries = self._find_queries()
        self.features = tuple(self._queries)
        self._alarms = self._find_alarms()
        abilities = {"gain", "power", "registers"}
        for ability, feature in _OPTIONAL_ABILITIES.items():
            if feature in self.features:
                abilities.add(ability)
        self.abilities = frozenset(abilities)
        self._has_disable = self._has("DIS")
        self._has_status = self._has("MST")
        if self._has("SPLIM 1"):
            self.output_limit_dbm = self._number("SPLIM 1", "dBm")

    def _find_pumps(self) -> list[str]:
        """Return the words by which commands name each pump."""
        numbered = [name for name in ("PUMP 1", "PUMP 2") if self._has(f"{name} ILD")]
        if numbered:
            return numbered
        if self._has("PUMP ILD"):
            return ["PUMP"]
        return []

    def _find_queries(self) -> dict[str, str]:
        """Return the query for each feature that the module reports."""
        candidates = dict(_QUERIES)
        for pump_number, name in enumerate(self._pump_names, 1):
            candidates[f"pump{pump_number}_current_ma"] = f"{name} ILD"
            candidates[f"pump{pump_number}_temperature_c"] = f"{name} TMP"
        queries = {feature: query for feature, query in candidates.items() if self._has(query)}
        if "voa_set_db" not in queries and self._has("VOA"):  # a module with one amplifier does not number it
            queries["voa_set_db"] = "VOA"
        return queries

    def _find_alarms(self) -> dict[str, str]:
        """Return our name for each alarm that the module has. It may number them, as in ILD1 and ILD2."""
        alarms = {}
        for name, meaning in _ALARMS.items():
            if self._has(f"ALRM {name} STA"):
                alarms[name] = meaning
                continue
            for numbered_name in (f"{name}1", f"{name}2"):
                if self._has(f"ALRM {numbered_name} STA"):
                    alarms[numbered_name] = meaning
        return alarms

    # Readings and alarms.

    def read(self, features: Sequence[str] | None = None) -> dict[str, float]:
        if features is None:
            features = self.features
        return {name: self._number(self._queries[name], unit_of(name)) for name in features}

    def alarms(self) -> set[str]:
        return self.alarms_beside({})

    def alarms_beside(self, readings: Mapping[str, float]) -> set[str]:
        alarms = set()
        for name, meaning in self._alarms.items():
            feature = f"{meaning}_alarm"
            if feature in readings:
                is_raised = bool(readings[feature])
            else:
                is_raised = self._alarm_is_raised(name)
            if is_raised:
                alarms.add(meaning)
        is_pumping = readings.get("pump1_current_ma", 0) > PUMPING_MA
        if "los" not in alarms and not is_pumping and self._is_held_off() and self._is_told_to_run():
            alarms.add("disabled")
        return alarms

    def _alarm_is_raised(self, name: str) -> bool:
        """AST would give all alarms in one exchange, but reading it clears their latches."""
        status = self._do(lambda: self._value(f"ALRM {name} STA"))
        return status.split()[0] not in _ALARM_IS_CLEAR

    def los_threshold_dbm(self) -> float | None:
        for name in ("LOS", "LOS1"):
            query = f"ALRM {name} THR"
            if name in self._alarms and self._has(query):
                return self._number(query, "dBm")
        return None

    # The control mode.

    def _stated_mode(self) -> tuple[str, Quantity | None]:
        """Return the mode's letter, and any set point as the module wrote it. This runs within an exchange."""
        letter, rest = matching(r"([GPMD])(.*)", self._field("MODE").text).groups()
        letter = letter.upper()
        if letter not in _SET_POINT_UNITS or not re.search(r"\d", rest):
            return letter, None
        set_point = quantity(rest)
        self._learn_unit(_SET_POINT_UNITS[letter], set_point)
        return letter, set_point

    def _mode(self) -> _Mode:
        def exchange() -> _Mode:
            letter, set_point = self._stated_mode()
            if set_point is None:
                return _Mode(letter, None)
            return _Mode(letter, set_point.in_unit(_SET_POINT_UNITS[letter]))

        return self._do(exchange)

    def _set_mode(self, letter: str, set_point: float | None = None) -> None:
        def enter(command: str) -> Quantity | None:
            self._command(command)
            found_letter, found_set_point = self._stated_mode()
            if found_letter != letter:
                raise RefusedError(f"MODE reads back {found_letter}, not {letter}")
            return found_set_point

        def exchange() -> None:
            if set_point is None or letter not in _SET_POINT_UNITS:
                enter(f"MODE {letter}")
                return
            unit = _SET_POINT_UNITS[letter]
            found = enter(f"MODE {letter} {self._formatted(set_point, unit)}")
            if found is None:
                raise RefusedError("MODE reads back no set point")
            self._confirm_setting("MODE", set_point, unit, found)

        self._do(exchange)

    def gain_set_db(self) -> float | None:
        mode = self._mode()
        return mode.set_point if mode.letter == _GAIN_MODE else None

    def output_set_dbm(self) -> float | None:
        mode = self._mode()
        return mode.set_point if mode.letter == _POWER_MODE else None

    def set_gain(self, gain_db: float) -> None:
        self._set_mode(_GAIN_MODE, gain_db)

    def set_output(self, output_dbm: float) -> None:
        self._set_mode(_POWER_MODE, output_dbm)

    def set_currents(self, currents_ma: Sequence[float]) -> None:
        self._set_mode(_MANUAL_MODE)
        if "mA" not in self._native_units:
            self.read(["pump1_current_ma"])  # only to learn whether the module uses A or mA
        for name, current_ma in zip(self._pump_names, currents_ma, strict=True):
            self._set(f"{name} ISP", current_ma, "mA")

    def set_tilt(self, tilt_db: float) -> None:
        self._set("TILT", tilt_db, "dB")

    def set_voa(self, loss_db: float) -> None:
        self._set("VOA 1 SET", loss_db, "dB", query=self._queries.get("voa_set_db", "VOA 1"))

    # Switching the pumps.

    def _read_disable(self) -> bool:
        """Return whether DIS is on, which holds the pumps off. This runs within an exchange."""
        return matching("ON|OFF", self._value("DIS"))[0].upper() == "ON"

    def _is_told_to_run(self) -> bool:
        if self._has_disable and self._do(self._read_disable):
            return False
        return self._mode().letter != _DISABLED_MODE

    def _is_held_off(self) -> bool:
        """Return whether an alarm or the hardware disable input has stopped the pumps. Only MST shows that."""
        return self._has_status and "RDIS" in self._do(lambda: self._value("MST"))

    def is_on(self) -> bool:
        return self._is_told_to_run() and not self._is_held_off()

    def set_on(self, on: bool) -> None:
        """A module without DIS is switched off by MODE D, and comes on when it is next given a mode."""

        def exchange() -> None:
            self._command("DIS OFF" if on else "DIS ON")
            is_enabled = not self._read_disable()
            if is_enabled != on:
                raise RefusedError(f"the pumps do not read back {'on' if on else 'off'}")

        if self._has_disable:
            self._do(exchange)
        elif not on:
            self._set_mode(_DISABLED_MODE)
        if on:
            self._wait_for_pumps()

    def _wait_for_pumps(self) -> None:
        """Wait while the module holds its pumps off, unless that is only for lack of input."""
        deadline_s = self.clock.now_s() + _STARTING_S
        while self._is_held_off():
            alarms = self.alarms()
            if "disabled" not in alarms:
                return
            if self._is_past(deadline_s):
                other_alarms = sorted(alarms - {"disabled"})
                cause = " and ".join(other_alarms) or "its hardware disable input or an alarm"
                raise RefusedError(f"{self.identity} keeps its pumps off (MST: RDIS), because of {cause}")
            self.clock.sleep(_STARTING_POLL_S)

    # Registers.

    def _dump(self, address: int, count: int) -> list[int]:
        """Read words, within an exchange.

        No source shows a reply of several words. So any number of lines is accepted, each with its own address.
        """
        lines = self._lines(f"DUMP {address:d} {count:d}")
        words: list[int] = []
        for line in lines:
            found = _DUMP_LINE.fullmatch(line)
            if not found or int(found["address"], 16) != address + len(words):
                raise unexpected(" ".join(lines))
            words += [int(word, 16) for word in found["words"].split()]
        if len(words) != count:
            raise unexpected(" ".join(lines))
        return words

    def read_register(self, address: int) -> int:
        return self.read_registers(address, 1)[0]

    def read_registers(self, address: int, count: int) -> list[int]:
        return self._do(lambda: self._dump(address, count))

    def _write_register(self, address: int, word: int) -> None:
        self._do(lambda: self._command(f"POKE {address:d} {word:d}"))

    # Restoring.

    def snapshot(self) -> dict[str, Any]:
        mode = self._mode()
        commands = []
        if "tilt" in self.abilities:
            commands.append("TILT")
        if mode.letter == _MANUAL_MODE:
            commands += [f"{name} ISP" for name in self._pump_names]
        values = {command: self._number(command, _unit_of_setting(command)) for command in commands}
        return {"mode": mode.letter, "set_point": mode.set_point, "values": values}

    def restore(self, snapshot: dict[str, Any]) -> None:
        """A module without DIS is left in MODE D, since its old mode would switch the pumps on."""
        self.set_on(False)
        if self._has_disable:
            self._set_mode(snapshot["mode"], snapshot["set_point"])
        for command, value in snapshot["values"].items():
            if self._has_disable or command == "TILT":
                self._set(command, value, _unit_of_setting(command))


@functools.cache
def _ending_in(prompt: str) -> re.Pattern[bytes]:
    """Return the pattern of a reply that ends in this prompt, on a line of its own."""
    # Spaces may precede the prompt: one that followed the last prompt arrives at the start of this reply.
    return re.compile(rb"(?:^|[\r\n]) *" + re.escape(prompt.encode()) + b"$")


def _best_match(label_patterns: Sequence[str], texts_by_label: Mapping[str, str]) -> str:
    """Return the text whose label fits the earliest pattern, or "" if none fits."""
    for pattern in label_patterns:
        for label, text in texts_by_label.items():
            if re.search(pattern, label):
                return text
    return ""


def _unit_of_setting(command: str) -> str:
    """A snapshot holds the tilt and the pump currents."""
    return "dB" if command == "TILT" else "mA"
