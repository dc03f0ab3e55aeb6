"""The shortcuts that make a link's fit quick, each against the full simulation."""

import numpy as np
import pytest

import fiberhil
from fiberhil.core.units import to_trace_db
from fiberhil.diagnosis.traces.measure.reading import analyze
from fiberhil.diagnosis.twins.link.draft import Draft
from fiberhil.diagnosis.twins.link.receiver import QUIET
from fiberhil.diagnosis.twins.link.target import Target
from fiberhil.simulator.otdr import LinkScenario


def draft_and_target(**otdr):
    analysis = analyze(LinkScenario(otdr=otdr).shoot().trace)
    draft = Draft(analysis)
    return draft, Target(analysis, draft.events)


def full_simulation_db(draft, changes):
    tables = draft.tables()
    tables["receiver"] |= changes | {"reflection_drift_db": 0}
    return LinkScenario(**tables).shoot().trace.level_db


def test_a_draft_is_simulated_as_its_scenario_is_after_every_change():
    draft, target = draft_and_target()

    def agrees():
        return np.array_equal(target.simulated_db(draft), full_simulation_db(draft, {}))

    assert agrees()
    draft.receiver["decay_ns"] *= 2
    assert agrees()
    draft.shift_m = 2.0
    assert agrees()
    draft.reflectances_db[-1] -= 3
    assert agrees()
    draft.raise_after(1, 0.2)
    assert agrees()
    draft.steepen(0, 0.05)
    assert agrees()


def test_the_noiseless_trace_is_that_of_a_quiet_receiver():
    draft, target = draft_and_target()
    target.stride = 1
    draft.receiver |= {"creep_share": 0.1, "echo_share": 1e-3, "pulse_stretch": 1.2}
    on_the_fiber = slice(20, 15_100)
    noiseless_db = to_trace_db(target.noiseless_power(draft, on_the_fiber))
    assert noiseless_db == pytest.approx(full_simulation_db(draft, QUIET)[on_the_fiber], abs=1e-4)


def test_a_coarse_grid_keeps_a_peak_in_its_place():
    draft, target = draft_and_target(spacing_m=0.2, range_m=16_000)
    assert target.stride == 5
    near_connector = np.flatnonzero(abs(target.distance_m - 10_010) < 50)

    def center_of_peak_m():
        power = target.noiseless_power(draft, near_connector)
        excess = (power - power[0]).clip(0)
        return np.average(target.distance_m[near_connector], weights=excess)

    coarse_m = center_of_peak_m()
    target.stride = 1
    assert coarse_m == pytest.approx(center_of_peak_m(), abs=0.05)  # the coarse samples are 1 m apart


def test_the_plateau_behind_an_open_end_is_not_taken_for_an_offset_of_the_noise():
    # The plateau of the 15 km link fills all that this range shows past the end, at over 3 σ.
    truth = LinkScenario(otdr={"range_m": 18_000, "spacing_m": 1.5})
    twin = fiberhil.fit(truth.shoot(2).trace, progress=False).scenario

    def share_on_floor_after_a_cut(scenario):
        cut = {"kind": "cut", "position_m": 2000, "reflectance_db": -70}
        dark_db = scenario.updated(fault=[cut]).shoot().trace.level_db[6000:]
        return np.mean(dark_db == dark_db.min())

    assert share_on_floor_after_a_cut(twin) == pytest.approx(share_on_floor_after_a_cut(truth), abs=0.3)
