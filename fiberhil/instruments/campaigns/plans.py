"""The plan beside a journal: what it was measured with, and so whether a run may carry it on."""

import itertools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fiberhil.core.arguments import argument, either
from fiberhil.core.errors import InputError
from fiberhil.core.files import read_json, write_file, writing
from fiberhil.datasets import partial
from fiberhil.formats import hdf5
from fiberhil.instruments.bench import Light
from fiberhil.instruments.campaigns import journal
from fiberhil.instruments.campaigns.base import Campaign, Station
from fiberhil.instruments.rig import Rig

JOURNAL_VERSION = 1
Plan = dict[str, Any]
# These keys say what is tolerated, or correct for the wiring. A point means the same whatever they are.
_FREE = ("recipe.limits", "recipe.light.source_dbm", "recipe.light.meter_loss_db")
_FREE_IN_MAP = ("min", "max", "unseen_output_db", "serials")
_ANALYZER_KEYS = {name for name in Light.model_fields if name.startswith("analyzer")}
_NOT_COMPARED = ("recipe.instruments", "recipe.points_planned")
_NOT_IN_FIRST_RELEASE = ("recipe.limits", "recipe.scenarios_sha256")


def plan_of(campaign: Campaign, rig: Rig, station: Station) -> Plan:
    identities = {role: driver.identity._asdict() for role, driver in rig.drivers.items()}
    recipe = {
        "recipe": "bench",
        "campaign": campaign.model_dump(mode="json"),
        "light": rig.bench.light.model_dump(
            exclude=set() if "spectrum_analyzer" in rig.drivers else _ANALYZER_KEYS
        ),
        "limits": rig.bench.limits.model_dump(),
        "instruments": identities,
        "points_planned": len(station.points),
    }
    units: dict[str, Any] = identities
    if rig.virtual:  # it gets a new serial number at each start, but is the same bench if its set-up is
        units = rig.bench.virtual.model_dump(mode="json", include={"amplifier", "links"})
    description = station.describe("simulated" if rig.virtual else "measured", recipe)
    return json.loads(hdf5.to_json(vars(description) | {"units": units, "format_version": JOURNAL_VERSION}))


def read_plan(folder: Path) -> Plan:
    plan = read_json(folder / partial.PLAN, partial.MAX_PLAN_MB)
    if plan.get("format_version") != JOURNAL_VERSION or "campaign" not in plan.get("recipe", {}):
        raise InputError(f"{folder} holds no campaign that this release can read")
    return plan


def changes(old: Plan, new: Plan, campaign: Campaign) -> tuple[list[str], list[str]]:
    """Word the differences that keep new points from joining the old ones, and those that do not."""
    free = (*_FREE, *(f"recipe.campaign.{key}" for key in campaign.free_keys))
    real, harmless = list[str](), list[str]()
    for difference in partial.differences(old, new):
        key, old_value, _ = difference
        if key.startswith(_NOT_COMPARED) or (key in _NOT_IN_FIRST_RELEASE and old_value is None):
            continue
        is_free = key.startswith(free) or (
            key.startswith("recipe.register_map") and key.endswith(_FREE_IN_MAP)
        )
        (harmless if is_free else real).append(partial.worded(difference))
    return real, harmless


def adopt(
    folder: Path, plan: Plan, campaign: Campaign, force: bool, notify: Callable[[str], object]
) -> journal.Journal:
    """Return the journal to carry on. Measurements cannot be made again at will, so even `force` deletes none."""
    path, harmless = folder / journal.FILE_NAME, list[str]()
    if other_work := [entry for entry in partial.work_in(folder) if entry != path]:
        raise InputError(f"{folder} holds another command's {other_work[0].name}; choose another name")
    carried_on = journal.Journal(path)
    if carried_on.taken:
        real, harmless = changes(read_plan(folder), plan, campaign)
        if real and not force:
            raise InputError(
                f"{folder} holds points measured with other settings or units: {real[0]}. Put that back to resume, "
                f"add {argument('finish')} to make a dataset of them, "
                f"or add {argument('overwrite')} to set them aside and start again"
            )
        if real:
            harmless = []
            notify(f"The earlier points are kept; {_finishing(_set_aside(folder))} makes their dataset")
            carried_on = journal.Journal(path)
    else:
        path.write_bytes(b"")  # the stops of a run that took nothing
        carried_on = journal.Journal(path)
    write_file(folder / partial.PLAN, hdf5.to_json(plan), force=True)
    if harmless:
        carried_on.note_stop(f"settings changed: {'; '.join(harmless)}")
    return carried_on


def _finishing(output: object) -> str:
    return either(f"`bench.run(output={str(output)!r}, finish=True)`", f"`bench run --finish -o {output}`")


def _set_aside(folder: Path) -> Path:
    """Move the work to another output's folder, and return that output."""
    output = folder.with_suffix("")
    names = (output.with_stem(f"{output.stem}-earlier{number}") for number in itertools.count(1))
    other = next(name for name in names if not (name.exists() or partial.partial_folder(name).exists()))
    with writing(aside := partial.partial_folder(other)):
        aside.mkdir()
        write_file(aside / partial.PLAN, (folder / partial.PLAN).read_bytes())
        (folder / journal.FILE_NAME).rename(aside / journal.FILE_NAME)
    return other
