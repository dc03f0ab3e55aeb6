import itertools
import json
import shutil

import h5py
import numpy as np
import pytest

import fiberhil as library
from benchmarks import leaks
from fiberhil.core.errors import FiberhilError, InputError
from fiberhil.datasets.suites import statistics
from fiberhil.datasets.suites.catalog import SUITES
from fiberhil.datasets.suites.definition import TRAIN
from fiberhil.jobs.suite import suite
from fiberhil.simulator.otdr.profiles import PROFILES

TRACES = "otdr-traces-v1"
each_suite = pytest.mark.parametrize("name", SUITES)


@pytest.fixture(scope="module")
def probes():
    """The first rows of every set, by suite and set."""
    made = {}
    for name, definition in SUITES.items():
        made[name] = {
            set_name: definition.make(set_name, statistics.PROBE_SHARE) for set_name in definition.sets
        }
    return made


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return suite(TRACES, tmp_path_factory.mktemp("suites"), progress=False)


def difference(rows, name, set_name):
    stored = statistics.stored_statistics(name, set_name, is_probe=True)
    return statistics.difference(statistics.statistics_of(rows), stored)


@each_suite
def test_regression_no_change_has_altered_a_suite(probes, name):
    for set_name, rows in probes[name].items():
        assert difference(rows, name, set_name) is None, (
            f"the rows of {name}, {set_name} have changed. If that is meant, raise the version in the suite's "
            "name, and run python -m fiberhil.datasets.suites"
        )


def test_the_check_sees_a_small_change_to_an_instrument(monkeypatch):
    monkeypatch.setitem(PROFILES, "compact", PROFILES["compact"].updated(rise_ns=25.5))
    rows = SUITES["otdr-windows-v1"].make("unseen-instrument", statistics.PROBE_SHARE)
    assert "blocks of rows differ" in difference(rows, "otdr-windows-v1", "unseen-instrument")


@each_suite
def test_the_check_allows_rounding_and_one_odd_row(probes, name):
    rows = dict(probes[name]["same"])
    directions = np.random.default_rng(0).choice(np.float32([-np.inf, np.inf]), rows["x"].shape)
    rows["x"] = np.nextafter(rows["x"], directions)
    rows["x"][3] += 1
    assert difference(rows, name, "same") is None
    rows["x"] += np.float32(0.05)
    assert difference(rows, name, "same") is not None


def test_no_two_sets_of_any_suites_share_a_link_or_unit(probes):
    sets = [set(rows["group_id"].tolist()) for by_set in probes.values() for rows in by_set.values()]
    assert len(set().union(*sets)) == sum(map(len, sets))
    seeds = []
    for definition in SUITES.values():
        for set_name in definition.sets:
            seeds += [recipe.seed for recipe in definition.recipes(set_name)]
    assert len(set(seeds)) == len(seeds)


@each_suite
def test_each_set_is_what_it_says(probes, name):
    sets = probes[name]
    train = sets[TRAIN]
    assert set(train["split"]) == {0, 1}
    assert not set(train["group"][train["split"] == 0]) & set(train["group"][train["split"] == 1])
    assert all(set(rows["split"]) == {2} for set_name, rows in sets.items() if set_name != TRAIN)

    unseen, fact = (
        ("unseen-design", "meta/design") if name == "edfa-v1" else ("unseen-instrument", "meta/profile")
    )
    assert len(set(train[fact])) >= 4
    assert len(set(sets[unseen][fact]) - set(train[fact])) == len(set(sets[unseen][fact])) == 2

    classes = SUITES[name].class_names("two-faults")
    first = [classes[label] for label in sets["two-faults"]["y"]]
    second = sets["two-faults"]["meta/second_class"].astype(str).tolist()
    assert all(len({a, b} & set(classes[1:])) == 2 for a, b in zip(first, second, strict=True))

    unknown = sets["unknown-fault"]
    is_unknown = unknown["y"] == SUITES[name].class_names("unknown-fault").index("unknown")
    assert is_unknown.mean() == 0.5
    assert (is_unknown == (unknown["meta/unknown_kind"] != b"")).all()
    assert set(unknown["meta/distinguishable"][is_unknown]) == {0, 1}


@each_suite
def test_a_suite_does_not_give_its_labels_away(name):
    training_share = 2000 / SUITES[name].sets[TRAIN].count
    for task, found in leaks.suite_checks(name, training_share, test_share=0.5):
        if task.startswith("control"):
            assert found.accuracy > 0.8, task
        else:
            assert abs(found.accuracy - found.chance) < 3 * found.standard_error, task


def test_the_leak_checks_see_rows_that_are_in_the_order_of_their_classes():
    rows = {"y": np.arange(400) % 8}
    assert leaks.cross_validated(leaks.order(rows), rows["y"], np.arange(400) // 8).accuracy == 1


def test_faults_behind_the_splitter_really_are(probes):
    windows = probes["otdr-windows-v1"]["behind-splitter"]
    assert set(windows["meta/split_ratio"]) == {32, 64, 128}
    traces = probes[TRACES]["behind-splitter"]
    assert (traces["events/branch"][traces["events/kind"] < 8] != b"").all()


def test_attacks_are_as_often_normal_as_in_the_two_stage_paper():
    counts = statistics.stored_statistics("pon-attacks-v1", "same").class_counts
    assert counts[0] / sum(counts) == 0.21


def test_a_suite_carries_its_license_citation_and_generator(built):
    manifest = json.loads((built.folder / "suite.json").read_text())
    assert (manifest["license"], manifest["format_version"]) == ("MIT", 1)
    for dataset in (built.train, *built.tests.values()):
        stored = dataset.description.recipe
        assert (stored["license"], stored["citation"]) == ("MIT", built.citation)
        assert library.__version__ in stored["generator"]
    for first, second in itertools.combinations([built.train, *built.tests.values()], 2):
        assert not set(first.group_ids()) & set(second.group_ids())


def test_only_a_damaged_or_missing_set_is_built_again(built, tmp_path):
    folder = shutil.copytree(built.folder, tmp_path / TRACES)
    with h5py.File(folder / "same.h5", "r+") as file:
        file["y"][0] += 1
    (folder / "two-faults.h5").unlink()
    written_ns = (folder / "train.h5").stat().st_mtime_ns
    again = suite(TRACES, tmp_path, progress=False)
    assert (folder / "train.h5").stat().st_mtime_ns == written_ns
    for set_name in ("same", "two-faults"):
        np.testing.assert_array_equal(again.tests[set_name].labels(), built.tests[set_name].labels())
    assert sorted(path.name for path in tmp_path.iterdir()) == [TRACES]


def test_a_set_that_comes_out_otherwise_is_not_written(built, tmp_path, monkeypatch):
    folder = shutil.copytree(built.folder, tmp_path / TRACES)
    (folder / "unseen-instrument.h5").unlink()
    monkeypatch.setitem(PROFILES, "compact", PROFILES["compact"].updated(dynamic_range_db=20))
    with pytest.raises(FiberhilError, match="does not come out as published"):
        suite(TRACES, tmp_path, progress=False)
    assert not (folder / "unseen-instrument.h5").exists()


def test_a_dataset_of_the_users_own_is_never_replaced(tmp_path):
    library.generate("otdr-windows", tmp_path / TRACES / "train.h5", count=8, progress=False)
    with pytest.raises(InputError, match="in the way"):
        suite(TRACES, tmp_path, progress=False)


def test_a_function_is_scored_on_every_test_set(built):
    def always_normal(batch):
        return np.eye(8)[np.zeros(len(batch["x"]), int)]

    table = built.evaluate(always_normal)
    assert list(table.index) == list(built.tests)
    assert table["accuracy"]["same"] == pytest.approx(np.mean(built.tests["same"].labels() == 0))
    assert table["accuracy"]["two-faults"] == 0


def test_a_stream_of_the_suites_recipe_has_its_shape_and_other_links(built):
    batch = next(iter(library.stream(built.recipe, batch_size=4)))
    assert batch["x"].shape[1:] == built.train.shape[1:]
    assert not set(batch["meta/length_m"]) & set(built.train.read("meta/length_m"))


def test_the_commands(fiberhil, built):
    assert [row["name"] for row in fiberhil("list suites --json").json] == list(SUITES)
    assert "unseen-instrument.h5" in fiberhil(f"suite {TRACES} -o", built.folder.parent).out
    assert "did you mean 'edfa-v1'" in fiberhil("suite edfa-v2").err
