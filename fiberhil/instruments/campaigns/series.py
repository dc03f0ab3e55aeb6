"""From the journal of an amplifier campaign to windows, with the raw series beside them."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fiberhil.core.errors import InputError
from fiberhil.core.faults import COMPONENTS
from fiberhil.core.units import Array
from fiberhil.datasets.splits import SplitShares, split_groups
from fiberhil.datasets.store import Batch, joined, labels, meta
from fiberhil.instruments.campaigns.base import Entry

_DRIFTING = ("pd4_dbm", "pump1_current_ma", "pump2_current_ma")


class Cutting(NamedTuple):
    window: int
    stride: int
    across_stops: bool


def deal(runs: int, shares: SplitShares, seed: int) -> Array:
    """Return each run's split."""
    return split_groups(np.zeros(runs, int), np.arange(runs), seed, shares)


def references_by_run(entries: Iterable[Entry]) -> dict[int, Array]:
    """Return the healthy polls that began each run, as many of each as all have."""
    found = {
        entry["run"]: np.array(entry["reference"], np.float32) for entry in entries if "reference" in entry
    }
    fewest = min(map(len, found.values()), default=0)
    return {run: polls[:fewest] for run, polls in found.items()}


def batches(
    entries: Iterable[Entry], healthy: dict[int, Array], split_of_run: Array, cutting: Cutting
) -> Iterator[Batch]:
    """Yield a batch for each series. A window lies within one series, and so within one run and one split."""
    references: list[Batch] = []
    windows = 0

    def measured() -> Iterator[Entry]:
        for count, entry in enumerate(entries):
            if entry["run"] < 0:
                references.append(_polls(entry))
            else:
                yield entry | {"missing_before": entry["point"] - count}

    def stretch(entry: Entry) -> tuple[object, ...]:
        return (
            entry["series"],
            entry["missing_before"],
            cutting.across_stops or entry["since"],
            entry.get("dark"),
        )

    for (*_, dark), group in itertools.groupby(measured(), stretch):
        polls = joined([_polls(entry) for entry in group])
        batch = {f"series/{name}": values for name, values in polls.items()}
        if not dark and len(last := np.arange(cutting.window - 1, len(polls["run"]), cutting.stride)):
            batch |= _windows(polls, last, cutting.window, split_of_run)
            if healthy:  # a run that was resumed under other settings may have none
                reference = healthy.get(polls["run"][0], np.nan * next(iter(healthy.values())))
                batch["reference"] = np.repeat([reference], len(last), axis=0)
            windows += len(last)
        yield batch
    if not windows:
        raise InputError(
            f"the points taken so far do not fill one window of {cutting.window} polls with the amplifier at work; "
            "a shorter window makes use of them, and another output name starts afresh"
        )
    if references:
        yield {f"references/{name}": values for name, values in joined(references).items()}


def channel_batches(entries: Iterable[Entry]) -> Iterator[Batch]:
    """Yield a row for each monitored channel of each poll at which the amplifier was at work."""
    for entry in entries:
        if "channels" in entry and not entry["dark"]:
            rows = {
                f"channels/{name}": np.array(values, np.float64) for name, values in entry["channels"].items()
            }
            yield rows | {"channels/point": np.full(len(rows["channels/frequency_thz"]), entry["point"])}


def _polls(entry: Entry) -> Batch:
    setting, count = entry["setting"], len(entry["values"])
    same = {
        "point": entry["point"],
        "run": entry["run"],
        "timeline_h": entry["timeline_h"],
        "gain_db": setting["set_point"] if setting["mode"] == "gain" else math.nan,
        "output_dbm": setting["set_point"] if setting["mode"] == "power" else math.nan,
        "input_dbm": setting["input_dbm"],
        "severity_db": [float(entry["faults"].get(kind, 0)) for kind in COMPONENTS],
    }
    return {name: np.repeat([value], count, axis=0) for name, value in same.items()} | {
        "values": np.array(entry["values"], np.float32),
        "unix_time_s": np.array(entry["unix_time_s"]),
        "meter_dbm": np.array(entry["meter_dbm"]),
        "alarms": np.array([" ".join(alarms) for alarms in entry["alarms"]], "S32"),
    }


def _windows(polls: Batch, last: Array, window: int, split_of_run: Array) -> Batch:
    """Label each window with the strongest fault at its last poll. A severity that nobody knows is NaN."""
    severity_db = polls["severity_db"][last]
    strongest = np.abs(np.nan_to_num(severity_db, nan=1)).argmax(axis=1)
    strongest_db, run = severity_db[np.arange(len(last)), strongest], polls["run"][0]
    known = {name: polls[name][last] for name in ("point", "gain_db", "output_dbm", "input_dbm", "meter_dbm")}
    return (
        {
            "x": polls["values"][last[:, None] + np.arange(1 - window, 1)],
            "meta/unix_time_s": polls["unix_time_s"][last],
        }
        | labels(np.where(strongest_db == 0, 0, strongest + 1), run, split_of_run[run])
        | meta(severity_db=strongest_db, fault_count=(severity_db != 0).sum(axis=1), **known)
    )


def findings(entries: Iterable[Entry], features: Sequence[str]) -> list[str]:
    alarms: Counter[str] = Counter()
    means, dark_polls = [], 0
    for entry in entries:
        dark_polls += entry.get("dark", False)
        alarms.update(alarm for raised in entry["alarms"] for alarm in raised)
        if entry["run"] < 0:
            means.append(np.mean(entry["values"], axis=0))
    lines = [f"Polls with the alarm {alarm}: {count:,}" for alarm, count in alarms.items()]
    if dark_polls:
        lines.append(
            f"Polls left out of the windows, as the pumps were off or the input lost: {dark_polls:,}"
        )
    if len(means) > 1:
        spans = dict(zip(features, np.ptp(means, axis=0), strict=True))
        drift = ", ".join(f"{name} {spans[name]:.2f}" for name in _DRIFTING if name in spans)
        lines.append(f"Spread over {len(means)} healthy reference points: {drift}")
    return lines
