"""How well the wear of simulated pumps is forecast: python -m benchmarks.wear [SEED [PUMPS]]

Each amplifier is simulated hour by hour, with a daily cycle, weather, a season and changes of load. The true time to
the limit follows from the simulator's law of wear, if the last day's load and temperature go on.
"""

import sys
from typing import NamedTuple

import numpy as np

from benchmarks.trial import amplifier_lives as lives
from fiberhil.core.telemetry import Telemetry
from fiberhil.core.units import from_db, to_db
from fiberhil.diagnosis.amplifiers.limits import AmplifierLimits
from fiberhil.diagnosis.amplifiers.polls import Polls
from fiberhil.diagnosis.amplifiers.wear.forecast import forecast
from fiberhil.simulator.edfa.aging import Fault

SEED = 41  # the settings were chosen with seed 1
PUMPS = 300  # of each kind, for each length of log
DAYS = (7, 30, 90)
YEAR_H = 8766
LIVES_H = (YEAR_H / 4, 10 * YEAR_H)  # from the onset of wear to the limit
EXPONENTS = (0.5, 1.5)  # of time; the simulator's default is 0.75
_CURRENT_EXPONENTS = (1, 3)
_NEW_WEAR_SHARE = 0.25  # of the pumps begin to wear within the log
_UNCOOLED_SHARE = 0.25
UNCOOLED_DB_PER_C = (0.01, 0.03)  # as the simulator's diodes have, when nothing cools them
_WEATHER_C = 2.0
_WEATHER_H = 72  # for which it stays much the same
_LOAD_CHANGES_A_DAY = 0.1
_COARSE_SHARE = 0.25  # of the units round their powers to 0.1 dB, and their currents to 1 mA


class Case(NamedTuple):
    """One amplifier's log, and the truth of its first pump. A sound pump's time is infinite."""

    log: Telemetry
    limit_ma: float
    rate_db_per_h: float
    hours_to_limit: float


def _weather_c(polls, rng):
    kept = np.exp(-1 / _WEATHER_H)
    weather_c = np.empty(polls)
    weather_c[0] = rng.normal(0, _WEATHER_C)
    for poll, shock_c in enumerate(rng.normal(0, _WEATHER_C * np.sqrt(1 - kept**2), polls - 1), start=1):
        weather_c[poll] = kept * weather_c[poll - 1] + shock_c
    return weather_c


def life_in_service(days, rng):
    """Return a sound amplifier's life. Its load stays as it is for the last day."""
    amplifier = lives.any_unit(rng)
    operation = lives.any_operation(amplifier, rng, holds_power=rng.random() < 0.2)
    time_h = np.arange(24 * days + 1.0)
    life = lives.quiet_life(amplifier, operation, 3600 * time_h, rng.uniform(0, 0.3), rng)
    season = np.sin(2 * np.pi * (time_h / YEAR_H + rng.random()))
    life.case_c += 7 * season + _weather_c(life.polls, rng)
    life.input_dbm -= 0.2 * season  # a span loses more when it is warm
    for poll in np.sort(rng.integers(1, life.polls - 26, rng.poisson(_LOAD_CHANGES_A_DAY * days))):
        life.lit[poll:] = rng.random(life.lit.shape[1]) < 0.75
        life.lit[poll:, 4] = True
    return life


def _wear(time_h, healthy_ma, limit_ma, rng):
    """Return the severity [dB] at each poll, the rate at the end [dB/h], and the time left [h]."""
    is_last_day = time_h >= time_h[-1] - 24
    spare_db = float(to_db(limit_ma / healthy_ma[is_last_day].max()))
    fault = Fault(
        kind="pump1", exponent=rng.uniform(*EXPONENTS), current_exponent=rng.uniform(*_CURRENT_EXPONENTS)
    )
    paces = fault.pump_pace(healthy_ma / healthy_ma.mean(), np.zeros(len(time_h)))
    paces /= paces[is_last_day].mean()
    before_the_end_h = paces[::-1].cumsum()[::-1] - paces  # polls are an hour apart

    life_h = np.exp(rng.uniform(*np.log(LIVES_H)))
    age_h = rng.uniform(0.05, 0.95) * life_h
    if rng.random() < _NEW_WEAR_SHARE:
        age_h = min(rng.uniform(0.3, 1) * before_the_end_h[0], 0.95 * life_h)
    severity_db = spare_db * (np.maximum(age_h - before_the_end_h, 0) / life_h) ** fault.exponent
    return severity_db, fault.exponent * severity_db[-1] / age_h, life_h - age_h


def simulate_case(days, is_wearing, has_temperature, rng):
    """Return a log of the two powers and the first pump's current, and perhaps of the case's temperature."""
    life = life_in_service(days, rng)
    per_c = rng.uniform(*UNCOOLED_DB_PER_C) * (rng.random() < _UNCOOLED_SHARE)
    by_temperature = from_db(per_c * (life.case_c - 25))
    response = life.respond()
    healthy_ma = response.report["pump_ma"][:, 0] * by_temperature
    limit_ma = min(round(healthy_ma.max() * rng.uniform(1.3, 4)), 900)
    rate_db_per_h = 0.0
    hours_to_limit = np.inf
    if is_wearing:
        severity_db, rate_db_per_h, hours_to_limit = _wear(life.time_s / 3600, healthy_ma, limit_ma, rng)
        life.wear("pump1", severity_db)
        response = life.respond()

    readings = life.readings(response, rng)
    digits = 1 if rng.random() < _COARSE_SHARE else 2
    columns = {
        "pd1_dbm": readings["pd1_dbm"].round(digits),
        "pd4_dbm": readings["pd4_dbm"].round(digits),
        "pump1_current_ma": (readings["pump1_current_ma"] * by_temperature).round(digits - 1),
    }
    if has_temperature:
        columns["case_temperature_c"] = readings["case_temperature_c"]
    log = Telemetry(life.time_s, np.column_stack(list(columns.values())), tuple(columns))
    return Case(log, limit_ma, rate_db_per_h, hours_to_limit)


def outcomes(days, is_wearing, pumps, seed):
    """Yield each case with its forecast, as `diagnose` makes it. Every second log has a temperature."""
    for number in range(pumps):
        rng = np.random.default_rng([seed, days, is_wearing, number])
        case = simulate_case(days, is_wearing, number % 2 == 0, rng)
        yield case, forecast(Polls(case.log), AmplifierLimits(pump_limit_ma=case.limit_ma))["pump1"]


def _share_inside(estimates, truths):
    inside = [
        estimate.low <= truth <= estimate.high for estimate, truth in zip(estimates, truths, strict=True)
    ]
    return f"{np.mean(inside):.1%}"


def _percentiles(values, *percents):
    return ", ".join(f"{value:.2g}" for value in np.percentile(values, percents))


def score(wearing, sound):
    """Return the figures of the manual, from the outcomes of wearing and of sound pumps."""
    found = [(case, wear) for case, wear in wearing if wear.is_wearing]
    true_hours = np.array([case.hours_to_limit for case, _ in found])
    true_rates = [case.rate_db_per_h for case, _ in found]
    hours = [wear.hours_to_limit for _, wear in found]
    middle_h, low_h, high_h = np.array(hours).T
    figures = {"found": f"{len(found)} of {len(wearing)}"}
    for name, horizon_h in (("a year", YEAR_H), ("90 days", 90 * 24)):
        due = [wear.is_wearing for case, wear in wearing if case.hours_to_limit < horizon_h]
        figures[f"found, of those that reach the limit within {name}"] = f"{sum(due)} of {len(due)}"
    figures["time inside its interval"] = _share_inside(hours, true_hours)
    figures["limit comes before the interval"] = f"{np.mean(true_hours < low_h):.1%}"
    figures["rate inside its interval"] = _share_inside([wear.rate_db_per_h for _, wear in found], true_rates)
    figures["upper over lower end: median, 90th percentile"] = _percentiles(high_h / low_h.clip(1), 50, 90)
    figures["lower end over the truth: median"] = _percentiles(low_h / true_hours, 50)
    figures["estimate over the truth: quartiles"] = _percentiles(middle_h / true_hours, 25, 50, 75)
    figures["sound pumps said to wear"] = f"{sum(wear.is_wearing for _, wear in sound)} of {len(sound)}"
    least_rates_db = [1000 * wear.least_rate_db_per_h for _, wear in sound]
    figures["least dB in 1,000 h that shows: median, 90th percentile"] = _percentiles(least_rates_db, 50, 90)
    return figures


def main(seed=SEED, pumps=PUMPS):
    for days in DAYS:
        wearing = list(outcomes(days, True, pumps, seed))
        sound = list(outcomes(days, False, pumps, seed))
        print(f"{days} days")
        for name, figure in score(wearing, sound).items():
            print(f"  {name}: {figure}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
