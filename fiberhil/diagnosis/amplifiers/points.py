"""Telemetry as operating points: the mean readings of each, in units where a fault adds up."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from fiberhil.core.errors import InputError
from fiberhil.core.telemetry import Telemetry
from fiberhil.core.units import Array, from_db, to_db
from fiberhil.diagnosis.amplifiers.checks import follows_its_setting

# What a probe adds to the module's own readings.
LAUNCH, METER = "launch_dbm", "meter_dbm"
CURRENTS = ("pump1_current_ma", "pump2_current_ma")
PUMPS = (*CURRENTS, "pump1_backfacet_mw", "pump2_backfacet_mw")
SYMPTOMS = ("pd2_dbm", "pd3_dbm", "pd4_dbm", *PUMPS, "voa_drive_v", LAUNCH, METER)
_HELD = "held_dbm"  # the output, at the polls where that and not the gain is what the unit holds
_INPUT_STEP_DB, _SETTING_STEP_DB = 0.5, 0.05
_POLL_NOISE_DB = 0.03  # of a single poll, which cannot show its own
_USUAL_ASE_DBM = -27.0  # referred to the input
_UNMOVED_OUTPUT_DB, _MOVED_INPUT_DB = 0.05, 0.2

Columns = dict[str, Array]


class Point(NamedTuple):
    """`symptoms` holds each one's mean, in dB, and that mean's standard error. `held_dbm` is None in constant gain."""

    gain_db: float
    tilt_db: float
    pd1_dbm: float
    case_c: float
    held_dbm: float | None
    symptoms: dict[str, tuple[float, float]]
    polls: int


def in_db(name: str, values: Array) -> Array:
    if name == "voa_drive_v":
        return 10 * (values / 3) ** 4  # about the loss that the drive asks for
    return to_db(values.clip(1e-4)) if name in PUMPS else values


def shows_wear(names: set[str]) -> bool:
    """The controller holds the output whatever wears, so wear shows only in the current that this takes."""
    return "pd1_dbm" in names and bool(names & {"gain_set_db", "pd4_dbm"}) and bool(names & set(CURRENTS))


def columns_of(telemetry: Telemetry, extra: Mapping[str, Array] | None = None) -> Columns:
    columns = {name: telemetry[name].astype(float) for name in telemetry.names}
    columns |= {name: values for name, values in (extra or {}).items() if np.isfinite(values).all()}
    if not shows_wear(set(columns)):
        raise InputError("edfa-residual needs pd1_dbm, a pump's current, and gain_set_db or pd4_dbm")
    return columns


def _gain_db(columns: Columns) -> Array:
    """Return the signal's gain, or about that."""
    return columns["pd4_dbm"] - to_db(from_db(columns["pd1_dbm"]) + from_db(_USUAL_ASE_DBM))


def with_modes(baseline: Columns, now: Columns) -> tuple[Columns, Columns]:
    """Mark the polls that hold their output: in constant power, or at an output limit."""
    if not ("pd4_dbm" in baseline and "pd4_dbm" in now):
        return baseline, now
    old, new = follows_its_setting(baseline), follows_its_setting(now)
    moves_db = {
        name: np.ptp(np.quantile(np.append(baseline[name], now[name]), [0.02, 0.98]))
        for name in ("pd1_dbm", "pd4_dbm")
    }
    stays = moves_db["pd4_dbm"] < _UNMOVED_OUTPUT_DB and moves_db["pd1_dbm"] > _MOVED_INPUT_DB
    if "gain_alarm" in now:  # it tries for its gain, and cannot
        new |= (now["gain_alarm"] > 0) & (old.mean() > 0.5)
    if stays and not (old.all() and new.all() and "gain_db" in now):
        old, new = old & False, new & False
    return (
        baseline | {_HELD: np.where(old, np.nan, baseline["pd4_dbm"])},
        now | {_HELD: np.where(new, np.nan, now["pd4_dbm"])},
    )


def points_of(
    columns: Mapping[str, Array], rows: slice = slice(None), most: int | None = None
) -> list[Point]:
    """Return the operating points among these polls, the longest held first. Polls with the pumps off say nothing.

    With `most`, the search stops after so many, counted from the last poll.
    """
    part = {name: values[rows] for name, values in columns.items()}
    zeros = np.zeros(len(part["pd1_dbm"]))
    held_dbm = part.get(_HELD, zeros + np.nan)
    is_held = np.isfinite(held_dbm) | ("gain_set_db" not in part)
    gain_db = (
        np.where(is_held, _gain_db(part), part.get("gain_set_db", zeros))
        if is_held.any()
        else part["gain_set_db"]
    )
    settings = np.column_stack([gain_db, part.get("tilt_set_db", zeros), part["pd1_dbm"], is_held])
    left = np.all([part[name] > 1 for name in CURRENTS if name in part], axis=0)
    points: list[Point] = []
    while left.any() and len(points) != most:
        last = settings[np.flatnonzero(left)[-1]]
        reach = [_INPUT_STEP_DB if last[3] else _SETTING_STEP_DB, _SETTING_STEP_DB, _INPUT_STEP_DB, 0]
        here = left & (np.abs(settings - last) <= reach).all(axis=1)
        left &= ~here
        symptoms = {}
        for name in (name for name in SYMPTOMS if name in part):
            values = in_db(name, part[name][here])
            # From poll to poll, so that a slow drift does not count as noise.
            noise = np.median(np.abs(np.diff(values))) if len(values) > 1 else _POLL_NOISE_DB
            symptoms[name] = (float(values.mean()), float(noise / np.sqrt(len(values))))
        gain, tilt_db, pd1_dbm, _ = settings[here].mean(axis=0).tolist()
        case_c = float(
            part.get("case_temperature_c", part.get("coil_temperature_c", zeros + 25))[here].mean()
        )
        output_dbm = symptoms["pd4_dbm"][0] if last[3] else None
        points.append(Point(gain, tilt_db, pd1_dbm, case_c, output_dbm, symptoms, int(here.sum())))
    return sorted(points, key=lambda point: -point.polls)
