"""Ideal traces and labels against closed forms."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fiberhil.core.errors import InputError
from fiberhil.core.faults import FIBER_CLASSES
from fiberhil.simulator.glass import marcuse_db_per_turn
from fiberhil.simulator.otdr import LinkScenario


def fiber(length_m, **more):
    return {"type": "fiber", "length_m": length_m} | more


def splitter(ratio, **more):
    return {"type": "splitter", "ratio": ratio} | more


def shoot(link, *faults, **otdr):
    return LinkScenario(otdr={"spacing_m": 1} | otdr, link=link, fault=faults).shoot(ideal=True)


def level(shot, position_m):
    return np.interp(position_m, shot.trace.distance_m, shot.trace.level_db)


def step(shot, position_m, slope_db_per_km=0.19, reach_m=40):
    return (
        level(shot, position_m - reach_m)
        - level(shot, position_m + reach_m)
        - slope_db_per_km * reach_m / 500
    )


def event(shot, kind):
    return next(event for event in shot.events if event.kind == kind)


@given(st.floats(0.1, 3), st.floats(0.3, 9), st.floats(5, 2000))
def test_slope_and_level(attenuation, spacing_m, pulse_ns):
    link = [fiber(8000, attenuation_db_per_km=attenuation, backscatter_db=-80)]
    shot = shoot(link, spacing_m=spacing_m, pulse_width_ns=pulse_ns)
    assert level(shot, 1000) - level(shot, 7000) == pytest.approx(6 * attenuation, abs=1e-3)
    middle_m = 4000 - max(0.1021 * pulse_ns, spacing_m) / 2
    assert level(shot, 4000) == pytest.approx(
        -40 + 5 * np.log10(pulse_ns) - attenuation * middle_m / 1e3, abs=0.01
    )


@given(st.floats(0, 20), st.floats(500, 4500))
def test_a_step_is_its_loss_and_a_ramp_of_one_pulse(loss_db, position_m):
    shot = shoot(
        [fiber(5000)], {"kind": "bad-splice", "position_m": position_m, "loss_db": loss_db}, spacing_m=0.25
    )
    assert step(shot, position_m) == pytest.approx(loss_db, abs=1e-3)
    halfway_db = -5 * np.log10((1 + 10 ** (-loss_db / 5)) / 2)
    drops_db = [level(shot, position_m - 0.5) - level(shot, position_m + after_m) for after_m in (5.105, 11)]
    assert drops_db == pytest.approx([halfway_db, loss_db], abs=0.01)


@pytest.mark.parametrize(
    ("reflectance_db", "heights_db"),
    [
        (-14.7, [28.60, 23.60, 18.60, 13.60]),
        (-40, [15.95, 10.96, 6.09, 2.03]),
        (-60, [6.09, 2.03, 0.31, 0.03]),
    ],
)
def test_peak_height_against_reflectance_and_pulse_width(reflectance_db, heights_db):
    link = [fiber(5000), {"type": "connector", "loss_db": 0.5, "reflectance_db": reflectance_db}, fiber(5000)]
    for pulse_ns, height_db in zip((10, 100, 1000, 10_000), heights_db, strict=True):
        trace = shoot(link, pulse_width_ns=pulse_ns).trace
        # The backscatter just before the peak comes, on average, from half a pulse earlier.
        lead = 10 ** (0.19e-3 * 0.1021 * pulse_ns / 2 / 5)
        expected_db = 5 * np.log10(1 + (10 ** (height_db / 5) - 1) / lead)
        assert trace.level_db[4999:7000].max() - trace.level_db[4999] == pytest.approx(expected_db, abs=0.011)


@pytest.mark.parametrize("ratio", [2, 8, 32, 128])
def test_the_splitter_step_from_each_side(ratio):
    loss_db = 10 * np.log10(ratio) + 1
    link = [fiber(3000), splitter(ratio, loss_db=loss_db, drops_m=[2000] * ratio)]
    near, far = shoot(link), shoot(link, from_end="far", from_branch=2)
    assert step(near, 3000) == pytest.approx(loss_db - 5 * np.log10(ratio), abs=1e-3)
    assert step(far, 2000) == pytest.approx(loss_db, abs=1e-3)
    assert event(near, "splitter").apparent_loss_db == pytest.approx(step(near, 3000), abs=1e-3)
    assert event(far, "splitter").apparent_loss_db == pytest.approx(loss_db)


@pytest.mark.parametrize("ratio", [2, 16, 128])
@pytest.mark.parametrize("loss_db", [0.5, 3, np.inf])
def test_one_branchs_fault_behind_a_splitter(ratio, loss_db):
    fault = {"kind": "cut"} if np.isinf(loss_db) else {"kind": "bend", "loss_db": loss_db}
    shot = shoot(
        [fiber(3000), splitter(ratio, drops_m=[2000] * ratio)], fault | {"branch": 2, "position_m": 4000}
    )
    expected_db = -5 * np.log10(1 - (1 - 10 ** (-loss_db / 5)) / ratio)
    label = event(shot, fault["kind"])
    assert step(shot, 4000) == pytest.approx(expected_db, abs=1e-4)
    assert (label.branch, label.apparent_loss_db) == ("2", pytest.approx(expected_db))


def test_cascaded_uneven_splitters_add_in_linear_power():
    inner = splitter(4, loss_db=7, drops_m=[500, 900, 1500], drop_attenuation_db_per_km=0.5)
    outer = splitter(2, loss_db=3.5, shares=[10, 90], branches=[[fiber(3000)], [fiber(1000), inner]])
    shot = shoot([fiber(2000), outer], {"kind": "tap", "branch": "2.3", "position_m": 3200, "loss_db": 1})
    excess_db = 3.5 - 10 * np.log10(2)
    weak_db = 10 + excess_db + 0.19 * 1.695
    strong_db = -10 * np.log10(0.9) + excess_db + 0.19 + 7 + 0.5 * 0.695
    expected_db = 5 * np.log10(10 ** (-weak_db / 5) + 10 ** (-strong_db / 5) + 10 ** (-(strong_db + 1) / 5))
    assert level(shot, 3700) - level(shot, 1005) + 0.19 == pytest.approx(expected_db, abs=2e-3)


def test_two_splitters_at_one_point_are_one_of_their_product():
    inner = [splitter(4, loss_db=7, drops_m=[1000] * 4)]
    two = shoot([fiber(2000), splitter(2, loss_db=3.5, branches=[inner, inner])])
    one = shoot([fiber(2000), splitter(8, loss_db=10.5, drops_m=[1000] * 8)])
    np.testing.assert_allclose(two.trace.level_db, one.trace.level_db, atol=1e-4)


def test_a_gainer_averages_to_the_true_loss_from_both_ends():
    link = [
        fiber(2000, mode_field_um=9.2),
        {"type": "splice", "loss_db": 0.02},
        fiber(3000, mode_field_um=8.6),
    ]
    near, far = shoot(link), shoot(link, from_end="far")
    mismatch_db = 10 * np.log10(9.2 / 8.6)
    assert [step(near, 2000), step(far, 3000)] == pytest.approx(
        [0.02 - mismatch_db, 0.02 + mismatch_db], abs=1e-3
    )
    assert event(near, "splice")[3:5] == pytest.approx((0.02, 0.02 - mismatch_db))


def test_a_cut_hides_what_lies_behind_it_from_either_end():
    link = [fiber(1000), {"type": "connector"}, fiber(4000)]
    cut = {"kind": "cut", "position_m": 3000}
    near, far = shoot(link, cut), shoot(link, cut, from_end="far")
    assert [(event.kind, event.visible) for event in near.events[1:]] == [
        ("connector", True),
        ("cut", True),
        ("end", False),
    ]
    assert [(event.position_m, event.visible) for event in far.events[1:]] == [
        (2000, True),
        (4000, False),
        (5000, False),
    ]
    assert np.ptp(near.trace.level_db[3020:]) == 0


@pytest.mark.parametrize("pulse_ns", [49, 58.8, 98, 107.7])
def test_an_edge_lies_on_its_label_and_nothing_wraps_round(pulse_ns):
    def trace(*positions_m):
        faults = [{"kind": "reflector", "position_m": at, "loss_db": 0} for at in positions_m]
        return shoot([fiber(3000)], *faults, pulse_width_ns=pulse_ns, range_m=2000).trace.level_db

    raised = np.flatnonzero(trace(1000, 2000) > trace() + 1e-4)
    assert raised.tolist() == [*range(1000, 1000 + int(np.ceil(0.102095 * pulse_ns))), 2000]


def test_a_launch_lead_lies_before_zero():
    shot = shoot([fiber(2000)], launch_lead_m=300)
    assert [event.position_m for event in shot.events] == [-300, 0, 2000]
    assert shot.trace.distance_m[shot.trace.level_db.argmax()] == 2000


def test_tap_bend_and_splice_differ_only_at_a_second_wavelength():
    faults = [{"kind": kind, "position_m": 7000, "loss_db": 0.4} for kind in ("tap", "bend", "bad-splice")]
    scenarios = [LinkScenario(fault=[fault]) for fault in faults]
    tap, bend, splice = (scenario.shoot(seed=1).trace.level_db for scenario in scenarios)
    assert np.array_equal(tap, bend)
    assert np.array_equal(tap, splice)
    tap_db, bend_db, splice_db = (
        step(scenario.shoot(ideal=True, wavelength_nm=1625), 7000, 0.21) for scenario in scenarios
    )
    assert tap_db == bend_db > 1
    assert splice_db == pytest.approx(0.4, abs=1e-3)


@pytest.mark.parametrize(
    ("radius_mm", "wavelength_nm", "loss_db"), [(5, 1310, 19), (10, 1550, 4.4), (15, 1625, 0.72)]
)
def test_marcuses_formula_against_an_exact_mode_solution(radius_mm, wavelength_nm, loss_db):
    assert marcuse_db_per_turn(radius_mm, wavelength_nm) == pytest.approx(loss_db, rel=0.06)


def test_bend_loss_follows_radius_turns_and_fiber_type():
    def loss_db(fiber_type="G.652", **bend):
        link = [fiber(500), fiber(1000, fiber_type=fiber_type)]
        return event(shoot(link, {"kind": "bend", "position_m": 1000} | bend), "bend").true_loss_db

    assert 1 < loss_db(radius_mm=10) < 4  # measured ranges
    assert 0.02 < loss_db(radius_mm=15) < 0.1
    assert loss_db(radius_mm=15, turns=10) == pytest.approx(10 * loss_db(radius_mm=15))
    assert 0.75 / 5 < loss_db("G.657.A1", radius_mm=10) < 0.75  # the standard's limits
    assert 0.5 / 5 < loss_db("g657a2", radius_mm=7.5) < 0.5


PON = [fiber(1000), splitter(4, drops_m=[100, 200])]


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"otdr": {"wavelength_nm": 1.55}}, "1260 to 1675 nm"),
        ({"otdr": {"range_m": 1e6, "spacing_m": 0.01}}, "number of points"),
        ({"link": [{"type": "fibre"}]}, "did you mean 'fiber'"),
        ({"link": [fiber(5, lenght_m=1)]}, r"link\[1\]: unknown key 'lenght_m'"),
        ({"link": []}, "the link's length_m"),
        ({"link": [*PON, fiber(5)]}, "nothing can follow the splitter"),
        ({"link": [fiber(5), splitter(256, drops_m=[1])]}, "2 to 128"),
        ({"link": [fiber(5), splitter(2, drops_m=[1, 2, 3])]}, "allowed: 1 to 2"),
        ({"link": [fiber(5), splitter(4, loss_db=3, drops_m=[1])]}, "more light than goes in"),
        (
            {"link": PON, "fault": [{"kind": "cut", "position_m": 1100}]},
            "0 to 1000 m on the trunk; further out, name a branch",
        ),
        (
            {"link": PON, "fault": [{"kind": "cut", "position_m": 1150, "branch": 1}]},
            "1000 to 1100 m on branch 1",
        ),
        ({"link": PON, "fault": [{"kind": "cut", "branch": 3}]}, "branches 1 to 2"),
        ({"link": PON, "fault": [{"kind": "cut", "branch": 2.1}]}, "in quotes"),
        ({"fault": [{"kind": "cut", "loss_db": 3}]}, "no loss_db"),
        ({"fault": [{"kind": "reflector", "reflectance_db": 20}]}, "at most 0 dB"),
    ],
)
def test_a_bad_scenario_is_named(tables, message):
    with pytest.raises(InputError, match=message):
        LinkScenario(**tables)


def test_events_at_one_distance_add_up_to_the_step_there():
    inner = [splitter(4, drops_m=[500] * 4)]
    shot = shoot([fiber(1000), splitter(2, branches=[inner, [fiber(500)]])])
    splitters, end = shot.trace.events
    assert splitters.loss_db == pytest.approx(step(shot, 1000), abs=1e-3)
    assert (end.position_m, end.source) == (1500, "end")


def test_the_end_is_where_the_light_ends():
    shot = shoot(
        [fiber(1000), splitter(2, drops_m=[500, 900])], {"kind": "cut", "branch": 2, "position_m": 1200}
    )
    assert [(event.kind, event.position_m) for event in shot.events[-2:]] == [
        ("end", 1500),
        ("branch-end", 1900),
    ]


@pytest.mark.parametrize("kind", [kind for kind in FIBER_CLASSES if kind not in ("normal", "cut")])
def test_every_faults_severity_is_its_step(kind):
    small, large = (
        shoot([fiber(3000)], {"kind": kind, "position_m": 1000, "loss_db": loss_db}).trace.level_db
        for loss_db in (0.5, 2)
    )
    assert (small - large)[[500, 2000]] == pytest.approx([0, 1.5], abs=1e-3)
