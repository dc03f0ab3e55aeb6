"""Wire each amplifier and fiber of a bench or a network to its instruments."""

from collections import Counter
from contextlib import nullcontext
from functools import partial

from fiberhil.instruments.exchange_log import Log
from fiberhil.instruments.rig import Rig
from fiberhil.monitoring.assembly import Plan, Sources
from fiberhil.monitoring.links import (
    AmplifierReader,
    FiberPort,
    Link,
    Selection,
    SharedOtdr,
    SharedSwitch,
    own_rig,
)
from fiberhil.monitoring.network import Network


def bench_sources(rig: Rig) -> Sources:
    """A bench stays connected as a whole, and its drivers get over a lost link by themselves."""
    edfa = Link("edfa", lambda: nullcontext(rig))
    otdr = Link("otdr", lambda: nullcontext(rig))
    return Sources({"edfa": AmplifierReader(edfa)}, {"otdr": FiberPort(SharedOtdr(otdr))})


class NetworkWiring:
    """The links of a network. Nothing is connected until it is first polled, so a dead instrument delays no start.

    Parameters
    ----------
    network : Network
    plan : Plan
    temporary : bool
        Whether its instruments are virtual ones that end with this process.
    log : Log, optional
        Gets every exchange.
    """

    def __init__(self, network: Network, plan: Plan, temporary: bool, log: Log | None) -> None:
        amplifiers_in_lane = Counter(amplifier.lane for amplifier in plan.amplifiers)
        sharing = {amplifier.name for amplifier in plan.amplifiers if amplifiers_in_lane[amplifier.lane] > 1}
        self._links = {}
        for name in network.instruments:
            connect = partial(own_rig, name, network.bench_of(name), temporary, log)
            self._links[name] = Link(name, connect, stays_open=name not in sharing)

        otdrs = {table.name: SharedOtdr(self._links[table.name]) for table in network.otdr}
        switches = {table.name: SharedSwitch(self._links[table.name]) for table in network.switch}
        ports = {}
        for fiber in network.fiber:
            route = network.route(fiber)
            selections = [Selection(switches[hop.switch], hop.port) for hop in route.hops]
            ports[fiber.name] = FiberPort(otdrs[route.otdr], selections)
        readers = {table.name: AmplifierReader(self._links[table.name]) for table in network.amplifier}
        self.sources = Sources(readers, ports)

    def cancel_waits(self) -> None:
        for link in self._links.values():
            link.cancel()

    def close(self) -> None:
        for link in self._links.values():
            link.close()
