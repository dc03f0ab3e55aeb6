"""Each channel's power, gain and noise figure, from the spectra at an amplifier's input and output (IEC 61290-10-4).

A channel's power is integrated over its slot, so it may be a narrow line or a modulated signal.
"""

from typing import NamedTuple

import numpy as np
from scipy import interpolate, signal

from fiberhil.core.errors import InputError
from fiberhil.core.spectrum import Spectrum
from fiberhil.core.units import Array, from_db, nm_to_thz, photon_mj, to_db

# A peak is a channel if it lies at most this far under the strongest.
_WEAKEST_DB = 25.0
# A channel's edges are where it has fallen to half. Modulated neighbors dip little more than that between them.
_HALF_DB = float(to_db(2))
# Just under 25 GHz, the finest grid. A peak that is nearer to a channel is its sideband.
_LEAST_SPACING_NM = 0.19
# This is 200 GHz. What is wider is a source's noise, or channels that cannot be told apart.
_WIDEST_NM = 1.6
# This far past its edge, any channel's skirt has ended, and the ASE is still a straight line.
_LONGEST_SKIRT_NM = 0.35
# A channel's skirt ends where it has fallen by this much.
_SKIRT_DB = 20.0
# The channel is gone this many resolutions further out.
_PAST_SKIRT_RESOLUTIONS = 1.2
# Fewer resolutions than this from its center, the channel itself would be read as ASE.
_LEAST_REACH_RESOLUTIONS = 1.8
# The noise is averaged this many resolutions to either side of a slot's end.
_NOISE_REACH_RESOLUTIONS = 0.25
# A line that is at most this many resolutions wide shows only the filter, whose width is specified to 5 %.
_NARROW_RESOLUTIONS = 1.08
# The ASE between two channels counts only if it is known to this share, which is 0.2 dB of noise figure.
_ASE_ACCURACY = 0.05


class Channels(NamedTuple):
    """Each channel's power [dBm] without the noise under it, and its noise figure [dB], or NaN where that is hidden."""

    input_dbm: Array
    output_dbm: Array
    noise_figure_db: Array


class _Slot(NamedTuple):
    """The wavelengths [nm] over which a channel is integrated. An end is clear if no neighbor reaches it."""

    center_nm: float
    edges_nm: Array  # where the channel has fallen to half
    ends_nm: Array
    is_clear: Array


def channel_wavelengths_nm(spectrum: Spectrum) -> Array:
    """Return the center [nm] of each channel in a spectrum, in rising order."""
    level_dbm = spectrum.level_dbm
    peaks, _ = signal.find_peaks(
        level_dbm,
        height=level_dbm.max() - _WEAKEST_DB,
        prominence=_HALF_DB,
        distance=max(_LEAST_SPACING_NM / spectrum.step_nm, 1),
    )
    centers_nm = []
    last_edge_nm = -np.inf
    for peak in peaks:
        low_nm, high_nm = _edges_nm(spectrum, peak, _HALF_DB)
        # The noise must show on both sides of a channel, so one at the very end of the sweep is left out.
        room_nm = min(low_nm - spectrum.wavelength_nm[0], spectrum.wavelength_nm[-1] - high_nm)
        is_new = low_nm > last_edge_nm  # a flat top may peak twice
        if room_nm > _LONGEST_SKIRT_NM and is_new and high_nm - low_nm < _WIDEST_NM:
            centers_nm.append((low_nm + high_nm) / 2)
            last_edge_nm = high_nm
    if not centers_nm:
        raise InputError(
            "no channel stands out of the input spectrum; check start_nm, stop_nm and resolution_nm"
        )
    return np.array(centers_nm)


def noise_bandwidth_nm(spectrum: Spectrum, center_nm: Array) -> float | None:
    """Measure the filter's noise bandwidth [nm] as the area of a narrow line over its height, if there is such a line.

    The resolution that an analyzer displays is the filter's 3 dB width, which can differ from this by several percent.
    """
    slots = _slots(spectrum, center_nm)
    floors_mw = _floors_mw(spectrum, slots)
    bandwidths_nm = []
    for slot, floor_mw in zip(slots, floors_mw, strict=True):
        if np.ptp(slot.edges_nm) <= _NARROW_RESOLUTIONS * spectrum.resolution_nm:
            height_mw = _peak_mw(spectrum, slot) - floor_mw
            bandwidths_nm.append(_area_mw_nm(spectrum, slot, floor_mw) / height_mw)
    return float(np.median(bandwidths_nm)) if bandwidths_nm else None


def share_outside(spectrum: Spectrum, center_nm: Array) -> float:
    """Return the share of the light that is as strong as a channel, and lies in no channel's slot."""
    is_outside = spectrum.level_dbm > spectrum.level_dbm.max() - _SKIRT_DB
    slots = _slots(spectrum, center_nm)
    is_outside &= from_db(spectrum.level_dbm) > 2 * _floors_mw(spectrum, slots).max()
    for slot in slots:
        is_outside &= ~_is_between(spectrum, slot.ends_nm)
    level_mw = from_db(spectrum.level_dbm)
    return float(level_mw[is_outside].sum() / level_mw.sum())


def channels(
    before: Spectrum, after: Spectrum, center_nm: Array, bandwidth_nm: float | None = None
) -> Channels:
    """Measure each channel from the spectra on the two sides of an amplifier.

    Parameters
    ----------
    before, after : Spectrum
        The spectra at the input and at the output.
    center_nm : array
        [nm] The center of each channel.
    bandwidth_nm : float, optional
        [nm] The filter's noise bandwidth. Left out, it is measured, or else taken to be the resolution.
    """
    bandwidth_nm = bandwidth_nm or noise_bandwidth_nm(before, center_nm) or before.resolution_nm
    slots = _slots(before, center_nm)
    input_mw = []
    gains = []
    ase_mw = []
    for slot, floor_mw in zip(slots, _floors_mw(before, slots), strict=True):
        # What lies at the slot's ends is taken off both spectra, so the ASE drops out even if signal is left there.
        net_input = _area_mw_nm(before, slot, _at_ends_mw(before, slot).mean())
        net_output = _area_mw_nm(after, slot, _at_ends_mw(after, slot).mean())
        if not (net_input > 0 and net_output > 0):
            raise InputError("a channel is lost in the noise of a spectrum")
        gains.append(net_output / net_input)
        input_mw.append(_area_mw_nm(before, slot, floor_mw) / bandwidth_nm)
        ase_mw.append(_ase_mw(before, after, slot, gains[-1], floor_mw))

    gain = np.array(gains)
    frequency_thz = nm_to_thz(center_nm)
    ase_mw_per_hz = np.array(ase_mw) / bandwidth_nm * center_nm / (1e12 * frequency_thz)
    ase_photons = ase_mw_per_hz / photon_mj(frequency_thz)
    noise_factor = (ase_photons.clip(0) + 1) / gain
    return Channels(to_db(input_mw), to_db(gain * input_mw), to_db(noise_factor))


def _edges_nm(spectrum: Spectrum, peak: int, fall_db: float) -> Array:
    """Return where the level first falls `fall_db` under a peak on each side, or else where the sweep ends."""
    level_dbm = spectrum.level_dbm
    wavelength_nm = spectrum.wavelength_nm
    limit_dbm = level_dbm[peak] - fall_db
    lower = np.flatnonzero(level_dbm < limit_dbm)
    place = np.searchsorted(lower, peak)
    edges_nm = wavelength_nm[[0, -1]]
    if place > 0:
        pair = [lower[place - 1], lower[place - 1] + 1]
        edges_nm[0] = np.interp(from_db(limit_dbm), from_db(level_dbm[pair]), wavelength_nm[pair])
    if place < len(lower):
        pair = [lower[place], lower[place] - 1]
        edges_nm[1] = np.interp(from_db(limit_dbm), from_db(level_dbm[pair]), wavelength_nm[pair])
    return edges_nm


def _slots(spectrum: Spectrum, center_nm: Array) -> list[_Slot]:
    """Give each channel room for its skirts, but no more than half the gap to its neighbor."""
    order = np.argsort(center_nm)
    closest_nm = np.diff(center_nm[order]).min(initial=np.inf)
    if closest_nm / 2 < _LEAST_REACH_RESOLUTIONS * spectrum.resolution_nm:
        raise InputError(
            f"resolution_nm = {spectrum.resolution_nm:g} cannot show the noise between channels; "
            f"allowed: at most {closest_nm / 2 / _LEAST_REACH_RESOLUTIONS:.2f} nm"
        )
    peaks = np.abs(spectrum.wavelength_nm - center_nm[order, None]).argmin(axis=1)
    edges_nm = np.array([_edges_nm(spectrum, peak, _HALF_DB) for peak in peaks])
    gap_middles_nm = (edges_nm[:-1, 1] + edges_nm[1:, 0]) / 2
    limits_nm = np.concatenate([spectrum.wavelength_nm[:1], gap_middles_nm, spectrum.wavelength_nm[-1:]])

    slots = []
    outwards = np.array([-1, 1])
    for place, peak in enumerate(peaks):
        skirts_nm = np.abs(_edges_nm(spectrum, peak, _SKIRT_DB) - edges_nm[place])
        room_nm = np.minimum(skirts_nm + _PAST_SKIRT_RESOLUTIONS * spectrum.resolution_nm, _LONGEST_SKIRT_NM)
        wanted_nm = edges_nm[place] + outwards * room_nm
        ends_nm = wanted_nm.clip(limits_nm[place], limits_nm[place + 1])
        slots.append(_Slot(center_nm[order[place]], edges_nm[place], ends_nm, ends_nm == wanted_nm))
    return [slots[place] for place in np.argsort(order)]


def _is_between(spectrum: Spectrum, ends_nm: Array) -> Array:
    return (spectrum.wavelength_nm >= ends_nm[0]) & (spectrum.wavelength_nm < ends_nm[1])


def _area_mw_nm(spectrum: Spectrum, slot: _Slot, floor_mw: float) -> float:
    """Integrate what lies over a floor."""
    level_mw = from_db(spectrum.level_dbm[_is_between(spectrum, slot.ends_nm)])
    return float((level_mw - floor_mw).sum() * spectrum.step_nm)


def _peak_mw(spectrum: Spectrum, slot: _Slot) -> float:
    """Return the top of a line. It falls between the samples, so it is interpolated."""
    is_near = _is_between(spectrum, slot.ends_nm)
    curve = interpolate.CubicSpline(spectrum.wavelength_nm[is_near], spectrum.level_dbm[is_near])
    return float(from_db(curve(slot.center_nm)))


def _at_ends_mw(spectrum: Spectrum, slot: _Slot) -> Array:
    """Return the level at each end of a slot. Half a step is added, so that even a coarse spectrum has a sample there."""
    reach_nm = _NOISE_REACH_RESOLUTIONS * spectrum.resolution_nm + spectrum.step_nm / 2
    levels_mw = []
    for end_nm in slot.ends_nm:
        levels_mw.append(
            from_db(spectrum.level_dbm[np.abs(spectrum.wavelength_nm - end_nm) < reach_nm]).mean()
        )
    return np.array(levels_mw)


def _floors_mw(spectrum: Spectrum, slots: list[_Slot]) -> Array:
    """Return the source's noise under each channel. Between close channels it is hidden, and comes from the clear ends."""
    ends_nm = np.array([slot.ends_nm for slot in slots])
    levels_mw = np.array([_at_ends_mw(spectrum, slot) for slot in slots])
    is_clear = np.array([slot.is_clear for slot in slots])
    if not is_clear.any():
        return levels_mw.mean(axis=1)
    order = np.argsort(ends_nm[is_clear])
    between_mw = np.interp(ends_nm, ends_nm[is_clear][order], levels_mw[is_clear][order])
    return np.minimum(levels_mw, between_mw).mean(axis=1)


def _ase_mw(before: Spectrum, after: Spectrum, slot: _Slot, gain: float, floor_mw: float) -> float:
    """Return the amplifier's own ASE in one noise bandwidth, or NaN if the signal hides it at both ends of the slot.

    Whatever the input has there, source noise or signal, is amplified and is taken off. That is only as good as
    the two sweeps agree, which the top of the channel shows.
    """
    input_mw = _at_ends_mw(before, slot)
    ase_mw = _at_ends_mw(after, slot) - gain * input_mw
    signal_mw = np.where(slot.is_clear, 0, gain * (input_mw - floor_mw))

    # Over the channel's top, the two sweeps should differ by the gain alone. What is left after a slope is their error.
    is_top = _is_between(before, slot.edges_nm)
    output_mw = from_db(after.level_dbm[is_top]) - ase_mw.mean()
    ratios = output_mw / from_db(before.level_dbm[is_top]) / gain
    offsets_nm = before.wavelength_nm[is_top] - slot.center_nm
    slope = offsets_nm @ (ratios - ratios.mean()) / max(offsets_nm @ offsets_nm, before.step_nm**2)
    scatter = np.std(ratios - slope * offsets_nm)
    is_known = scatter * signal_mw <= _ASE_ACCURACY * np.abs(ase_mw)
    return float(ase_mw[is_known].mean()) if is_known.any() else np.nan
