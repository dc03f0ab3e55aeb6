"""Judge a whole recording against a baseline, and foresee when a pump will reach its limit."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import stats

from fiberhil.core.checks import in_range
from fiberhil.core.errors import InputError
from fiberhil.core.telemetry import Telemetry
from fiberhil.core.units import Array, to_db
from fiberhil.datasets.loading import Record
from fiberhil.datasets.recordings import recorded_series
from fiberhil.datasets.store import Dataset
from fiberhil.diagnosis.amplifiers.expectation import Population
from fiberhil.diagnosis.amplifiers.inference import Judgement, judge
from fiberhil.diagnosis.amplifiers.points import LAUNCH, METER, columns_of, points_of

WINDOW, _MAX_WINDOWS, _TREND_WINDOWS = 40, 12, 4


class Readings(NamedTuple):
    """A probe steps through operating points, and is judged whole."""

    time_s: Array
    columns: dict[str, Array]
    is_probe: bool


class Stage(NamedTuple):
    start_s: float
    end_s: float
    judgement: Judgement


def readings_of(record: Record, path: Path) -> Readings:
    if isinstance(record, Telemetry):
        return Readings(record.time_s, columns_of(record), False)
    if not isinstance(record, Dataset):
        raise InputError(f"{path} holds no amplifier telemetry")
    with record:
        telemetry, _ = recorded_series(record)
        extra = {LAUNCH: record.read("series/input_dbm"), METER: record.read("series/meter_dbm")}
        if "gain_set_db" not in telemetry.names:  # the unit does not report it, but the campaign knows
            extra["gain_set_db"] = record.read("series/gain_db")
        if np.nan_to_num(record.read("series/severity_db")).any():
            raise InputError(f'{path} holds emulated faults; a probe or a baseline has faults = ["normal"]')
    columns = columns_of(telemetry, extra)
    return Readings(telemetry.time_s, columns, LAUNCH in columns)


def course(population: Population, baseline: Readings, now: Readings) -> list[Stage]:
    """Judge up to twelve windows, spread over the recording. The last ends at its last poll."""
    design = population.units[0].design
    for readings in (baseline, now):
        in_range("pd1_dbm", readings.columns["pd1_dbm"], -100, design.input_max_dbm + 20)
        in_range("gain_set_db", readings.columns["gain_set_db"], 0, 60)
        in_range("tilt_set_db", readings.columns.get("tilt_set_db", 0), -10, 10)
        in_range("case_temperature_c", readings.columns.get("case_temperature_c", 0), -60, 130)
    if not (healthy := points_of(baseline.columns)):
        raise InputError("the reference has no poll with both pumps on")
    count = len(now.time_s)
    length = count if now.is_probe else min(WINDOW, count)
    stops = np.linspace(count, length, min(count // length, _MAX_WINDOWS)).astype(int)[::-1]
    return [
        Stage(
            float(now.time_s[stop - length]),
            float(now.time_s[stop - 1]),
            judge(population, healthy, points_of(now.columns, slice(stop - length, stop))),
        )
        for stop in stops
    ]


def hours_to_limit(population: Population, now: Readings, stages: list[Stage]) -> dict[str, float]:
    """Carry on the recent growth of each worn pump's severity, by which its current rises at any operating point."""
    design, hours = population.units[0].design, {}
    for pump, limit_ma in (("pump1", design.pump1.limit_ma), ("pump2", design.pump2.limit_ma)):
        seen = [
            ((stage.start_s + stage.end_s) / 7200, cause.severity_db)
            for stage in stages[-_TREND_WINDOWS:]
            for cause in stage.judgement.causes
            if cause.fault == pump
        ]
        if (
            len(dict(seen)) > 2
            and (trend := stats.linregress(*zip(*seen, strict=True))).slope > 2 * trend.stderr
        ):
            spare_db = to_db(limit_ma / np.median(now.columns[f"{pump}_current_ma"][-5:]))
            hours[pump] = float(max(spare_db, 0) / trend.slope)
    return hours
