"""Build and serve the virtual instruments that a network file describes."""

from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from fiberhil.core.config import Config
from fiberhil.core.errors import about
from fiberhil.core.examples import file_or_example
from fiberhil.formats.toml import read_config
from fiberhil.instruments.virtual.network import NetworkWorld
from fiberhil.instruments.virtual.server import VirtualNetwork
from fiberhil.monitoring.network import Network
from fiberhil.simulator.edfa.scenario import AmplifierScenario
from fiberhil.simulator.otdr import LinkScenario

Scenario = TypeVar("Scenario", bound=Config)


def _scenario(path: Path | None, kind: type[Scenario]) -> Scenario | None:
    if path is None:
        return None
    return read_config(file_or_example(path), kind)


def world_of(
    network: Network, speed: float, units: Mapping[str, AmplifierScenario] | None = None
) -> NetworkWorld:
    """Return the light of a network. Each amplifier and fiber is as its `scenario` says, faults included.

    `units` gives amplifiers, by name, another scenario than their tables do.
    """
    world = NetworkWorld(network.virtual.seed, speed)
    for amplifier in network.amplifier:
        with about(amplifier.name):
            scenario = (units or {}).get(amplifier.name) or _scenario(amplifier.scenario, AmplifierScenario)
            world.add_amplifier(amplifier.name, scenario)
    for members in network.members.values():
        world.add_line(members)
    for otdr in network.otdr:
        world.add_otdr(otdr.name)
    # A switch is plugged in after the one that it lies behind.
    for switch in sorted(network.switch, key=lambda switch: len(network.route(switch).hops)):
        world.add_switch(switch.name, *network.route(switch).last_hop)
    for fiber in network.fiber:
        parent, port = network.route(fiber).last_hop
        link = _scenario(fiber.scenario, LinkScenario)
        world.add_fiber(fiber.name, parent, port, link, network.fed_amplifiers.get(fiber.name))
    return world


def serve_network(network: Network, speed: float, ports: Mapping[str, int] | None = None) -> VirtualNetwork:
    """Start serving on loopback. `speed` is that of the clocks, and `ports` fixes TCP ports by name."""
    instruments = {name: wired.instrument for name, wired in network.instruments.items()}
    return VirtualNetwork(world_of(network, speed), instruments, ports)
