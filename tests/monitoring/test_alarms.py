"""What is raised, attached and cleared. The monitor runs on a simulated clock, with no sockets."""

from pathlib import Path

import numpy as np
import pytest

import fiberhil
from fiberhil.monitoring import fiber

SPAN = "ILA1/span-loss"
PUMP = "ILA2/pump2"


def consequences(line):
    return {consequence["id"] for consequence in line["consequences"]}


def test_a_span_loss_is_one_alarm_with_the_low_inputs_behind_it(simulated):
    rig = simulated()
    rig.inject("ILA1", "span-loss", 4)
    assert rig.polls(5) == [("raised", SPAN)]
    (raised,) = rig.last
    assert consequences(raised) == {"ILA1/low-input", "ILA2/low-input", "preamp/low-input"}
    assert raised["place"] == {"amplifier": "ILA1", "line": "east", "span": ["booster", "ILA1"]}
    assert raised["size_db"] == pytest.approx(4, abs=0.1)
    assert raised["message"].startswith(
        "Amplifier ILA1 of line east: the span from booster loses 4.0 dB more"
    )
    assert raised["evidence"]["usual_span_loss_db"] == pytest.approx(25, abs=0.3)
    rig.inject("ILA1", "normal")
    assert rig.polls(6) == [("cleared", SPAN)]


@pytest.mark.parametrize(
    ("name", "fault", "severity_db", "alarm"),
    [
        ("ILA1", "span-loss", 60, SPAN),
        ("ILA1", "pump2", 30, "ILA1/no-output"),
        ("booster", "span-loss", 60, "booster/low-input"),
    ],
)
def test_a_dark_line_is_one_alarm(simulated, name, fault, severity_db, alarm):
    rig = simulated()
    rig.inject(name, fault, severity_db)
    assert [event for event in rig.polls(6) if event[0] != "updated"] == [("raised", alarm)]
    assert "preamp/los" in consequences(rig.last[-1])
    rig.inject(name, "normal")
    assert rig.polls(6) == [("cleared", alarm)]


def test_a_steady_loss_is_not_intermittent_and_one_that_flaps_is(simulated):
    rig = simulated()
    rig.inject("preamp", "span-loss", 3)  # noise takes it in and out of what counts as gross
    assert rig.polls(12) == [("raised", "preamp/span-loss")]
    for loss_db in (6, 0) * 4:
        rig.inject("ILA1", "span-loss", loss_db)
        rig.polls(1)
    assert rig.standing() == ["ILA1/intermittent", "preamp/span-loss"]


def test_an_output_detector_that_misreads_does_not_put_the_order_of_the_line_in_doubt(simulated):
    rig = simulated(east={"limits": {"amplifier": {"input_drop_db": 5}}})
    rig.inject("ILA2", "pd4", 2)
    rig.polls(4)
    halve_the_load(rig)
    rig.polls(6)
    assert [alarm_id.split("/")[0] for alarm_id in rig.standing()] == ["ILA2"]
    assert rig.messages == []


def test_two_causes_are_two_alarms(simulated):
    rig = simulated()
    rig.inject("ILA1", "span-loss", 2)
    rig.polls(4)
    rig.inject("ILA2", "pump2", 2)
    rig.inject("preamp", "span-loss", 3)
    rig.polls(5)
    assert rig.standing() == [SPAN, PUMP, "preamp/span-loss"]


def test_a_worn_pump_is_named_in_words_and_announced_again_when_it_grows(simulated):
    rig = simulated()
    rig.inject("ILA2", "pump2", 1)
    assert rig.polls(5) == [("raised", PUMP)]
    (raised,) = rig.last
    assert raised["message"].startswith("Amplifier ILA2 of line east: pump laser 2 needs more current")
    evidence = raised["evidence"]
    ratio = evidence["readings"]["pump2_current_ma"] / evidence["baseline"]["pump2_current_ma"]
    assert 10 * np.log10(ratio) == pytest.approx(1, abs=0.1)
    rig.inject("ILA2", "pump2", 3)
    assert set(rig.polls(10)) == {("updated", PUMP)}
    assert (rig.last[-1]["raised_at"], rig.last[-1]["size_db"] > 2) == (raised["raised_at"], True)


def darken_the_line(rig):
    rig.inject("booster", "span-loss", 60)


def halve_the_load(rig):
    rig.inject("booster", dark_channels=[1, 3, 5, 7, 9])


def change_the_gain(rig):
    rig.world.amplifiers["ILA2"].settings["gain_db"] = 22


def swap_the_unit(rig):
    rig.serials["ILA2"] = "ACME serial 2"
    rig.inject("ILA2", "normal")


@pytest.mark.parametrize(
    "mishap",
    [
        lambda rig: rig.dead.add("ILA2"),
        lambda rig: rig.dead.add("booster"),
        lambda rig: rig.restart(),
        lambda rig: rig.accept("east"),
        lambda rig: rig.accept("booster"),
        darken_the_line,
        halve_the_load,
        change_the_gain,
        swap_the_unit,
    ],
    ids=[
        "dead",
        "dead sender",
        "restart",
        "line accepted",
        "sender accepted",
        "dark",
        "load",
        "gain",
        "swap",
    ],
)
def test_nothing_but_a_repair_clears_an_alarm(simulated, mishap):
    rig = simulated()
    rig.inject("ILA1", "span-loss", 1.5)
    rig.inject("ILA2", "pump2", 0.6)
    rig.polls(4)
    assert rig.standing() == [SPAN, PUMP]
    mishap(rig)
    assert not [event for event in rig.polls(7) if event[0] == "cleared"]


def test_a_pump_that_is_spent_is_not_cleared_by_a_lighter_load(simulated):
    rig = simulated()
    rig.features["ILA2"] = ("pd1_dbm", "pd4_dbm", "gain_set_db")
    rig.inject("ILA2", "pump2", 10)
    rig.polls(5)
    assert rig.standing() == ["ILA2/target-missed"]
    rig.inject("booster", "span-loss", 9)
    rig.polls(6)
    assert rig.monitor.watched["ILA2"].status.readings["pd4_dbm"] > 5.5  # on its target again
    assert "ILA2/target-missed" in rig.standing()


def test_what_follows_from_a_unit_stays_with_it_when_it_stops_answering(simulated):
    rig = simulated()
    rig.inject("ILA1", "pump2", 30)
    rig.polls(5)
    rig.dead.add("ILA1")
    assert rig.polls(6) == [("raised", "ILA1/link")]
    assert rig.monitor.watched["ILA1"].verdict == "fail"
    rig.dead.clear()
    assert rig.polls(1) == [("cleared", "ILA1/link")]


def test_a_planned_change_of_channels_raises_nothing_and_forgives_no_wear(simulated):
    rig = simulated()
    rig.inject("ILA2", "pump2", 1)
    rig.polls(5)
    halve_the_load(rig)
    assert ("raised", "booster/low-input") in rig.polls(4)
    rig.accept("east")
    assert rig.polls(6) == [("cleared", "booster/low-input")]
    assert (rig.last[0]["accepted"], rig.standing()) == (True, [PUMP])
    rig.inject("booster", "span-loss", 2)
    assert ("raised", "booster/low-input") in rig.polls(4)


def test_a_dead_unit_that_is_swapped_keeps_its_alarm_until_that_is_accepted(simulated):
    rig = simulated()
    rig.inject("ILA2", "pump2", 30)
    rig.polls(3)
    swap_the_unit(rig)
    assert rig.polls(4) == [("raised", "ILA2/other-unit")]
    rig.accept("ILA2")
    assert rig.polls(4) == [("cleared", "ILA2/no-output"), ("cleared", "ILA2/other-unit")]


def test_after_a_swap_both_spans_are_watched_again(simulated):
    rig = simulated()
    halve_the_load(rig)
    rig.accept("east")
    rig.polls(4)
    rig.serials["ILA1"] = "ACME serial 2"
    assert rig.polls(1) == [("raised", "ILA1/other-unit")]
    rig.inject("booster", dark_channels=[])  # so the old baselines and the new one are of different loads
    rig.accept("ILA1")
    assert rig.polls(5) == [("cleared", "ILA1/other-unit")]
    rig.inject("ILA1", "span-loss", 0.9)
    rig.inject("ILA2", "span-loss", 0.9)
    rig.restart()  # so that only the baselines know the spans
    rig.polls(5)
    assert rig.standing() == [SPAN, "ILA2/span-loss"]


def test_baselines_from_two_loads_show_no_span_loss(simulated):
    rig = simulated(east={"limits": {"amplifier": {"input_drop_db": 5}}})
    halve_the_load(rig)
    rig.accept("ILA1")
    assert rig.polls(5) == []


def test_a_unit_that_is_faulty_from_the_start_gets_no_baseline(simulated):
    rig = simulated(healthy_polls=0)
    rig.inject("preamp", "pump2", 30)
    assert rig.polls(4) == [("raised", "preamp/no-output")]
    rig.inject("preamp", "normal")
    assert rig.polls(6) == [("cleared", "preamp/no-output")]
    rig.inject("preamp", "pump1", 1)
    assert rig.polls(5) == [("raised", "preamp/pump1")]


def test_other_channels_at_the_same_power_are_no_fault_and_a_bad_voa_is(simulated):
    rig = simulated(healthy_polls=0, east={"limits": {"amplifier": {"input_drop_db": 5}}})
    for dark_channels in ([1, 2, 3], [], [7, 8, 9], [4, 5, 6]):
        rig.inject("booster", dark_channels=dark_channels)
        assert rig.polls(4) == []
    rig.inject("ILA1", "voa", 2)
    rig.polls(5)
    assert ["voa" in alarm.kind for alarm in rig.monitor.board.standing()] == [True]


def test_each_has_its_own_interval_and_limits(simulated):
    lenient = {"amplifier": {"span_change_db": 3, "input_drop_db": 3}}
    rig = simulated(
        healthy_polls=4,
        booster={"interval_s": 40},
        east={"limits": lenient},
        ILA2={"limits": {"amplifier": {"span_change_db": 1}}},
    )
    assert [thing.polls for thing in rig.monitor.watched.values()] == [1, 4, 4, 4]
    rig.inject("ILA2", "span-loss", 1.4)
    rig.inject("preamp", "span-loss", 1.4)
    assert rig.polls(6) == [("raised", "ILA2/span-loss")]


def test_a_span_is_not_blamed_for_a_sender_that_is_polled_seldom(simulated):
    rig = simulated(booster={"interval_s": 300})
    rig.inject("booster", "pump2", 30)
    assert [event for event in rig.polls(8) if event[0] == "raised"] == [("raised", "booster/no-output")]


def test_a_reference_shows_wear_that_is_older_than_the_monitor(simulated, tmp_path):
    scenario = tmp_path / "unit.toml"
    scenario.write_text("unit = 4\n[timeline]\nduration_h = 20\npoll_h = 1")
    fiberhil.simulate(scenario).save(tmp_path / "healthy.csv", False)
    rig = simulated(healthy_polls=0, booster={"scenario": scenario, "reference": tmp_path / "healthy.csv"})
    rig.inject("booster", "pump1", 1)
    assert rig.polls(5) == [("raised", "booster/pump1")]


def test_a_cut_hides_the_tap_behind_it_and_clears_nothing(simulated):
    rig = simulated(fibers=1, amplifiers=False)
    rig.inject("F1", "tap", position_m=8000)
    ((_, tap),) = rig.polls(1)
    assert rig.last[0]["place"] == {
        "fiber": "F1",
        "otdr": "otdr1",
        "switch": "switch1",
        "port": 1,
        "position_m": pytest.approx(8000, abs=30),
    }
    rig.inject("F1", "cut", position_m=3000)
    ((state, cut),) = rig.polls(3)
    assert (state, rig.last[0]["kind"]) == ("raised", "cut")
    rig.inject("F1", "normal")
    rig.inject("F1", "tap", position_m=8000)
    assert rig.polls(2) == [("cleared", cut)]
    rig.world.fibers["F1"].plug_in(rig.world.fibers["F1"].link.updated(fiber_seed=99, fault=()))
    assert rig.polls(2) == [("raised", "F1/other-link")]
    assert tap in rig.standing()


def test_a_dead_otdr_is_one_alarm_for_all_its_fibers(simulated):
    rig = simulated(fibers=2, amplifiers=False)
    rig.dead.add("otdr1")
    assert [event for event in rig.polls(3) if event[0] != "updated"] == [("raised", "otdr1/link")]
    assert consequences(rig.last[-1]) == {"F1/link", "F2/link"}
    assert rig.monitor.watched["F1"].verdict == "missing"
    rig.dead.clear()
    assert rig.polls(1) == [("cleared", "otdr1/link")]


def test_a_cut_span_that_the_otdr_watches_is_one_alarm_with_its_place(simulated):
    rig = simulated(fibers=1, F1={"feeds": "ILA1", "interval_s": 3600})
    rig.inject("F1", "cut", position_m=3000)
    raised = [event for event in rig.polls(8) if event[0] == "raised"]
    assert [alarm_id.split("@")[0] for _, alarm_id in raised] == ["F1/cut"]
    assert {SPAN, "preamp/los"} <= consequences(rig.last[-1])


def test_a_small_tap_does_not_explain_a_large_span_loss(simulated):
    rig = simulated(fibers=1, F1={"feeds": "ILA1"})
    rig.inject("F1", "tap", position_m=3000)
    rig.inject("ILA1", "span-loss", 4)
    rig.polls(5)
    assert [alarm_id.split("@")[0] for alarm_id in rig.standing()] == ["F1/change", SPAN]


def test_a_dark_port_gets_no_baseline_and_stops_nothing_else(simulated):
    rig = simulated(fibers=2, amplifiers=False, healthy_polls=0)
    rig.inject("F1", "cut", position_m=0.5)
    assert rig.polls(2) == [("raised", "F1/check-failed")]
    assert rig.monitor.watched["F2"].verdict == "pass"
    rig.inject("F1", "normal")
    assert rig.polls(2) == [("cleared", "F1/check-failed")]


def test_old_traces_are_pruned_but_not_those_in_use_or_the_users_own(simulated, tmp_path, monkeypatch):
    monkeypatch.setattr(fiber, "KEPT_TRACES", 3)
    rig = simulated(fibers=1, amplifiers=False)
    folder = tmp_path / "traces" / "F1"
    (folder / "20200101T000000Z-raised.sor").write_text("the user's")
    rig.inject("F1", "bend", 0.5, position_m=2000)
    rig.polls(1)
    evidence = Path(rig.last[0]["trace"])
    bent = rig.world.fibers["F1"].link
    for cycle in range(4):
        rig.inject("F1", "cut", position_m=9000)
        rig.polls(1)
        rig.world.fibers["F1"].plug_in(bent)
        assert [state for state, _ in rig.polls(1)] == ["cleared"]
        if cycle == 1:
            rig.restart()
    names = [path.name for path in folder.iterdir()]
    assert len(names) == 3 + 3
    assert {evidence.name, "20200101T000000Z-raised.sor"} <= set(names)
    assert sum("reference" in name for name in names) == 1
