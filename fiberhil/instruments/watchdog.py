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

_READY, _TAKE_OVER = b"ready\n", b"take over\n"
_RETRY_S = 2.0


class Watchdog:
    """The campaign's side. `orders` has the `bench`, its `records`, their `paths`, and the names of its `locks`."""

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

    def hand_over(self) -> None:
        """Leave it to go on trying, once the campaign has failed to reach an instrument."""
        self._tell(_TAKE_OVER)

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
        watching.enter_context(locks.watched(orders["locks"]))
        with suppress(OSError):
            os.write(sys.stdout.fileno(), _READY)
        # These take a while to load, and the campaign need not wait for that.
        from fiberhil.instruments import safety
        from fiberhil.instruments.bench import Bench
        from fiberhil.instruments.rig import connected

        bench, records = Bench(**orders["bench"]), orders["records"]

        def attempt() -> safety.Outcomes:
            with connected(bench, roles=()) as rig:
                rig.locking = False  # whoever has the instruments' own locks is waiting for ours
                outcomes = safety.restore(rig, records)
            for role in [role for role, failed in outcomes.items() if not failed]:
                del records[role]
            return outcomes

        if sys.stdin.buffer.readline() != _TAKE_OVER:
            outcomes = attempt()
            watching.close()
            _report(safety.problems(outcomes), safety.lacks_a_link(outcomes), bench.limits.max_outage_s)
            if not safety.lacks_a_link(outcomes):
                return
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # a pipe's reader must not have to wait for the retries

    deadline_s = time.monotonic() + bench.limits.max_outage_s
    while time.monotonic() < deadline_s:
        time.sleep(_RETRY_S)
        with locks.watched(orders["locks"]):
            for role in [role for role in records if not Path(orders["paths"][role]).exists()]:
                del records[role]  # `bench restore` has seen to it
            if not records:
                return
            if not any(map(locks.is_claimed, orders["locks"])) and not safety.lacks_a_link(attempt()):
                return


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
