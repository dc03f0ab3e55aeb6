"""The limits on an amplifier's readings while it is driven. A breach of any raises `SafetyError`."""

from collections.abc import Collection

from fiberhil.core.errors import SafetyError
from fiberhil.instruments.bench import Limits

# If the input reads further than this from the plan, the wiring or `source_dbm` must be wrong.
_INPUT_TOLERANCE_DB = 1.5
# The assumed floor of an input detector. Of a weaker input, it need only show that it is about this weak.
_DETECTOR_FLOOR_DBM = -45.0
_NEVER_EXPECTED = {"temperature", "disabled", "other"}  # alarms that `expected_alarms` cannot list


def check_readings(
    limits: Limits, values: dict[str, float], unseen_output_db: float, meter_dbm: float
) -> None:
    """Check the powers, currents and temperatures that the amplifier reports, and the power meter.

    Parameters
    ----------
    limits : Limits
        They must give `max_output_dbm` and `max_current_ma`.
    values : dict
        The readings, by feature. One that is absent is not checked.
    unseen_output_db : float
        [dB] How far an emulated fault puts the true output above the amplifier's reading.
    meter_dbm : float
        [dBm] The output according to the power meter, or NaN.
    """
    assert limits.max_output_dbm is not None and limits.max_current_ma is not None
    if "pd4_dbm" in values:
        _check_output("the output", values["pd4_dbm"] + unseen_output_db, limits.max_output_dbm)
    _check_output("the power meter", meter_dbm, limits.max_output_dbm)
    highest_values = {
        "pd1_dbm": limits.max_input_dbm,
        "case_temperature_c": limits.max_temperature_c,
        "pump1_current_ma": limits.max_current_ma,
        "pump1_temperature_c": limits.max_temperature_c,
        "pump2_current_ma": limits.max_current_ma,
        "pump2_temperature_c": limits.max_temperature_c,
    }
    for name, limit in highest_values.items():
        if name in values and values[name] > limit:
            raise SafetyError(f"{name} is {values[name]:g}, over the bench's limit of {limit:g}")


def _check_output(source: str, output_dbm: float, max_output_dbm: float) -> None:
    if output_dbm > max_output_dbm:
        raise SafetyError(f"{source} is at {output_dbm:.2f} dBm, over max_output_dbm = {max_output_dbm:g}")


def check_alarms(alarms: set[str], expected: Collection[str]) -> None:
    """Check that no alarm is raised, other than those `expected`."""
    unexpected = alarms - set(expected)
    if not unexpected:
        return
    message = f"the amplifier raised the alarm {' and '.join(sorted(unexpected))}"
    if unexpected.isdisjoint(_NEVER_EXPECTED):
        message += "; if the campaign is meant to cause that, list it in expected_alarms"
    raise SafetyError(message)


def check_input(
    values: dict[str, float],
    planned_dbm: float,
    detector_error_db: float = 0.0,
    suspected_loss_db: float = 0.0,
) -> None:
    """Check that the amplifier's input reads as planned, if it reports that.

    Parameters
    ----------
    values : dict
        The readings, by feature.
    planned_dbm : float
        [dBm] What should reach the amplifier.
    detector_error_db : float
        [dB] How far an emulated fault falsifies the input detector.
    suspected_loss_db : float
        [dB] How much lower still the input may read, on a unit that may be faulty.
    """
    if "pd1_dbm" not in values:
        return
    read_dbm = values["pd1_dbm"]
    error_db = read_dbm - planned_dbm
    tolerance_db = _INPUT_TOLERANCE_DB + abs(detector_error_db)
    below_floor_db = max(_DETECTOR_FLOOR_DBM - planned_dbm, 0)
    is_too_high = error_db > tolerance_db + below_floor_db
    is_too_low = error_db < -tolerance_db - suspected_loss_db and planned_dbm > _DETECTOR_FLOOR_DBM
    if is_too_high or is_too_low:
        raise SafetyError(
            f"the input reads {read_dbm:.2f} dBm, not {planned_dbm:.2f}; check the wiring and source_dbm"
        )
