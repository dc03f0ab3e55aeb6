"""The light in a virtual network: lines of amplifiers, and fibers behind the switches of OTDRs."""

import itertools
import math
import threading
from collections.abc import Sequence
from typing import NamedTuple

from fiberhil.core.checks import one_of
from fiberhil.core.errors import InputError
from fiberhil.core.faults import FIBER_CLASSES
from fiberhil.core.units import Array, from_db
from fiberhil.instruments.virtual.injection import Injection
from fiberhil.instruments.virtual.world import FAULTS, OPEN_PORT, World
from fiberhil.simulator.edfa.scenario import AmplifierScenario
from fiberhil.simulator.otdr import LinkScenario
from fiberhil.simulator.otdr.network import LOSS_DB

_SEEDS_A_NETWORK = 1_000_000  # so that networks with different seeds share no unit and no fiber


class Socket(NamedTuple):
    """Where a fiber is plugged in: a port of a world's switch. An OTDR with no switch has only port 1."""

    world: World
    port: int

    @property
    def link(self) -> LinkScenario:
        return self.world.links[self.port - 1]

    def plug_in(self, link: LinkScenario) -> None:
        links = self.world.links
        links.extend([OPEN_PORT] * (self.port - len(links)))
        links[self.port - 1] = link


class Span:
    """The fiber between two amplifiers.

    Attributes
    ----------
    loss_db : [dB] when it is healthy.
    fiber : the watched fiber that it is, if any. That fiber's faults dim the amplifier behind it.
    """

    def __init__(self, sender: World, loss_db: float) -> None:
        self.sender = sender
        self.loss_db = loss_db
        self.fiber: Socket | None = None

    def arriving_mw(self) -> Array:
        return self.sender.output_mw() * from_db(-self.loss_db - self._fault_loss_db())

    def _fault_loss_db(self) -> float:
        if self.fiber is None or not self.fiber.link.fault:
            return 0.0
        link = self.fiber.link
        if any(fault.kind == "cut" for fault in link.fault):
            return math.inf
        return _joint_loss_db(link) - _joint_loss_db(link.updated(fault=()))


def _joint_loss_db(link: LinkScenario) -> float:
    """Return what the joints and faults of a link lose together. Its end, which loses everything, is left out."""
    losses_db = link.network().rows[:, LOSS_DB]
    return float(losses_db[losses_db < math.inf].sum())


class NetworkWorld:
    """Builds a virtual network piece by piece, and takes injections by name. Hold `lock` while using it.

    Parameters
    ----------
    seed : int
        Of the units' manufacturing spread, the fibers' ripple and all noise.
    speed : float
        How many times faster than real time its clocks run.

    Attributes
    ----------
    instruments : the world behind each amplifier, OTDR and switch.
    spans : by the name of the amplifier that each one leads to.
    """

    def __init__(self, seed: int = 0, speed: float = 1.0) -> None:
        self.seed = seed
        self.speed = speed
        self.lock = threading.RLock()
        self.instruments: dict[str, World] = {}
        self.amplifiers: dict[str, World] = {}
        self.spans: dict[str, Span] = {}
        self.fibers: dict[str, Socket] = {}
        self._counter = itertools.count(seed * _SEEDS_A_NETWORK)

    def _next_seed(self) -> int:
        return next(self._counter) % 2**53

    def _add_world(self, name: str, scenario: AmplifierScenario) -> World:
        world = World(scenario, [OPEN_PORT], self._next_seed(), self.speed)
        world.lock = self.lock  # one amplifier's input is another's output
        self.instruments[name] = world
        return world

    def add_amplifier(self, name: str, scenario: AmplifierScenario | None = None) -> None:
        """With no scenario, it is a unit of the default design."""
        scenario = scenario or AmplifierScenario(unit=self._next_seed())
        self.amplifiers[name] = self._add_world(name, scenario)

    def add_line(self, names: Sequence[str]) -> None:
        """Join amplifiers in the light's order. Each span loses what the amplifier after it is set to gain."""
        for sender_name, receiver_name in itertools.pairwise(names):
            sender = self.amplifiers[sender_name]
            receiver = self.amplifiers[receiver_name]
            if len(sender.shares) != len(receiver.shares):
                raise InputError(f"the scenarios of {sender_name} and {receiver_name} need the same channels")
            span = Span(sender, float(receiver.settings["gain_db"]))
            receiver.feed = span.arriving_mw
            self.spans[receiver_name] = span

    def add_otdr(self, name: str) -> None:
        self._add_world(name, AmplifierScenario())

    def add_switch(self, name: str, parent: str, port: int) -> None:
        """Plug a switch into a port of another switch, or into port 1 of an OTDR."""
        socket = Socket(self.instruments[parent], port)
        socket.plug_in(OPEN_PORT)
        socket.world.switches_behind[port] = self._add_world(name, AmplifierScenario())

    def add_fiber(
        self, name: str, parent: str, port: int, link: LinkScenario | None = None, feeds: str | None = None
    ) -> None:
        """Plug in a fiber, by default one like the default link. `feeds` names the amplifier whose span it is."""
        socket = Socket(self.instruments[parent], port)
        socket.plug_in(link or LinkScenario(fiber_seed=self._next_seed()))
        self.fibers[name] = socket
        if feeds in self.spans:
            self.spans[feeds].fiber = socket

    def inject(self, asked: Injection) -> None:
        """Apply the physical part of an injection to what its `role` names."""
        if asked.fault:
            self._degrade(one_of("fault", asked.fault, FAULTS), asked)
        if asked.temperature_c is not None:
            for world in self._named_amplifiers(asked.role):
                world.case_c = asked.temperature_c
        if asked.dark_channels is not None:
            for world in self._named_amplifiers(asked.role):
                world.shares = world.amplifier.channels.shares(asked.dark_channels)

    def _named_amplifiers(self, name: str | None) -> list[World]:
        if name is None:
            return list(self.amplifiers.values())
        return [self.amplifiers[one_of("amplifier", name, self.amplifiers)]]

    def _degrade(self, fault: str, asked: Injection) -> None:
        if fault == "normal":
            self._mend(asked.role)
        elif asked.role is None:
            raise InputError(f"in a network, name the amplifier or fiber that gets the fault {fault}")
        elif fault in FIBER_CLASSES:
            socket = self.fibers[one_of("fiber", asked.role, self.fibers)]
            place = {"position_m": asked.position_m, "branch": asked.branch}
            socket.world.degrade(fault, asked.severity_db, socket.port, **place)
        else:
            self._named_amplifiers(asked.role)[0].degrade(fault, asked.severity_db)

    def _mend(self, name: str | None) -> None:
        """Mend one amplifier or fiber, or with no name all of them."""
        names = [*self.amplifiers, *self.fibers]
        if name is not None:
            names = [one_of("amplifier or fiber", name, names)]
        for mended in names:
            if mended in self.amplifiers:
                self.amplifiers[mended].degrade("normal")
            else:
                socket = self.fibers[mended]
                socket.plug_in(socket.link.updated(fault=()))
