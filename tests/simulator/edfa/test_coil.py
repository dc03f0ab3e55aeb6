import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import constants, integrate, optimize

from fiberhil.core.errors import ConvergenceError, InputError
from fiberhil.simulator.edfa import ErbiumFiber, coil, solve_coil

CHANNELS_THZ = np.linspace(191.7, 195.7, 9)
LOSSLESS = ErbiumFiber.analytic(loss_db_per_m=0)


def photons(power_mw, frequency_thz):
    return power_mw * 1e-3 / (constants.h * frequency_thz * 1e12)


def thz(wavelength_nm):
    return constants.c / wavelength_nm / 1e3


def coefficients(fiber, frequency_thz):
    tables = (fiber.absorption_db_per_m, fiber.gain_db_per_m)
    return [np.interp(thz(frequency_thz), fiber.wavelength_nm, table) * np.log(10) / 10 for table in tables]


@pytest.fixture
def mp980(reference):
    return ErbiumFiber.from_giles_table(
        reference / "edfa/giles_MP980.dat", saturation_per_m_s=7.3e15, loss_db_per_m=9e-4
    )


def test_agrees_with_opticommpy_reference(mp980, reference):
    rows = np.loadtxt(reference / "edfa/coil_reference.csv", delimiter=",", skiprows=1).reshape(3, 9, 4)
    input_dbm = rows[..., 0] - 10 * np.log10(9)
    result = solve_coil(
        mp980, length_m=8.0, frequency_thz=rows[0, :, 1], input_dbm=input_dbm, pump_mw=[100] * 3
    )
    np.testing.assert_allclose(result.gain_db, rows[..., 2], atol=0.05)
    np.testing.assert_allclose(result.noise_figure_db, rows[..., 3], atol=0.05)


def test_agrees_with_720_measured_gains(reference):
    path = reference / "edfa/stanford_corning_gain_ase.csv"
    rows = np.loadtxt(path, delimiter=",", skiprows=1).reshape(18, 40, 6)

    def rms_db(loss_db_per_m):
        fiber = ErbiumFiber.from_giles_table(reference / "edfa/corning_new.csv", 3.5e15, loss_db_per_m)
        result = solve_coil(fiber, 8.64, thz(rows[0, :, 2]), rows[..., 3] + 2.8, rows[:, 0, 1])
        return np.sqrt(np.mean((result.gain_db - rows[..., 4]) ** 2))

    assert optimize.minimize_scalar(rms_db, bounds=(0, 1), options={"xatol": 0.005}).fun < 0.85


def integrated(fiber, length_m, input_dbm, forward_mw, backward_mw, pump_nm):
    """The Giles equations by an adaptive integrator, with 64 ASE bins, sharing nothing with the solver."""
    frequency = np.concatenate(
        [CHANNELS_THZ, CHANNELS_THZ, 189.7 + 0.125 * (np.arange(64) + 0.5), [thz(pump_nm)]]
    )
    alpha, g = coefficients(fiber, frequency)
    source = 2 * g * np.concatenate([np.zeros(9), np.ones(9), np.full(64, 125e9), [0]])  # 1 Hz probes
    loss = fiber.loss_db_per_m * np.log(10) / 10
    starts = np.zeros((2, len(frequency)))
    starts[0, :9] = photons(10 ** (input_dbm / 10), CHANNELS_THZ)
    starts[:, -1] = photons(np.array([forward_mw, backward_mw]), frequency[-1])
    other, last = (lambda z: 0), 0
    for turn in range(200):

        def slope(z, flux, other=other):
            both = flux + other(length_m - z)
            n = alpha @ both / (fiber.saturation_per_m_s + (alpha + g) @ both)
            return ((alpha + g) * n - alpha - loss) * flux + source * n

        run = integrate.solve_ivp(
            slope, (0, length_m), starts[turn % 2], rtol=1e-6, atol=1e-3, dense_output=True
        )
        other = run.sol
        if turn % 2 == 0:
            gain = run.y[:9, -1] / starts[0, :9]
            if np.allclose(gain, last, rtol=1e-4):
                return 10 * np.log10(gain), 10 * np.log10((run.y[9:18, -1] + 1) / gain)
            last = gain
    raise AssertionError("the reference did not converge")


@pytest.mark.parametrize(
    "case",
    [
        (4, -30, 30, 0, 980),
        (14, -44, 250, 0, 980),
        (25, -15, 400, 0, 980),
        (10, -25, 0, 120, 980),
        (18, -20, 80, 80, 1480),
    ],
)
def test_agrees_with_an_adaptive_integrator(case):
    fiber = ErbiumFiber.analytic(loss_db_per_m=0.02)
    length_m, input_dbm, forward_mw, backward_mw, pump_nm = case
    gain_db, noise_figure_db = integrated(fiber, *case)
    result = solve_coil(
        fiber,
        length_m,
        CHANNELS_THZ,
        input_dbm,
        forward_mw,
        backward_pump_mw=backward_mw,
        pump_wavelength_nm=pump_nm,
    )
    np.testing.assert_allclose(result.gain_db, gain_db, atol=0.05)
    np.testing.assert_allclose(result.noise_figure_db, noise_figure_db, atol=0.05)


def test_saturated_gain_follows_salehs_closed_form():
    frequency = np.array([193.4, thz(980)])
    alpha, g = coefficients(LOSSLESS, frequency)
    entering = photons(np.array([10.0, 80.0]), frequency)

    def leaving(total):
        return entering * np.exp(-alpha * 6 + (entering.sum() - total) * (alpha + g) / 7.3e15)

    total = optimize.brentq(lambda total: leaving(total).sum() - total, 0, entering.sum())
    expected_db = 10 * np.log10(leaving(total)[0] / entering[0])
    assert solve_coil(LOSSLESS, 6, [193.4], [10], 80).gain_db[0] == pytest.approx(expected_db, abs=0.01)


def test_an_unpumped_coil_follows_beers_law():
    alpha, _ = coefficients(LOSSLESS, CHANNELS_THZ)
    result = solve_coil(LOSSLESS, 5, CHANNELS_THZ, -80, 0)
    np.testing.assert_allclose(result.gain_db, -alpha * 5 * 10 / np.log(10), atol=1e-3)


coils = st.fixed_dictionaries(
    {
        "length_m": st.floats(0.5, 60),
        "input_dbm": st.floats(-60, 10),
        "pump_mw": st.floats(1, 1000),
        "backward_pump_mw": st.sampled_from([0, 0, 20, 300]),
        "pump_wavelength_nm": st.sampled_from([980, 1480]),
    }
)


@given(coils)
def test_photons_are_conserved(case):
    """What goes in leaves as light, or as spontaneous emission outside the guided mode."""
    result = solve_coil(LOSSLESS, frequency_thz=CHANNELS_THZ, **case)
    pump_thz, ase_thz = thz(case["pump_wavelength_nm"]), result.ase_frequency_thz
    signal = photons(10 ** (case["input_dbm"] / 10), CHANNELS_THZ)
    entering = signal.sum() + photons(case["pump_mw"] + case["backward_pump_mw"], pump_thz)
    leaving = (
        signal @ 10 ** (result.gain_db / 10)
        + photons(result.residual_pump_mw + result.residual_backward_pump_mw, pump_thz)
        + photons(result.forward_ase_mw + result.backward_ase_mw, ase_thz).sum()
    )
    guided = 4 * coefficients(LOSSLESS, ase_thz)[1].sum() * (ase_thz[1] - ase_thz[0]) * 1e12
    sideways = (7.3e15 - guided) * result.mean_inversion * case["length_m"]
    assert leaving + sideways == pytest.approx(entering, rel=3e-3)


@given(coils, st.floats(-40, 100))
def test_noise_figure_respects_the_quantum_limit(case, temperature_c):
    result = solve_coil(LOSSLESS, frequency_thz=CHANNELS_THZ, temperature_c=temperature_c, **case)
    gain, noise_figure = 10 ** (result.gain_db / 10), 10 ** (result.noise_figure_db / 10)
    assert np.all(noise_figure >= np.maximum(2 - 1 / gain, 1 / gain) * (1 - 1e-9))


def test_a_fully_inverted_coil_reaches_the_quantum_limit():
    result = solve_coil(LOSSLESS, 4, CHANNELS_THZ, -50, 3000)
    np.testing.assert_allclose(
        10 ** (result.noise_figure_db / 10), 2 - 10 ** (-result.gain_db / 10), rtol=2e-3
    )


@pytest.mark.parametrize("temperature_c", [-10, 25, 70])
def test_a_strong_1480_nm_pump_inverts_as_mccumber_says(temperature_c):
    excess_j = constants.h * 1e12 * (thz(1480) - thz(1533))
    expected = 1 / (1 + np.exp(-excess_j / (constants.k * (temperature_c + 273.15))))
    result = solve_coil(
        LOSSLESS, 0.5, [193], [-60], 5000, pump_wavelength_nm=1480, temperature_c=temperature_c
    )
    assert result.mean_inversion == pytest.approx(expected, abs=1e-3)


def test_a_case_depends_on_neither_its_neighbors_nor_the_threads():
    rng = np.random.default_rng(0)
    input_dbm, pump_mw = rng.uniform(-40, 0, (500, 9)), rng.uniform(0, 300, 500)
    serial, parallel = (
        solve_coil(LOSSLESS, 10, CHANNELS_THZ, input_dbm, pump_mw, workers=n).gain_db for n in (1, 2)
    )
    np.testing.assert_array_equal(serial, parallel)
    np.testing.assert_array_equal(
        serial[77], solve_coil(LOSSLESS, 10, CHANNELS_THZ, input_dbm[77], pump_mw[77]).gain_db
    )


def test_one_dark_channel_gives_finite_output():
    result = solve_coil(LOSSLESS, 8, [193.1], [[-np.inf]], [100])
    assert result.gain_db.shape == (1, 1)
    assert result.gain_db == pytest.approx(solve_coil(LOSSLESS, 8, [193.1], [[-90]], [100]).gain_db, abs=1e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"frequency_thz": [193.1e12]}, r"frequency_thz\[0\] = 1.931e\+14 .* 180 to 210 THz"),
        ({"pump_wavelength_nm": 1.48}, "900 to 1500 nm"),
        ({"input_dbm": [[-20], [np.nan]]}, r"input_dbm\[1, 0\] = nan"),
        ({"input_dbm": [[-20, -20]]}, "shape"),
        ({"pump_mw": -1}, "0 to 5000 mW"),
        ({"length_m": 0}, "length_m"),
        ({"frequency_thz": [185]}, "no data at 1620.50 nm"),
    ],
)
def test_bad_input_is_named(change, message):
    case = {"length_m": 8, "frequency_thz": [193.1], "input_dbm": [[-20]], "pump_mw": 100} | change
    with pytest.raises(InputError, match=message):
        solve_coil(LOSSLESS, **case)


def test_no_convergence_is_an_error(monkeypatch):
    monkeypatch.setattr(coil, "_TOLERANCE_DB", 0.0)
    monkeypatch.setattr(coil, "_solve_cases", coil._solve_cases.py_func)
    with pytest.raises(ConvergenceError, match="case 0"):
        solve_coil(LOSSLESS, 8, CHANNELS_THZ, -20, 100)
