"""Serve virtual instruments to other programs, and inject faults into them."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fiberhil.core.arguments import argument
from fiberhil.core.checks import in_range
from fiberhil.core.errors import InputError
from fiberhil.core.examples import file_or_example
from fiberhil.core.files import check_target
from fiberhil.formats.toml import write_toml
from fiberhil.instruments.bench import DEFAULT_BENCH, Bench, Instrument
from fiberhil.instruments.virtual import injection
from fiberhil.instruments.virtual.server import VirtualBench, VirtualInstruments
from fiberhil.monitoring.network import Network, read_bench_or_network
from fiberhil.monitoring.virtual import serve_network

_LOOPBACK_ADDRESS = re.compile(r"TCPIP\d*::(?:127\.0\.0\.1|localhost)::(\d{1,5})::SOCKET")
_MAX_PORT = 65535


@contextmanager
def serve(
    bench_file: Path | None,
    output: Path | None,
    pty: bool,
    speed: float | None,
    amplifier: Path | None,
    seed: int | None,
    overwrite: bool,
    **drivers: str | None,
) -> Iterator[VirtualInstruments]:
    """Serve the instruments of a bench file or a network file within the block.

    Parameters
    ----------
    bench_file : path, optional
        By default, the example bench.
    output : path, optional
        A file to write, which is the same but has the addresses of the served instruments.
    pty : bool
        Serve on pseudo-terminals, not on loopback TCP.
    speed : float, optional
        How many times faster than real time the instruments' clock runs.
    amplifier : path, optional
        The scenario of a bench's amplifier.
    seed : int, optional
        Of the noise.
    overwrite : bool
    **drivers
        By role, the driver of another instrument for a bench to imitate.
    """
    check_target(output, [".toml"], overwrite)
    layout = read_bench_or_network(file_or_example(bench_file or DEFAULT_BENCH))
    served: VirtualInstruments
    if isinstance(layout, Network):
        for name, value in {"pty": pty, "amplifier": amplifier, **drivers}.items():
            if value:
                raise InputError(f"{argument(name)} is for a bench file, not for a network file")
        layout = layout.updated(virtual=layout.virtual.updated(speed=speed, seed=seed))
        instruments = {name: wired.instrument for name, wired in layout.instruments.items()}
        served = serve_network(layout, layout.virtual.speed or 1, _loopback_ports(instruments))
    else:
        scenario = None if amplifier is None else file_or_example(amplifier).absolute()
        virtual = layout.virtual.updated(pty=pty or None, speed=speed, seed=seed, amplifier=scenario)
        swapped = {
            role: table.updated(driver=drivers.get(role)) for role, table in layout.instruments.items()
        }
        layout = layout.updated(**swapped, virtual=virtual)
        served = VirtualBench(layout, layout.virtual.speed or 1, _loopback_ports(layout.instruments))
    with served:
        if output:
            write_toml(output, tables_of_served(layout, served), overwrite)
        yield served


def tables_of_served(layout: Bench | Network, served: VirtualInstruments) -> dict[str, Any]:
    """Return the tables of a file that leads to these served instruments."""
    moved = layout.at(served.addresses, served.keys, control_port=served.control_port).updated(backend="@py")
    # Limits that a network's table does not give must stay open, for the line or the network to give them.
    is_network = isinstance(moved, Network)
    return {"format_version": 1} | moved.model_dump(mode="json", exclude_none=True, exclude_unset=is_network)


def _loopback_ports(instruments: Mapping[str, Instrument]) -> dict[str, int]:
    """A file that names loopback ports gets them again, so that its clients find a restarted bench."""
    ports = {}
    for name, instrument in instruments.items():
        found = _LOOPBACK_ADDRESS.fullmatch(instrument.address)
        if found:
            ports[name] = int(in_range("a TCP port", int(found[1]), 0, _MAX_PORT))
    return ports


def inject(target: str, keys: dict[str, Any]) -> None:
    """Inject a fault. `target` is a control port, or the file that `serve` wrote. `keys` are those of `Injection`."""
    port: int | None
    if target.isdecimal():
        port = int(in_range("the control port", target, 1, _MAX_PORT))
    else:
        port = read_bench_or_network(Path(target)).virtual.control_port
    if port is None:
        raise InputError(f"{target} names no control_port; use the file that `bench serve -o` wrote")
    injection.inject(port, **keys)
