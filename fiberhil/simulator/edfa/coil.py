"""The steady state of one erbium coil, for many cases at once."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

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
_CASES_PER_THREAD = 200  # with fewer, a thread costs more than it saves
# The beams are the channels, then the ASE bins, and then these two.
_FORWARD_PUMP = -2
_BACKWARD_PUMP = -1


@dataclass(frozen=True)
class CoilResult:
    """What leaves the coil. The leading axes of each array are those of the cases.

    Attributes
    ----------
    gain_db, noise_figure_db : array
        [dB] (cases, channels).
    ase_frequency_thz : array
        [THz] The center of each ASE bin. The bins are equally wide.
    forward_ase_mw, backward_ase_mw : array
        [mW] (cases, bins), in both polarizations.
    residual_pump_mw, residual_backward_pump_mw : array
        [mW] (cases,), the pump light that leaves the other end.
    mean_inversion : array
        (cases,), the share of the ions that are in the upper level.
    """

    gain_db: Array
    noise_figure_db: Array
    ase_frequency_thz: Array
    forward_ase_mw: Array
    backward_ase_mw: Array
    residual_pump_mw: Array
    residual_backward_pump_mw: Array
    mean_inversion: Array


class _Cases(NamedTuple):
    """The inputs, with a row for each case."""

    input_mw: Array
    pump_mw: Array
    backward_pump_mw: Array
    temperature_c: Array


class _Solutions(NamedTuple):
    """The outputs, with a row for each case."""

    gain: Array
    ase_photons: Array
    forward_mw: Array
    backward_mw: Array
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
    fiber : ErbiumFiber
        The coil's fiber.
    length_m : float
        [m] From 0.01 to 500.
    frequency_thz : array_like
        [THz] (channels,), from 180 to 210.
    input_dbm : array_like
        [dBm] (cases, channels), at most 30 each. A dark channel has minus infinity.
    pump_mw, backward_pump_mw : array_like
        [mW] (cases,) or one value, from 0 to 5000.
    pump_wavelength_nm, backward_pump_wavelength_nm : float
        [nm] Near 980 or 1480. By default, the backward pump has the forward pump's wavelength.
    temperature_c : array_like
        [°C] (cases,) or one value, from −40 to 100.
    ase_band_thz : tuple of float
        [THz] Where ASE is tracked. It is widened to hold the channels, and cut to the fiber's table.
    workers : int, optional
        The number of threads, by default one for each core. The result does not depend on it.

    Raises
    ------
    InputError, ConvergenceError
    """
    backward_pump_wavelength_nm = backward_pump_wavelength_nm or pump_wavelength_nm
    in_range("length_m", length_m, 0.01, 500)
    in_range("ase_band_thz", ase_band_thz, 180, 210)
    in_range("pump_wavelength_nm", pump_wavelength_nm, 900, 1500)
    in_range("backward_pump_wavelength_nm", backward_pump_wavelength_nm, 900, 1500)
    channel_thz = np.atleast_1d(in_range("frequency_thz", frequency_thz, 180, 210))
    if channel_thz.ndim > 1 or not channel_thz.size:
        raise InputError(f"frequency_thz has the shape {channel_thz.shape}; it needs (channels,)")
    channels = len(channel_thz)
    shape, cases = _broadcast_cases(channels, input_dbm, pump_mw, backward_pump_mw, temperature_c)

    ase_thz, bin_thz = giles.ase_bins(fiber, channel_thz, ase_band_thz)
    pump_thz = nm_to_thz([pump_wavelength_nm, backward_pump_wavelength_nm])
    beam_thz = np.concatenate([channel_thz, ase_thz, pump_thz])
    ase_beams = slice(channels, _FORWARD_PUMP)
    bandwidth_thz = np.zeros(len(beam_thz))
    bandwidth_thz[ase_beams] = bin_thz

    count = len(cases.input_mw)
    solutions = _Solutions(
        gain=np.ones((count, channels)),
        ase_photons=np.zeros((count, channels)),
        forward_mw=np.empty((count, len(beam_thz))),
        backward_mw=np.empty((count, len(beam_thz))),
        mean_inversion=np.empty(count),
    )

    def solve(first: int, stop: int) -> None:
        coil = giles.make_coil(fiber, length_m, beam_thz, bandwidth_thz)  # each thread needs its own
        failed = _solve_cases(coil, cases, first, stop, solutions)
        if failed >= 0:
            raise ConvergenceError(f"the coil has no converged steady state in case {failed}")

    workers = int(in_range("workers", workers or usable_cores(), 1, 4096))
    threads = min(workers, count // _CASES_PER_THREAD)
    if threads < 2:
        solve(0, count)
    else:
        edges = np.linspace(0, count, threads + 1).astype(int).tolist()
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(solve, edges[:-1], edges[1:]))

    def by_case(array: Array) -> Array:
        return array.reshape(shape + array.shape[1:])

    return CoilResult(
        gain_db=by_case(to_db(solutions.gain)),
        noise_figure_db=by_case(to_db((solutions.ase_photons + 1) / solutions.gain)),
        ase_frequency_thz=ase_thz,
        forward_ase_mw=by_case(solutions.forward_mw[:, ase_beams]),
        backward_ase_mw=by_case(solutions.backward_mw[:, ase_beams]),
        residual_pump_mw=by_case(solutions.forward_mw[:, _FORWARD_PUMP]),
        residual_backward_pump_mw=by_case(solutions.backward_mw[:, _BACKWARD_PUMP]),
        mean_inversion=by_case(solutions.mean_inversion),
    )


def _broadcast_cases(
    channels: int, input_dbm: ArrayLike, pump_mw: ArrayLike, backward_mw: ArrayLike, temperature_c: ArrayLike
) -> tuple[tuple[int, ...], _Cases]:
    """Check the inputs and broadcast them together. Return the cases' shape, and the cases in a row."""
    input_mw = np.atleast_1d(from_db(in_range("input_dbm", input_dbm, -math.inf, 30)))
    pump_mw = in_range("pump_mw", pump_mw, 0, 5000)
    backward_mw = in_range("backward_pump_mw", backward_mw, 0, 5000)
    temperature_c = in_range("temperature_c", temperature_c, -40, 100)
    try:
        shape = np.broadcast_shapes(
            input_mw.shape[:-1], pump_mw.shape, backward_mw.shape, temperature_c.shape
        )
        input_mw = np.broadcast_to(input_mw, (*shape, channels))
    except ValueError:
        raise InputError(
            f"input_dbm has the shape {input_mw.shape} and pump_mw {pump_mw.shape}; they need "
            f"(cases, {channels}) and (cases,), as do backward_pump_mw and temperature_c"
        ) from None
    return shape, _Cases(
        input_mw=input_mw.reshape(-1, channels).copy(),
        pump_mw=np.broadcast_to(pump_mw, shape).flatten(),
        backward_pump_mw=np.broadcast_to(backward_mw, shape).flatten(),
        temperature_c=np.broadcast_to(temperature_c, shape).flatten(),
    )


@kernel
def _solve_cases(coil: giles.Coil, cases: _Cases, first: int, stop: int, solutions: _Solutions) -> int:
    """Solve the cases from `first` up to `stop`. Return the first that does not converge, or −1."""
    for case in range(first, stop):
        if case == first or cases.temperature_c[case] != cases.temperature_c[case - 1]:
            giles.set_temperature(coil, cases.temperature_c[case])
        giles.reset(coil)
        for k in range(cases.input_mw.shape[1]):
            coil.forward[0, k] = cases.input_mw[case, k] / coil.photon_mj[k]
        coil.forward[0, _FORWARD_PUMP] = cases.pump_mw[case] / coil.photon_mj[_FORWARD_PUMP]
        coil.backward[-1, _BACKWARD_PUMP] = cases.backward_pump_mw[case] / coil.photon_mj[_BACKWARD_PUMP]
        if not giles.relax(coil, _TOLERANCE_DB):
            return case

        giles.amplify(coil, solutions.gain[case], solutions.ase_photons[case])
        for k in range(len(coil.photon_mj)):
            solutions.forward_mw[case, k] = coil.forward[-1, k] * coil.photon_mj[k]
            solutions.backward_mw[case, k] = coil.backward[0, k] * coil.photon_mj[k]
        solutions.mean_inversion[case] = coil.inversion.mean()
    return -1
