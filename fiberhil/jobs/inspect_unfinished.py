"""Look at the work that a campaign, `generate` or `train` has done so far. Nothing is written or locked."""

import collections
from pathlib import Path

import numpy as np

from fiberhil.core.errors import InputError
from fiberhil.core.files import read_json
from fiberhil.core.telemetry import Telemetry
from fiberhil.datasets import partial
from fiberhil.datasets.contents import TELEMETRY
from fiberhil.datasets.store import Dataset
from fiberhil.datasets.summary import summarize
from fiberhil.reports.results import summaries


def unfinished(folder: Path) -> summaries.Summary:
    """Summarize the work in a folder `NAME.partial`."""
    try:
        if (folder / "journal.jsonl").exists():
            return _of_campaign(folder)
        shard_paths = sorted(folder.glob("shard-*.h5"))
        if shard_paths:
            return _of_generation(folder, shard_paths)
    except FileNotFoundError:
        raise InputError(f"{folder} has just been finished; look at {folder.with_suffix('')}") from None
    what = "a checkpoint of a model" if partial.work_in(folder) else "nothing yet"
    raise InputError(f"{folder} holds {what}; if nothing is writing it, run that command again")


def _of_campaign(folder: Path) -> summaries.Summary:
    from fiberhil.instruments.campaigns import otdr, plans
    from fiberhil.instruments.campaigns.journal import FILE_NAME, Journal

    plan = plans.read_plan(folder)
    journal = Journal(folder / FILE_NAME, read_only=True)
    if not journal.taken:
        raise InputError(f"{folder} holds no point yet")
    so_far: summaries.Summary
    if plan["kind"] == TELEMETRY:
        times_s = []
        readings = []
        for point in journal.points():
            times_s.append(point["unix_time_s"])
            readings.append(np.float32(point["values"]))
        features = tuple(plan["feature_names"])
        telemetry = Telemetry(np.concatenate(times_s), np.concatenate(readings), features, plan["origin"])
        so_far = summaries.TelemetrySummary(None, telemetry)
    else:
        (last_point,) = collections.deque(journal.points(), maxlen=1)
        so_far = summaries.TraceSummary(None, otdr.trace_of(last_point))
    return summaries.UnfinishedSummary(
        file=folder,
        items="points",
        done=journal.taken,
        planned=plan["recipe"].get("points_planned"),
        last_unix_s=journal.path.stat().st_mtime,
        stops=tuple(stop["stopped"] for stop in journal.stops),
        so_far=so_far,
    )


def _of_generation(folder: Path, shard_paths: list[Path]) -> summaries.Summary:
    plan = read_json(folder / partial.PLAN, partial.MAX_PLAN_MB)
    planned = plan["recipe"]["count"]
    with Dataset(shard_paths[0]) as first_shard:
        so_far = summaries.DatasetSummary(first_shard.path, first_shard, summarize(first_shard))
    return summaries.UnfinishedSummary(
        file=folder,
        items="samples",
        done=min(len(shard_paths) * plan["samples_a_shard"], planned),
        planned=planned,
        last_unix_s=max(path.stat().st_mtime for path in shard_paths),
        stops=(),
        so_far=so_far,
    )
