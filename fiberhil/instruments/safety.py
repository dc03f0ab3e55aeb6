"""Put each instrument back as it was found, with the pumps off.

The original settings go to disk before the first change, in a record for each instrument. The record is
removed only when they have been put back and read back. While it exists, no campaign starts on that unit.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from fiberhil.core.arguments import argument
from fiberhil.core.errors import InstrumentError, LinkError, SafetyError
from fiberhil.instruments.drivers.base import Driver
from fiberhil.instruments.drivers.roles import Attenuator, Edfa
from fiberhil.instruments.records import ANYBODY, BY_HAND, Record, RecordFile, files_for
from fiberhil.instruments.rig import Rig

# By role, what went wrong while an instrument was put back. An empty list means that all went well.
Outcomes = dict[str, list[Exception]]
# The pumps must go off before the shutter is put back, which may open it. All other roles follow these.
_RESTORED_FIRST = ("edfa", "attenuator")
# Each step retries several times. After this many have lost the link, more would only delay the other instruments.
_LINK_FAILURES_TO_GIVE_UP = 2


class PumpsMayBeOn(SafetyError):
    """The pumps could not be read back as off."""

    def __init__(self) -> None:
        super().__init__("THE PUMPS MAY STILL BE ON")


class Discarded(NamedTuple):
    """A record that has been given up."""

    role: str
    path: str  # where the record can still be read


def records_of(rig: Rig, driver: Driver) -> list[RecordFile]:
    """Return the records on disk for an instrument, with this user's last."""
    if rig.temporary:  # a replay's instruments have the names of real ones, whose records it must leave alone
        return []
    return files_for(driver)


def _is_by_hand(file: RecordFile) -> bool:
    with suppress(SafetyError):
        return file.is_ours and bool(file.read().get(BY_HAND))
    return False


def is_poked(rig: Rig, driver: Driver) -> bool:
    """Return whether an instrument is altered, and only by what this user has written with `bench poke`."""
    found = records_of(rig, driver)
    return bool(found) and all(map(_is_by_hand, found))


def why_altered(rig: Rig, driver: Driver) -> str | None:
    """If an instrument has a record, say who left it altered and what to do. The text follows its name."""
    files = records_of(rig, driver)
    if not files:
        return None
    if is_poked(rig, driver):
        by_whom = " by `bench poke`"
    elif files[0].is_ours:
        by_whom = ""
    else:
        by_whom = f" by {files[0].owner}"
    return f"was left altered{by_whom}; run `fiberhil bench restore` with this bench file"


def require_restored(rig: Rig, even_if_poked: bool = False) -> None:
    """Raise `SafetyError` if any connected instrument was left altered.

    Parameters
    ----------
    rig : Rig
    even_if_poked : bool
        Also refuse a unit that this user has altered with `bench poke`. Work that only reads leaves this off,
        since the purpose of a poke is to watch its effect.
    """
    for driver in rig.drivers.values():
        reason = why_altered(rig, driver)
        if reason and (even_if_poked or not is_poked(rig, driver)):
            raise SafetyError(f"{driver.identity} {reason}")


def switch_off(edfa: Edfa) -> None:
    """Switch the pumps off. A driver should read that back itself, but safety does not rest on it."""
    edfa.set_on(False)
    if edfa.is_on():
        raise SafetyError(f"the pumps of {edfa.identity} read back on after they were switched off")


def darken(rig: Rig) -> None:
    """Switch the pumps off and close the shutter, as far as those instruments answer."""
    steps: list[tuple[Driver, Callable[[], None]]] = []
    if edfa := rig.get(Edfa):
        steps.append((edfa, partial(edfa.set_on, False)))
    if attenuator := rig.get(Attenuator):
        steps.append((attenuator, partial(attenuator.set_open, False)))
    # An instrument that has just failed goes last, since its retries would delay the other.
    answering = [step for driver, step in steps if driver.answered]
    silent = [step for driver, step in steps if not driver.answered]
    for step in answering + silent:
        _attempt(step)


def put_back(rig: Rig, records: Mapping[str, Record] | None = None, trusted: str | None = None) -> Outcomes:
    """Put every instrument back, starting with the amplifier. A failure of one does not stop the others.

    An instrument that is not connected yet is connected only when its turn comes.

    Parameters
    ----------
    rig : Rig
    records : dict, optional
        The original settings, by role. By default they are read from disk.
    trusted : str, optional
        The login of another user whose records on disk may be used, besides our own.

    Returns
    -------
    dict
        What went wrong, for each role that had something to restore.
    """
    outcomes: Outcomes = {}
    roles = rig.bench.instruments if records is None else records
    for role in _in_restoring_order(roles):
        try:
            if role == "edfa" and rig.only_reads_amplifier():
                outcomes |= _outcome_if_only_read(rig)
                continue
            driver = _connected_driver(rig, role)
            if records is None:
                record = _record_on_disk(rig, driver, trusted)
            else:
                record = records[role]
        except Exception as error:
            outcomes[role] = [error]
            if role == "edfa" and not _could_switch_off(rig.get(Edfa)):
                outcomes[role].append(PumpsMayBeOn())
            continue
        if record is None:
            continue
        # A record on disk is found by the unit's identity. One from memory may be of a unit that has been swapped.
        if records and record["identity"] != driver.identity._asdict():
            outcomes[role] = _outcome_of_swap(driver)
        else:
            outcomes[role] = _put_instrument_back(rig, driver, record, pumps_may_be_on(outcomes))
    return outcomes


def _in_restoring_order(roles: Collection[str]) -> list[str]:
    first = [role for role in _RESTORED_FIRST if role in roles]
    others = [role for role in roles if role not in _RESTORED_FIRST]
    return first + others


def _connected_driver(rig: Rig, role: str) -> Driver:
    if role not in rig.drivers:
        rig.connect(role)
    if role in rig.failures:
        raise rig.failures[role]
    return rig.drivers[role]


def _could_switch_off(edfa: Edfa | None) -> bool:
    """Try to switch the pumps off, and return whether they read back as off."""
    if edfa is None:
        return False
    failures = _attempt(partial(switch_off, edfa))
    return not failures


def _outcome_of_swap(driver: Driver) -> list[Exception]:
    failures: list[Exception] = [InstrumentError(f"the {driver.role} is now another unit, {driver.identity}")]
    if isinstance(driver, Edfa):
        failures.append(PumpsMayBeOn())
    return failures


def _put_instrument_back(rig: Rig, driver: Driver, record: Record, keep_dark: bool) -> list[Exception]:
    if isinstance(driver, Edfa):
        return _put_amplifier_back(driver, rig.get(Attenuator), record)
    if isinstance(driver, Attenuator) and keep_dark:
        # With the pumps perhaps on, more input could mean more output. With none, most modules shut down.
        failures = _attempt(partial(driver.set_open, False))
        return failures or [InstrumentError("the attenuator's shutter is closed instead")]
    return _attempt(partial(driver.put_back, record["settings"]))


def _outcome_if_only_read(rig: Rig) -> Outcomes:
    """An amplifier that is only read has no record, unless its description has lost [pumps] since a campaign."""
    if "edfa" not in rig.drivers:
        rig.connect("edfa")
    edfa = rig.get(Edfa)
    if edfa and records_of(rig, edfa):
        return {"edfa": [InstrumentError(f"{edfa.identity} {edfa.read_only}"), PumpsMayBeOn()]}
    return {}


def _record_on_disk(rig: Rig, driver: Driver, trusted: str | None) -> Record | None:
    """Return the record to restore from, if there is one. Raise if there are only those of other users."""
    files = records_of(rig, driver)
    if not files:
        return None
    usable = [file for file in files if _is_usable(file, trusted)]
    if usable:
        return usable[-1].read()
    foreign = files[0]
    if foreign.owner == ANYBODY:
        advice = "anybody may have written it"
    else:
        advice = f"ask them to restore it, or read it and add {argument('trust')} {foreign.owner}"
    raise SafetyError(f"the record {foreign.path} belongs to {foreign.owner}, so it is not used: {advice}")


def _is_usable(file: RecordFile, trusted: str | None) -> bool:
    return file.is_ours or file.owner == trusted


def _put_amplifier_back(edfa: Edfa, attenuator: Attenuator | None, record: Record) -> list[Exception]:
    """Switch the pumps off, put back the registers and then the settings, and confirm that the pumps are off."""
    failures = _attempt(partial(edfa.set_on, False))
    if failures and attenuator:  # the next steps may take long, so take the input away meanwhile
        _attempt(partial(attenuator.set_open, False))
    steps = [partial(_rewrite, edfa, address, word) for address, word in record["registers"]]
    steps.append(partial(edfa.put_back, record["settings"]))
    for step in steps:
        if not _link_is_down(failures):
            failures += _attempt(step)
    if _link_is_down(failures) or not _could_switch_off(edfa):
        failures.append(PumpsMayBeOn())
    return failures


def restore(rig: Rig, records: Mapping[str, Record] | None = None, trusted: str | None = None) -> Outcomes:
    """Call `put_back`, and then remove the record of each instrument for which that went well."""
    outcomes = put_back(rig, records, trusted)
    for role, failures in outcomes.items():
        if not failures and not rig.temporary:
            failures += _attempt(partial(_remove_records, rig.drivers[role], trusted))
    return outcomes


def _remove_records(driver: Driver, trusted: str | None) -> None:
    for file in files_for(driver):
        if _is_usable(file, trusted):
            file.remove()


def discard(rig: Rig) -> list[Discarded]:
    """Set aside the records that are left, of the instruments that answer. Campaigns can then start again."""
    discarded = []
    for role, driver in rig.drivers.items():
        for file in records_of(rig, driver):
            discarded.append(Discarded(role, str(file.set_aside())))
    return discarded


def problems(outcomes: Outcomes) -> list[str]:
    """Return the message of each failure, without repeats."""
    messages = [str(error) or repr(error) for error in _all_failures(outcomes)]
    return list(dict.fromkeys(messages))


def failed_roles(outcomes: Outcomes) -> list[str]:
    """Return the roles that were not fully restored."""
    return [role for role, failures in outcomes.items() if failures]


def _all_failures(outcomes: Outcomes) -> Iterator[Exception]:
    for failures in outcomes.values():
        yield from failures


def lacks_a_link(outcomes: Outcomes) -> bool:
    """Return whether some instrument could not be reached, so that trying again may help."""
    return any(isinstance(error, LinkError) for error in _all_failures(outcomes))


def pumps_may_be_on(outcomes: Outcomes) -> bool:
    """Return whether the pumps could not be confirmed as off."""
    return any(isinstance(error, PumpsMayBeOn) for error in outcomes.get("edfa", []))


def _attempt(step: Callable[[], object]) -> list[Exception]:
    """Run a step. Return its error in a list, which is empty if it succeeded."""
    try:
        step()
    except Exception as error:  # whatever one instrument does, the others must still be made safe
        return [error]
    return []


def _link_is_down(failures: list[Exception]) -> bool:
    link_failures = sum(isinstance(error, LinkError) for error in failures)
    return link_failures >= _LINK_FAILURES_TO_GIVE_UP


def _rewrite(driver: Edfa, address: int, word: int) -> None:
    if driver.read_register(address) != word:
        driver.write_register(address, word)
