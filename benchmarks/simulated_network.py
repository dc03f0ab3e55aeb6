"""The real monitor on a simulated clock, reading a virtual network directly and not through sockets and drivers."""

import gc
import math
from collections.abc import Callable

from fiberhil.core.errors import LinkError
from fiberhil.core.telemetry import FEATURE_NAMES
from fiberhil.formats.sor import encode_sor, parse_sor
from fiberhil.instruments.drivers.base import Identity
from fiberhil.instruments.drivers.roles import Acquisition
from fiberhil.instruments.virtual.injection import Injection
from fiberhil.jobs.monitor_setup import NetworkPlanner
from fiberhil.monitoring.amplifiers.polls import Reading
from fiberhil.monitoring.assembly import Sources, assemble
from fiberhil.monitoring.board import Board
from fiberhil.monitoring.links import InstrumentDownError
from fiberhil.monitoring.state import State
from fiberhil.monitoring.virtual import world_of
from fiberhil.monitoring.webhook import Webhook

MODULE_FLAGS = {"los": "los_alarm", "gain": "gain_alarm", "pump": "pump_alarm"}
OTDR = Identity("fiberhil", "simulated", "")
# What the virtual VIAVI takes at the monitor's default settings.
SHOT = {"profile": "compact", "pulse_width_ns": 100, "range_m": 20_000, "spacing_m": 1.276, "averaging_s": 10}


class TimeIsUpError(Exception):
    pass


class SimulatedClock:
    """It jumps to each moment that is waited for, and first calls `on_time` with it."""

    speed = math.inf

    def __init__(self):
        self.time_s = 0.0
        self.end_s = 0.0
        self.on_time: Callable[[float], None] = lambda time_s: None

    def now_s(self):
        return self.time_s

    def sleep_until(self, moment_s):
        if moment_s > self.end_s - 1e-3:
            raise TimeIsUpError
        if moment_s > self.time_s:
            self.time_s = moment_s
            self.on_time(moment_s)


class SimulatedFiber:
    def __init__(self, network, name, otdr):
        self.network = network
        self.name = name
        self.otdr = otdr

    def configure(self, setup):
        """Every shot has the settings of `SHOT`."""

    def acquire(self):
        self.network.require_alive(self.otdr)
        socket = self.network.world.fibers[self.name]
        socket.world.port = socket.port
        sor = encode_sor(socket.world.shoot(OTDR, **SHOT))
        return Acquisition(parse_sor(sor), sor)


class SimulatedNetwork:
    """A network file's virtual light, and a monitor that keeps its state in `folder`.

    `scenarios` gives amplifiers, by name, a design that the monitor is not told of.

    Attributes
    ----------
    dead : the names of the instruments that do not answer.
    features : by amplifier, the readings that it reports; by default all 34.
    serials : by amplifier, what it calls itself.
    messages : what the monitor has said to its user.
    """

    def __init__(self, network, folder, scenarios=None):
        self.network = network
        self.folder = folder
        self.world = world_of(network, 1.0, scenarios)
        self.clock = SimulatedClock()
        self.dead = set()
        self.features = {}
        self.serials = {}
        self.messages = []
        self.monitor = None
        self.restart()

    def restart(self):
        """Start a new monitor. The old one gets no chance to save anything."""
        self.close()
        self.monitor = None
        gc.collect()  # a real restart frees the old one's memory too
        state = State(self.folder)
        webhook = Webhook(None, state, self.messages.append)
        board = Board(state, webhook, self.clock.now_s, self.messages.append)
        plan = NetworkPlanner(self.network, self.folder / "traces").plan()
        readers = {table.name: self._reader(table.name) for table in plan.amplifiers}
        fibers = {table.name: SimulatedFiber(self, table.name, table.instruments[0]) for table in plan.fibers}
        self.monitor = assemble(plan, Sources(readers, fibers), board, self.clock, has_threads=False)

    def close(self):
        if self.monitor is not None:
            self.monitor.board.state.close()

    def require_alive(self, instrument):
        if instrument in self.dead:
            raise InstrumentDownError(instrument, LinkError("no reply"))

    def _reader(self, name):
        world = self.world.amplifiers[name]

        def read():
            self.require_alive(name)
            features = self.features.get(name, FEATURE_NAMES)
            values = dict(zip(features, world.readings(features), strict=True))
            alarms = frozenset(alarm for alarm, flag in MODULE_FLAGS.items() if world.flag(flag))
            return Reading(values, alarms, None, self.serials.get(name, ""))

        return read

    def inject(self, name, fault=None, severity_db=None, **keys):
        self.world.inject(Injection(role=name, fault=fault, severity_db=severity_db, **keys))

    def accept(self, name):
        """Leave a request as `--accept` does, from outside the monitor."""
        with State(self.folder) as state:
            state.put_acceptance(name)
            state.save()

    def announcements(self, duration_s):
        """Run the monitor for so long on the simulated clock, and yield what it announces."""
        self.clock.end_s += duration_s
        try:
            yield from self.monitor.run()
        except TimeIsUpError:
            self.clock.time_s = self.clock.end_s
            self.clock.on_time(self.clock.end_s)
