"""`monitor` on a bench file, through the drivers."""

from pathlib import Path

import pytest

from fiberhil.formats.sor import read_sor
from fiberhil.monitoring.monitor import Monitor


@pytest.fixture
def watch(fiberhil, serve, monkeypatch):
    """Run `monitor`, with these injections between its polls. A second run meets the same bench."""
    benches = []
    start_due_polls = Monitor._start_due_polls

    def run(*injections, options="", **tables):
        if not benches:
            benches.append(serve(**tables))
        pending = iter([[], *injections])

        def inject_and_poll(monitor, unfinished):
            for injection in next(pending):
                if callable(injection):
                    injection(benches[0].world)
                else:
                    benches[0].inject(**injection)
            start_due_polls(monitor, unfinished)

        monkeypatch.setattr(Monitor, "_start_due_polls", inject_and_poll)
        outcome = fiberhil(f"monitor bench.toml --interval-s 0 --polls {len(injections) + 1}", options)
        assert outcome.status == 0, outcome.err
        return outcome.json

    return run


def events(lines):
    return [(line["state"], line["id"]) for line in lines]


def dimmed_by(loss_db):
    def dim(world):
        world.attenuation_db += loss_db

    return dim


WORN_PUMP = {"fault": "pump2", "severity_db": 3}
DRIFT = "edfa/drift/pump2_current_ma"


def test_a_tap_is_announced_once_and_cleared_once(watch):
    raised, cleared = watch([], [{"fault": "tap", "position_m": 3000}], [], [{"fault": "normal"}], [])
    assert (raised["state"], cleared["state"], raised["id"]) == ("raised", "cleared", cleared["id"])
    assert raised["position_m"] == pytest.approx(3000, abs=30)
    assert len(read_sor(Path(raised["trace"])).level_db) > 1000


@pytest.mark.parametrize("driver", ["viavi-mts4000", "anritsu-mt9083", "opwill-otc2100"])
def test_the_range_follows_the_reference(watch, fiberhil, driver):
    link = Path("long.toml").absolute()
    link.write_text(
        'link = [{type = "fiber", length_m = 36000}]\n[otdr]\npulse_width_ns = 500\nrange_m = 40400'
    )
    fiberhil("simulate long.toml -o accepted.sor")
    (raised,) = watch(
        [{"fault": "cut", "position_m": 30_000}],
        options="--reference accepted.sor",
        otdr={"driver": driver},
        virtual={"links": [link]},
    )
    assert (raised["kind"], raised["position_m"]) == ("cut", pytest.approx(30_000, abs=100))


def test_a_tap_behind_a_large_splitter_names_its_drop(watch, fiberhil):
    link = Path("pon.toml").absolute()
    link.write_text(fiberhil("example paper-pon").out)
    fiberhil("simulate pon.toml -o accepted.sor")
    tap = {"fault": "tap", "severity_db": 0.5, "branch": "7", "position_m": 12_050}
    (raised,) = watch(
        [tap], options="--reference accepted.sor --scenario pon.toml", virtual={"links": [link]}
    )
    assert raised["branches"] == [{"branch": "7", "true_loss_db": pytest.approx(0.5, abs=0.1)}]


def test_an_aging_pump_is_noticed(watch):
    lines = watch([], [], [{"fault": "pump2", "severity_db": 2}], [], [], [])
    assert [(line["state"], line["id"]) for line in lines] == [("raised", "edfa/drift/pump2_current_ma")]


def test_a_dead_pump_raises_what_diagnose_finds(watch):
    lines = watch([{"fault": "pump2", "severity_db": 30}], [], [], [])
    assert "edfa/no-output" in [line["id"] for line in lines]


def test_a_lost_link_is_survived(watch):
    lines = watch(
        [{"link": "disconnect", "role": "otdr", "seconds": 2}],
        [{"fault": "cut", "position_m": 3000}],
        [],
        [],
        [],
    )
    assert [line["state"] for line in lines if line["kind"] == "cut"] == ["raised"]


def test_a_pump_that_dies_at_every_second_poll_is_intermittent(watch):
    dead = [{"fault": "pump2", "severity_db": 30}]
    healed = [{"fault": "normal"}]
    lines = watch([], [], dead, healed, dead, healed)
    assert ("raised", "edfa/intermittent") in [(line["state"], line["id"]) for line in lines]


def test_the_limits_apply_to_the_fiber_and_to_the_amplifier(watch):
    Path("limits.toml").write_text("change_db = 1\n[amplifier]\ncase_temperature_c = [0, 20]")
    lines = watch([{"fault": "tap", "position_m": 3000}], [], [], options="--limits limits.toml")
    assert [line["id"] for line in lines] == ["edfa/temperature"]


def test_a_worn_pump_stands_when_the_input_falls_and_clears_when_it_is_well_again(watch):
    lines = watch([], [WORN_PUMP], [], [], [dimmed_by(0.7)], *[[]] * 11)
    assert events(lines) == [("raised", DRIFT)]
    assert (lines[0]["kind"], lines[0]["likely_fault"]) == ("drift", "pump2")
    assert lines[0]["value"] / lines[0]["baseline"] == pytest.approx(2, rel=0.05)  # 3 dB
    assert events(watch([{"fault": "normal"}], *[[]] * 6)) == [("raised", DRIFT), ("cleared", DRIFT)]


def test_a_restart_forgets_nothing_until_the_faults_are_accepted(watch, fiberhil):
    raised = watch([WORN_PUMP, {"fault": "bend", "position_m": 3000}], [], [], [])
    assert [line["source"] for line in raised] == ["otdr", "edfa"]
    again = watch([], [], [], [])
    assert {line["event_id"] for line in again} == {line["event_id"] for line in raised}
    assert [(line["state"], line["restored"]) for line in again] == [("raised", True)] * 2

    assert fiberhil("monitor bench.toml --accept EDFA --accept otdr").status == 0
    lines = watch([], [], [], [])
    assert [(line["state"], line.get("accepted")) for line in lines[2:]] == [("cleared", True)] * 2
    assert watch([], [], []) == []
    assert sorted(path.name for path in Path().iterdir()) == ["alarms", "bench.toml"]


def test_a_fault_that_begins_while_the_monitor_is_stopped_is_found(watch):
    assert watch() == []
    lines = watch([WORN_PUMP, {"fault": "tap", "position_m": 3000}], [], [], [])
    assert [line["source"] for line in lines] == ["otdr", "edfa"]


def test_an_input_that_falls_by_20_db_is_low_with_no_reference(watch):
    (raised,) = watch([dimmed_by(20)], [], [])
    assert (raised["kind"], raised["size_db"]) == ("low-input", pytest.approx(20, abs=0.1))


def test_a_reference_is_remembered_and_an_accepted_baseline_outlasts_it(watch, fiberhil):
    fiberhil("simulate link -o accepted.sor")
    Path("link.toml").write_text(fiberhil("example link").out)
    given = "--reference accepted.sor"
    assert watch(options=given, virtual={"links": [Path("link.toml").absolute()]}) == []
    assert [line["state"] for line in watch([{"fault": "bend", "position_m": 3000}])] == ["raised"]
    fiberhil("monitor bench.toml --accept otdr")
    assert [line["state"] for line in watch([], options=given)] == ["raised", "cleared"]
    assert watch([], options=given) == []


@pytest.mark.parametrize(("set_dbm", "alarms"), [(None, []), (18.0, ["edfa/target-missed"])])
def test_a_unit_in_constant_power_is_held_to_its_set_point(watch, monkeypatch, set_dbm, alarms):
    """The unit gives 15.1 dBm."""
    monkeypatch.setattr(
        "fiberhil.instruments.drivers.telecom.TelecomEdfa.output_set_dbm", lambda _: set_dbm or 15.1
    )
    assert [line["id"] for line in watch([], [])] == alarms


def test_a_reference_may_be_a_table(watch, fiberhil):
    Path("link.toml").write_text(fiberhil("example link").out)
    fiberhil("simulate link.toml -o accepted.csv")
    links = [Path("link.toml").absolute()]
    (raised,) = watch(
        [{"fault": "cut", "position_m": 3000}], options="--reference accepted.csv", virtual={"links": links}
    )
    assert raised["kind"] == "cut"


def test_a_setting_that_the_otdr_lacks_ends_the_command(serve, fiberhil):
    serve()
    outcome = fiberhil("monitor bench.toml --polls 2 --pulse-width-ns 70")
    assert (outcome.status, "70" in outcome.err) == (1, True)
