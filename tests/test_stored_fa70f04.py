"""Every kind of file that the release at commit fa70f04 stored must still open whole.

That release made the files in stored/fa70f04/, from simulated data. They are never edited.
"""

import gzip
import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

from fiberhil.datasets.store import Dataset
from fiberhil.diagnosis.learning.storage import load_model
from fiberhil.diagnosis.twins.amplifier.recorded_channels import recorded_channels


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parent / "stored/fa70f04", tmp_path, dirs_exist_ok=True)
    for packed in tmp_path.glob("*.gz"):
        packed.with_suffix("").write_bytes(gzip.decompress(packed.read_bytes()))
    monkeypatch.chdir(tmp_path)


def arrays_in(path):
    """Read every array with h5py alone."""
    arrays = {}
    with h5py.File(path) as file:
        names = []
        file.visit(names.append)
        for name in names:
            if isinstance(file[name], h5py.Dataset):
                arrays[name] = file[name][:]
    return arrays


@pytest.mark.parametrize("path", ["amplifiers.h5", "traces.h5", "windows.h5", "unit.h5"])
def test_a_dataset_keeps_every_array(fiberhil, path):
    expected = arrays_in(path)
    with Dataset(path) as dataset:
        assert set(dataset.arrays) == set(expected)
        for name, values in expected.items():
            np.testing.assert_array_equal(dataset.read(name), values)
    assert fiberhil("inspect", path).status == 0


def test_a_model_that_takes_a_reference_gives_the_answers_that_it_gave():
    arrays = arrays_in("amplifiers.h5")
    answers = load_model("boosting").predict(arrays["x"][:2], reference=arrays["reference"][:2])
    expected = json.loads(Path("answers.json").read_text())["boosting"]
    np.testing.assert_allclose(answers, expected, atol=1e-5)


def test_a_recipe(fiberhil):
    assert fiberhil("generate recipe.toml -o new.h5").status == 0
    with Dataset("new.h5") as dataset:
        assert dataset.shape == (48, 8, 34)
        assert dataset.read("reference").shape == (48, 2, 34)


def test_the_twin_of_an_amplifier_matches_its_recording(fiberhil):
    with Dataset("unit.h5") as dataset:
        records = recorded_channels(dataset)
    recorded_gain_db = (records.output_dbm - records.input_dbm)[-1].mean()  # at 28 dB and -12 dBm
    (twin,) = fiberhil("simulate amplifier-twin.toml --json --gain-db 28 --input-dbm -12").json
    assert twin["healthy"]["true_gain_db"] == pytest.approx(recorded_gain_db, abs=0.05)


def test_the_twin_of_a_link(fiberhil):
    (twin,) = fiberhil("simulate link-twin.toml --json").json
    positions_m = [event["position_m"] for event in twin["events"]]
    assert positions_m == pytest.approx([0, 4000, 8251, 10_000, 15_000], abs=1)


def test_a_line(fiberhil):
    assert fiberhil("simulate line.toml -o line.csv").status == 0
    results = fiberhil("diagnose line.csv --json").json
    assert len(results) == 4


def test_a_cable_and_its_limits(fiberhil):
    assert fiberhil("simulate cable.toml -o job").status == 0
    printed = fiberhil("cable job/from_a job/from_b --limits limits.toml").out
    assert "6 closures: 19 pass, 5 fail" in printed  # three faults, and two crossed fibers


def test_a_journal_resumes(fiberhil):
    lines = Path("night.h5.partial/journal.jsonl").read_text().splitlines()
    _checksum, entry = lines[1].split(" ", 1)  # the first line holds the healthy reference
    first_window = json.loads(entry)["values"]
    printed = fiberhil("bench run campaign.toml --bench bench.toml -o night.h5").out
    assert "3 from an earlier run" in printed
    with Dataset("night.h5") as dataset:
        np.testing.assert_allclose(dataset.read("x")[0], first_window, rtol=1e-6)
