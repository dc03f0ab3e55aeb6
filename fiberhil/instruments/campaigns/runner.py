"""Run a campaign on a bench: safely, resumably, and into the same kind of dataset that `generate` writes."""

import shutil
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any, NamedTuple

from fiberhil.core.errors import FiberhilError, InputError
from fiberhil.core.files import check_output
from fiberhil.datasets import hdf5
from fiberhil.datasets.partial import claimed
from fiberhil.datasets.store import write_dataset
from fiberhil.instruments import safety
from fiberhil.instruments.campaigns.base import Campaign, Station
from fiberhil.instruments.campaigns.journal import Journal
from fiberhil.instruments.rig import Rig

JOURNAL_VERSION = 1


class Outcome(NamedTuple):
    taken: int
    resumed: int
    stops: list[dict[str, Any]]
    findings: list[str]


def prepare(campaign: Campaign, rig: Rig, allow_register_writes: bool = False) -> Station:
    """Check that the campaign can run on this rig within its limits. Changes nothing."""
    for error in rig.failures.values():
        raise error
    if len({driver.identity.virtual for driver in rig.drivers.values()}) > 1:
        raise InputError("the bench mixes virtual and real instruments, which share no light")
    safety.require_restored(rig)
    return campaign.station(rig, allow_register_writes)


def run(
    campaign: Campaign,
    rig: Rig,
    station: Station,
    path: Path,
    *,
    force: bool = False,
    finish: bool = False,
    progress: Callable[[int], None] = lambda points: None,
) -> Outcome:
    """Take the points that the journal lacks, and write the dataset. With `finish`, take no more."""
    check_output(path, force)
    origin = "simulated" if rig.virtual else "measured"
    identities = {role: driver.identity._asdict() for role, driver in rig.drivers.items()}
    recipe: dict[str, Any] = {
        "recipe": "bench",
        "campaign": campaign.model_dump(mode="json"),
        "light": rig.bench.light.model_dump(),
    }
    # A virtual bench gets a new serial number at each start, but is the same bench if its set-up is.
    units = (
        rig.bench.virtual.model_dump(mode="json", include={"amplifier", "links"})
        if rig.virtual
        else identities
    )
    plan = vars(station.describe(origin, recipe)) | {"units": units, "format_version": JOURNAL_VERSION}
    with claimed(path, hdf5.to_json(plan), force) as folder:
        journal = Journal(folder / "journal.jsonl")
        resumed = journal.taken
        progress(resumed)
        if not finish and resumed < len(station.points):
            _measure(rig, station, journal, progress)
        if not journal.taken:
            raise InputError(f"no point has been taken for {path}")
        recipe |= {
            "instruments": identities,
            "limits": rig.bench.limits.model_dump(),
            "points_planned": len(station.points),
            "points_taken": journal.taken,
            "stops": journal.stops,
        }
        write_dataset(path, station.describe(origin, recipe), station.batches(journal.points), force, folder)
        findings = station.findings(journal.points())
    shutil.rmtree(folder)
    return Outcome(journal.taken, resumed, journal.stops, findings)


def _measure(rig: Rig, station: Station, journal: Journal, progress: Callable[[int], None]) -> None:
    first = journal.taken
    try:
        with safety.guarded(rig, station.read_registers) if station.touches else nullcontext():
            station.begin()
            for index in range(first, len(station.points)):
                rig.clock.sleep(0)
                # `since` tells the stretches apart that an interruption has cut a series into.
                journal.append({"point": index, "since": first} | station.take(station.points[index]))
                progress(1)
    except BaseException as error:
        with suppress(FiberhilError):
            reason = "interrupted" if isinstance(error, KeyboardInterrupt) else str(error)
            journal.append(
                {"stopped": reason, "before_point": journal.taken, "unix_time_s": round(time.time(), 3)}
            )
        raise
