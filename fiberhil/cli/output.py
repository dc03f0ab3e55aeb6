"""Results go to standard output; progress and messages to standard error."""

import json
import math
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import click

from fiberhil.core.errors import FiberhilError, InputError
from fiberhil.core.text import plain


def say(message: str) -> None:
    """A message that cannot be written must not stop the work, or take the place of an error."""
    with suppress(OSError):
        # Through sys.stderr as it is now, so that a progress bar can keep the line above itself.
        click.echo(plain(message), file=sys.stderr)


def alert(message: str) -> None:
    """Give a warning about safety wherever it can still be written."""
    for stream in (sys.stderr, sys.stdout):
        with suppress(OSError):
            return click.echo(plain(f"Error: {message}"), file=stream)
    with suppress(OSError), Path("/dev/tty").open("w") as terminal:
        click.echo(plain(f"Error: {message}"), file=terminal)


def complain(message: str) -> None:
    say(f"Error: {message}")


def print_line(text: str = "") -> None:
    click.echo(plain(text))


def number(value: float | None, digits: int) -> str:
    return "" if value is None else f"{value:z.{digits}f}"


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def as_json_line(value: dict[str, Any]) -> str:
    """JSON has no NaN or infinity, so those become null."""
    return json.dumps(_finite(value))


def print_json(value: dict[str, Any]) -> None:
    click.echo(as_json_line(value))


def _finite(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    if isinstance(value, float):
        return float(f"{value:.10g}") if math.isfinite(value) else None
    return value


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], align: str) -> None:
    """Print columns at their full width, whatever the terminal's. `align` has a < or > for each."""
    lines = [[plain(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for number, line in enumerate(lines):
        text = "  ".join(
            f"{cell:{side}{width}}" for cell, side, width in zip(line, align, widths, strict=True)
        )
        if text.strip():
            click.secho(text.rstrip(), bold=number == 0 or None)


@contextmanager
def progress_bar(
    label: str, total: int, lines: bool = True, shown: bool = True
) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances a bar. Into a log file it writes, with `lines`, one for each tenth."""
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    columns = (
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
    )
    with progress.Progress(
        label, *columns, console=console, disable=not (shown and console.is_terminal)
    ) as bar:
        task = bar.add_task(label, total=total)

        def advance(amount: int) -> None:
            before = int(bar.tasks[0].completed)
            bar.advance(task, amount)
            if lines and bar.disable and (before + amount) * 10 // total > before * 10 // total:
                say(f"{label}: {before + amount:,} of {total:,}")

        yield advance


@contextmanager
def resumable(output: Path, more: str = "") -> Iterator[None]:
    """If the block is stopped, say where its finished work is."""
    from fiberhil.datasets.partial import partial_folder, work_in

    try:
        yield
    except (KeyboardInterrupt, FiberhilError) as error:
        if not isinstance(error, InputError) and work_in(folder := partial_folder(output)):
            say(f"Finished work is kept in {folder}; the same command resumes{more}.")
        raise
