"""Keep a job from writing over a file that it has read, even where the user allows overwriting."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from fiberhil.core.errors import InputError
from fiberhil.core.members import file_of

# The inputs of the running job, by device and inode. Those stay the same however a path is spelt or linked.
_inputs: ContextVar[dict[tuple[int, int], Path] | None] = ContextVar("inputs", default=None)


@contextmanager
def protecting_inputs() -> Iterator[None]:
    """Run a block, or a decorated function, as one job whose inputs are protected. A nested job joins the outer one."""
    if _inputs.get() is not None:
        yield
        return
    token = _inputs.set({})
    try:
        yield
    finally:
        _inputs.reset(token)


def protect(path: Path) -> None:
    """Note that the running job, if there is one, takes this file or folder as an input."""
    inputs = _inputs.get()
    if inputs is not None:
        path = file_of(path)
        with suppress(OSError):  # the error is reported when the file is read
            inputs[_identity(path)] = path


def refuse_an_input(output: Path) -> None:
    """Raise an InputError if writing here would destroy an input of the running job."""
    inputs = _inputs.get() or {}
    with suppress(OSError):
        source = inputs.get(_identity(output))
        # The inode of an input that has been deleted may have gone to another file.
        if source is not None and source.samefile(output):
            raise InputError(f"{output} is an input, and is never overwritten; choose another name")


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
