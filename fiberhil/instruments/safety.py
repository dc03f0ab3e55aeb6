"""Record how each instrument was found, and put it back so, with the pumps off.

The original settings go to disk before the first change, in a record for each instrument. The record is
removed only when they have been put back and read back. While it exists, no campaign starts on that unit.
"""

import json
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from fiberhil.core.errors import InstrumentError, LinkError, SafetyError
from fiberhil.instruments import locks
from fiberhil.instruments.bench import Bench
from fiberhil.instruments.drivers import driver_class
from fiberhil.instruments.drivers.base import Driver
from fiberhil.instruments.drivers.roles import Attenuator, Edfa
from fiberhil.instruments.rig import Rig, connected, unit_name

RECORD_VERSION = 1
MAYBE_LIT = "THE PUMPS MAY STILL BE ON"
Record = dict[str, Any]
# By role, what went wrong while an instrument was put back. An empty list means that all went well.
Outcomes = dict[str, list[Exception]]
_FIRST = ("edfa", "attenuator")


class MaybeLit(SafetyError):
    """The pumps could not be read back as off."""


def record_path(driver: Driver) -> Path:
    return locks.state_folder() / f"{driver.role}-{locks.digest(unit_name(driver))}.json"


def require_restored(rig: Rig) -> None:
    for driver in rig.drivers.values():
        if record_path(driver).exists():
            raise SafetyError(
                f"{driver.identity} was left altered by a campaign; run `fiberhil bench restore` with this bench file"
            )


def left_altered(identities: Iterable[Mapping[str, str]]) -> bool:
    """Return whether any of these units has a record, without asking the units."""
    wanted = list(identities)
    for path in locks.state_folder().glob("*.json"):
        with suppress(OSError, ValueError, KeyError, TypeError):
            if json.loads(path.read_text())["identity"] in wanted:
                return True
    return False


def record_of(driver: Driver) -> Record:
    # A noisy line can change a digit, and a wrong original would be restored for good.
    if (settings := driver.snapshot()) != driver.snapshot():
        raise SafetyError(f"the settings of {driver.identity} do not read the same twice")
    about = {
        "format_version": RECORD_VERSION,
        "identity": driver.identity._asdict(),
        "unix_time_s": round(time.time()),
    }
    return about | {"settings": settings, "registers": []}


def _stored_record(driver: Driver) -> Record | None:
    if not (path := record_path(driver)).exists():
        return None
    try:
        record = json.loads(path.read_text())
        if record["format_version"] > RECORD_VERSION:
            raise ValueError("it is of a newer release")
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise SafetyError(f"the record {path} cannot be read: {error}") from None
    return record


def darken(rig: Rig) -> None:
    """Switch the pumps off and close the shutter, as far as they answer. One that has just failed comes last."""
    steps: list[tuple[Driver, Callable[[], None]]] = []
    if edfa := rig.get(Edfa):
        steps.append((edfa, partial(edfa.set_on, False)))
    if attenuator := rig.get(Attenuator):
        steps.append((attenuator, partial(attenuator.set_open, False)))
    for _, step in sorted(steps, key=lambda pair: not pair[0].answered):
        _attempt(step)


def put_back(rig: Rig, records: Mapping[str, Record] | None = None) -> Outcomes:
    """Restore from `records`, or else from those on disk. Every step is tried, whatever became of the ones before.

    The amplifier comes first, and an instrument that is not connected yet is connected only when its turn comes.
    """
    outcomes: Outcomes = {}
    roles = rig.bench.instruments if records is None else records
    for role in sorted(roles, key=lambda role: _FIRST.index(role) if role in _FIRST else len(_FIRST)):
        is_lit = role == "edfa"  # by us, perhaps
        if is_lit and getattr(driver_class(rig.bench.instruments[role].driver), "read_only", False):
            continue
        try:
            if role not in rig.drivers:
                rig.connect(role)
            if role in rig.failures:
                raise rig.failures[role]
            driver = rig.drivers[role]
            record = _stored_record(driver) if records is None else records[role]
        except Exception as error:
            outcomes[role] = [error]
            if is_lit and (not (edfa := rig.get(Edfa)) or _attempt(partial(edfa.set_on, False))):
                outcomes[role].append(MaybeLit(MAYBE_LIT))
            continue
        if record is None:
            continue
        if records and record["identity"] != driver.identity._asdict():
            outcomes[role] = [InstrumentError(f"the {role} is now another unit, {driver.identity}")]
            if role == "edfa":
                outcomes[role].append(MaybeLit(MAYBE_LIT))
        elif isinstance(driver, Edfa):
            outcomes[role] = _put_amplifier_back(driver, rig.get(Attenuator), record)
        elif isinstance(driver, Attenuator) and any(
            isinstance(one, MaybeLit) for one in outcomes.get("edfa", [])
        ):
            # More input could mean more output. Without any, most modules shut themselves down.
            closed = InstrumentError("the attenuator's shutter is closed instead")
            outcomes[role] = _attempt(partial(driver.set_open, False)) or [closed]
        else:
            outcomes[role] = _attempt(partial(driver.restore, record["settings"]))
    return outcomes


def _put_amplifier_back(edfa: Edfa, attenuator: Attenuator | None, record: Record) -> list[Exception]:
    failed = _attempt(partial(edfa.set_on, False))
    if failed and attenuator:  # the next steps may take long
        _attempt(partial(attenuator.set_open, False))
    steps = [partial(_rewrite, edfa, address, word) for address, word in record["registers"]]
    for step in (*steps, partial(edfa.restore, record["settings"])):
        if not _link_is_down(failed):
            failed += _attempt(step)
    if _link_is_down(failed) or _attempt(partial(edfa.set_on, False)):
        failed.append(MaybeLit(MAYBE_LIT))
    return failed


def restore(rig: Rig, records: Mapping[str, Record] | None = None) -> Outcomes:
    """Put the instruments back, and remove the record of each for which that went well."""
    outcomes = put_back(rig, records)
    for role, failed in outcomes.items():
        if not failed and not rig.temporary:
            failed += _attempt(partial(record_path(rig.drivers[role]).unlink, missing_ok=True))
    return outcomes


def restore_unlocked(bench: Bench, records: Mapping[str, Record]) -> Outcomes:
    """For the watchdog: whoever holds the instruments' own locks is waiting for it."""
    with connected(bench, roles=()) as rig:
        rig.locking = False
        return restore(rig, records)


def problems(outcomes: Outcomes) -> list[str]:
    return list(dict.fromkeys(str(error) or repr(error) for failed in outcomes.values() for error in failed))


def lacks_a_link(outcomes: Outcomes) -> bool:
    return any(isinstance(error, LinkError) for failed in outcomes.values() for error in failed)


def _attempt(step: Callable[[], object]) -> list[Exception]:
    try:
        step()
    except Exception as error:  # whatever one instrument does, the others must still be made safe
        return [error]
    return []


def _link_is_down(failed: list[Exception]) -> bool:
    """Each step has tried several times, so after two of them the rest would only delay the other instruments."""
    return sum(isinstance(problem, LinkError) for problem in failed) >= 2


def _rewrite(driver: Edfa, address: int, word: int) -> None:
    if driver.read_register(address) != word:
        driver.write_register(address, word)
