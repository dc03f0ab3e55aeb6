"""A rig: a bench whose instruments are connected and locked."""

import math
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from fiberhil.core import user_code
from fiberhil.core.checks import one_of
from fiberhil.core.errors import FiberhilError, InputError, InstrumentError
from fiberhil.core.files import require_file
from fiberhil.core.protection import protecting_inputs, refuse_an_input
from fiberhil.core.telemetry import FEATURE_NAMES
from fiberhil.formats.toml import read_toml
from fiberhil.instruments import locks
from fiberhil.instruments.bench import DEFAULT_BENCH, Bench
from fiberhil.instruments.clock import Clock
from fiberhil.instruments.drivers import driver_class, is_built_in
from fiberhil.instruments.drivers.base import Driver
from fiberhil.instruments.drivers.connection import Connection, Value, line_name
from fiberhil.instruments.drivers.roles import Edfa
from fiberhil.instruments.exchange_log import Log, exchange_log, note
from fiberhil.instruments.records import unit_name
from fiberhil.instruments.register_map import VIRTUAL_MAP, Reading, RegisterMap
from fiberhil.instruments.replay import BENCH, Replay
from fiberhil.instruments.replayed_connection import replayed

Role = TypeVar("Role", bound=Driver)
SELF_STARTED_SPEED = 1000.0  # of the clock of a virtual bench that a command starts for itself


class Blueprint(NamedTuple):
    """What it takes to make an instrument's driver, in this process or in the watchdog's."""

    kind: type[Driver]
    options: dict[str, Any]


def blamed_on_driver(error: Exception, kind: type[Driver]) -> InstrumentError:
    """Turn a bug in a user's driver into a one-line error. An error from anywhere else is raised again."""
    if is_built_in(kind) or isinstance(error, FiberhilError):
        raise error
    file = getattr(sys.modules.get(kind.__module__), "__file__", None)
    path = Path(file) if file else None
    return InstrumentError(f"the driver {kind.__name__} failed: {user_code.one_line(error, path)}")


@dataclass
class Rig:
    """The connected instruments. `drivers` holds those that answered, by role, and `failures` says why others did not."""

    bench: Bench
    temporary: bool  # its instruments end with this process, so they need no locks, records or watchdog
    clock: Clock
    stack: ExitStack  # which closes the instruments, and releases their locks
    log: Log | None = None
    replay: Replay | None = None
    locking: bool = True
    drivers: dict[str, Driver] = field(default_factory=dict)
    failures: dict[str, InstrumentError] = field(default_factory=dict)
    lock_names: dict[str, list[str]] = field(default_factory=dict)  # by role
    blueprints: dict[str, Blueprint] = field(default_factory=dict)  # by role
    connections: dict[str, Connection] = field(default_factory=dict)  # by role, of those that failed too
    shared_lines: dict[str, Connection] = field(default_factory=dict)  # of mainframes, by `line_name`

    @property
    def virtual(self) -> bool:
        """Whether every connected instrument is virtual."""
        return all(driver.identity.virtual for driver in self.drivers.values())

    def blueprint(self, role: str) -> Blueprint:
        """Return a role's driver class and options. Any file that they name is read only once."""
        if role not in self.blueprints:
            instrument = self.bench.instruments[role]
            kind = driver_class(instrument.driver)
            options = instrument.model_dump(include=set(kind.options), exclude_none=True)
            self.blueprints[role] = Blueprint(kind, kind.read_options(options))
        return self.blueprints[role]

    def only_reads_amplifier(self) -> bool:
        """Return whether the amplifier's driver can only read. This does not connect to it."""
        blueprint = self.blueprint("edfa")
        return issubclass(blueprint.kind, Edfa) and bool(blueprint.kind.why_read_only(blueprint.options))

    def connect(self, role: str) -> None:
        """Lock an instrument and connect to it. The result goes into `drivers` or `failures`."""
        kind, options = self.blueprint(role)
        try:
            connection = self._connection(role, kind)
            driver = self.stack.enter_context(kind(connection, self.clock, **options))
            # The unit is locked by its identity too, since it may be reachable at a second address.
            self._claim(role, unit_name(driver), str(driver.identity))
            self.drivers[role] = driver
        except InstrumentError as error:
            self.failures[role] = error
        except Exception as error:
            self.failures[role] = blamed_on_driver(error, kind)

    def _connection(self, role: str, kind: type[Driver]) -> Connection:
        """Lock an instrument's line, and return a connection that is not yet open."""
        instrument = self.bench.instruments[role]
        address = self.replay.address(role) if self.replay else instrument.address
        line = line_name(address)
        keys = instrument.model_dump(include={"timeout_s", "baud_rate", "prefix"}, exclude_none=True)
        keys |= {"backend": self.bench.backend, "log": self.log, "name": role}
        # The lock precedes the first byte, since on a serial line even a greeting would steal another's replies.
        # NETCONF sessions do not disturb each other.
        if kind.connection_class is Connection:
            self._claim(role, line, f"the {role} at {address}")
        if self.replay:
            connection = replayed(kind.connection_class, self.replay, address, **keys)
        else:
            connection = kind.connection_class(address, **keys)
        if kind.shares_its_line:
            connection = self.shared_lines.setdefault(line, connection)
        self.connections[role] = connection
        note(self.log, instrument=role, address=address, driver=Path(instrument.driver).name)
        return connection

    def begin_step(self, name: str, **facts: object) -> None:
        """Mark in the log that a step begins, such as a check or a run. A replay goes to that step of its log."""
        if self.replay:
            step = self.replay.find(name, facts)
            if not self.replay.is_ahead(step):
                self.replay.begin(step.session)
                self._connect_again()
            if failure := self.replay.failure:
                raise failure
            self.replay.enter(step)
        note(self.log, step=name, **facts)

    def _connect_again(self) -> None:
        """Repeat the connecting, as another session of a replayed log did it."""
        roles = [role for role in self.bench.instruments if role in self.drivers or role in self.failures]
        for table in (self.drivers, self.failures, self.connections, self.shared_lines):
            table.clear()
        for role in roles:
            self.connect(role)

    def noted(self, name: str, value: Value) -> Value:
        """Log and return a value that comes from the computer's clock. A replay returns the logged one."""
        if self.replay:
            value = self.replay.noted(BENCH, name)
        note(self.log, instrument=BENCH, noted=name, value=value)
        return value

    def _claim(self, role: str, name: str, what: str) -> None:
        if self.temporary or not self.locking:
            return
        is_held = any(name in names for names in self.lock_names.values())  # two roles may share a line
        if not is_held:
            self.stack.enter_context(locks.claim(name, what))
        self.lock_names.setdefault(role, []).append(name)

    def raise_any_failure(self) -> None:
        """Raise the error of the first instrument that could not be connected, if there is one."""
        for error in self.failures.values():
            raise error

    def get(self, role: type[Role]) -> Role | None:
        """Return the instrument of a role, such as `Edfa`, if the bench has one that answers."""
        driver = self.drivers.get(role.role)
        return driver if isinstance(driver, role) else None

    def need(self, role: type[Role], purpose: str) -> Role:
        """Return the instrument of a role, or raise. `purpose` tells the user what needs it, such as "a campaign"."""
        if role.role in self.failures:
            raise self.failures[role.role]
        driver = self.get(role)
        if driver is None:
            raise InputError(f"the bench has no [{role.role}] table, which {purpose} needs")
        return driver

    def only(self, roles: Collection[str]) -> "Rig":
        """Return the part of the bench that a campaign uses, so that it neither waits for nor restores the rest."""
        return replace(
            self,
            drivers={role: driver for role, driver in self.drivers.items() if role in roles},
            failures={role: error for role, error in self.failures.items() if role in roles},
            lock_names={role: names for role, names in self.lock_names.items() if role in roles},
        )

    def register_map(self) -> RegisterMap | None:
        """Return the amplifier's register map, if it has one, having checked that it is for this unit."""
        edfa = self.need(Edfa, "a register map")
        assert self.bench.edfa
        path = self.bench.edfa.register_map
        if "registers" not in edfa.abilities:
            if path:
                raise InputError(f"{edfa.identity} has no registers, so it takes no register_map")
            return None
        if not (path or edfa.identity.virtual):
            return None
        register_map = RegisterMap.read(path or VIRTUAL_MAP)
        register_map.check_identity(edfa.identity)
        return register_map


def register_values(edfa: Edfa, register_map: RegisterMap) -> dict[str, float]:
    """Read each writable register of a map, by name and in its unit."""
    return {
        name: word.decode(edfa.read_register(word.address)) for name, word in register_map.registers.items()
    }


class TelemetryReader:
    """Reads every feature that an amplifier reports: from its registers where the map has it, or else by command.

    Parameters
    ----------
    edfa : Edfa
    register_map : RegisterMap or None

    Attributes
    ----------
    features : tuple of str
        The names of what `read` returns, in the order of `FEATURE_NAMES`.
    """

    def __init__(self, edfa: Edfa, register_map: RegisterMap | None) -> None:
        _check_feature_names(edfa)
        self.edfa = edfa
        self._words: dict[str, Reading] = {}
        self._blocks: list[range] = []
        if register_map:
            self._words = register_map.telemetry
            self._blocks = register_map.read_blocks(word.address for word in self._words.values())
        self._by_command = [name for name in edfa.features if name not in self._words]
        self.features = tuple(name for name in FEATURE_NAMES if name in self._words or name in edfa.features)

    def read(self) -> dict[str, float]:
        """Poll the amplifier once. Each value is finite, and in the unit that its name ends in."""
        values = self._read_registers() | self.edfa.read(self._by_command)
        for name in self.features:
            if not math.isfinite(values.get(name, math.nan)):  # NaN would pass every limit
                raise InstrumentError(f"the driver of {self.edfa.identity} gives no number for {name}")
        return {name: float(values[name]) for name in self.features}

    def _read_registers(self) -> dict[str, float]:
        raw_words: dict[int, int] = {}  # by address
        for block in self._blocks:
            block_words = self.edfa.read_registers(block.start, len(block))
            raw_words.update(zip(block, block_words, strict=True))
        return {name: word.decode(raw_words[word.address]) for name, word in self._words.items()}


def _check_feature_names(edfa: Edfa) -> None:
    """A feature that a user's driver has misspelt would escape its limit."""
    for name in edfa.features:
        if name not in FEATURE_NAMES:
            spelling = one_of("feature", name, FEATURE_NAMES)  # this raises if none is spelt alike
            raise InputError(f"{edfa.identity}: spell the feature {name!r} as {spelling!r}")


@contextmanager
def connected(bench: Bench, roles: Iterable[str] | None = None, log: Log | None = None) -> Iterator[Rig]:
    """Lock a bench's instruments and connect to them, changing nothing. One that fails goes into `rig.failures`.

    Parameters
    ----------
    bench : Bench
        If its addresses are "virtual", a virtual bench is started, and ends with the block.
    roles : list of str, optional
        Connect only to these. By default, to all.
    log : Log, optional
        It gets a JSON line for every exchange.
    """
    user_code.refuse_while_loading("opens a bench")
    with ExitStack() as stack:
        wanted_roles = [role for role in bench.instruments if roles is None or role in roles]
        rig = _unconnected_rig(bench, wanted_roles, stack, log)
        for role in wanted_roles:
            rig.connect(role)
        if not rig.virtual and not rig.replay:  # with any hardware on the bench, time is real for all
            rig.clock = Clock()
            for driver in rig.drivers.values():
                driver.clock = rig.clock
        yield rig


def _unconnected_rig(bench: Bench, roles: list[str], stack: ExitStack, log: Log | None) -> Rig:
    if replay_file := bench.replay_file:
        require_file(replay_file)
        replay = Replay(replay_file, stack.enter_context(replay_file.open("rb")), roles)
        return Rig(bench, temporary=True, clock=Clock(waits=False), stack=stack, log=log, replay=replay)
    is_temporary = bench.starts_itself
    if is_temporary:
        bench = _start_virtual_bench(bench, stack)
    return Rig(bench, temporary=is_temporary, clock=Clock(bench.virtual.speed or 1.0), stack=stack, log=log)


def _start_virtual_bench(bench: Bench, stack: ExitStack) -> Bench:
    """Serve the bench's instruments until `stack` closes, and return the bench with their addresses."""
    from fiberhil.instruments.virtual.server import VirtualBench  # this loads the simulator

    speed = bench.virtual.speed or SELF_STARTED_SPEED
    served = stack.enter_context(VirtualBench(bench, speed))
    return bench.at(served.addresses, served.keys, speed=speed).updated(backend="@py")


def _read_bench(path: Path) -> Bench:
    """Read a bench file. Other files that are used beside one are easily given in its place."""
    tables = read_toml(path)
    if "campaign" in tables:
        raise InputError(f"{path} is a campaign, not a bench file; `fiberhil example bench` prints one")
    if "amplifier" in tables or "fiber" in tables:
        raise InputError(f"{path} is a network file, not a bench file; `fiberhil monitor` takes it")
    return Bench.from_file_data(tables, path)


@contextmanager
def opened(
    bench_file: Path | None,
    log: Path | None,
    roles: Iterable[str] | None = None,
    notify: Callable[[str], object] = lambda warning: None,
) -> Iterator[Rig]:
    """Read a bench file, and connect to its instruments as `connected` does.

    Parameters
    ----------
    bench_file : Path or None
        With None, a virtual bench is started.
    log : Path or None
        The file to which every exchange is appended.
    roles : list of str, optional
        Connect only to these. By default, to all.
    notify : callable
        It gets a warning if the log cannot be written.
    """
    with protecting_inputs():
        bench = _read_bench(bench_file or DEFAULT_BENCH)
        if log:
            refuse_an_input(log)
    if log and bench.replay_file and log.resolve() == bench.replay_file.resolve():
        raise InputError(f"{log} is the log that is being replayed; give another file to write")
    with exchange_log(log, notify) as stream, connected(bench, roles, stream) as rig:
        yield rig
