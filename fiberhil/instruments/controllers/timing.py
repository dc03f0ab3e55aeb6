"""The wall clock in a loop: pacing it in real time, and noticing a Python controller that never returns."""

import signal
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from fiberhil.core.arguments import argument
from fiberhil.core.errors import ControllerError
from fiberhil.simulator.edfa.plant import AmplifierPlant, Readings
from fiberhil.simulator.edfa.transient import Controller, time_of

_SLEEP_MARGIN_S = 2e-3  # the system may oversleep, so the end of each wait is a busy loop
_CHECKS_PER_TIMEOUT = 5  # so a stall is noticed at most a fifth of the time-out late


@dataclass
class Lateness:
    """How well runs kept to the clock. A period is late if the controller and the plant together overrun it."""

    periods: int = 0
    late_periods: int = 0
    worst_late_us: float = 0.0


class Paced:
    """Wraps a controller, so that it gets each period's readings in real time. Use one for each run."""

    def __init__(self, controller: Controller, lateness: Lateness) -> None:
        self._controller = controller
        self._lateness = lateness
        self._start_s = 0.0

    def __call__(self, now: Readings) -> Mapping[str, Any] | None:
        if now.time_s == 0:
            command = self._controller(now)
            self._start_s = time.perf_counter()  # only now, since a board may take seconds to start
            return command
        self.wait_for(now)
        return self._controller(now)

    def wait_for(self, now: Readings) -> None:
        """Wait until these readings are due, and count the period that they end."""
        due_s = self._start_s + now.time_s
        left_s = due_s - time.perf_counter()
        self._lateness.periods += 1
        if left_s < 0:
            self._lateness.late_periods += 1
            self._lateness.worst_late_us = max(self._lateness.worst_late_us, -1e6 * left_s)
            # The next period gets its full time. Catching up would send a burst, and count one pause many times.
            self._start_s -= left_s
        elif left_s > _SLEEP_MARGIN_S:
            time.sleep(left_s - _SLEEP_MARGIN_S)
        while time.perf_counter() < due_s:
            pass


class _Stalled(BaseException):
    """This is not an Exception, so that a controller which catches every error cannot swallow it."""


def _timer_is_free() -> bool:
    if not hasattr(signal, "setitimer") or threading.current_thread() is not threading.main_thread():
        return False
    remaining_s, _ = signal.getitimer(signal.ITIMER_REAL)
    return remaining_s == 0


@contextmanager
def stall_alarm(plant: AmplifierPlant, timeout_s: float) -> Iterator[None]:
    """End the block with a ControllerError if the controller stops stepping the plant.

    This needs a timer signal. So it does nothing on Windows, outside the main thread, or if the timer is in use.

    Parameters
    ----------
    plant : AmplifierPlant
        The plant that the block steps.
    timeout_s : float
        [s] How long it may go without a step.
    """
    if not _timer_is_free():
        yield
        return
    last_seen = plant.readings
    idle_checks = 0

    def check(*_: object) -> None:
        nonlocal last_seen, idle_checks
        if plant.readings is not last_seen:
            last_seen = plant.readings
            idle_checks = 0
            return
        idle_checks += 1
        if idle_checks >= _CHECKS_PER_TIMEOUT:
            raise _Stalled

    interval_s = timeout_s / _CHECKS_PER_TIMEOUT
    handler_before = signal.signal(signal.SIGALRM, check)
    signal.setitimer(signal.ITIMER_REAL, interval_s, interval_s)
    try:
        yield
    except _Stalled:
        raise ControllerError(
            f"at {time_of(plant.readings)}, the controller did not return for {timeout_s:g} s; "
            f"{argument('timeout_s')} sets how long to wait"
        ) from None
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler_before)
