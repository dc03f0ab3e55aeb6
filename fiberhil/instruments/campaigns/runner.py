"""Run a campaign on a bench: safely, resumably, and into the same kind of dataset that `generate` writes."""

import dataclasses
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from fiberhil.core.arguments import argument
from fiberhil.core.errors import InputError, about
from fiberhil.core.files import check_output
from fiberhil.datasets.contents import Description
from fiberhil.datasets.partial import locked, partial_folder
from fiberhil.datasets.writing import write_dataset
from fiberhil.instruments import records, safety
from fiberhil.instruments.campaigns import CAMPAIGNS, plans
from fiberhil.instruments.campaigns.base import Campaign, Station
from fiberhil.instruments.campaigns.journal import FILE_NAME, Journal
from fiberhil.instruments.campaigns.measuring import measure
from fiberhil.instruments.rig import Rig


class Outcome(NamedTuple):
    """How a run went. The first three fields count points."""

    planned: int | None  # unknown for a run that release 0.1.0 left unfinished
    taken: int
    resumed: int  # those that an earlier command had taken
    stops: list[dict[str, Any]]
    findings: list[str]  # lines for the closing summary


def prepare(campaign: Campaign, rig: Rig, allow_register_writes: bool = False) -> Station:
    """Check that a campaign can run on a rig within its limits, and return its station. This changes nothing.

    Parameters
    ----------
    campaign : Campaign
    rig : Rig
        With only the instruments that the campaign uses.
    allow_register_writes : bool
        Whether the user has permitted writing the registers of real hardware.
    """
    check_rig(rig)
    return campaign.station(rig, allow_register_writes)


def check_rig(rig: Rig) -> None:
    """Raise unless every instrument answers, all are real or all virtual, and none was left altered."""
    rig.raise_any_failure()
    has_virtual = any(driver.identity.virtual for driver in rig.drivers.values())
    if has_virtual and not rig.virtual:
        raise InputError("the bench mixes virtual and real instruments, which share no light")
    safety.require_restored(rig)


def points_taken(path: Path) -> int:
    """Return how many points an unfinished run for this output has."""
    journal_path = partial_folder(path) / FILE_NAME
    if not journal_path.is_file():
        return 0
    return Journal(journal_path, read_only=True).taken


def run(
    campaign: Campaign,
    rig: Rig,
    station: Station,
    path: Path,
    *,
    force: bool = False,
    progress: Callable[[int], object] = lambda points: None,
    notify: Callable[[str], object] = lambda message: None,
) -> Outcome:
    """Take the points that the journal lacks, and write the dataset.

    Parameters
    ----------
    campaign, rig, station
        As for `prepare`, and what that returned.
    path : Path
        The .h5 file to write. Until then the points are kept in the folder NAME.h5.partial.
    force : bool
        Replace that file, and set aside any earlier points that cannot be continued.
    progress : callable
        It is given the number of further points that are done. It must neither block nor fail.
    notify : callable
        It is given messages for the user. It must neither block nor fail.
    """
    check_output(path, force)
    plan = plans.plan_of(campaign, rig, station)
    with locked(path) as folder:
        journal = plans.open_journal(folder, plan, campaign, force, notify)
        resumed = journal.taken
        progress(resumed)
        if resumed < len(station.points):
            measure(rig, station, journal, progress, notify)
        outcome = _write(campaign, plan, journal, path, force)
    shutil.rmtree(folder)
    return outcome._replace(resumed=resumed)


def finish(given: Campaign | None, path: Path, force: bool = False) -> Outcome:
    """Write the dataset of a stopped run from the points that it has. No instrument is needed.

    Parameters
    ----------
    given : Campaign or None
        The campaign as the user has it now. It is used if it differs from the run's own only in keys that leave
        the points as they are, such as `splits`.
    path : Path
        The .h5 file that the run was to write.
    force : bool
        Replace that file.
    """
    check_output(path, force)
    if not (partial_folder(path) / FILE_NAME).exists():
        raise InputError(
            f"no stopped run of {path} was found; give the {argument('output')} that the run had"
        )
    with locked(path) as folder:
        plan = plans.read_plan(folder)
        notes = []
        if given:
            new_recipe = plan["recipe"] | {"campaign": given.model_dump(mode="json")}
            new_plan = plan | {"recipe": new_recipe}
            blocking = plans.changes(plan, new_plan, given).blocking
            if blocking:
                notes.append(f"The dataset has the settings that it was measured with: {blocking[0]}")
            else:
                plan = new_plan
        with about(folder):
            settings = plan["recipe"]["campaign"]
            campaign = CAMPAIGNS[settings["campaign"]](**settings)
        outcome = _write(campaign, plan, Journal(folder / FILE_NAME), path, force)
    shutil.rmtree(folder)
    if records.left_altered(_identities(plan).values()):
        notes.append("The bench is NOT RESTORED, and any pumps may still be on. Run `fiberhil bench restore`")
    return outcome._replace(findings=outcome.findings + notes)


def _identities(plan: plans.Plan) -> dict[str, Any]:
    """Return the identity of each instrument, by role."""
    if "instruments" in plan["recipe"]:
        return plan["recipe"]["instruments"]
    # A plan of release 0.1.0 names only real units, and under another key.
    return plan["units"] if plan["origin"] == "measured" else {}


def _write(campaign: Campaign, plan: plans.Plan, journal: Journal, path: Path, force: bool) -> Outcome:
    """Write the dataset. The outcome counts every point as resumed, which `run` corrects."""
    if not journal.taken:
        raise InputError(f"no point has been taken for {path}")
    fields = {field.name: plan[field.name] for field in dataclasses.fields(Description)}
    history = {"instruments": _identities(plan), "points_taken": journal.taken, "stops": journal.stops}
    fields["recipe"] = plan["recipe"] | history
    description = Description(**fields)
    write_dataset(path, description, campaign.batches(journal.points), force, journal.path.parent)
    return Outcome(
        planned=plan["recipe"].get("points_planned"),
        taken=journal.taken,
        resumed=journal.taken,
        stops=journal.stops,
        findings=campaign.findings(journal.points(), description.feature_names),
    )
