"""The driver `described-edfa`, which reads and drives an amplifier by the commands of its description."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from fiberhil.core.checks import in_range
from fiberhil.core.errors import RefusedError, about
from fiberhil.core.units import unit_of
from fiberhil.instruments.drivers.described import templates
from fiberhil.instruments.drivers.described.description import (
    CURRENTS,
    MODE_SETTINGS,
    OTHER_SETTINGS,
    Alarm,
    Setting,
)
from fiberhil.instruments.drivers.described.dialogue import Absent, Dialogue
from fiberhil.instruments.drivers.quantities import convert, unexpected
from fiberhil.instruments.drivers.roles import PUMPING_MA, Edfa

# How far a setting may read back from what was sent. Amplifiers round to tenths of a dB, and truncate to whole mA.
_TOLERANCES = {"dB": 0.051, "dBm": 0.051, "mA": 1.0}
# The decimals of a value that is sent, unless the description gives them. Large units need more.
_DECIMALS = {"a": 4, "w": 6, "mw": 3}
_USUAL_DECIMALS = 2
_TRIAL_STEP = 3  # tolerances by which a trial current differs from the present one
_SWITCHING_POLL_S = 0.2
_ONLY_LOGS = "has no description of how to switch its pumps off and read that back, so it is only read"


class _Request(NamedTuple):
    """A control mode with its set points, by name."""

    mode: str
    set_points: dict[str, float]


class DescribedEdfa(Dialogue, Edfa, name="described-edfa"):
    """Any amplifier with a text protocol, by a TOML description of it."""

    @classmethod
    def why_read_only(cls, options: Mapping[str, Any]) -> str | None:
        return None if options["description"].can_switch_off else _ONLY_LOGS

    def _discover(self) -> None:
        description = self.description
        absent = [
            name for name, query in description.readings.items() if query.optional and not self._has(name)
        ]
        self.features = tuple(name for name in description.readings if name not in absent)
        self._settings = {
            name: setting for name, setting in description.settings.items() if name not in absent
        }
        self._modes = description.mode.by_name if description.mode else {}
        self._last_request: _Request | None = None
        self.read_only = self.why_read_only({"description": description})
        self.abilities = self._find_abilities()
        self.pumps = sum(name in self._settings for name in CURRENTS)
        if absent:
            self.notes += (f"The amplifier does not report {', '.join(absent)}",)
        if not description.alarms:
            self.notes += ("Its description has no [alarms], so none is watched",)

    def _find_abilities(self) -> frozenset[str]:
        abilities = set()
        if self.description.registers:
            abilities.add("registers")
        if self.read_only:
            return frozenset(abilities)
        for mode, set_point_names in MODE_SETTINGS.items():
            if set_point_names[0] in self._settings:
                abilities.add(mode)
        if "tilt_db" in self._settings:
            abilities.add("tilt")
        # A drifting VOA is emulated by adding to its healthy loss, so that must be readable too.
        if "voa_db" in self._settings and "voa_set_db" in self.features:
            abilities.add("voa")
        return frozenset(abilities)

    def _has(self, name: str) -> bool:
        """Return whether the amplifier gives an optional reading."""
        query = self.description.readings[name]
        try:
            self._do(lambda: self._number(self._lines(query.ask), query, unit_of(name)))
        except Absent:
            return False
        return True

    def recipe(self) -> dict[str, Any]:
        return self.description.model_dump(mode="json", include={"readings"})

    def read(self, features: Sequence[str] | None = None) -> dict[str, float]:
        """Readings that share a command share one reply."""
        if features is None:
            features = self.features
        names_by_command: dict[str, list[str]] = {}
        for name in features:
            command = self.description.readings[name].ask
            names_by_command.setdefault(command, []).append(name)
        values: dict[str, float] = {}
        for command, names in names_by_command.items():
            values |= self._do(functools.partial(self._read_together, command, names))
        return values

    def _read_together(self, command: str, names: list[str]) -> dict[str, float]:
        lines = self._lines(command)
        return {name: self._number(lines, self.description.readings[name], unit_of(name)) for name in names}

    def alarms(self) -> set[str]:
        by_command: dict[str, list[tuple[str, Alarm]]] = {}
        for name, alarms in self.description.alarms.items():
            for alarm in alarms:
                by_command.setdefault(alarm.ask, []).append((name, alarm))
        raised: set[str] = set()
        for command, named_alarms in by_command.items():
            raised |= self._do(functools.partial(self._raised_among, command, named_alarms))
        return raised

    def _raised_among(self, command: str, named_alarms: list[tuple[str, Alarm]]) -> set[str]:
        lines = self._lines(command)
        return {name for name, alarm in named_alarms if self._is_raised(alarm, lines)}

    def _is_raised(self, alarm: Alarm, lines: list[str]) -> bool:
        if alarm.reply:
            found = self._only_match(lines, [alarm.reply], templates.INTEGER)
            status_word = templates.integer(found, "value")
            assert status_word is not None
            return any(status_word & (1 << bit) for bit in alarm.bits)
        if self._fits(lines, alarm.raised):
            return True
        if self._fits(lines, alarm.clear):
            return False
        raise unexpected(" ".join(lines))

    def is_on(self) -> bool:
        """The pumps count as off only if both the query and the currents say so.

        A description may have swapped on and off in both its commands and its query. Only the currents show that.
        """
        pumps = self.description.pumps
        if pumps.ask and self._do(self._says_on):
            return True
        current_names = [name for name in CURRENTS if name in self.features]
        if current_names and pumps.currents_show_off:
            highest_ma = max(self.read(current_names).values())
            return highest_ma >= (pumps.off_below_ma or PUMPING_MA)
        query_said_off = pumps.ask is not None
        return not query_said_off  # with no sign at all, they count as on

    def _says_on(self) -> bool:
        pumps = self.description.pumps
        assert pumps.ask
        lines = self._lines(pumps.ask)
        fits_on = self._fits(lines, pumps.is_on)
        fits_off = self._fits(lines, pumps.is_off)
        if fits_on == fits_off:  # both, or neither
            raise unexpected(" ".join(lines))
        return fits_on

    def _require_control(self) -> None:
        if self.read_only:
            raise RefusedError(f"{self.identity} {self.read_only}")

    def _send(self, commands: Sequence[str]) -> None:
        self._require_control()
        for command in commands:
            self._do(functools.partial(self._command, command))

    def set_on(self, on: bool) -> None:
        pumps = self.description.pumps
        for _ in range(2):  # if a command gets no reply, only the read-back shows that it was lost
            if not on:
                with self._trusting_read_backs():
                    self._send(pumps.off)
            elif pumps.on:
                self._send(pumps.on)
            else:
                self._switch_on_by_entering_mode()
            if self._reads_back(on):
                return
        problem = f"the pumps of {self.identity} do not read back {'on' if on else 'off'}"
        if not on and pumps.ask and not self._do(self._says_on):
            problem += (
                f": {pumps.ask} says that they are, but a current flows. See [pumps] in the description"
            )
        raise RefusedError(problem)

    def _reads_back(self, on: bool) -> bool:
        """Wait for the pumps to read back as `on`, and return whether they did so in time."""
        deadline_s = self.clock.now_s() + self.description.pumps.wait_s
        while True:
            is_late = self._is_past(deadline_s)
            if self.is_on() == on:
                return True
            if is_late:
                return False
            self.connection.pause(_SWITCHING_POLL_S / self.clock.speed)

    def _switch_on_by_entering_mode(self) -> None:
        if self._last_request is None:
            raise self._cannot("switch on until it is given a set point")
        self._apply(self._last_request.mode, self._last_request.set_points, may_enter=True)

    def _mode(self) -> str | None:
        """Return the control mode, or None for one that the description only lists as `other`."""
        modes = self.description.mode
        if modes is None:  # then it has at most one
            return next(iter(self.description.control_modes), None)

        def exchange() -> str | None:
            lines = self._lines(modes.ask)
            fitting = [name for name, mode in self._modes.items() if self._fits(lines, mode.reply)]
            if len(fitting) == 1:
                return fitting[0]
            if not fitting and modes.other and self._fits(lines, modes.other.reply):
                return None
            raise unexpected(" ".join(lines))

        return self._do(exchange)

    def _setting(self, name: str) -> float:
        """Read a setting, in the unit that its name ends in."""
        setting = self._settings[name]
        return self._do(lambda: self._number(self._lines(setting.ask), setting, unit_of(name)))

    def _range(self, name: str) -> tuple[float, float]:
        setting = self._settings[name]
        lowest = -math.inf if setting.min is None else setting.min
        highest = math.inf if setting.max is None else setting.max
        return lowest, highest

    def _tolerance(self, name: str) -> float:
        given = self._settings[name].tolerance
        return _TOLERANCES[unit_of(name)] if given is None else given

    def _set(self, name: str, value: float) -> None:
        """Send a setting, and read it back."""
        self._require_control()
        setting = self._settings[name]
        command = templates.fill(setting.send, value=_formatted(value, unit_of(name), setting))

        def exchange() -> None:
            self._command(command)
            found = self._number(self._lines(setting.ask), setting, unit_of(name))
            self._confirm(name, value, found, self._tolerance(name))

        self._do(exchange)

    def _apply(self, mode: str, values: Mapping[str, float], may_enter: bool) -> None:
        """Send a mode's set points, and enter the mode if `may_enter` allows that.

        The set points go first where the unit permits it, so that the mode does not start on old ones.
        """
        enter_commands = self._modes[mode].enter if self._modes else ()
        is_outside = bool(enter_commands) and self._mode() != mode
        deferred = {}
        for name, value in values.items():
            if is_outside and self._settings[name].only_in_mode:
                deferred[name] = value
            else:
                self._set(name, value)
        if is_outside and not may_enter:
            return
        # If entering is what switches the pumps on, a unit that is off needs it even though it shows this mode.
        entering_switches_on = not self.description.pumps.on
        if is_outside or (may_enter and entering_switches_on):
            self._send(enter_commands)
        found = self._mode()
        if found != mode:
            raise RefusedError(f"the mode of {self.identity} reads back {found or 'another'}, not {mode}")
        for name, value in deferred.items():
            self._set(name, value)

    def _drive(self, mode: str, values: Mapping[str, float]) -> None:
        """Go to a mode with these set points. A change of mode is made with the pumps off."""
        self._require_control()
        if mode not in self.abilities:
            raise self._cannot(f"hold a constant {mode}")
        self._check_ranges(values)
        needs_restart = self._mode() != mode and self.is_on()
        if needs_restart:
            self.set_on(False)
        self._last_request = _Request(mode, dict(values))
        # If entering the mode would switch the pumps on, that is left to `set_on`.
        self._apply(mode, values, may_enter=bool(self.description.pumps.on))
        if needs_restart:
            self.set_on(True)

    def _check_ranges(self, values: Mapping[str, float]) -> None:
        with about(self.identity):
            for name, value in values.items():
                in_range(name, value, *self._range(name))

    def set_gain(self, gain_db: float) -> None:
        self._drive("gain", {"gain_db": gain_db})

    def set_output(self, output_dbm: float) -> None:
        self._drive("power", {"output_dbm": output_dbm})

    def set_currents(self, currents_ma: Sequence[float]) -> None:
        self._drive("current", dict(zip(CURRENTS[: self.pumps], currents_ma, strict=True)))

    def set_tilt(self, tilt_db: float) -> None:
        self._set_other("tilt", tilt_db)

    def set_voa(self, loss_db: float) -> None:
        self._set_other("voa", loss_db)

    def _set_other(self, ability: str, value: float) -> None:
        if ability not in self.abilities:
            raise self._cannot(f"set its {ability}")
        self._check_ranges({OTHER_SETTINGS[ability]: value})
        self._set(OTHER_SETTINGS[ability], value)

    def gain_set_db(self) -> float | None:
        return self._active_set_point("gain", "gain_db")

    def output_set_dbm(self) -> float | None:
        return self._active_set_point("power", "output_dbm")

    def _active_set_point(self, mode: str, name: str) -> float | None:
        if name in self._settings and self._mode() == mode:
            return self._setting(name)
        return None

    def gain_range_db(self) -> tuple[float, float] | None:
        return self._known_range("gain_db")

    def output_range_dbm(self) -> tuple[float, float] | None:
        return self._known_range("output_dbm")

    def _known_range(self, name: str) -> tuple[float, float] | None:
        setting = self._settings.get(name)
        if setting is None or setting.min is None or setting.max is None:
            return None
        return setting.min, setting.max

    def trial_currents_ma(self) -> list[float]:
        """Return currents a little under the present ones, so that an ignored command shows in the read-back."""
        currents_ma = []
        for name in CURRENTS[: self.pumps]:
            lowest_ma, highest_ma = self._range(name)
            lowest_ma = max(lowest_ma, 0)
            present_ma = 0.0 if self._settings[name].only_in_mode else self._setting(name)
            lower_ma = min(present_ma - _TRIAL_STEP * self._tolerance(name), highest_ma)
            currents_ma.append(max(lower_ma, lowest_ma))
        return currents_ma

    def read_register(self, address: int) -> int:
        registers = self.description.registers
        if not registers:
            raise self._cannot("read registers")

        def exchange() -> int:
            lines = self._lines(templates.fill(registers.ask, address=address))
            found = self._only_match(lines, [registers.reply], templates.INTEGER)
            word = templates.integer(found, "value")
            size = 1 << registers.bits
            is_right_address = templates.integer(found, "address") in (None, address)
            # The unit may write the word with a sign or without.
            if word is None or not -size // 2 <= word < size or not is_right_address:
                raise unexpected(" ".join(lines))
            return word % size

        return self._do(exchange)

    def _write_register(self, address: int, word: int) -> None:
        registers = self.description.registers
        assert registers  # it has just been read
        size = 1 << registers.bits
        in_range(f"the word for register {address}", word, 0, size - 1)
        value = word
        if registers.signed and word >= size // 2:
            value -= size
        self._send([templates.fill(registers.send, address=address, value=value)])

    def snapshot(self) -> dict[str, Any]:
        mode = self._mode()
        active_names = MODE_SETTINGS[mode] if mode else ()
        values = {}
        for name, setting in self._settings.items():
            if name in active_names or not setting.only_in_mode:
                values[name] = self._setting(name)
        return {"mode": mode, "values": values}

    def restore(self, snapshot: dict[str, Any]) -> None:
        """If entering a mode would switch the pumps on, the unit is left off, and so outside its old mode."""
        self.set_on(False)
        self._last_request = None
        values = snapshot["values"]
        if unknown := set(values) - set(self._settings):
            raise RefusedError(f"the description no longer has the setting {min(unknown)}")
        for name, value in values.items():
            if not self._is_tied_to_mode(name) and self._setting(name) != value:
                self._set(name, value)
        if self.description.pumps.on:
            self._restore_mode(snapshot["mode"], values)

    def _restore_mode(self, mode: str | None, values: Mapping[str, float]) -> None:
        modes = self.description.mode
        if modes is None:
            return
        if mode:
            set_points = {}
            for name in MODE_SETTINGS[mode]:
                if name in values and self._is_tied_to_mode(name):
                    set_points[name] = values[name]
            self._apply(mode, set_points, may_enter=True)
        elif modes.other:
            self._send(modes.other.enter)
            if found := self._mode():
                raise RefusedError(f"the mode of {self.identity} stays {found}")

    def _is_tied_to_mode(self, name: str) -> bool:
        """Return whether a setting can be sent only within its mode, or enters that mode when it is sent."""
        if self._settings[name].only_in_mode:
            return True
        return any(
            name in MODE_SETTINGS[mode_name] and not mode.enter for mode_name, mode in self._modes.items()
        )


def _formatted(value: float, our_unit: str, setting: Setting) -> str:
    """Return a value as text, in the unit and scale that the amplifier takes."""
    if setting.decimals is not None:
        decimals = setting.decimals
    elif setting.scale != 1:  # a scaled value is a count
        decimals = 0
    else:
        decimals = _DECIMALS.get(setting.unit.lower(), _USUAL_DECIMALS)
    scaled = convert(value, our_unit, setting.unit) / setting.scale
    return f"{scaled:z.{decimals}f}"  # "z" keeps a minus sign off zero
