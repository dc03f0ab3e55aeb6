"""The recipe of whole traces draws each habit of real instruments, and more widely than any one of them shows it."""

import random

import numpy as np
import pytest

from fiberhil.datasets.recipes.otdr_traces import OtdrTraces
from fiberhil.datasets.recipes.random_habits import ShotScale, with_random_habits
from fiberhil.simulator.otdr import PROFILES

SHORT = ShotScale(pulse_ns=10, averaging_s=30, range_m=2600, length_m=2200, loss_db=2)
LONG = ShotScale(pulse_ns=5000, averaging_s=30, range_m=100_000, length_m=50_000, loss_db=12)


def receivers(setup):
    base = PROFILES["pon"].updated(reference_pulse_ns=setup.pulse_ns)
    return [with_random_habits(random.Random(seed), base, setup) for seed in range(1500)]


@pytest.mark.parametrize(
    ("setup", "key", "real_value"),  # as measured on a real trace of about these settings
    [
        (LONG, "padding_ns", 10_500),
        (SHORT, "soft_floor_db", 1.3),
        (LONG, "late_echo_share", 0.007),
        (SHORT, "last_sample_db", -0.6),
        (LONG, "long_tail_share", 7e-4),
        (SHORT, "smoothing_ns", 35),
        (SHORT, "noise_smoothing_ns", 80),
    ],
)
def test_a_habit_is_rare_and_spans_what_a_real_instrument_shows(setup, key, real_value):
    values = np.array([getattr(receiver, key) for receiver in receivers(setup)])
    assert 0.03 < np.mean(values != 0) < 0.35
    ratios = values[values != 0] / real_value
    assert ratios[ratios > 0].min() < 0.5
    assert ratios.max() > 2


def test_no_gain_range_is_kept_until_its_noise_hides_the_fiber():
    stitched = [receiver for receiver in receivers(LONG) if receiver.gain_seams_db]
    assert {len(receiver.gain_seams_db) for receiver in stitched} == {1, 2, 3}
    for receiver in stitched:
        for later_ranges, seam_db in enumerate(reversed(receiver.gain_seams_db), 1):
            noise_db = later_ranges * receiver.gain_noise_db - receiver.range_db(5000, 30)
            assert -seam_db - noise_db > 6.99


def test_a_recipe_can_fix_a_habit_or_leave_it_out():
    def padded_share(**receiver):
        recipe = OtdrTraces(points=1024, length_m=(20_000, 40_000), receiver=receiver or None)
        batch = recipe.make(0, 150)
        is_flat = np.ptp(batch["x"][:, :3], axis=1) == 0
        return np.mean(is_flat & (batch["meta/start_m"] < -3 * batch["meta/spacing_m"]))

    assert padded_share(padding_ns=1e5) > 0.95
    assert padded_share(padding_ns=0) + 0.03 < padded_share() < 0.2
