import dataclasses
from pathlib import Path

import h5py
import numpy as np
import pytest

from fiberhil.core.trace import StoredEvent
from fiberhil.datasets.loading import load
from fiberhil.datasets.store import Dataset
from fiberhil.formats.records import write_record
from fiberhil.simulator.otdr import LinkScenario


def test_three_formats_hold_one_trace(fiberhil):
    for ending in ("sor", "csv", "h5"):
        assert "bend *" in fiberhil(f"simulate --fault bend --seed 3 -o a.{ending}").out
    sor, text, binary = (load(f"a.{ending}") for ending in ("sor", "csv", "h5"))
    np.testing.assert_allclose(sor.level_db, text.level_db, atol=0.00052)
    np.testing.assert_allclose(binary.level_db, text.level_db, atol=1e-5)
    assert Path("a.csv").read_text().startswith("distance_m,level_db\n0.0,")
    assert (sor.origin, binary.origin, binary.events[2].code) == ("simulated", "simulated", "0F9999LS")
    with h5py.File("a.h5") as file:
        assert file["truth/kind"][2] == b"bend"
    keys = ("wavelength_nm", "pulse_width_ns", "points", "spacing_m", "start_m")
    assert [fiberhil("inspect a.h5 --json").json[0][key] for key in keys] == [1550, 100, 20_001, 1, 0]
    assert (
        fiberhil("inspect a.sor --plot a.png").status
        == fiberhil("inspect a.sor a.csv --plot b.png").status
        == 0
    )


@pytest.mark.parametrize("name", ["link", "pon", "paper-pon"])
def test_examples_run(fiberhil, name):
    Path("a.toml").write_text(fiberhil("example", name).out)
    assert fiberhil("simulate a.toml --fault pc-connector --plot a.png -o a.sor").status == 0
    assert load("a.sor").events[-1].source == "end"


@pytest.mark.parametrize(("name", "kind", "loss_db"), [("link", "connector", 0.5), ("pon", "cut", 0.625)])
def test_the_reference_scenarios_run(fiberhil, reference, name, kind, loss_db):
    events = fiberhil("simulate", reference / f"examples/{name}.toml", "--ideal --json").json[0]["events"]
    assert [event["apparent_loss_db"] for event in events if event["kind"] == kind][-1] == pytest.approx(
        loss_db, abs=1e-3
    )


def test_options_place_a_fault_on_a_branch(fiberhil):
    Path("a.toml").write_text(fiberhil("example pon").out)
    events = fiberhil("simulate a.toml --fault bend --severity 2 --branch 2.1 --position-m 9300 --json").json[
        0
    ]["events"]
    assert [(e["branch"], e["position_m"], e["true_loss_db"]) for e in events if e["kind"] == "bend"] == [
        ("2.1", 9300, 2)
    ]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("simulate --fault bned", "did you mean 'bend'?"),
        ("simulate --fault bend --fault pump1", "pump1 is a fault of an amplifier, and this is a link"),
        ("simulate --fault bend --gain-db 20", "does not apply to a link"),
        ("simulate --fault bend --position-m 99000", "0 to 15000 m"),
        ("simulate --fault pump1 -o a.sor", "must end in one of .csv"),
    ],
)
def test_bad_input_gets_one_line(fiberhil, command, message):
    result = fiberhil(command)
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert message in result.err


@pytest.mark.parametrize("recipe", ["otdr-windows", "pon-attacks", "otdr-traces"])
def test_generate_then_inspect(fiberhil, recipe):
    assert fiberhil(f"generate {recipe} --count 45 -o a.h5").status == 0
    (summary,) = fiberhil("inspect a.h5 --json --plot a.png").json
    assert (summary["shape"], summary["shared_groups"]) == (
        [45, 16_384 if recipe == "otdr-traces" else 30],
        0,
    )


@pytest.fixture
def folder(fiberhil):
    for link in range(6):
        scenario = LinkScenario(fiber_seed=link, fault=[{"kind": "bend", "position_m": 7000, "loss_db": 1}])
        write_record(Path(f"in/site/Link{link}.SOR"), scenario.shoot(link).trace)
    Path("in/broken.sor").write_bytes(Path("in/site/Link0.SOR").read_bytes()[:900])
    Path("in/notes.docx").write_text("")


def test_a_batch_accounts_for_every_file(fiberhil, folder):
    result = fiberhil("convert in -o out")
    assert result.status == 1
    assert len(list(Path("out/site").glob("*.csv"))) == 6
    assert all(
        part in result.err
        for part in ("broken.sor: the file is cut short", "Skipped in/notes.docx", "6 done, 1 failed")
    )
    assert ["error" in line for line in fiberhil("inspect in --json").json] == [True] + [False] * 6


def test_a_batch_never_overwrites_its_own_files(fiberhil):
    fiberhil("simulate --fault cut -o in/a.sor")
    fiberhil("simulate --fault tap -o in/a.h5")
    assert fiberhil("convert in -o out --force").status == 1
    before = Path("in/a.sor").read_bytes()
    assert fiberhil("convert in -o in --to sor --force").status == 2
    assert Path("in/a.sor").read_bytes() == before


def test_a_csv_trace_becomes_a_sor_file_once_its_settings_are_given(fiberhil):
    Path("a.csv").write_text("Trace 7\nDistance (km);Level (dB)\n0,000;-10\n0,002;-10,5\n0,004;-11\n")
    assert "--pulse-width-ns" in fiberhil("convert a.csv -o a.sor").err
    assert fiberhil("convert a.csv -o a.sor --wavelength-nm 1310 --pulse-width-ns 20").status == 0
    trace = load("a.sor")
    assert (trace.spacing_m, trace.origin) == (pytest.approx(2), "unknown")
    assert trace.level_db == pytest.approx([-10, -10.5, -11])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("distance,level\n0,1\n1,1\n", "the distance has no unit"),
        (
            "distance_m,level_db\n" + "".join(f"{n},1\n" for n in range(30) if n != 9),
            "not evenly spaced near 8 m",
        ),
        ("distance_m,level_db\n0,1\n1,NaN\n", "line 3: level_db is 'NaN'"),
        ("a,b\n1,2\n", "expected the columns"),
    ],
)
def test_a_bad_csv_trace_names_the_cause(fiberhil, text, message):
    Path("a.csv").write_text(text)
    assert message in fiberhil("inspect a.csv").err


def test_a_saturated_reflectance_is_a_bound(fiberhil):
    trace = LinkScenario().shoot().trace
    events = (StoredEvent(0, 0, -22.5, "2F9999LS"),)
    write_record(Path("a.sor"), dataclasses.replace(trace, events=events))
    shown = fiberhil("inspect a.sor").out
    assert ">-22.50  2F9999LS  saturated" in shown


def test_windows_go_to_the_papers_layout_and_back_without_leaks(fiberhil):
    fiberhil("generate pon-attacks --count 200 -o a.h5")
    assert fiberhil("convert a.h5 -o a.csv").status == 0
    header, *rows = Path("a.csv").read_text().splitlines()
    assert header == f",SNR,{','.join(f'P{n}' for n in range(1, 31))},Class,Position,Reflectance,loss"
    assert sorted(row.split(",")[32] for row in rows[:8]) == [*["0.0"] * 4, "1.0", "3.0", "5.0", "7.0"]
    Path("b.csv").write_text("\n".join([header, *rows, *rows[:90], *rows[:40]]))
    assert fiberhil("inspect b.csv --json").json[0]["copies"] == 130
    assert fiberhil("convert b.csv -o b.h5 --origin measured").status == 0
    with Dataset("a.h5") as first, Dataset("b.h5") as second:
        np.testing.assert_allclose(second.read("x")[:200], first.read("x"), atol=1e-6)
        split = second.read("split")
        assert split[200:].tolist() == [*split[:90], *split[:40]]
        assert np.bincount(split[:200]).tolist() == [120, 40, 40]
        assert (second.names("meta"), second.description.origin) == (["snr_db"], "measured")


def test_own_traces_and_labels_become_windows(fiberhil, folder):
    rows = [
        f"link{n}.sor;{name};{at};Route {n}"
        for n in range(6)
        for name, at in (("Bend", "7000,0"), ("normal", 2000))
    ]
    bad = ["gone.sor;cut;5;x", "broken.sor;cut;5;y", "Link1;bnd;7100;route 1", "Link2;cut;1e6;route 2"]
    Path("in/labels.csv").write_text("\n".join(["My labels", "File;Label;Position (m);Link", *rows, *bad]))
    result = fiberhil("convert in --labels in/labels.csv -o a.h5")
    assert (result.status, result.err.count("Error")) == (1, 4)
    with Dataset("a.h5") as dataset:
        level_db, y = dataset.read("x_db"), dataset.read("y")
        assert y.tolist() == [3, 0] * 6
        assert level_db[:, 0] - level_db[:, -1] == pytest.approx([1, 0] * 6, abs=0.2)
        assert dataset.read("meta/snr_db") == pytest.approx([20.1, 21.1] * 6, abs=0.8)
        assert np.bincount(dataset.read("split")).tolist() == [8, 2, 2]
        assert (dataset.read("split")[::2] == dataset.read("split")[1::2]).all()


def test_own_telemetry_and_labels_become_windows_of_the_shared_features(fiberhil):
    fiberhil("simulate --fault pump1 -o in/a.csv")
    Path("in/b.csv").write_text("time_s,pd1_dbm,pd4_dbm\n" + "".join(f"{n},-10,{n / 4}\n" for n in range(90)))
    Path("labels.csv").write_text(
        "file,class,unit,start_s,end_s,split\na.csv,pump1,A,1e8,,train\nb.csv,0,B,,85,test\n"
    )
    result = fiberhil("convert in --labels labels.csv -o a.h5")
    assert (result.status, "some files lack them" in result.err) == (0, True)
    with Dataset("a.h5") as dataset:
        assert dataset.description.feature_names == ("pd1_dbm", "pd4_dbm")
        assert dataset.read("y").tolist() == [1] * 8 + [0] * 2
        assert dataset.read("split").tolist() == [0] * 8 + [2] * 2
        assert (4 * dataset[-1][0][:, 1]).tolist() == list(range(45, 85))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,class,position_m\nLink0,bend,7000", "no column group"),
        (
            "file,class,position_m,group,split\nLink0,bend,7000,a,train\nLink1,bend,7000,a,test",
            "put in two splits",
        ),
        ("file,class,position_m,group\nLink0,bend,7000,a\nLink0,normal,900,b", "given two groups"),
        ("file,class,group\nLink0,bend,a\nLink0,normal,a", "label the same part"),
        ("file,class,group,start_min\nLink0,bend,a,5", "name the start column start_s or start_h"),
    ],
)
def test_labels_that_would_leak_are_refused(fiberhil, folder, text, message):
    Path("labels.csv").write_text(text)
    result = fiberhil("convert in --labels labels.csv -o a.h5")
    assert (result.status, Path("a.h5").exists()) == (2, False)
    assert message in result.err
