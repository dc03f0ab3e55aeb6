"""A score leaves out the links and units that the model was trained on."""

import gzip
import json
from pathlib import Path

import numpy as np
import pytest

import fiberhil as library
from fiberhil.core.errors import InputError
from fiberhil.diagnosis.learning import leaks, storage
from fiberhil.diagnosis.models import trained_on

COUNT = 400
ALL_IN_TEST = {"test": 1, "train": 0, "validation": 0}


def generate(path, **settings):
    return library.generate("pon-attacks", path, count=COUNT, progress=False, **settings)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("leaks")
    first = generate(folder / "first.h5")
    generate(folder / "same_seed.h5", splits=ALL_IN_TEST)
    generate(folder / "other_seed.h5", seed=1, splits=ALL_IN_TEST)
    library.convert(first.path, folder / "first.csv", progress=False)
    library.train("boosting", first, folder / "model", rounds=5, inputs="plain", progress=False)
    return folder


def counts(score):
    return score.figures["samples"], score.figures["trained_on_left_out"]


def test_links_that_another_file_shares_are_left_out_and_counted(fiberhil, folder):
    first = library.read(folder / "first.h5")
    second = library.read(folder / "same_seed.h5")
    is_shared = np.isin(second.read("group"), first.read("group")[first.indices("train")])
    assert 0.5 < is_shared.mean() < 0.7

    outcome = fiberhil("evaluate --json", folder / "model", second.path)
    (figures,) = outcome.json
    assert (figures["samples"], figures["trained_on_left_out"]) == (np.sum(~is_shared), is_shared.sum())
    assert f"{is_shared.sum()} samples are left out" in outcome.err
    x, y = second[~is_shared]
    predicted = storage.load_model(folder / "model").predict(x).argmax(axis=1)
    assert figures["accuracy"] == pytest.approx(np.mean(predicted == y))


def test_honest_data_loses_no_sample_and_the_training_split_can_be_asked_for(folder):
    first = library.read(folder / "first.h5")
    assert counts(library.evaluate(folder / "model", folder / "other_seed.h5")) == (COUNT, 0)
    for split in ("test", "validation", "train"):
        assert counts(library.evaluate(folder / "model", first, split=split)) == (
            len(first.indices(split)),
            0,
        )


def test_training_samples_are_recognized_in_a_csv_file(folder):
    from_csv = library.evaluate(folder / "model", folder / "first.csv", split="all")
    from_dataset = library.evaluate(folder / "model", folder / "first.h5", split="all")
    trained_count = len(library.read(folder / "first.h5").indices("train"))
    assert counts(from_csv) == counts(from_dataset) == (COUNT - trained_count, trained_count)


def test_a_model_of_a_csv_file_is_not_scored_on_the_links_of_its_rows(folder):
    model = library.train("boosting", folder / "first.csv", rounds=2, progress=False)
    with pytest.raises(InputError, match="none can be scored"):
        library.evaluate(model, folder / "first.h5")


def test_a_full_record_scores_only_the_samples_that_it_can_clear(folder, monkeypatch):
    monkeypatch.setattr(trained_on, "MOST_KEPT", 100)
    first = library.read(folder / "first.h5")
    model = library.train("boosting", first, rounds=2, inputs="plain", progress=False)
    assert len(model.trained_on.fingerprints.values) == 100
    scored_rows = library.evaluate(model, folder / "first.csv", split="all").evaluation.samples.parts[0].rows
    assert len(scored_rows) > 30
    assert not set(scored_rows) & set(first.indices("train"))
    assert counts(library.evaluate(model, folder / "other_seed.h5")) == (COUNT, 0)


def test_a_fine_tuned_model_remembers_both_trainings(folder, tmp_path):
    other = generate(tmp_path / "other.h5", seed=1)
    start = library.train("cnn", folder / "first.h5", epochs=1, progress=False)
    tuned = library.train("cnn", other, start=start, epochs=1, progress=False)
    for name in ("same_seed.h5", "other_seed.h5"):
        assert counts(library.evaluate(tuned, folder / name))[1] > COUNT / 2


def test_a_users_model_and_a_comparison_leave_the_same_links_out(folder):
    expected = counts(library.evaluate(folder / "model", folder / "same_seed.h5"))
    guess = np.full((COUNT, 5), 1 / 5)
    assert (
        counts(library.evaluate(guess, folder / "same_seed.h5", trained_on=folder / "first.h5")) == expected
    )

    frame = library.compare([folder / "first.h5", folder / "same_seed.h5"], "boosting", repeats=1, rounds=2)
    assert frame.samples[0] == expected[0] + len(library.read(folder / "first.h5").indices("test"))


def test_a_model_with_no_record_is_checked_by_its_provenance(folder, capsys):
    model = storage.load_model(folder / "model")
    expected = counts(library.evaluate(model, folder / "first.h5", split="all"))
    model.trained_on = trained_on.TrainedOn()
    del model.provenance[leaks.KEEPS_RECORD]

    assert counts(library.evaluate(model, folder / "first.h5", split="all")) == expected
    assert counts(library.evaluate(model, folder / "other_seed.h5")) == (COUNT, 0)
    with pytest.raises(InputError, match="does not say which of them it saw"):
        library.evaluate(model, folder / "same_seed.h5")
    library.evaluate(model, folder / "first.csv")
    assert "no record of its training samples" in capsys.readouterr().err


def test_a_stored_model_of_version_3_still_knows_its_training_samples(fiberhil, pytestconfig):
    stored = pytestconfig.rootpath / "tests/stored"
    model = stored / "3/boosting"
    assert json.loads((model / "model.json").read_text())["format_version"] == 3
    Path("dataset.h5").write_bytes(gzip.decompress((stored / "1/dataset.h5.gz").read_bytes()))
    fiberhil("convert dataset.h5 -o dataset.csv")
    for name in ("dataset.h5", "dataset.csv"):
        assert counts(library.evaluate(model, name, split="all")) == (16, 24)


def test_unrelated_arrays_may_number_their_groups_alike(tmp_path):
    first_x, second_x = np.random.default_rng(0).random((2, 40, 30))
    links = np.arange(40) // 4
    named_links = [f"route {link}" for link in links]

    def dataset(name, x, groups, split=None):
        return library.Dataset.from_arrays(tmp_path / name, x, ["normal", "cut"] * 20, groups, split=split)

    model = library.train("boosting", dataset("a.h5", first_x, links), rounds=1, progress=False)
    assert counts(library.evaluate(model, dataset("b.h5", second_x, links, "test"))) == (40, 0)
    # One sample of each link is the training file's, and gives that link away.
    mixed_x = np.where(np.arange(40)[:, None] % 4, second_x, first_x)
    assert counts(library.evaluate(model, dataset("c.h5", mixed_x, links, "test"))) == (16, 24)

    model = library.train("boosting", dataset("d.h5", first_x, named_links), rounds=1, progress=False)
    assert counts(library.evaluate(model, dataset("e.h5", second_x, named_links, "test"))) == (16, 24)


def test_a_comparison_leaves_a_trained_models_links_out_for_every_model(folder):
    guess = np.zeros(COUNT, int)
    models = {"trained": folder / "model", "guess": guess}
    table = library.compare(folder / "same_seed.h5", models, progress=False)
    assert table.samples[0] == table.samples[1] < COUNT / 2


def test_a_comparison_refuses_a_model_that_would_skip_a_class(folder):
    model = library.train("boosting", folder / "first.h5", classes="normal,cut", rounds=1, progress=False)
    with pytest.raises(InputError, match="does not know tap, bend, reflector"):
        library.compare(folder / "first.h5", [model, "boosting"])
