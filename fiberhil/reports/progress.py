"""Progress and messages, on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from fiberhil.core.arguments import either
from fiberhil.core.errors import FiberhilError, InputError
from fiberhil.core.text import plain


def say(message: str) -> None:
    """A message that cannot be written must not stop the work, or take the place of an error."""
    if sys.stderr is None:  # it was closed before the start
        return
    with suppress(OSError):
        # Through sys.stderr as it is now, so that a progress bar can keep the line above itself.
        sys.stderr.write(plain(message) + "\n")
        sys.stderr.flush()


class Progress(NamedTuple):
    """What a job says while it works. Unless `shown`, it says nothing."""

    shown: bool = True

    def say(self, message: str) -> None:
        if self.shown:
            say(message)

    @contextmanager
    def bar(self, label: str, total: int, lines: bool = True) -> Iterator[Callable[[int], None]]:
        """Yield a function that advances a bar. Into a log or a notebook it writes, with `lines`, one for each tenth."""
        if not self.shown:
            yield lambda amount: None
            return
        from rich import progress
        from rich.console import Console

        console = Console(stderr=True, force_jupyter=False)
        remaining = progress.TimeRemainingColumn(elapsed_when_finished=True)
        columns = (label, progress.BarColumn(), progress.MofNCompleteColumn(), remaining)
        with progress.Progress(
            *columns, console=console, redirect_stdout=False, disable=not console.is_terminal
        ) as bar:
            task = bar.add_task(label, total=total)

            def advance(amount: int) -> None:
                before = int(bar.tasks[0].completed)
                bar.advance(task, amount)
                if lines and bar.disable and (before + amount) * 10 // total > before * 10 // total:
                    self.say(f"{label}: {before + amount:,} of {total:,}")

            yield advance

    @contextmanager
    def resumable(self, output: Path, more: str = "") -> Iterator[None]:
        """If the block is stopped, say where its finished work is."""
        from fiberhil.datasets.partial import partial_folder, work_in

        try:
            yield
        except (KeyboardInterrupt, FiberhilError) as error:
            if not isinstance(error, InputError) and work_in(folder := partial_folder(output)):
                self.say(
                    f"Finished work is kept in {folder}; the same {either('call', 'command')} resumes{more}."
                )
            raise
