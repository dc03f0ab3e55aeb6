"""Run fiberhil from a clone: `python cli.py simulate --fault pump1`."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

VENV = Path(__file__).resolve().parent / ".venv"


def launch() -> None:
    """Run the command here if the dependencies are installed, or else in the `.venv` that `make` has built."""
    if all(importlib.util.find_spec(name) for name in ("click", "numba", "simpy")):
        from fiberhil.cli.main import main

        main()
        return

    is_windows = os.name == "nt"
    python = VENV / ("Scripts/python.exe" if is_windows else "bin/python")
    is_in_venv = Path(sys.prefix).resolve() == VENV.resolve()
    if is_in_venv or not python.exists():
        sys.exit("fiberhil's dependencies are not installed. Run `make demo`, or `pip install .`")
    command = [str(python), *sys.argv]
    if is_windows:  # which cannot replace a running process
        sys.exit(subprocess.call(command))
    os.execv(python, command)


if __name__ == "__main__":
    launch()
