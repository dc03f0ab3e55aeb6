"""What a recipe can be told, and what a dataset says of how it was made."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from scipy import stats

import fiberhil as library
from fiberhil.core.errors import InputError
from fiberhil.core.telemetry import FEATURE_NAMES
from fiberhil.datasets.recipes import RECIPES, EdfaItst, OtdrTraces, OtdrWindows, PonAttacks
from fiberhil.datasets.store import Dataset
from fiberhil.simulator.otdr.profiles import PROFILES

WATER = {"classes": ["normal", "water"], "faults": {"water": {"loss_db": [2, 2], "length_m": [400, 400]}}}
QUIET_LINK = {
    "link": [{"type": "fiber", "length_m": 5000}],
    "otdr": {"averaging_s": 1000},
    "receiver": {"drift_db": 0},
}
SMALL = {
    "edfa-itst": {"window": 2},
    "edfa-paper": {"window": 2, "ramp_polls": 3},
    "edfa-line": {"window": 2, "amplifiers": 2},
    "otdr-windows": {},
    "pon-attacks": {},
    "otdr-traces": {"points": 256},
}
DESIGNS = {
    "low": {"gain_min_db": 15, "gain_max_db": [24, 26]},
    "usual": {"layout": ["one-loop", "two-loops"]},
}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def generate(recipe, name, **keys):
    return library.generate(recipe, f"{name}.h5", progress=False, **keys)


def test_no_two_recipes_share_a_link_or_unit():
    datasets = {name: generate(name, name, count=48, **keys) for name, keys in SMALL.items()}
    ids = [set(dataset.group_ids().tolist()) for dataset in datasets.values()]
    assert len(set().union(*ids)) == sum(map(len, ids))
    # The first fault of a link lies at the same place whenever the link's draws are the same.
    places_m = [set(datasets[name].read("meta/position_m")) for name in ("otdr-windows", "pon-attacks")]
    assert not places_m[0] & places_m[1]


def test_a_link_has_one_id_whatever_the_count_and_the_splits():
    first = generate("pon-attacks", "first", count=40)
    longer = generate("pon-attacks", "longer", count=80, splits={"train": 0, "validation": 0, "test": 1})
    assert np.isin(longer.group_ids(), first.group_ids()).tolist() == [True] * 40 + [False] * 40
    assert not set(generate("pon-attacks", "other", count=40, seed=1).group_ids()) & set(first.group_ids())


def test_other_splits_do_not_repeat_an_amplifiers_training_windows():
    usual = EdfaItst(window=2).make(0, 120)
    all_test = EdfaItst(window=2, splits={"train": 0, "validation": 0, "test": 1}).make(0, 120)
    assert not set(usual["meta/input_dbm"][usual["split"] == 0]) & set(all_test["meta/input_dbm"])


@pytest.mark.parametrize("name", [name for name in SMALL if name != "otdr-traces"])
def test_order_says_nothing_of_the_class_and_each_round_is_balanced(name):
    recipe = RECIPES[name](**SMALL[name])
    y = recipe.make(0, 60 * recipe.round_size)["y"]
    assert len({tuple(sorted(row)) for row in y.reshape(60, -1).tolist()}) == 1
    place_by_class = stats.contingency.crosstab(np.arange(len(y)) % recipe.round_size, y).count
    assert stats.chi2_contingency(place_by_class).pvalue > 1e-3


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        *SMALL.items(),
        (
            "pon-attacks",
            {"healthy_share": 0.21, "profile": ["pon", "paper"], "receiver": {"rise_ns": [2, 9]}},
        ),
        ("otdr-windows", {"scenario": "link.toml"}),
        ("otdr-traces", {"scenario": QUIET_LINK, **WATER}),
        ("edfa-itst", {"scenario": "preamplifier.toml", "window": 2}),
        (
            "edfa-itst",
            {
                "designs": DESIGNS,
                "window": 2,
                "classes": ["normal", "x"],
                "faults": {"x": {"wears": {"voa": -1}}},
            },
        ),
    ],
)
def test_a_stored_recipe_makes_the_same_file_and_holds_no_path(fiberhil, tmp_path, name, keys):
    for example in ("link", "preamplifier"):
        Path(f"{example}.toml").write_text(fiberhil("example", example).out)
    first = generate(name, "first", count=16, seed=3, **keys)
    stored = json.dumps(first.description.recipe)
    assert tmp_path.name not in stored
    for scenario in Path().glob("*.toml"):
        scenario.unlink()
    second = generate(json.loads(stored), "second")
    assert second.description == first.description
    np.testing.assert_equal(*({name: made.read(name) for name in made.arrays} for made in (first, second)))


def test_a_file_names_its_generator_and_another_one_is_pointed_out(capsys):
    recipe = generate("otdr-windows", "first", count=8).description.recipe
    assert recipe["generator"] in str(library.inspect("first.h5"))
    library.generate(recipe, "second.h5")
    assert "may differ" not in capsys.readouterr().err
    library.generate(recipe | {"generator": "fiberhil 0.0.1, generator 0"}, "third.h5")
    assert "stored by fiberhil 0.0.1" in capsys.readouterr().err


def test_event_codes_are_read_by_the_names_that_the_file_stores():
    def kinds(dataset):
        return [dataset.event_kinds[code] for code in dataset.read("events/kind")]

    expected = kinds(generate("otdr-traces", "a", count=8, points=256))
    with h5py.File("a.h5", "r+") as file:  # as a release with one fault more would have written it
        recipe = json.loads(file.attrs["recipe"])
        recipe["event_kinds"].insert(8, "crush")
        file.attrs["recipe"] = json.dumps(recipe)
        file["events/kind"][:] += file["events/kind"][:] >= 8
    assert kinds(Dataset("a.h5")) == expected


def test_a_scenario_is_a_file_an_object_or_a_dict():
    scenario = library.LinkScenario(**QUIET_LINK)
    library.write(scenario, "link.toml")
    given = ["link.toml", scenario, QUIET_LINK]
    made = [
        generate("otdr-windows", number, count=8, scenario=form).read("x")
        for number, form in enumerate(given)
    ]
    np.testing.assert_array_equal(made[0], made[1])
    np.testing.assert_array_equal(made[0], made[2])


def test_profiles_and_split_ratios_are_filled_evenly_and_windows_lie_behind_the_splitter():
    recipe = OtdrWindows(
        profile=["pon", "compact", "paper"], split_ratio=[1, 8, 32, 128], place="behind-splitter"
    )
    batch = recipe.make(0, 8 * 48)
    assert np.unique(batch["meta/profile"], return_counts=True)[1].tolist() == [128] * 3
    ratios, counts = np.unique(batch["meta/split_ratio"], return_counts=True)
    assert (ratios.tolist(), counts.tolist()) == ([1, 8, 32, 128], [96] * 4)
    # One of N equal branches loses a small step, and the sum of them all shows 1/N of it.
    is_small_tap = (batch["y"] == 1) & (batch["meta/split_ratio"] == 128)
    shown_share = batch["meta/apparent_loss_db"][is_small_tap] / batch["meta/true_loss_db"][is_small_tap]
    assert np.median(shown_share) < 0.05


def test_a_range_of_a_receivers_key_is_drawn_for_each_link():
    recipe = OtdrTraces(
        profiles=["pon"], vary_instruments=False, receiver={"dynamic_range_db": [10, 30]},
        points=256, pulse_widths_ns=[100], averaging_s=(10, 10), wavelengths_nm=[1550],
    )  # fmt: skip
    noise_db = recipe.make(0, 100)["meta/noise_db"]
    usual_db = recipe.updated(receiver={}).make(0, 1)["meta/noise_db"]
    range_db = PROFILES["pon"].dynamic_range_db + usual_db - noise_db
    assert stats.kstest(range_db, stats.uniform(10, 20).cdf).pvalue > 0.01


def test_units_take_each_design_equally_often_within_its_own_gains():
    batch = EdfaItst(designs=DESIGNS, window=2, splits={"train": 1, "validation": 0, "test": 0}).make(
        0, 12 * 8
    )
    is_low = batch["meta/design"] == b"low"
    assert is_low.mean() == 0.5
    gain_db = batch["x"][:, 0, FEATURE_NAMES.index("gain_set_db")]
    assert gain_db[is_low].min() < 19 <= gain_db[~is_low].min()
    assert gain_db[is_low].max() <= 26 < gain_db[~is_low].max()


def test_every_split_has_the_healthy_share():
    batch = PonAttacks(healthy_share=0.21, split_ratio=1).make(0, 1000)
    for split in range(3):
        counts = np.bincount(batch["y"][batch["split"] == split])
        assert counts[0] / counts.sum() == pytest.approx(0.21)
        assert np.ptp(counts[1:]) <= 1


def test_a_spread_loss_is_a_ramp_of_its_length_and_loss():
    recipe = OtdrTraces(scenario=QUIET_LINK, reference=True, fault_count=(1, 1), **WATER)
    batch = recipe.make(0, 6)
    rows = np.flatnonzero(batch["events/kind"] == recipe.resolved()["event_kinds"].index("water"))
    assert batch["events/length_m"][rows].tolist() == [400] * 6
    for sample, row in enumerate(rows):
        start_m = batch["events/position_m"][row]
        distance_m = batch["meta/spacing_m"][sample] * np.arange(batch["x"].shape[1])
        ramp_db = 2 * np.clip((distance_m - start_m) / 400, 0, 1)
        on_fiber = (distance_m > 200) & (distance_m < 4990)
        change_db = batch["reference"][sample] - batch["x"][sample]
        assert np.abs(change_db - ramp_db)[on_fiber].max() < 0.08  # the pulse delays the ramp by 10 m
        assert batch["events/apparent_loss_db"][row] == pytest.approx(
            min(2, (5000 - start_m) / 200), abs=0.01
        )


def test_an_amplifier_fault_of_ones_own_wears_the_parts_that_it_names():
    still = {"still_share": 1, "reference_within_db": 0, "reference_within_c": 0, "load_change_share": 0}
    fault = {"wears": {"pump1": 1, "Pump2": 0.5}, "severity_db": [2, 2]}
    recipe = EdfaItst(
        classes=["normal", "both"], faults={"both": fault}, input_dbm=(-20, -15), window=2, **still
    )
    batch = recipe.make(0, 8)
    pumps = [FEATURE_NAMES.index(f"pump{number}_current_ma") for number in (1, 2)]
    rise_db = 10 * np.log10(batch["x"][:, -1, pumps] / batch["reference"][:, :, pumps].mean(axis=1))
    np.testing.assert_allclose(rise_db, np.outer(batch["y"], [2, 1]), atol=0.04)


def test_a_second_fault_adds_its_loss_to_the_first():
    faults = {"bend": {"loss_db": [2, 2]}, "tap": {"loss_db": [1, 1]}}
    keys = {"classes": ["tap", "bend"], "faults": faults, "split_ratio": 1, "snr_db": (30, 30)}
    batch = OtdrWindows(second_fault=True, second_fault_pulses=(0.5, 0.5), **keys).make(0, 40)
    assert (batch["meta/second_class"] == np.where(batch["y"], b"tap", b"bend")).all()
    is_whole = batch["meta/edge_sample"] < 5
    assert (batch["x_db"][:, 0] - batch["x_db"][:, -1])[is_whole] == pytest.approx(3, abs=0.15)


@pytest.mark.parametrize(
    ("name", "keys", "message"),
    [
        ("otdr-windows", {"scenario": QUIET_LINK, "profile": "compact"}, "so profile would not be used"),
        ("otdr-traces", {"scenario": QUIET_LINK, "points": 512}, "so points would not be used"),
        ("otdr-windows", {"scenario": library.AmplifierScenario()}, "takes a LinkScenario"),
        ("otdr-windows", {"classes": ["normal", "bnd"]}, "did you mean 'bend'"),
        ("otdr-windows", {"faults": {"bnd": {"loss_db": [1, 2]}}}, "faults.bnd defines a new fault"),
        ("otdr-windows", WATER | {"faults": {"water": {}}}, "water needs loss_db"),
        ("otdr-windows", WATER | {"faults": {"water": {"loss_db": [2, 1]}}}, "faults.water.loss_db = "),
        ("otdr-windows", {"faults": {"splice": {"loss_db": [1, 2]}}}, "part of a healthy link"),
        ("otdr-windows", {"split_ratio": 1, "place": "behind-splitter"}, "needs a split_ratio"),
        ("otdr-traces", {"pon_share": 0, "place": "behind-splitter"}, "needs a pon_share"),
        ("otdr-windows", {"receiver": {"rise_ns": [1, 1e9]}}, "receiver.rise_ns = .* is out of range"),
        ("otdr-windows", {"receiver": {"rise_ns": [9, 2]}}, "lower value first"),
        ("otdr-traces", {"classes": ["bend", "cut"]}, 'must include "normal"'),
        ("pon-attacks", {"healthy_share": 0.2, "imbalance": 2}, "either imbalance or healthy_share"),
        ("edfa-itst", {"designs": DESIGNS, "gain_db": (30, 35)}, "designs.low: gain_db"),
        ("edfa-itst", {"designs": DESIGNS, "amplifier": {}}, "give either designs"),
        ("edfa-itst", {"classes": ["normal", "x"], "faults": {"x": {"wears": {"pump1": -1}}}}, "faults.x"),
    ],
)
def test_a_recipe_that_cannot_mean_what_it_says_is_refused(name, keys, message):
    with pytest.raises(InputError, match=message):
        generate(name, "a", count=8, **keys)
    assert not list(Path().iterdir())
