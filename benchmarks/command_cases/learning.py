"""Training, loading and scoring models."""

import json
import runpy
from pathlib import Path

import h5py
import numpy as np
import safetensors.numpy
import torch
from sklearn import metrics
from sklearn.ensemble import HistGradientBoostingClassifier

import fiberhil
from benchmarks.command_cases.case import Case, Work
from benchmarks.command_cases.inputs import FEW_WINDOWS, MANY_WINDOWS, write_dataset, write_traces
from fiberhil.diagnosis.models.devices import in_bfloat16
from fiberhil.diagnosis.models.samples import Block, Samples
from fiberhil.diagnosis.models.tracenet.batches import batches_of
from fiberhil.diagnosis.models.tracenet.sources import StoredTraces

_BOOSTING_ROUNDS = 40
_CNN_EPOCHS = 3
_CNN_BATCH_SIZE = 64

# A user's model that costs next to nothing, so that the time is that of the scoring.
_USERS_MODEL = """
import numpy as np

def classify(batch):
    odds = np.exp(batch["x"][:, :8])
    return odds / odds.sum(axis=1, keepdims=True)
"""


def train_boosting(count):
    data = write_dataset("otdr-windows", count)
    x, y = data[data.indices("train")]
    rounds = _BOOSTING_ROUNDS
    peer = HistGradientBoostingClassifier(max_iter=rounds, max_leaf_nodes=16, early_stopping=False)
    return Case(
        size=f"{count:,} windows",
        function=lambda: fiberhil.train("boosting", data, rounds=rounds, patience=rounds, progress=False),
        floor=lambda: peer.fit(x, y),
        command=f"train boosting data.h5 --set rounds={rounds} --set patience={rounds} -o model --force",
    )


def train_cnn(count):
    data = write_dataset("otdr-windows", count)
    x, y = data[data.indices("train")]
    model = fiberhil.train("cnn", data, epochs=1, progress=False)
    ones = np.ones((len(y), 1), np.float32)
    block = Block(x[..., None], y, snr_db=ones, span_db=ones, reference=ones)
    inputs = torch.tensor(model.scaling(block))
    labels = torch.tensor(y).long()

    def bare_loop():
        optimizer = torch.optim.AdamW(model.net.train().parameters())
        rows_of_all_epochs = torch.randperm(_CNN_EPOCHS * len(y)) % len(y)
        for rows in rows_of_all_epochs.split(_CNN_BATCH_SIZE):
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(model.net(inputs[rows]), labels[rows])
            loss.backward()
            optimizer.step()

    return Case(
        size=f"{count:,} windows",
        function=lambda: fiberhil.train("cnn", data, epochs=_CNN_EPOCHS, progress=False),
        floor=bare_loop,
        command=f"train cnn data.h5 --epochs {_CNN_EPOCHS} -o model --force",
    )


def _train_beside_boosting(model_name, recipe, count):
    """Both models have their default settings."""
    data = write_dataset(recipe, count)
    return Case(
        size=f"{count:,} windows",
        function=lambda: fiberhil.train(model_name, data, progress=False),
        floor=lambda: fiberhil.train("boosting", data, progress=False),
        command=f"train {model_name} data.h5 -o model --force",
    )


def train_window_ensemble(count):
    return _train_beside_boosting("window-ensemble", "otdr-windows", count)


def train_telemetry_ensemble(count):
    return _train_beside_boosting("telemetry-ensemble", "edfa-itst", count)


def train_trace_net(count):
    """The floor is given its batches ready made, and has no optimizer and no validation."""
    data = fiberhil.generate("otdr-traces", "data.h5", count=count, points=4096, progress=False)
    model = fiberhil.load_model("trace-net")
    traces = list(StoredTraces(Samples([data], model.signature, "train")))
    inputs = [torch.from_numpy(batch.x) for batch in batches_of(traces, seed=0)]

    def bare_passes():
        for x in inputs:
            with in_bfloat16(x.device):
                cell_logits, trace_logits = model.net(x)
            loss = cell_logits.sum() + trace_logits.sum()
            loss.backward()

    return Case(
        size=f"{count:,} traces",
        function=lambda: fiberhil.train("trace-net", data, epochs=1, progress=False),
        floor=bare_passes,
        command="train trace-net data.h5 --epochs 1 -o model --force",
    )


def load_model(rounds):
    data = write_dataset("otdr-windows", FEW_WINDOWS)
    fiberhil.train("boosting", data, "model", rounds=rounds, patience=rounds, progress=False)

    def read_its_files():
        json.loads(Path("model/model.json").read_text())
        safetensors.numpy.load_file("model/weights.safetensors")

    return Case(
        size=f"{rounds} rounds of boosting",
        function=lambda: fiberhil.load_model("model"),
        floor=read_its_files,
    )


def evaluate_our_model(count):
    data = write_dataset("otdr-windows", count)
    model = fiberhil.train("boosting", data, "model", progress=False)
    x = data.read("x")
    return Case(
        size=f"{count:,} windows",
        function=lambda: fiberhil.evaluate(model, data, split="test", progress=False),
        floor=lambda: model.predict(x[data.indices("test")]),
        command="evaluate model data.h5",
    )


def evaluate_users_function(count):
    """The peer gives no intervals, and checks nothing for leaks."""
    write_dataset("otdr-windows", count).close()
    Path("mine.py").write_text(_USERS_MODEL)
    classify = runpy.run_path("mine.py")["classify"]

    def score_with_scikit_learn():
        with h5py.File("data.h5") as file:
            x = file["x"][:]
            y = file["y"][:]
        probabilities = classify({"x": x})
        predicted = probabilities.argmax(axis=1)
        metrics.classification_report(y, predicted, zero_division=0)
        metrics.confusion_matrix(y, predicted)
        metrics.log_loss(y, probabilities)
        metrics.roc_auc_score(y, probabilities, multi_class="ovr")

    return Case(
        size=f"{count:,} windows",
        function=lambda: fiberhil.evaluate(classify, "data.h5", split="all", progress=False),
        floor=score_with_scikit_learn,
        command="evaluate mine.py:classify data.h5 --split all",
    )


def evaluate_trace_net(count):
    paths = write_traces(count)
    model = fiberhil.load_model("trace-net")

    def detect_in_each():
        for path in paths:
            model.detect(fiberhil.read(path))

    return Case(
        size=f"{count} files",
        function=lambda: fiberhil.evaluate(model, "traces", progress=False),
        floor=detect_in_each,
        command="evaluate trace-net traces",
    )


def compare_models(count):
    data = write_dataset("otdr-windows", count)

    def train_twice():
        for seed in range(2):
            fiberhil.train("boosting", data, seed=seed, rounds=20, progress=False)

    return Case(
        size=f"{count:,} windows",
        function=lambda: fiberhil.compare(data, ["boosting"], repeats=2, rounds=20, progress=False),
        floor=train_twice,
        command="compare data.h5 --models boosting --repeats 2 --set rounds=20",
    )


WORKS = [
    Work(
        "train boosting",
        train_boosting,
        FEW_WINDOWS,
        MANY_WINDOWS,
        floor="scikit-learn on the raw windows",
        floor_imports="sklearn.ensemble",
    ),
    Work(
        "train cnn",
        train_cnn,
        FEW_WINDOWS,
        MANY_WINDOWS,
        floor="a bare torch loop of it",
        floor_imports="torch",
    ),
    Work(
        "train window-ensemble",
        train_window_ensemble,
        FEW_WINDOWS,
        9000,
        floor="training boosting",
        floor_imports="sklearn.ensemble",
    ),
    Work(
        "train telemetry-ensemble",
        train_telemetry_ensemble,
        360,
        3600,
        floor="training boosting",
        floor_imports="sklearn.ensemble",
    ),
    Work(
        "train trace-net",
        train_trace_net,
        100,
        3000,
        floor="its bare forward and backward passes",
        floor_imports="torch",
    ),
    Work("load a model", load_model, 5, 200, floor="json and safetensors reading it", floor_imports="numpy"),
    Work(
        "evaluate our model",
        evaluate_our_model,
        FEW_WINDOWS,
        MANY_WINDOWS,
        floor="the model's predict",
        floor_imports="numpy",
    ),
    Work(
        "evaluate a user's function",
        evaluate_users_function,
        FEW_WINDOWS,
        50_000,
        floor="h5py and scikit-learn's metrics",
        floor_imports="h5py, sklearn.metrics",
    ),
    Work(
        "evaluate trace-net",
        evaluate_trace_net,
        5,
        500,
        floor="reading the files and running the network",
        floor_imports="torch",
    ),
    Work(
        "compare",
        compare_models,
        FEW_WINDOWS,
        MANY_WINDOWS,
        floor="its two trainings",
        floor_imports="sklearn.ensemble",
    ),
]
