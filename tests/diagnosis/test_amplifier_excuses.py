"""A weak input, or an alarm for it, excuses a dark amplifier only where it can be the cause."""

import numpy as np

import fiberhil
from fiberhil.core.telemetry import Amplifiers
from tests.diagnosis.amplifiers import DARK_DBM, LATER, NUMBERS, STEADY, noisy, polls, standing

EPISODE = (NUMBERS >= 10) & (NUMBERS < 14)


def diagnosed(input_dbm, output_dbm, **more):
    return fiberhil.diagnose(noisy(polls(input_dbm, output_dbm, **more)))


def test_an_alarm_for_an_input_that_reads_as_usual_does_not_excuse_darkness():
    output_dbm = np.where(EPISODE, DARK_DBM, 5)
    assert "no-output" in standing(diagnosed(STEADY, output_dbm, los_alarm=EPISODE))
    assert diagnosed(STEADY - 6 * EPISODE, output_dbm, los_alarm=EPISODE).verdict == "pass"


def test_a_loss_of_light_within_one_poll_is_excused():
    is_caught = NUMBERS == 10
    assert diagnosed(STEADY, np.where(is_caught, DARK_DBM, 5), los_alarm=is_caught).verdict == "pass"


def test_a_unit_that_dies_at_an_input_that_it_has_amplified_has_not_shut_down():
    input_dbm = STEADY - 12 * (NUMBERS >= 8)
    assert diagnosed(input_dbm, np.where(LATER, DARK_DBM, input_dbm + 20)).fault == "no-output"


def test_a_unit_may_shut_down_as_its_input_fades():
    input_dbm = STEADY - 0.65 * NUMBERS
    result = diagnosed(input_dbm, np.where(input_dbm < -29, DARK_DBM, input_dbm + 20))
    assert standing(result) == {"low-input"}


def test_a_fall_is_found_in_a_preamplifier_whose_input_was_always_weak():
    assert diagnosed(STEADY - 21, -8 - 6 * LATER).fault == "output-fell"


def test_a_weak_amplifier_does_not_hide_a_cut_behind_it_that_is_older_than_the_log():
    weak = noisy(polls(STEADY, 3, unit="A", gain_set_db=20))
    dark = polls(np.full_like(STEADY, DARK_DBM), DARK_DBM, unit="B", gain_set_db=20)
    results = fiberhil.diagnose(Amplifiers((weak, dark)), line=["A", "B"]).results
    assert [standing(result) for result in results] == [{"target-missed"}, {"low-input"}]


def test_a_steady_loss_of_just_half_the_input_is_not_intermittent():
    reference = polls(STEADY, 5)
    input_dbm = STEADY - 3 + 0.02 * (-1) ** NUMBERS
    assert standing(fiberhil.diagnose(polls(input_dbm, input_dbm + 20), reference)) == {"low-input"}
