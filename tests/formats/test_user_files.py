"""Files as people really save them."""

import csv
import dataclasses
import errno
import json
import os
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import h5py
import numpy as np
import openpyxl
import pytest

import fiberhil as library
from fiberhil.core.errors import InputError
from fiberhil.core.trace import StoredEvent
from fiberhil.diagnosis.findings import Finding
from fiberhil.formats.labels_csv import read_labels
from fiberhil.formats.sor import encode_sor, parse_sor

NOON_S = 1_799_841_600  # 2027-01-13 12:00 UTC
SAMPLES = "".join(f"{place / 1000},{-10 - place / 100}\n" for place in range(200))


@pytest.fixture
def read(tmp_path):
    def call(text, encoding="utf-8", **keys):
        path = tmp_path / "a.csv"
        path.write_bytes(text.encode(encoding))
        return library.read(path, **keys)

    return call


@pytest.mark.parametrize(
    "spelling",
    [
        "2027-01-13T12:{}:00Z",
        "2027-01-13 13:{}:00.000+01:00",
        "2027/01/13 12:{}",
        "13.01.2027 12:{}",
        "13/01/27 12:{}:00",
        "1/13/2027 12:{}:00 PM",
        "13-Jan-2027 12:{}:00",
        "Wed Jan 13 12:{}:00 2027",
        "20270113T12{}00",
    ],
)
def test_dates_in_any_plain_spelling(read, spelling):
    rows = "".join(f"{spelling.format(minute)};-10\n" for minute in ("00", "01"))
    assert read(f"Time;Input Power (dBm)\n{rows}").time_s.tolist() == [NOON_S, NOON_S + 60]


def test_a_loggers_table_with_units_gaps_and_a_torn_line(read):
    telemetry = read(
        "Date,Time,Pin,Pout,Pump 1 current\n,,dBm,dBm,mA\n2027-01-13,12:00,-10,15,100\n2027-01-13,12:01,n/a,15,100\n"
        "2027-01-13,12:02,-10,-inf,100\n2027-01-13,12:0"
    )
    np.testing.assert_array_equal(telemetry.values, [[-10, 15, 100], [np.nan, 15, 100], [-10, -99, 100]])
    assert (telemetry.time_s - NOON_S).tolist() == [0, 60, 120]
    assert sorted(note[:12] for note in telemetry.notes) == ["1 of 3 polls", "The last lin"]


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("Distance (km),Power (dBm)\n" + SAMPLES, None),
        ("km;dB\n" + SAMPLES.replace(",", ";").replace(".", ","), None),
        ("Distance,Level\n[km],[dB]\n" + SAMPLES, None),
        ("Distance [km],Loss [dB]\n" + SAMPLES.replace("-", ""), None),
        (
            "Position (km),Loss (dB)\n0.1,0.3\n\nkm,dB\n"
            + SAMPLES
            + "\nEvents\nNo,Position,Loss\n1,0.1,0.3\n",
            None,
        ),
        (SAMPLES, {"distance_km": "1", "level_db": "2"}),
        ("Entfernung,Pegel\n" + SAMPLES, {"distance_km": "Entfernung", "level_db": "Pegel"}),
    ],
    ids=range(7),
)
def test_a_trace_under_other_headers(read, text, columns):
    trace = read(text, columns=columns)
    assert (trace.spacing_m, len(trace.level_db), trace.level_db[-1]) == pytest.approx((1, 200, -11.99))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SAMPLES, "--column distance_m=1 --column level_db=2"),
        ("Entfernung,Pegel dB\n" + SAMPLES, "--column distance_m=Entfernung --column 'level_db=Pegel dB'"),
        ("Distance,Level\n" + SAMPLES, "--column distance_m=Distance"),
        ("km,dB\n" + SAMPLES.replace("-", ""), "saved as positive loss; if it is, add --column loss_db=dB"),
        ("km,dB\n" + SAMPLES.replace("0.1,-11.0", "read error,here"), "line 102"),
        ("time,pd1_dbm\ns,mA\n0,1\n", "pd1_dbm must be in dBm, and is in mA"),
        ("time,pd1_dbm\n12:00:00,1\n", "neither Unix time nor a date"),
    ],
    ids=range(7),
)
def test_what_is_not_plain_says_what_to_add(fiberhil, text, message):
    Path("a.csv").write_text(text)
    assert message in fiberhil("inspect a.csv").err


@pytest.mark.parametrize(
    "block",
    [
        "Pulse width (ns),100\nWavelength (nm),1310\nIOR,1.47",
        "Pulse: 0,1 µs; Wavelength = 1310 nm; Group index 1.47",
    ],
)
def test_a_header_block_gives_the_settings(read, block):
    trace = read(f"{block}\nkm,dB\n{SAMPLES}")
    assert (trace.pulse_width_ns, trace.wavelength_nm, trace.group_index) == (100, 1310, 1.47)


@pytest.mark.parametrize(
    ("encoding", "groups"),
    [
        ("utf-16", ["Süd", "北京"]),
        ("utf-8-sig", ["Süd", "Север"]),
        ("utf-8", ["Süd", "Säd"]),
        ("cp1252", ["Süd", "Säd"]),
        ("cp1252", ["Orléans", "Besançon"]),
        ("cp1251", ["Север", "Юг"]),
    ],
)
def test_text_in_the_encodings_of_windows(tmp_path, encoding, groups):
    rows = [f"a.sor,tap,{group}\r\n" for group in groups]
    path = tmp_path / "labels.csv"
    path.write_bytes("".join(["file,class,group\r\n", *rows]).encode(encoding))
    assert [label.group for label in read_labels(path)] == groups


def test_a_scenario_as_powershell_redirects_it(fiberhil):
    Path("a.toml").write_text(fiberhil("example link").out, encoding="utf-16")
    assert fiberhil("simulate a.toml").status == 0


def test_a_workbooks_table_on_its_second_sheet(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet()
    for row in (
        ["Night log"],
        ["Time", "Input (dBm)"],
        [datetime(2027, 1, 13, 12), -10.5],
        [datetime(2027, 1, 13, 12, 1), -11],
    ):
        sheet.append(row)
    path = tmp_path / "a.xlsx"
    book.save(path)
    assert library.read(path).to_frame().to_numpy().tolist() == [[NOON_S, -10.5], [NOON_S + 60, -11]]
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(InputError, match="damaged"):
        library.read(path)


@pytest.mark.parametrize("suffix", ["bdr", "TRC", "json"])
def test_other_formats_say_what_to_export(fiberhil, suffix):
    Path(f"a.{suffix}").write_text("{}")
    assert "export" in fiberhil(f"diagnose a.{suffix}").err


@pytest.mark.filterwarnings("error")
def test_odd_names_and_a_readme_do_not_disturb_a_folder(fiberhil):
    trace = library.simulate(fault="dirty-connector").record
    for name in ("北京.sor", os.fsdecode(b"S\xfcd.sor")):
        library.write(trace, Path("in", name))
    Path("in/README.txt").write_text("Shot at 1550 nm, 100 ns.\nCrew 2\n")
    outcome = fiberhil("diagnose in -o a.json --report a.html")
    assert (outcome.status, "Skipped in/README.txt" in outcome.err) == (0, True)
    assert [result["verdict"] for result in json.loads(Path("a.json").read_text())] == ["fail", "fail"]
    assert fiberhil("diagnose in -o a.jsonl").status == fiberhil("inspect in --plot a.png").status == 0
    assert len([json.loads(line) for line in Path("a.jsonl").read_text().splitlines()]) == 2


def test_every_telemetry_file_has_a_row(fiberhil):
    Path("a.csv").write_text("time_s,pd1_dbm,pd4_dbm\n0,-10,10\n")
    Path("b.csv").write_text("time_s,pd1_dbm,pd4_dbm\n0,x,10\n")
    assert fiberhil("diagnose a.csv b.csv -o out.csv").status == 1
    rows = csv.DictReader(Path("out.csv").read_text().splitlines())
    assert sorted(row["file"] for row in rows) == ["a.csv", "b.csv"]


def test_a_ranking_that_is_kept_beside_its_telemetry_is_skipped(fiberhil):
    Path("in").mkdir()
    Path("in/a.csv").write_text("time_s,unit,pd1_dbm,pd4_dbm\n0,A,-10,10\n0,B,-10,10\n")
    assert fiberhil("diagnose in -o in/ranking.csv").status == 0
    outcome = fiberhil("diagnose in")
    assert outcome.status == 0
    assert "Skipped in/ranking.csv" in outcome.err


def test_sor_text_in_windows_1251_and_the_instruments_settings_are_kept():
    stored = {
        "averaging_s": 15.0,
        "loss_threshold_db": 0.05,
        "reflectance_threshold_db": -65.0,
        "return_loss_db": 31.5,
    }
    trace = dataclasses.replace(library.simulate("link").record, info={"location_a": "x" * 12}, stored=stored)
    trace = dataclasses.replace(trace, events=(StoredEvent(15_000, 0, -14, "1E9999LS"),))
    instruments_file = encode_sor(trace).replace(b"x" * 12, "Минск, муфта".encode("cp1251"))
    again = parse_sor(encode_sor(parse_sor(instruments_file)))
    assert (again.info["location_a"], stored.items() <= again.stored.items()) == ("Минск, муфта", True)


def test_a_real_sor_keeps_what_a_peer_reads_of_it(fiberhil, reference):
    from pyotdr.read import sorparse

    source = reference / "otdr/sor/exfo_pon_shot1.sor"
    assert fiberhil("convert", source, "-o b.sor").status == 0
    _, old, _ = sorparse(str(source))
    _, new, _ = sorparse("b.sor")
    for key in ("averaging time", "loss thr", "refl thr", "EOT thr", "date/time"):
        assert old["FxdParams"][key] == new["FxdParams"][key]
    assert old["KeyEvents"]["Summary"]["ORL"] == new["KeyEvents"]["Summary"]["ORL"] > 0


def test_a_conversion_keeps_the_truth_or_names_what_it_loses(fiberhil):
    fiberhil("simulate --fault tap -o a.h5")
    assert "cannot hold" not in fiberhil("convert a.h5 -o b.h5 --wavelength-nm 1625").err
    with h5py.File("a.h5") as old, h5py.File("b.h5") as new:
        assert (new.attrs["provenance"], new.attrs["wavelength_nm"]) == (old.attrs["provenance"], 1625)
        for name in old["truth"]:
            np.testing.assert_array_equal(old["truth"][name], new["truth"][name])
    assert "truth and provenance; the wavelength" in fiberhil("convert a.h5 -o b.csv").err


def test_a_file_that_is_open_elsewhere_is_in_use(fiberhil):
    fiberhil("simulate --fault tap -o a.h5")
    holding = "import h5py, sys; file = h5py.File('a.h5', 'a'); print(flush=True); sys.stdin.read()"
    with subprocess.Popen(
        [sys.executable, "-c", holding], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as other:
        other.stdout.readline()
        assert "is in use" in fiberhil("inspect a.h5").err


def test_a_disk_without_locks_takes_a_dataset(fiberhil, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    def without_locks(name, mode, opened=h5py.File, **keys):
        if mode == "r" and keys.get("locking") is not False:
            refuse()
        return opened(name, mode, **keys)

    monkeypatch.setattr("fcntl.flock", refuse)
    monkeypatch.setattr(h5py, "File", without_locks)
    assert fiberhil("generate otdr-windows --count 16 --workers 1 -o a.h5").status == 0


def test_a_findings_figures_bear_out_its_sentence():
    assert (
        str(Finding("reflectance", -0.2, -39.97, -40, "connector"))
        == "connector at 0 m: reflectance -39.97 dB is over the limit of -40 dB"
    )


def test_a_name_keeps_its_symbols_and_any_kind_of_space_is_one(tmp_path):
    name = "Lesi 👨\u200d🔧 ✅"
    rows = [f"{time_s},{unit},-10,10" for time_s, unit in enumerate([name, name.replace(" ", "\xa0")])]
    (tmp_path / "a.csv").write_text("\n".join(["time_s,unit,pd1_dbm,pd4_dbm", *rows]), encoding="utf-8")
    assert library.read(tmp_path / "a.csv").unit == name
