"""The network file: the amplifiers, lines and fibers to watch, and the instruments that they are read through."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from fiberhil.core.checks import fold, one_of
from fiberhil.core.config import Config, FilePath, FormatVersion, Seed, at_most, within
from fiberhil.core.errors import InputError, about
from fiberhil.core.text import plain
from fiberhil.diagnosis.amplifiers.limits import AmplifierLimits
from fiberhil.diagnosis.limits import Limits
from fiberhil.formats.toml import read_config, read_toml
from fiberhil.instruments.bench import (
    REPLAY,
    VIRTUAL,
    AmplifierInstrument,
    Bench,
    FileOrExample,
    Instrument,
    Port,
    check_instrument,
)
from fiberhil.instruments.drivers.connection import line_name

MAX_INTERVAL_S = 86_400
DEFAULT_INTERVAL_S = 10.0
DEFAULT_AVERAGING_S = 10
_MAX_NAME_LENGTH = 80
_MAX_AMPLIFIERS = 1000  # each has a thread and an open connection
_MAX_FIBERS = 2000
_MAX_OTDRS = 200
_MAX_LINE_LENGTH = 50
_KEYS_OF_A_NETWORK = ("amplifier", "line", "fiber")


def _checked_name(name: str) -> str:
    name = name.strip()
    if not fold(name) or len(name) > _MAX_NAME_LENGTH or plain(name) != name:
        raise InputError(
            f"a name is one line of 1 to {_MAX_NAME_LENGTH} characters, with a letter or a digit"
        )
    return name


def _number_as_text(name: Any) -> Any:
    """Fibers are often known by their numbers."""
    return str(name) if type(name) is int else name


def _limits_from_file(given: Any) -> Any:
    """Limits are a table, or the name of a limits file."""
    if isinstance(given, str):
        return read_config(_LimitsFile(limits=Path(given)).limits, Limits)
    return given


def _of_an_amplifier(limits: Limits) -> Limits:
    """A limits file may hold more than an amplifier uses. But limits of which none applies are a mistake."""
    keys = limits.model_fields_set - {"format_version"}
    if keys and "amplifier" not in keys:
        raise InputError(
            f"{min(keys)} has no effect on an amplifier; its limits are in the table amplifier, "
            "as in limits = { amplifier = { span_change_db = 1.0 } }"
        )
    return limits


def _of_a_fiber(limits: Limits) -> Limits:
    if limits.model_fields_set - {"format_version"} == {"amplifier"}:
        raise InputError(
            "the table amplifier has no effect on a fiber, which uses change_db and expected_length_m"
        )
    return limits


class _LimitsFile(Config):
    limits: FilePath


Name = Annotated[str, BeforeValidator(_number_as_text), AfterValidator(_checked_name)]
Interval = Annotated[float, within(0, MAX_INTERVAL_S)]
GivenLimits = Annotated[Limits, BeforeValidator(_limits_from_file)]
LimitsOfAnAmplifier = Annotated[GivenLimits, AfterValidator(_of_an_amplifier)]
LimitsOfAFiber = Annotated[GivenLimits, AfterValidator(_of_a_fiber)]


class Named(Config):
    name: Name


class Amplifier(AmplifierInstrument, Named):
    """An `[[amplifier]]`. Besides these keys, it takes those of a bench file's `[edfa]`."""

    interval_s: Interval | None = None
    reference: FilePath | None = None
    scenario: FileOrExample | None = None
    limits: LimitsOfAnAmplifier | None = None


class Line(Named):
    """A `[[line]]`: amplifiers in the light's order, and settings for those that give none of their own."""

    amplifiers: Annotated[tuple[Name, ...], Field(min_length=2), at_most(_MAX_LINE_LENGTH)]
    interval_s: Interval | None = None
    limits: LimitsOfAnAmplifier | None = None


class Otdr(Instrument, Named):
    """An `[[otdr]]`."""


class Plugged(Named):
    """Something that is plugged into an OTDR, or into a port of a switch."""

    otdr: Name | None = None
    switch: Name | None = None
    port: Port | None = None

    @model_validator(mode="after")
    def _is_plugged_in_once(self) -> Self:
        is_on_an_otdr = self.otdr is not None and self.switch is None and self.port is None
        is_on_a_switch = self.otdr is None and self.switch is not None and self.port is not None
        if not (is_on_an_otdr or is_on_a_switch):
            raise InputError(f"say where {self.name} is plugged in: give either otdr, or switch and port")
        return self


class Switch(Instrument, Plugged):
    """A `[[switch]]`."""


class Fiber(Plugged):
    """A `[[fiber]]`. `feeds` names the amplifier of a line whose span it is."""

    feeds: Name | None = None
    interval_s: Interval | None = None
    reference: FilePath | None = None
    scenario: FileOrExample | None = None
    limits: LimitsOfAFiber | None = None
    wavelength_nm: Annotated[int, within(800, 1700)] | None = None
    pulse_width_ns: Annotated[int, within(1, 50_000)] | None = None
    range_km: Annotated[float, within(0.1, 500)] | None = None
    averaging_s: Annotated[int, within(1, 9999)] = DEFAULT_AVERAGING_S


class VirtualSetup(Config):
    """How a virtual network runs. It has no effect on hardware."""

    speed: Annotated[float, within(1, 1e6)] | None = None
    seed: Seed = 0
    control_port: Annotated[int, within(1, 65535)] | None = None


class Hop(NamedTuple):
    """One switch on the way from an OTDR to a fiber, and the port that it must select."""

    switch: str
    port: int


class Route(NamedTuple):
    """The way to a fiber or a switch. `hops` start at the OTDR."""

    otdr: str
    hops: tuple[Hop, ...]

    @property
    def last_hop(self) -> Hop:
        """The socket at its end. An OTDR's own connector counts as its port 1."""
        return self.hops[-1] if self.hops else Hop(self.otdr, 1)


class Wired(NamedTuple):
    """An instrument with its role on a bench."""

    role: str
    instrument: Instrument

    @property
    def is_virtual(self) -> bool:
        return self.instrument.address.lower() == VIRTUAL


class Network(Config):
    """A network file. docs/reference/network-file.md explains each key."""

    format_version: FormatVersion = 1
    backend: str = "@py"
    interval_s: Interval = DEFAULT_INTERVAL_S
    limits: GivenLimits | None = None
    amplifier: Annotated[tuple[Amplifier, ...], at_most(_MAX_AMPLIFIERS)] = ()
    line: Annotated[tuple[Line, ...], at_most(_MAX_AMPLIFIERS)] = ()
    otdr: Annotated[tuple[Otdr, ...], at_most(_MAX_OTDRS)] = ()
    switch: Annotated[tuple[Switch, ...], at_most(_MAX_OTDRS)] = ()
    fiber: Annotated[tuple[Fiber, ...], at_most(_MAX_FIBERS)] = ()
    virtual: VirtualSetup = VirtualSetup()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not (self.amplifier or self.fiber):
            raise InputError("a network needs at least one [[amplifier]] or [[fiber]]")
        self._check_names()
        self._check_instruments()
        self._check_addresses()
        self._check_lines()
        self._check_sockets()
        self._check_feeds()
        return self

    def _check_names(self) -> None:
        seen = set()
        for name in [*self.watched_names, *self.instrument_names]:
            if fold(name) in seen:
                raise InputError(f"the name {name} is given twice; letter case and punctuation do not count")
            seen.add(fold(name))

    def _check_instruments(self) -> None:
        for name, (role, instrument) in self.instruments.items():
            with about(name):
                check_instrument(role, instrument)
                if instrument.address.startswith(REPLAY):
                    raise InputError("only a bench file can replay a log")

    def _check_addresses(self) -> None:
        virtual = [name for name, wired in self.instruments.items() if wired.is_virtual]
        if len(virtual) == len(self.instruments):
            return
        if virtual:
            raise InputError(
                f'the address of {virtual[0]} is still "{VIRTUAL}"; give one, or remove the table'
            )
        # Only the amplifiers of one module share an address. A key then says which of them each is.
        first_names: dict[tuple[object, ...], str] = {}
        for name, wired in self.instruments.items():
            table = wired.instrument
            with about(name):
                key: tuple[object, ...] = (line_name(table.address),)
            if isinstance(table, AmplifierInstrument):
                key += (table.prefix, table.amplifier, table.description)
            if key in first_names:
                raise InputError(f"{first_names[key]} and {name} have the same address")
            first_names[key] = name

    def _check_lines(self) -> None:
        counts = Counter(name for members in self.members.values() for name in members)
        for name, count in counts.items():
            if count > 1:
                raise InputError(
                    f"the lines name {name} {count} times; an amplifier has one place in one line"
                )

    def _check_sockets(self) -> None:
        plugged_in: dict[Hop, str] = {}
        for plugged in (*self.switch, *self.fiber):
            route = self.route(plugged)
            if route.last_hop in plugged_in:
                both = f"{plugged_in[route.last_hop]} and {plugged.name} are both plugged into"
                if route.hops:
                    raise InputError(f"{both} port {route.last_hop.port} of {route.last_hop.switch}")
                raise InputError(f"{both} {route.otdr}; put them on the ports of one switch")
            plugged_in[route.last_hop] = plugged.name

    def _check_feeds(self) -> None:
        for amplifier, count in Counter(self.fed_amplifiers.values()).items():
            if count > 1:
                raise InputError(f"{count} fibers feed {amplifier}; only one can be its span")

    @property
    def watched_names(self) -> list[str]:
        """The names of the amplifiers, lines and fibers."""
        tables: list[Named] = [*self.amplifier, *self.line, *self.fiber]
        return [table.name for table in tables]

    @property
    def instrument_names(self) -> list[str]:
        """The names of the OTDRs and switches."""
        tables: list[Named] = [*self.otdr, *self.switch]
        return [table.name for table in tables]

    @cached_property
    def instruments(self) -> dict[str, Wired]:
        """Each amplifier, OTDR and switch by its name, as a bench file would have it."""
        instruments = {}
        by_role: dict[str, Sequence[Named]] = {
            "edfa": self.amplifier,
            "otdr": self.otdr,
            "switch": self.switch,
        }
        for role, tables in by_role.items():
            kind = AmplifierInstrument if role == "edfa" else Instrument
            for table in tables:
                keys = table.model_dump(include=set(kind.model_fields), exclude_none=True)
                instruments[table.name] = Wired(role, kind(**keys))
        return instruments

    @cached_property
    def members(self) -> dict[str, list[str]]:
        """By line, its amplifiers' names as their own tables spell them."""
        known = [amplifier.name for amplifier in self.amplifier]
        members = {}
        for line in self.line:
            with about(f"the line {line.name}"):
                members[line.name] = [_known("amplifier", name, known) for name in line.amplifiers]
        return members

    @cached_property
    def fed_amplifiers(self) -> dict[str, str]:
        """By fiber, the amplifier that it feeds, for those that feed one."""
        known = [amplifier.name for amplifier in self.amplifier]
        fed = {}
        for fiber in self.fiber:
            if fiber.feeds is not None:
                with about(fiber.name):
                    fed[fiber.name] = _known("amplifier", fiber.feeds, known)
        return fed

    def route(self, plugged: Plugged) -> Route:
        """Return the way from an OTDR to a fiber or a switch."""
        switches = {switch.name: switch for switch in self.switch}
        hops: list[Hop] = []
        while plugged.switch is not None:
            assert plugged.port is not None
            with about(plugged.name):
                name = _known("switch", plugged.switch, list(switches))
            if name in (hop.switch for hop in hops):
                raise InputError(f"the switch {name} leads back to itself, and never to an OTDR")
            hops.insert(0, Hop(name, plugged.port))
            plugged = switches[name]
        assert plugged.otdr is not None
        with about(plugged.name):
            otdr = _known("otdr", plugged.otdr, [table.name for table in self.otdr])
        return Route(otdr, tuple(hops))

    def line_of(self, amplifier: Amplifier) -> Line | None:
        for line in self.line:
            if amplifier.name in self.members[line.name]:
                return line
        return None

    @property
    def starts_itself(self) -> bool:
        """Whether its instruments are virtual ones that start and end with the command."""
        return any(wired.is_virtual for wired in self.instruments.values())

    @property
    def is_virtual(self) -> bool:
        """Whether its instruments are virtual, be they started by the monitor or by `bench serve`."""
        return self.starts_itself or self.virtual.control_port is not None

    def bench_of(self, name: str) -> Bench:
        """Return a bench that has this one instrument."""
        role, instrument = self.instruments[name]
        tables: dict[str, Any] = {role: instrument, "virtual": {"speed": self.virtual.speed or 1}}
        return Bench(backend=self.backend, **tables)

    def at(
        self, addresses: Mapping[str, str], keys: Mapping[str, Mapping[str, object]], **virtual: object
    ) -> Self:
        """Return the network with other addresses and further keys by name, and with other keys of `[virtual]`."""
        moved = {}
        for kind in ("amplifier", "otdr", "switch"):
            tables = getattr(self, kind)
            if tables:
                moved[kind] = [
                    table.updated(address=addresses[table.name], **keys.get(table.name, {}))
                    for table in tables
                ]
        return self.updated(**moved, backend="@py", virtual=self.virtual.updated(**virtual))


def _known(kind: str, name: str, known: Sequence[str]) -> str:
    if not known:
        raise InputError(f"{name} is not known, since the file has no [[{kind}]]")
    return one_of(kind, name, known)


def read_bench_or_network(path: Path) -> Bench | Network:
    """Read a file of either kind. A network file lists amplifiers, lines or fibers, or several OTDRs or switches."""
    data = read_toml(path)
    for key, value in data.items():
        if fold(key).removesuffix("s") in _KEYS_OF_A_NETWORK or isinstance(value, list):
            return Network.from_file_data(data, path)
    return Bench.from_file_data(data, path)


def layered(*layers: Limits | None) -> Limits:
    """Return the limits with each key from the last layer that gives it."""
    keys: dict[str, Any] = {}
    amplifier_keys: dict[str, Any] = {}
    for layer in layers:
        if layer is not None:
            given = layer.model_dump(exclude_unset=True)
            amplifier_keys |= given.pop("amplifier", {})
            keys |= given
    return Limits(**keys, amplifier=AmplifierLimits(**amplifier_keys))
