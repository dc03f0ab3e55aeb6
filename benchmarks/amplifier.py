"""The coil solver and dataset generation against OptiCommPy's `edfaSM`.

FIBERHIL_GILES_TABLE names a measured fiber table; without it, both solvers get the analytic fiber.
"""

import os
import tempfile
from pathlib import Path

import numpy as np
from optic.models.amplification import edfaSM
from optic.utils import parameters

from benchmarks.measure import best_of, command, report
from fiberhil.core.units import from_db, photon_mj, to_db
from fiberhil.simulator.edfa import ErbiumFiber, solve_coil

SAMPLES, BAND_HZ, CENTER_HZ = 1024, 8e12, 193.7e12
TONE_BINS = 64 * np.arange(-4, 5)
CHANNELS_THZ = (CENTER_HZ + TONE_BINS * BAND_HZ / SAMPLES) / 1e12
TOTALS_DBM = np.array([-35.0, -20.0, 0.0])
BATCH = 3000
POLLS = 50  # of a window and its reference


def peer(table, total_dbm, length_m=8.0, pump_mw=100.0, tolerance=0.02):
    """Return the peer's output field and ASE. Its defaults give ζ = 7.3e15 and a loss of 9e-4 dB/m."""
    settings = parameters()
    settings.type, settings.file, settings.lngth, settings.tol = "none", str(table), length_m, tolerance
    settings.forPump = {"pump_signal": np.array([pump_mw / 1e3]), "pump_lambda": np.array([980e-9])}
    settings.bckPump = {"pump_signal": np.array([0.0]), "pump_lambda": np.array([980e-9])}
    spectrum = np.zeros(SAMPLES, complex)
    spectrum[TONE_BINS] = SAMPLES * np.sqrt(from_db(total_dbm) / 9e3)
    np.random.seed(0)  # noqa: NPY002
    field, _, _, ase = edfaSM(np.fft.ifft(spectrum)[:, None], BAND_HZ, CENTER_HZ, settings)
    return field, ase


def peer_figures(table, total_dbm, *case):
    """Return the peer's gain and noise figure [dB], with its random ASE draw repeated and taken out."""
    field, ase = peer(table, total_dbm, *case)
    np.random.seed(0)  # noqa: NPY002
    draw = np.random.randn(2 * SAMPLES) + 1j * np.random.randn(2 * SAMPLES)  # noqa: NPY002
    signal = np.fft.fft(field[:, 0]) / SAMPLES - ase[:, 0] * draw[:SAMPLES] / np.sqrt(2)
    gain = np.abs(signal[TONE_BINS]) ** 2 / (from_db(total_dbm) / 9e3)
    ase_mw_per_hz = 1e3 * (np.abs(ase[TONE_BINS]) ** 2).sum(axis=1) * SAMPLES / BAND_HZ
    return np.array([to_db(gain), to_db((ase_mw_per_hz / photon_mj(CHANNELS_THZ) + 1) / gain)])


def differences_db(table, fiber, length_m, pump_mw):
    theirs = np.stack([peer_figures(table, total_dbm, length_m, pump_mw) for total_dbm in TOTALS_DBM], axis=1)
    ours = solve_coil(fiber, length_m, CHANNELS_THZ, TOTALS_DBM[:, None] - to_db(9), pump_mw)
    return np.abs(theirs - [ours.gain_db, ours.noise_figure_db]).max(axis=(1, 2))


def main():
    with tempfile.TemporaryDirectory() as folder:
        table = os.environ.get("FIBERHIL_GILES_TABLE")
        if not table:
            table, analytic = Path(folder, "fiber.dat"), ErbiumFiber.analytic()
            np.savetxt(
                table, np.c_[analytic.wavelength_nm, analytic.absorption_db_per_m, analytic.gain_db_per_m]
            )
        fiber = ErbiumFiber.from_giles_table(table, 7.3e15, 9e-4)
        for length_m, pump_mw in ((8, 100), (4, 30), (12, 250)):
            gain_db, noise_db = differences_db(table, fiber, length_m, pump_mw)
            what = f"largest difference from edfaSM, {length_m} m and {pump_mw} mW: gain, NF"
            report(what, f"{gain_db:.3f}, {noise_db:.3f} dB", "at most 0.1")

        input_dbm = np.tile(TOTALS_DBM[:, None] - to_db(9), (BATCH // 3, 9))
        peer_s, ours_s = best_of(
            20,
            lambda: [peer(table, total_dbm) for total_dbm in TOTALS_DBM],
            lambda: solve_coil(fiber, 8.0, CHANNELS_THZ, input_dbm, np.full(BATCH, 100.0), workers=1),
        )
        peer_s, ours_s = peer_s / 3, ours_s / BATCH
        detail = f"{peer_s * 1e3:.1f} ms against {ours_s * 1e6:.1f} µs"
        report("solve_coil, times as fast as edfaSM", f"{peer_s / ours_s:.0f}", "at least 5,000", detail)

        generate = ("generate", "edfa-itst", "--workers", 1, "--force", "-o", Path(folder, "a.h5"), "--count")
        command(*generate, 12)
        (_, small_mb), (seconds, large_mb) = command(*generate, 1200), command(*generate, 12_000)
        step_s = seconds / (12_000 * POLLS)
        detail = f"{step_s * 1e6:.0f} µs a step, start-up and writing included"
        report(
            "closed-loop steps generated in one edfaSM solve",
            f"{peer_s / step_s:.0f}",
            "at least 500",
            detail,
        )
        report(
            "peak memory of generate: 1,200 and 12,000 windows",
            f"{small_mb:.0f}, {large_mb:.0f} MB",
            "under 1000",
        )
