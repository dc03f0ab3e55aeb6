"""The plan that lies beside a journal. It says what the points were measured with, and so whether a run may resume.

A key of a plan is named by its path, such as "recipe.campaign.gain_db".
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from fiberhil.core.arguments import argument, either
from fiberhil.core.errors import InputError
from fiberhil.core.files import read_json, write_file, writing
from fiberhil.datasets import partial
from fiberhil.formats import hdf5
from fiberhil.instruments.bench import Light
from fiberhil.instruments.campaigns.base import Campaign, Station
from fiberhil.instruments.campaigns.journal import FILE_NAME, Journal
from fiberhil.instruments.rig import Rig

JOURNAL_VERSION = 1
Plan = dict[str, Any]
# These keys set limits, or correct for the wiring. A point means the same whatever they are.
_FREE = ("recipe.limits", "recipe.light.source_dbm", "recipe.light.meter_loss_db")
_FREE_IN_MAP = ("min", "max", "unseen_output_db", "serials")
_ANALYZER_KEYS = {name for name in Light.model_fields if name.startswith("analyzer")}
# The identities are compared under "units", and the number of points follows from other keys.
_NOT_COMPARED = ("recipe.instruments", "recipe.points_planned")
# A plan of release 0.1.0 lacks these, which is no reason to refuse it.
_NOT_IN_FIRST_RELEASE = ("recipe.limits", "recipe.scenarios_sha256")


class Changes(NamedTuple):
    """The differences between two plans, each worded for the user."""

    blocking: list[str]  # new points would not belong with the old ones
    harmless: list[str]


def plan_of(campaign: Campaign, rig: Rig, station: Station) -> Plan:
    """Return the plan of a run, as it will be after a round trip through JSON."""
    identities = {role: driver.identity._asdict() for role, driver in rig.drivers.items()}
    unused_light_keys = set() if "spectrum_analyzer" in rig.drivers else _ANALYZER_KEYS
    recipe = {
        "recipe": "bench",
        "campaign": campaign.model_dump(mode="json"),
        "light": rig.bench.light.model_dump(exclude=unused_light_keys),
        "limits": rig.bench.limits.model_dump(),
        "instruments": identities,
        "points_planned": len(station.points),
    }
    units: dict[str, Any]
    if rig.virtual:
        origin = "simulated"
        # A virtual bench gets a new serial number at each start. It is the same bench if its scenarios are.
        units = rig.bench.virtual.model_dump(mode="json", include={"amplifier", "links"})
    else:
        origin = "measured"
        units = identities
    plan = vars(station.describe(origin, recipe)) | {"units": units, "format_version": JOURNAL_VERSION}
    return json.loads(hdf5.to_json(plan))


def read_plan(folder: Path) -> Plan:
    """Read the plan in a run's folder, NAME.partial."""
    plan = read_json(folder / partial.PLAN, partial.MAX_PLAN_MB)
    if plan.get("format_version") != JOURNAL_VERSION or "campaign" not in plan.get("recipe", {}):
        raise InputError(f"{folder} holds no campaign that this release can read")
    return plan


def changes(old: Plan, new: Plan, campaign: Campaign) -> Changes:
    """Compare the plan of the points so far with that of the run which would continue them."""
    found = Changes(blocking=[], harmless=[])
    for difference in partial.differences(old, new):
        key, old_value, _ = difference
        if key.startswith(_NOT_COMPARED):
            continue
        if key in _NOT_IN_FIRST_RELEASE and old_value is None:
            continue
        if _is_free(key, campaign):
            found.harmless.append(partial.worded(difference))
        else:
            found.blocking.append(partial.worded(difference))
    return found


def _is_free(key: str, campaign: Campaign) -> bool:
    """Return whether a key may change without affecting the points that have been measured."""
    if key.startswith("recipe.register_map"):
        return key.endswith(_FREE_IN_MAP)
    free_in_campaign = tuple(f"recipe.campaign.{name}" for name in campaign.free_keys)
    return key.startswith(_FREE + free_in_campaign)


def open_journal(
    folder: Path, plan: Plan, campaign: Campaign, force: bool, notify: Callable[[str], object]
) -> Journal:
    """Store the plan in a run's folder, and return the journal to continue.

    If the folder holds points of an incompatible plan, that is an error. With `force` they are moved aside.
    They are never deleted, since measurements cannot be repeated at will.
    """
    path = folder / FILE_NAME
    for other_work in partial.work_in(folder):
        if other_work != path:
            raise InputError(f"{folder} holds another command's {other_work.name}; choose another name")
    journal = Journal(path)
    harmless_changes = []
    if journal.taken:
        found = changes(read_plan(folder), plan, campaign)
        if not found.blocking:
            harmless_changes = found.harmless
        elif force:
            earlier_output = _set_aside(folder)
            notify(f"The earlier points are kept; {_how_to_finish(earlier_output)} makes their dataset")
            journal = Journal(path)
        else:
            raise InputError(
                f"{folder} holds points measured with other settings or units: {found.blocking[0]}. "
                f"Put that back to resume, add {argument('finish')} to make a dataset of them, "
                f"or add {argument('overwrite')} to set them aside and start again"
            )
    else:
        path.write_bytes(b"")  # forget the stops of any earlier run that took no point
        journal = Journal(path)
    write_file(folder / partial.PLAN, hdf5.to_json(plan), force=True)
    if harmless_changes:
        journal.note_stop(f"settings changed: {'; '.join(harmless_changes)}")
    return journal


def _how_to_finish(output: object) -> str:
    return either(f"`bench.run(output={str(output)!r}, finish=True)`", f"`bench run --finish -o {output}`")


def _set_aside(folder: Path) -> Path:
    """Move the journal and its plan to the folder of another output, and return that output."""
    other_output = _unused_output(folder.with_suffix(""))
    other_folder = partial.partial_folder(other_output)
    with writing(other_folder):
        other_folder.mkdir()
        write_file(other_folder / partial.PLAN, (folder / partial.PLAN).read_bytes())
        (folder / FILE_NAME).rename(other_folder / FILE_NAME)
    return other_output


def _unused_output(output: Path) -> Path:
    """Return the first of NAME-earlier1.h5, NAME-earlier2.h5 and so on that is free."""
    number = 1
    while True:
        candidate = output.with_stem(f"{output.stem}-earlier{number}")
        if not candidate.exists() and not partial.partial_folder(candidate).exists():
            return candidate
        number += 1
