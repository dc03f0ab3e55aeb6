"""The errors that fiberhil raises on purpose. Each message is one line, fit to show a user."""


class FiberhilError(Exception):
    """The work failed."""

    exit_status = 1


class InputError(FiberhilError, ValueError):
    """A value, a name or a file cannot be used."""

    exit_status = 2


class ConvergenceError(FiberhilError):
    """A solver found no solution."""
