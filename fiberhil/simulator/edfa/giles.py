"""The two-level Giles model on a sliced coil: the compiled core of every amplifier solve.

Giles and Desurvire, J. Lightwave Technol. 9, 271 (1991). With photon flux Q and inversion n:

    dQ/dz = ((α + g) n − α − l) Q + 2 g n Δν
    τ ζ dn/dt = Σ α Q − n (ζ + Σ (α + g) Q)

Each slice has one inversion, for which the first equation is solved exactly, and the second uses
each beam's mean over the slice. Photons are therefore conserved for any number of slices.
"""

import math
from typing import NamedTuple

import numpy as np

from fiberhil.core.errors import InputError
from fiberhil.core.units import NEPER_PER_DB, ZERO_CELSIUS_K, Array, photon_mj
from fiberhil.simulator.edfa.fiber import REFERENCE_K, ErbiumFiber
from fiberhil.simulator.jit import inner

# ASE is tracked from 1516 to 1580 nm, in 25 bins.
ASE_BAND_THZ = (189.7, 197.7)
ASE_BIN_THZ = 0.32
_ASE_MARGIN_THZ = 1  # it is also tracked at least this far beyond the channels

MAX_SLICES = 2000
_FEWEST_SLICES = 8
# No beam grows or decays by more than this in a slice, so that a short series gives the exponential.
_SLICE_NEPERS = 1.25

# The directions of a sweep.
FORWARD = 1
BACKWARD = -1
MAX_SWEEPS = 2000
# In a long coil, the ASE of the two directions can take turns for ever. So after every so many sweeps the
# inversion is given more inertia, up to a limit.
_SWEEPS_PER_INERTIA = 40
_MOST_INERTIA_DOUBLINGS = 8
# A slice's Newton iteration ends at a step of inversion this small, whose effect a series gives well enough.
_SMALL_NEWTON_STEP = 0.03
_MAX_NEWTON_STEPS = 40
_FIRST_INVERSION = 0.8  # near that of a working coil

# The rows of `Coil.rates`. In the symbols above they are α, α + g, α + l and 2 g Δν.
_ABSORBED, _EXCHANGED, _DECAYED, _EMITTED = range(4)


class Coil(NamedTuple):
    """A length of fiber and the light in it. Coefficients are for one slice, and fluxes are in photons a second."""

    absorption: Array  # α of each beam at 25 °C
    gain: Array  # g of each beam at 25 °C
    activation_k: Array  # sets how each beam's coefficients change with temperature
    bandwidth_hz: Array  # Δν of each beam; 0 for channels and pumps
    photon_mj: Array  # the energy of each beam's photons
    loss: float  # l
    saturation: float  # ζ
    rates: Array  # (4, beams), at the present temperature
    inversion: Array  # n of each slice
    forward: Array  # (slices + 1, beams), the flux at each boundary between slices
    backward: Array


def ase_bins(fiber: ErbiumFiber, channel_thz: Array, band_thz: tuple[float, float]) -> tuple[Array, float]:
    """Return the centers and the width [THz] of ASE bins over a band, widened to hold the channels."""
    table_low_thz, table_high_thz = fiber.main_band_thz()
    low_thz = min(band_thz[0], channel_thz.min() - _ASE_MARGIN_THZ)
    high_thz = max(band_thz[1], channel_thz.max() + _ASE_MARGIN_THZ)
    low_thz = max(low_thz, table_low_thz)
    high_thz = min(high_thz, table_high_thz)
    count = max(round((high_thz - low_thz) / ASE_BIN_THZ), 1)
    width_thz = (high_thz - low_thz) / count
    return low_thz + width_thz * (np.arange(count) + 0.5), width_thz


def make_coil(fiber: ErbiumFiber, length_m: float, frequency_thz: Array, bandwidth_thz: Array) -> Coil:
    """Cut a fiber into slices, for beams of these frequencies and bandwidths. There is no light in it yet."""
    absorption, gain = fiber.coefficients_per_m(frequency_thz)
    loss = fiber.loss_db_per_m * NEPER_PER_DB
    steepest = max(absorption.max() + loss, gain.max())
    slices = max(math.ceil(length_m * steepest / _SLICE_NEPERS), _FEWEST_SLICES)
    if slices > MAX_SLICES:
        longest_m = MAX_SLICES * _SLICE_NEPERS / steepest
        raise InputError(
            f"length_m = {length_m:g} is out of range; allowed: at most {longest_m:.0f} m of this fiber"
        )
    step_m = length_m / slices
    beams = len(frequency_thz)
    return Coil(
        absorption=absorption * step_m,
        gain=gain * step_m,
        activation_k=fiber.activation_k(frequency_thz),
        bandwidth_hz=bandwidth_thz * 1e12,
        photon_mj=photon_mj(frequency_thz),
        loss=loss * step_m,
        saturation=fiber.saturation_per_m_s * step_m,
        rates=np.zeros((4, beams)),
        inversion=np.zeros(slices),
        forward=np.zeros((slices + 1, beams)),
        backward=np.zeros((slices + 1, beams)),
    )


@inner
def set_temperature(coil: Coil, temperature_c: float) -> None:
    """Scale the spectra by McCumber's relation.

    The weaker of a beam's two transitions starts from a thermally filled level, so it takes the change.
    """
    colder = 1 / (temperature_c + ZERO_CELSIUS_K) - 1 / REFERENCE_K
    for k in range(len(coil.gain)):
        filled = math.exp(-abs(coil.activation_k[k]) * colder)
        absorption_factor = filled if coil.activation_k[k] < 0 else 1.0  # at long wavelengths
        absorption = coil.absorption[k] * absorption_factor
        gain_factor = filled if coil.activation_k[k] > 0 else 1.0
        gain = coil.gain[k] * gain_factor
        coil.rates[_ABSORBED, k] = absorption
        coil.rates[_EXCHANGED, k] = absorption + gain
        coil.rates[_DECAYED, k] = absorption + coil.loss
        coil.rates[_EMITTED, k] = 2 * gain * coil.bandwidth_hz[k]


@inner
def reset(coil: Coil) -> None:
    """Forget the last solution, so that the next depends on its own inputs alone."""
    coil.inversion[:] = _FIRST_INVERSION
    coil.forward[:] = 0.0
    coil.backward[:] = 0.0


@inner
def _phi2(x: float) -> float:
    """Return (exp(x) − 1 − x) / x², as a series that vectorizes."""
    tail = 1 / 720 + x * (1 / 5040 + x * (1 / 40320 + x * (1 / 362880)))
    return 1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x * tail)))


@inner
def sweep(coil: Coil, direction: int, before: Array, inertia: float) -> float:
    """Carry the beams of one direction through the coil, and solve for each slice's inversion on the way.

    With `inertia` = τ / Δt, this is a backward Euler step in time from the inversion `before`. With 0, it is a step
    towards the steady state. Return the mean change of the inversion.
    """
    rates = coil.rates
    inversion = coil.inversion
    along = coil.forward if direction == FORWARD else coil.backward
    against = coil.backward if direction == FORWARD else coil.forward
    slices = len(inversion)
    beams = rates.shape[1]
    held = inertia * coil.saturation
    change = 0.0
    for visit in range(slices):
        i = visit if direction == FORWARD else slices - 1 - visit
        near_end = i if direction == FORWARD else i + 1
        far_end = near_end + direction
        entering = along[near_end]
        leaving = along[far_end]
        opposing = against[far_end]

        # Newton's method finds the inversion n at which the ions absorb as many photons as they lose.
        n = inversion[i]
        for _ in range(_MAX_NEWTON_STEPS):
            net_absorbed = 0.0
            steepness = 0.0
            for k in range(beams):
                exchanged = rates[_EXCHANGED, k]
                x = exchanged * n - rates[_DECAYED, k]  # the beam's gain over the slice, in nepers
                phi2 = _phi2(x)
                phi1 = 1 + x * phi2  # (exp(x) − 1) / x
                emitted = rates[_EMITTED, k] * n
                flux = entering[k]
                mean_flux = (flux + opposing[k]) * phi1 + 2 * emitted * phi2
                net_absorbed += (rates[_ABSORBED, k] - exchanged * n) * mean_flux
                steepness += exchanged * (1 + x / 2) * mean_flux
                leaving[k] = flux + (flux * x + emitted) * phi1
            excess = net_absorbed - n * coil.saturation - held * (n - before[i])
            newton_step = excess / (coil.saturation + steepness + held)
            if abs(newton_step) < _SMALL_NEWTON_STEP:
                break
            n = min(max(n + newton_step, 0.0), 1.0)

        # The last step is small, so a series gives its effect on the beams.
        for k in range(beams):
            x = rates[_EXCHANGED, k] * newton_step
            leaving[k] *= 1 + x * (1 + x / 2)
        change += abs(n + newton_step - inversion[i])
        inversion[i] = n + newton_step
    return change / slices


@inner
def carry_forward(coil: Coil) -> None:
    """Carry the forward beams through the coil, and leave its inversion as it is."""
    rates = coil.rates
    for i in range(len(coil.inversion)):
        n = coil.inversion[i]
        entering = coil.forward[i]
        leaving = coil.forward[i + 1]
        for k in range(rates.shape[1]):
            x = rates[_EXCHANGED, k] * n - rates[_DECAYED, k]
            phi1 = 1 + x * _phi2(x)
            leaving[k] = entering[k] + (entering[k] * x + rates[_EMITTED, k] * n) * phi1


@inner
def relax(coil: Coil, tolerance_db: float) -> bool:
    """Sweep both ways until no gain moves by `tolerance_db`. Return whether that has happened."""
    # The most that a beam's gain changes, in nepers, for a change of the mean inversion by 1.
    sensitivity = 0.0
    for k in range(len(coil.gain)):
        sensitivity = max(sensitivity, coil.rates[_EXCHANGED, k] * len(coil.inversion))
    tolerance = tolerance_db * NEPER_PER_DB / sensitivity

    sweep(coil, FORWARD, coil.inversion, 0.0)
    for count in range(MAX_SWEEPS):
        inertia = 0.0
        if count >= _SWEEPS_PER_INERTIA:
            inertia = 2.0 ** min(count // _SWEEPS_PER_INERTIA + 1, _MOST_INERTIA_DOUBLINGS)
        direction = FORWARD if count % 2 else BACKWARD
        change = sweep(coil, direction, coil.inversion, inertia)
        if change * (1 + inertia) < tolerance:
            return True
    return False


@inner
def amplify(coil: Coil, gain: Array, ase_photons: Array) -> None:
    """Multiply each channel's `gain` by the coil's, and carry the ASE beside it through the coil.

    The channels are the first beams. `ase_photons` is the ASE density in both polarizations, in units of hν.
    """
    rates = coil.rates
    for n in coil.inversion:
        for k in range(len(gain)):
            x = rates[_EXCHANGED, k] * n - rates[_DECAYED, k]
            phi1 = 1 + x * _phi2(x)
            emitted = 2 * n * (rates[_EXCHANGED, k] - rates[_ABSORBED, k])
            gain[k] *= 1 + x * phi1
            ase_photons[k] += (ase_photons[k] * x + emitted) * phi1
