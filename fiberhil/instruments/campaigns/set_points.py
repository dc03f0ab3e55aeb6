"""Whether an amplifier can be set to a campaign's gains and outputs."""

import math
from collections.abc import Collection

from fiberhil.core.checks import in_range
from fiberhil.core.errors import about
from fiberhil.instruments.campaigns.points import Setting
from fiberhil.instruments.drivers.roles import Edfa
from fiberhil.instruments.register_map import RegisterMap

SET_POINT_NAMES = {"gain": "gain_db", "power": "output_dbm"}


def check_set_points(edfa: Edfa, layout: RegisterMap | None, settings: Collection[Setting]) -> list[Setting]:
    """Refuse set points outside the unit's ranges. Where it tells none, return the extreme ones to try."""
    unchecked: list[Setting] = []
    for mode in sorted({setting.mode for setting in settings}):
        ordered = sorted((one for one in settings if one.mode == mode), key=lambda one: one.set_point)
        extremes = ordered[0], ordered[-1]
        if span := _gain_range_db(edfa, layout) if mode == "gain" else edfa.output_range_dbm():
            with about(edfa.identity):
                for setting in extremes:
                    in_range(SET_POINT_NAMES[mode], setting.set_point, *span)
        else:
            unchecked += extremes
    return unchecked


def _gain_range_db(edfa: Edfa, layout: RegisterMap | None) -> tuple[float, float] | None:
    if not (layout and layout.ranges):
        return None
    known = {name: word.decode(edfa.read_register(word.address)) for name, word in layout.ranges.items()}
    return known.get("gain_min_db", 0.0), known.get("gain_max_db", math.inf)
