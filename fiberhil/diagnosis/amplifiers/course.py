"""Judge a whole recording against a baseline, and foresee when a pump will reach its limit."""

import bisect
import itertools
from collections.abc import Callable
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
from fiberhil.diagnosis.amplifiers.points import (
    LAUNCH,
    METER,
    Columns,
    columns_of,
    points_of,
    with_modes,
)
from fiberhil.diagnosis.amplifiers.spells import Spell
from fiberhil.simulator.edfa import AmplifierDesign

WINDOW, _MAX_WINDOWS, _TREND_WINDOWS = 40, 12, 4
_MAX_BASELINE_POINTS = 2000  # the latest; a longer reference repeats itself


class Readings(NamedTuple):
    """A probe steps through operating points, and is judged whole."""

    time_s: Array
    columns: Columns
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


def course(
    population: Population, baseline: Readings, now: Readings, after_trouble: bool = False
) -> tuple[list[Stage], list[Spell]]:
    """Judge up to twelve windows, spread over the recording, and find the polls at which each fault begins and ends."""
    for readings in (baseline, now):
        in_range("pd1_dbm", readings.columns["pd1_dbm"], -100, 25)
        in_range("gain_set_db", readings.columns.get("gain_set_db", 0), 0, 60)
        in_range("tilt_set_db", readings.columns.get("tilt_set_db", 0), -10, 10)
        in_range("case_temperature_c", readings.columns.get("case_temperature_c", 0), -60, 130)
    old, new = with_modes(baseline.columns, now.columns)
    if not (healthy := points_of(old, most=_MAX_BASELINE_POINTS)):
        raise InputError("the reference has no poll with its pumps on")

    def judged(rows: range) -> Judgement:
        return judge(population, healthy, points_of(new, slice(rows.start, rows.stop)), after_trouble)

    count = len(now.time_s)
    length = count if now.is_probe else min(WINDOW, count)
    stops = np.linspace(count, length, min(-(-count // length), _MAX_WINDOWS)).astype(int)[::-1].tolist()
    windows = [range(stop - length, stop) for stop in stops]
    stages = [
        Stage(float(now.time_s[rows[0]]), float(now.time_s[rows[-1]]), judged(rows)) for rows in windows
    ]

    runs = [
        list(run) for _, run in itertools.groupby(range(len(stages)), lambda at: stages[at].judgement.fault)
    ]
    firsts, was_normal = [0], True
    for run in runs:
        window, is_normal = windows[run[0]], stages[run[0]].judgement.fault == "normal"
        between = range(max(windows[max(run[0] - 1, 0)].start, firsts[-1]), window.stop - 1)
        if now.is_probe or was_normal == is_normal:
            firsts.append(max(window.start, firsts[-1]))
        else:
            firsts.append(_first_poll(judged, between, is_normal))
        was_normal = is_normal
    spells = []
    for run, first, stop in zip(runs, firsts[1:], [*firsts[2:], count], strict=True):
        if (last := stages[run[-1]].judgement).fault != "normal":
            start_s, end_s = now.time_s[[first, max(stop - 1, first)]].tolist()
            spells.append(
                Spell(last.fault if last.covered else "outside-reference", start_s, end_s, last.probability)
            )
    return stages, spells


def _first_poll(judged: Callable[[range], Judgement], polls: range, is_normal: bool) -> int:
    """Return the first of these polls from which the unit is normal, or is not."""

    def has_turned(poll: int) -> bool:
        return (judged(range(poll, poll + 1)).fault == "normal") == is_normal

    if not polls or has_turned(polls[0]):
        return polls.start
    return polls.start + bisect.bisect(polls, False, key=has_turned)


def hours_to_limit(population: Population, now: Readings, stages: list[Stage]) -> dict[str, float]:
    """Carry on the recent growth of each worn pump's severity, by which its current rises at any operating point."""
    design, hours = population.design or AmplifierDesign(), {}
    for pump, limit_ma in (("pump1", design.pump1.limit_ma), ("pump2", design.pump2.limit_ma)):
        seen = [
            ((stage.start_s + stage.end_s) / 7200, cause.severity_db)
            for stage in stages[-_TREND_WINDOWS:]
            for cause in stage.judgement.causes
            if cause.fault == pump
        ]
        if (
            len(dict(seen)) > 2
            and f"{pump}_current_ma" in now.columns
            and (trend := stats.linregress(*zip(*seen, strict=True))).slope > 2 * trend.stderr
        ):
            spare_db = to_db(limit_ma / np.median(now.columns[f"{pump}_current_ma"][-5:]))
            hours[pump] = float(max(spare_db, 0) / trend.slope)
    return hours
