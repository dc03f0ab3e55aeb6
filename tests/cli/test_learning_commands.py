import csv
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics

from fiberhil.core.faults import AMPLIFIER_CLASSES
from fiberhil.datasets.store import Dataset
from fiberhil.diagnosis.amplifiers.checks.model import name_fault
from fiberhil.diagnosis.learning import comparison, storage
from fiberhil.diagnosis.learning.studies import STUDIES


def test_evaluate_agrees_with_scikit_learn_and_writes_its_report(fiberhil, data):
    assert fiberhil("train cnn", data / "windows.h5", "-o m --epochs 3 --set batch_size=32").status == 0
    (figures,) = fiberhil("evaluate m", data / "windows.h5", "--json --report r.html").json
    with Dataset(data / "windows.h5") as dataset:
        test = dataset.indices("test")
        y, snr_db = dataset.read("y")[test], dataset.read("meta/snr_db")[test]
        probabilities = storage.load_model("m").predict(
            dataset.read("x")[test], span_db=np.ptp(dataset.read("x_db")[test], axis=1)
        )
    predicted = probabilities.argmax(axis=1)
    assert figures["accuracy"] == pytest.approx(metrics.accuracy_score(y, predicted))
    assert figures["macro_f1"] == pytest.approx(metrics.f1_score(y, predicted, average="macro"))
    assert figures["cross_entropy"] == pytest.approx(
        metrics.log_loss(y, probabilities / probabilities.sum(axis=1)[:, None]), rel=1e-5
    )
    assert figures["confusion"] == metrics.confusion_matrix(y, predicted).tolist()
    assert figures["false_alarm_rate"] == pytest.approx(np.mean(predicted[y == 0] != 0))
    assert figures["by"]["snr_db"]["25 and over"]["accuracy"] == pytest.approx(
        np.mean((predicted == y)[snr_db >= 25])
    )
    assert figures["per_group"]["tap/bad-splice/bend"]["samples"] == 60
    page = Path("r.html").read_text()
    assert all(word in page for word in ("Confusion", "ROC", "t-SNE", "Learning curves"))
    assert set(re.findall(r'(?:src|href)="(.{5})', page)) == {"data:"}
    assert "look-alike group" in fiberhil("evaluate m", data / "windows.h5").out
    assert sorted(path.name for path in Path().iterdir()) == ["m", "r.html"]


def test_training_goes_on_from_a_saved_model_on_several_datasets(fiberhil, data):
    fiberhil("train lstm", data / "windows.h5", "-o a --set inputs=plain --epochs 1")
    assert (
        fiberhil("train lstm", data / "other.h5", data / "windows.h5", "--from a -o b --epochs 1").status == 0
    )
    first, second = storage.load_model("a"), storage.load_model("b")
    assert first.weights()["mean"] == second.weights()["mean"]
    assert 0 < np.abs(first.weights()["last.weight"] - second.weights()["last.weight"]).max() < 0.03
    assert [source["samples"] for source in second.provenance["data"]] == [96, 480]


def test_tuning_keeps_the_trial_with_the_best_validation_loss(fiberhil, data):
    assert fiberhil("train two-stage-tree", data / "windows.h5", "-o m --tune 4").status == 0
    trials = storage.load_model("m").provenance["tuning"]
    loss = fiberhil("evaluate m", data / "windows.h5", "--split validation --json").json[0]["cross_entropy"]
    assert (len(trials), loss) == (4, pytest.approx(min(trial["validation_loss"] for trial in trials)))


def test_missing_features_are_named_with_a_command_that_works(fiberhil, data):
    Path("my unit.csv").write_text(
        "time_s,pd1_dbm,pump1_current_ma\n" + "".join(f"{n},-10,120\n" for n in range(50))
    )
    refusal = fiberhil("diagnose", Path("my unit.csv")).err
    assert "lacks pd2_dbm, pd3_dbm" in refusal
    command = shlex.split(refusal.partition("fiberhil ")[2].replace("DATA.h5", str(data / "edfa.h5")))
    assert fiberhil(*map(Path, command)).status == 0
    assert storage.load_model("FOLDER").signature.features == ("pd1_dbm", "pump1_current_ma")
    assert fiberhil("diagnose", Path("my unit.csv"), "--model FOLDER").status == 0


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train itts {}/edfa.h5 -o m", "did you mean 'itst'"),
        ("train two-stage-svm {}/edfa.h5 -o m", "does not take telemetry-windows"),
        ("train cnn {}/edfa.h5 {}/windows.h5 -o m", "different kinds"),
        ("train cnn {}/edfa.h5 -o m --set filtres=3", "did you mean 'filters'"),
        ("train cnn {}/edfa.h5 -o m --set learning_rate=5", "out of range"),
        ("train cnn {}/edfa.h5 -o m --device tpu", "no device 'tpu'"),
        ("train cnn {}/edfa.h5 -o {} --force", "other things than a model"),
        (
            "train itst {}/edfa.h5 -o m --set time=false --set sensor=false --set frequency=False",
            "at least one",
        ),
        ("evaluate nowhere {}/edfa.h5", "no saved model"),
        (
            f"evaluate {storage.SHIPPED}/edfa {{}}/edfa.h5",
            "of 12 steps, and the model takes telemetry-windows of 40",
        ),
        ("compare {}/windows.h5 --models cnn --set nonsense=1", "none of these models has"),
        ("diagnose {}/edfa.h5", "no recording"),
    ],
)
def test_bad_input_is_named(fiberhil, data, command, message):
    result = fiberhil(command.replace("{}", str(data)))
    assert (result.status, list(Path().iterdir())) == (2, [])
    assert message in result.err


def test_compare_resumes_and_writes_each_seed(fiberhil, data, monkeypatch):
    command = (
        "compare",
        data / "other.h5",
        "--models lstm two-stage-bayes --repeats 2 --epochs 1 --workers 1 -o",
    )
    evaluate, calls = comparison.evaluate, []

    def counted(*arguments):
        calls.append(arguments)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return evaluate(*arguments)

    monkeypatch.setattr(comparison, "evaluate", counted)
    assert fiberhil(*command, "a.csv").status == 130
    shown = fiberhil(*command, "a.csv").out
    rows = list(csv.DictReader(Path("a.csv").read_text().splitlines()))
    assert (len(calls), [(row["model"][:4], row["seed"]) for row in rows]) == (
        5,
        [("lstm", "0"), ("lstm", "1"), ("two-", "0"), ("two-", "1")],
    )
    losses = [float(row["cross_entropy"]) for row in rows[:2]]
    assert f"{np.mean(losses):.3f} ± {abs(losses[0] - losses[1]) / np.sqrt(2):.3f}" in shown
    assert fiberhil(*command, "a.md").status == fiberhil(*command, "a.tex").status == 0
    assert Path("a.md").read_text().count("\n| lstm |") == Path("a.tex").read_text().count("\nlstm &") == 3
    assert r"Accuracy, \%" in Path("a.tex").read_text()


def test_synthetic_and_real_training_are_scored_on_the_same_real_groups(fiberhil, data):
    result = fiberhil(
        "compare",
        data / "windows.h5",
        "--real",
        data / "other.h5",
        "--models lstm,boosting --workers 1 --repeats 1 --epochs 1 --set rounds=3",
    )
    assert "32 test samples of other.h5" in result.out
    regimes = ["synthetic-only", "real-only", "mixed", "fine-tuned"]
    assert re.findall(r"^\w+, ([\w-]+)", result.out, re.MULTILINE) == regimes + regimes[:3]


@pytest.mark.parametrize(("study", "count"), [("two-stage-paper", 6), ("multiscale-paper", 14)])
def test_both_papers_protocols_run_on_their_csv(fiberhil, data, study, count):
    fiberhil("convert", data / "other.h5", "-o OTDR_data.csv")
    result = fiberhil(
        f"compare OTDR_data.csv --study {study} --workers 1 --repeats 1 --epochs 1 --set rounds=3 --json"
    )
    assert len(result.json) == count


def test_the_studies_have_the_papers_sizes_and_the_ablation_switches_paths(fiberhil, data):
    assert [len(STUDIES[name].contenders) for name in ("cell", "activation", "kernel-grid")] == [12, 15, 36]
    results = fiberhil(
        "compare",
        data / "edfa.h5",
        "--study ablation --workers 1 --repeats 1 --epochs 1 --set encoder_layers=1 --json",
    ).json
    assert np.round(
        [result["parameters"] / 26_000 for result in results] - np.array(results[0]["parameters"] / 26_000)
    ).tolist() == [0, 0, 0, 1, 1, 1, 2]


@pytest.mark.parametrize(
    ("fault", "named"),
    [("pump1", "pump1"), ("passive2", "passive2"), ("pd4", "pd4/passive4"), ("normal", "normal")],
)
def test_the_shipped_model_names_a_simulated_fault(fiberhil, fault, named):
    fiberhil(f"simulate --fault {fault} --severity 2 -o a.csv")
    (result,) = fiberhil("diagnose a.csv --json -o out.csv").json
    assert (result["windows"][0]["fault"], result["fault"]) == ("normal", named)
    assert len(Path("out.csv").read_text().splitlines()) == 1 + len(result["windows"]) == 26
    assert (
        f"a.csv: {named.replace('normal', 'no fault is growing')} at the end"
        in fiberhil("diagnose a.csv").out
    )


def test_a_bench_recording_is_diagnosed_point_by_point(fiberhil):
    Path("c.toml").write_text(
        'campaign = "sweep"\ngain_db = 25\ninput_dbm = -10\nfaults = ["pd2", "pd4"]\nseverity_db = 3\nreference_every = 0'
    )
    fiberhil("bench run c.toml -o a.h5")
    assert {window["fault"] for window in fiberhil("diagnose a.h5 --json").json[0]["windows"]} == {
        "pd2",
        "pd4/passive4",
    }


def test_look_alikes_are_never_told_apart():
    def named(**probabilities):
        return name_fault(
            AMPLIFIER_CLASSES, np.array([probabilities.get(name, 0.0) for name in AMPLIFIER_CLASSES])
        )[0]

    assert named(pd4=0.99) == named(pd4=0.3, passive4=0.3, pump2=0.4) == "pd4/passive4"
    assert (named(passive3=0.9, voa=0.1), named(pump1=0.4, pump2=0.3, normal=0.3)) == (
        "voa/passive3",
        "uncertain",
    )


def test_shipped_weights_stay_small():
    assert 0 < sum(path.stat().st_size for path in storage.SHIPPED.rglob("*") if path.is_file()) < 5e6
