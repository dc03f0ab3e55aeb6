"""How a piece of work is described for timing."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Case(NamedTuple):
    """A piece of work on an input of one size, ready to be timed.

    Attributes
    ----------
    size : str
        The input, in words.
    function, floor : function
        They take no arguments. The first does our work, and the second that of the peer or floor.
    command : str
        The arguments of `fiberhil` that do the same work as `function`. It is empty if no command does.
    before_command : function, optional
        It removes what an earlier run has left, if the command would otherwise reuse that.
    is_server : bool
        Whether the command runs until it is stopped. It is then timed until it prints its address.
    """

    size: str
    function: Callable
    floor: Callable
    command: str = ""
    before_command: Callable | None = None
    is_server: bool = False


class Work(NamedTuple):
    """A piece of work, and the two sizes at which it is timed.

    Attributes
    ----------
    prepare : function
        It takes a size, makes the input in the current folder, and returns a `Case`.
    floor : str
        The peer or floor, in words.
    floor_imports : str
        What a script would have to import to do the floor's work.
    """

    name: str
    prepare: Callable[[Any], Case]
    small: Any
    large: Any
    floor: str
    floor_imports: str
