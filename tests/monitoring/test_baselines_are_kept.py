"""A new name, a moved file, or the acceptance of something else must not turn a fault into a baseline."""

from pathlib import Path

import pytest

from tests.monitoring.helpers import example_network


def restart_with_a_new_name(rig, old_name, name):
    changes = {old_name: {"name": name}}
    members = [name if member == old_name else member for member in rig.network.members["east"]]
    rig.network = example_network(len(rig.network.fiber), east={"amplifiers": members}, **changes)
    for things in (rig.world.amplifiers, rig.world.fibers):
        if old_name in things:
            things[name] = things[old_name]
    rig.restart()


def test_a_renamed_amplifier_keeps_its_baseline_and_its_spans(simulated):
    rig = simulated()
    rig.inject("ILA1", "pump2", 2)
    rig.inject("ILA2", "span-loss", 0.9)
    restart_with_a_new_name(rig, "ILA1", "Leeds")
    rig.polls(5)
    assert rig.standing() == ["ILA2/span-loss", "Leeds/pump2"]
    assert rig.messages == ["Leeds is plugged in where ILA1 was, so it takes over that baseline"]


def test_a_cut_fiber_still_fails_under_a_new_name(simulated):
    rig = simulated(fibers=1)
    rig.inject("F1", "cut", position_m=4000)
    rig.polls(1)
    restart_with_a_new_name(rig, "F1", "Leeds")
    rig.accept("F1")
    rig.polls(2)
    (alarm,) = rig.monitor.board.standing()
    assert (alarm.source, alarm.kind) == ("Leeds", "cut")


def test_a_moved_network_file_does_not_start_afresh_unasked(fiberhil, served):
    served(example_network(fibers=0))
    as_of_hardware = Path("network.toml").read_text().replace("control_port", "# control_port")
    Path("network.toml").write_text(as_of_hardware)
    command = "--polls 1 --interval-s 0"
    first = fiberhil("monitor network.toml", command)
    assert "That state is new" in first.err
    Path("network.toml").rename("moved.toml")

    refused = fiberhil("monitor moved.toml", command)
    assert refused.status == 2
    folder = refused.err.split("give --state ")[1].split(". To take")[0]
    assert f"kept in {folder}\n" in first.err
    resumed = fiberhil("monitor moved.toml", command, "--state", Path(folder))
    assert (resumed.status, "That state is new" in resumed.err) == (0, False)


@pytest.mark.parametrize("loss_db", [0.9, 4])
def test_accepting_an_amplifier_does_not_accept_a_loss_after_it(simulated, loss_db):
    rig = simulated(healthy_polls=3)
    rig.inject("ILA2", "span-loss", loss_db)
    rig.accept("ILA1")
    rig.polls(6)
    (alarm,) = rig.monitor.board.standing()
    assert (alarm.id, alarm.size_db) == ("ILA2/span-loss", pytest.approx(loss_db, abs=0.15))
    rig.accept("ILA2")
    rig.polls(6)
    assert "ILA2/span-loss" not in rig.standing()


def test_a_load_that_was_accepted_in_the_dark_does_not_excuse_weak_light_later(simulated):
    rig = simulated()
    rig.inject("booster", "span-loss", 60)
    rig.polls(4)
    rig.accept("east")
    rig.polls(5)
    rig.inject("booster", "span-loss", 8)
    rig.polls(8)
    assert rig.standing() == ["booster/low-input"]
    assert "Warning: booster has no light, so its load is not accepted" in rig.messages


def test_an_accepted_fiber_says_where_its_light_ends(simulated):
    rig = simulated(fibers=1, amplifiers=False)
    rig.inject("F1", "cut", position_m=4000)
    rig.accept("F1")
    rig.polls(1)
    (message,) = rig.messages
    assert message.startswith("F1 has a new baseline, in which the light ends at ")
    assert float(message.split()[-2]) == pytest.approx(4000, abs=10)


def test_a_range_that_no_longer_covers_the_fiber_is_reported(fiberhil):
    otdr = '[[otdr]]\nname = "otdr1"\ndriver = "viavi-mts4000"\naddress = "virtual"\n'
    fiber = '[[fiber]]\nname = "F1"\notdr = "otdr1"\n'
    Path("network.toml").write_text(otdr + fiber)
    assert "Warning" not in fiberhil("monitor network.toml --polls 1").err
    Path("network.toml").write_text(otdr + fiber + "range_km = 2")
    assert "Nothing beyond that is watched" in fiberhil("monitor network.toml --polls 1").err


def test_an_emptied_state_is_not_taken_for_a_new_one(fiberhil):
    Path("state").mkdir()
    Path("state/state.sqlite").touch()
    outcome = fiberhil("monitor network --state state --polls 1")
    assert (outcome.status, "If it is damaged" in outcome.err) == (2, True)


def test_a_lossier_span_is_accepted_together_with_its_line(simulated):
    rig = simulated()
    rig.inject("ILA1", "span-loss", 4)
    rig.polls(4)
    rig.accept("ILA1")
    rig.accept("east")
    assert rig.polls(6) == [("cleared", "ILA1/span-loss")]
    rig.inject("ILA2", "span-loss", 1)
    assert rig.polls(4) == [("raised", "ILA2/span-loss")]


@pytest.mark.parametrize(
    ("fault", "severity_db", "alarm"), [("pump2", 30, "ILA1/no-output"), ("span-loss", 60, "ILA1/span-loss")]
)
def test_a_planned_load_adds_no_alarm_to_a_dark_line(simulated, fault, severity_db, alarm):
    rig = simulated()
    rig.inject("ILA1", fault, severity_db)
    rig.polls(4)
    rig.inject("booster", "span-loss", 2)
    rig.accept("east")
    rig.polls(6)
    assert rig.standing() == [alarm]
    rig.inject("ILA1", "normal")
    assert rig.polls(6) == [("cleared", alarm)]


def test_a_planned_load_does_not_measure_a_span_with_a_faulty_detector(simulated):
    rig = simulated()
    rig.inject("ILA1", "pd4", 1.4)
    rig.polls(6)
    rig.inject("booster", "span-loss", 2)  # fewer channels, as the line sees it
    rig.accept("east")
    rig.polls(8)
    rig.inject("ILA1", "normal")
    rig.accept("ILA1")
    rig.polls(8)
    assert rig.standing() == []
