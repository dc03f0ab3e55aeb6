"""A virtual bench in this process, whose true state can be looked at, with a bench file that leads to it."""

from contextlib import contextmanager

import tomli_w

from fiberhil.instruments.bench import Bench
from fiberhil.instruments.virtual.server import VirtualBench

SPEED = 2000


@contextmanager
def served_bench(folder, pty=False, timeout_s=0.5, **tables):
    """Each keyword changes keys of one table of the default bench file."""
    bench = Bench.read()
    bench = bench.updated(
        **{role: one.updated(timeout_s=timeout_s) for role, one in bench.instruments.items()}
    )
    bench = bench.updated(**{name: getattr(bench, name).updated(**keys) for name, keys in tables.items()})
    with VirtualBench(bench.updated(virtual=bench.virtual.updated(pty=pty)), SPEED) as served:
        bench = bench.at(served.addresses, served.keys, speed=SPEED, control_port=served.control_port)
        (folder / "bench.toml").write_text(tomli_w.dumps(bench.model_dump(mode="json", exclude_none=True)))
        yield served
