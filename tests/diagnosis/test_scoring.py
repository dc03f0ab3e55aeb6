"""Scoring a user's own model, and the figures that every model gets."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import metrics as sklearn_metrics
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

import fiberhil as library
from fiberhil.core.errors import InputError
from fiberhil.datasets.contents import Description, labels, meta
from fiberhil.datasets.writing import write_dataset
from fiberhil.diagnosis.learning import metrics
from fiberhil.diagnosis.models.base import Classifier

TIMES = {"model", "parameters", "training_s", "latency_ms", "samples_per_s"}
TEST_SPLIT = 2


def without_times(score):
    return {name: value for name, value in score.to_dict().items() if name not in TIMES}


def small_dataset(path, class_names, y, x, group=None, **facts):
    """Write a test set whose samples hold whatever the test wants its model to answer."""
    group = np.arange(len(y)) if group is None else group
    batch = {"x": np.asarray(x, np.float32)} | labels(y, group, TEST_SPLIT) | meta(**facts)
    write_dataset(path, Description("otdr-windows", class_names, ("level",), "simulated"), [batch])
    return library.read(path)


@pytest.fixture(scope="module")
def windows(data):
    return library.read(data / "windows.h5")


@pytest.fixture(scope="module")
def estimator(windows):
    x, y = windows[windows.indices("train")]
    return LogisticRegression(max_iter=500).fit(x.astype(float), y)


def test_one_model_gets_the_same_scores_in_each_of_its_four_forms(windows, estimator):
    x, y = windows[windows.indices("test")]
    module = torch.nn.Sequential(torch.nn.Dropout(0.5), torch.nn.Linear(30, 8).double())
    module[1].weight.data = torch.tensor(estimator.coef_)
    module[1].bias.data = torch.tensor(estimator.intercept_)

    expected = library.evaluate(estimator, windows)
    assert expected.accuracy == pytest.approx(estimator.score(x, y))
    forms = [
        module,
        lambda batch: estimator.predict_proba(batch["x"]),
        estimator.predict_proba(x),
        estimator.predict_proba(windows.read("x")),
    ]
    for form in forms:
        score = library.evaluate(form, windows)
        assert score.headline == pytest.approx(expected.headline, nan_ok=True)
        assert score.cross_entropy == pytest.approx(expected.cross_entropy)
    assert module.training


def test_our_model_scores_the_same_when_it_is_wrapped_in_a_function(windows):
    model = library.train("boosting", windows, rounds=5, progress=False)

    def wrapped(batch):
        return model.predict(batch["x"], span_db=np.ptp(batch["x_db"], axis=1))

    assert without_times(library.evaluate(wrapped, windows)) == without_times(
        library.evaluate(model, windows)
    )


def test_an_estimator_may_know_some_classes_by_name_and_its_columns_from_a_frame(windows):
    frame = windows.to_frame()
    columns = ["meta_snr_db", *frame.columns[-30:]]
    train = frame[(frame.split == "train") & frame["class"].isin(["cut", "bend", "normal"])]
    test = frame[frame.split == "test"]
    estimator = LinearSVC().fit(train[columns], train["class"].astype(str))
    expected = estimator.score(test[columns], test["class"].astype(str))
    assert library.evaluate(estimator, windows).accuracy == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "inputs"), [("windows.h5", {"x", "x_db", "meta/snr_db"}), ("edfa.h5", {"x", "reference"})]
)
def test_a_batch_does_not_give_the_answer_away(data, name, inputs):
    classes = len(library.read(data / name).description.class_names)
    seen = set()

    def guess(batch):
        seen.update(batch)
        return np.full((len(batch["x"]), classes), 1 / classes)

    library.evaluate(guess, data / name)
    assert inputs <= seen <= inputs | {"meta/pulse_width_ns", "meta/wavelength_nm"}


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda batch: batch["y"], "KeyError: 'y'.*a batch is a dictionary of x, x_db"),
        (lambda batch: batch["x"][:, :3], r"shape \(\d+, 3\).*normal, tap"),
        (lambda batch: batch["x"][:, :8], "not probabilities: a row adds up to"),
        (lambda batch: -batch["x"][:, :8], "not probabilities.*apply a softmax"),
        (lambda batch: None, "it gave None"),
        (np.full(160, 8), "the class 8, and the classes are numbered from 0 to 7"),
        (["bnd"] * 160, "did you mean 'bend'"),
        (lambda batch: np.full((len(batch["x"]), 8), np.nan), "not probabilities: a row holds NaN"),
        (lambda batch: "cut", "not an array of numbers"),
        (np.full((7, 8), 1 / 8), "7 rows.*160 samples of the test split"),
        (LogisticRegression(), "has not been fitted"),
        (LogisticRegression, "is a class"),
        (7, "must be a trained model"),
    ],
)
def test_a_model_that_cannot_be_scored_is_told_why(windows, model, message):
    with pytest.raises(InputError, match=message):
        library.evaluate(model, windows)


def test_classes_name_the_columns_of_a_users_model_and_choose_the_samples_of_ours(windows):
    is_bad_splice = windows.read("y") == windows.description.class_names.index("bad-splice")
    answers = np.column_stack([is_bad_splice, ~is_bad_splice])
    score = library.evaluate(answers, windows, classes=["Bad_splice", "normal"])
    assert (score.figures["samples"], score.accuracy) == (40, 1)
    with pytest.raises(InputError, match="did you mean 'bad-splice'"):
        library.evaluate(answers, windows, classes=["bad-splise", "normal"])

    model = library.train("boosting", windows, rounds=2, progress=False)
    recall = library.evaluate(model, windows).figures["per_class"]["cut"]["recall"]
    assert library.evaluate(model, windows, classes="cut").accuracy == recall


def test_a_spread_fault_is_found_anywhere_on_its_stretch_and_keeps_its_own_name(tmp_path):
    recipe = {"recipe": "otdr-traces", "faults": {"water": {"loss_db": [1, 2], "length_m": [400, 400]}}}
    settings = {
        "classes": ["normal", "water"],
        "fault_count": (1, 1),
        "length_m": (3000, 5000),
        "pon_share": 0,
    }
    data = library.generate(recipe | settings, tmp_path / "a.h5", count=12, points=4096, progress=False)
    is_water = data.read("events/kind") == data.event_kinds.index("water")
    starts_m = iter(data.read("events/position_m")[is_water])
    score = library.evaluate(lambda trace: [(next(starts_m) + 300, 1.5)], data, split="all")
    assert score.figures["by"]["kind"]["water"]["recall"] == 1


def test_the_command_scores_a_python_file_and_an_array(fiberhil, data):
    Path("mine.py").write_text(
        "import numpy as np\n"
        "def predict(batch):\n    return np.eye(8)[batch['x'].argmax(axis=1) % 8]\n"
        "def broken(batch):\n    return 1 / 0\n"
    )
    x, y = library.read(data / "other.h5")[:]
    np.save("answers.npy", np.eye(8)[x.argmax(axis=1) % 8])
    for model in ("mine.py:predict --report mine.html", "answers.npy"):
        (figures,) = fiberhil("evaluate", model, data / "other.h5", "--split all --json").json
        assert figures["accuracy"] == pytest.approx(np.mean(x.argmax(axis=1) % 8 == y))
    assert all(word in Path("mine.html").read_text() for word in ("Confusion", "ROC", "trivial guess"))

    failed = fiberhil("evaluate mine.py:broken", data / "other.h5")
    assert (failed.status, failed.err.count("\n")) == (2, 1)
    assert "mine.py, line 5" in failed.err
    Path("answers.npy").write_text("0.5,0.5")
    assert "not an array of numbers" in fiberhil("evaluate answers.npy", data / "other.h5").err


def test_either_of_two_faults_counts_as_right(tmp_path):
    answers = [[0.1, 0.8, 0.1], [0.1, 0.1, 0.8], [0.8, 0.1, 0.1], [0.1, 0.1, 0.8]]
    second = np.array(["cut", "cut", "cut", ""], "S8")
    data = small_dataset(
        tmp_path / "a.h5", ("normal", "bend", "cut"), [1, 1, 1, 1], answers, second_class=second
    )
    score = library.evaluate(lambda batch: batch["x"], data)
    assert score.accuracy == 0.5
    assert score.calibration_error == pytest.approx(0.8 - 0.5)
    assert score.cross_entropy == pytest.approx(-np.log([0.9, 0.9, 0.2, 0.1]).mean())
    assert score.headline["trivial_accuracy"] == 1


def test_unknown_faults_are_left_out_of_accuracy_and_give_an_auroc(tmp_path):
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1, 2], 40)
    unfamiliarity = (rng.normal(size=120) + (y == 2)).astype(np.float32)
    kinds = np.where(y == 2, np.resize([b"water", b"ice"], 120), b"")
    distinguishable = (y == 2) & (np.arange(120) < 110)
    x = np.column_stack([y == 0, y != 0, unfamiliarity])
    data = small_dataset(
        tmp_path / "a.h5",
        ("normal", "cut", "unknown"),
        y,
        x,
        unknown_kind=kinds,
        distinguishable=distinguishable,
    )

    def predict(batch):
        return batch["x"][:, :2], batch["x"][:, 2]

    predict.unknown_above = 0.5
    score = library.evaluate(predict, data, report=tmp_path / "a.html")
    counted = (y < 2) | distinguishable
    water = counted & (kinds != b"ice")
    assert (score.headline["samples"], score.accuracy) == (80, 1)
    assert score.headline["unknown_auroc"] == pytest.approx(
        sklearn_metrics.roc_auc_score(y[counted] == 2, unfamiliarity[counted])
    )
    assert score.figures["per_unknown_kind"]["water"]["auroc"] == pytest.approx(
        sklearn_metrics.roc_auc_score(y[water] == 2, unfamiliarity[water])
    )
    assert score.headline["known_flagged"] == np.mean(unfamiliarity[y < 2] > 0.5)
    assert score.headline["unknown_flagged"] == np.mean(unfamiliarity[distinguishable] > 0.5)
    assert "water" in str(score)


def test_one_of_our_models_is_scored_by_its_own_unfamiliarity(windows, tmp_path, monkeypatch):
    model = library.train("boosting", windows, rounds=2, inputs="plain", progress=False)
    y = np.repeat([0, 1], 10)
    x = np.random.default_rng(0).random((20, 30)) + y[:, None]
    data = small_dataset(tmp_path / "a.h5", ("normal", "unknown"), y, x)
    by_default = sklearn_metrics.roc_auc_score(y, 1 - model.predict(x).max(axis=1))
    assert library.evaluate(model, data).headline["unknown_auroc"] == pytest.approx(by_default)
    assert type(model).unfamiliarity is Classifier.unfamiliarity

    monkeypatch.setattr(type(model), "unfamiliarity", lambda self, block: block.x[:, 0, 0], raising=False)
    model.unknown_above = 1.0
    headline = library.evaluate(model, data).headline
    assert (headline["unknown_auroc"], headline["known_flagged"], headline["unknown_flagged"]) == (1, 0, 1)


def test_the_interval_counts_links_and_not_samples(tmp_path):
    """Each of 100 links is wholly right or wholly wrong, so its 10 samples say no more than one would."""
    is_right = np.repeat(np.arange(100) % 2, 10)
    x = np.column_stack([is_right, 1 - is_right])
    data = small_dataset(tmp_path / "a.h5", ("normal", "cut"), np.zeros(1000), x, np.arange(1000) // 10)
    headline = library.evaluate(lambda batch: batch["x"], data).headline
    half_width = 1.96 * math.sqrt(0.5 * 0.5 / 100)
    assert headline["accuracy_low"] == pytest.approx(0.5 - half_width, abs=0.015)
    assert headline["accuracy_high"] == pytest.approx(0.5 + half_width, abs=0.015)


def test_a_perfect_model_passes_no_ceiling_and_stands_beside_a_trivial_guess(windows):
    figures = library.evaluate(np.eye(8)[windows.read("y")], windows).to_dict()
    assert (figures["accuracy"], figures["accuracy_ceiling"]) == (1, None)
    assert figures["trivial"]["accuracy"] == pytest.approx(1 / 8)
    assert figures["trivial"]["cross_entropy"] == pytest.approx(math.log(8))


def test_the_roc_curve_is_scikit_learns():
    rng = np.random.default_rng(0)
    is_positive = rng.random(300) < 0.3
    score = (rng.normal(size=300) + is_positive).round(1)
    false_rates, true_rates, _ = sklearn_metrics.roc_curve(is_positive, score)
    grid = np.linspace(0.001, 0.999, 50)
    assert metrics.roc_curve(is_positive, score, grid) == pytest.approx(
        np.interp(grid, false_rates, true_rates)
    )


@pytest.fixture(scope="module")
def traces(tmp_path_factory):
    path = tmp_path_factory.mktemp("traces") / "traces.h5"
    return library.generate("otdr-traces", path, count=30, seed=3, points=2048, pon_share=0, progress=False)


def everywhere(trace):
    return [(position_m, 0.0) for position_m in trace.distance_m[::4]]


def test_reporting_events_everywhere_gives_a_low_precision(traces, shoot):
    assert library.evaluate(everywhere, traces, split="all").precision < 0.05
    against_a_table = library.evaluate(everywhere, shoot("a.sor"))
    assert against_a_table.recall == 1
    assert against_a_table.precision < 0.05


def test_events_that_are_off_by_a_known_amount_give_that_error(traces):
    rows = iter(range(len(traces)))
    columns = {name: traces.read(f"events/{name}") for name in traces.names("events")}

    def nearly_true(trace):
        assert not trace.events
        own = (columns["sample"] == next(rows)) & columns["visible"]
        return zip(columns["position_m"][own] + 0.5, columns["apparent_loss_db"][own] + 0.03, strict=True)

    headline = library.evaluate(nearly_true, traces, split="all").headline
    assert (headline["recall"], headline["precision"], headline["recall_low"]) == (1, 1, 1)
    assert headline["median_position_error_m"] == pytest.approx(0.5)
    assert headline["median_loss_error_db"] == pytest.approx(0.03)
    assert headline["trivial_recall"] < 0.3


def test_an_infinite_loss_marks_the_fibers_end(shoot):
    path = shoot("a.sor")
    end_m = library.read(path).events[-1].position_m
    assert library.evaluate(lambda trace: [(end_m, math.inf)], path).fiber_ends == 1
    assert library.evaluate(lambda trace: [(end_m / 2, math.inf)], path).fiber_ends == 0
    assert math.isnan(library.evaluate(lambda trace: [], path).fiber_ends)


def test_a_function_for_whole_traces_may_take_a_batch(traces):
    classes = len(traces.description.class_names)
    score = library.evaluate(
        lambda batch: np.eye(classes)[np.zeros(len(batch["x"]), int)], traces, split="all"
    )
    assert score.accuracy == np.mean(traces.read("y") == 0)
    with pytest.raises(InputError, match=r"list of \(position_m, loss_db\)"):
        library.evaluate(lambda trace: [100.0], traces)
    with pytest.raises(InputError, match=r"given a Trace.*'levels'.*given a batch"):
        library.evaluate(lambda trace: trace.levels, traces)


def test_a_sample_cannot_be_told_from_its_place_in_a_batch(tmp_path):
    """The file is sorted by class, and each sample holds its own row number."""
    y = np.repeat([0, 1], 600)
    x = np.tile(np.arange(len(y))[:, None], 30)
    dataset = small_dataset(tmp_path / "sorted.h5", ("normal", "cut"), y, x)
    seen = []

    def by_order(batch):
        places = len(seen) + np.arange(len(batch["x"]))
        seen.extend(places)
        return np.eye(2)[(places >= 600).astype(int)]

    assert library.evaluate(by_order, dataset).accuracy == pytest.approx(0.5, abs=0.05)
    assert library.evaluate(lambda batch: (batch["x"][:, 0] >= 600).astype(int), dataset).accuracy == 1


def test_answers_return_to_their_samples_across_datasets_and_pools(tmp_path, monkeypatch):
    monkeypatch.setattr("fiberhil.diagnosis.models.samples._STRETCH_BYTES", 1000)
    monkeypatch.setattr("fiberhil.diagnosis.learning.functions._POOL_BYTES", 3000)
    rng = np.random.default_rng(0)
    datasets = []
    for name in ("a.h5", "b.h5"):
        y = rng.integers(2, size=70)
        datasets.append(small_dataset(tmp_path / name, ("normal", "cut"), y, np.tile(y[:, None], 30)))
    score = library.evaluate(lambda batch: batch["x"][:, 0].astype(int), datasets)
    assert (score.figures["samples"], score.accuracy) == (140, 1)


def test_predicted_classes_and_named_columns_score_as_probabilities_do(windows, estimator):
    x, y = windows[windows.indices("test")]
    names = np.array(windows.description.class_names)
    predicted = estimator.predict(x)
    frame = pd.DataFrame(estimator.predict_proba(x), columns=np.char.upper(names))
    by_name = LogisticRegression(max_iter=500)
    train_x, train_y = windows[windows.indices("train")]
    by_name.fit(train_x.astype(float), np.char.title(names)[train_y])
    forms = [
        predicted,
        names[predicted].tolist(),
        pd.Series(names[predicted]),
        torch.tensor(predicted),
        frame[sorted(frame.columns)],
        by_name,
        lambda batch: [estimator.predict_proba(batch["x"]), batch["x"][:, 0]],
        lambda batch: (estimator.predict(batch["x"]), batch["x"][:, 0]),
    ]
    for form in forms:
        assert library.evaluate(form, windows).accuracy == pytest.approx(np.mean(predicted == y))
    with pytest.raises(InputError, match="none for tap"):
        library.evaluate(frame.rename(columns={"TAP": "eavesdropping"}), windows)


def test_the_training_data_gives_the_numbers_of_a_users_classes(tmp_path):
    x = np.random.default_rng(0).random((20, 30))
    train = library.Dataset.from_arrays(tmp_path / "a.h5", x, ["cut", "water"] * 10, range(20))
    test = small_dataset(tmp_path / "b.h5", ("water", "cut"), [0, 0, 0, 1], x[:4] / 2)
    always_second = np.ones(4, int)
    assert library.evaluate(always_second, test).accuracy == 0.25
    assert library.evaluate(always_second, test, trained_on=train).accuracy == 0.75


def test_a_class_may_have_a_space_or_a_comma_in_its_name(tmp_path):
    names = ["normal", "rodent damage", "wet, frozen"]
    x = np.random.default_rng(0).random((60, 30))
    dataset = library.Dataset.from_arrays(tmp_path / "a.h5", x, names * 20, np.arange(60) // 3)
    model = library.train("boosting", dataset, classes=names[1:], rounds=1, progress=False)
    assert model.signature.classes == tuple(names[1:])
    assert library.evaluate(np.zeros(12, int), dataset, classes=names[::-1]).figures["samples"] == 12
    for classes in ("normal,rodent damage", ["normal", "wet, frozen"]):
        table = library.compare(dataset, {"guess": np.zeros(12, int)}, classes=classes, progress=False)
        assert table.samples.tolist() == [8]


def test_the_ends_of_several_branches_have_no_error_in_loss(traces):
    def ends_everywhere(trace):
        return [(position_m, math.inf) for position_m in trace.distance_m[::16]]

    score = library.evaluate(ends_everywhere, traces)
    assert score.recall > 0.5
    assert math.isnan(score.figures["median_loss_error_db"])
