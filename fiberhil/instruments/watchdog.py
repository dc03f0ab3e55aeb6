"""A process that outlives a campaign, and restores the bench if the campaign dies without having done so.

It reads its orders from a pipe, shows that it can carry them out, and then waits on the pipe. The pipe ends when
the campaign does, however that happens. It has the drivers and the original settings in memory, so it needs no disk.
"""

import base64
import json
import os
import pickle
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle

from fiberhil.core import user_code
from fiberhil.core.errors import InstrumentError, SafetyError
from fiberhil.core.outbox import Outbox
from fiberhil.instruments import locks, records, safety
from fiberhil.instruments.bench import Bench
from fiberhil.instruments.drivers import driver_class, is_built_in
from fiberhil.instruments.records import Record
from fiberhil.instruments.rig import Blueprint, Rig, connected

_READY = "ready"  # the watchdog's answer to its orders; any other is the reason why it cannot carry them out
_RETRY_S = 2.0  # between attempts to reach a lost instrument
_STDOUT = 1
_STDERR = 2


class Orders(NamedTuple):
    """All that the watchdog needs to restore the bench. Every field but `bench` is keyed by role."""

    bench: Bench
    blueprints: dict[str, Blueprint]
    records: dict[str, Record]
    record_paths: dict[str, Path]
    lock_names: dict[str, list[str]]

    @property
    def all_lock_names(self) -> set[str]:
        return set().union(*self.lock_names.values())


class Watchdog:
    """The campaign's handle on its watchdog. Making one starts the process, and waits until that is ready."""

    def __init__(self, rig: Rig, originals: dict[str, Record]) -> None:
        orders = _encoded_orders(rig, originals)
        # It leaves our terminal and process group, so that whatever ends the campaign does not end it too.
        detached: dict[str, Any] = {"start_new_session": True}
        if sys.platform == "win32":
            detached = {"creationflags": subprocess.DETACHED_PROCESS | subprocess.CREATE_NEW_PROCESS_GROUP}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import watch; watch()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            **detached,
        )
        assert self._process.stdout
        self._tell(orders)
        with self._process.stdout as answers:
            answer = answers.readline().decode(errors="replace").strip()
        if answer != _READY:
            self.dismiss()
            raise _cannot_guard(answer or "it did not start")

    def _tell(self, message: object) -> None:
        assert self._process.stdin
        with suppress(OSError):
            self._process.stdin.write(json.dumps(message).encode() + b"\n")
            self._process.stdin.flush()

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def hand_over(self, roles: list[str]) -> None:
        """Leave the watchdog to keep trying these roles, which the campaign could not restore."""
        self._tell(roles)

    def dismiss(self) -> None:
        """End the watchdog, without letting it restore anything."""
        assert self._process.stdin
        self._process.kill()
        self._process.wait()
        with suppress(OSError):
            self._process.stdin.close()


def _cannot_guard(reason: str) -> SafetyError:
    return SafetyError(f"the watchdog could not restore this bench, so nothing was switched on: {reason}")


def _encoded_orders(rig: Rig, originals: dict[str, Record]) -> dict[str, Any]:
    """Pack the orders as JSON. cloudpickle sends the code of a driver that only a script or notebook defines."""
    orders = Orders(
        bench=rig.bench,
        blueprints={role: rig.blueprints[role] for role in originals},
        records=originals,
        record_paths={role: records.record_path(rig.drivers[role]) for role in originals},
        lock_names=rig.lock_names,
    )
    try:
        pickled = cloudpickle.dumps(orders)
    except Exception as error:  # whatever the user's class holds
        raise _cannot_guard(f"a driver cannot be handed to another process ({error})") from None
    driver_names = [rig.bench.instruments[role].driver for role in originals]
    in_user_files = [name for name in driver_names if user_code.code_name(name)]
    return {"pickled": base64.b64encode(pickled).decode(), "files": in_user_files}


def watch() -> None:
    """The main function of the watchdog's process."""
    _ignore_signals()
    answers = os.dup(_STDOUT)
    _silence(_STDOUT)  # a user's driver may print, and that must not be taken for our answer
    encoded_orders = sys.stdin.buffer.readline()
    if not encoded_orders:
        return
    with ExitStack() as watchdog_locks:
        try:
            orders = _decoded_orders(json.loads(encoded_orders))
            watchdog_locks.enter_context(locks.watched(orders.all_lock_names))
            _try_drivers(orders)
        except Exception as error:
            _answer(answers, f"{type(error).__name__}: {error}")
            return
        _answer(answers, _READY)

        # This waits for the whole campaign. It returns nothing if the campaign has died.
        handed_over = sys.stdin.buffer.readline()
        if handed_over:
            pending = json.loads(handed_over)
        else:
            outcomes = _restore(orders, list(orders.records))
            watchdog_locks.close()  # before the report, on which the user may act at once
            will_retry = safety.lacks_a_link(outcomes)
            _report(safety.problems(outcomes), will_retry, orders.bench.limits.max_outage_s)
            pending = safety.failed_roles(outcomes) if will_retry else []
    _silence(_STDERR)  # whoever reads the campaign's output through a pipe must not wait for our retries
    _keep_trying(orders, pending)


def _ignore_signals() -> None:
    """A signal that is sent to every process at once must leave the watchdog alive."""
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.SIG_IGN)


def _answer(descriptor: int, text: str) -> None:
    line = " ".join(text.split()) + "\n"
    with suppress(OSError):
        os.write(descriptor, line.encode())


def _silence(descriptor: int) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)


def _decoded_orders(message: dict[str, Any]) -> Orders:
    for name in message["files"]:  # load them first, since the pickle refers to their classes
        driver_class(name)
    return pickle.loads(base64.b64decode(message["pickled"]))


def _try_drivers(orders: Orders) -> None:
    """Connect through each driver of the user's. It may depend on something that only the campaign's process has."""
    with connected(orders.bench, roles=()) as rig:
        _take_over(rig, orders)
        for role, blueprint in orders.blueprints.items():
            if is_built_in(blueprint.kind):
                continue
            rig.connect(role)
            if role in rig.failures:
                raise rig.failures[role]
            driver = rig.drivers[role]
            if driver.identity._asdict() != orders.records[role]["identity"]:
                raise InstrumentError(f"it finds another {role}, {driver.identity}")
            driver.snapshot()


def _take_over(rig: Rig, orders: Orders) -> None:
    rig.blueprints.update(orders.blueprints)
    rig.locking = False  # whoever holds the instruments' own locks is waiting for us


def _restore(orders: Orders, roles: list[str]) -> safety.Outcomes:
    with connected(orders.bench, roles=()) as rig:
        _take_over(rig, orders)
        return safety.restore(rig, {role: orders.records[role] for role in roles})


def _keep_trying(orders: Orders, pending: list[str]) -> None:
    """Retry the `pending` roles until all are restored, or until `max_outage_s` has passed."""
    had_a_record = [role for role in pending if orders.record_paths[role].exists()]
    deadline_s = time.monotonic() + orders.bench.limits.max_outage_s
    while pending and time.monotonic() < deadline_s:
        time.sleep(_RETRY_S)
        with locks.watched(orders.all_lock_names):
            # If a record has vanished, `bench restore` has dealt with that instrument meanwhile.
            dealt_with = [role for role in had_a_record if not orders.record_paths[role].exists()]
            pending = [role for role in pending if role not in dealt_with]
            free = [role for role in pending if not _is_in_use(orders, role)]
            if "edfa" in pending and "edfa" not in free:
                continue  # the shutter must not open before the pumps are off
            outcomes = _restore(orders, free)
            pending = [role for role in pending if role not in free or outcomes[role]]


def _is_in_use(orders: Orders, role: str) -> bool:
    return any(locks.is_claimed(name) for name in orders.lock_names[role])


def _report(problems: list[str], will_retry: bool, outage_s: float) -> None:
    if problems:
        outcome = not_restored(problems, retry_s=outage_s if will_retry else 0)
    else:
        outcome = "its watchdog has restored the instruments, with any pumps off. The same command resumes."
    with Outbox[bytes](
        lambda text: os.write(_STDERR, text)
    ) as terminal:  # the terminal may be gone or stalled
        terminal.write(f"The campaign died; {outcome}\n".encode())


def not_restored(problems: list[str], retry_s: float) -> str:
    """Return the warning that the bench is not restored. `retry_s` is how long the watchdog will keep trying."""
    if retry_s:
        advice = (
            f"The watchdog goes on trying for {retry_s:g} s; `fiberhil bench restore` does it at any time"
        )
    else:
        advice = "Run `fiberhil bench restore`"
    return f"NOT RESTORED: {'; '.join(problems)}. {advice}"
