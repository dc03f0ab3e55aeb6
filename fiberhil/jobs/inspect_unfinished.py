"""Look at the work that a campaign, `generate` or `train` has done so far. Nothing is written or locked."""

import collections
import contextlib
from pathlib import Path

import numpy as np

from fiberhil.core.errors import InputError
from fiberhil.core.files import read_json
from fiberhil.core.telemetry import Telemetry
from fiberhil.datasets import partial
from fiberhil.datasets.store import Dataset
from fiberhil.datasets.summary import summarize
from fiberhil.reports.results import summaries


def unfinished(folder: Path) -> summaries.Summary:
    try:
        if (folder / "journal.jsonl").exists():
            return _campaign(folder)
        if shards := sorted(folder.glob("shard-*.h5")):
            return _generation(folder, shards)
    except FileNotFoundError:
        raise InputError(f"{folder} has just been finished; look at {folder.with_suffix('')}") from None
    what = "a checkpoint of a model" if partial.work_in(folder) else "nothing yet"
    raise InputError(f"{folder} holds {what}; if nothing is writing it, run that command again")


def _campaign(folder: Path) -> summaries.Summary:
    from fiberhil.instruments.campaigns import journal, otdr, plans

    plan, taken = plans.read_plan(folder), journal.Journal(folder / journal.FILE_NAME, only_looks=True)
    if not taken.taken:
        raise InputError(f"{folder} holds no point yet")
    so_far: summaries.Summary
    if plan["kind"] == "telemetry-windows":
        polls = [(entry["unix_time_s"], np.float32(entry["values"])) for entry in taken.points()]
        time_s, values = (np.concatenate(part) for part in zip(*polls, strict=True))
        so_far = summaries.TelemetrySummary(
            None, Telemetry(time_s, values, tuple(plan["feature_names"]), plan["origin"])
        )
    else:
        so_far = summaries.TraceSummary(None, otdr.trace_of(collections.deque(taken.points(), 1)[0]))
    stops = tuple(stop["stopped"] for stop in taken.stops)
    planned = plan["recipe"].get("points_planned")
    return summaries.UnfinishedSummary(
        folder, "points", taken.taken, planned, taken.path.stat().st_mtime, stops, so_far
    )


def _generation(folder: Path, shards: list[Path]) -> summaries.Summary:
    plan = read_json(folder / partial.PLAN, partial.MAX_PLAN_MB)
    with contextlib.closing(Dataset(shards[0])) as first:
        so_far = summaries.DatasetSummary(shards[0], first, summarize(first))
    planned = plan["recipe"]["count"]
    done, last_s = (
        min(len(shards) * plan["samples_a_shard"], planned),
        max(one.stat().st_mtime for one in shards),
    )
    return summaries.UnfinishedSummary(folder, "samples", done, planned, last_s, (), so_far)
