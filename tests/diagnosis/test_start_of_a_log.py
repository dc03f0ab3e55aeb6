"""With no target and no reference, a log that begins at another level than it goes on at does not pass."""

import numpy as np
import pytest

import fiberhil
from tests.diagnosis.amplifiers import NUMBERS, STEADY, WANDERING, amplified, noisy, polls, standing


def log(less_db, input_dbm=WANDERING, **more):
    return noisy(polls(input_dbm, amplified(input_dbm) - less_db, **more))


@pytest.mark.parametrize("weak_polls", [2, 3, 10, 28])
def test_a_unit_that_is_weak_only_at_the_start_is_unfit(weak_polls):
    result = fiberhil.diagnose(log(4 * (weak_polls > NUMBERS)))
    (finding,) = result.findings
    assert (result.verdict, finding.code) == ("unfit", "output-rose")
    assert (finding.value, finding.end_s) == (pytest.approx(4, abs=0.5), 10 * (weak_polls - 1))


def test_the_gain_setting_tells_a_weak_start_from_a_raised_gain():
    less_db = 4 * (NUMBERS < 10)
    assert fiberhil.diagnose(log(less_db, gain_set_db=20 - less_db)).verdict == "pass"
    assert fiberhil.diagnose(log(less_db, gain_set_db=20)).fault == "target-missed"


def test_one_weak_poll_at_the_start_or_one_strong_poll_later_is_a_wrong_reading():
    assert fiberhil.diagnose(log(4 * (NUMBERS == 0))).verdict == "pass"
    assert fiberhil.diagnose(log(-4 * (NUMBERS == 12))).verdict == "pass"


@pytest.mark.parametrize("count", [2, 3, 4, 30])
def test_a_unit_that_is_strong_only_at_its_first_poll_never_passes(count):
    assert fiberhil.diagnose(log(4 * (NUMBERS > 0)).at(slice(count))).verdict == "unfit"


def test_a_setting_or_a_reference_tells_whether_the_first_poll_is_right():
    less_db = 4 * (NUMBERS > 0)
    assert standing(fiberhil.diagnose(log(less_db))) == {"odd-first-poll"}
    assert fiberhil.diagnose(log(less_db, gain_set_db=16)).verdict == "pass"
    assert fiberhil.diagnose(log(less_db, gain_set_db=20)).verdict == "fail"
    assert fiberhil.diagnose(log(less_db), reference=log(4)).verdict == "pass"
    assert fiberhil.diagnose(log(less_db), reference=log(0)).verdict == "fail"


def test_a_first_poll_that_was_taken_while_the_input_rose_is_excused():
    input_dbm = np.where(NUMBERS == 0, STEADY - 4, STEADY)
    output_dbm = np.where(NUMBERS == 0, 8.0, 5.0)
    assert fiberhil.diagnose(noisy(polls(input_dbm, output_dbm))).verdict == "pass"
