"""An amplifier's polls as the monitor holds them, and as the judge takes them."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from fiberhil.core.telemetry import OUTPUT_TARGET, Telemetry

SAME_INPUT_DB = 0.5  # within one operating point
_SAME_SETTING_DB = 0.05
_SETTINGS = ("gain_set_db", "tilt_set_db", OUTPUT_TARGET)
_HOLDS_POWER = "holds_power"


class Reading(NamedTuple):
    """What one poll of an amplifier gives.

    Attributes
    ----------
    values : its features by name.
    module_alarms : the alarms that it raises itself, such as "los".
    output_set_dbm : [dBm] the output that it is told to hold, or None in another mode.
    unit : its maker, model and serial number.
    """

    values: dict[str, float]
    module_alarms: frozenset[str] = frozenset()
    output_set_dbm: float | None = None
    unit: str = ""


class Poll(NamedTuple):
    """One row of telemetry."""

    time_s: float
    values: dict[str, float]

    @classmethod
    def of(cls, reading: Reading, time_s: float) -> Self:
        values = reading.values | {"enabled": float("disabled" not in reading.module_alarms)}
        if reading.output_set_dbm is not None:
            values |= {OUTPUT_TARGET: reading.output_set_dbm, _HOLDS_POWER: 1.0}
        return cls(time_s, values)


def is_same_point(values: dict[str, float], other: dict[str, float], input_db: float = SAME_INPUT_DB) -> bool:
    """Return whether two polls have the same settings, and inputs within so many dB."""
    if abs(values.get("pd1_dbm", 0) - other.get("pd1_dbm", 0)) > input_db:
        return False
    return all(abs(values.get(name, 0) - other.get(name, 0)) <= _SAME_SETTING_DB for name in _SETTINGS)


def telemetry_of(polls: Sequence[Poll], unit: str, mode: str = "") -> Telemetry:
    """Return polls as telemetry. A reading that only some of them have is NaN in the others."""
    names = tuple({name: None for poll in polls for name in poll.values})
    # A poll that does not say that it holds its power was taken in another mode.
    absent = dict.fromkeys(names, math.nan) | {_HOLDS_POWER: 0.0}
    rows = [[poll.values.get(name, absent[name]) for name in names] for poll in polls]
    time_s = np.array([poll.time_s for poll in polls])
    return Telemetry(time_s, np.array(rows), names, unit=unit, mode=mode)


def polls_of(telemetry: Telemetry) -> list[Poll]:
    """Return the rows of telemetry, without the readings that they lack."""
    polls = []
    for time_s, row in zip(telemetry.time_s.tolist(), telemetry.values.tolist(), strict=True):
        values = {
            name: value for name, value in zip(telemetry.names, row, strict=True) if math.isfinite(value)
        }
        polls.append(Poll(time_s, values))
    return polls
