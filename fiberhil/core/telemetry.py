"""Amplifier telemetry: the record, and the 34 features that a module can report."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from fiberhil.core.checks import in_range, one_of
from fiberhil.core.errors import InputError
from fiberhil.core.units import Array
from fiberhil.core.values import Comparable, json_ready

if TYPE_CHECKING:
    import pandas as pd

POWERS = ("pd1_dbm", "pd4_dbm")  # the total input and output
LOST_DBM = -35.0  # amplifiers are assumed to shut their pumps off at about this input, or lower
NO_POWER_DBM = -99.0  # stands for a reading of no power at all, which has no value in dBm


class Feature(NamedTuple):
    """One reading of a module. Its name ends in its unit, and `resolution` is its smallest step in that unit."""

    name: str
    resolution: float
    meaning: str


def _pump_features(number: int) -> list[Feature]:
    return [
        Feature(f"pump{number}_current_ma", 0.1, f"drive current of pump {number}"),
        Feature(f"pump{number}_backfacet_mw", 0.001, "light at its back-facet monitor"),
        Feature(f"pump{number}_voltage_v", 0.001, "its forward voltage"),
        Feature(f"pump{number}_temperature_c", 0.01, "its chip temperature"),
        Feature(f"pump{number}_tec_current_ma", 1, "its cooler's current, positive when cooling"),
        Feature(f"pump{number}_tec_voltage_v", 0.001, "its cooler's voltage"),
    ]


FEATURES = (
    Feature("pd1_dbm", 0.01, "total input power"),
    Feature("pd2_dbm", 0.01, "total power after stage 1"),
    Feature("pd3_dbm", 0.01, "total power before stage 2"),
    Feature("pd4_dbm", 0.01, "total output power"),
    Feature("signal_output_dbm", 0.01, "output power less the ASE allowance"),
    Feature("gain_set_db", 0.01, "gain set point"),
    Feature("gain_db", 0.01, "signal gain as the module computes it; 0 with the pumps off"),
    Feature("stage1_gain_db", 0.01, "PD2 − PD1"),
    Feature("stage2_gain_db", 0.01, "PD4 − PD3"),
    Feature("tilt_set_db", 0.01, "tilt set point"),
    Feature("voa_set_db", 0.01, "the loss that the controller wants of the VOA"),
    Feature("voa_loss_db", 0.01, "PD2 − PD3, less the calibrated loss of the filter group"),
    Feature("voa_drive_v", 0.001, "VOA drive voltage"),
    *_pump_features(1),
    *_pump_features(2),
    Feature("case_temperature_c", 0.1, "case temperature"),
    Feature("coil_temperature_c", 0.1, "erbium coil temperature"),
    Feature("supply_voltage_v", 0.01, "supply voltage"),
    Feature("supply_current_ma", 1, "supply current"),
    Feature("return_loss_db", 0.1, "output power over the power that the line reflects"),
    Feature("output_limited", 1, "1 while the output limit or the gain limit holds the output down"),
    Feature("los_alarm", 1, "1 while the input is lost"),
    Feature("gain_alarm", 1, "1 while the output is over 1 dB from its target, or the mid-stage is lost"),
    Feature("pump_alarm", 1, "1 while a pump draws over 95 % of its current limit"),
)
MAX_READING = 1e6  # in any unit; a stored file with a larger value is refused
MAX_TIME_S = 1e13
# A window comes with the mean of this many healthy polls. Its noise is then under a detector's last digit.
REFERENCE_POLLS = 10
OUTPUT_TARGET = "output_set_dbm"  # some amplifiers in constant power report this, beside the features
FEATURE_NAMES = tuple(feature.name for feature in FEATURES)
# What operators' exports hold beside the features. Checks use these, and models do not.
FIELD_READINGS = (
    Feature(OUTPUT_TARGET, 0.01, "output set point in constant power"),
    Feature("output_voa_db", 0.01, "loss of an attenuator between the gain and the output monitor"),
    Feature("enabled", 1, "0 while the amplifier is switched off"),
    Feature("other_alarm", 1, "1 while any other alarm of the unit is raised"),
    Feature("pump1_limit_ma", 0.1, "current limit of pump 1"),
    Feature("pump2_limit_ma", 0.1, "current limit of pump 2"),
    Feature("holds_power", 1, "1 in constant power and 0 in constant gain, where a log changes its mode"),
)
READING_NAMES = FEATURE_NAMES + tuple(reading.name for reading in FIELD_READINGS)


@dataclass(frozen=True, eq=False, repr=False)
class Telemetry(Comparable):
    """The readings of one amplifier over time. `telemetry["pd1_dbm"]` gives one reading at every poll.

    Attributes
    ----------
    time_s : array, (polls,)
        [s] In ascending order. Two polls may share a time.
    values : array, (polls, readings)
        Each column is in the unit that its name ends in. NaN is a reading that a poll lacks.
    names : the name of each column. A real module may report only some of the features.
    origin : "simulated", "measured" or "unknown".
    truth : series that only a simulation knows, such as the severities of faults. A model is never given them.
    unit : the amplifier's name, if its file gives one.
    notes : what was irregular in the file.
    mode : the control mode, "gain", "power" or "current", if the file states it.
    silent_until_s : [s] if the readings stop before the file ends, the time at which the file ends.
    full_name : the name with its site, shelf or port, if the file gives those too.
    """

    time_s: Array
    values: Array
    names: tuple[str, ...] = FEATURE_NAMES
    origin: str = "unknown"
    truth: dict[str, Array] = field(default_factory=dict)
    unit: str = ""
    notes: tuple[str, ...] = ()
    mode: str = ""
    silent_until_s: float | None = None
    full_name: str = ""

    def __repr__(self) -> str:
        return f"Telemetry({len(self.time_s):,} polls of {len(self.names)} features, origin {self.origin})"

    def to_frame(self) -> "pd.DataFrame":
        """Return a row for each poll: `time_s` and the features."""
        import pandas as pd

        readings = {name: self[name] for name in self.names}
        return pd.DataFrame({"time_s": self.time_s} | readings)

    def to_dict(self) -> dict[str, Any]:
        """Return every field, in a form that JSON can hold."""
        return json_ready(vars(self))

    def checked(self) -> Self:
        """Return this telemetry, or raise `InputError` if its shapes or values are impossible. Use it after reading."""
        has_polls = self.time_s.ndim == 1 and self.time_s.size > 0
        if not has_polls or self.values.shape != (len(self.time_s), len(self.names)):
            raise InputError("it needs some polls, each with a time and one value for each feature")
        in_range("time_s", self.time_s, -MAX_TIME_S, MAX_TIME_S)
        for name in self.names:
            with_gaps_as_zero = np.where(np.isnan(self[name]), 0, self[name])
            in_range(name, with_gaps_as_zero, -MAX_READING, MAX_READING)
        return self

    def at(self, polls: Array | slice) -> Self:
        """Return only these polls, which are given as indices, a mask or a slice."""
        truth = {name: series[polls] for name, series in self.truth.items()}
        return replace(self, time_s=self.time_s[polls], values=self.values[polls], truth=truth)

    def reading(self, name: str) -> Array:
        """Return one reading at every poll. It is all NaN if the unit does not report it."""
        if name in self.names:
            return self[name]
        return np.full(len(self.time_s), np.nan)

    def having(self, *names: str) -> Self:
        """Return the polls that have all of these readings. There may be none."""
        has_all = np.ones(len(self.time_s), bool)
        for name in names:
            has_all &= ~np.isnan(self.reading(name))
        if has_all.all():
            return self
        return self.at(has_all)

    def whole(self) -> Self:
        """Return the telemetry without any NaN, as a model needs it. The result may have no polls.

        First each reading that most polls lack is dropped. Then each poll that lacks one of the other readings is.
        """
        is_known = ~np.isnan(self.values)
        if is_known.all():
            return self
        is_usual = is_known.mean(axis=0) > 0.5
        names = tuple(name for name, keep in zip(self.names, is_usual, strict=True) if keep)
        return replace(self, values=self.values[:, is_usual], names=names).having(*names)

    def __contains__(self, name: str) -> bool:
        return name in self.names

    def __getitem__(self, name: str) -> Array:
        return self.values[:, self.names.index(name)]


class UnreadableUnit(NamedTuple):
    """An amplifier that a table names, and whose rows cannot be used."""

    unit: str
    reason: str


@dataclass(frozen=True)
class Amplifiers:
    """The telemetry of several amplifiers from one table. `amplifiers["ILA-2"]` is that of one.

    Attributes
    ----------
    units : the telemetry of each amplifier that could be read.
    unreadable : the other amplifiers, each with the reason.
    """

    units: tuple[Telemetry, ...]
    unreadable: tuple[UnreadableUnit, ...] = ()

    @cached_property
    def _by_name(self) -> dict[str, Telemetry]:
        return {telemetry.unit: telemetry for telemetry in self.units}

    @cached_property
    def _by_spelling(self) -> dict[str, Telemetry]:
        """Each amplifier under its name and its full name, in lower case."""
        by_spelling = {telemetry.unit.casefold(): telemetry for telemetry in self.units}
        for telemetry in self.units:
            if telemetry.full_name:
                by_spelling[telemetry.full_name.casefold()] = telemetry
        return by_spelling

    def __getitem__(self, name: str) -> Telemetry:
        if name in self._by_name:
            return self._by_name[name]
        return self._by_name[one_of("amplifier", name, self._by_name)]

    def find(self, unit: Telemetry) -> Telemetry | None:
        """Return this table's telemetry of the same amplifier as `unit`, which comes from another table, or None.

        Names are compared in any letter case, and the full name is tried first.
        """
        for name in (unit.full_name, unit.unit):
            if name and name.casefold() in self._by_spelling:
                return self._by_spelling[name.casefold()]
        return self._by_name.get(unit.unit)


def units_of(record: Telemetry | Amplifiers) -> tuple[Telemetry, ...]:
    """Return the telemetry of each readable amplifier of a record."""
    if isinstance(record, Amplifiers):
        return record.units
    return (record,)
