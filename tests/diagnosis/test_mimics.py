"""A sound amplifier that reads like a worn one is not blamed, and a worn one still is."""

import itertools

import numpy as np
import pytest

import fiberhil
from benchmarks import mimics, residual
from fiberhil.core.errors import InputError
from fiberhil.core.telemetry import FEATURE_NAMES, Telemetry
from tests.diagnosis.amplifiers import amplified, noisy, polls

HOURS = np.arange(30.0)
DB_PER_C = 0.025


def pumps(case_c, worn_db=0.0, db_per_c=DB_PER_C, has_temperature=True, **more):
    """Two pumps whose currents follow the case's temperature. `worn_db` is the first one's wear."""
    input_dbm = np.full(len(HOURS), -12.0)
    warmed_db = db_per_c * (case_c - 25)
    columns = {
        "gain_set_db": 22.0,
        "pump1_current_ma": 110.37 * 10 ** ((warmed_db + worn_db) / 10),
        "pump2_current_ma": 130.37 * 10 ** (warmed_db / 10),
    }
    if has_temperature:
        columns["case_temperature_c"] = case_c
    return noisy(polls(input_dbm, amplified(input_dbm, 22), **columns, **more))


@pytest.mark.parametrize(("later_c", "has_temperature"), [(45, True), (5, True), (38, False)])
def test_pumps_with_no_cooler_may_follow_the_season(later_c, has_temperature):
    reference = pumps(25, has_temperature=has_temperature)
    result = fiberhil.diagnose(pumps(later_c, has_temperature=has_temperature), reference)
    assert (result.fault, result.verdict) == ("normal", "pass")


@pytest.mark.parametrize("has_temperature", [True, False])
def test_a_worn_pump_with_no_cooler_is_named(has_temperature):
    reference = pumps(25, has_temperature=has_temperature)
    result = fiberhil.diagnose(pumps(35, worn_db=1.0, has_temperature=has_temperature), reference)
    assert "pump1" in mimics.named_parts(result)


def test_the_temperature_does_not_excuse_a_pump_that_has_a_cooler():
    cooler = {"pump1_tec_current_ma": 60.0, "pump2_tec_current_ma": 70.0}
    assert fiberhil.diagnose(pumps(45, **cooler), pumps(25, **cooler)).verdict == "fail"


def test_the_temperature_does_not_excuse_a_current_that_rises_in_the_cold():
    assert fiberhil.diagnose(pumps(5, db_per_c=-DB_PER_C), pumps(25)).verdict == "fail"


def test_other_lit_channels_along_a_line_are_no_fault():
    cases = list(mimics.other_loads(seed=1, lines=2, loads=10))
    sound = [case for case in cases[len(cases) // 2 :] if case[0] == "normal"]
    named = [mimics.named_parts(result) for _, result in residual.outcomes(sound, FEATURE_NAMES)]
    assert sum(map(bool, named)) <= 1  # of 50

    worn = itertools.islice((case for case in cases if case[0] in ("pump1", "pump2", "pd4")), 8)
    for fault, result in residual.outcomes(worn, FEATURE_NAMES):
        assert fault in mimics.named_parts(result)


@pytest.mark.parametrize(
    ("name", "lacks"), [("pd4_dbm", "has no input power"), ("pd1_dbm", "has no output power")]
)
def test_a_log_with_one_power_is_told_which_one_it_lacks(name, lacks):
    with pytest.raises(InputError, match=lacks) as refusal:
        fiberhil.diagnose(Telemetry(HOURS, np.full((len(HOURS), 1), 1.5), (name,)))
    assert "model" not in str(refusal.value)
