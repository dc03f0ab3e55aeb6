"""A researcher's whole path through the public names: a stream, a dataset's rows, their own models, and a suite."""

import numpy as np
import pytest

import fiberhil
from fiberhil.core.errors import InputError


def predict(batch):
    return np.full((len(batch["x"]), 8), 1 / 8)


def find_events(trace):
    falls_db = trace.level_db[:-8] - trace.level_db[8:]
    return [(trace.distance_m[falls_db.argmax()], falls_db.max())]


def test_your_own_model_and_data(tmp_path, monkeypatch, request):
    command = request.getfixturevalue("fiberhil")
    monkeypatch.chdir(tmp_path)
    data = fiberhil.generate("otdr-windows", "windows.h5", count=160, progress=False)
    traces = fiberhil.generate("otdr-traces", "traces.h5", count=50, points=2048, progress=False)
    model = fiberhil.train("boosting", data, "model", rounds=3, progress=False)

    for batch in fiberhil.stream("otdr-traces", seed=1, batch_size=32, workers=2, points=4096):
        assert (batch["x"].shape, batch["y"].shape) == ((32, 4096), (32,))
        assert set(batch) == set(traces.arrays)
        break

    assert isinstance(data.record(7), fiberhil.Trace)
    assert fiberhil.evaluate(predict, data).cross_entropy == pytest.approx(np.log(8))
    assert 0 < fiberhil.evaluate(find_events, traces, split="all").recall < 0.5
    assert (
        fiberhil.evaluate(fiberhil.load_model("model"), data).accuracy
        == fiberhil.evaluate(model, data).accuracy
    )

    suite = fiberhil.suite("otdr-windows-v1", "data/")
    assert all(isinstance(dataset, fiberhil.Dataset) for dataset in (suite.train, *suite.tests.values()))
    table = suite.evaluate(predict)
    assert table.index.tolist() == list(suite.tests)
    assert table.accuracy["same"] == table.trivial_accuracy["same"] == pytest.approx(1 / 8)
    assert table.unknown_auroc["unknown-fault"] == 0.5

    test_seed = suite.tests["same"].description.seed
    tested_links = fiberhil.generate("otdr-windows", "tested.h5", count=80, seed=test_seed, progress=False)
    refusals = [
        (
            lambda: suite.evaluate(predict, trained_on=tested_links),
            "trained on links or units of the test set same",
        ),
        (lambda: suite.evaluate(model, classes="normal,cut"), "of all its classes.*lacks bad-splice"),
        (lambda: suite.evaluate(lambda batch: [0] * len(batch["x"]), classes="cut"), "of all its classes"),
        (lambda: suite.evaluate(np.zeros(4000, int)), "a dictionary of arrays"),
        (lambda: fiberhil.evaluate(predict, suite), "suite.evaluate"),
        (lambda: fiberhil.evaluate(predict, suite.folder), "is a suite"),
        (lambda: fiberhil.evaluate(predict, suite.train), "Only train and validation"),
    ]
    for call, message in refusals:
        with pytest.raises(InputError, match=message):
            call()

    (scores,) = command("suite otdr-windows-v1 --model model --json").json
    assert scores["tests"]["same"]["accuracy"] == fiberhil.evaluate(model, suite.tests["same"]).accuracy
    assert scores["tests"]["same"]["unknown_auroc"] is None
    assert "unseen-instrument" in command("suite otdr-windows-v1 --model model").out.splitlines()[0]
