"""A process that outlives a campaign, and restores the bench if the campaign dies without having done so.

It reads its orders from a pipe, and then waits on it. The pipe ends when the campaign does, however that happens.
It has the original settings in memory, so it needs no disk.
"""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from fiberhil.core.errors import SafetyError
from fiberhil.core.outbox import Outbox
from fiberhil.instruments import locks

_READY = b"ready\n"
_RETRY_S = 2.0


class Watchdog:
    """The campaign's side. `orders` has the `bench` and, by role, its `records`, their `paths` and its `locks`."""

    def __init__(self, orders: dict[str, Any]) -> None:
        # Apart from the terminal and the process group, so that what ends the campaign does not end it too.
        apart: dict[str, Any] = {"start_new_session": True}
        if sys.platform == "win32":
            apart = {"creationflags": subprocess.DETACHED_PROCESS | subprocess.CREATE_NEW_PROCESS_GROUP}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            **apart,
        )
        assert self._process.stdout
        self._tell(json.dumps(orders).encode() + b"\n")
        with self._process.stdout as answers:
            is_ready = answers.readline() == _READY
        if not is_ready:
            self.dismiss()
            raise SafetyError("the watchdog did not start, so nothing was switched on")

    def _tell(self, line: bytes) -> None:
        assert self._process.stdin
        with suppress(OSError):
            self._process.stdin.write(line)
            self._process.stdin.flush()

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def hand_over(self, roles: list[str]) -> None:
        """Leave it to go on trying these, once the campaign has failed to reach an instrument."""
        self._tell(json.dumps(roles).encode() + b"\n")

    def dismiss(self) -> None:
        assert self._process.stdin
        self._process.kill()
        self._process.wait()
        with suppress(OSError):
            self._process.stdin.close()


def _watch() -> None:
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):  # sent to all at once, they must leave the watchdog for last
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.SIG_IGN)
    if not (line := sys.stdin.buffer.readline()):
        return
    orders = json.loads(line)
    with ExitStack() as watching:
        watching.enter_context(locks.watched(_lock_names(orders)))
        with suppress(OSError):
            os.write(sys.stdout.fileno(), _READY)
        # These take a while to load, and the campaign need not wait for that.
        from fiberhil.instruments import safety
        from fiberhil.instruments.bench import Bench

        bench = Bench(**orders["bench"])
        if handed_over := sys.stdin.buffer.readline():
            pending = json.loads(handed_over)
        else:
            outcomes = safety.restore_unlocked(bench, orders["records"])
            watching.close()
            _report(safety.problems(outcomes), safety.lacks_a_link(outcomes), bench.limits.max_outage_s)
            pending = [role for role, failed in outcomes.items() if failed and safety.lacks_a_link(outcomes)]
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # a pipe's reader must not have to wait for the retries

    paths = {role: path for role in pending if (path := Path(orders["paths"][role])).exists()}
    deadline_s = time.monotonic() + bench.limits.max_outage_s
    while pending and time.monotonic() < deadline_s:
        time.sleep(_RETRY_S)
        with locks.watched(_lock_names(orders)):
            # A record that was on disk and is gone shows that `bench restore` has seen to it.
            pending = [role for role in pending if role not in paths or paths[role].exists()]
            free = [role for role in pending if not any(map(locks.is_claimed, orders["locks"][role]))]
            if "edfa" in pending and "edfa" not in free:
                continue  # the shutter must not open before the pumps are off
            outcomes = safety.restore_unlocked(bench, {role: orders["records"][role] for role in free})
            pending = [role for role in pending if role not in free or outcomes[role]]


def _lock_names(orders: dict[str, Any]) -> set[str]:
    return {name for names in orders["locks"].values() for name in names}


def _report(problems: list[str], will_retry: bool, outage_s: float) -> None:
    outcome = "its watchdog has restored the instruments, with any pumps off. The same command resumes."
    if problems:
        outcome = not_restored(problems, outage_s if will_retry else 0)
    with Outbox[bytes](lambda text: os.write(2, text)) as terminal:
        terminal.write(f"The campaign died; {outcome}\n".encode())


def not_restored(problems: list[str], retry_s: float) -> str:
    advice = "Run `fiberhil bench restore`"
    if retry_s:
        advice = (
            f"The watchdog goes on trying for {retry_s:g} s; `fiberhil bench restore` does it at any time"
        )
    return f"NOT RESTORED: {'; '.join(problems)}. {advice}"


if __name__ == "__main__":
    _watch()
