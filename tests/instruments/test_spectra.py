"""Channel powers from spectra that are written down in closed form, and from the virtual analyzer."""

import numpy as np
import pytest
from scipy import special

import fiberhil as library
from fiberhil.core.spectrum import Spectrum
from fiberhil.diagnosis.twins.amplifier import spectra
from fiberhil.diagnosis.twins.amplifier.recorded_channels import recorded_channels
from fiberhil.simulator.edfa import Operation

WAVELENGTH_NM = np.linspace(1545, 1555, 2501)
NM_PER_GHZ = 1550**2 / 299_792_458
PHOTON_MW_PER_NM = 1e3 * 6.62607e-34 * 299_792_458e9 / 1550 * 1e9 / NM_PER_GHZ
NOISE_FIGURE_DB = 10 * np.log10(301 / 100)  # a gain of 100, with 300 ASE photons a mode


def pair(centers_nm, width_ghz, resolution_nm, powers_mw, repeatability=0.0):
    """Return the spectra of flat channels through a Gaussian filter, and that filter's noise bandwidth."""
    sigma_nm = resolution_nm / np.sqrt(8 * np.log(2))
    bandwidth_nm = sigma_nm * np.sqrt(2 * np.pi)
    width_nm = max(width_ghz, 1e-3) * NM_PER_GHZ
    apart_nm = WAVELENGTH_NM[:, None] - centers_nm
    overlap = special.ndtr((apart_nm + width_nm / 2) / sigma_nm) - special.ndtr(
        (apart_nm - width_nm / 2) / sigma_nm
    )
    before_mw = (overlap @ powers_mw / width_nm + 1e-6) * bandwidth_nm
    after_mw = 100 * before_mw + 300 * PHOTON_MW_PER_NM * bandwidth_nm
    rng = np.random.default_rng(0)

    def measured(level_mw):
        noisy_mw = rng.normal(level_mw, repeatability * level_mw)
        return Spectrum(WAVELENGTH_NM, 10 * np.log10(noisy_mw), resolution_nm)

    return measured(before_mw), measured(after_mw), bandwidth_nm


@pytest.mark.parametrize("resolution_nm", [0.02, 0.1, 0.2])
def test_the_noise_bandwidth_is_measured_on_narrow_lines(resolution_nm):
    centers_nm = np.array([1547.013, 1550.0, 1552.507])
    before, after, bandwidth_nm = pair(centers_nm, 0, resolution_nm, np.full(3, 0.01))
    assert spectra.noise_bandwidth_nm(before, centers_nm) == pytest.approx(bandwidth_nm, rel=0.002)
    measured = spectra.channels(before, after, spectra.channel_wavelengths_nm(before))
    assert measured.input_dbm == pytest.approx(-20, abs=0.01)
    assert measured.noise_figure_db == pytest.approx(NOISE_FIGURE_DB, abs=0.04)


@pytest.mark.parametrize(
    ("width_ghz", "spacing_ghz", "resolution_nm"),
    [(32, 100, 0.1), (32, 50, 0.1), (35, 50, 0.02), (64, 75, 0.05), (64, 100, 0.2), (130, 150, 0.1)],
)
def test_modulated_channels_are_all_found_and_integrated(width_ghz, spacing_ghz, resolution_nm):
    centers_nm = 1550 + spacing_ghz * NM_PER_GHZ * np.arange(-3, 4)
    powers_dbm = np.array([-20, -21, -19.5, -20, -20.5, -20, -19])
    before, after, bandwidth_nm = pair(centers_nm, width_ghz, resolution_nm, 10 ** (powers_dbm / 10), 0.002)
    found_nm = spectra.channel_wavelengths_nm(before)
    assert found_nm == pytest.approx(centers_nm, abs=0.005)
    assert spectra.noise_bandwidth_nm(before, found_nm) is None
    assert spectra.share_outside(before, found_nm) == 0
    measured = spectra.channels(before, after, found_nm, bandwidth_nm)
    assert measured.input_dbm == pytest.approx(powers_dbm, abs=0.05)
    assert measured.output_dbm - measured.input_dbm == pytest.approx(20, abs=0.02)
    is_known = np.isfinite(measured.noise_figure_db)
    assert is_known[[0, -1]].all()
    assert measured.noise_figure_db[is_known] == pytest.approx(NOISE_FIGURE_DB, abs=0.25)


def test_ase_that_the_signal_hides_gives_no_noise_figure():
    centers_nm = 1550 + 50 * NM_PER_GHZ * np.arange(-2, 3)
    before, after, _ = pair(centers_nm, 35, 0.1, np.full(5, 0.1), 0.01)
    noise_figure_db = spectra.channels(before, after, centers_nm).noise_figure_db
    assert np.isnan(noise_figure_db).tolist() == [False, True, True, True, False]


def test_a_channel_that_the_sweep_cuts_is_counted_as_outside():
    before, _, _ = pair(np.array([1545.2, 1548, 1550, 1552]), 32, 0.1, np.full(4, 0.01))
    found_nm = spectra.channel_wavelengths_nm(before)
    assert len(found_nm) == 3
    assert spectra.share_outside(before, found_nm) == pytest.approx(0.25, abs=0.01)


def test_a_recording_of_modulated_channels_says_what_it_assumes_and_can_be_told(serve, run):
    world = serve(virtual={"channel_width_ghz": 64}).world
    twin = 'campaign = "twin"\ngain_db = 24\ninput_dbm = -15\nwindow = 1\n'
    assert run(twin).status == 0
    assert "give noise_bandwidth_nm" in recorded_channels(library.read("a.h5")).notes[0]
    assert run(twin + "noise_bandwidth_nm = 0.10645", "--force").status == 0
    records = recorded_channels(library.read("a.h5"))
    true = world.amplifier.steady_state(Operation(gain_db=24, input_dbm=-15))
    assert records.notes == ()
    assert records.input_dbm[0] == pytest.approx(-15 - 10 * np.log10(9), abs=0.02)
    inner = slice(1, -1)  # beside the outermost channels the ASE falls off
    assert records.noise_figure_db[0, inner] == pytest.approx(true.channel_noise_figure_db[inner], abs=0.1)
