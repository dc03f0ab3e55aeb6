"""Guard a campaign while it changes the instruments, and make the bench safe however it ends."""

import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass

from fiberhil.core.errors import FiberhilError, LinkError, SafetyError
from fiberhil.instruments import records, safety
from fiberhil.instruments.drivers import is_built_in
from fiberhil.instruments.exchange_log import note
from fiberhil.instruments.records import Record
from fiberhil.instruments.replay import SHUTDOWN, ReplayError
from fiberhil.instruments.rig import Rig
from fiberhil.instruments.watchdog import Watchdog, not_restored

# Ctrl-C, kill, a closed terminal, Ctrl-\, Ctrl-Z and Ctrl-Break. Ctrl-Z counts as a request to stop, since a
# suspended campaign would leave the pumps on and watch no limit.
_SIGNAL_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGTSTP", "SIGBREAK")


def _stop_signals() -> list[int]:
    """Return the signals that can be handled here. One that nohup has set to be ignored stays ignored."""
    if threading.current_thread() is not threading.main_thread():
        return []
    known = [getattr(signal, name) for name in _SIGNAL_NAMES if hasattr(signal, name)]
    return [number for number in known if signal.getsignal(number) != signal.SIG_IGN]


@contextmanager
def signals_to(handler: Callable[[], None]) -> Iterator[None]:
    """Within the block, call `handler` on every request to stop, in place of stopping."""
    previous_handlers = {}
    for number in _stop_signals():
        previous_handlers[number] = signal.signal(number, lambda *_: handler())
    try:
        yield
    finally:
        for number, previous in previous_handlers.items():
            signal.signal(number, previous)


def ignoring_stop_signals() -> AbstractContextManager[None]:
    """Ignore every request to stop, for a step that must not be left half done."""
    return signals_to(lambda: None)


@dataclass
class Guard:
    """What a campaign may ask for while it is guarded. `records` is empty if it changes no instrument."""

    rig: Rig
    records: dict[str, Record]
    watchdog: Watchdog | None = None

    def check(self) -> None:
        """Raise if a stop was requested, or if the watchdog has ended. Every wait on the clock does both."""
        self.rig.clock.sleep(0)

    def require_watchdog(self) -> None:
        if self.watchdog and not self.watchdog.is_alive:
            raise SafetyError("the watchdog has ended, and no campaign runs without one")

    def darken(self) -> None:
        """Switch the pumps off and close the shutter, unless the campaign only reads."""
        if self.records:
            safety.darken(self.rig)

    def start_afresh(self) -> None:
        """Bring the instruments back to how they were found. After an outage, they may be in any state."""
        outcomes = safety.put_back(self.rig, self.records)
        problems = safety.problems(outcomes)
        if not problems:
            return
        if safety.lacks_a_link(outcomes):
            raise LinkError("; ".join(problems))
        raise SafetyError("; ".join(problems))


@contextmanager
def guarded(
    rig: Rig, changes_instruments: bool, read_registers: Callable[[], Mapping[int, int]] | None = None
) -> Iterator[Guard]:
    """Record the instruments' settings, run the block, and put everything back however it ends.

    Within the block, a signal stops the work only at its next wait on the bench's clock.

    Parameters
    ----------
    rig : Rig
    changes_instruments : bool
        False for work that only reads. Nothing is then recorded or restored.
    read_registers : callable, optional
        Returns the present word of each register that the block will write, by address.
    """
    is_shutting_down = False

    def request_stop() -> None:
        rig.clock.cancelled = not is_shutting_down  # nothing may interrupt the shutdown

    with signals_to(request_stop):
        if not changes_instruments:
            yield Guard(rig, records={})
            return
        safety.require_restored(rig, even_if_poked=True)
        guard = Guard(rig, _read_originals(rig, read_registers))
        _save_originals(guard)
        stopped_by: BaseException | None = None
        try:
            rig.clock.while_waiting = guard.require_watchdog
            guard.check()
            yield guard
        except BaseException as error:
            stopped_by = error
            raise
        finally:
            is_shutting_down = True
            rig.clock.cancelled = False
            rig.clock.while_waiting = None
            _finish(guard, stopped_by)


def _read_originals(rig: Rig, read_registers: Callable[[], Mapping[int, int]] | None) -> dict[str, Record]:
    originals = {role: records.record_of(driver) for role, driver in rig.drivers.items()}
    registers = read_registers() if read_registers else {}
    if registers:
        originals["edfa"]["registers"] = sorted(registers.items())
    return originals


def _finish(guard: Guard, stopped_by: BaseException | None) -> None:
    """Shut down. If something cannot be restored, raise that, together with the error that stopped the work."""
    if not _reaches_shutdown(guard.rig, stopped_by):
        return
    warning = _shut_down(guard)
    if not warning:
        return
    if isinstance(stopped_by, FiberhilError | OSError):
        raise SafetyError(f"{stopped_by}; then {warning}")
    raise SafetyError(warning)


def stop_reason(error: BaseException) -> str:
    """Say why the work stopped, for the log and the journal."""
    if isinstance(error, KeyboardInterrupt):
        return "interrupted"
    return str(error) or type(error).__name__


def _reaches_shutdown(rig: Rig, stopped_by: BaseException | None) -> bool:
    """Mark the shutdown in the log. Return False only for a replay that stops where its recording went on."""
    note(rig.log, step=SHUTDOWN, reason=stop_reason(stopped_by) if stopped_by else "")
    if rig.replay:
        try:
            rig.replay.pass_shutdown()
        except ReplayError:
            if stopped_by is None:
                raise
            return False
    return True


def _save_originals(guard: Guard) -> None:
    """Give the original settings to a watchdog, in case of a hard kill, and to the disk, in case of a power cut."""
    rig = guard.rig
    for driver in rig.drivers.values():
        if not is_built_in(type(driver)):
            driver.close()  # the watchdog connects to test it, and many instruments take only one connection
    if rig.temporary:
        return
    guard.watchdog = Watchdog(rig, guard.records)
    try:
        for role, record in guard.records.items():
            records.store(rig.drivers[role], record)
    except FiberhilError:
        guard.watchdog.dismiss()
        for driver in rig.drivers.values():
            with suppress(OSError):
                records.record_path(driver).unlink()
        raise


def _shut_down(guard: Guard) -> str:
    """Restore the bench. Return a warning if that failed, and otherwise nothing."""
    rig = guard.rig
    outcomes = safety.restore(rig, guard.records)
    if rig.replay and rig.replay.failure:
        raise rig.replay.failure  # no real pump is on, so there is nothing to warn of
    watchdog = guard.watchdog
    retry_s = 0.0
    if watchdog and watchdog.is_alive and safety.lacks_a_link(outcomes):
        watchdog.hand_over(safety.failed_roles(outcomes))
        retry_s = rig.bench.limits.max_outage_s
    elif watchdog:
        watchdog.dismiss()
    problems = safety.problems(outcomes)
    return not_restored(problems, retry_s) if problems else ""
