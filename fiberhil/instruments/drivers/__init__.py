"""Find a driver by the name that a bench file gives it.

That name is of a driver in this folder, of an entry point in the group `fiberhil.drivers`, or FILE.py:Class.
"""

import inspect
from importlib.metadata import entry_points
from typing import Any

from fiberhil.core import user_code
from fiberhil.core.checks import one_of
from fiberhil.core.errors import InputError
from fiberhil.core.source import import_all
from fiberhil.instruments.clock import Clock
from fiberhil.instruments.drivers.base import NAMED, Driver

GROUP = "fiberhil.drivers"


def available() -> list[str]:
    """Return the names of the built-in drivers, and of those that installed packages publish."""
    import_all(__name__)
    published = [entry.name for entry in entry_points(group=GROUP)]
    return sorted({*NAMED, *published})


def name_for_role(role: str, name: str) -> str:
    """Return the name of the driver that the user means. If there is none, offer only the drivers of this role."""
    if user_code.code_name(name):
        return name
    of_other_roles = [other for other in available() if other in NAMED and NAMED[other].role != role]
    return one_of(f"{role} driver", name, [other for other in available() if other not in of_other_roles])


def driver_class(name: str) -> type[Driver]:
    """Return the class of a driver.

    Parameters
    ----------
    name : str
        One of `available()`, in any letter case, or "FILE.py:Class". That file is run.
    """
    if code := user_code.code_name(name):
        return _checked(user_code.load(code), name)
    if name not in NAMED:
        name = one_of("driver", name, available())
    if name in NAMED:
        return _checked(NAMED[name], name)
    return _published_driver(name)


def _published_driver(name: str) -> type[Driver]:
    entry = next(entry for entry in entry_points(group=GROUP) if entry.name == name)
    try:
        return _checked(entry.load(), name)
    except (ImportError, AttributeError) as error:
        raise InputError(f"the driver {name} cannot be loaded from {entry.value}: {error}") from None


def _checked(kind: Any, name: str) -> type[Driver]:
    """Return `kind` if it is a driver class that has a role and every method which that role needs."""
    if not (inspect.isclass(kind) and issubclass(kind, Driver) and hasattr(kind, "role")):
        raise InputError(f"{name} is no driver; subclass a role, such as Edfa or PowerMeter")
    if inspect.isabstract(kind):
        raise InputError(f"the driver {name} must define {', '.join(sorted(kind.__abstractmethods__))}")
    return kind


def is_built_in(kind: type[Driver]) -> bool:
    """Return whether a driver class ships with fiberhil."""
    return kind.__module__.startswith(f"{__name__}.")


def connect(driver: str, address: str, clock: Clock | None = None, **keys: Any) -> Any:
    """Open one instrument, and return its driver. It is not locked, and no limit is checked.

    Parameters
    ----------
    driver : str
        The driver's name, as in a bench file.
    address : str
        A VISA resource name, or a netconf:// address.
    clock : Clock, optional
        The clock for the driver's waits. Only a virtual instrument accepts a fast one.
    **keys
        The keywords of `Connection`, such as `timeout_s`, and the driver's own `options`, such as `slot`.
    """
    kind = driver_class(driver)
    options = {}
    for name in kind.options:
        if name in keys:
            options[name] = keys.pop(name)
    connection = kind.connection_class(address, **keys)
    return kind(connection, clock, **kind.read_options(options))
