"""Turn the journal of an amplifier campaign into windows, with the raw series of polls beside them."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fiberhil.core.errors import InputError
from fiberhil.core.faults import COMPONENTS
from fiberhil.core.units import Array
from fiberhil.datasets.contents import Batch, joined, labels, meta
from fiberhil.datasets.splits import SplitShares, split_groups
from fiberhil.instruments.campaigns.base import Entry
from fiberhil.instruments.campaigns.points import REFERENCE_RUN

_DRIFT_FEATURES = ("pd4_dbm", "pump1_current_ma", "pump2_current_ma")  # the summary gives their spread
_WINDOW_META = ("point", "gain_db", "output_dbm", "input_dbm", "meter_dbm")  # taken from a window's last poll


class Windowing(NamedTuple):
    """How polls are cut into windows."""

    window: int
    stride: int
    spans_stops: bool  # whether a window may include an interruption of the run


class _SegmentKey(NamedTuple):
    """Consecutive points with the same key form an unbroken segment, from which windows may be cut."""

    series: int
    missing_points: int  # how many earlier points the journal lacks; it changes at each gap
    resumed_at: int | None  # the first point after the last interruption, if that breaks a segment
    is_dark: bool


def split_of_each_run(runs: int, shares: SplitShares, seed: int) -> Array:
    """Assign each run at random to train, validation or test."""
    return split_groups(np.zeros(runs, int), np.arange(runs), seed, shares)


def references_by_run(entries: Iterable[Entry]) -> dict[int, Array]:
    """Return the healthy polls that began each run. If their numbers differ, all are cut to the fewest."""
    references = {}
    for entry in entries:
        if "reference" in entry:
            references[entry["run"]] = np.array(entry["reference"], np.float32)
    fewest = min((len(polls) for polls in references.values()), default=0)
    return {run: polls[:fewest] for run, polls in references.items()}


def batches(
    entries: Iterable[Entry], references: dict[int, Array], split_of_run: Array, windowing: Windowing
) -> Iterator[Batch]:
    """Yield a batch for each unbroken segment, with its polls under `series/` and the windows cut from them.

    A segment lies within one run, so no window spans two splits.
    """
    window_count = 0
    for key, polls in _segments(entries, windowing.spans_stops):
        batch = _under("series", polls)
        last_polls = np.arange(windowing.window - 1, len(polls["run"]), windowing.stride)
        if len(last_polls) and not key.is_dark:
            run = polls["run"][0]
            batch |= _windows(polls, last_polls, windowing.window, split_of_run[run])
            if references:
                batch["reference"] = np.repeat([_reference_of(run, references)], len(last_polls), axis=0)
            window_count += len(last_polls)
        yield batch
    if not window_count:
        raise InputError(
            f"the points taken so far do not fill one window of {windowing.window} polls with the amplifier at work; "
            "a shorter window makes use of them, and another output name starts afresh"
        )


def drift_batches(entries: Iterable[Entry]) -> Iterator[Batch]:
    """Yield the polls of the healthy points that show drift, if there are any."""
    drift_points = [_polls(entry) for entry in entries if entry["run"] == REFERENCE_RUN]
    if drift_points:
        yield _under("references", joined(drift_points))


def channel_batches(entries: Iterable[Entry]) -> Iterator[Batch]:
    """Yield a row for each monitored channel, at each poll at which the amplifier was at work."""
    for entry in entries:
        if "channels" not in entry or entry["dark"]:
            continue
        rows: Batch = {name: np.array(values, np.float64) for name, values in entry["channels"].items()}
        rows["point"] = np.full(len(rows["frequency_thz"]), entry["point"])
        yield _under("channels", rows)


def _under(group: str, arrays: Batch) -> Batch:
    return {f"{group}/{name}": values for name, values in arrays.items()}


def _segments(entries: Iterable[Entry], spans_stops: bool) -> Iterator[tuple[_SegmentKey, Batch]]:
    """Yield the polls of each unbroken segment. The points that show drift are skipped, and break none."""

    def key_of(numbered_entry: tuple[int, Entry]) -> _SegmentKey:
        position, entry = numbered_entry
        return _SegmentKey(
            series=entry["series"],
            missing_points=entry["point"] - position,
            resumed_at=None if spans_stops else entry["since"],
            is_dark=entry.get("dark", False),
        )

    measured = ((position, entry) for position, entry in enumerate(entries) if entry["run"] != REFERENCE_RUN)
    for key, segment in itertools.groupby(measured, key_of):
        yield key, joined([_polls(entry) for _, entry in segment])


def _polls(entry: Entry) -> Batch:
    """Return the arrays of one point, each with a row for every poll."""
    setting = entry["setting"]
    same_for_all = {
        "point": entry["point"],
        "run": entry["run"],
        "timeline_h": entry["timeline_h"],
        "gain_db": setting["set_point"] if setting["mode"] == "gain" else math.nan,
        "output_dbm": setting["set_point"] if setting["mode"] == "power" else math.nan,
        "input_dbm": setting["input_dbm"],
        "severity_db": [float(entry["faults"].get(component, 0)) for component in COMPONENTS],
    }
    poll_count = len(entry["values"])
    polls: Batch = {name: np.repeat([value], poll_count, axis=0) for name, value in same_for_all.items()}
    polls["values"] = np.array(entry["values"], np.float32)
    polls["unix_time_s"] = np.array(entry["unix_time_s"])
    polls["meter_dbm"] = np.array(entry["meter_dbm"])
    polls["alarms"] = np.array([" ".join(alarms) for alarms in entry["alarms"]], "S32")
    return polls


def _windows(polls: Batch, last_polls: Array, window: int, split: int) -> Batch:
    """Cut the windows that end at `last_polls`. Each is labelled with the strongest fault at its last poll."""
    severities_db = polls["severity_db"][last_polls]  # one column for each component
    # A log knows its fault but not the severity, which is NaN. That must count as a fault too.
    strongest = np.abs(np.nan_to_num(severities_db, nan=1)).argmax(axis=1)
    strongest_db = severities_db[np.arange(len(last_polls)), strongest]
    class_indices = np.where(strongest_db == 0, 0, strongest + 1)  # "normal", and then the components
    fault_count = (severities_db != 0).sum(axis=1)

    polls_of_windows = last_polls[:, None] + np.arange(1 - window, 1)
    batch: Batch = {
        "x": polls["values"][polls_of_windows],
        "meta/unix_time_s": polls["unix_time_s"][last_polls],
    }
    batch |= labels(class_indices, polls["run"][0], split)
    at_last_poll = {name: polls[name][last_polls] for name in _WINDOW_META}
    batch |= meta(severity_db=strongest_db, fault_count=fault_count, **at_last_poll)
    return batch


def _reference_of(run: int, references: dict[int, Array]) -> Array:
    """A run that was measured while `reference_polls` was 0 has no reference, and gets NaN."""
    if run in references:
        return references[run]
    any_reference = next(iter(references.values()))
    return np.full_like(any_reference, np.nan)


def findings(entries: Iterable[Entry], features: Sequence[str]) -> list[str]:
    """Return the lines of the closing summary: the alarms, the dark polls, and the drift."""
    alarm_counts: Counter[str] = Counter()
    dark_polls = 0
    drift_means = []
    for entry in entries:
        dark_polls += entry.get("dark", False)  # only a log has this key, and its points have one poll each
        for alarms_of_poll in entry["alarms"]:
            alarm_counts.update(alarms_of_poll)
        if entry["run"] == REFERENCE_RUN:
            drift_means.append(np.mean(entry["values"], axis=0))

    lines = [f"Polls with the alarm {alarm}: {count:,}" for alarm, count in alarm_counts.items()]
    if dark_polls:
        lines.append(
            f"Polls left out of the windows, as the pumps were off or the input lost: {dark_polls:,}"
        )
    if len(drift_means) > 1:
        spreads = dict(zip(features, np.ptp(drift_means, axis=0), strict=True))
        listed = ", ".join(f"{name} {spreads[name]:.2f}" for name in _DRIFT_FEATURES if name in spreads)
        lines.append(f"Spread over {len(drift_means)} healthy reference points: {listed}")
    return lines
