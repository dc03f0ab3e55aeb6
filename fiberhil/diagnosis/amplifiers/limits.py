"""What an amplifier must meet to pass: the `[amplifier]` table of a limits file."""

from typing import Annotated

from fiberhil.core.config import ASCENDING, Config, within

Tolerance = Annotated[float, within(0, 30)]
Current = Annotated[float, within(10, 5000)]
Celsius = Annotated[float, within(-60, 150)]
CelsiusRange = Annotated[tuple[Celsius, Celsius], ASCENDING]
Volts = Annotated[float, within(0, 100)]


class AmplifierLimits(Config):
    """Limits on an amplifier's readings. `fiberhil example limits` and docs/reference/amplifier-checks.md explain each.

    The comment above each default says where it came from.
    """

    # A module's own gain alarm allows so much.
    target_db: Tolerance = 1.0
    # Real units stayed within 0.04 dB of their references over seven months.
    change_db: Tolerance = 0.1
    # A halved power is past this, and a setting is seldom changed by so much.
    fall_db: Tolerance = 2.5
    # No amplifier is put in a line to give less.
    least_gain_db: Tolerance = 3.0
    # This finds every staged loss of a real line, and flags 0.1 % of its healthy polls.
    input_drop_db: Tolerance = 1.0
    # A span's loss wanders by a few tenths of a dB with its temperature.
    span_change_db: Tolerance = 0.6
    # Any wear that is found against a reference fails.
    wear_db: Tolerance = 0.0
    # Line amplifiers are rated for 20 to 23 dBm.
    rated_output_dbm: Annotated[float, within(-10, 40)] = 20.0
    # Pumps differ too much for a default. The second pump has the first one's limit, unless it is given its own.
    pump_limit_ma: Current | None = None
    pump2_limit_ma: Current | None = None
    # Cooled chips are held near 25 °C, and a few at 45 °C.
    pump_temperature_c: CelsiusRange = (5.0, 50.0)
    # This is the usual range of data sheets.
    case_temperature_c: CelsiusRange = (-5.0, 70.0)
    # Some coils are heated.
    coil_temperature_c: CelsiusRange = (-5.0, 85.0)
    # Left out, it is the range of the nearest usual supply.
    supply_voltage_v: Annotated[tuple[Volts, Volts], ASCENDING] | None = None
    # A sound line gives over 27 dB, and an open connector 14 dB.
    return_loss_db: Annotated[float, within(0, 60)] = 20.0
