"""One point of an amplifier campaign."""

import math
from typing import NamedTuple


class Setting(NamedTuple):
    mode: str  # "gain" or "power"
    set_point: float  # dB or dBm
    input_dbm: float
    tilt_db: float | None = None


class Point(NamedTuple):
    run: int  # −1 for a healthy reference point
    series: int  # windows are cut from points that share this
    setting: Setting
    faults: dict[str, float]
    polls: int
    timeline_h: float = math.nan
    reference_polls: int = 0  # healthy ones to take first, for the windows of its run
