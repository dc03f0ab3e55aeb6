"""Serve virtual instruments to other programs, and inject faults into them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fiberhil.core.checks import in_range
from fiberhil.core.errors import InputError
from fiberhil.core.examples import file_or_example
from fiberhil.core.files import check_target
from fiberhil.formats.toml import write_toml
from fiberhil.instruments.bench import DEFAULT_BENCH, Bench
from fiberhil.instruments.virtual import injection, server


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
) -> Iterator[server.VirtualBench]:
    """`output` is a bench file to write, with the addresses. `drivers` names other instruments to imitate, by role."""
    check_target(output, [".toml"], overwrite)
    bench = Bench.read(bench_file or DEFAULT_BENCH)
    swapped = {
        role: instrument.updated(driver=drivers.get(role)) for role, instrument in bench.instruments.items()
    }
    unit = amplifier and file_or_example(amplifier).absolute()
    virtual = bench.virtual.updated(pty=pty or None, speed=speed, seed=seed, amplifier=unit)
    bench = bench.updated(**swapped, virtual=virtual)
    # A file that names loopback ports gets them again, so that its clients find a restarted bench.
    loopback = r"TCPIP\d*::(?:127\.0\.0\.1|localhost)::(\d{1,5})::SOCKET"
    ports = {
        role: int(found[1])
        for role, one in bench.instruments.items()
        if (found := re.fullmatch(loopback, one.address))
    }
    in_range("a TCP port", list(ports.values()), 0, 65535)
    with server.VirtualBench(bench, bench.virtual.speed or 1, ports) as served:
        if output:
            written = bench.at(served.addresses, served.keys, control_port=served.control_port).updated(
                backend="@py"
            )
            write_toml(output, written.model_dump(mode="json", exclude_none=True), overwrite)
        yield served


def inject(target: str, keys: dict[str, Any]) -> None:
    port = (
        int(in_range("the control port", target, 1, 65535))
        if target.isdecimal()
        else Bench.read(Path(target)).virtual.control_port
    )
    if port is None:
        raise InputError(f"{target} names no control_port; use the file that `bench serve -o` wrote")
    injection.inject(port, **keys)
