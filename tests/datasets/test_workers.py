import subprocess
import sys

# Spawned workers can import their task from a script, but not from a test module.
SCRIPT = """
import multiprocessing, os, signal, time
from pathlib import Path
from fiberhil.datasets.workers import run_all

def task(folder, presses):
    if presses:
        os.kill(os.getppid(), signal.SIGINT)
    time.sleep(60)
    (folder / "finished").touch()

if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        list(run_all(task, [(False,), (True,), (False,)], Path.cwd(), workers=2))
    except KeyboardInterrupt:
        print(len(multiprocessing.active_children()), "workers left")
"""


def test_ctrl_c_ends_the_workers_without_waiting_for_their_tasks(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    result = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("0 workers left\n", "")
    assert not (tmp_path / "finished").exists()
