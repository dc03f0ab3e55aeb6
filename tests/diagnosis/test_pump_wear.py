"""A pump's rate of wear and its time to the limit. Most logs are written from a closed form, not by the simulator."""

import dataclasses

import numpy as np
import pytest

import fiberhil
from benchmarks import wear as benchmark
from fiberhil.core.telemetry import Telemetry
from fiberhil.diagnosis.amplifiers.limits import AmplifierLimits
from fiberhil.diagnosis.amplifiers.polls import Polls
from fiberhil.diagnosis.amplifiers.wear.forecast import forecast
from tests.diagnosis.amplifiers import DARK_DBM, pump_log

WEEK_H = np.arange(7 * 24 + 1.0)
MONTH_H = np.arange(30 * 24 + 1.0)
LIMIT_MA = 400  # 3.01 dB over the 200 mA of a new pump
SPARE_DB = 10 * np.log10(2)


def wear_of(log, limit_ma=LIMIT_MA):
    return forecast(Polls(log), AmplifierLimits(pump_limit_ma=limit_ma))["pump1"]


def holds(estimate, truth):
    return estimate.low <= truth <= estimate.high


def daily(time_h, amplitude, phase=0.0):
    return amplitude * np.sin(2 * np.pi * time_h / 24 + phase)


@pytest.mark.parametrize("time_h", [WEEK_H, MONTH_H], ids=["week", "month"])
def test_two_powers_and_one_current_give_the_rate_and_the_time(time_h):
    result = fiberhil.diagnose(
        pump_log(time_h, 0.5e-3 * time_h), limits={"amplifier": {"pump_limit_ma": 400}}
    )
    facts = result.to_dict()
    true_h = SPARE_DB / 0.5e-3 - time_h[-1]
    assert facts["wear_db_per_1000_h"] == {"pump1": pytest.approx(0.5, rel=0.1)}
    assert facts["hours_to_limit"] == {"pump1": pytest.approx(true_h, rel=0.25)}
    low_db, high_db = facts["wear_interval_db_per_1000_h"]["pump1"]
    low_h, high_h = facts["hours_to_limit_interval"]["pump1"]
    assert 0.35 < low_db < 0.5 < high_db < 0.65
    assert true_h / 2.5 < low_h < true_h < high_h < true_h * 6
    assert "reaches its current limit in" in str(result)


def test_there_is_no_time_without_a_known_limit():
    result = fiberhil.diagnose(pump_log(WEEK_H, 0.5e-3 * WEEK_H))
    assert (result.hours_to_limit, result.hours_to_limit_interval) == ({}, {})
    assert "pump1" in result.wear_db_per_1000_h
    assert "give pump_limit_ma" in str(result)


@pytest.mark.parametrize(("exponent", "onset_h"), [(0.5, 0), (0.75, 200), (1.5, -100), (2, 300), (1, 660)])
def test_wear_that_bends_is_carried_on_along_its_own_law(exponent, onset_h):
    life_h = 3000
    worn_db = SPARE_DB * (np.maximum(MONTH_H - onset_h, 0) / life_h) ** exponent
    hours = wear_of(pump_log(MONTH_H, worn_db)).hours_to_limit
    assert holds(hours, life_h + onset_h - MONTH_H[-1])


def test_a_law_that_the_log_shows_gives_a_narrow_interval():
    hours = wear_of(pump_log(MONTH_H, SPARE_DB * (MONTH_H / 3000) ** 0.5)).hours_to_limit
    assert hours.high / hours.low < 2
    assert hours.low > 1400  # at its present rate it would take 1,500 h, and it takes 2,280


SOUND = {
    "more load": {"input_dbm": -12 + 3.0 * (MONTH_H > 400)},
    "load that grows": {"input_dbm": -12 + MONTH_H / 400 + daily(MONTH_H, 0.2)},
    "other channels": {"input_dbm": -12 + 0.5 * (MONTH_H > 400), "worn_db": 0.3 * (MONTH_H > 400)},
    "a room that warms": {"case_c": 25 + MONTH_H / 72 + daily(MONTH_H, 2)},
    "a step": {"worn_db": 1.0 * (MONTH_H > 500)},
    "wear that has stopped": {"worn_db": np.minimum(MONTH_H / 400, 1)},
    "a few wild polls": {"worn_db": 2.0 * np.isin(MONTH_H, [650, 700, 720])},
}


@pytest.mark.parametrize("case", SOUND)
def test_a_current_that_rises_for_another_reason_is_no_wear(case):
    wear = wear_of(pump_log(MONTH_H, **SOUND[case]))
    assert (wear.is_wearing, wear.hours_to_limit) == (False, None)


def test_a_season_is_no_wear_although_no_temperature_is_reported():
    log = pump_log(MONTH_H, case_c=25 + MONTH_H / 240 + daily(MONTH_H, 2))
    assert not wear_of(dataclasses.replace(log, values=log.values[:, :3], names=log.names[:3])).is_wearing


def test_wear_shows_under_a_falling_load_and_a_cooling_room():
    conditions = {
        "input_dbm": -12 - 2.0 * (MONTH_H > 24) + daily(MONTH_H, 0.2),
        "case_c": 35 - MONTH_H / 36 + daily(MONTH_H, 2, phase=1),
    }
    log = pump_log(MONTH_H, 0.3e-3 * MONTH_H, **conditions)
    assert log["pump1_current_ma"][-24:].mean() < log["pump1_current_ma"][48:72].mean()
    assert wear_of(log).rate_db_per_h.value == pytest.approx(0.3e-3, rel=0.2)


def test_the_limit_is_reached_at_the_heaviest_load_of_the_day():
    log = pump_log(MONTH_H, 2.5e-3 * MONTH_H, input_dbm=-12 + daily(MONTH_H, 1, phase=-np.pi / 2))
    true_h = (SPARE_DB - 0.6) / 2.5e-3 - MONTH_H[-1]  # the last poll is at the lightest load, 1.2 dB lower
    assert wear_of(log).hours_to_limit.value == pytest.approx(true_h, rel=0.15)


def test_a_pump_that_has_reached_its_limit_has_no_time_left():
    log = pump_log(MONTH_H, np.minimum(6e-3 * MONTH_H, SPARE_DB))
    assert wear_of(log).hours_to_limit == (0, 0, 0)


def test_dark_polls_and_gaps_change_little():
    log = pump_log(MONTH_H, 0.5e-3 * MONTH_H)
    log.values[300:320, :2] = DARK_DBM
    log.values[300:320, 2] = 0
    log.values[::7, 2] = np.nan
    wear = wear_of(log.at((MONTH_H < 400) | (MONTH_H > 550)))
    assert wear.rate_db_per_h.value == pytest.approx(0.5e-3, rel=0.1)


@pytest.mark.parametrize("seed", range(25))
def test_any_clock_gives_an_ordered_interval_or_none(seed):
    rng = np.random.default_rng(seed)
    count = rng.choice([5, 20, 21, 60, 500])
    time_h = np.cumsum(rng.choice([0, 0, 1e-3, 1, 1e4], count) * (rng.random(count) < rng.random()))
    log = pump_log(time_h, np.linspace(0, rng.uniform(0, 2.9), count), seed=seed)
    for wear in forecast(Polls(log), AmplifierLimits(pump_limit_ma=LIMIT_MA)).values():
        for estimate in filter(None, (wear.rate_db_per_h, wear.hours_to_limit)):
            assert estimate.low <= estimate.value <= estimate.high


def test_the_time_holds_for_the_simulators_own_pump():
    """The truth is the first poll of a longer run at which the current has reached the limit."""
    fault = {"kind": "pump1", "severity_db": 6, "onset_h": 0, "growth_h": 8000}
    scenario = {"unit": 4, "fault": [fault], "timeline": {"duration_h": 8000, "poll_h": 2}}
    life = fiberhil.simulate(scenario).record
    names = ("pd1_dbm", "pd4_dbm", "pump1_current_ma")
    log = Telemetry(life.time_s, np.column_stack([life[name] for name in names]), names).at(slice(500, 585))
    reached_s = life.time_s[np.argmax(life["pump1_current_ma"] >= 350)]
    assert holds(wear_of(log, limit_ma=350).hours_to_limit, (reached_s - log.time_s[-1]) / 3600)


def test_nine_in_ten_simulated_pumps_lie_in_their_intervals():
    wearing = benchmark.outcomes(30, True, 40, seed=7)
    inside = [holds(wear.hours_to_limit, case.hours_to_limit) for case, wear in wearing if wear.is_wearing]
    assert len(inside) >= 25
    assert np.mean(inside) >= 0.9
    assert sum(wear.is_wearing for _, wear in benchmark.outcomes(30, False, 40, seed=7)) <= 1
