"""Datasets of a user's own classes and arrays, and rows as records."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fiberhil as library
from fiberhil.core.errors import InputError
from fiberhil.datasets.store import Dataset

LEVELS_DB = np.random.default_rng(0).normal(-30, 1, (40, 30))
NAMES = ["Water", "normal", "BEND", "water "] * 10
LINKS = np.repeat(np.arange(10), 4)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def generate(recipe, **keys):
    return library.generate(recipe, "made.h5", progress=False, **keys)


def test_arrays_become_windows_that_are_scaled_and_split_by_link():
    dataset = Dataset.from_arrays("a.h5", LEVELS_DB, pd.Series(NAMES), LINKS, origin="measured")
    assert dataset.description.class_names == ("normal", "bend", "Water")
    assert dataset.labels().tolist() == [2, 0, 1, 2] * 10
    np.testing.assert_allclose(dataset.read("x_db"), LEVELS_DB, atol=1e-5)
    assert (dataset.read("x").min(axis=1) == 0).all()
    assert np.bincount(dataset.read("split")).tolist() == [24, 8, 8]
    assert np.ptp(dataset.read("split").reshape(10, 4), axis=1).max() == 0
    model = library.train("boosting", dataset, rounds=2, progress=False)
    assert model.signature.classes == ("normal", "bend", "Water")


def test_a_measured_group_is_the_same_in_any_file_by_its_name():
    first = Dataset.from_arrays("a.h5", LEVELS_DB[:2], NAMES[:2], ["Route 1", "Route 2"])
    second = Dataset.from_arrays("b.h5", LEVELS_DB[2:5], NAMES[:3], ["route 3", "route 2", "route 0"])
    assert np.isin(second.group_ids(), first.group_ids()).tolist() == [False, True, False]


def test_arrays_of_traces_and_of_telemetry_come_back_as_records():
    traces = Dataset.from_arrays("a.h5", LEVELS_DB.T, 0, range(30), classes=["ok"], meta={"spacing_m": 0.5})
    assert traces.record(3).distance_m[-1] == 39 * 0.5
    readings = LEVELS_DB.reshape(40, 15, 2)
    telemetry = Dataset.from_arrays(
        "b.h5", readings, NAMES, LINKS, features=["pd1_dbm", "pd4_dbm"], split="test"
    )
    np.testing.assert_allclose(telemetry.record(-1)["pd4_dbm"], readings[-1, :, 1], atol=1e-5)
    assert len(telemetry.indices("test")) == 40


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"x": np.where(LEVELS_DB > -28, np.nan, LEVELS_DB)}, r"x\[\d+, \d+\] = nan is out of range"),
        ({"x": LEVELS_DB[0]}, "x has the shape"),
        ({"x": LEVELS_DB[:, :20]}, "need their spacing"),
        ({"x": LEVELS_DB.reshape(40, 10, 3)}, "features needs 3 different names"),
        ({"y": NAMES[:-1]}, "one value for each of 40 samples"),
        ({"y": [None, *NAMES[1:]]}, r"y\[0\] is missing"),
        ({"y": [*NAMES[:-1], np.nan]}, r"y\[39\] is missing"),
        ({"groups": np.where(LINKS == 1, np.nan, LINKS)}, r"groups\[4\] is missing"),
        ({"y": LINKS}, "give their names"),
        ({"y": LINKS, "classes": ["a", "b"]}, r"y\[8\] = 2 is out of range"),
        ({"split": ["train", "test"] * 20}, "group 0 is put in two splits"),
        ({"reference": LEVELS_DB[:5]}, "differ in length or shape"),
        ({"meta": {"../x": 1}}, "cannot name an array"),
    ],
)
def test_bad_arrays_are_refused_and_nothing_is_written(changes, message):
    with pytest.raises(InputError, match=message):
        Dataset.from_arrays("a.h5", **({"x": LEVELS_DB, "y": NAMES, "groups": LINKS} | changes))
    assert not list(Path().iterdir())


def test_one_number_fixes_a_faults_size():
    dataset = generate(
        "otdr-windows", count=8, classes=["normal", "splice2"], faults={"splice2": {"loss_db": 0.7}}
    )
    assert dataset.read("meta/true_loss_db")[dataset.labels() == 1] == pytest.approx([0.7] * 4)


def test_a_plot_shows_each_kind_of_unknown_fault_and_names_a_second_fault():
    facts = {"unknown_kind": ["", "", "ice", "fire"] * 10, "second_class": ["", "tap", "", ""] * 10}
    classes = ["normal", "bend", "unknown", "unknown"] * 10
    library.write(Dataset.from_arrays("a.h5", LEVELS_DB, classes, LINKS, meta=facts), "a.svg")
    for title in (
        "normal, sample 0",
        "bend + tap, sample 1",
        "unknown: ice, sample 2",
        "unknown: fire, sample 3",
    ):
        assert title in Path("a.svg").read_text()


def test_labels_take_any_class_name_and_point_out_a_slip():
    rows = ["file,class,group,position_m"]
    for link, name in enumerate(["Rodent damage", "rodent-damage", "splice", "rodent damge"]):
        library.write(library.simulate("link", seed=link).record, f"in/{link}.sor")
        rows += [f"{link}.sor,{name},{link},4000", f"{link}.sor,0,{link},2000"]
    Path("labels.csv").write_text("\n".join(rows))
    done = library.convert("in", "own.h5", labels="labels.csv", progress=False)
    assert done.dataset.description.class_names == ("normal", "Rodent damage", "splice")
    assert done.dataset.labels().tolist() == [1, 0, 1, 0, 2, 0, 0]
    (error,) = done.errors
    assert "line 8" in error
    assert "did you mean" in error


def test_a_row_of_traces_is_a_trace_with_its_settings_and_no_answers():
    dataset = generate("otdr-traces", count=8, points=512, reference=True)
    trace = dataset.record(7)
    np.testing.assert_array_equal(trace.level_db, dataset[7][0])
    np.testing.assert_array_equal(dataset.record(7, reference=True).level_db, dataset.read("reference", 7))
    for name in ("spacing_m", "start_m", "pulse_width_ns", "wavelength_nm"):
        assert getattr(trace, name) == dataset.read(f"meta/{name}", 7)
    assert (trace.origin, trace.events) == ("simulated", ())
    with pytest.raises(InputError, match="rows must lie from 0 to 7"):
        dataset.record(8)


def test_a_window_lies_where_its_fault_does():
    keys = {"classes": ["cut", "reflector"], "pulse_width_ns": 100, "split_ratio": 1, "snr_db": (25, 25)}
    dataset = generate("otdr-windows", count=8, **keys)
    for row in np.flatnonzero(dataset.labels() == 1):
        trace = dataset.record(row)
        rise_m = trace.distance_m[np.argmax(trace.level_db > trace.level_db[0] + 3)]
        assert rise_m == pytest.approx(dataset.read("meta/position_m", row), abs=1.5)
        assert trace.spacing_m == pytest.approx(1.02, abs=0.01)  # a tenth of 100 ns


def test_a_row_of_telemetry_is_diagnosed_against_its_reference():
    keys = {
        "classes": ["normal", "pump2"],
        "severity_db": (2, 2),
        "gain_db": (25, 25),
        "input_dbm": (-15, -15),
    }
    dataset = generate("edfa-itst", count=2, courses=["settled"], load_change_share=0, **keys)
    row = int(dataset.labels().argmax())
    assert np.diff(dataset.record(row).time_s).tolist() == [7 * 3600] * 39
    result = library.diagnose(dataset.record(row), reference=dataset.record(row, reference=True))
    assert result.verdict == "fail"


def test_a_row_of_a_line_is_the_telemetry_of_each_amplifier():
    dataset = generate("edfa-line", count=1, window=4)
    column = dataset.description.feature_names.index("amp3_pd4_dbm")
    np.testing.assert_array_equal(dataset.record(0)["amp3"]["pd4_dbm"], dataset[0][0][:, column])
