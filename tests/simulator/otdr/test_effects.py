"""The effects that only some instruments have, each against what its physics predicts."""

import numpy as np
import pytest

from tests.simulator.otdr.test_receiver import QUIET, between, ripple_db, scenario

PLAIN = QUIET | {
    "saturation_db": 60,
    "tail_db": 100,
    "front_reflectance_db": -np.inf,
    "reflection_drift_db": 0,
}
PULSE_M = 10.21


def power(trace, low_m, high_m):
    return 10 ** (between(trace, low_m, high_m) / 5)


def test_an_open_end_returns_the_backscatter_of_its_own_echo_up_to_twice_the_length():
    # Backscatter of the reflected pulse meets the end again, so it is weaker by the reflectance twice.
    trace = scenario(3000, -14.7, receiver=PLAIN, range_m=9000).shoot().trace
    fiber_db, plateau_db = between(trace, 2700, 2900).mean(), between(trace, 3300, 3500).mean()
    assert fiber_db - plateau_db == pytest.approx(14.7 + 0.6 * 0.19, abs=0.1)
    assert plateau_db - np.median(between(trace, 6300, 9000)) > 20


def test_the_ripple_is_mirrored_from_the_far_end_and_the_same_at_another_pulse():
    def ripple(**settings):
        return ripple_db(scenario(62_010, receiver=QUIET, range_m=63_000, **settings).shoot().trace)

    def best_correlation(first, second):
        return max(np.corrcoef(first, np.roll(second, lag))[0, 1] for lag in range(-40, 41))

    near, far = ripple(), ripple(from_end="far")
    assert 0.3 < best_correlation(near, far[::-1]) < 0.51  # real pairs give 0.16 to 0.51
    assert best_correlation(near, far) < 0.1
    assert best_correlation(near, ripple(pulse_width_ns=200, spacing_m=1)) > 0.7


def test_a_reflection_differs_between_shots_by_its_drift():
    link = scenario(end_db=-30, receiver=PLAIN | {"reflection_drift_db": 0.1})
    peaks_db = [link.shoot(seed).trace.level_db.max() for seed in range(300)]
    assert np.std(peaks_db) == pytest.approx(0.1 / 2, rel=0.12)


def test_laser_noise_is_the_same_in_db_at_any_level_and_shot_noise_grows_as_the_root():
    def scatter_db(**keys):
        receiver = PLAIN | {"ripple_db": 0, "slow_ripple_db": 0, "noise_correlation_ns": 0} | keys
        trace = scenario(60_000, receiver=receiver, range_m=61_000).shoot().trace
        return [np.diff(between(trace, at_m, at_m + 4000)).std() / np.sqrt(2) for at_m in (1000, 51_000)]

    assert scatter_db(laser_noise_db=0.05) == pytest.approx([0.05, 0.05], rel=0.06)
    near_db, far_db = scatter_db(shot_noise=1e4, dynamic_range_db=35)
    assert far_db / near_db == pytest.approx(10 ** (50 * 0.19 / 10), rel=0.06)


def test_an_inner_echo_follows_each_peak_by_its_delay_and_share():
    trace = scenario(end_db=-20, receiver=PLAIN | {"echo_share": 0.01, "echo_ns": 1000}).shoot().trace
    echo = power(trace, 2000 + 10 * PULSE_M, 2000 + 14 * PULSE_M)
    assert echo.sum() / power(trace, 2000, 2000 + 4 * PULSE_M).sum() == pytest.approx(0.01, rel=0.05)


def test_creep_leaves_a_share_of_the_light_to_fade_after_the_end():
    trace = scenario(receiver=PLAIN | {"creep_share": 0.1, "creep_ns": 1000}).shoot().trace
    before, later = power(trace, 1900, 1990).mean(), power(trace, 2111, 2114).mean()
    assert later / before == pytest.approx(0.1 / np.e, rel=0.1)


@pytest.mark.parametrize(
    "effect", [{"sag_share": 0.01}, {"overload_ringing_share": 0.3, "saturation_db": 10}]
)
def test_a_strong_peak_can_drive_the_trace_to_its_floor(effect):
    def lowest_db(**keys):
        fault = {"kind": "dirty-connector", "position_m": 1000, "reflectance_db": -15}
        return between(scenario(faults=[fault], receiver=PLAIN | keys).shoot().trace, 1000, 1500).min()

    assert lowest_db(**effect) < lowest_db() - 30


def test_rectified_noise_has_no_samples_on_its_floor():
    dark_db = between(
        scenario(receiver={"rectified": True, "floor_db": 20}, range_m=20_000).shoot().trace, 5000, 20_000
    )
    assert np.mean(dark_db == dark_db.min()) < 0.001
