"""The main thresholds between the network and a verdict. Each has a case that fails when it is doubled."""

import dataclasses
import sys

import numpy as np
import pytest

from fiberhil.core.trace import StoredEvent
from fiberhil.diagnosis.limits import Limits
from fiberhil.diagnosis.models.tracenet import outputs
from fiberhil.diagnosis.models.tracenet.cells import Cells
from fiberhil.diagnosis.models.tracenet.detections import Detection, Edge, detection
from fiberhil.diagnosis.traces.compare import reflectors
from fiberhil.diagnosis.traces.compare.changes import compare
from fiberhil.diagnosis.traces.compare.difference import Difference
from fiberhil.diagnosis.traces.judge import judge
from fiberhil.diagnosis.traces.measure.echoes import echo_distance_m
from fiberhil.diagnosis.traces.measure.events import Event, Section
from fiberhil.diagnosis.traces.measure.faint_steps import faint_steps
from fiberhil.diagnosis.traces.measure.overrides import Overrides
from fiberhil.diagnosis.traces.measure.reading import analyze
from fiberhil.simulator.otdr import LinkScenario
from tests.diagnosis.links import connector, fiber, splice

PULSE_M = 10.21
CASES = {}


def holds(*names):
    def keep(case):
        CASES.update(dict.fromkeys(names, case))
        return case

    return keep


@dataclasses.dataclass
class Told:
    """Stands in for the network, so that a case rests on no trained weights. Places are in meters."""

    end_m: float | None
    steps: tuple = ()
    peaks: tuple = ()
    ghosts: tuple = ()
    dark: tuple = ()
    sure: float = 0.99

    def detect(self, trace):
        cells = Cells.of(trace)
        at_m = cells.position_m(np.arange(len(cells)))

        def edge(position_m, reflects=0.0, ghost=0.0):
            return Edge((position_m - cells.start_m) / cells.size_m, reflects, ghost, 0, 0)

        edges = [*map(edge, self.steps), *(edge(m, self.sure) for m in self.peaks)]
        edges += [edge(m, 1, 1) for m in self.ghosts]
        is_fiber = at_m < (self.end_m or np.inf)
        for position_m in (trace.start_m, *self.steps, *self.peaks, *self.ghosts):
            is_fiber &= (at_m < position_m - cells.size_m) | (at_m > position_m + 3 * cells.pulse_m)
        for first_m, last_m in self.dark:
            is_fiber &= (at_m < first_m) | (at_m > last_m)
        if self.end_m is None:
            return Detection(cells, tuple(sorted(edges)), "unseen", None, is_fiber)
        end = edge(self.end_m, 1)
        return Detection(cells, tuple(sorted([*edges, end])), "end", end, is_fiber)


def shot(*parts, end_db=-45, seed=0, receiver=None, **otdr):
    """Shoot 3 km of fiber, the parts, and 3 km more."""
    link = [fiber(3000), *parts, fiber(3000), {"type": "end", "reflectance_db": end_db}]
    otdr = {"averaging_s": 60, "range_m": 13_000} | otdr
    return LinkScenario(link=link, otdr=otdr, receiver=receiver or {}).shoot(seed).trace


def raised(trace, first_m, last_m, by_db):
    inside = (trace.distance_m >= first_m) & (trace.distance_m < last_m)
    return dataclasses.replace(trace, level_db=trace.level_db + by_db * inside)


def read(trace, *arguments, overrides=None, **told):
    return analyze(trace, overrides, Told(*arguments, **told))


def codes(found):
    return {finding.code for finding in found.findings}


def changes(new, old, **told):
    return compare(read(new, 6000, **told), read(old, 6000, **told)).changes


@holds("LIKELY")
def a_peak_that_is_likelier_than_not_reflects():
    return read(shot(connector()), 6000, peaks=[3000], sure=0.6).events[1].reflectance_db is not None


@holds("SETTLED")
def fiber_whose_last_settling_is_in_doubt_is_fiber():
    cells = Cells.of(shot())
    logits = np.full((len(cells), outputs.OUTPUTS), -9.0)
    logits[:, outputs.FIBER] = np.log(0.35 / 0.65)
    return detection(cells, logits, np.zeros(2)).is_fiber.all()


@holds("LEAST_LOSS_DB")
def a_small_splice_is_listed():
    return len(read(shot(splice(0.045)), 6000, steps=[3000]).events) == 3


@holds("GAINER_SIGMAS")
def a_rise_of_three_standard_errors_is_a_gainer():
    plain = shot(connector(0))
    event = read(plain, 6000, peaks=[3000]).events[1]
    risen = raised(plain, 3000, np.inf, event.loss_db + 3 * event.loss_sigma_db)
    return "gainer" in read(risen, 6000, peaks=[3000]).events[1].flags


@holds("LIT_DB")
def fiber_that_starts_3_db_over_the_noise_is_read():
    return not read(shot(averaging_s=10, receiver={"dynamic_range_db": 3.3}), 6000).unfit


@holds("DARK_PULSES")
def a_fiber_that_stops_showing_30_pulses_before_the_range_does_not_run_off():
    return "fades" in codes(read(shot(range_m=5000), None, dark=[(5000 - 30 * PULSE_M, 5000)]))


def with_a_late_peak(end_db, after_m, below_db):
    trace = shot(end_db=end_db, receiver={"front_reflectance_db": -80, "saturation_db": 40, "tail_db": 100})
    top_db = trace.level_db[trace.distance_m > 5990].max() - below_db / 2
    inside = np.abs(trace.distance_m - 6000 - after_m - PULSE_M / 2) < PULSE_M / 2
    trace = dataclasses.replace(trace, level_db=np.where(inside, top_db, trace.level_db))
    return read(trace, 6000, peaks=[6000 + after_m])


@holds("ECHOING_DB")
def a_weak_end_has_no_ghost():
    return not with_a_late_peak(-45, 150, 28).beyond


@holds("ECHO_BELOW_DB")
def a_strong_end_has_a_faint_ghost_soon_after_it():
    return bool(with_a_late_peak(-20, 150, 35).beyond)


@holds("INNER_MIRROR_M")
def a_faint_peak_300_m_past_the_end_is_no_ghost():
    return not with_a_late_peak(-20, 300, 35).beyond


@holds("ECHO_MARGIN_DB")
def a_peak_that_three_weak_reflections_cannot_make_is_no_ghost():
    # Light that bounces off these three returns 135 dB down, 1,000 m past the end. The peak there is 110 dB down.
    front = Event(0, reflectance_db=-30, height_db=15)
    events = [
        front,
        Event(1500, reflectance_db=-55, height_db=3),
        Event(2500, reflectance_db=-40, height_db=10),
    ]
    return echo_distance_m(Event(3500, reflectance_db=-110), events) > 100


@holds("PEAK_RISE_SIGMAS")
def a_peak_of_five_standard_deviations_past_the_end_is_a_break():
    trace = shot(receiver={"tail_db": 100, "echo_plateau": False})
    noise_db = Cells.of(trace).noise_db
    level_db = np.where(np.abs(trace.distance_m - 8000) < 5 * PULSE_M, noise_db - 4, trace.level_db)
    level_db[np.abs(trace.distance_m - 8005) < PULSE_M / 2] = noise_db + 5 * np.log10(5)
    return read(dataclasses.replace(trace, level_db=level_db), 6000, peaks=[8000]).dark_span_m is not None


def shows_more_fiber(reflectance_db, loss_db, pulses=250):
    trace = shot(connector(loss_db, reflectance_db), receiver={"saturation_db": 40, "tail_db": 100})
    found = Told(3000).detect(trace)
    past_pulses = (found.cells.position_m(np.arange(len(found.cells))) - 3000) / PULSE_M
    is_past = (past_pulses > 4) & (past_pulses < pulses)
    told = dataclasses.replace(found, is_fiber=found.is_fiber | is_past)
    return "fiber-past-end" in codes(analyze(trace, amend=lambda _: told))


@holds("STRONG_END_DB")
def faint_fiber_behind_a_weak_reflection_is_no_echo():
    return shows_more_fiber(-45, 14)


@holds("PLATEAU_MARGIN_DB")
def fiber_9_db_down_behind_a_strong_reflection_is_no_echo():
    return shows_more_fiber(-20, 9)


@holds("TAIL_BELOW_DB")
def what_lies_10_db_down_for_60_pulses_may_be_a_tail():
    return not shows_more_fiber(-60, 10, pulses=60)


@holds("TAIL_PULSES")
def what_lies_10_db_down_for_90_pulses_is_fiber():
    return shows_more_fiber(-60, 10, pulses=90)


@holds("FAINT_STEP_SIGMAS")
def a_line_stops_at_an_unlisted_step_of_six_standard_errors():
    trace = shot(splice(0.2), receiver={"ripple_db": 0.02}, pulse_width_ns=30)
    fiber = read(trace, 6000, steps=[3000]).fiber
    step_db = 6 * np.median(fiber.step_sigma_db(60 * fiber.cells.pulse_cells))
    fiber = read(raised(trace, 3400, np.inf, -step_db), 6000, steps=[3000]).fiber
    found = faint_steps(fiber, np.array([0, fiber.cells.cell(3000), fiber.cells.cell(6000)]))
    return any(abs(fiber.cells.position_m(cell) - 3400) < 100 for cell in found)


@holds("LEAD_IN_DB")
def a_step_just_before_a_connector_carries_its_loss_only_if_it_loses_too():
    def first_position_m(step_db):
        trace = raised(shot(connector(0.5)), 2985, np.inf, -step_db)
        return round(read(trace, 6000, steps=[2985], peaks=[3000]).events[1].position_m)

    return (first_position_m(-0.1), first_position_m(0.15)) == (3000, 2985)


@holds("LAST_SAMPLES")
def an_end_ten_samples_before_the_last_is_seen():
    return read(shot(range_m=6020, spacing_m=2), 6000).end_seen


@holds("AT_CEILING_DB")
def a_peak_just_under_the_ceiling_is_not_clipped():
    trace = shot(end_db=-14, receiver={"saturation_db": 10})
    level_db = np.where(np.abs(trace.distance_m - 3005) < 3, trace.level_db.max() - 0.4, trace.level_db)
    peak = read(dataclasses.replace(trace, level_db=level_db), 6000, peaks=[3000]).events[1]
    return "saturated" not in peak.flags


@holds("GHOST_LOSS_DB")
def a_peak_that_loses_light_is_no_ghost():
    return read(shot(connector(0.15)), 6000, ghosts=[3000]).events[1].kind == "connector"


def is_clipped(height_db, pulses, droop_db=0.0):
    trace = shot(end_db=-80, receiver={"front_reflectance_db": -90})
    after = (trace.distance_m - 3000) / (pulses * PULSE_M)
    trace = raised(trace, 3000, 3000 + pulses * PULSE_M, height_db - droop_db * after)
    return "saturated" in read(trace, 6000, peaks=[3000]).events[1].flags


@holds("CLIPPED_FROM_DB", "CLIPPED_PULSES")
def a_flat_top_two_pulses_wide_is_clipped():
    return is_clipped(4, 2)


@holds("CLIPPED_WITHIN_DB")
def a_sloping_top_is_not_clipped():
    return not is_clipped(8, 2, droop_db=0.3)


@holds("END_THRESHOLD_DB")
def an_end_that_a_file_puts_at_a_large_loss_is_no_declared_span():
    stored = (StoredEvent(3000, 0, -50, "1E9999LS"),)
    trace = dataclasses.replace(shot(connector(4)), events=stored)
    return read(trace, 6000, peaks=[3000]).length_m > 5900


@holds("LEAD_ERROR")
def a_connector_5_percent_off_a_leads_length_is_not_its_end():
    found = read(shot(connector()), 6000, peaks=[3000], overrides=Overrides(receive_lead_m=2850))
    return "no-receive-connector" in codes(found)


def verdict_codes(analysis):
    return codes(judge(analysis, Limits()))


@holds("DEAD_ZONE_M")
def a_dead_zone_of_600_m_leaves_the_start_unchecked():
    return "blind-start" in verdict_codes(read(shot(), 6000, dark=[(0, 600)]))


@holds("DEAD_ZONE_PULSES")
def so_does_one_of_15_long_pulses():
    return "blind-start" in verdict_codes(read(shot(pulse_width_ns=1000), 6000, dark=[(0, 150 * PULSE_M)]))


@holds("SURE_SIGMAS")
def a_limit_of_six_standard_errors_can_be_checked():
    found = read(shot(receiver={"ripple_db": 0.1}), 6000)
    limit_db = 6 * np.median(found.fiber.step_sigma_db(25 * found.fiber.cells.pulse_cells))
    return "too-noisy" not in codes(judge(found, Limits(splice_db=limit_db)))


@holds("_AVERAGED_PULSES")
def noise_on_the_last_70_pulses_of_a_link_withholds_the_pass():
    dimmed = shot(splice(8), averaging_s=10, receiver={"dynamic_range_db": 12})
    found = read(dimmed, 3000 + 70 * PULSE_M, steps=[3000])
    return "too-noisy" in codes(judge(found, Limits(splice_db=0.1)))


@holds("_LARGEST_GAIN_DB")
def no_two_fibers_make_a_gainer_of_3_db():
    return "impossible-gain" in verdict_codes(read(raised(shot(), 3000, 6000, 3), 6000, steps=[3000]))


@holds("_LEAST_TOTAL_DB")
def no_link_gains_three_quarters_of_a_db():
    plain = shot()
    gainer_db = read(plain, 6000).total_loss_db + 0.75
    return "impossible-total" in verdict_codes(read(raised(plain, 3000, 6000, gainer_db), 6000, steps=[3000]))


def rises_impossibly(rise_db, sigma_db):
    """Judge a link of one section, whose backscatter is measured to rise by so much over its 6 km."""
    section = Section(0, 6000, attenuation_db_per_km=-rise_db / 6, sigma_db_per_km=sigma_db / 6)
    found = dataclasses.replace(read(shot(), 6000), sections=(section,))
    return "impossible-slope" in verdict_codes(found)


@holds("_LARGEST_RISE_DB")
def no_fiber_rises_by_15_hundredths_of_a_db():
    return rises_impossibly(0.15, sigma_db=0)


@holds("_RISE_SIGMAS")
def noise_does_not_tilt_a_section_by_five_standard_errors():
    return rises_impossibly(1, sigma_db=0.2)


@holds("LEAST_CHANGE_DB")
def a_change_of_seven_thousandths_of_a_db_is_found():
    other_shots = tuple(read(shot(seed=seed), 6000) for seed in range(2, 8))
    reference = dataclasses.replace(read(shot(), 6000), other_shots=other_shots)
    return len(compare(read(raised(shot(seed=1), 3000, np.inf, -0.007), 6000), reference).changes) == 1


@holds("DRIFT_DB")
def with_one_reference_a_change_of_five_hundredths_is_found():
    return len(changes(raised(shot(seed=1), 3000, np.inf, -0.05), shot())) == 1


@holds("LARGEST_MISFIT_DB")
def a_bad_splice_that_the_network_overlooks_withholds_the_pass():
    return "not-followed" in verdict_codes(read(raised(shot(), 3000, np.inf, -0.5), 6000))


@holds("_LARGEST_SHORTFALL_DB")
def no_fiber_loses_only_six_hundredths_of_a_db_per_km():
    section = Section(0, 6000, attenuation_db_per_km=0.06, sigma_db_per_km=0)
    return "impossible-attenuation" in verdict_codes(
        dataclasses.replace(read(shot(), 6000), sections=(section,))
    )


@holds("SPARE_SIGMAS", "LOSS_SIGMAS")
def a_change_of_six_and_a_half_standard_errors_is_found():
    old = shot(seed=0, receiver={"laser_noise_db": 0.1})
    new = shot(seed=1, receiver={"laser_noise_db": 0.1})
    (large,) = changes(raised(new, 3000, np.inf, -1), old)
    size_db = 1 - large.loss_change_db + 6.5 * large.sigma_db
    return len(changes(raised(new, 3000, np.inf, -size_db), old)) == 1


@holds("USABLE_SNR_DB")
def a_change_7_db_over_the_noise_is_found():
    old = shot(seed=0, averaging_s=10, receiver={"dynamic_range_db": 7.5})
    new = shot(seed=1, averaging_s=10, receiver={"dynamic_range_db": 7.5})
    return len(changes(raised(new, 3000, 6000, -0.4), old)) == 1


@holds("LARGE_STEP_DB")
def the_flank_of_a_large_step_is_not_compared():
    found = read(shot(splice(0.7)), 6000, steps=[3000])
    return found.fiber.cells.cell(3005) not in Difference.of(found, found).compared


@holds("SAME_PULSE")
def a_pulse_8_percent_longer_is_another_setting():
    return "coarser-pulse" in codes(compare(read(shot(pulse_width_ns=108), 6000), read(shot(), 6000)))


@holds("RECOVERY_DB")
def a_change_just_after_a_strong_peak_is_found():
    old = shot(connector(0.2, -45), seed=0, receiver={"tail_db": 100})
    new = shot(connector(0.2, -45), seed=1, receiver={"tail_db": 100})
    told = {"peaks": [3000], "dark": [(3000, 3400)]}
    return len(changes(raised(new, 3600, np.inf, -0.07), old, **told)) == 1


@holds("WORST_TAIL_DB")
def a_step_that_a_grown_peaks_tail_could_make_is_not_reported():
    new = raised(shot(connector(0.2, -25), seed=1), 3200, np.inf, -0.04)
    return all(
        abs(change.position_m - 3200) > 100 for change in changes(new, shot(connector()), peaks=[3000])
    )


@holds("REFLECTANCE_CHANGE_DB")
def a_reflection_that_grows_by_3_db_is_a_change():
    return len(changes(shot(connector(0.2, -47), seed=1), shot(connector()), peaks=[3000])) == 1


@holds("HEIGHT_CHANGE_DB")
def so_is_a_low_peak_that_grows_by_half_a_db():
    return len(changes(shot(connector(0.2, -63.5), seed=1), shot(connector(0.2, -69)), peaks=[3000])) == 1


@holds("NEW_EVENT_DB")
def a_new_event_that_the_difference_cannot_confirm_gets_a_note():
    dim = read(shot(averaging_s=10, receiver={"dynamic_range_db": 4.5}), 6000)
    new = read(raised(shot(seed=1), 5000, np.inf, -0.15), 6000, steps=[5000])
    return "maybe-new-loss" in codes(compare(new, dim))


def branch_losses_db(loss_db):
    ends_m = (3000 + np.linspace(1000, 3000, 8)).tolist()
    splitter = {
        "type": "splitter",
        "ratio": 8,
        "end_reflectance_db": -30,
        "drops_m": [m - 3000 for m in ends_m],
    }
    pon = LinkScenario(link=[fiber(3000), splitter], receiver={"reflection_drift_db": 0, "tail_db": 100})
    tapped = pon.updated(fault=[{"kind": "bend", "branch": 1, "position_m": 3500, "loss_db": loss_db}])
    new = read(tapped.shoot(1).trace, 6000, steps=[3000], peaks=ends_m[:-1])
    old = read(pon.shoot(1).trace, 6000, steps=[3000], peaks=ends_m[:-1])
    return [peak.loss_db for peak in reflectors.weakened(compare(new, old).peaks)]


@holds("PEAK_DRIFT_DB")
def a_peak_that_loses_a_fifth_of_a_db_is_weakened():
    return branch_losses_db(0.2) == [pytest.approx(0.2, abs=0.02)]


@holds("GONE_DB")
def a_peak_that_loses_12_db_has_gone():
    return branch_losses_db(12) == [np.inf]


@holds("FALSE_ALARM_RATE")
def one_peak_must_be_as_unlikely_as_1_in_5000():
    return not reflectors.weakened([reflectors.Peak(0, 3.45, 1)])  # 3.54 by the normal table


@pytest.mark.parametrize("name", CASES)
def test_a_case_holds_and_fails_when_its_threshold_is_doubled(name, monkeypatch):
    assert CASES[name]()
    for path, module in sys.modules.items():
        if path.startswith("fiberhil.diagnosis") and hasattr(module, name):
            monkeypatch.setattr(module, name, 2 * getattr(module, name))
    assert not CASES[name]()
