"""Ctrl-C ends a command as an interruption, whatever a library makes of it on the way."""

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from fiberhil.cli.output import alert, complain
from fiberhil.core.errors import SafetyError


def interrupted() -> int:
    error = sys.exception()
    while error and not isinstance(error, SafetyError):
        error = error.__context__
    if error:  # Ctrl-C must not take the place of a warning that was on its way out
        alert(str(error))
    complain("interrupted")
    return 130


@contextmanager
def until_stopped() -> Iterator[None]:
    """For a command that runs for good: Ctrl-C and kill are its proper ends."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt):
            yield
    finally:
        signal.signal(signal.SIGTERM, before)


def stoppable(command: Callable[[], int]) -> int:
    """Return the exit status of the one command that this process runs. After it, Ctrl-C ends the process."""
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:  # as in a script's background job
        return command()
    pressed = False

    def interrupt(*_: object) -> None:
        nonlocal pressed
        pressed = True
        raise KeyboardInterrupt

    sys.unraisablehook = _press_again
    try:
        signal.signal(signal.SIGINT, interrupt)
        return command()
    except (KeyboardInterrupt, Exception):
        # An import or a compiled function that is interrupted raises an error of its own.
        if pressed:
            return interrupted()
        raise
    finally:
        signal.signal(signal.SIGINT, signal.SIG_DFL)


def _press_again(lost: "sys.UnraisableHookArgs") -> None:
    """Python drops what a finalizer raises, and h5py and numba run many. The command would go on."""
    if issubclass(lost.exc_type, KeyboardInterrupt):
        sys.setprofile(_press_at_next_call)  # raised in here, it would be dropped again
    else:
        sys.__unraisablehook__(lost)


def _press_at_next_call(_frame: object, event: str, _argument: object) -> None:
    if event in ("call", "c_call"):
        sys.setprofile(None)
        signal.raise_signal(signal.SIGINT)
