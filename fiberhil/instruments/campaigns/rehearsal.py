"""Send every kind of command that a campaign will need, with the pumps off, so that none first fails at night."""

from collections.abc import Collection, Sequence

from fiberhil.core.errors import InputError, RefusedError
from fiberhil.instruments import safety
from fiberhil.instruments.campaigns.emulation import Emulator
from fiberhil.instruments.campaigns.points import Faults, Setting
from fiberhil.instruments.campaigns.set_points import extremes, send_set_point
from fiberhil.instruments.drivers.base import Driver
from fiberhil.instruments.drivers.roles import Edfa


def require_restorable(edfa: Edfa) -> None:
    """Raise if a user's driver lacks `snapshot` or `restore`. A campaign would change its settings for good."""
    kind = type(edfa)
    if kind.snapshot is Driver.snapshot or kind.restore is Driver.restore:
        raise InputError(
            f"the driver {kind.__name__} must define snapshot and restore, or a campaign could not put its settings back"
        )


def rehearse(edfa: Edfa, emulator: Emulator, settings: Collection[Setting], faults: Sequence[Faults]) -> None:
    """Try the extreme set points, each way of emulating a fault, and putting all back. The shutter must be closed."""
    original_settings = edfa.snapshot()
    try:
        for setting in extremes(settings):
            send_set_point(edfa, setting)
            safety.switch_off(edfa)  # some modules come on with any mode
        tilts_db = [setting.tilt_db for setting in settings if setting.tilt_db is not None]
        if tilts_db and "tilt" in edfa.abilities:
            edfa.set_tilt(min(tilts_db))
            edfa.set_tilt(max(tilts_db))
        emulator.rehearse(faults)
        edfa.put_back(original_settings)
        safety.switch_off(edfa)
    except RefusedError as error:
        raise RefusedError(f"{error}. This was found before the pumps were switched on") from None
