"""GNPy's pins clash with ours, so `make test` gives it an environment of its own."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

import fiberhil as library
from fiberhil.simulator.edfa import Operation

PEER = Path(__file__).parents[3] / ".venv" / "gnpy" / "bin" / "python"


def largest_differences_db(fiberhil, source, tilt_db=0):
    """Return those of gain and of noise figure. GNPy is asked without tilt, which leaves its noise figure the same."""
    if not PEER.exists():
        pytest.skip("GNPy is not installed; `make test` does that")
    assert fiberhil("convert", source, "-o amp.json --to gnpy").status == 0
    (entry,), run = json.loads(Path("amp.json").read_text())["Edfa"], library.simulate(source)
    gains_db = np.linspace(entry["gain_min"], entry["gain_flatmax"], 4).tolist()
    asked = {
        "gains_db": gains_db,
        "frequency_thz": run.healthy.frequency_thz.tolist(),
        "input_dbm": run.scenario.operation.input_dbm,
    }
    command = [PEER, "-P", Path(__file__).with_name("gnpy_peer.py"), "amp.json", json.dumps(asked)]
    theirs = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    states = [
        run.amplifier.steady_state(Operation(gain_db=gain_db, tilt_db=tilt_db, input_dbm=asked["input_dbm"]))
        for gain_db in gains_db
    ]
    ours = [[state.channel_gain_db, state.channel_noise_figure_db] for state in states]
    assert gains_db[-1] > gains_db[0]
    return np.abs(np.subtract(theirs, ours)).max(axis=(0, 2))


def test_gnpy_gives_an_exported_unit_our_gain_and_noise_figure(fiberhil):
    Path("unit.toml").write_text("[channels]\ncount = 41")
    assert (largest_differences_db(fiberhil, Path("unit.toml")) < 0.2).all()


def test_gnpy_agrees_with_the_twin_of_a_real_unit(fiberhil, reference):
    fiberhil("fit -o twin.toml", reference / "edfa/twin/rdm1-co1_fit.csv")
    assert (largest_differences_db(fiberhil, Path("twin.toml")) < 0.2).all()


def test_an_export_holds_the_noise_figures_of_the_scenarios_tilt(fiberhil):
    Path("unit.toml").write_text("[channels]\ncount = 41\n[operation]\ntilt_db = -1.5")
    assert largest_differences_db(fiberhil, Path("unit.toml"), tilt_db=-1.5)[1] < 0.2
