"""Whole traces, against the truth that their scenarios state."""

import csv
import math
from pathlib import Path

import pytest

from benchmarks.changes import false_alarms, paper_pon, pon
from fiberhil import fit
from fiberhil.core.trace import StoredEvent
from fiberhil.diagnosis.traces.pipeline import Method
from fiberhil.formats.toml import read_toml, write_toml
from fiberhil.simulator.otdr import LinkScenario
from tests.diagnosis.links import LINK, PON, at, connector, fiber, restate


@pytest.mark.parametrize("pulse_width_ns", [30, 100])
def test_events_are_placed_and_measured(fiberhil, shoot, pulse_width_ns):
    (result,) = fiberhil("diagnose --json", shoot("a.sor", pulse_width_ns=pulse_width_ns)).json
    splice = at(result["events"], 3000)
    connector = at(result["events"], 7000)
    end = at(result["events"], 10_000)
    assert (splice["loss_db"], splice["reflectance_db"]) == (pytest.approx(0.25, abs=0.03), None)
    assert {"splice", "tap", "bend"} <= set(splice["probabilities"])
    assert connector["loss_db"] == pytest.approx(0.4, abs=0.03)
    assert connector["reflectance_db"] == pytest.approx(-48, abs=1.5)
    assert (end["kind"], result["verdict"], len(result["events"])) == ("end", "pass", 4)
    assert any("cannot be excluded" in note for note in result["notes"])


def test_limits_and_the_expected_length_decide_the_verdict(fiberhil, shoot, tmp_path):
    (tmp_path / "strict.toml").write_text("splice_db = 0.2")
    (strict,) = fiberhil("diagnose --json --limits strict.toml", shoot("a.sor")).json
    assert (strict["verdict"], len(strict["failures"])) == ("fail", 1)
    (cut,) = fiberhil(
        "diagnose --json --expected-length-m 10000", shoot("b.sor", {"kind": "cut", "position_m": 8000})
    ).json
    assert (cut["verdict"], at(cut["events"], 8000)["kind"]) == ("fail", "cut")


def test_a_folder_gives_every_file_a_row_worst_first(fiberhil, shoot, tmp_path):
    shoot("in/good.sor")
    shoot("in/=bad.sor", {"kind": "bad-splice", "position_m": 5000, "loss_db": 1.5})
    (tmp_path / "in" / "junk.sor").write_bytes(b"junk")
    outcome = fiberhil("diagnose in -o all.csv --report all.html")
    with (tmp_path / "all.csv").open(encoding="utf-8-sig") as file:
        assert [row["verdict"] for row in csv.DictReader(file)] == ["fail", "error", "pass"]
    assert outcome.status != 0
    assert (tmp_path / "all.html").read_text(encoding="utf-8").count('aria-label="Link map"') == 2


def test_a_reference_shows_a_tap_despite_drift(fiberhil, shoot):
    shoot("old/a.sor")
    shoot("old/b.sor", link=PON)
    shoot("new/a.sor", {"kind": "tap", "position_m": 5000, "loss_db": 0.05}, seed=1)
    shoot("new/b.sor", link=PON, seed=2)
    tapped, healthy = fiberhil("diagnose new --reference old --json").json
    (change,) = tapped["changes"]
    assert change["position_m"] == pytest.approx(5000, abs=30)
    assert (change["loss_change_db"], change["kind"]) == (pytest.approx(0.05, abs=0.005), "tap")
    assert healthy["changes"] == []
    assert "not the reference's link" in fiberhil("diagnose new/b.sor --reference old/a.sor").err


@pytest.mark.parametrize("position_m", [2000, 7500, 9900])
def test_a_reference_shows_a_cut(fiberhil, shoot, position_m):
    shoot("new.sor", {"kind": "cut", "position_m": position_m}, seed=1)
    (result,) = fiberhil("diagnose new.sor --json --reference", shoot("old.sor")).json
    assert at(result["changes"], position_m)["kind"] == "cut"


def test_a_scenario_gives_the_true_loss_on_a_branch(fiberhil, shoot):
    shoot("new.sor", {"kind": "tap", "branch": "4", "position_m": 4500, "loss_db": 1.0}, link=PON, seed=1)
    (result,) = fiberhil(
        "diagnose new.sor --json --scenario link.toml --reference", shoot("old.sor", link=PON)
    ).json
    change = at(result["changes"], 4500)
    assert change["loss_change_db"] < 0.3
    assert {suspect["branch"]: suspect["true_loss_db"] for suspect in change["branches"]}[
        "4"
    ] == pytest.approx(1, abs=0.1)


def test_healthy_pairs_raise_no_alarm():
    assert false_alarms(25) == 0


def test_two_wavelengths_tell_a_bend_from_a_splice(fiberhil, shoot):
    bend = {"kind": "bend", "position_m": 5000, "radius_mm": 12}
    names = [shoot(f"f_{nm}.sor", bend, wavelength_nm=nm) for nm in (1310, 1550)]
    events = next(
        result for result in fiberhil("diagnose --json", *names).json if result["wavelength_nm"] == 1550
    )["events"]
    assert at(events, 5000)["probabilities"].get("bad-splice", 0) < 0.05
    assert at(events, 3000)["probabilities"].get("bend", 0) < 0.05
    assert at(events, 5000)["kind"] in ("bend", "tap")


def test_two_directions_give_the_true_loss_of_a_gainer(fiberhil, shoot):
    link = [
        fiber(3000, backscatter_db=-82),
        {"type": "splice", "loss_db": 0.1},
        fiber(5000, backscatter_db=-81),
    ]
    names = shoot("f_ab.sor", link=link), shoot("f_ba.sor", link=link, from_end="far")
    results = {result["file"]: result for result in fiberhil("diagnose --json", *names).json}
    splice = at(results["f_ab.sor"]["events"], 3000)
    assert "gainer" in splice["flags"]
    assert splice["true_loss_db"] == pytest.approx(0.1, abs=0.03)


def test_a_twin_recovers_the_link_and_takes_faults(fiberhil, shoot, tmp_path):
    assert fiberhil("fit -o twin.toml", shoot("a.sor")).status == 0
    parts = read_toml(tmp_path / "twin.toml")["link"]
    assert [part["type"] for part in parts] == [*(part["type"] for part in LINK), "end"]
    assert [part["length_m"] for part in parts[:5:2]] == pytest.approx([3000, 4000, 3000], abs=10)
    assert [part["loss_db"] for part in parts[1:4:2]] == pytest.approx([0.25, 0.4], abs=0.03)
    assert "tap" in fiberhil("simulate twin.toml --fault tap").out
    (tmp_path / "own.toml").write_text('recipe = "otdr-traces"\nscenario = "twin.toml"')
    assert fiberhil("generate own.toml --count 20 --workers 1 -o own.h5").status == 0


def test_a_branch_cut_names_the_branch_whose_end_has_gone(fiberhil, shoot):
    shoot("new.sor", {"kind": "cut", "branch": "2", "position_m": 4500}, link=PON, seed=1)
    (result,) = fiberhil(
        "diagnose new.sor --json --scenario link.toml --reference", shoot("old.sor", link=PON)
    ).json
    (change,) = (change for change in result["changes"] if change["loss_change_db"] > 0)
    assert (change["position_m"], change["branches"]) == (
        pytest.approx(4500, abs=25),
        [{"branch": "2", "true_loss_db": None}],
    )


@pytest.mark.parametrize("option", ["--launch-lead-m 11000", "--receive-lead-m 11000"])
def test_a_fiber_shorter_than_its_leads_fails(fiberhil, shoot, option):
    assert fiberhil("diagnose --json", shoot("a.sor"), option).json[0]["verdict"] == "fail"


def test_a_csv_trace_takes_its_settings_from_the_reference(fiberhil, shoot):
    (result,) = fiberhil("diagnose --json", shoot("new.csv", seed=1), "--reference", shoot("old.sor")).json
    assert (result["changes"], result["wavelength_nm"]) == ([], 1550)


@pytest.mark.parametrize(
    ("fault", "failure"),
    [
        ("normal", None),
        ("bend --severity 2 --position-m 900", "at 90"),
        ("bend --severity 3 --position-m 1999", "where the scenario gives 1.9"),
        ("cut --branch 1 --position-m 2250", "branch-end at 2500 m is missing"),
        ("bad-splice --branch 2 --severity 3 --position-m 2498", "where the scenario gives 1.5"),
    ],
)
def test_a_scenario_excuses_a_small_splitter_and_nothing_more(fiberhil, fault, failure):
    Path("pon.toml").write_text(
        'link = [{type = "fiber", length_m = 2000}, {type = "splitter", ratio = 2, drops_m = [500, 1000]}]'
    )
    fiberhil("simulate pon.toml -o pon.sor --fault", fault)
    (result,) = fiberhil("diagnose pon.sor --scenario pon.toml --json").json
    assert [round(event["position_m"], -1) for event in result["events"] if event["kind"] == "splitter"] == [
        2000
    ]
    assert failure in " ".join(result["failures"]) if failure else result["verdict"] == "pass"


@pytest.mark.parametrize("loss_db", [0.1, 0.3, 0.6, 2])
def test_one_trace_never_names_a_tap_or_a_bend(fiberhil, shoot, loss_db):
    (result,) = fiberhil(
        "diagnose --json", shoot("a.sor", {"kind": "tap", "position_m": 5000, "loss_db": loss_db})
    ).json
    step = at(result["events"], 5000)
    assert step["kind"] == ("splice" if loss_db < 0.5 else "bad-splice")
    assert step["probabilities"].get("tap", 0) < 0.2


@pytest.mark.parametrize("end_db", [-70, -35])
def test_the_return_loss_is_that_of_the_backscatter_and_the_end(fiberhil, shoot, end_db):
    link = [
        fiber(10_000, attenuation_db_per_km=0.2, backscatter_db=-82),
        {"type": "end", "reflectance_db": end_db},
    ]
    (result,) = fiberhil("diagnose --json", shoot("a.sor", link=link)).json
    round_trip = 10 ** (-2 * 0.2 * 10 / 10)  # of 10 km at 0.2 dB/km
    per_m = 2 * 0.2e-3 * math.log(10) / 10
    scattered = 10 ** (-82 / 10) / 0.1021 * (1 - round_trip) / per_m  # 1 ns is 0.1021 m
    assert result["orl_db"] == pytest.approx(
        -10 * math.log10(scattered + 10 ** (end_db / 10) * round_trip), abs=0.2
    )


def test_the_fiber_past_a_declared_end_is_a_lead(fiberhil, shoot):
    restate(shoot("a.sor"), events=(StoredEvent(7000, 0, -48, "1E9999LS"),))
    (result,) = fiberhil("diagnose a.sor --json --expected-length-m 7000").json
    assert (result["verdict"], result["length_m"]) == ("pass", pytest.approx(7000, abs=10))


@pytest.mark.parametrize("pulses_ns", [(30, 100), (100, 30), (100, 300)])
def test_a_reference_of_another_pulse_is_compared_at_the_longer(fiberhil, shoot, pulses_ns):
    shoot("old.sor", pulse_width_ns=pulses_ns[0])
    shoot("same.sor", pulse_width_ns=pulses_ns[1], seed=1)
    shoot(
        "tap.sor", {"kind": "tap", "position_m": 5000, "loss_db": 0.05}, pulse_width_ns=pulses_ns[1], seed=2
    )
    tapped, same = fiberhil("diagnose tap.sor same.sor --reference old.sor --json").json
    assert [change["loss_change_db"] for change in tapped["changes"]] == [pytest.approx(0.05, abs=0.01)]
    assert same["changes"] == []


def test_a_small_tap_behind_a_1_to_128_splitter_is_found_by_its_reflector():
    assert paper_pon(taps=5, pairs=5) == (5, 0)


def test_a_loss_before_a_second_splitter_is_laid_to_that_branch(fiberhil, tmp_path):
    def branch(first_m):
        drops_m = [first_m + 60 * port for port in range(8)]
        return [fiber(1000), {"type": "splitter", "ratio": 8, "end": "reflector", "drops_m": drops_m}]

    link = [fiber(5000), {"type": "splitter", "ratio": 4, "branches": [branch(500 * n) for n in range(1, 5)]}]
    otdr = {"profile": "paper", "pulse_width_ns": 30, "wavelength_nm": 1650, "averaging_s": 60}
    write_toml(tmp_path / "pon.toml", {"link": link, "otdr": otdr})
    fiberhil("simulate pon.toml -o old.sor")
    fiberhil("simulate pon.toml -o new.sor --seed 1 --fault tap --severity 0.3 --branch 2 --position-m 5500")
    (result,) = fiberhil("diagnose new.sor --reference old.sor --scenario pon.toml --json").json
    (change,) = (change for change in result["changes"] if change["kind"] == "splitter")
    assert change["branches"] == [{"branch": "2", "true_loss_db": pytest.approx(0.3, abs=0.04)}]
    assert result["verdict"] == "fail"


@pytest.mark.parametrize(
    ("effect", "within"),
    [
        ({"laser_noise_db": 0.05}, 0.25),
        ({"ripple_db": 0.03}, 0.25),
        ({"pulse_stretch": 1.3}, 0.1),
        ({"echo_share": 3e-4, "echo_ns": 600}, 0.3),
        ({"creep_share": 0.1, "creep_ns": 600}, 0.3),
        ({"noise_offset": 1.0}, 0.2),
    ],
    ids=str,
)
def test_a_twin_recovers_what_its_receiver_does(effect, within):
    link = [*LINK[:3], connector(0.4, -35), fiber(3000), {"type": "end", "reflectance_db": -30}]
    truth = LinkScenario(link=link, otdr={"averaging_s": 60, "range_m": 14_000}, receiver=effect)
    receiver = fit(truth.shoot().trace, progress=False).scenario.receiver
    assert {key: getattr(receiver, key) for key in effect} == pytest.approx(effect, rel=within)


def test_a_large_tap_blames_no_drop_whose_reflector_is_as_it_was():
    healthy = pon(8, 60, "reflector")
    method = Method().with_scenario(healthy)
    tap = {"kind": "tap", "position_m": 5500, "loss_db": 5, "branch": 1}
    tapped = healthy.updated(fault=[tap]).shoot(10).trace
    reference = method.analyze(healthy.shoot().trace)
    changes = method.examine(tapped, reference).changes
    assert len(changes) == 2
    for change in changes:
        assert [suspect.branch for suspect in change.branches] == ["1"]
