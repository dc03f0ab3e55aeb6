"""The monitor's connections to its instruments. Each is used by one thread only."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import NamedTuple

from fiberhil.core.errors import InstrumentError, RefusedError
from fiberhil.instruments import safety
from fiberhil.instruments.bench import Bench
from fiberhil.instruments.clock import Clock
from fiberhil.instruments.drivers.roles import Acquisition, Edfa, Otdr, OtdrSetup, Switch
from fiberhil.instruments.exchange_log import Log
from fiberhil.instruments.rig import Rig, TelemetryReader
from fiberhil.monitoring.amplifiers.polls import Reading
from fiberhil.monitoring.otdr import WantedSetup

# After a switch fails, it is left alone for so many times as long as the failure took. A switch that does not answer
# then uses at most a fifth of its OTDR's time, and the fibers that do not lie behind it are still measured.
_REST_AFTER_FAILURE = 4


class InstrumentDownError(InstrumentError):
    """An instrument did not do its part of a poll. `instrument` is its name."""

    def __init__(self, instrument: str, reason: InstrumentError) -> None:
        super().__init__(str(reason))
        self.instrument = instrument


@contextmanager
def own_rig(name: str, bench: Bench, temporary: bool, log: Log | None) -> Iterator[Rig]:
    """Lock and connect the one instrument of this bench. A `temporary` one ends with this process."""
    (role,) = bench.instruments
    with ExitStack() as stack:
        rig = Rig(bench, temporary, Clock(bench.virtual.speed or 1.0), stack, log)
        rig.connect(role)
        if role in rig.failures:
            raise rig.failures[role]
        rig.connections[role].name = name  # for the log, in which all amplifiers have the same role
        safety.require_restored(rig)
        yield rig


class Link:
    """One instrument. It is connected when it is first used, and again after a failure.

    Parameters
    ----------
    name : str
    connect : function
        Gives a context manager of a rig that has the instrument.
    stays_open : bool
        False if another link has the same address, so that each must let go after its poll.
    """

    def __init__(
        self, name: str, connect: Callable[[], AbstractContextManager[Rig]], stays_open: bool = True
    ) -> None:
        self.name = name
        self._connect = connect
        self._stays_open = stays_open
        self._stack = ExitStack()
        self._rig: Rig | None = None

    @contextmanager
    def used(self) -> Iterator[Rig]:
        """Yield the rig. A refusal passes through, and any other failure of the instrument gets its name."""
        try:
            if self._rig is None:
                self._rig = self._stack.enter_context(self._connect())
            yield self._rig
        except RefusedError:
            raise
        except InstrumentError as error:
            self.close()
            raise InstrumentDownError(self.name, error) from None
        finally:
            if not self._stays_open:
                self.close()

    def cancel(self) -> None:
        """End a wait for the instrument. Another thread may call this."""
        rig = self._rig
        if rig is not None:
            for driver in rig.drivers.values():
                driver.clock.cancelled = True

    def close(self) -> None:
        self._rig = None
        with suppress(InstrumentError, OSError):
            self._stack.close()


class AmplifierReader:
    """Reads one amplifier through its link, and never changes it."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._reader: TelemetryReader | None = None

    def __call__(self) -> Reading:
        with self._link.used() as rig:
            edfa = rig.need(Edfa, "the monitor")
            if self._reader is None or self._reader.edfa is not edfa:
                self._reader = TelemetryReader(edfa, rig.register_map())
            values = self._reader.read()
            module_alarms = frozenset(edfa.alarms_beside(values))
            # A virtual unit has a new serial number at each start, and is still the same unit.
            unit = "" if edfa.identity.virtual else str(edfa.identity)
            return Reading(values, module_alarms, edfa.output_set_dbm(), unit)


class SharedSwitch:
    """A switch that the fibers of one OTDR share."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._failure: InstrumentDownError | None = None
        self._rests_until_s = 0.0

    @contextmanager
    def _used(self) -> Iterator[Switch]:
        started_s = time.monotonic()
        if self._failure is not None and started_s < self._rests_until_s:
            raise self._failure.with_traceback(None)
        try:
            with self._link.used() as rig:
                yield rig.need(Switch, "the monitor")
        except InstrumentDownError as error:
            now_s = time.monotonic()
            self._failure = error
            self._rests_until_s = now_s + _REST_AFTER_FAILURE * (now_s - started_s)
            raise

    def select(self, port: int) -> None:
        """A switch wears with each move, so one that is on the port already is left alone."""
        with self._used() as switch:
            if switch.port() != port:
                switch.select(port)

    def require(self, port: int) -> None:
        """Refuse a trace if somebody has moved the switch, since it may show another fiber."""
        with self._used() as switch:
            found = switch.port()
        if found != port:
            reason = InstrumentError(f"it was moved from port {port} to port {found} during a measurement")
            raise InstrumentDownError(self._link.name, reason)


class SharedOtdr:
    """An OTDR that fibers share. It remembers its settings, so that they are sent only when they change."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._setup: OtdrSetup | None = None
        # After a start or a failure, a measurement may still be running.
        self._may_be_measuring = True

    def come_to_rest(self) -> None:
        """End any measurement, so that no switch moves while the laser is on."""
        if self._may_be_measuring:
            with self._link.used() as rig:
                rig.need(Otdr, "the monitor").stop()
            self._may_be_measuring = False

    def acquire(self, wanted: WantedSetup) -> Acquisition:
        with self._link.used() as rig:
            otdr = rig.need(Otdr, "the monitor")
            setup = wanted.for_otdr(otdr)
            setup_before = self._setup
            self._setup = None  # until the trace is in, since a failure may mean that the OTDR has restarted
            self._may_be_measuring = True
            if setup != setup_before:
                otdr.configure(setup)
            acquisition = otdr.acquire()
            self._setup = setup
            self._may_be_measuring = False
            return acquisition


class Selection(NamedTuple):
    switch: SharedSwitch
    port: int


class FiberPort:
    """One fiber's way to its OTDR. It looks like an OTDR that has only this fiber."""

    def __init__(self, otdr: SharedOtdr, selections: Sequence[Selection] = ()) -> None:
        self._otdr = otdr
        self._selections = selections
        self._wanted: WantedSetup | None = None

    def configure(self, setup: WantedSetup) -> None:
        self._wanted = setup

    def acquire(self) -> Acquisition:
        assert self._wanted is not None
        if self._selections:
            self._otdr.come_to_rest()
        for switch, port in self._selections:
            switch.select(port)
        acquisition = self._otdr.acquire(self._wanted)
        for switch, port in self._selections:
            switch.require(port)
        return acquisition
