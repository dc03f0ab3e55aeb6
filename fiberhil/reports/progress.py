"""Show progress and messages on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from fiberhil.core.arguments import either
from fiberhil.core.errors import FiberhilError, InputError
from fiberhil.core.text import plain


def say(message: str) -> None:
    """Write one line to standard error. If that fails, it is ignored, so that it cannot stop the work or hide an error."""
    if sys.stderr is None:  # it was closed before the start
        return
    with suppress(OSError):
        # A progress bar replaces sys.stderr while it runs, in order to print such lines above itself.
        sys.stderr.write(plain(message) + "\n")
        sys.stderr.flush()


class Progress(NamedTuple):
    """Tells the user what a job is doing. If `shown` is false, it stays silent."""

    shown: bool = True

    def say(self, message: str) -> None:
        if self.shown:
            say(message)

    @contextmanager
    def bar(self, label: str, total: int, lines: bool = True) -> Iterator[Callable[[int], None]]:
        """Show a progress bar, and yield a function that advances it by a number of items.

        Parameters
        ----------
        label : str
            What is being counted.
        total : int
            The number of items.
        lines : bool
            A log or a notebook cannot show a bar. Write a line there after each tenth of the work instead.
        """
        if not self.shown:
            yield lambda amount: None
            return
        from rich import progress
        from rich.console import Console

        console = Console(stderr=True, force_jupyter=False)
        remaining = progress.TimeRemainingColumn(elapsed_when_finished=True)
        columns = (label, progress.BarColumn(), progress.MofNCompleteColumn(), remaining)
        display = progress.Progress(
            *columns, console=console, redirect_stdout=False, disable=not console.is_terminal
        )
        with display:
            task = display.add_task(label, total=total)

            def advance(amount: int) -> None:
                done_before = int(display.tasks[0].completed)
                done = done_before + amount
                display.advance(task, amount)
                if lines and display.disable:
                    has_passed_a_tenth = 10 * done // total > 10 * done_before // total
                    if has_passed_a_tenth:
                        self.say(f"{label}: {done:,} of {total:,}")

            yield advance

    @contextmanager
    def resumable(self, output: Path, more: str = "") -> Iterator[None]:
        """If the block fails or is interrupted, say where its finished work for `output` is kept.

        `more` is added to the end of that sentence.
        """
        from fiberhil.datasets.partial import partial_folder, work_in

        try:
            yield
        except InputError:
            raise  # running the same command again would not help
        except (KeyboardInterrupt, FiberhilError):
            folder = partial_folder(output)
            if work_in(folder):
                self.say(
                    f"Finished work is kept in {folder}; the same {either('call', 'command')} resumes{more}."
                )
            raise
