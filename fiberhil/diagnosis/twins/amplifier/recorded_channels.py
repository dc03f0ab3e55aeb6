"""The channel powers in a bench recording, as `fit` takes them: from spectra, or from a unit's own monitors."""

from typing import NamedTuple

import numpy as np

from fiberhil.core.errors import InputError, about
from fiberhil.core.spectrum import Spectrum
from fiberhil.core.telemetry import Telemetry
from fiberhil.core.units import Array, nm_to_thz
from fiberhil.datasets.recordings import recorded_series
from fiberhil.datasets.store import Dataset
from fiberhil.diagnosis.twins.amplifier import spectra
from fiberhil.formats.channel_csv import READINGS, ChannelRecords

# A log repeats itself, so more records than this would only slow the fit.
_MOST_RECORDS = 100
# A channel that lies further than this under the strongest holds only noise.
_LIT_DB = 12.0
# A note is given if this share of the input is in no channel. It is half a channel of a full band of 96.
_NOTABLE_SHARE = 0.005
# Assumed of a unit that reports no temperature.
_ROOM_TEMPERATURE_C = 25.0


class _Series(NamedTuple):
    """The unit's own readings, and the number of the campaign's point that each row of them belongs to."""

    telemetry: Telemetry
    point: Array

    def means_at(self, points: Array) -> dict[str, Array]:
        """Return each reading's mean at each of these points."""
        means = {}
        for name in self.telemetry.names:
            values = self.telemetry[name]
            means[name] = np.array([values[self.point == point].mean() for point in points], float)
        return means


class _Powers(NamedTuple):
    """The powers are (points, channels), and NaN where a channel is dark."""

    frequency_thz: Array
    input_dbm: Array
    output_dbm: Array


def recorded_channels(dataset: Dataset) -> ChannelRecords:
    """Return the channel powers of a bench recording, with a record for each of its points.

    Parameters
    ----------
    dataset : Dataset
        The open recording of a twin campaign, or the log of a unit with channel monitors.
    """
    has_spectra = bool(dataset.names("spectra"))
    if not (has_spectra or dataset.names("channels")):
        raise InputError(
            f"{dataset.path} holds no channel powers; `fit` takes the recording of a twin campaign, "
            "or the log of a unit with channel monitors"
        )
    series = _Series(telemetry=recorded_series(dataset)[0], point=dataset.read("series/point"))
    with about(dataset.path):
        if has_spectra:
            return _from_spectra(_read_group(dataset, "spectra"), series)
        return _from_monitors(_read_group(dataset, "channels"), series)


def _read_group(dataset: Dataset, group: str) -> dict[str, Array]:
    return {name: dataset.read(f"{group}/{name}") for name in dataset.names(group)}


def _names(points: Array) -> list[str]:
    return [str(point) for point in points.tolist()]


def _readings(means: dict[str, Array]) -> dict[str, Array]:
    return {name: means[name] for name in READINGS if name in means}


def _temperature_c(means: dict[str, Array]) -> float:
    for name in ("case_temperature_c", "coil_temperature_c"):
        if name in means:
            return round(float(np.median(means[name])), 1)
    return _ROOM_TEMPERATURE_C


def _from_spectra(columns: dict[str, Array], series: _Series) -> ChannelRecords:
    inputs = _spectra(columns, "input_level_dbm")
    outputs = _spectra(columns, "output_level_dbm")
    strongest = max(inputs, key=lambda spectrum: spectrum.total_dbm)
    center_nm = spectra.channel_wavelengths_nm(strongest)[::-1]  # in the order of rising frequency
    bandwidth_nm = spectra.noise_bandwidth_nm(strongest, center_nm)
    if "noise_bandwidth_nm" in columns:
        bandwidth_nm = float(columns["noise_bandwidth_nm"][0])
    measured = []
    for before, after in zip(inputs, outputs, strict=True):
        measured.append(spectra.channels(before, after, center_nm, bandwidth_nm or before.resolution_nm))
    noise_figure_db = np.array([channels.noise_figure_db for channels in measured])

    means = series.means_at(columns["point"])
    return ChannelRecords(
        names=_names(columns["point"]),
        frequency_thz=nm_to_thz(center_nm).round(3),
        gain_db=columns["gain_db"],
        tilt_db=columns["tilt_db"],
        input_dbm=np.array([channels.input_dbm for channels in measured]),
        output_dbm=np.array([channels.output_dbm for channels in measured]),
        readings=_readings(means),
        noise_figure_db=noise_figure_db,
        temperature_c=_temperature_c(means),
        notes=_notes(bandwidth_nm, spectra.share_outside(strongest, center_nm), noise_figure_db),
    )


def _notes(bandwidth_nm: float | None, share_outside: float, noise_figure_db: Array) -> tuple[str, ...]:
    notes = []
    if bandwidth_nm is None:
        notes.append(
            "No channel is narrow enough to show the analyzer's noise bandwidth, so powers and noise figures "
            "may be about 0.2 dB off; give noise_bandwidth_nm in the campaign"
        )
    if share_outside > _NOTABLE_SHARE:
        notes.append(
            f"{share_outside:.0%} of the input lies in no channel that could be measured; "
            "widen start_nm to stop_nm, or take a finer resolution_nm"
        )
    hidden = np.isnan(noise_figure_db).sum()
    if hidden:
        notes.append(
            f"The signal hides the ASE for {hidden} of {noise_figure_db.size} noise figures, which are left out; "
            "take a finer resolution_nm"
        )
    return tuple(notes)


def _spectra(columns: dict[str, Array], level_name: str) -> list[Spectrum]:
    """Return the spectrum of each point, at the input or at the output."""
    found = []
    for row, level_dbm in enumerate(columns[level_name].astype(float)):
        found.append(Spectrum(columns["wavelength_nm"][row], level_dbm, columns["resolution_nm"][row]))
    return found


def _from_monitors(columns: dict[str, Array], series: _Series) -> ChannelRecords:
    if "gain_set_db" not in series.telemetry.names:
        raise InputError("the unit was not in constant gain, which a twin needs")
    points = _chosen_points(columns["point"], series)
    powers = _monitored_powers(columns, points)
    means = series.means_at(points)
    tilt_db = means.get("tilt_set_db", np.zeros(len(points)))
    return ChannelRecords(
        names=_names(points),
        frequency_thz=powers.frequency_thz,
        gain_db=means["gain_set_db"].round(2),
        tilt_db=tilt_db.round(2),
        input_dbm=powers.input_dbm,
        output_dbm=powers.output_dbm,
        readings=_readings(means),
        temperature_c=_temperature_c(means),
    )


def _chosen_points(point_of_rows: Array, series: _Series) -> Array:
    """Choose the polls of a log to fit: one at each operating point, and then others that are spread over the log."""
    polls, channel_counts = np.unique(point_of_rows, return_counts=True)
    # Polls are at the same operating point if they have as many channels, and their settings and input round alike.
    telemetry_rows = np.searchsorted(series.point, polls)
    traits = []
    for name in ("gain_set_db", "tilt_set_db", "pd1_dbm"):
        if name in series.telemetry.names:
            traits.append(series.telemetry[name][telemetry_rows])
    traits.append(channel_counts)
    _, first_at_each_point = np.unique(np.round(traits), axis=1, return_index=True)
    evenly_spread = np.linspace(0, len(polls) - 1, _MOST_RECORDS).astype(int)

    # Both lists are shuffled, so that cutting them short favors no part of the log.
    rng = np.random.default_rng(0)
    candidates = [*rng.permutation(first_at_each_point), *rng.permutation(evenly_spread)]
    chosen = list(dict.fromkeys(candidates))[:_MOST_RECORDS]
    return np.sort(polls[chosen])


def _monitored_powers(columns: dict[str, Array], points: Array) -> _Powers:
    """Arrange the monitors' rows, one for each channel of each poll, as a table of these points by the lit channels."""
    is_chosen = np.isin(columns["point"], points)
    record = np.searchsorted(points, columns["point"][is_chosen])
    frequency_thz, channel = np.unique(columns["frequency_thz"][is_chosen], return_inverse=True)
    input_dbm = np.full((len(points), len(frequency_thz)), np.nan)
    output_dbm = input_dbm.copy()
    input_dbm[record, channel] = columns["input_dbm"][is_chosen]
    output_dbm[record, channel] = columns["output_dbm"][is_chosen]

    is_dark = input_dbm < np.nanmax(input_dbm, axis=1, keepdims=True) - _LIT_DB
    input_dbm[is_dark] = np.nan
    output_dbm[is_dark] = np.nan
    is_ever_lit = np.isfinite(input_dbm).any(axis=0)
    return _Powers(frequency_thz[is_ever_lit], input_dbm[:, is_ever_lit], output_dbm[:, is_ever_lit])
