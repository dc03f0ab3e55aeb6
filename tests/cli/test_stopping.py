"""Ctrl-C at the moments when it does harm. A signal sent from outside would seldom meet them."""

import subprocess
import sys

import pytest

# Presses Ctrl-C on entering the last of some functions, having passed through the others in order.
PRESSING = """
import signal, sys
from fiberhil.cli.main import main

signal.signal(signal.SIGINT, getattr(signal, sys.argv.pop(1)))
ahead = sys.argv.pop(1).split()

def watch(frame, *_):
    if frame.f_code.co_name == ahead[0]:
        del ahead[0]
    if not ahead:
        sys.settrace(None)
        print("pressed", flush=True)
        signal.raise_signal(signal.SIGINT)

sys.settrace(watch)
main()
"""


def convert(source, target, functions, handler="default_int_handler"):
    command = [sys.executable, "-c", PRESSING, handler, functions, "convert", source, "-o", target]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize(
    "functions",
    [
        "convert field __set_name__",
        "layouts note",
        "open_checked collect",
        "batches remove",
        "append write",
        "append truncate",
    ],
    ids=["importing", "listing arrays", "checking links", "in a finalizer", "writing", "closing"],
)
def test_ctrl_c_is_one_line_and_leaves_nothing(data, tmp_path, functions):
    result = convert(data / "edfa.h5", tmp_path / "a.h5", functions)
    assert (result.stdout, result.stderr.strip(), result.returncode) == (
        "pressed\n",
        "Error: interrupted",
        130,
    )
    assert not list(tmp_path.iterdir())


def test_a_background_job_still_ignores_ctrl_c(data, tmp_path):
    result = convert(data / "edfa.h5", tmp_path / "a.h5", "append write", handler="SIG_IGN")
    assert result.stdout.startswith("pressed")
    assert result.returncode == 0
    assert (tmp_path / "a.h5").exists()
