"""A bench's time, which on virtual instruments can run faster than real time."""

import time
from collections.abc import Callable

_NAP_S = 0.05  # the longest real sleep, and so the longest that a request to stop goes unnoticed


class Clock:
    """The clock on which every wait on a bench is made.

    Parameters
    ----------
    speed : float
        How many times faster than real time it runs.
    waits : bool
        False for a replay, whose waits all end at once.
    """

    def __init__(self, speed: float = 1.0, waits: bool = True) -> None:
        self.speed = speed
        self._waits = waits
        # A signal handler sets this. Work then stops at its next wait, and never in the middle of an exchange.
        self.cancelled = False
        # This is called at least once in each wait, and repeatedly in a long one. It may raise to end the work.
        self.while_waiting: Callable[[], None] | None = None
        self._started_s = time.monotonic()

    def now_s(self) -> float:
        """Return the bench's time since this clock was made."""
        return (time.monotonic() - self._started_s) * self.speed

    def sleep(self, duration_s: float) -> None:
        """Wait on the bench's time. Even a wait of 0 s raises KeyboardInterrupt if the work was cancelled."""
        self.sleep_until(self.now_s() + duration_s)

    def sleep_until(self, moment_s: float) -> None:
        """Wait until `now_s` reaches `moment_s`."""
        while True:
            if self.cancelled:
                raise KeyboardInterrupt
            if self.while_waiting:
                self.while_waiting()
            left_s = (moment_s - self.now_s()) / self.speed
            if left_s <= 0 or not self._waits:
                return
            time.sleep(min(left_s, _NAP_S))
