"""The released tree, to time against."""

import os
import subprocess
import sys
from pathlib import Path

RELEASE, ROOT = "13bb686", Path(__file__).parents[1]


def unpack(folder):
    command = ["git", "archive", RELEASE, "fiberhil"]
    archive = subprocess.run(command, cwd=ROOT, capture_output=True, check=True)
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return Path(folder)


def run(source, *words):
    """Run a command of the tree in `source`, and return its processor time [s]."""
    settings = os.environ | {"PYTHONPATH": str(source), "OMP_NUM_THREADS": "1"}
    command, before = [sys.executable, "-m", "fiberhil", *map(str, words)], os.times()
    subprocess.run(command, cwd=source, env=settings, capture_output=True, check=True)
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system
