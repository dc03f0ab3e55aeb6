from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from fiberhil.core.faults import AMPLIFIER_CLASSES
from fiberhil.core.telemetry import FEATURE_NAMES
from fiberhil.datasets.recipes import EdfaItst
from fiberhil.datasets.splits import SplitShares
from fiberhil.simulator.edfa import Operation


@pytest.fixture(scope="module")
def windows():
    return EdfaItst(window=2).make(0, 4800)


def test_the_default_is_the_papers_shape():
    recipe = EdfaItst()
    rounds = Counter(recipe.splits.place(number)[0] for number in range(recipe.total // 12))
    assert rounds == {0: 2905, 1: 726, 2: 1432}
    batch = recipe.make(0, 36)
    assert batch["x"].shape == (36, 40, 34)
    assert set(zip(batch["y"], batch["split"], strict=True)) == {
        (y, split) for y in range(12) for split in range(3)
    }


@given(st.integers(1, 50), st.integers(0, 50), st.integers(0, 50))
def test_each_split_numbers_its_items_without_gap(train, validation, test):
    shares = SplitShares(train=train, validation=validation, test=test)
    places = sorted(shares.place(item) for item in range(2 * shares.period))
    assert places == [
        (split, rank) for split, n in enumerate((train, validation, test)) for rank in range(2 * n)
    ]


def test_no_unit_is_in_two_splits(windows):
    assert len(set(zip(windows["group"], windows["split"], strict=True))) == len(set(windows["group"])) > 50


@pytest.mark.parametrize(
    "name", ["severity_db", "fault_age_h", "exponent", "gain_db", "input_dbm", "temperature_c"]
)
def test_every_class_has_the_same_laws(windows, name):
    first = int(name == "severity_db")
    classes = [windows[f"meta/{name}"][windows["y"] == label] for label in range(first, 12)]
    assert stats.kruskal(*classes).pvalue > 1e-3


def test_the_output_limit_holds(windows):
    last = windows["x"][:, -1]
    over = windows["meta/gain_db"] + last[:, FEATURE_NAMES.index("pd1_dbm")] > 20.85
    assert over.mean() > 0.1
    assert last[over, FEATURE_NAMES.index("output_limited")].all()
    assert last[:, FEATURE_NAMES.index("pd4_dbm")].max() < 20.85


def test_a_samples_labels_reproduce_its_telemetry():
    recipe = EdfaItst(input_drift_db=0, daily_swing_c=0, partial_load_share=0, seed=3)
    batch = recipe.make(24, 48)
    for x, y, group, index in zip(batch["x"], batch["y"], batch["group"], range(24), strict=True):
        known = {
            name: float(batch[f"meta/{name}"][index]) for name in ("gain_db", "input_dbm", "temperature_c")
        }
        fault = {AMPLIFIER_CLASSES[y]: batch["meta/severity_db"][index]}
        state = recipe.unit(group).steady_state(Operation(**known), fault)
        for name in ("pump1_current_ma", "pump2_current_ma", "voa_drive_v"):
            assert x[-1, FEATURE_NAMES.index(name)] == pytest.approx(
                state.readings[name], rel=0.012, abs=0.005
            )
        assert batch["meta/true_gain_db"][index] == pytest.approx(state.true_gain_db, abs=0.01)


def test_a_sample_depends_on_the_seed_and_its_index_alone():
    whole = EdfaItst(window=3).make(0, 64)["x"]
    np.testing.assert_array_equal(EdfaItst(window=3, count=50).make(31, 50)["x"], whole[31:50])
    assert not np.array_equal(EdfaItst(window=3, seed=1).make(0, 64)["x"], whole)
    assert len(np.unique(whole, axis=0)) == 64
