"""Sound links are read rightly through instruments with odd habits, and nothing false is found past their end."""

import dataclasses

import numpy as np
import pytest

import fiberhil
from fiberhil.core.noise import trace_noise_db
from fiberhil.diagnosis.models.tracenet.cells import Cells
from fiberhil.diagnosis.traces.measure.reading import analyze
from fiberhil.simulator.otdr import LinkScenario
from tests.diagnosis.links import connector, fiber, splice
from tests.diagnosis.test_thresholds import Told, codes, raised, read, shot

LINK = [
    fiber(2000),
    connector(0.3, -47),
    fiber(2000),
    splice(0.2),
    fiber(2000),
    {"type": "end", "end": "none"},
]
SAG = {"sag_share": 5e-4, "sag_ns": 10_000, "floor_db": 14, "noise_correlation_ns": 0}
HABITS = {
    "padding": {"padding_ns": 10_000, "floor_db": 14},
    "soft floor": SAG | {"soft_floor_db": 1.3},
    "late echo": {"late_echo_share": 0.007, "late_echo_pulses": 1.1},
    "long tail": {"long_tail_share": 0.003, "long_tail_ns": 15_000, "noise_smoothing_ns": 300},
    "gain ranges": {"gain_seams_db": [0.6, 1.3], "gain_noise_db": 3, "gain_drift_db": 0.015},
    "smoothing": {"smoothing_ns": 400},
}


def shoot(receiver, seed=0, link=LINK, **otdr):
    otdr = {"averaging_s": 30, "range_m": 12_000} | otdr
    return LinkScenario(link=link, otdr=otdr, receiver=receiver, fiber_seed=seed).shoot(seed).trace


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("habit", HABITS)
def test_the_shipped_network_reads_a_link_through_each_habit(habit, seed):
    analysis = analyze(shoot(HABITS[habit], seed))
    joints = [event for event in analysis.events[1:-1] if abs(event.loss_db) > 0.1 or event.reflectance_db]
    assert [joint.position_m for joint in joints] == pytest.approx([2000, 4000], abs=35)
    assert [joint.loss_db for joint in joints] == pytest.approx([0.3, 0.2], abs=0.06)
    assert analysis.length_m == pytest.approx(6000, abs=20)
    assert (codes(analysis), analysis.dark_span_m) == (set(), None)


@pytest.mark.parametrize("error_db", [-0.6, -20, 3])
def test_a_bad_last_sample_is_no_event_and_no_end(error_db):
    trace = shoot({"last_sample_db": error_db}, range_m=3000, spacing_m=3)
    result = fiberhil.diagnose(trace)
    assert (result.verdict, result.findings[0].code) == ("unfit", "runs-off")
    for told in (Told(2998), Told(None, steps=[2998])):  # whatever a network makes of it
        analysis = analyze(trace, detector=told)
        assert (len(analysis.events), codes(analysis)) == (2, {"runs-off"})


def test_padding_is_no_fiber_whatever_the_network_says():
    trace = shoot(HABITS["padding"])
    analysis = read(trace, 6000, peaks=[0, 2000], steps=[4000])
    assert [event.position_m for event in analysis.events] == pytest.approx([0, 2000, 4000, 6000], abs=3)
    assert analysis.total_loss_db == pytest.approx(6 * 0.19 + 0.5, abs=0.1)


@pytest.mark.parametrize("soft_floor_db", [0, 0.5, 1.3, 3])
def test_the_noise_level_is_found_under_a_soft_floor(soft_floor_db):
    receiver = SAG | {"soft_floor_db": soft_floor_db, "launch_level_db": 0, "dynamic_range_db": 22}
    assert trace_noise_db(shoot(receiver, averaging_s=10).level_db) == pytest.approx(-22, abs=1)


def long_tail(seed):
    """A 5 µs shot whose tail starts 10 dB under the fiber's end, in noise that takes kilometers to change."""
    receiver = {"reference_pulse_ns": 5000, "dynamic_range_db": 30, "launch_level_db": 0, "floor_db": 10}
    receiver |= {
        "long_tail_share": 7e-4,
        "long_tail_ns": 90_000,
        "noise_smoothing_ns": 8000,
        "noise_offset": 0,
    }
    link = [fiber(50_000), {"type": "end", "end": "none"}]
    otdr = {
        "wavelength_nm": 1310,
        "pulse_width_ns": 5000,
        "spacing_m": 8,
        "range_m": 100_000,
        "averaging_s": 10,
    }
    return shoot(receiver, seed, link, **otdr)


def test_the_level_of_slow_noise_is_found():
    levels_db = [trace_noise_db(long_tail(seed).level_db) for seed in range(9)]
    assert np.median(levels_db) == pytest.approx(-30, abs=1.5)


@pytest.mark.parametrize("seed", range(4))
def test_a_long_tail_is_not_more_fiber(seed):
    analysis = analyze(long_tail(seed))
    assert (analysis.length_m, codes(analysis)) == (pytest.approx(50_000, abs=300), set())


def test_an_unlisted_step_nearby_adds_nothing_to_a_loss():
    trace = shot(splice(0.2), pulse_width_ns=30)

    def splice_with_a_step_behind_it(step_db):
        stepped = raised(trace, 3300, np.inf, -step_db)
        return read(stepped, 6000, steps=[3000]).events[1]

    alone = splice_with_a_step_behind_it(0)
    beside = splice_with_a_step_behind_it(0.08)
    assert beside.loss_db == pytest.approx(alone.loss_db, abs=0.012)


@pytest.mark.parametrize("smoothing_ns", [300, 500, 900])
def test_cells_follow_the_width_that_smoothed_peaks_show(smoothing_ns):
    link = [fiber(2000), connector(0.3, -40), fiber(2000), {"type": "end", "reflectance_db": -40}]
    cells = Cells.of(shoot({"smoothing_ns": smoothing_ns}, link=link))
    # Two running means make a triangle, whose width at half height is the length of one. The pulse adds a little.
    assert 1 < cells.resolution_m / (0.1021 * smoothing_ns) < 1.3
    assert cells.pulse_cells in (4, 5)
    assert cells.pulse_m == pytest.approx(10.21, abs=0.01)


@pytest.mark.parametrize(
    "receiver", [{}, {"saturation_db": 5, "recovery_ns": 150}], ids=["plain", "saturated"]
)
def test_a_saturated_peak_or_a_row_of_peaks_is_not_taken_for_smoothing(receiver):
    row = [connector(0.1, -35), fiber(9)] * 4
    cells = Cells.of(shoot(receiver, link=[fiber(2000), *row, fiber(2000), {"type": "end", "end": "pc"}]))
    assert cells.resolution_m == cells.pulse_m


def test_a_ghost_off_the_fifth_strongest_peak_is_no_break():
    strong = [fiber(700), connector(0.2, -42)] * 3
    link = [*strong, fiber(1300), connector(0.2, -52), fiber(1700), {"type": "end", "end": "pc"}]
    scenario = LinkScenario(link=link, otdr={"averaging_s": 600, "range_m": 7100}, receiver={"tail_db": 100})
    analysis = read(scenario.shoot().trace, 5100, peaks=[700, 1400, 2100, 3400, 6800])
    assert [(round(ghost.position_m), ghost.kind) for ghost in analysis.beyond] == [(6800, "ghost")]
    assert analysis.dark_span_m is None


def test_a_peak_that_the_samples_do_not_show_is_no_break():
    trace = shot(end_db=-14)
    assert read(trace, 6000, peaks=[7000]).dark_span_m is None
    assert read(raised(trace, 7000, 7010, 3), 6000, peaks=[7000]).dark_span_m == pytest.approx((6000, 7000))


@pytest.mark.parametrize(("last_m", "expected"), [(11_900, set()), (13_000, {"fiber-past-end"})])
def test_the_backscatter_of_an_ends_echo_is_not_more_fiber(last_m, expected):
    trace = shot(end_db=-14.7, profile="monitor")
    found = Told(6000).detect(trace)
    position_m = found.cells.position_m(np.arange(len(found.cells)))
    told = dataclasses.replace(found, is_fiber=found.is_fiber | ((position_m > 7500) & (position_m < last_m)))
    assert codes(analyze(trace, amend=lambda _: told)) == expected


def test_a_narrow_peak_at_the_ceiling_that_the_end_shows_is_saturated():
    receiver = {"saturation_db": 12, "recovery_ns": 25, "decay_ns": 5, "rise_ns": 5}
    trace = shot(connector(0.2, -30), end_db=-14, receiver=receiver)
    assert [event.flags for event in read(trace, 6000, peaks=[3000]).events[1:]] == [("saturated",)] * 2
