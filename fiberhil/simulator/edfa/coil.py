"""The steady state of one erbium coil, for many cases at once."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from fiberhil.core.checks import in_range
from fiberhil.core.cores import usable_cores
from fiberhil.core.errors import ConvergenceError, InputError
from fiberhil.core.units import Array, from_db, nm_to_thz, to_db
from fiberhil.simulator.edfa import giles
from fiberhil.simulator.edfa.fiber import ErbiumFiber
from fiberhil.simulator.jit import kernel

_TOLERANCE_DB = 0.01
_CASES_PER_THREAD = 200


@dataclass(frozen=True)
class CoilResult:
    """What leaves the coil. The leading axes of each array are those of the cases.

    Attributes
    ----------
    gain_db, noise_figure_db : (cases, channels)
    ase_frequency_thz : (bins,), the centers of equal bins.
    forward_ase_mw, backward_ase_mw : (cases, bins), both polarizations.
    residual_pump_mw, residual_backward_pump_mw : (cases,)
    mean_inversion : (cases,), the share of ions in the upper level.
    """

    gain_db: Array
    noise_figure_db: Array
    ase_frequency_thz: Array
    forward_ase_mw: Array
    backward_ase_mw: Array
    residual_pump_mw: Array
    residual_backward_pump_mw: Array
    mean_inversion: Array


def solve_coil(
    fiber: ErbiumFiber,
    length_m: float,
    frequency_thz: ArrayLike,
    input_dbm: ArrayLike,
    pump_mw: ArrayLike,
    *,
    backward_pump_mw: ArrayLike = 0.0,
    pump_wavelength_nm: float = 980.0,
    backward_pump_wavelength_nm: float | None = None,
    temperature_c: ArrayLike = 25.0,
    ase_band_thz: tuple[float, float] = giles.ASE_BAND_THZ,
    workers: int | None = None,
) -> CoilResult:
    """Solve the Giles model with ASE in both directions.

    Parameters
    ----------
    length_m : 0.01 to 500 [m].
    frequency_thz : (channels,), 180 to 210 [THz].
    input_dbm : (cases, channels), at most 30 [dBm] each; minus infinity for a dark channel.
    pump_mw, backward_pump_mw : (cases,) or one value, 0 to 5000 [mW].
    pump_wavelength_nm : near 980 or 1480 [nm]. The backward pump has the same unless told.
    temperature_c : (cases,) or one value, −40 to 100 [°C].
    ase_band_thz : where ASE is tracked; widened to hold the channels, and cut to the fiber's table.
    workers : threads; by default one a core. The result does not depend on it.

    Raises
    ------
    InputError, ConvergenceError
    """
    in_range("length_m", length_m, 0.01, 500)
    in_range("ase_band_thz", ase_band_thz, 180, 210)
    pump_nm = [pump_wavelength_nm, backward_pump_wavelength_nm or pump_wavelength_nm]
    in_range("pump_wavelength_nm", pump_nm[0], 900, 1500)
    in_range("backward_pump_wavelength_nm", pump_nm[1], 900, 1500)
    channel_thz = np.atleast_1d(in_range("frequency_thz", frequency_thz, 180, 210))
    if channel_thz.ndim > 1 or not channel_thz.size:
        raise InputError(f"frequency_thz has the shape {channel_thz.shape}; it needs (channels,)")
    channels = len(channel_thz)
    shape, input_mw, drive = _broadcast_cases(channels, input_dbm, pump_mw, backward_pump_mw, temperature_c)

    ase_thz, bin_thz = giles.ase_bins(fiber, channel_thz, ase_band_thz)
    beam_thz = np.concatenate([channel_thz, ase_thz, nm_to_thz(pump_nm)])
    bandwidth_thz = np.concatenate([np.zeros(channels), np.full(len(ase_thz), bin_thz), [0, 0]])
    cases = len(drive)
    gain, ase_photons = np.ones((cases, channels)), np.zeros((cases, channels))
    forward_mw, backward_mw = np.empty((2, cases, len(beam_thz)))
    inversion = np.empty(cases)

    def solve(part: slice) -> None:
        coil = giles.make_coil(fiber, length_m, beam_thz, bandwidth_thz)
        arrays = (input_mw, drive, gain, ase_photons, forward_mw, backward_mw, inversion)
        failed = _solve_cases(coil, *(array[part] for array in arrays))
        if failed >= 0:
            raise ConvergenceError(f"the coil has no converged steady state in case {part.start + failed}")

    threads = min(int(in_range("workers", workers or usable_cores(), 1, 4096)), cases // _CASES_PER_THREAD)
    if threads < 2:
        solve(slice(0, cases))
    else:
        size = math.ceil(cases / threads)
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(solve, [slice(start, start + size) for start in range(0, cases, size)]))

    def by_case(array: Array) -> Array:
        return array.reshape(shape + array.shape[1:])

    return CoilResult(
        gain_db=by_case(to_db(gain)),
        noise_figure_db=by_case(to_db((ase_photons + 1) / gain)),
        ase_frequency_thz=ase_thz,
        forward_ase_mw=by_case(forward_mw[:, channels:-2]),
        backward_ase_mw=by_case(backward_mw[:, channels:-2]),
        residual_pump_mw=by_case(forward_mw[:, -2]),
        residual_backward_pump_mw=by_case(backward_mw[:, -1]),
        mean_inversion=by_case(inversion),
    )


def _broadcast_cases(
    channels: int, input_dbm: ArrayLike, pump_mw: ArrayLike, backward_mw: ArrayLike, temperature_c: ArrayLike
) -> tuple[tuple[int, ...], Array, Array]:
    """Return the cases' shape, then one row a case of inputs [mW], and of pumps and temperature."""
    input_mw = np.atleast_1d(from_db(in_range("input_dbm", input_dbm, -math.inf, 30)))
    drive = [
        in_range("pump_mw", pump_mw, 0, 5000),
        in_range("backward_pump_mw", backward_mw, 0, 5000),
        in_range("temperature_c", temperature_c, -40, 100),
    ]
    try:
        shape = np.broadcast_shapes(input_mw.shape[:-1], *(column.shape for column in drive))
        input_mw = np.broadcast_to(input_mw, (*shape, channels))
    except ValueError:
        raise InputError(
            f"input_dbm has the shape {input_mw.shape} and pump_mw {drive[0].shape}; they need "
            f"(cases, {channels}) and (cases,), as do backward_pump_mw and temperature_c"
        ) from None
    rows = np.stack([np.broadcast_to(column, shape).ravel() for column in drive], axis=1)
    return shape, input_mw.reshape(-1, channels).copy(), rows


@kernel
def _solve_cases(
    coil: giles.Coil,
    input_mw: Array,
    drive: Array,
    gain: Array,
    ase_photons: Array,
    forward_mw: Array,
    backward_mw: Array,
    inversion: Array,
) -> int:
    """Fill the outputs. Returns the first case that does not converge, or −1."""
    for case in range(len(drive)):
        if case == 0 or drive[case, 2] != drive[case - 1, 2]:
            giles.set_temperature(coil, drive[case, 2])
        giles.reset(coil)
        for k in range(input_mw.shape[1]):
            coil.forward[0, k] = input_mw[case, k] / coil.photon_mj[k]
        coil.forward[0, -2] = drive[case, 0] / coil.photon_mj[-2]
        coil.backward[-1, -1] = drive[case, 1] / coil.photon_mj[-1]
        if not giles.relax(coil, _TOLERANCE_DB):
            return case
        giles.amplify(coil, gain[case], ase_photons[case])
        for k in range(len(coil.photon_mj)):
            forward_mw[case, k] = coil.forward[-1, k] * coil.photon_mj[k]
            backward_mw[case, k] = coil.backward[0, k] * coil.photon_mj[k]
        inversion[case] = coil.inversion.mean()
    return -1
