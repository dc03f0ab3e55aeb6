"""Training from recipes, with no dataset on disk."""

import multiprocessing

import numpy as np
import pytest

import fiberhil as library
from fiberhil.core import parallel
from fiberhil.core.cores import threads_at_most
from fiberhil.diagnosis.learning.storage import load_model
from fiberhil.diagnosis.models import feeds, neural, samples
from fiberhil.diagnosis.models.optimizing import Stepper
from fiberhil.diagnosis.models.tracenet import sources, training

TWO_LENGTHS = [
    {"recipe": "otdr-traces", "points": 256, "count": 300},
    {"recipe": "otdr-traces", "points": 512, "count": 100},
]


def assert_same_weights(model, other):
    for name, array in model.weights().items():
        np.testing.assert_array_equal(other.weights()[name], array)


def train_trace_net(folder=None, **changes):
    settings = {"samples": 96, "epochs": 2, "batch_size": 8, "workers": 1, "progress": False}
    return library.train("trace-net", TWO_LENGTHS, folder, **settings | changes)


@pytest.fixture(scope="module")
def uninterrupted():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sources, "_PIECE_TRACES", 20)
        yield train_trace_net()


def test_recipes_are_mixed_by_their_counts_and_the_network_learns(uninterrupted):
    assert [source["samples"] for source in uninterrupted.provenance["data"]] == [72, 24]
    first, second = uninterrupted.history
    assert second["validation_loss"] < first["validation_loss"]


@pytest.mark.parametrize("stopped_at_checkpoint", [1, 3, 6])
def test_trace_net_resumes_within_an_epoch_to_the_same_weights(
    uninterrupted, stopped_at_checkpoint, tmp_path, monkeypatch
):
    save = training.save_checkpoint
    saved = []

    def save_and_stop(*arguments):
        save(*arguments)
        checkpoint = arguments[-1]
        saved.append((len(checkpoint.history), checkpoint.unfinished.samples))
        if len(saved) == stopped_at_checkpoint:
            raise KeyboardInterrupt

    monkeypatch.setattr(training, "_CHECKPOINT_INTERVAL_S", -1)
    monkeypatch.setattr(training, "save_checkpoint", save_and_stop)
    with pytest.raises(KeyboardInterrupt):
        train_trace_net(tmp_path / "model")
    assert saved[-1][1] > 0  # so it was stopped within an epoch
    resumed = train_trace_net(tmp_path / "model")
    assert_same_weights(uninterrupted, resumed)
    assert [epoch["loss"] for epoch in resumed.history] == [epoch["loss"] for epoch in uninterrupted.history]
    assert saved == sorted(set(saved))  # no step was made twice


def test_workers_do_not_change_trace_net(uninterrupted):
    assert_same_weights(uninterrupted, train_trace_net(workers=2))


def test_the_shipped_trace_net_goes_on_from_a_stream(uninterrupted):
    tuned = train_trace_net(samples=16, epochs=1, start="trace-net")
    assert tuned.history[0]["loss"] < 0.5 * uninterrupted.history[-1]["loss"]


def train_cnn(folder=None, **changes):
    settings = {"samples": 480, "epochs": 3, "filters": 4, "batch_size": 24, "workers": 1, "progress": False}
    return library.train("cnn", {"recipe": "otdr-windows", "split_ratio": 1}, folder, **settings | changes)


@pytest.fixture(scope="module")
def uninterrupted_cnn():
    return train_cnn()


def test_a_classifier_resumes_a_stream_to_the_same_weights_with_other_workers(
    uninterrupted_cnn, tmp_path, monkeypatch
):
    save = neural.save_checkpoint

    def save_and_stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(neural, "save_checkpoint", save_and_stop)
        train_cnn(tmp_path / "model", workers=2)
    assert not multiprocessing.active_children()
    for change in ({"samples": 481}, {"epochs": 4}, {"seed": 1}):
        with pytest.raises(library.InputError, match="unfinished work with other settings"):
            train_cnn(tmp_path / "model", **change)
    assert_same_weights(uninterrupted_cnn, train_cnn(tmp_path / "model", workers=2))
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_spawned_workers_give_the_same_weights(uninterrupted_cnn, monkeypatch):
    monkeypatch.setattr(parallel, "CAN_FORK", False)
    assert_same_weights(uninterrupted_cnn, train_cnn(workers=2))


def test_a_classifier_is_shown_each_streamed_sample_once(monkeypatch):
    shown = []
    monkeypatch.setattr(Stepper, "_step", lambda self, x, y: shown.extend(row.numpy().tobytes() for row in x))
    model = train_cnn(classes=["normal", "cut"])
    assert len(set(shown)) == len(shown) == 120
    assert model.provenance["class_counts"] == [60, 60]


def test_the_command_trains_boosting_from_a_recipe_and_its_advice_works(fiberhil, tmp_path):
    (tmp_path / "plain.toml").write_text('recipe = "otdr-windows"\nsplit_ratio = 1\ncount = 400')
    trained = fiberhil("train boosting plain.toml --samples 800 --set rounds=10 -o model")
    assert "800 streamed samples" in trained.err
    generating, evaluating = trained.out.strip().partition("Next: fiberhil ")[2].split(", and then fiberhil ")
    assert fiberhil(generating).status == 0
    assert fiberhil(evaluating, "--json").json[0]["accuracy"] > 0.4  # chance is 0.125


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("cnn otdr-windows --samples 0", "samples = 0 is out of range"),
        ("cnn otdr-windows --samples 1", "fewer than two classes"),
        ("cnn otdr-window", "otdr-windows"),
        ("cnn a.h5 --samples 10", "--samples says how much of a recipe"),
        ("cnn otdr-windows a.h5", "datasets or recipes, not both"),
        ("cnn otdr-windows otdr-traces", "different kinds"),
        ("trace-net otdr-windows", "does not take otdr-windows"),
        ("cnn otdr-windows --cuda-graph --device cpu", "--cuda-graph needs a network on a CUDA device"),
    ],
)
def test_what_cannot_be_streamed_is_refused(fiberhil, words, message):
    refused = fiberhil(f"train {words} -o model")
    assert refused.status == 2
    assert message in refused.err


def test_a_setting_goes_to_the_model_or_else_to_the_recipe(fiberhil):
    command = "train boosting otdr-windows --samples 80 --set rounds=2 --set snr_db=[20,21] -o model"
    assert "with the same --set" in fiberhil(command).out
    model = load_model("model")
    assert model.settings.rounds == 2
    assert model.provenance["data"][0]["settings"]["snr_db"] == [20, 21]
    assert fiberhil("generate otdr-windows --count 8 --set snr_db=[20,21] -o test.h5").status == 0
    assert library.read("test.h5").read("meta/snr_db").min() >= 20


def test_workers_do_not_change_the_score_of_trace_net(tmp_path, monkeypatch):
    monkeypatch.setattr("fiberhil.jobs.scorer._TRACES_A_WORKER", 1)
    traces = library.generate("otdr-traces", tmp_path / "a.h5", count=12, points=2048, progress=False)
    with threads_at_most(1):
        alone, together = (library.evaluate("trace-net", traces, split="all", workers=n) for n in (1, 2))
    assert alone.to_dict()["events"] > 0
    assert together.to_dict() == alone.to_dict()


@pytest.mark.parametrize("name", ["boosting", "lstm"])
def test_a_recipe_without_a_validation_split_trains_without_one(name):
    splits = {"train": 1, "validation": 0, "test": 1}
    settings = {"rounds": 2} if name == "boosting" else {}
    model = library.train(name, "otdr-windows", samples=64, splits=splits, progress=False, **settings)
    assert sum(model.provenance["class_counts"]) == 64
    assert all("validation_loss" not in epoch for epoch in model.history)


def test_a_classifier_goes_on_from_a_stream_and_keeps_its_scaling():
    def train(**keys):
        return library.train("lstm", "otdr-windows", samples=64, inputs="plain", progress=False, **keys)

    first = train().weights()
    second = train(start=train(), seed=1).weights()
    np.testing.assert_array_equal(second["mean"], first["mean"])
    assert 0 < np.abs(second["last.weight"] - first["last.weight"]).max() < 0.01


@pytest.mark.parametrize("bytes_on_device", [0, 2**30])
def test_workers_do_not_change_a_network_that_trains_on_a_dataset(data, bytes_on_device, monkeypatch):
    monkeypatch.setattr(feeds, "bytes_for_samples", lambda device: bytes_on_device)
    monkeypatch.setattr(feeds, "_STRETCHES_TO_MIX", 4)
    monkeypatch.setattr(samples, "_STRETCH_BYTES", 4000)
    alone, together = (
        library.train("lstm", data / "windows.h5", epochs=2, workers=workers, progress=False)
        for workers in (1, 2)
    )
    assert_same_weights(alone, together)
