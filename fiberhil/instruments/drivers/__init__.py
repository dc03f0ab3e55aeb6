"""The drivers, by name. Another package adds one through the entry point group `fiberhil.drivers`."""

from importlib.metadata import EntryPoint, entry_points
from typing import Any

from fiberhil.core.checks import one_of
from fiberhil.core.errors import InputError
from fiberhil.instruments.clock import Clock
from fiberhil.instruments.drivers.base import Driver
from fiberhil.instruments.drivers.connection import Connection

GROUP = "fiberhil.drivers"
_BUILT_IN = {
    "viavi-mts4000": "viavi:ViaviMts4000",
    "opwill-otc2100": "opwill:OpwillOtc2100",
    "anritsu-mt9083": "anritsu:AnritsuMt9083",
    "telecom-edfa": "telecom:TelecomEdfa",
    "amonics-aedfa": "amonics:AmonicsAedfa",
    "hp-8156a": "hp8156a:Hp8156a",
    "dicon-gp600": "dicon:DiconGp600",
    "thorlabs-pm100": "thorlabs:ThorlabsPm100",
}


def available() -> dict[str, EntryPoint]:
    built_in = {name: EntryPoint(name, f"{__name__}.{target}", GROUP) for name, target in _BUILT_IN.items()}
    return built_in | {entry.name: entry for entry in entry_points(group=GROUP) if entry.name not in built_in}


def driver_class(name: str) -> type[Driver]:
    entries = available()
    entry = entries[one_of("driver", name, entries)]
    try:
        return entry.load()
    except (ImportError, AttributeError) as error:
        raise InputError(f"the driver {entry.name} cannot be loaded from {entry.value}: {error}") from None


def connect(driver: str, address: str, clock: Clock | None = None, **connection: Any) -> Any:
    """Open an instrument. Keywords are those of `Connection`."""
    return driver_class(driver)(Connection(address, **connection), clock)
