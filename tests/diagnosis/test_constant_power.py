"""A unit in constant power that states no mode, and reports a gain setting that it does not use."""

import numpy as np

import fiberhil
from tests.diagnosis.amplifiers import POLLS, noisy, polls, standing


def steady(input_dbm, output_dbm, **more):
    return noisy(polls(np.full(POLLS, input_dbm), output_dbm, **more))


def test_an_output_that_rises_as_the_unit_regains_enough_gain_is_no_fault():
    out_of_gain = steady(-21.4, 14.5, gain_set_db=25)
    result = fiberhil.diagnose(steady(-19.2, 15.9, gain_set_db=25), out_of_gain)
    assert (result.verdict, "guessed-mode" in standing(result)) == ("unfit", True)


def test_its_mode_and_set_point_settle_that():
    told = {"gain_set_db": 25, "output_set_dbm": 15.9, "mode": "power"}
    assert fiberhil.diagnose(steady(-19.2, 15.9, **told), steady(-21.4, 14.5, **told)).verdict == "pass"


def test_an_output_that_rises_with_no_more_input_still_fails():
    result = fiberhil.diagnose(steady(-21.4, 15.9, mode="power"), steady(-21.4, 14.5, mode="power"))
    assert result.fault == "target-missed"


def test_a_held_output_over_the_gain_setting_is_no_spent_pump():
    result = fiberhil.diagnose(steady(-3.9, 12.5, gain_set_db=15), steady(-3, 12.5, gain_set_db=15))
    assert result.verdict == "pass"


def test_a_held_output_under_the_gain_setting_may_be_one():
    result = fiberhil.diagnose(steady(-2.8, 19, gain_set_db=25), steady(-5.3, 19, gain_set_db=25))
    assert result.verdict == "unfit"
