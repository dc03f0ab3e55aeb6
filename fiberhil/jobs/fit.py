"""`fiberhil.fit`"""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fiberhil.core.arguments import argument, either
from fiberhil.core.errors import InputError, about
from fiberhil.core.files import PathLike
from fiberhil.core.trace import Trace, Traces
from fiberhil.core.units import Array
from fiberhil.datasets.store import Dataset
from fiberhil.formats.channel_csv import ChannelRecords, channel_table, records_from
from fiberhil.formats.records import TABLE_SUFFIXES
from fiberhil.formats.table import Columns
from fiberhil.jobs import inputs
from fiberhil.reports.progress import Progress
from fiberhil.reports.results.twins import AmplifierTwin, LinkTwin
from fiberhil.simulator.edfa.design import Calibration

if TYPE_CHECKING:  # each kind of fit is loaded only when it is needed
    from fiberhil.diagnosis.twins.amplifier.twin import Errors, FittedAmplifier


def fit(
    source: Trace | Dataset | PathLike,
    *,
    test: Dataset | PathLike | None = None,
    wavelength_nm: float | None = None,
    pulse_width_ns: float | None = None,
    columns: Columns | None = None,
    progress: bool = True,
) -> LinkTwin | AmplifierTwin:
    """Turn a real trace, or an amplifier's measured channel powers, into a scenario: its twin.

    Parameters
    ----------
    source : Trace, Dataset or path
        An OTDR trace, a table of an amplifier's input and output power for each channel, or a bench recording that
        holds such powers.
    test : Dataset or path, optional
        More records of the amplifier, on which the twin is scored but not fitted.
    wavelength_nm, pulse_width_ns : float, optional
        [nm, ns] For a trace that does not state them, or states them wrongly.
    columns : dict, optional
        A table's own header for each of our names, such as `{"input_dbm": "Pin"}`.
    progress : bool
        Show the twin's `notes` on standard error.

    Returns
    -------
    LinkTwin or AmplifierTwin
        `scenario` is for `simulate`, and `figures` says how near it comes, in dB.

    Examples
    --------
    >>> twin = fiberhil.fit(fiberhil.simulate("link").record)
    >>> twin.figures["rms_db"] < 0.1, fiberhil.simulate(twin.scenario, fault="tap").record.origin
    (True, 'simulated')
    """
    show = Progress(progress)
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    records = _channel_records("source", source, columns)
    twin: LinkTwin | AmplifierTwin
    if records:
        test_records = _test_records(test, columns)
        show.say(f"Fitting {len(records.names)} records of {len(records.frequency_thz)} channels")
        twin = _amplifier(path, records, test_records)
    elif test is not None:
        raise InputError(f"{argument('test')} is for an amplifier's records")
    else:
        twin = _link(path, _single_trace(source, path, columns), wavelength_nm, pulse_width_ns)
    for note in twin.notes:
        show.say(note)
    return twin


def _channel_records(name: str, given: object, columns: Columns | None) -> ChannelRecords | None:
    """Read the argument with this name as channel powers. Return None if it is neither their table nor a recording."""
    if isinstance(given, str | os.PathLike):
        path = inputs.path_of(name, given)
        if path.suffix.lower() in TABLE_SUFFIXES:
            table = channel_table(path, columns)
            return None if table is None else records_from(table)
    _, record = inputs.record_of(name, getattr(given, "dataset", given))
    if not isinstance(record, Dataset):
        return None
    from fiberhil.diagnosis.twins.amplifier.recorded_channels import recorded_channels

    with record:
        return recorded_channels(record)


def _test_records(test: Dataset | PathLike | None, columns: Columns | None) -> ChannelRecords | None:
    if test is None:
        return None
    records = _channel_records("test", test, columns)
    if records is None:
        raise InputError(f"{argument('test')} holds no channel powers")
    return records


def _single_trace(source: object, path: Path | None, columns: Columns | None) -> Trace:
    _, record = inputs.record_of("source", source, columns)
    if isinstance(record, Trace):
        return record
    if isinstance(record, Traces):
        first_name = next(iter(record))
        raise InputError(
            f"the source holds several traces; name one, as in {path or 'FILE.bdr'}#{first_name}"
        )
    raise InputError(f"{path or 'the source'} holds neither an OTDR trace nor channel powers")


def _link(
    path: Path | None, trace: Trace, wavelength_nm: float | None, pulse_width_ns: float | None
) -> LinkTwin:
    from fiberhil.diagnosis.traces.measure.overrides import Overrides
    from fiberhil.diagnosis.traces.measure.reading import analyze
    from fiberhil.diagnosis.twins.link.fitting import fit_twin

    analysis = analyze(trace, Overrides(wavelength_nm=wavelength_nm, pulse_width_ns=pulse_width_ns))
    twin = fit_twin(analysis)
    notes = [f"Note: {finding}" for finding in analysis.findings]
    if not twin.is_close:
        plot = either("its plot", "--plot")
        notes.append(f"Note: the twin does not follow the trace well; look at {plot} before you rely on it")
    return LinkTwin(path, twin.tables, twin.figures, tuple(notes), analysis.trace, twin.level_db)


def _amplifier(path: Path | None, records: ChannelRecords, test: ChannelRecords | None) -> AmplifierTwin:
    from fiberhil.diagnosis.twins.amplifier.fitting import check_covered, fit_amplifier
    from fiberhil.diagnosis.twins.amplifier.starts import total_dbm

    with about(path or "the recording"):
        twin = fit_amplifier(records)
    notes = []
    if twin.outliers:
        notes.append(f"Left out as outliers: records {', '.join(twin.outliers)}")
    notes += records.notes

    record_sets = {"fit": records}
    if test:
        with about(f"{argument('test')} lies outside the twin's range, so fit records nearer to it"):
            check_covered(twin, test)
        calibration = Calibration(**twin.base["calibration"])
        outside = calibration.outside(test.gain_db, test.tilt_db, total_dbm(test.input_dbm))
        if outside:
            notes.append(outside)
        record_sets["test"] = test

    errors = {name: twin.errors(record_set) for name, record_set in record_sets.items()}
    residuals = {name: (record_sets[name], errors[name].gain_db) for name in record_sets}
    return AmplifierTwin(path, twin.tables(), _amplifier_figures(twin, errors), tuple(notes), residuals)


def _amplifier_figures(twin: "FittedAmplifier", errors: "dict[str, Errors]") -> dict[str, Any]:
    """Return the twin's mean absolute errors on each set of records, and what the fit has found."""
    figures: dict[str, Any] = {}
    for name, set_errors in errors.items():
        figures[f"{name}_mae_db"] = _mean_size(set_errors.gain_db)
        if set_errors.noise_figure_db is not None:
            figures[f"{name}_noise_figure_mae_db"] = _mean_size(set_errors.noise_figure_db)
    reading_errors_db = errors["fit"].readings_db
    return figures | {
        "layout": twin.base["layout"],
        "reading_mae_db": {name: _mean_size(error_db) for name, error_db in reading_errors_db.items()},
        "outliers": twin.outliers,
        "parameters": twin.values,
        "undetermined": twin.undetermined,
    }


def _mean_size(error_db: Array) -> float:
    return float(np.nanmean(np.abs(error_db)))
