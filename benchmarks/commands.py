"""Every public function and its command, on a small and a large input, beside a peer or a floor.

    python -m benchmarks.commands [NAME...]

A function is timed warm. A command is timed from a cold start, against the floor plus importing the floor's library.
"""

import contextlib
import io
import logging
import subprocess
import sys
import tempfile

from benchmarks.command_cases import CASES
from benchmarks.measure import best_of

_LONG_S = 2.0  # work that takes longer is timed once


def process(*words):
    return lambda: subprocess.run([sys.executable, *words], capture_output=True, check=True)


def shown(seconds):
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def row(name, floor_name, library, case):
    ours_s, floor_s = best_of(0, case.ours, case.floor)
    ours_s, floor_s = best_of(0 if ours_s > _LONG_S else 4, case.ours, case.floor)
    cells = [name, case.size, floor_name, shown(ours_s), f"{ours_s / floor_s:.3g}"]
    if case.command:
        command, start = process("-m", "fiberhil", *case.command.split()), process("-c", f"import {library}")
        command_s, start_s = best_of(0 if ours_s > _LONG_S else 2, command, start)
        cells += [shown(command_s), f"{command_s / (start_s + floor_s):.3g}"]
    return f"| {' | '.join(cells + [''] * (7 - len(cells)))} |"


def main(*wanted):
    logging.disable()
    print(
        "| Work | Input | Peer or floor | Function | Ratio | Command | Ratio |\n|---|---|---|---|---|---|---|"
    )
    for name, (floor_name, library, sizes, make) in CASES.items():
        for size in sizes if not wanted or name.startswith(wanted) else ():
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                with contextlib.redirect_stderr(io.StringIO()):
                    line = row(name, floor_name, library, make(size))
                print(line, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
