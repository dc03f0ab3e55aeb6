import hashlib
import json
import shutil
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.numpy
import torch
from sklearn import ensemble, linear_model, metrics, naive_bayes, neighbors, svm, tree

from benchmarks import leaks
from fiberhil.core.errors import FiberhilError, InputError
from fiberhil.datasets.store import Dataset
from fiberhil.diagnosis.learning import evaluation, storage, training
from fiberhil.diagnosis.models import all_models, feeds, heads, samples, settings_of
from fiberhil.diagnosis.models.base import Run
from fiberhil.diagnosis.models.networks.transformers import statistics
from fiberhil.diagnosis.models.optimizing import batches
from fiberhil.diagnosis.models.samples import Samples
from fiberhil.diagnosis.models.signature import Signature
from fiberhil.diagnosis.views import TorchDataset, to_frame

FILES = {"otdr-windows": "other.h5", "telemetry-windows": "edfa.h5"}


@pytest.fixture
def windows(data):
    with Dataset(data / "windows.h5") as dataset:
        yield training.TrainingData.of([dataset])


def test_the_papers_parameter_counts(fiberhil):
    counts = {row["name"]: row["parameters"] for row in fiberhil("list models --json").json}
    papers = {
        "imc-bilstm": 300_872,
        "cmc-bilstm": 273_320,
        "smc-bilstm": 101_192,
        "imc-lstm": 151_368,
        "smc-lstm": 51_528,
        "smc-gru": 43_208,
    }
    assert {name: counts[name] for name in papers} == papers
    assert counts["itst"] == pytest.approx(400_000, rel=0.02)


@pytest.mark.parametrize("name", [name for name in all_models() if name != "trace-net"])
def test_every_model_trains_and_comes_back_the_same(data, tmp_path, name):
    with Dataset(data / FILES[all_models()[name].kinds[0]]) as dataset:
        splits = training.TrainingData.of([dataset])
        model = training.train(name, splits, **{"epochs": 2} if hasattr(settings_of(name), "epochs") else {})
        storage.save_model(model, tmp_path / "m")
        probabilities = storage.load_model(tmp_path / "m").score(splits.validation)
        np.testing.assert_allclose(probabilities, model.score(splits.validation), atol=1e-6)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-5)
    assert np.ptp(probabilities, axis=0).max() > 0
    assert sorted(path.name for path in (tmp_path / "m").iterdir()) == ["model.json", "weights.safetensors"]


@pytest.mark.parametrize(
    ("name", "settings"), [("cnn", {"epochs": 12, "batch_size": 32}), ("two-stage-svm", {}), ("boosting", {})]
)
def test_models_learn(windows, name, settings):
    model = training.train(name, windows, **settings)
    assert (
        np.mean(model.score(windows.validation).argmax(axis=1) == windows.validation.y) > 0.35
    )  # chance is 0.125


def test_boosting_learns_whole_traces(data):
    with Dataset(data / "traces.h5") as dataset:
        splits = training.TrainingData.of([dataset])
        assert (
            np.mean(
                training.train("boosting", splits).score(splits.validation).argmax(axis=1)
                == splits.validation.y
            )
            > 0.7
        )


@pytest.mark.parametrize("classes", [2, 4])
def test_exported_arrays_predict_as_scikit_learn_does(classes):
    rng = np.random.default_rng(0)
    y = rng.integers(classes, size=400)
    x, new = rng.normal(size=(400, 5)) + np.eye(5)[y], rng.normal(size=(100, 5))
    exports = {
        "tree": (tree.DecisionTreeClassifier(min_samples_leaf=4), heads.export_tree),
        "logistic": (linear_model.LogisticRegression(), heads.export_logistic),
        "bayes": (naive_bayes.GaussianNB(), heads.export_bayes),
        "boosting": (
            ensemble.HistGradientBoostingClassifier(max_iter=15),
            lambda fitted: heads.export_boosting(fitted, 15, x),
        ),
        "knn": (
            neighbors.KNeighborsClassifier(7),
            lambda _: {"points": x, "members": np.eye(classes)[y], "k": np.array([7])},
        ),
    }
    for head, (estimator, export) in exports.items():
        np.testing.assert_allclose(
            heads.APPLY[head](export(estimator.fit(x, y)), new), estimator.predict_proba(new), atol=1e-6
        )
    machines = [svm.SVC(gamma=0.3).fit(x, y == label) for label in range(classes)]
    margins = np.column_stack([machine.decision_function(new) for machine in machines])
    np.testing.assert_allclose(heads.svm_margins(heads.export_svms(machines, 0.3), new), margins, atol=1e-8)


def test_a_tree_cannot_read_the_next_samples_features():
    """The second sample leaves at the root, so only the first meets the index that is too large."""
    trees = {
        "roots": np.array([0]),
        "feature": np.array([0, 2, 0, 0]),
        "threshold": np.zeros(4),
        "children": np.array([[1, 2], [2, 3], [2, 2], [3, 3]]),
    }
    with pytest.raises(IndexError):
        heads.leaves(trees, np.array([[-1.0, 0], [1, 0]]))


@pytest.mark.parametrize("change", ["a name", "a meaning"])
def test_a_scikit_learn_that_keeps_its_trees_otherwise_is_refused(change):
    x = np.random.default_rng(0).normal(size=(200, 3))
    fitted = ensemble.HistGradientBoostingClassifier(max_iter=5).fit(x, x[:, 0] > 0)
    later = SimpleNamespace(staged_predict_proba=fitted.staged_predict_proba, _predictors=fitted._predictors)
    if change == "a meaning":
        later._baseline_prediction = fitted._baseline_prediction + 1
    with pytest.raises(FiberhilError, match="keeps boosted trees in a way that fiberhil cannot read"):
        heads.export_boosting(later, 5, x)


def test_the_two_stages_fuse_by_the_product_rule_and_scale_on_training_rows(windows):
    model = training.train("two-stage-logistic", windows)
    weights, block = model.weights(), next(windows.validation.blocks())
    rows = np.column_stack([(train := next(windows.train.blocks())).snr_db, train.x[..., 0]])
    np.testing.assert_allclose(weights["mean"], rows.mean(axis=0), rtol=1e-6)
    x = (np.column_stack([block.snr_db, block.x[..., 0]]) - rows.mean(axis=0)) / rows.std(axis=0)
    attack = 1 / (1 + np.exp(-x @ weights["detect.slopes"].T - weights["detect.intercepts"]))
    odds = np.exp(x @ weights["name.slopes"].T + weights["name.intercepts"])
    np.testing.assert_allclose(
        model.probabilities(block),
        np.hstack([1 - attack, attack * odds / odds.sum(axis=1, keepdims=True)]),
        atol=1e-5,
    )


def test_smote_lifts_the_rare_class_and_pca_is_for_the_svm_alone(windows):
    normal = [
        training.train("two-stage-logistic", windows, smote=smote).score(windows.validation)[:, 0].mean()
        for smote in (False, True)
    ]
    assert normal[0] == pytest.approx(1 / 8, abs=0.04)
    assert normal[1] > normal[0] + 0.04
    widths = [
        training.train(f"two-stage-{head}", windows).weights()["axes"].shape[1] for head in ("svm", "knn")
    ]
    assert widths[0] < widths[1] == 31


def test_itsts_decoder_gets_the_papers_statistics():
    x = np.random.default_rng(0).normal(size=(40, 3))
    expected = [
        x.mean(axis=0),
        x.var(axis=0),
        *np.polynomial.polynomial.polyfit(np.linspace(-1, 1, 40), x, 2),
    ]
    np.testing.assert_allclose(statistics(torch.tensor(x[None]).float())[0], expected, atol=1e-5)


def test_a_resumed_training_is_the_unbroken_one(windows, tmp_path):
    def stop(epoch):
        if epoch["epoch"] == 2:
            raise KeyboardInterrupt

    settings = {"epochs": 4, "batch_size": 64, "filters": 8}
    with pytest.raises(KeyboardInterrupt):
        training.train("cnn", windows, Run(3, "cpu", tmp_path / "c", stop), **settings)
    resumed = training.train("cnn", windows, Run(3, "cpu", tmp_path / "c"), **settings)
    np.testing.assert_equal(
        resumed.weights(), training.train("cnn", windows, Run(3, "cpu"), **settings).weights()
    )
    assert not np.array_equal(
        resumed.weights()["last.weight"],
        training.train("cnn", windows, Run(4, "cpu"), **settings).weights()["last.weight"],
    )


def test_early_stopping_keeps_the_best_epoch(windows):
    few = training.TrainingData(windows.train.at_most(24), windows.validation)
    model = training.train("cnn-1d", few, patience=3, learning_rate=0.01)
    losses = [epoch["validation_loss"] for epoch in model.history]
    assert len(losses) == np.argmin(losses) + 4 < 500
    assert -np.log(model.score(few.validation)[np.arange(160), few.validation.y]).mean() == pytest.approx(
        min(losses), rel=1e-4
    )


def test_a_dataset_larger_than_the_buffer_is_streamed_whole(data, monkeypatch):
    monkeypatch.setattr(samples, "BUFFER_BYTES", 20_000)
    monkeypatch.setattr(samples, "_STRETCH_BYTES", 2000)
    monkeypatch.setattr(feeds, "_STRETCHES_TO_MIX", 3)
    monkeypatch.setattr(feeds, "bytes_for_samples", lambda device: 0)
    with Dataset(data / "windows.h5") as one, Dataset(data / "other.h5") as other:
        train = Samples([one, other], Signature.of([one, other]), "train")
        stored = [
            (x.tobytes(), y) for part in (one, other) for x, y in (part[row] for row in part.indices("train"))
        ]
        assert max(block.x.nbytes for block in train.blocks()) < 8000
        with closing(feeds.feed_of(train, train.signature, lambda block: block.x, 2, Run(0, "cpu"))) as feed:
            epochs = [batches(feed.of_epoch(epoch, np.random.default_rng(epoch)), 50) for epoch in range(2)]
            first, second = (
                [(x.numpy().tobytes(), int(y)) for xs, ys in epoch for x, y in zip(xs, ys, strict=True)]
                for epoch in epochs
            )
        assert stored != first != second
        assert sorted(first) == sorted(second) == sorted(stored)


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")
def test_the_torch_dataset_gives_the_same_data_with_workers(data, method):
    dataset = TorchDataset(data / "edfa.h5", "test")
    alone = torch.stack([dataset[index][0] for index in range(len(dataset))])
    loader = torch.utils.data.DataLoader(dataset, batch_size=8, num_workers=2, multiprocessing_context=method)
    assert torch.equal(torch.cat([x for x, _ in loader]), alone)


def test_the_pandas_view(data):
    frame, dataset = to_frame(data / "edfa.h5"), Dataset(data / "edfa.h5")
    row = dataset.labels().tolist().index(7)
    x = dataset.read("x", row)
    assert (frame["class"][row], frame["split"][row], frame["pd4_dbm[5]"][row]) == ("voa", "train", x[5, 3])
    assert to_frame(data / "windows.h5", samples=False)["meta_snr_db"].between(8, 30).all()


def rewrite(folder, card=lambda card: None, weights=lambda weights: None):
    facts, arrays = (
        json.loads((folder / "model.json").read_text()),
        safetensors.numpy.load_file(folder / "weights.safetensors"),
    )
    weights(arrays)
    (folder / "weights.safetensors").write_bytes(stored := safetensors.numpy.save(arrays))
    facts["weights_sha256"] = hashlib.sha256(stored).hexdigest()
    card(facts)
    (folder / "model.json").write_text(json.dumps(facts))


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("two-stage-tree", {"weights": lambda arrays: arrays["detect.children"].fill(10**6)}, "is damaged"),
        ("two-stage-tree", {"weights": lambda arrays: arrays.pop("scale")}, "is damaged"),
        ("two-stage-tree", {"card": lambda card: card.update(weights_sha256="0")}, "checksum"),
        ("two-stage-tree", {"card": lambda card: card.update(model="os:system")}, "unknown model"),
        (
            "two-stage-tree",
            {"card": lambda card: card.update(format_version=storage.VERSION + 1)},
            "upgrade fiberhil",
        ),
        (
            "two-stage-tree",
            {"card": lambda card: card["provenance"].update(class_counts=[1])},
            "a count for each",
        ),
        ("lstm", {"card": lambda card: card["settings"].update(hidden=4096)}, "size mismatch"),
    ],
)
def test_a_damaged_model_is_refused(windows, tmp_path, name, change, message):
    storage.save_model(
        training.train(name, windows, **{"epochs": 1} if name == "lstm" else {}), tmp_path / "m"
    )
    rewrite(tmp_path / "m", **change)
    with pytest.raises(InputError, match=message):
        storage.load_model(tmp_path / "m")


@pytest.mark.parametrize("name", ["model.json", "weights.safetensors"])
def test_a_model_folder_leads_to_no_other_file(tmp_path, name):
    folder = shutil.copytree(storage.SHIPPED / "edfa", tmp_path / "m")
    (folder / name).symlink_to((folder / name).rename(tmp_path / "private"))
    with pytest.raises(InputError, match="links are not followed"):
        storage.load_model(folder)


def test_pickled_weights_are_never_run(tmp_path):
    folder = shutil.copytree(storage.SHIPPED / "edfa", tmp_path / "m")
    (folder / "weights.safetensors").write_bytes(payload := f"cos\nmkdir\n(V{tmp_path / 'ran'}\ntR.".encode())
    card = json.loads((folder / "model.json").read_text()) | {
        "weights_sha256": hashlib.sha256(payload).hexdigest()
    }
    (folder / "model.json").write_text(json.dumps(card))
    with pytest.raises(InputError, match="is damaged"):
        storage.load_model(folder)
    assert not (tmp_path / "ran").exists()


def test_what_physics_makes_alike_scores_at_chance(tmp_path):
    for name, (accuracy, chance, error) in leaks.checks(tmp_path, 3000):
        assert accuracy > 0.8 if name.startswith("control") else abs(accuracy - chance) < 3 * error, name


def test_the_scores_are_scikit_learns(windows):
    scored = evaluation.evaluate(training.train("two-stage-tree", windows), windows.validation)
    y, probabilities, figures = scored.y, scored.probabilities, scored.figures
    expected = metrics.precision_recall_fscore_support(
        y, probabilities.argmax(axis=1), average="macro", zero_division=0
    )
    assert [figures[f"macro_{name}"] for name in ("precision", "recall", "f1")] == pytest.approx(expected[:3])
    assert figures["macro_auc"] == pytest.approx(metrics.roc_auc_score(y, probabilities, multi_class="ovr"))
    assert figures["detection"]["f1"] == pytest.approx(metrics.f1_score(y > 0, probabilities[:, 0] < 0.5))
