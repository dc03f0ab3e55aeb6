"""The errors that fiberhil raises on purpose. Each message is one line, fit to show a user."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class FiberhilError(Exception):
    """The work failed. `exit_status` is the status with which a command then ends."""

    exit_status = 1


class InputError(FiberhilError, ValueError):
    """A value, a name or a file cannot be used."""

    exit_status = 2


class ConvergenceError(FiberhilError):
    """A solver found no solution."""


class ControllerError(FiberhilError):
    """A controller in the loop stalled, disconnected, or sent something that is not a command.

    Attributes
    ----------
    result : if `close_loop` raised it, the run up to the error.
    """

    result: Any = None


class InstrumentError(FiberhilError):
    """An instrument did not do what was asked."""


class LinkError(InstrumentError):
    """The instrument sent no reply, or a reply that cannot be the answer. Trying again may help."""


class RefusedError(InstrumentError):
    """The instrument understood the command, and refused it."""


class SafetyError(InstrumentError):
    """A safety limit was exceeded, or an instrument could not be made safe."""


@contextmanager
def about(place: object) -> Iterator[None]:
    """Put `place`, such as a file or a name, in front of the message of any `InputError` from the block."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
