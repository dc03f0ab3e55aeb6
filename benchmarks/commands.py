"""Time every public function and its command, on a small and a large input, beside a peer or a floor.

    python -m benchmarks.commands [NAME ...] [--small] [--list]

A function is timed warm, against the floor. A command is timed from a cold start, against the floor plus the import of
the floor's libraries. The result is a Markdown table.
"""

import argparse
import contextlib
import functools
import io
import logging
import os
import subprocess
import sys
import tempfile

from benchmarks.measure import best_of

COLUMNS = ["Work", "Input", "Peer or floor", "Function", "Ratio", "Command", "Ratio"]
# Work that takes longer than this is not repeated, since a few milliseconds of noise no longer matter.
_LONG_S = 2.0
_FUNCTION_ROUNDS = 4
_COMMAND_ROUNDS = 2


def run_python(*words):
    result = subprocess.run([sys.executable, *words], capture_output=True, text=True)
    if result.returncode:
        raise SystemExit(f"python {' '.join(words)} ended with status {result.returncode}:\n{result.stderr}")


def run_server_until_ready(*words):
    """Start a command that serves until it is stopped, and stop it once it has printed its address."""
    with subprocess.Popen(
        [sys.executable, *words], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as server:
        address = server.stdout.readline()
        server.kill()
    if not address:
        raise SystemExit(f"python {' '.join(words)} printed no address")


def run_command(case):
    if case.before_command:
        case.before_command()
    run = run_server_until_ready if case.is_server else run_python
    run("-m", "fiberhil", *case.command.split())


def as_duration(seconds):
    milliseconds = seconds * 1e3
    if round(milliseconds) < 1000:
        return f"{milliseconds:.3g} ms"
    return f"{seconds:.3g} s"


def timed_cells(work, case):
    """Time a case, and return its row of the table."""
    first_call_s, _ = best_of(0, case.function, case.floor)
    is_long = first_call_s > _LONG_S
    function_s, floor_s = best_of(0 if is_long else _FUNCTION_ROUNDS, case.function, case.floor)
    cells = [work.name, case.size, work.floor, as_duration(function_s), f"{function_s / floor_s:.3g}"]
    if not case.command:
        return [*cells, "", ""]

    command_s, import_s = best_of(
        0 if function_s > _LONG_S else _COMMAND_ROUNDS,
        functools.partial(run_command, case),
        functools.partial(run_python, "-c", f"import {work.floor_imports}"),
    )
    return [*cells, as_duration(command_s), f"{command_s / (import_s + floor_s):.3g}"]


def print_row(cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def works_named(names):
    """Return the works whose names begin with any of these. With no names, return all."""
    # This loads NumPy and torch, which must come after the choice of cores.
    from benchmarks.command_cases import WORKS

    if not names:
        return WORKS
    for name in names:
        if not any(work.name.startswith(name) for work in WORKS):
            raise SystemExit(f"no case's name begins with {name!r}; --list shows the names")
    return [work for work in WORKS if work.name.startswith(tuple(names))]


def main(names=(), only_small=False):
    works = works_named(names)
    logging.disable()
    print_row(COLUMNS)
    print_row(["---"] * len(COLUMNS))
    for work in works:
        sizes = [work.small] if only_small else [work.small, work.large]
        for size in sizes:
            with (
                tempfile.TemporaryDirectory() as folder,
                contextlib.chdir(folder),
                contextlib.redirect_stderr(io.StringIO()),
            ):
                cells = timed_cells(work, work.prepare(size))
            print_row(cells)


def run_from_command_line():
    parser = argparse.ArgumentParser(description="Time functions and commands beside a peer or a floor.")
    parser.add_argument("names", nargs="*", metavar="NAME", help="run only the cases whose names begin so")
    parser.add_argument("--small", action="store_true", help="leave out the large inputs")
    parser.add_argument("--list", action="store_true", help="print the names of the cases, and run nothing")
    arguments = parser.parse_args()

    # Use one core, as `python -m benchmarks commands` does.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    if arguments.list:
        for work in works_named(arguments.names):
            print(work.name)
    else:
        main(arguments.names, arguments.small)


if __name__ == "__main__":
    run_from_command_line()
