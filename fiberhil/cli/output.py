"""Print for the commands. Results go to standard output, and progress and messages to standard error."""

import json
import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fiberhil.core.text import plain
from fiberhil.reports.progress import say
from fiberhil.reports.text import Part, Table

if TYPE_CHECKING:
    from fiberhil.reports.results.base import Result

_FILE_OPTIONS = ("output", "report", "plot")


def alert(message: str) -> None:
    """Give a safety warning on the first of standard error, standard output and the terminal that still works."""
    line = plain(f"Error: {message}")
    for stream in (sys.stderr, sys.stdout):
        with suppress(OSError):
            click.echo(line, file=stream)
            return
    with suppress(OSError), Path("/dev/tty").open("w") as terminal:
        click.echo(line, file=terminal)


def complain(message: str) -> None:
    """Print an error on standard error."""
    say(f"Error: {message}")


def _print(line: str, bold: bool = False) -> None:
    """Print a line. If the reader has left, as `head` does, the command ends unless it has files to write."""
    if bold:
        line = click.style(line, bold=True)
    try:
        click.echo(line)
    except BrokenPipeError:
        if not _has_files_to_write():
            raise
        nowhere = os.open(os.devnull, os.O_WRONLY)
        os.dup2(nowhere, sys.stdout.fileno())


def _has_files_to_write() -> bool:
    context = click.get_current_context(silent=True)
    if context is None:
        return False
    return any(context.params.get(option) for option in _FILE_OPTIONS)


def print_line(text: str = "") -> None:
    """Print one line, without any control characters that the text holds."""
    _print(plain(text))


def print_json(value: dict[str, Any]) -> None:
    _print(json.dumps(value))


def print_parts(parts: Iterable[Part]) -> None:
    """Print lines and tables. A table's header is bold on a terminal."""
    for part in parts:
        if isinstance(part, Table):
            for index, line in enumerate(part.lines()):
                _print(line, bold=index == 0)
        else:
            print_line(part)


def print_result(result: "Result", as_json: bool = False) -> None:
    if as_json:
        print_json(result.to_dict())
    else:
        print_parts(result.parts())


def save(result: "Result", path: Path | None, overwrite: bool) -> None:
    """Save a result in the format that the path's ending names, and say so. With no path, do nothing."""
    if path:
        result.save(path, overwrite)
        say(f"Wrote {path}")


def batch_status(done: int, failed: int) -> int:
    """Report the counts of a batch, and return its exit status: 0 if all files were done, 1 if some, and 2 if none."""
    if done + failed > 1:
        say(f"{done + failed} files: {done} done, {failed} failed")
    if not done:
        return 2
    if failed:
        return 1
    return 0
