import tomllib

import h5py
import numpy as np
import pytest
from scipy import stats

from fiberhil.core.examples import examples
from fiberhil.core.faults import EVENT_KINDS
from fiberhil.datasets.generation import generate
from fiberhil.datasets.recipes import RECIPES, OtdrTraces, OtdrWindows, PonAttacks


@pytest.fixture(scope="module")
def windows():
    return OtdrWindows().make(0, 2400)


@pytest.mark.parametrize("name", ["otdr-windows", "pon-attacks", "otdr-traces"])
def test_examples_show_the_true_defaults(name):
    assert RECIPES[name](**tomllib.loads(examples()[name])).resolved() == RECIPES[name]().resolved()


@pytest.mark.parametrize(
    "recipe", [OtdrWindows(), PonAttacks(), OtdrTraces(points=512)], ids=lambda recipe: recipe.recipe
)
def test_a_sample_depends_on_its_index_alone_and_no_link_is_in_two_splits(recipe):
    whole = recipe.make(0, 64)
    np.testing.assert_array_equal(recipe.make(13, 50)["x"], whole["x"][13:50])
    assert len(np.unique(whole["x"], axis=0)) == 64
    assert len(set(zip(whole["group"], whole["split"], strict=True))) == len(set(whole["group"]))
    assert set(whole["split"]) == {0, 1, 2}


def test_windows_are_scaled_as_in_the_papers_and_keep_their_levels(windows):
    x, level_db = windows["x"], windows["x_db"]
    assert x.shape == level_db.shape == (2400, 30)
    assert np.bincount(windows["y"]).tolist() == [300] * 8
    np.testing.assert_allclose(
        x * np.ptp(level_db, axis=1)[:, None] + level_db.min(axis=1)[:, None], level_db, atol=1e-4
    )


@pytest.mark.parametrize("name", ["snr_db", "edge_sample", "position_m"])
def test_only_the_fault_tells_the_class(windows, name):
    assert (
        stats.kruskal(*(windows[f"meta/{name}"][windows["y"] == label] for label in range(8))).pvalue > 1e-3
    )


def test_the_snr_label_is_the_windows_own():
    batch = PonAttacks(snr_db=(7, 7), imbalance=300, split_ratio=1).make(0, 304)
    scatter_db = np.diff(batch["x_db"][batch["y"] == 0], axis=1).std() / np.sqrt(2)
    assert scatter_db == pytest.approx(2.17 * 10 ** (-7 / 5), rel=0.04)


def test_a_windows_step_is_its_apparent_loss(windows):
    chosen = np.isin(windows["y"], (1, 3)) & (windows["meta/snr_db"] > 15) & (windows["meta/edge_sample"] < 9)
    error_db = (windows["x_db"][:, 0] - windows["x_db"][:, -1] - windows["meta/apparent_loss_db"])[chosen]
    assert chosen.sum() > 100
    assert np.median(np.abs(error_db)) < 0.04


def test_tap_and_bend_of_equal_loss_are_alike_and_a_second_wavelength_separates_the_splice():
    equal = {"loss_db": [1, 1], "reflective_share": 0}
    faults = {"tap": equal, "bend": equal, "bad-splice": equal}
    batch = OtdrWindows(faults=faults, second_wavelength_nm=1550, split_ratio=1, snr_db=(20, 20)).make(0, 800)
    tap, splice, bend = (
        (batch["x_db"][:, 0] - batch["x_db"][:, -1])[batch["y"] == label] for label in (1, 2, 3)
    )
    assert batch["x"].shape == (800, 30, 2)
    assert stats.kruskal(tap[:, 0], splice[:, 0], bend[:, 0]).pvalue > 0.01
    assert stats.kruskal(tap[:, 1], bend[:, 1]).pvalue > 0.01
    assert np.median(splice[:, 1]) == pytest.approx(1, abs=0.05)
    assert np.median(bend[:, 1]) < 0.5


def test_the_imbalance_is_settable():
    assert np.bincount(PonAttacks(imbalance=20).make(0, 48)["y"]).tolist() == [40, 2, 2, 2, 2]


def test_a_trace_less_its_reference_shows_the_labelled_fault():
    recipe = OtdrTraces(
        reference=True, fault_count=(1, 1), fault_kinds=["bend"], pon_share=0, profiles=["pon"], points=4096
    )
    batch = recipe.updated(field_parts=False).make(0, 200)
    rows = np.flatnonzero(batch["events/kind"] == EVENT_KINDS.index("bend"))
    assert batch["events/sample"][rows].tolist() == list(range(200))
    errors_db = []
    for sample, row in enumerate(rows):
        at, end = (
            int((metres - batch["meta/start_m"][sample]) / batch["meta/spacing_m"][sample])
            for metres in (batch["events/position_m"][row], batch["meta/length_m"][sample])
        )
        change_db = batch["reference"][sample] - batch["x"][sample]
        pulse = int(batch["meta/pulse_width_ns"][sample] / 9.8 / batch["meta/spacing_m"][sample])
        if 50 < at < min(end, 4096) - 200 and pulse < 12 and batch["events/snr_db"][row] > 12:
            errors_db.append(
                np.median(change_db[at + 50 : at + 200])
                - np.median(change_db[:at])
                - batch["events/true_loss_db"][row]
            )
    assert len(errors_db) > 25
    assert np.quantile(np.abs(errors_db), 0.8) < 0.05


def test_traces_span_the_instruments_and_are_finite():
    batch = OtdrTraces(points=1024, fault_count=(0, 12)).make(0, 600)
    assert np.isfinite(batch["x"]).all()
    assert set(batch["events/kind"]) == set(range(1, len(EVENT_KINDS)))
    assert len(set(batch["meta/profile"])) == 7
    assert ((batch["y"] == 0) == (batch["meta/fault_count"] == 0)).all()


def test_two_workers_write_the_same_traces_and_events_as_one(tmp_path):
    def arrays(workers):
        generate(OtdrTraces(count=40, points=262_144), path := tmp_path / f"{workers}.h5", workers=workers)
        with h5py.File(path) as file:
            return [file[name][:] for name in ("x", "y", "events/sample", "events/branch", "meta/profile")]

    np.testing.assert_equal(arrays(1), arrays(2))
