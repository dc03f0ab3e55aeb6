"""The instrument's effects, measured on its output."""

import numpy as np
import pytest
from scipy import stats

from benchmarks.overlays import NAMES, overlay
from fiberhil.core.noise import noise_level_db
from fiberhil.simulator.otdr import PROFILES, LinkScenario
from fiberhil.simulator.otdr.noise import gaussians

QUIET = {"dynamic_range_db": 60, "drift_db": 0}


def scenario(length_m=2000, end_db=-np.inf, faults=(), receiver=None, fiber_seed=0, **otdr):
    link = [{"type": "fiber", "length_m": length_m}, {"type": "end", "reflectance_db": end_db}]
    receiver = {"drift_db": 0} | (receiver or {})
    return LinkScenario(
        otdr={"spacing_m": 1} | otdr, receiver=receiver, link=link, fault=faults, fiber_seed=fiber_seed
    )


def between(trace, low_m, high_m):
    return trace.level_db[(trace.distance_m >= low_m) & (trace.distance_m < high_m)].astype(float)


def dynamic_range_db(**settings):
    trace = scenario(range_m=200_000, **settings).shoot().trace
    return np.median(between(trace, 500, 1500)) + 0.19 - noise_level_db(between(trace, 40_000, 200_000))


def ripple_db(trace):
    level_db = between(trace, 3000, 59_000)
    place = np.linspace(-1, 1, len(level_db))
    return level_db - np.polyval(np.polyfit(place, level_db, 1), place)


def test_the_normals_are_normal():
    normals = gaussians(np.random.default_rng(0), 200_001)
    assert stats.kstest(normals, "norm").pvalue > 0.01
    assert abs(np.corrcoef(normals[:100_000] ** 2, normals[100_001:] ** 2)[0, 1]) < 0.01


def test_four_times_the_averaging_gains_1_5_db():
    ranges_db = [dynamic_range_db(averaging_s=seconds) for seconds in (2.5, 10, 40, 160)]
    assert np.diff(ranges_db) == pytest.approx([2.5 * np.log10(4)] * 3, abs=0.03)


@pytest.mark.parametrize(("follows", "db_per_decade"), [(0, 5), (1, 7.5)])
def test_dynamic_range_grows_with_the_pulse(follows, db_per_decade):
    short, long = (
        dynamic_range_db(pulse_width_ns=ns, receiver={"bandwidth_follows_pulse": follows}) for ns in (30, 300)
    )
    assert long - short == pytest.approx(db_per_decade, abs=0.15)


def test_a_noise_level_can_be_given_for_each_pulse():
    receiver = {"dynamic_range_by_pulse": [[50, 15], [250, 27]]}
    assert [dynamic_range_db(pulse_width_ns=ns, receiver=receiver) for ns in (50, 250)] == pytest.approx(
        [15, 27], abs=0.15
    )


@pytest.mark.parametrize(
    ("profile", "spacing_m", "measured"),
    [  # launch level above the noise, share on the floor, floor below the noise, lag-1 correlation, peak width
        ("pon", 1.28, (21.5, 0.46, 4.7, 0.77, 10.3)),
        ("monitor", 1.28, (19.9, 0.49, 18.5, -0.02, 10.0)),
        ("handheld", 2.84, (14.0, 0.48, 18.4, 0.01, 15.0)),
        ("short-pulse", 0.32, (10.2, 0.61, 3.9, 0.93, 1.1)),
        ("long-haul", 1.02, (24.3, 0.26, 12.7, 0.997, 12.2)),
        ("compact", 0.64, (19.5, 0.47, 9.9, 0.98, 3.6)),
    ],
)
def test_profiles_show_what_was_measured_on_six_instruments(profile, spacing_m, measured):
    settings = {
        "profile": profile,
        "pulse_width_ns": PROFILES[profile].reference_pulse_ns,
        "spacing_m": spacing_m,
    }
    trace = scenario(range_m=200_000, **settings).shoot().trace
    dark_db = between(trace, 30_000, 200_000)
    noise_db = noise_level_db(dark_db)
    assert dynamic_range_db(**settings) == pytest.approx(measured[0], abs=0.3)
    assert np.mean(dark_db == dark_db.min()) == pytest.approx(measured[1], abs=0.03)
    assert noise_db - dark_db.min() == pytest.approx(measured[2], abs=0.3)

    lifted = scenario(range_m=200_000, receiver={"noise_offset": 3}, **settings).shoot().trace
    power = 10 ** (between(lifted, 30_000, 200_000) / 5)
    assert np.corrcoef(power[1:], power[:-1])[0, 1] == pytest.approx(measured[3], abs=0.025)

    peak_db = between(scenario(end_db=-48, **settings | {"spacing_m": 0.05}).shoot().trace, 1990, 2100)
    assert 0.05 * np.sum(peak_db > peak_db.max() - 1.5) == pytest.approx(measured[4], rel=0.2)


def test_ripple_belongs_to_the_fiber_and_falls_with_the_pulse():
    def ripple(seed=0, **settings):
        return ripple_db(
            scenario(60_000, receiver=QUIET, range_m=settings.pop("range_m", 60_000), **settings)
            .shoot(seed)
            .trace
        )

    assert ripple().std() == pytest.approx(0.009, rel=0.15)
    assert ripple(pulse_width_ns=3000).std() == pytest.approx(0.003, rel=0.3)
    assert np.corrcoef(ripple(), ripple(seed=1, range_m=90_000))[0, 1] > 0.999
    assert abs(np.corrcoef(ripple(), ripple(fiber_seed=1))[0, 1]) < 0.08


def test_the_launch_level_drifts_between_shots():
    link = scenario(receiver={"drift_db": 0.2})
    assert np.std([link.shoot(seed).trace.level_db[500:1500].mean() for seed in range(200)]) == pytest.approx(
        0.2, rel=0.15
    )


def test_saturation_gives_a_flat_top_that_grows_with_the_overload():
    tops = [
        between(scenario(end_db=end_db, profile="handheld").shoot().trace, 1990, 2500)
        for end_db in (-35, -14.7)
    ]
    widths_m = [np.sum(top > top.max() - 0.1) for top in tops]
    assert tops[0].max() == pytest.approx(tops[1].max(), abs=0.05)
    assert 13 < widths_m[0] < widths_m[1] - 20 < 82


@pytest.mark.parametrize("db_per_decade", [6, 12])
def test_a_tail_follows_a_power_law(db_per_decade):
    receiver = QUIET | {
        "tail_db": 25,
        "tail_db_per_decade": db_per_decade,
        "saturation_db": 60,
        "front_reflectance_db": -np.inf,
    }
    level_db = scenario(100, 0, receiver=receiver, range_m=5000).shoot().trace.level_db
    assert level_db.max() - level_db[160] == pytest.approx(25, abs=0.7)
    assert level_db[210] - level_db[1110] == pytest.approx(db_per_decade, abs=0.7)


def test_a_ghost_has_the_predicted_place_and_power_and_no_step():
    faults = [
        {"kind": "reflector", "position_m": at, "reflectance_db": db, "loss_db": 1}
        for at, db in ((1000, -10), (2500, -20))
    ]
    receiver = QUIET | {"saturation_db": 60, "decay_ns": 0, "tail_db": 100, "front_reflectance_db": -np.inf}
    shot = scenario(6000, faults=faults, receiver=receiver).shoot()
    assert [event.position_m for event in shot.events if event.kind == "ghost"] == [4000]
    before, after = (10 ** (between(shot.trace, at, at + 200).mean() / 5) for at in (3770, 4030))
    echo = 10 ** (between(shot.trace, 3990, 4030).max() / 5) - before
    assert 10 * np.log10(echo) == pytest.approx(2 * -20 - 10 - 2 * (1 + 0.19 * 4), abs=0.3)
    assert 5 * np.log10(before / after) == pytest.approx(0.19 * 0.26, abs=0.015)


def test_snr_and_visibility_tell_the_truth():
    def label(position_m, loss_db, **settings):
        faults = [
            {"kind": "tap", "position_m": position_m, "loss_db": loss_db},
            {"kind": "dirty-connector", "position_m": 5000},
        ]
        shot = scenario(60_000, faults=faults, **{"range_m": 120_000} | settings).shoot()
        return shot.trace, next(event for event in shot.events if event.kind == "tap")

    trace, far = label(50_000, 0.3, profile="monitor")
    scatter_db = np.diff(between(trace, 48_000, 50_000)).std() / np.sqrt(2)
    assert scatter_db == pytest.approx(2.17 * 10 ** (-(far.snr_db + 0.19) / 5), rel=0.06)
    assert far.visible
    assert label(3000, 0.05)[1].visible
    assert not label(3000, 0.003)[1].visible  # under the ripple
    assert not label(50_000, 0.05, averaging_s=0.01)[1].visible  # under the noise
    assert not label(5008, 0.3)[1].visible  # in the dead zone
    assert not label(50_000, 0.3, range_m=40_000)[1].visible


@pytest.mark.parametrize("name", NAMES)
def test_a_scenario_overlays_its_real_trace(reference, name):
    result = overlay(reference / "otdr/sor", name)
    assert result.compared.sum() > 9000
    assert result.rms_db < 0.03
    assert abs(result.noise_error_db) < 1
