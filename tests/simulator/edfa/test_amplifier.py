import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fiberhil.core.errors import InputError
from fiberhil.core.faults import COMPONENTS
from fiberhil.core.telemetry import FEATURES
from fiberhil.simulator.edfa import (
    Amplifier,
    AmplifierDesign,
    ChannelPlan,
    Operation,
    Transient,
    loop,
    simulate_transient,
)

operations = st.builds(
    Operation, gain_db=st.floats(19, 35), input_dbm=st.floats(-33, 1), temperature_c=st.floats(0, 65)
)


def changes(amplifier, faults, **operation):
    healthy, faulty = (amplifier.steady_state(Operation(**operation), given) for given in ({}, faults))
    moved = {name: faulty.readings[name] - value for name, value in healthy.readings.items()}
    return moved | {"true_gain_db": faulty.true_gain_db - healthy.true_gain_db}


def assert_meets_the_data_sheet(amplifier):
    for gain_db, input_dbm in itertools.product(range(19, 36, 2), range(-35, 2, 3)):
        state = amplifier.steady_state(Operation(gain_db=gain_db, input_dbm=input_dbm))
        assert state.flatness_db < 1.5
        assert state.readings["output_limited"] == (gain_db + input_dbm > 20.8)
        assert not state.alarms
        if state.readings["output_limited"]:
            assert state.true_output_dbm == pytest.approx(20.8, abs=0.01)
        else:
            assert state.true_gain_db == pytest.approx(gain_db, abs=0.15)
            assert state.noise_figure_db < {35: 6, 27: 7}.get(gain_db, 10)


def test_the_nominal_unit_meets_the_data_sheet(nominal):
    assert_meets_the_data_sheet(nominal)


def test_so_does_one_with_a_measured_fiber(reference):
    fiber = {"table": reference / "edfa/giles_MP980.dat", "loss_db_per_m": 9e-4}
    assert_meets_the_data_sheet(Amplifier(AmplifierDesign(fiber=fiber)))


@pytest.mark.parametrize(
    "options",
    [
        {"channels": ChannelPlan(count=1)},
        {"channels": ChannelPlan(count=96, first_thz=191.35, last_thz=196.1)},
        {"channels": ChannelPlan(frequency_thz=[195.5, 195.0], relative_db=[0, -3])},
        {"design": AmplifierDesign(pump2={"wavelength_nm": 1480, "direction": "backward"})},
    ],
)
def test_other_plans_and_pumps_hold_their_gain(options):
    state = Amplifier(**options).steady_state(Operation(gain_db=27, input_dbm=-15))
    np.testing.assert_allclose(state.channel_gain_db, 27, atol=0.3)


def test_the_voa_follows_gain_and_tilt_as_in_measured_units(nominal):
    def voa_db(**operation):
        return nominal.steady_state(Operation(**operation)).readings["voa_loss_db"]

    assert voa_db(gain_db=24) - voa_db(gain_db=25) == pytest.approx(1, abs=0.01)
    assert voa_db(input_dbm=-30) == pytest.approx(voa_db(input_dbm=-10), abs=0.01)
    assert voa_db(tilt_db=-1) - voa_db() == pytest.approx(1.3, abs=0.15)


@pytest.mark.parametrize("tilt_db", [-2, 1])
def test_tilt_is_delivered(nominal, tilt_db):
    state = nominal.steady_state(Operation(tilt_db=tilt_db))
    assert -4 * np.polyfit(state.frequency_thz, state.channel_gain_db, 1)[0] == pytest.approx(
        tilt_db, abs=0.25
    )


def test_a_weak_input_gets_its_gain_though_ase_dominates(nominal):
    state = nominal.steady_state(Operation(gain_db=20, input_dbm=-35))
    assert state.readings["pd4_dbm"] - state.readings["pd1_dbm"] > 28
    assert state.true_gain_db == pytest.approx(20, abs=0.15)


def test_power_mode_holds_the_output_until_gain_runs_out(nominal):
    states = [
        nominal.steady_state(Operation(mode="power", output_dbm=15, input_dbm=p)) for p in (-5, -15, -25)
    ]
    assert [state.true_output_dbm for state in states[:2]] == pytest.approx([15, 15], abs=0.01)
    assert states[2].true_gain_db == pytest.approx(35, abs=0.15)
    assert [state.readings["output_limited"] for state in states] == [0, 0, 1]


def test_manual_mode_at_the_loops_currents_gives_the_loops_gain(nominal):
    closed = nominal.steady_state()
    currents = {name: closed.readings[name] for name in ("pump1_current_ma", "pump2_current_ma")}
    manual = Operation(mode="manual", **currents)
    assert nominal.steady_state(manual).true_gain_db == pytest.approx(closed.true_gain_db, abs=0.01)
    assert nominal.steady_state(manual, {"pump2": 1}).true_gain_db < closed.true_gain_db - 1


@pytest.mark.parametrize(
    "operation", [{"input_dbm": -40}, {"input_dbm": -np.inf}, {"dark_channels": range(1, 10)}]
)
def test_loss_of_signal_turns_the_pumps_off(nominal, operation):
    state = nominal.steady_state(Operation(**operation))
    assert state.alarms == ("los_alarm",)
    assert state.readings["pump1_current_ma"] == state.readings["pump2_current_ma"] == 0
    assert np.isfinite([*state.readings.values(), state.true_gain_db, state.noise_figure_db]).all()


def test_loss_of_signal_has_hysteresis(nominal):
    steps, input_mw = nominal.conditions(Operation(input_dbm=0), np.zeros((4, 11)))
    input_mw *= 10 ** (np.array([[-36.5], [-37.5], [-36.5], [-35.5]]) / 10)
    assert loop.settle(nominal.optics, steps, input_mw).report["los_alarm"].tolist() == [
        False,
        True,
        True,
        False,
    ]


def test_a_pump_at_its_limit_loses_gain_and_raises_alarms(nominal):
    state = nominal.steady_state(Operation(input_dbm=-5, temperature_c=75), {"pump2": 7})
    assert state.readings["pump2_current_ma"] == pytest.approx(1000)
    assert state.true_gain_db < 24
    assert state.alarms == ("gain_alarm", "pump_alarm", "temperature_alarm")


@pytest.mark.parametrize("pump", ["pump1", "pump2"])
def test_a_pumps_severity_is_its_extra_current(nominal, pump):
    healthy, faulty = (nominal.steady_state(faults={pump: severity_db}).readings for severity_db in (0, 2))
    assert faulty[f"{pump}_current_ma"] / healthy[f"{pump}_current_ma"] == pytest.approx(10**0.2, rel=1e-3)
    assert faulty[f"{pump}_backfacet_mw"] == pytest.approx(healthy[f"{pump}_backfacet_mw"], rel=1e-3)


@pytest.mark.parametrize(
    ("fault", "true_gain_db"),
    [("pd1", -1), ("passive1", -1), ("pd4", 1), ("passive4", 0), ("pd2", 0), ("voa", 0)],
)
def test_the_controller_believes_its_detectors(nominal, fault, true_gain_db):
    moved = changes(nominal, {fault: 1})
    assert moved["gain_db"] == pytest.approx(0, abs=0.005)
    assert moved["true_gain_db"] == pytest.approx(true_gain_db, abs=0.03)


@given(operations, st.floats(0.1, 3), st.integers(0, 1000))
def test_pd4_and_passive4_give_the_same_telemetry_but_not_the_same_gain(operation, severity_db, unit):
    amplifier = Amplifier(unit=unit)
    detector, passive = (
        amplifier.steady_state(operation, {fault: severity_db}) for fault in ("pd4", "passive4")
    )
    assert detector.readings == pytest.approx(passive.readings, abs=1e-6)
    assert detector.true_gain_db - passive.true_gain_db == pytest.approx(severity_db, abs=1e-6)


@pytest.mark.parametrize("fault", COMPONENTS)
def test_every_fault_shows_and_grows_with_severity(nominal, fault):
    def size(severity_db):
        moved = changes(nominal, {fault: severity_db})
        return max(abs(moved[feature.name]) / feature.resolution for feature in FEATURES)

    assert 10 < size(0.5) < 0.6 * size(1.5)


@given(operations, st.dictionaries(st.sampled_from(COMPONENTS), st.floats(0, 40), max_size=4))
def test_any_faults_together_give_finite_readings(nominal, operation, faults):
    state = nominal.steady_state(operation, faults)
    assert np.isfinite([*state.readings.values(), state.true_gain_db, state.noise_figure_db]).all()


def test_a_warm_start_finds_the_same_state_as_a_cold_one(nominal):
    rng = np.random.default_rng(1)
    steps, input_mw = nominal.conditions(Operation(gain_db=30), rng.uniform(0, 0.3, (300, 11)))
    input_mw *= 10 ** np.clip(rng.normal(0, 0.1, (300, 1)).cumsum(axis=0) - 1, -2, 1)
    warm = loop.settle(nominal.optics, steps, input_mw)
    steps["restart"] = 1
    cold = loop.settle(nominal.optics, steps, input_mw)
    np.testing.assert_allclose(warm.report["pump_ma"], cold.report["pump_ma"], rtol=1e-3)
    np.testing.assert_allclose(warm.gain, cold.gain, rtol=2e-3)


def test_units_differ_by_their_seed_and_stay_in_specification():
    states = [Amplifier(unit=unit).steady_state() for unit in (*range(20), 0)]
    assert states[0].readings == states[-1].readings
    assert len({state.readings["pump1_current_ma"] for state in states}) == 20
    assert all(abs(state.true_gain_db - 25) < 0.55 and state.flatness_db < 1.5 for state in states)


def test_readings_are_noisy_and_rounded(nominal):
    response = loop.settle(nominal.optics, *nominal.conditions(Operation(), np.zeros((2000, 11))))
    exact, noisy = nominal.read(response), nominal.read(response, np.random.default_rng(0))
    resolution = np.array([feature.resolution for feature in FEATURES])
    assert len(FEATURES) == 34
    np.testing.assert_allclose(noisy / resolution, np.rint(noisy / resolution), atol=1e-6)
    assert np.all(np.abs((noisy - exact).mean(axis=0)) <= resolution / 2)
    assert 0.004 < noisy[:, 3].std() < 0.01  # measured monitors repeat within 0.01 dB


def test_a_coil_too_short_for_the_gain_is_refused():
    with pytest.raises(InputError, match="coil2_length_m is too short"):
        Amplifier(AmplifierDesign(coil2_length_m=1))


MANUAL = Operation(mode="manual", pump1_current_ma=120, pump2_current_ma=160)


@pytest.mark.parametrize("operation", [Operation(), Operation(mode="power", output_dbm=14), MANUAL])
@pytest.mark.parametrize("event", ["drop", "add"])
def test_a_transient_settles_to_the_steady_state(nominal, operation, event):
    switched = (1, 2, 3, 4, 7)
    course = simulate_transient(
        nominal, operation, Transient(**{event: switched}, duration_ms=25), {"pd3": 0.5}
    )
    ends = [
        nominal.steady_state(operation.updated(dark_channels=dark), {"pd3": 0.5}) for dark in ((), switched)
    ]
    first, last = ends if event == "drop" else ends[::-1]
    np.testing.assert_allclose(course.channel_gain_db[40], first.channel_gain_db, atol=0.01)
    np.testing.assert_allclose(course.channel_gain_db[-1], last.channel_gain_db, atol=0.01)
    assert course.pump_current_ma[-1, 1] == pytest.approx(last.readings["pump2_current_ma"], abs=0.2)


def test_gain_control_tames_the_transient(nominal):
    event = Transient(drop=(1, 2, 3, 4, 6, 7, 8, 9))
    assert simulate_transient(nominal, MANUAL, event).excursion_db.max() > 6
    controlled = simulate_transient(nominal, Operation(), event)
    assert np.abs(controlled.excursion_db).max() < 0.5
    assert np.abs(controlled.excursion_db[controlled.time_ms > 0.3]).max() < 0.1


def test_gains_of_15_and_25_db_are_both_delivered():
    amplifier = Amplifier(AmplifierDesign(gain_min_db=15))
    gains_db = [amplifier.steady_state(Operation(gain_db=gain_db)).true_gain_db for gain_db in (15, 25)]
    assert gains_db == pytest.approx([15, 25], abs=0.1)
