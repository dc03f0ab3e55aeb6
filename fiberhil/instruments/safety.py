"""Leave every instrument as it was found, with the pumps off, however a campaign ends.

The original settings go to disk before the first change, in a record for each instrument. The record is
removed only when they have been put back and read back. While it exists, no campaign starts on that unit.
"""

import hashlib
import json
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import filelock
import platformdirs

from fiberhil.core.errors import FiberhilError, InputError, LinkError, SafetyError
from fiberhil.core.files import write_file
from fiberhil.instruments.drivers.base import Driver
from fiberhil.instruments.rig import Rig

RECORD_VERSION = 1
_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)
]
Record = dict[str, Any]


def record_path(driver: Driver) -> Path:
    """A record follows its unit from one address, folder or bench file to the next."""
    folder = Path(os.environ.get("FIBERHIL_STATE_DIR") or platformdirs.user_state_dir("fiberhil"))
    unit = driver.identity
    key = json.dumps([unit.maker, unit.model, unit.serial or driver.connection.address])
    return folder / f"{driver.role}-{hashlib.sha256(key.encode()).hexdigest()[:16]}.json"


def require_restored(rig: Rig) -> None:
    for driver in rig.drivers.values():
        if record_path(driver).exists():
            raise SafetyError(
                f"{driver.identity} is in a campaign, or was left altered by one; "
                "once none is running, run `fiberhil bench restore` with this bench file"
            )


@contextmanager
def _alone(rig: Rig) -> Iterator[None]:
    with ExitStack() as stack:
        for driver in () if rig.temporary else rig.drivers.values():
            try:
                stack.enter_context(filelock.FileLock(record_path(driver).with_suffix(".lock"), timeout=0))
            except filelock.Timeout:
                raise InputError(f"{driver.identity} is in use by a running campaign") from None
        yield


@contextmanager
def _signals(handler: Callable[[], None]) -> Iterator[None]:
    """Route Ctrl-C, SIGTERM and a closed terminal to `handler`. A signal that nohup ignores stays ignored."""
    on_main = threading.current_thread() is threading.main_thread()
    numbers = [number for number in _SIGNALS if on_main and signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.signal(number, lambda *_: handler()) for number in numbers}
    try:
        yield
    finally:
        for number, previous in before.items():
            signal.signal(number, previous)


@contextmanager
def guarded(rig: Rig, read_registers: Callable[[], Mapping[int, int]] = dict) -> Iterator[None]:
    """Record the instruments' settings and the amplifier's registers, and put all back when the block ends."""
    closing = False

    def cancel() -> None:
        rig.clock.cancelled = not closing

    with _alone(rig), _signals(cancel):
        require_restored(rig)
        records = {role: _record(driver) for role, driver in rig.drivers.items()}
        if registers := read_registers():
            records["edfa"]["registers"] = sorted(registers.items())
        cause = ""
        try:
            for role, record in () if rig.temporary else records.items():
                write_file(record_path(rig.drivers[role]), json.dumps(record, indent=1))
            yield
        except FiberhilError as error:
            cause = f"{error}; then "
            raise
        finally:
            closing = True
            rig.clock.cancelled = False
            if problems := _put_back(rig, records):
                raise SafetyError(f"{cause}NOT RESTORED: {'; '.join(problems)}. Run `fiberhil bench restore`")


def restore(rig: Rig) -> tuple[list[str], list[str]]:
    """Finish what an interrupted campaign could not. Returns the roles that had a record, and any problems."""
    with _alone(rig), _signals(lambda: None):
        paths = {role: path for role, driver in rig.drivers.items() if (path := record_path(driver)).exists()}
        records, problems = {}, [str(error) for error in rig.failures.values()]
        for role, path in paths.items():
            try:
                record = json.loads(path.read_text())
                if record["format_version"] > RECORD_VERSION:
                    raise ValueError("it is of a newer release")
                records[role] = record
            except (ValueError, KeyError, TypeError) as error:
                problems.append(f"the record {path} cannot be read: {error}")
        if "edfa" in paths and "edfa" not in records:
            problems += map(str, _attempt(partial(rig.drivers["edfa"].set_on, False)))
        return list(records), problems + _put_back(rig, records)


def _record(driver: Driver) -> Record:
    # A noisy line can change a digit, and a wrong original would be restored for good.
    if (settings := driver.snapshot()) != driver.snapshot():
        raise SafetyError(f"the settings of {driver.identity} do not read the same twice")
    about = {
        "format_version": RECORD_VERSION,
        "identity": driver.identity._asdict(),
        "unix_time_s": round(time.time()),
    }
    return about | {"settings": settings, "registers": []}


def _attempt(step: Callable[[], object]) -> list[Exception]:
    try:
        step()
    except Exception as error:  # whatever one instrument does, the others must still be made safe
        return [error]
    return []


def _put_back(rig: Rig, records: Mapping[str, Record]) -> list[str]:
    """The pumps go off first, and every step is tried whatever became of the ones before."""
    problems: list[Exception] = []
    maybe_lit = "edfa" in rig.failures
    for role in sorted(records, key=lambda role: role != "edfa"):
        driver, record, failed = rig.drivers[role], records[role], list[Exception]()
        if role == "attenuator" and maybe_lit:
            # More input could mean more output. Without any, most modules shut themselves down.
            problems += _attempt(partial(driver.set_open, False))
            continue
        if role == "edfa":
            failed = _attempt(partial(driver.set_on, False))
            for address, word in record["registers"]:
                if _link_is_down(failed):
                    break
                failed += _attempt(partial(_rewrite, driver, address, word))
        if not _link_is_down(failed):
            failed += _attempt(partial(driver.restore, record["settings"]))
        if role == "edfa":
            maybe_lit = _link_is_down(failed) or bool(_attempt(partial(driver.set_on, False)))
            failed += [SafetyError("THE PUMPS MAY STILL BE ON")] * maybe_lit
        if not failed:
            record_path(driver).unlink(missing_ok=True)
        problems += failed
    return list(dict.fromkeys(str(problem) or repr(problem) for problem in problems))


def _link_is_down(failed: list[Exception]) -> bool:
    """Each step has tried several times, so after two of them the rest would only delay the other instruments."""
    return sum(isinstance(problem, LinkError) for problem in failed) >= 2


def _rewrite(driver: Any, address: int, word: int) -> None:
    if driver.read_register(address) != word:
        driver.write_register(address, word)
