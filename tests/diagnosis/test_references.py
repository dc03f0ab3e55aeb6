"""Windows with a healthy reference: in generated data, from the bench and from labels, and in the models that take one."""

from pathlib import Path

import numpy as np
import pytest

import fiberhil as library
from fiberhil.core.telemetry import FEATURE_NAMES, Telemetry
from fiberhil.datasets.recipes import EdfaItst, EdfaPaper

PUMP1, PD1 = (FEATURE_NAMES.index(name) for name in ("pump1_current_ma", "pd1_dbm"))
STILL = {"still_share": 1, "load_change_share": 0, "reference_within_db": 0, "reference_within_c": 0}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("references")
    data = library.generate("edfa-itst", folder / "edfa.h5", count=3000, window=12, progress=False)
    library.train("cnn", data, folder / "cnn", epochs=16, progress=False)
    return folder


@pytest.mark.parametrize("course", ["growing", "settled", "stepped"])
def test_a_worn_pump_takes_its_severity_more_current_than_in_its_reference(course):
    batch = EdfaItst(courses=[course], input_dbm=(-20, -10), severity_db=(0.5, 2), **STILL).make(0, 60)
    worn = batch["y"] == 1
    rise_db = 10 * np.log10(
        batch["x"][worn, :, PUMP1] / batch["reference"][worn, :, PUMP1].mean(axis=1, keepdims=True)
    )
    severity_db = batch["meta/severity_db"][worn]
    assert rise_db[:, -1] == pytest.approx(severity_db, abs=0.03)
    first = rise_db[:, 0] / severity_db
    assert {"growing": first < 0.98, "settled": np.abs(first - 1) < 0.05, "stepped": np.abs(first) < 0.05}[
        course
    ].all()


def test_units_differ_in_design_unless_one_is_given():
    def stage1_db(**keys):
        batch = EdfaItst(window=2, input_dbm=(-15, -15), **keys).make(0, 240)
        return batch["reference"][::12, 0, FEATURE_NAMES.index("stage1_gain_db")]

    assert np.ptp(stage1_db()) > 7
    assert np.ptp(stage1_db(amplifier={"coil1_length_m": 14})) < 2


def test_the_papers_windows_slide_along_ramps_that_stay_in_one_split():
    batch = EdfaPaper(gain_db=(20, 24), input_dbm=(-20, -16), window=8, ramp_polls=10).make(0, 360)
    points = np.column_stack([batch["meta/gain_db"], batch["meta/input_dbm"]])
    assert (
        len(np.unique(points, axis=0))
        == len(np.unique(np.column_stack([points, batch["split"]]), axis=0))
        == 10
    )
    own = np.flatnonzero((batch["group"] == batch["group"][0]) & (batch["y"] == 1))[:3]
    early, middle, late = batch["x"][own[np.argsort(batch["meta/severity_db"][own])]]
    assert np.array_equal(early[1:], middle[:-1])
    assert 10 * np.log10(late[-1, PUMP1] / early[0, PUMP1]) == pytest.approx(3, abs=0.05)


def test_a_network_names_settled_faults_by_their_reference_and_the_plain_scaler_does_not(folder):
    score = library.evaluate(folder / "cnn", folder / "edfa.h5").to_dict()
    assert score["by"]["course"]["settled"]["accuracy"] > 0.55
    trivial = score["trivial"]
    assert (trivial["accuracy"], trivial["cross_entropy"]) == pytest.approx((1 / 12, np.log(12)))
    plain = library.train("cnn", folder / "edfa.h5", epochs=3, inputs="plain", progress=False)
    assert library.evaluate(plain, folder / "edfa.h5").accuracy < 0.35


def test_diagnose_passes_the_reference_on_and_says_when_it_is_missing(fiberhil, folder):
    Path("worn.toml").write_text('[[fault]]\nkind = "pump2"\nseverity_db = 2\nonset_h = 0\ngrowth_h = 0')
    fiberhil("simulate worn.toml -o worn.csv")
    fiberhil("simulate --fault normal --seed 1 -o healthy.csv")
    fiberhil("simulate --fault normal --gain-db 30 -o elsewhere.csv")

    def diagnose(*words):
        return fiberhil("diagnose --json --model", folder / "cnn", *words).json[0]

    assert diagnose("worn.csv --reference healthy.csv")["fault"] == "pump2"
    assert diagnose("healthy.csv --reference healthy.csv")["fault"] == "normal"
    assert "none was given" in diagnose("worn.csv")["note"]
    assert "none of its polls" in diagnose("worn.csv --reference elsewhere.csv")["note"]
    with pytest.warns(UserWarning, match="reference"):
        library.train("boosting", folder / "edfa.h5", rounds=2, progress=False).predict(np.ones((1, 12, 34)))


def test_a_bench_recording_has_references_of_its_own(fiberhil, folder):
    Path("c.toml").write_text(
        'campaign = "sweep"\ngain_db = [22, 28]\ninput_dbm = -18\nwindow = 12\nseverity_db = 2'
    )
    assert fiberhil("bench run c.toml -o bench.h5").status == 0
    with library.read("bench.h5") as data:
        x, y, reference = (data.read(name) for name in ("x", "y", "reference"))
    assert reference[..., PUMP1].mean(axis=1)[y == 0] == pytest.approx(
        x[y == 0, :, PUMP1].mean(axis=1), rel=0.01
    )
    assert not {poll.tobytes() for polls in reference for poll in polls} & {
        poll.tobytes() for polls in x for poll in polls
    }
    assert library.evaluate(folder / "cnn", "bench.h5", split="all").group_accuracy > 0.8


@pytest.mark.parametrize("healthy_polls", [(30, 30), (30, 0)])
def test_labels_give_references_only_if_every_unit_has_a_healthy_stretch(fiberhil, healthy_polls):
    rows = ["file,class,group,start_s,end_s"]
    for unit, count in enumerate(healthy_polls):
        time_s = np.arange(60.0)
        library.write(
            Telemetry(time_s, np.column_stack([np.full_like(time_s, -10), time_s]), ("pd1_dbm", "pd4_dbm")),
            f"in/{unit}.csv",
        )
        rows += [f"{unit}.csv,normal,u{unit},0,{count}"] if count else []
        rows.append(f"{unit}.csv,pump1,u{unit},30,60")
    Path("labels.csv").write_text("\n".join(rows))
    said = fiberhil("convert in --labels labels.csv --window 10 -o mine.h5").err
    with library.read("mine.h5") as data:
        assert ("reference" in data.arrays) == all(healthy_polls) != ("get no reference" in said)
        if all(healthy_polls):
            assert data.read("reference")[..., 1].max() == 9 == data.read("x")[..., 1].min() - 1


def test_train_warns_of_a_model_that_is_hardly_better_than_chance(fiberhil, folder):
    def said(options):
        return fiberhil("train boosting --set rounds=10 --force -o m", folder / "edfa.h5", options).err

    assert "chance is" in said("--features coil_temperature_c")
    assert "chance" not in said("")


def test_a_windows_size_tells_what_its_shape_cannot(fiberhil):
    laws = {"tap": {"loss_db": [0.8, 1]}, "bend": {"loss_db": [8, 10]}}
    data = library.generate(
        "pon-attacks", "a.h5", count=1000, imbalance=1, split_ratio=1, faults=laws, progress=False
    )
    model = library.train("cnn", data, classes=["tap", "bend"], epochs=30, progress=False)
    x, span_db = data.read("x")[data.read("y") == 1][:20], np.ones(20)
    assert (
        model.predict(x, span_db=span_db)[:, 0].mean()
        > 0.8
        > 0.3
        > model.predict(x, span_db=9 * span_db)[:, 0].mean()
    )


def test_a_reference_is_the_same_whatever_fault_follows_it():
    healthy, faulty = (EdfaItst(window=4, severity_db=(db, db)).make(0, 48) for db in (0, 3))
    assert np.array_equal(healthy["reference"], faulty["reference"])
    assert not np.array_equal(healthy["x"], faulty["x"])
