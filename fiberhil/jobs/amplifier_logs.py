"""Turn a bench recording into the log that the judge of amplifiers takes."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from fiberhil.core.errors import InputError
from fiberhil.core.telemetry import OUTPUT_TARGET, Telemetry
from fiberhil.core.units import Array
from fiberhil.datasets.recordings import recorded_series
from fiberhil.datasets.store import Dataset
from fiberhil.diagnosis.amplifiers.checks.population.points import LAUNCH, METER
from fiberhil.diagnosis.amplifiers.judgement import Log


def log_of(recording: Dataset, source: Path) -> Log:
    """Return a recording's telemetry, with the settings and the bench's own readings as further columns.

    Parameters
    ----------
    recording : Dataset
        What a campaign has recorded.
    source : path
        Its file, for messages.
    """
    with recording:
        telemetry, stretches = recorded_series(recording)
        is_sweep = recording.description.recipe.get("campaign", {}).get("campaign") != "log"
        known = {
            "gain_set_db": recording.read("series/gain_db"),
            LAUNCH: recording.read("series/input_dbm"),
            METER: recording.read("series/meter_dbm"),
        }
        if not is_sweep:
            known[OUTPUT_TARGET] = recording.read("series/output_dbm")
    if not is_sweep and not np.isfinite(known[METER]).all():
        del known[LAUNCH]  # a log with no meter is no probe, and the launch power would make it one
    for name, values in known.items():
        if name not in telemetry and np.isfinite(values).all():
            telemetry = _with_reading(telemetry, name, values)
    return Log(telemetry, source=source, stretches=stretches, is_sweep=is_sweep)


def _with_reading(telemetry: Telemetry, name: str, values: Array) -> Telemetry:
    return replace(
        telemetry, values=np.column_stack([telemetry.values, values]), names=(*telemetry.names, name)
    )


def is_without_faults(recording: Dataset) -> Array:
    """Tell the polls of a recording at which no fault was emulated."""
    with recording:
        return np.count_nonzero(np.nan_to_num(recording.read("series/severity_db")), axis=1) == 0


def require_no_faults(recording: Dataset, source: Path) -> None:
    """Raise an `InputError` if a fault was emulated at any poll."""
    if not is_without_faults(recording).all():
        raise InputError(f'{source} holds emulated faults; a probe or a baseline has faults = ["normal"]')
