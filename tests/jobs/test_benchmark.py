"""A researcher's whole path through the public names: a stream, a dataset's rows, their own models, and a suite."""

import numpy as np
import pytest

import fiberhil


def predict(batch):
    return np.full((len(batch["x"]), 8), 1 / 8)


def find_events(trace):
    falls_db = trace.level_db[:-8] - trace.level_db[8:]
    return [(trace.distance_m[falls_db.argmax()], falls_db.max())]


def test_your_own_model_and_data(tmp_path, monkeypatch):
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
