"""A virtual bench in this process, so that its true state can be looked at, and a bench file that leads to it."""

from contextlib import contextmanager

import tomli_w

from fiberhil.instruments.bench import Bench
from fiberhil.instruments.virtual.server import VirtualBench

SPEED = 2000  # times real time


@contextmanager
def served_bench(folder, pty=False, timeout_s=0.5, **tables):
    """Serve the default bench, and write bench.toml into `folder`. Each keyword changes keys of one of its tables."""
    bench = Bench.read()
    impatient = {role: table.updated(timeout_s=timeout_s) for role, table in bench.instruments.items()}
    bench = bench.updated(**impatient)
    changed = {name: getattr(bench, name).updated(**keys) for name, keys in tables.items()}
    bench = bench.updated(**changed)
    with VirtualBench(bench.updated(virtual=bench.virtual.updated(pty=pty)), SPEED) as served:
        bench = bench.at(served.addresses, served.keys, speed=SPEED, control_port=served.control_port)
        (folder / "bench.toml").write_text(tomli_w.dumps(bench.model_dump(mode="json", exclude_none=True)))
        yield served
