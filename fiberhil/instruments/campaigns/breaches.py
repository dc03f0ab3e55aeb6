"""What an amplifier's readings must stay within while a campaign drives it."""

import math
from collections.abc import Collection

from fiberhil.core.errors import SafetyError
from fiberhil.instruments.bench import Limits

# How far PD1 may be from the planned input before the wiring or `source_dbm` must be wrong.
_INPUT_TOLERANCE_DB = 1.5
_WEAKEST_CHECKED_DBM = -45.0
_NEVER_EXPECTED = {"temperature", "disabled", "other"}


def check_readings(
    limits: Limits, values: dict[str, float], unseen_output_db: float, meter_dbm: float
) -> None:
    assert limits.max_output_dbm is not None and limits.max_current_ma is not None
    outputs = {
        "the output": values.get("pd4_dbm", -math.inf) + unseen_output_db,
        "the power meter": meter_dbm,
    }
    for source, output_dbm in outputs.items():
        if output_dbm > limits.max_output_dbm:
            raise SafetyError(
                f"{source} is at {output_dbm:.2f} dBm, over max_output_dbm = {limits.max_output_dbm:g}"
            )
    highest = {"pd1_dbm": limits.max_input_dbm, "case_temperature_c": limits.max_temperature_c}
    for pump in (1, 2):
        highest[f"pump{pump}_current_ma"] = limits.max_current_ma
        highest[f"pump{pump}_temperature_c"] = limits.max_temperature_c
    for name, limit in highest.items():
        if values.get(name, -math.inf) > limit:
            raise SafetyError(f"{name} is {values[name]:g}, over the bench's limit of {limit:g}")


def check_alarms(alarms: set[str], expected: Collection[str]) -> None:
    if raised := alarms - set(expected):
        message = f"the amplifier raised the alarm {' and '.join(sorted(raised))}"
        if not raised & _NEVER_EXPECTED:
            message += "; if the campaign is meant to cause that, list it in expected_alarms"
        raise SafetyError(message)


def check_input(
    values: dict[str, float], planned_dbm: float, falsified_db: float, suspected_loss_db: float
) -> None:
    tolerance_db = _INPUT_TOLERANCE_DB + abs(falsified_db)
    error_db = values.get("pd1_dbm", planned_dbm) - planned_dbm
    if error_db > tolerance_db + max(_WEAKEST_CHECKED_DBM - planned_dbm, 0) or (
        error_db < -tolerance_db - suspected_loss_db and planned_dbm > _WEAKEST_CHECKED_DBM
    ):
        raise SafetyError(
            f"the input reads {values['pd1_dbm']:.2f} dBm, not {planned_dbm:.2f}; check the wiring and source_dbm"
        )
