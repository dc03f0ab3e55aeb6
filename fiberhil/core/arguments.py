"""Name an argument in a message the way its reader gives it: as a Python argument, or as a command-line option."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

_on_command_line = ContextVar("on_command_line", default=False)
_own_names: ContextVar[Mapping[str, str] | None] = ContextVar("own_names", default=None)
# In Python, these arguments are switched on with `=True`.
_SWITCHES = {"overwrite", "allow_register_writes", "finish", "dry_run", "discard", "cuda_graph"}
# The options whose names differ from those of their Python arguments.
_OPTIONS = {
    "overwrite": "force",
    "severity_db": "severity",
    "start": "from",
    "settings": "set",
    "columns": "column",
}


def argument(name: str) -> str:
    """Return how the user gives the argument `name` of a public function, for use in a message.

    >>> argument("overwrite"), argument("wavelength_nm")
    ('`overwrite=True`', '`wavelength_nm`')
    >>> with as_options():
    ...     argument("overwrite"), argument("wavelength_nm")
    ('--force', '--wavelength-nm')
    """
    own_names = _own_names.get() or {}
    if name in own_names:
        return own_names[name]
    if _on_command_line.get():
        option = _OPTIONS.get(name, name)
        return "--" + option.replace("_", "-")
    if name in _SWITCHES:
        return f"`{name}=True`"
    return f"`{name}`"


def either(python: str, command_line: str) -> str:
    """Return whichever of two wordings suits the user: the one for Python, or the one for the command line."""
    return command_line if _on_command_line.get() else python


@contextmanager
def as_options(own_names: Mapping[str, str] | None = None) -> Iterator[None]:
    """Within the block, make messages name command-line options.

    `own_names` gives other words for some arguments. The viewer uses it to name the fields of its form.
    """
    token = _on_command_line.set(True)
    names_token = _own_names.set(own_names)
    try:
        yield
    finally:
        _own_names.reset(names_token)
        _on_command_line.reset(token)
