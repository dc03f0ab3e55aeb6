"""One point of an amplifier campaign. The journal stores these fields under their names."""

import math
from collections.abc import Iterable
from typing import NamedTuple

# The severity of each fault in dB, by its name. It is empty for a healthy unit.
Faults = dict[str, float]
# The run and the series of a healthy point that is taken only to show drift.
REFERENCE_RUN = -1


class Setting(NamedTuple):
    """An operating point."""

    mode: str  # "gain" or "power"
    set_point: float  # in dB or dBm
    input_dbm: float
    tilt_db: float | None = None


class Point(NamedTuple):
    """Some polls at one setting, with one set of faults."""

    run: int  # all the points of a run go to one split
    series: int  # consecutive points of one series are joined, and then cut into windows
    setting: Setting
    faults: Faults
    polls: int
    timeline_h: float = math.nan  # its time in the scenario that an aging campaign plays
    reference_polls: int = 0  # healthy polls to take first, as the reference of its run's windows

    def without_faults(self) -> "Point":
        return self._replace(faults={})


class Case(NamedTuple):
    """A setting with a set of faults. Many points may share one."""

    setting: Setting
    faults: Faults


def distinct_cases(points: Iterable[Point]) -> list[Case]:
    """Return each case that the points have, in the order in which they first come."""
    cases = {}
    for point in points:
        key = (point.setting, tuple(point.faults.items()))
        cases[key] = Case(point.setting, point.faults)
    return list(cases.values())
