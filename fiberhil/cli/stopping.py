"""Make Ctrl-C end a command as an interruption, even if a library turns it into another error or drops it."""

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from fiberhil.cli.output import alert, complain
from fiberhil.core.errors import SafetyError

_INTERRUPTED_STATUS = 130  # 128 plus the number of SIGINT, as shells report it


def interrupted() -> int:
    """Report an interruption from inside an `except` block, and return its exit status."""
    # Ctrl-C must not hide a safety warning that was being raised at that moment.
    error = sys.exception()
    while error and not isinstance(error, SafetyError):
        error = error.__context__
    if error:
        alert(str(error))
    complain("interrupted")
    return _INTERRUPTED_STATUS


@contextmanager
def until_stopped() -> Iterator[None]:
    """Let Ctrl-C or SIGTERM end the block without an error. This is for a command that runs until it is stopped."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt):
            yield
    finally:
        signal.signal(signal.SIGTERM, before)


def stoppable(command: Callable[[], int]) -> int:
    """Run this process's one command, and return its exit status. Afterwards, Ctrl-C kills the process directly."""
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:  # as in a script's background job
        return command()
    was_pressed = False

    def interrupt(*_: object) -> None:
        nonlocal was_pressed
        was_pressed = True
        raise KeyboardInterrupt

    sys.unraisablehook = _press_again
    try:
        signal.signal(signal.SIGINT, interrupt)
        return command()
    except (KeyboardInterrupt, Exception):
        # An import or a compiled function that is interrupted raises an error of its own.
        if was_pressed:
            return interrupted()
        raise
    finally:
        signal.signal(signal.SIGINT, signal.SIG_DFL)


def _press_again(lost: "sys.UnraisableHookArgs") -> None:
    """Raise again a KeyboardInterrupt that landed in a finalizer.

    Python drops whatever a finalizer raises, and h5py and numba run many finalizers. The command would otherwise go on.
    """
    if issubclass(lost.exc_type, KeyboardInterrupt):
        sys.setprofile(_press_at_next_call)  # raised in here, it would be dropped again
    else:
        sys.__unraisablehook__(lost)


def _press_at_next_call(_frame: object, event: str, _argument: object) -> None:
    if event in ("call", "c_call"):
        sys.setprofile(None)
        signal.raise_signal(signal.SIGINT)
