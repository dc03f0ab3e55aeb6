import contextlib
import json
import math
import time
from pathlib import Path

import numpy as np
import pytest

import fiberhil as library
from fiberhil.core.examples import example_path
from fiberhil.core.user_code import code_name, load
from fiberhil.instruments.controllers import timing

PI = f"{example_path('pi_controller.py')}:PI"
SHORT_BATTERY = {"battery": {"gain_db": [21, 30], "survivors": [[5]], "duration_ms": 2}}


def test_the_manuals_python_runs(pytestconfig):
    page = (pytestconfig.rootpath / "docs/how-to/loop.md").read_text()
    names = {}
    exec(page.split("```python\n")[1].split("```")[0], names)
    assert names["now"].pump2_current_ma == 160
    assert names["plant"].true_gain_db.shape == (9,)
    result = names["result"]
    assert result.overshoot_db > 3 * result.ours.overshoot_db > 0
    assert result.undershoot_db < 0 < result.settling_us < math.inf
    assert abs(result.offset_db) < 0.5


def test_the_figures_are_those_of_a_plant_stepped_by_hand():
    def controller(now):
        return {"pump2_current_ma": now.pump2_current_ma + 2 * (25 - (now.pd4_dbm - now.pd1_dbm))}

    result = library.close_loop(controller, "transient", period_us=10)
    plant = library.Plant("transient", period_us=10)
    initial_db = plant.true_gain_db
    changes_db = []
    for _ in range(300):
        plant.step(**controller(plant.readings))
        changes_db.append((plant.true_gain_db - initial_db)[[2, 4, 8]])
    changes_db = np.array(changes_db)
    outside = np.abs(changes_db - changes_db[-15:].mean(axis=0)).max(axis=1) > 0.1
    assert result.overshoot_db == pytest.approx(changes_db.max(), abs=0.02)
    assert result.undershoot_db == pytest.approx(changes_db.min(), abs=0.02)
    assert abs(result.offset_db) == pytest.approx(np.abs(changes_db[-1]).max(), abs=0.02)
    assert result.settling_us == 10 * (np.flatnonzero(outside)[-1] + 2)
    np.testing.assert_array_equal(
        result.record.truth["channel5_gain_db"][1:] - initial_db[4], changes_db[:, 1]
    )


def test_a_peak_between_two_readings_counts():
    def one_pulse(now):
        return {"pump2_current_ma": 600 if now.time_s == 0 else 0 if now.time_s < 1.5e-4 else 160}

    scenario = {"transient": {"input_step_db": 0.01}, "plant": {"period_us": 100, "delay_us": 50}}
    result = library.close_loop(one_pulse, scenario)
    assert result.overshoot_db > result.outcomes[0].course.excursion_db.max() + 0.3


def test_simulate_and_the_loop_run_the_same_transient():
    simulated = library.simulate("transient").to_dict()["transient"]
    looped = library.close_loop(None, "transient", ideal=True)
    assert looped.overshoot_db == pytest.approx(simulated["overshoot_db"], abs=0.005)
    assert looped.undershoot_db == pytest.approx(simulated["undershoot_db"], abs=0.005)


def test_regression_a_scenario_with_no_plant_has_the_transient_that_the_first_release_gave():
    event = {"drop": [1, 2, 4, 6, 7, 8], "edge_us": 20, "duration_ms": 1}
    figures = library.simulate({"operation": {"input_dbm": -8}, "transient": event}).to_dict()["transient"]
    assert [figures["undershoot_db"], figures["overshoot_db"]] == pytest.approx([-0.27, 0.08], abs=0.02)
    assert figures["settling_us"] == pytest.approx(152, abs=4)


@pytest.mark.parametrize("example", ["amplifier", "preamplifier", "lab-unit", "single-stage"])
def test_our_controller_passes_the_battery(example):
    result = library.close_loop(None, example)
    assert len(result.outcomes) == 12
    assert result.verdict == "pass"


@pytest.mark.parametrize("period_us", [2, 50, 200])
def test_our_controller_suits_its_gains_to_the_period(period_us):
    scenario = {"transient": {"drop": [1, 2, 3, 4], "duration_ms": 12}}
    assert library.close_loop(None, scenario, period_us=period_us).settling_us < 9000


def test_with_one_loop_our_controller_learns_a_pumps_sudden_wear():
    run = library.simulate("preamplifier", gain_db=27, input_dbm=-25, fault="pump1")
    event = {"fault": "pump1", "duration_ms": 15}
    result = library.close_loop(
        None, run.scenario.updated(fault=(), transient=event), ideal=True, period_us=20
    )
    assert result.record["pump1_current_ma"][-1] == pytest.approx(
        run.faulty.readings["pump1_current_ma"], abs=0.2
    )


def test_our_controller_takes_its_gains_from_the_scenario():
    scenario = library.simulate("transient").scenario
    unstable = scenario.updated(controller={"proportional_ma_per_db": 2000})
    assert "oscillates" in library.close_loop(None, unstable).codes
    assert library.close_loop(None, scenario, settings={"feed_forward_ma_per_mw": 0}).overshoot_db > 0.6


@pytest.mark.parametrize(
    ("settings", "period_us"),
    [
        ({"proportional_ma_per_db": 700}, 10),
        ({"proportional_ma_per_db": 4000}, 1),
        ({"integral_us": 5}, 10),
        ({"proportional_ma_per_db": 100}, 100),
    ],
)
def test_an_unstable_controller_is_caught(settings, period_us):
    result = library.close_loop(PI, "transient", settings=settings, period_us=period_us)
    assert (result.verdict, result.codes[0]) == ("fail", "oscillates")


def test_a_controller_that_does_nothing_or_holds_another_gain_does_not_pass():
    assert "offset" in library.close_loop(lambda now: None, "transient").codes

    class DeafToTheSetting(load(code_name(PI))):
        def __call__(self, now):
            return super().__call__(now._replace(gain_set_db=25))

    scenario = {"battery": {"gain_db": [25, 28], "survivors": [[1, 3, 5, 7, 9]], "at_us": 4000}}
    outcomes = library.close_loop(DeafToTheSetting, scenario).outcomes
    assert [outcome.codes for outcome in outcomes] == [(), (), ("gain-error",), ("gain-error",)]


def test_a_controller_that_tilts_the_gain_does_not_pass_on_its_mean():
    class WithAWrongVoa(load(code_name(PI))):
        def __call__(self, now):
            return super().__call__(now) | {"voa_db": 5}

    result = library.close_loop(WithAWrongVoa, {"transient": {"drop": [2, 4, 6, 8], "at_us": 8000}})
    final_db = np.array([result.record.truth[f"channel{number}_gain_db"][-1] for number in (1, 3, 5, 7, 9)])
    errors_db = final_db - result.record["gain_set_db"][-1]
    assert abs(errors_db.mean()) < 1
    assert (result.codes, result.ours.codes) == (("gain-error",), ())
    assert abs(result.to_dict()["gain_error_db"]) == pytest.approx(np.abs(errors_db).max(), abs=0.15)


def test_near_the_output_limit_the_gain_may_give_way_but_the_pumps_may_not_be_off():
    def pumps_off(now):
        return {"pump1_current_ma": 0, "pump2_current_ma": 0}

    scenario = {
        "operation": {"gain_db": 28, "input_dbm": -4},
        "transient": {"input_step_db": 0.1, "at_us": 200_000, "duration_ms": 5},
    }
    result = library.close_loop(pumps_off, scenario, period_us=100)
    assert result.codes == ("gain-error",)
    assert result.ours.record["pd4_dbm"][-1] < -4 + 28 - 2
    assert result.ours.verdict == "pass"


@pytest.mark.parametrize(
    ("tables", "finding"),
    [
        ({"transient": {"drop": [1], "duration_ms": 0.3}, "operation": {"input_dbm": -20}}, "unsettled"),
        ({"transient": {"drop": list(range(1, 10))}}, "no-survivor"),
    ],
)
def test_a_run_that_cannot_tell_is_unfit(tables, finding):
    def creeping(now):
        return {"pump2_current_ma": now.pump2_current_ma + 0.3}

    result = library.close_loop(creeping, tables | {"specification": {"overshoot_db": 50}})
    assert (result.verdict, result.codes) == ("unfit", (finding,))
    json.dumps(result.to_dict(), allow_nan=False)


@pytest.mark.parametrize(("table", "event"), [("transient", {"drop": [1, 2, 3]}), ("battery", {})])
def test_a_run_that_would_end_during_its_event_is_refused(table, event):
    with pytest.raises(library.InputError, match=r"edge_us = 10000 is longer than duration_ms = 0\.2"):
        library.close_loop(lambda now: {}, {table: event | {"edge_us": 10_000, "duration_ms": 0.2}})


def test_a_gain_that_moves_before_the_event_is_not_taken_for_a_transient():
    def late_starter(now):
        return {"pump2_current_ma": 170} if now.time_s >= 8e-4 else {}

    result = library.close_loop(late_starter, {"transient": {"input_step_db": 0.1, "at_us": 1000}})
    assert "not-at-rest" in result.codes


@pytest.mark.parametrize(
    ("limits", "finding"),
    [
        ({"overshoot_db": 0.5}, "overshoot"),
        ({"undershoot_db": -0.01}, "undershoot"),
        ({"settling_us": 300}, "slow"),
    ],
)
def test_each_limit_of_the_specification_counts(limits, finding):
    scenario = library.simulate("transient").scenario
    assert library.close_loop(PI, scenario).verdict == "pass"
    assert library.close_loop(PI, scenario.updated(specification=limits)).codes == (finding,)


def test_a_single_channel_gets_steps_of_its_power():
    result = library.close_loop(None, {"channels": {"count": 1}, "battery": {"gain_db": [25]}})
    assert list(result.to_frame().event) == ["input -3 dB", "input +3 dB", "input -10 dB", "input +10 dB"]


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (
            lambda: {"pump1_current_ma": math.nan},
            "pump1_current_ma = nan is out of range; allowed: 0 to 1000 mA",
        ),
        (lambda: {"voa_db": 99}, "voa_db = 99 is out of range"),
        (lambda: {"pump_ma": 100}, "sent 'pump_ma', which is none of pump1_current_ma"),
        (lambda: 100.0, "returned a float; it must return a dict"),
        (lambda: 1 / 0, r"raised ZeroDivisionError: division by zero \(.*test_close_loop.py, line \d+\)"),
        (lambda: time.sleep(60), "did not return for 1 s"),
    ],
)
def test_a_controller_that_fails_gets_a_clear_error_and_the_run_so_far_is_kept(answer, message):
    def controller(now):
        return answer() if now.time_s > 1.95e-4 else {}

    with pytest.raises(library.ControllerError, match=f"^at 200 µs, .*{message}") as caught:
        library.close_loop(controller, "transient", timeout_s=1)
    so_far = caught.value.result
    assert len(so_far.record.time_s) == 21
    assert so_far.overshoot_db > 1
    assert math.isnan(so_far.offset_db)
    assert "cut-short" in so_far.codes


def test_a_stall_is_noticed_in_a_controller_that_catches_its_own_errors():
    def retrying(now):
        for _ in range(3 if now.time_s == 0 else 0):
            with contextlib.suppress(Exception):
                time.sleep(5)

    with pytest.raises(library.ControllerError, match=r"^at 0 µs, the controller did not return for 0\.2 s"):
        library.close_loop(retrying, "transient", timeout_s=0.2)


def test_a_class_that_cannot_be_made_again_keeps_the_earlier_runs():
    ports = ["the only one"]

    class HoldsAPort:
        def __init__(self):
            self.port = ports.pop()

        def __call__(self, now):
            return {}

    with pytest.raises(library.ControllerError, match="HoldsAPort could not be made again") as caught:
        library.close_loop(HoldsAPort, SHORT_BATTERY)
    first, second = caught.value.result.outcomes
    assert first.figures.overshoot_db > 3
    assert second.codes == ("cut-short",)


def test_a_class_without_a_call_is_told_what_it_lacks():
    class WithAStep:
        def step(self, now):
            return {}

    with pytest.raises(library.InputError, match="WithAStep needs a method __call__"):
        library.close_loop(WithAStep, "transient")


class SteadyClock:
    """It stands for the `time` module, so that a busy machine makes no period late. Each look at it takes 1 µs."""

    now_s = 0.0

    def perf_counter(self):
        self.now_s += 1e-6
        return self.now_s

    def sleep(self, duration_s):
        self.now_s += duration_s


def test_in_real_time_the_clock_paces_the_run_and_late_periods_are_counted(monkeypatch):
    clock = SteadyClock()
    monkeypatch.setattr(timing, "time", clock)
    called_ms = []

    def controller(now):
        called_ms.append(1e3 * clock.now_s)
        if len(called_ms) == 4:
            clock.sleep(0.025)

    scenario = {"transient": {"drop": [1], "duration_ms": 60}}
    result = library.close_loop(controller, scenario, period_us=10_000, real_time=True)
    assert called_ms == pytest.approx([0, 10, 20, 30, 55, 65], abs=0.01)
    assert result.lateness == timing.Lateness(6, 1, pytest.approx(15_000, abs=10))
    assert "1 of 6 periods were late" in str(result)
    assert library.close_loop(None, "transient").late_periods is None


def test_the_command_writes_a_record_that_is_read_again_and_a_plot(fiberhil):
    Path("mine.py").write_text(fiberhil("example pi_controller.py").out)
    library.write(library.AmplifierScenario(**SHORT_BATTERY), "battery.toml")
    (facts,) = fiberhil("loop battery.toml --controller mine.py:PI --json -o run.h5 --plot run.png").json
    result = library.close_loop("mine.py:PI", SHORT_BATTERY)
    assert facts == result.to_dict()
    assert [(run["gain_db"], run["event"]) for run in facts["runs"]] == [
        (gain_db, f"{change} 8 of 9") for gain_db in (21, 30) for change in ("drop", "add")
    ]
    assert facts["overshoot_db"] == max(run["overshoot_db"] for run in facts["runs"])
    assert facts["ours"]["overshoot_db"] < facts["overshoot_db"]
    assert library.read("run.h5") == result.record
    assert Path("run.png").stat().st_size
    library.write(result.record, "run.csv")
    again = library.read("run.csv")
    np.testing.assert_allclose(again.time_s, result.record.time_s, atol=1e-9)
    np.testing.assert_allclose(again["pump2_current_ma"], result.record["pump2_current_ma"], atol=1e-6)


@pytest.mark.parametrize(
    ("line", "status"), [("return {'voa_db': float('nan')}", 1), ("raise KeyboardInterrupt", 130)]
)
def test_the_command_keeps_a_run_that_is_cut_short(fiberhil, line, status):
    Path("mine.py").write_text(f"def bad(now):\n    if now.time_s > 9.5e-5:\n        {line}\n")
    run = fiberhil("loop --controller mine.py:bad -o run.h5 --plot run.png")
    assert run.status == status
    assert "not run" in run.out
    assert run.err.strip().splitlines()[-1].startswith("Error: ")
    assert len(library.read("run.h5").time_s) == 11


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--controller mine.py", "as in mine.py:NAME"),
        ("--controller PI", "--controller takes FILE.py:NAME"),
        ("--controller mine.py:STAGE1_GAIN_DB", "is a float, and a controller is a function or a class"),
        ("--controller absent.py:PI", "absent.py"),
        ("--controller mine.py:Pid", "did you mean 'PI'"),
        ("--controller broken.py:PI", "broken.py: SyntaxError"),
        ("--controller mine.py:PI --set gain=3", "unexpected keyword argument 'gain'"),
        ("--controller mine.py:from_db --set gain=3", "--set needs a controller that is a class"),
        ("--controller mine.py:PI --listen 0", "give only one of --controller and --listen"),
        ("--set integral_us=0", "allowed: 1 to"),
        ("--period-us 0", "period_us = 0 is out of range"),
        ("--listen port", "--listen takes PORT or HOST:PORT"),
        ("--serial absent", "cannot use absent as a serial line"),
    ],
)
def test_bad_input_gets_one_line(fiberhil, arguments, message):
    Path("mine.py").write_text(fiberhil("example pi_controller.py").out)
    Path("broken.py").write_text("def PI(:\n")
    run = fiberhil("loop transient", arguments)
    assert (run.status, run.out) == (2, "")
    assert message in run.err
    assert len(run.err.splitlines()) == 1


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        ("link", "is not the scenario of one amplifier"),
        (
            {"operation": {"mode": "power", "output_dbm": 15}, "transient": {"drop": [1]}},
            "those of constant gain",
        ),
        ({"transient": {"drop": [1], "duration_ms": 30_000}}, "the number of control periods = 3000000"),
        ({"transient": {"input_step_db": 20}}, "input_dbm after input_step_db = 10"),
        ({"battery": {"output_dbm": 0}}, "at a gain of 35 dB a drop leaves -38.5 dBm"),
        ({"battery": {"survivors": [[10]]}}, "allowed: 1 to 9"),
    ],
)
def test_a_scenario_that_cannot_be_run_is_refused(scenario, message):
    with pytest.raises(library.InputError, match=message):
        library.close_loop(None, scenario)


def test_a_twins_battery_keeps_to_the_gains_that_it_was_fitted_on():
    twin = {
        "amplifier": {"calibration": {"fitted_gain_db": [20, 24]}},
        "battery": {"duration_ms": 0.1, "at_us": 0},
    }
    assert sorted(set(library.close_loop(None, twin).to_frame().gain_db)) == [20, 22, 24]
