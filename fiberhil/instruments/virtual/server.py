"""Serve virtual instruments on their wires, with a control port through which faults are injected."""

import json
import os
import socket
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

from fiberhil.core.checks import one_of
from fiberhil.core.errors import FiberhilError, InputError
from fiberhil.core.source import import_all
from fiberhil.formats.toml import read_config
from fiberhil.instruments.bench import Bench, Instrument
from fiberhil.instruments.drivers import driver_class
from fiberhil.instruments.drivers.base import NAMED
from fiberhil.instruments.virtual.device import DEVICES, Device
from fiberhil.instruments.virtual.injection import MAX_REQUEST_BYTES, Injection
from fiberhil.instruments.virtual.keysight import Keysight816x
from fiberhil.instruments.virtual.netconf import NetconfDevice
from fiberhil.instruments.virtual.network import NetworkWorld
from fiberhil.instruments.virtual.ssh import SshWire
from fiberhil.instruments.virtual.wire import Listener, Wire
from fiberhil.instruments.virtual.world import World
from fiberhil.simulator.edfa.scenario import AmplifierScenario
from fiberhil.simulator.otdr import LinkScenario

# What the default switch's ports lead to: the default link, first healthy and then with each of these faults.
_DEFAULT_FAULTS = ("normal", "bend", "dirty-connector", "cut")


def _imitation(driver: str) -> type[Device]:
    """Return the virtual instrument for a driver.

    A user's driver meets the instrument of the driver that it subclasses, or else the usual one of its role.
    """
    import_all("fiberhil.instruments.virtual")
    driver_kind = driver_class(driver)
    imitated = {kind: name for name, kind in NAMED.items() if name in DEVICES}
    for ancestor in driver_kind.__mro__:
        if ancestor in imitated:
            return DEVICES[imitated[ancestor]]
    usual_driver = Bench.read().instruments[driver_kind.role].driver
    return DEVICES[usual_driver]


class VirtualInstruments(ABC):
    """Instruments that are served until this is closed.

    Attributes
    ----------
    wires : by role on a bench, and by name in a network.
    keys : for each of those, what a file needs beside the address: a module's slot, or a host key.
    control_port : the loopback port that takes injections.
    """

    def __init__(self, pty: bool, seed: int, ports: Mapping[str, int] | None) -> None:
        if pty and not hasattr(os, "openpty"):
            raise InputError("this system has no pseudo-terminals; serve on TCP")
        self._pty = pty
        self._seed = seed
        self._ports = ports or {}
        self._control: Listener | None = None
        self.wires: dict[str, Wire] = {}
        self.keys: dict[str, dict[str, Any]] = {}
        self.control_port = 0

    @contextmanager
    def _starting(self) -> Iterator[None]:
        """The block opens the wires. The control port opens after it, and a failure closes them all."""
        try:
            yield
            self._control = Listener(self._obey)
        except OSError as error:
            self.close()
            raise FiberhilError(f"cannot serve the virtual bench: {error.strerror}") from None
        self.control_port = self._control.port

    def _open_wire(self, name: str, device: Device, instrument: Instrument) -> None:
        port = self._ports.get(name, 0)
        if isinstance(device, NetconfDevice):
            device.keys = instrument.model_dump(exclude_none=True)
            wire = SshWire(device, port, self._seed)
            self.keys[name] = {"host_key": wire.host_key}
            self.wires[name] = wire
        else:
            self.wires[name] = Wire(device, self._pty, port, self._seed)

    def _fit_module(self, name: str, role: str, instrument: Instrument) -> None:
        """Put a module of a mainframe into the slot that its table asks for."""
        mainframe = self.wires[name].device
        if not isinstance(mainframe, Keysight816x):
            return
        if instrument.slot is not None:
            mainframe.slots = {**mainframe.slots, role: instrument.slot}
        self.keys[name] = {"slot": mainframe.slots[role]}
        if role == "power_meter":
            mainframe.lit_channel = min(instrument.channel or 1, len(mainframe.sensors))

    @property
    def addresses(self) -> dict[str, str]:
        return {name: wire.address for name, wire in self.wires.items()}

    @abstractmethod
    def inject(self, **keys: Any) -> None:
        """Make something go wrong. The keywords are the fields of `Injection`."""

    def _obey(self, client: socket.socket) -> None:
        with client.makefile("rb") as stream:
            try:
                self.inject(**json.loads(stream.readline(MAX_REQUEST_BYTES)))
                reply = {}
            except (ValueError, TypeError) as error:
                reply = {"error": str(error)}
        client.sendall(json.dumps(reply).encode() + b"\n")

    def close(self) -> None:
        for wire in self.wires.values():
            wire.close()
        if self._control:
            self._control.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class VirtualBench(VirtualInstruments):
    """Serves the instruments of a bench file, which all share one `world`.

    Parameters
    ----------
    bench : Bench
    speed : float
        How many times faster than real time its clock runs.
    ports : dict, optional
        TCP ports by role. The others are chosen freely.
    """

    def __init__(self, bench: Bench, speed: float = 1.0, ports: Mapping[str, int] | None = None) -> None:
        super().__init__(bench.virtual.pty, bench.virtual.seed, ports)
        self.world = _world_of(bench, speed)
        if bench.otdr:
            self.world.links[0].shoot()  # compile now, not while a client waits
        kinds = {role: _imitation(instrument.driver) for role, instrument in bench.instruments.items()}
        with self._starting():
            for role, instrument in bench.instruments.items():
                # The modules of a mainframe share its one connector.
                shared = [wire for wire in self.wires.values() if type(wire.device) is kinds[role]]
                if shared:
                    self.wires[role] = shared[0]
                else:
                    self._open_wire(role, kinds[role](self.world), instrument)
                self._fit_module(role, role, instrument)

    def inject(self, **keys: Any) -> None:
        asked = Injection(**keys)
        world = self.world
        with world.lock:
            if asked.fault:
                place = {"position_m": asked.position_m, "branch": asked.branch}
                world.degrade(asked.fault, asked.severity_db, asked.port, **place)
            if asked.temperature_c is not None:
                world.case_c = asked.temperature_c
            if asked.dark_channels is not None:
                world.shares = world.amplifier.channels.shares(asked.dark_channels)
            if asked.analyzer_at:
                world.analyzer_at = asked.analyzer_at
            if asked.link:
                role = one_of("role", asked.role or "edfa", self.wires)
                self.wires[role].faults.append(asked.link_fault())


def _world_of(bench: Bench, speed: float) -> World:
    setup = bench.virtual
    scenario = AmplifierScenario()
    if setup.amplifier:
        scenario = read_config(setup.amplifier, AmplifierScenario)
    links = [read_config(path, LinkScenario) for path in setup.links]
    if not links:
        for fiber_seed, kind in enumerate(_DEFAULT_FAULTS):
            links.append(LinkScenario().updated(fiber_seed=fiber_seed, fault=[{"kind": kind}]))
    world = World(scenario, links, setup.seed, speed)
    world.channel_width_ghz = setup.channel_width_ghz
    return world


class VirtualNetwork(VirtualInstruments):
    """Serves the instruments of a network on loopback TCP.

    Parameters
    ----------
    world : NetworkWorld
    instruments : dict of Instrument
        By the names that they have in `world`.
    ports : dict, optional
        TCP ports by name. The others are chosen freely.
    """

    def __init__(
        self,
        world: NetworkWorld,
        instruments: Mapping[str, Instrument],
        ports: Mapping[str, int] | None = None,
    ) -> None:
        super().__init__(False, world.seed, ports)
        self.world = world
        if world.fibers:
            LinkScenario().shoot()  # compile now, not while a client waits
        kinds = {driver: _imitation(driver) for driver in {table.driver for table in instruments.values()}}
        with self._starting():
            for name, instrument in instruments.items():
                self._open_wire(name, kinds[instrument.driver](world.instruments[name]), instrument)
                self._fit_module(name, "switch", instrument)

    def inject(self, **keys: Any) -> None:
        asked = Injection(**keys)
        with self.world.lock:
            self.world.inject(asked)
            if asked.link:
                name = one_of("instrument", asked.role or "", self.wires)
                self.wires[name].faults.append(asked.link_fault())
