"""Run fiberhil from a clone: `python cli.py simulate --fault pump1`."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

VENV = Path(__file__).resolve().parent / ".venv"


def launch() -> None:
    python = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if all(importlib.util.find_spec(name) for name in ("click", "numba", "simpy")):
        from fiberhil.cli.main import main

        main()
    elif python.exists() and Path(sys.prefix).resolve() != VENV.resolve():
        # `make` built .venv but the shell has not activated it.
        command = [str(python), *sys.argv]
        if os.name == "nt":
            sys.exit(subprocess.call(command))
        os.execv(python, command)
    else:
        sys.exit("fiberhil's dependencies are not installed. Run `make demo`, or `pip install .`")


if __name__ == "__main__":
    launch()
