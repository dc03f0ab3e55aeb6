"""The examples of CONTRIBUTING.md, each put in its one place in a copy of the package."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from fiberhil.datasets.store import Dataset

SCRIPT = """
from fiberhil.cli.main import run
for command in (
    "simulate --fault both-pumps --severity 3 --json",
    "simulate --fault crush --json",
    "generate edfa-itst --count 13 -o edfa.h5",
    "generate otdr-windows --count 90 -o windows.h5",
    "train mlp windows.h5 -o model --epochs 1 --set hidden=5",
    "evaluate model windows.h5 --json",
    "bench check bench.toml --json",
):
    assert run(command.split()) == 0, command
"""


def test_a_fault_a_driver_and_a_model_each_take_one_place(pytestconfig, tmp_path, serve):
    root = pytestconfig.rootpath
    amplifier, fiber, driver, model = re.findall(
        r"```python\n(.*?)```", (root / "CONTRIBUTING.md").read_text(), re.DOTALL
    )
    package = shutil.copytree(root / "fiberhil", tmp_path / "fiberhil")
    text = (faults := package / "core/faults.py").read_text()
    for table, entry in (("AMPLIFIER_FAULTS", amplifier), ("FIBER_FAULTS", fiber)):
        end = text.index("\n}\n", text.index(f"{table} = {{")) + 1
        text = text[:end] + entry + text[end:]
    faults.write_text(text)
    (package / "instruments/drivers/simple.py").write_text(driver)
    (package / "diagnosis/models/networks/mlp.py").write_text(model)
    address = serve().addresses["power_meter"]
    (tmp_path / "bench.toml").write_text(f'[power_meter]\ndriver = "simple-meter"\naddress = "{address}"')

    # Changed faults mean new kernels, and they need not be fast.
    settings = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "kernels"), "NUMBA_OPT": "0"}
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT], cwd=tmp_path, env=settings, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    pumps, link, score, meter = (
        json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")
    )
    for pump in ("pump1_current_ma", "pump2_current_ma"):  # half the slope, over the nominal threshold
        assert (pumps["faulty"][pump] - 55) / (pumps["healthy"][pump] - 55) == pytest.approx(
            10**0.3, rel=1e-2
        )
    assert [event["true_loss_db"] for event in link["events"] if event["kind"] == "crush"] == [2]
    assert link["events"][-1]["kind"] == "end"
    assert sorted(Dataset(tmp_path / "edfa.h5").labels()) == list(range(13))
    assert score["parameters"] == (30 + 1) * 5 + (5 + 1) * 9
    assert "tap/bad-splice/bend/crush" in score["per_group"]
    assert meter["power_dbm"] == pytest.approx(15.1, abs=0.2)
