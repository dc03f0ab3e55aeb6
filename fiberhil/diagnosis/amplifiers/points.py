"""Telemetry as operating points: the mean readings of each, in units where a fault adds up."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from fiberhil.core.errors import InputError
from fiberhil.core.telemetry import Telemetry
from fiberhil.core.units import Array, to_db

# What a probe adds to the module's own readings.
LAUNCH, METER = "launch_dbm", "meter_dbm"
PUMPS = tuple(f"pump{n}_{quantity}" for quantity in ("current_ma", "backfacet_mw") for n in (1, 2))
SYMPTOMS = ("pd2_dbm", "pd3_dbm", "pd4_dbm", *PUMPS, "voa_drive_v", LAUNCH, METER)
NEEDED = ("pd1_dbm", "gain_set_db", "pump1_current_ma", "pump2_current_ma")
_INPUT_STEP_DB = 0.5


class Point(NamedTuple):
    """`symptoms` holds each one's mean, in dB, and that mean's standard error."""

    gain_db: float
    tilt_db: float
    pd1_dbm: float
    case_c: float
    symptoms: dict[str, tuple[float, float]]
    polls: int


def in_db(name: str, values: Array) -> Array:
    if name == "voa_drive_v":
        return 10 * (values / 3) ** 4  # about the loss that the drive asks for
    return to_db(values.clip(1e-4)) if name in PUMPS else values


def columns_of(telemetry: Telemetry, extra: Mapping[str, Array] | None = None) -> dict[str, Array]:
    columns = {name: telemetry[name].astype(float) for name in telemetry.names}
    columns |= {name: values for name, values in (extra or {}).items() if np.isfinite(values).all()}
    if missing := [name for name in NEEDED if name not in columns]:
        raise InputError(f"edfa-residual needs {', '.join(missing)}")
    return columns


def points_of(columns: Mapping[str, Array], rows: slice = slice(None)) -> list[Point]:
    """Return the operating points among these polls, the longest held first. Polls with the pumps off say nothing."""
    part = {name: values[rows] for name, values in columns.items()}
    zeros = np.zeros(len(part["pd1_dbm"]))
    settings = np.column_stack([part["gain_set_db"], part.get("tilt_set_db", zeros), part["pd1_dbm"]])
    left, points = (part["pump1_current_ma"] > 1) & (part["pump2_current_ma"] > 1), []
    while left.any():
        last = settings[np.flatnonzero(left)[-1]]
        here = left & (np.abs(settings - last) <= [0.05, 0.05, _INPUT_STEP_DB]).all(axis=1)
        left &= ~here
        symptoms = {}
        for name in (name for name in SYMPTOMS if name in part):
            values = in_db(name, part[name][here])
            # From poll to poll, so that a slow drift does not count as noise.
            noise = np.median(np.abs(np.diff(values))) if len(values) > 1 else 0.03
            symptoms[name] = (float(values.mean()), float(noise / np.sqrt(len(values))))
        gain_db, tilt_db, pd1_dbm = settings[here].mean(axis=0).tolist()
        case_c = float(part.get("case_temperature_c", zeros + 25)[here].mean())
        points.append(Point(gain_db, tilt_db, pd1_dbm, case_c, symptoms, int(here.sum())))
    return sorted(points, key=lambda point: -point.polls)
