import time

from fiberhil.core.examples import example_path
from fiberhil.formats.toml import read_toml
from fiberhil.monitoring.network import Network

INTERVAL_S = 10


def example_network(fibers=4, amplifiers=True, **changes):
    """The example: booster, ILA1, ILA2 and preamp in the line east, and F1 to F4. Keywords change a table by name."""
    tables = read_toml(example_path("network"))
    tables["fiber"] = [fiber | {"interval_s": INTERVAL_S} for fiber in tables["fiber"][:fibers]]
    if not amplifiers:
        del tables["amplifier"], tables["line"]
    for kind in ("amplifier", "line", "fiber", "otdr", "switch"):
        for table in tables.get(kind, ()):
            table.update(changes.get(table["name"], {}))
    return Network(**tables)


def wait_for(condition, limit_s=240):
    """The limit only ends a test that hangs."""
    deadline_s = time.monotonic() + limit_s
    while not (result := condition()):
        assert time.monotonic() < deadline_s, "it never happened"
        time.sleep(0.05)
    return result
