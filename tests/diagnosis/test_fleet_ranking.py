"""For a fleet, every output leads with a summary, and lists each amplifier once, the most urgent first."""

import csv
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fiberhil as library
from fiberhil.core.telemetry import Amplifiers
from tests.diagnosis.amplifiers import DARK_DBM, LATER, STEADY, in_constant_gain, noisy, polls, pump_log

TIME_H = np.arange(7 * 24 + 1.0)
RANKED = {
    "dead": "now",
    "dim": "now",
    "hot": "soon",
    "fast": "soon",
    "low": "plan",
    "gone": "check",
    "slow": "watch",
    "slower": "watch",
    "<b>sound": "none",
}


def table(units):
    return pd.concat(unit.to_frame().assign(unit=unit.unit) for unit in units)


@pytest.fixture
def command(fiberhil):
    """Write a week of a fleet, in an order that is not that of its risks, and its reference."""
    is_later = TIME_H > 100
    units = [
        pump_log(TIME_H, unit="<b>sound"),
        pump_log(TIME_H, 0.2e-3 * TIME_H, unit="slower"),
        pump_log(TIME_H, 0.35e-3 * TIME_H, unit="slow"),
        pump_log(TIME_H, input_dbm=-12 - 1.5 * is_later, unit="low"),
        pump_log(TIME_H, 4e-3 * TIME_H, unit="fast"),
        pump_log(TIME_H, case_c=np.full(len(TIME_H), 75.0), unit="hot"),
        pump_log(TIME_H, input_dbm=-12 - 6.0 * is_later, unit="dim"),
        pump_log(TIME_H, unit="dead"),
    ]
    units[-1].values[is_later, 1] = DARK_DBM
    table(units).to_csv("now.csv", index=False)
    healthy = table(pump_log(TIME_H[:24], unit=name) for name in RANKED)
    healthy.drop(columns="pump1_current_ma").to_csv("healthy.csv", index=False)
    Path("limits.toml").write_text("[amplifier]\npump_limit_ma = 400")
    return "diagnose now.csv --reference healthy.csv --limits limits.toml"


def test_every_output_has_the_same_ranking(fiberhil, command):
    lines = fiberhil(command, "-o fleet.csv --report fleet.html").out.splitlines()
    assert lines[:2] == ["9 amplifiers: 5 fail, 1 missing, 3 pass", "A pump is wearing in 3 of them"]
    assert [tuple(line.split()[2:0:-1]) for line in lines[3:12]] == list(RANKED.items())

    with Path("fleet.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [(row["unit"], row["risk"]) for row in rows] == list(RANKED.items())
    fast = rows[3]
    true_h = 10 * np.log10(2) / 4e-3 - TIME_H[-1]
    assert float(fast["hours_to_limit_low"]) < true_h < float(fast["hours_to_limit_high"])

    page = Path("fleet.html").read_text("utf-8")
    assert page.index("9 amplifiers: 5 fail") < page.index("What to fix first") < page.index("<img")
    assert re.findall(r'href="#amplifier\d+">(.*?)</a>', page) == [*list(RANKED)[:-1], "&lt;b&gt;sound"]
    assert "<b>sound" not in page

    assert {result["unit"]: result["risk"] for result in fiberhil(command, "--json").json} == RANKED


def test_a_file_that_cannot_be_read_has_a_row_among_the_amplifiers(fiberhil):
    Path("today").mkdir()
    library.write(noisy(in_constant_gain(STEADY)), "today/a.csv")
    Path("today/b.csv").write_text("time_s,pd1_dbm,pd4_dbm\n")
    lines = fiberhil("diagnose today").out.splitlines()
    assert lines[:2] == ["1 amplifier: 1 pass", "1 file could not be used"]
    assert lines[3].split()[:4] == ["1", "check", str(Path("today/b.csv")), "error"]


def test_a_large_fleet_shows_in_full_only_what_needs_attention():
    units = [noisy(in_constant_gain(STEADY, unit=f"A{number}"), number) for number in range(40)]
    units.append(polls(STEADY, np.where(LATER, DARK_DBM, 5), unit="dead"))
    batch = library.diagnose(Amplifiers(tuple(units)))
    text = str(batch)
    assert list(batch.to_frame()["unit"]) == ["dead", *(f"A{number}" for number in range(40))]
    assert [result.unit for result in batch.results] == [unit.unit for unit in units]
    assert text.count("at the end") == 1
    assert all(f"Not checked in 40 of those. {sentence}" in text for sentence in batch.results[0].not_checked)
