"""Send a campaign's gains and outputs to an amplifier, and check that it can take them."""

import math
from collections.abc import Collection

from fiberhil.core.checks import in_range
from fiberhil.core.errors import about
from fiberhil.instruments.campaigns.points import Setting
from fiberhil.instruments.drivers.roles import Edfa
from fiberhil.instruments.register_map import RegisterMap

_SET_POINT_NAMES = {"gain": "gain_db", "power": "output_dbm"}


def extremes(settings: Collection[Setting]) -> list[Setting]:
    """Return, for each mode, the settings with the lowest and the highest set point."""
    found: list[Setting] = []
    for mode in sorted({setting.mode for setting in settings}):
        in_mode = [setting for setting in settings if setting.mode == mode]
        ordered = sorted(in_mode, key=lambda setting: setting.set_point)
        found += [ordered[0], ordered[-1]]
    return found


def send_set_point(edfa: Edfa, setting: Setting) -> None:
    """Send a setting's gain or output, but not its input or tilt."""
    if setting.mode == "gain":
        edfa.set_gain(setting.set_point)
    else:
        edfa.set_output(setting.set_point)


def check_set_points(
    edfa: Edfa, register_map: RegisterMap | None, settings: Collection[Setting]
) -> list[str]:
    """Refuse set points outside the unit's ranges. Return the names of those whose range it does not report."""
    unchecked = []
    for setting in extremes(settings):
        name = _SET_POINT_NAMES[setting.mode]
        if setting.mode == "gain":
            allowed_range = _gain_range_db(edfa, register_map)
        else:
            allowed_range = edfa.output_range_dbm()
        if allowed_range:
            with about(edfa.identity):
                in_range(name, setting.set_point, *allowed_range)
        elif name not in unchecked:
            unchecked.append(name)
    return unchecked


def _gain_range_db(edfa: Edfa, register_map: RegisterMap | None) -> tuple[float, float] | None:
    if not (register_map and register_map.ranges):
        return edfa.gain_range_db()
    known = {
        name: word.decode(edfa.read_register(word.address)) for name, word in register_map.ranges.items()
    }
    return known.get("gain_min_db", 0.0), known.get("gain_max_db", math.inf)
