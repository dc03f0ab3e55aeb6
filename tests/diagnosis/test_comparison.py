"""`compare` with a user's own models, its tables and plot, and what it resumes."""

import importlib
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics
from sklearn.tree import DecisionTreeClassifier

import fiberhil as library
from fiberhil.core.errors import InputError
from fiberhil.diagnosis import models
from fiberhil.diagnosis.learning import comparison

OWN_MODEL = """
from fiberhil.diagnosis.models import register
from fiberhil.diagnosis.models.classical.boosting import Boosting, BoostingModel
import own_features


class OwnModel(BoostingModel):
    def embedding(self, block):
        return own_features.table(block)


@register("own-trees", "a user's model")
class Own(Boosting):
    def build(self, name, signature):
        return OwnModel(name, signature, self)
"""


def test_our_models_and_the_users_are_compared_on_the_same_samples(data, tmp_path):
    windows = library.read(data / "windows.h5")
    train_x, train_y = windows[windows.indices("train")]
    x, y = windows[windows.indices("test")]
    trees = [
        DecisionTreeClassifier(max_features=2, random_state=seed).fit(train_x, train_y) for seed in (0, 1)
    ]
    entries = {
        "ours": "boosting",
        "unfitted": DecisionTreeClassifier(max_features=2),
        "fitted": trees[0],
        "array": trees[1].predict_proba(x),
    }
    frame = library.compare(
        windows, entries, repeats=2, rounds=3, output=tmp_path / "a.md", plot=tmp_path / "a.svg"
    )

    assert frame.model.tolist() == ["ours", "ours", "unfitted", "unfitted", "fitted", "array"]
    accuracies = [tree.score(x, y) for tree in trees]
    assert frame.accuracy[2:].tolist() == pytest.approx(accuracies * 2)
    assert frame.is_best_run[2:4].tolist() == [accuracy == max(accuracies) for accuracy in accuracies]
    cut = windows.description.class_names.index("cut")
    cut_f1 = [metrics.f1_score(y == cut, tree.predict(x) == cut) for tree in trees]
    assert frame.f1_cut[2:4].tolist() == pytest.approx(cut_f1)
    assert np.mean(frame.attrs["roc"]["array, pretrained"]) == pytest.approx(frame.micro_auc[5], abs=0.01)

    lines = [line.strip("| ").split(" | ") for line in (tmp_path / "a.md").read_text().splitlines()]
    first_rows = {line[0]: line for line in reversed(lines)}
    assert first_rows["unfitted"][3] == f"{100 * max(accuracies):.1f}"
    assert first_rows["cut"][2] == f"{100 * np.mean(cut_f1):.1f}"
    assert first_rows["trivial guess"][2] == "12.5"
    assert "unfitted: AUC" in (tmp_path / "a.svg").read_text()


def test_the_command_takes_files_of_code_and_saved_models(fiberhil, data):
    Path("my models.py").write_text("from sklearn.naive_bayes import GaussianNB\nbayes = GaussianNB()\n")
    fiberhil("train boosting --set rounds=2 -o saved", data / "other.h5")
    outcome = fiberhil(
        "compare",
        data / "other.h5",
        "--repeats 1 --workers 1 --json --models",
        Path("my models.py:bayes"),
        "saved",
    )
    assert [(row["model"], row["training"]) for row in outcome.json] == [
        ("bayes", ""),
        ("saved", "pretrained"),
    ]
    (alone,) = fiberhil("evaluate saved --json", data / "other.h5").json
    assert outcome.json[1]["accuracy"] == alone["accuracy"]


def test_finders_of_events_are_compared_with_each_other(tmp_path):
    traces = library.generate("otdr-traces", tmp_path / "a.h5", count=25, points=2048, progress=False)

    def nothing(trace):
        return []

    frame = library.compare(traces, ["trace-net", nothing], output=tmp_path / "a.tex")
    assert frame.recall.tolist() == [library.evaluate("trace-net", traces).recall, 0]
    with pytest.raises(InputError, match="compare each kind by itself"):
        library.compare(traces, ["boosting", nothing])


def test_a_changed_model_is_trained_again_and_resumed_work_says_so(fiberhil, data, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(models, "_MODELS", models.all_models())
    Path("own_model.py").write_text(OWN_MODEL)

    def load(features):
        Path("own_features.py").write_text(f"def table(block):\n    return {features}\n")
        for name in ("own_features", "own_model"):
            sys.modules.pop(name, None)
            importlib.invalidate_caches()
            importlib.import_module(name)

    evaluate = comparison.evaluate

    def stop_at_the_last(model, samples):
        if model.name == "two-stage-bayes":
            raise KeyboardInterrupt
        return evaluate(model, samples)

    models_named = "--models own-trees,boosting,two-stage-bayes"
    command = (
        "compare",
        data / "windows.h5",
        models_named,
        "--repeats 1 --set rounds=3 --workers 1 --json -o a.csv",
    )
    load("0 * block.x[..., 0]")
    with monkeypatch.context() as patch:
        patch.setattr(comparison, "evaluate", stop_at_the_last)
        assert "own-trees, seed 0: accuracy 0.125" in fiberhil(*command).err
    load("block.x[..., 0]")
    outcome = fiberhil(*command)
    assert outcome.json[0]["accuracy"] > 0.25
    assert "own-trees has changed" in outcome.err
    assert "Resuming boosting, seed 0" in outcome.err
    assert "Resuming own-trees" not in outcome.err


def test_the_two_stage_study_has_the_papers_share_of_healthy_samples(tmp_path):
    attacks = library.generate("pon-attacks", tmp_path / "a.h5", count=800, progress=False)
    seen = []

    class Spy(DecisionTreeClassifier):
        def fit(self, x, y):
            seen.append(np.mean(y == 0))
            return super().fit(x, y)

    frame = library.compare(attacks, Spy(), study="two-stage-paper", repeats=1)
    assert seen == pytest.approx([0.21], abs=0.005)
    assert frame.trivial_accuracy[0] == pytest.approx(0.21, abs=0.01)
    with pytest.raises(InputError, match="splits the data afresh"):
        library.compare(attacks, np.full((800, 5), 0.2), study="two-stage-paper")
