"""Read or write one record, in the format that its file's ending names."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from fiberhil.core.arguments import argument
from fiberhil.core.checks import fold
from fiberhil.core.errors import InputError
from fiberhil.core.files import atomic_output, require_file
from fiberhil.core.members import CONTAINER_SUFFIXES, member_of
from fiberhil.core.telemetry import FEATURE_NAMES, Amplifiers, Telemetry
from fiberhil.core.trace import Trace, Traces, TrueEvent
from fiberhil.formats import hdf5, paper_csv, record_hdf5, trace_csv
from fiberhil.formats.exfo import read_exfo
from fiberhil.formats.lines import WORKBOOK_SUFFIXES
from fiberhil.formats.paper_csv import PaperRows
from fiberhil.formats.sor import encode_sor, read_sor
from fiberhil.formats.table import (
    Columns,
    FirstRow,
    NoTableError,
    Recognizer,
    Renamed,
    Table,
    column_option,
    read_table,
)
from fiberhil.formats.telemetry import headers as telemetry_headers
from fiberhil.formats.telemetry.reader import telemetry_from
from fiberhil.formats.telemetry.writer import write_telemetry_csv

MAX_CSV_MB = 200
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", *WORKBOOK_SUFFIXES)
TELEMETRY_SUFFIXES = (".csv", *hdf5.SUFFIXES)
TRACE_SUFFIXES = (".sor", *TELEMETRY_SUFFIXES)
SUFFIXES = (".sor", *CONTAINER_SUFFIXES, *hdf5.SUFFIXES, *TABLE_SUFFIXES)
_EXPECTED_COLUMNS = (
    "distance_m and level_db (a trace), time_s and pd1_dbm (telemetry), or SNR, P1 to P30 and Class"
)
_EXPORT_AS_SOR = "export it as Bellcore .sor, one for each wavelength, from the instrument or from"
# Formats that we do not read, each with the message that says what to do instead. The makers' formats hold traces.
MAKERS_FORMATS = {
    ".iolm": f"is EXFO's link map; {_EXPORT_AS_SOR} FastReporter",
    ".msor": f"is VIAVI's file of several wavelengths; {_EXPORT_AS_SOR} FiberTrace",
}
OTHER_FORMATS = {
    **MAKERS_FORMATS,
    ".json": "is JSON, which holds results and not a record that we read; export a trace as .sor, or a table as .csv",
    ".toml": "holds settings, not data; `simulate`, `generate` and `bench` take such files",
    **dict.fromkeys((".xls", ".ods"), "is a workbook of another kind; save it as .xlsx or .csv"),
}


def read_record(
    path: Path, columns: Columns | None = None
) -> Trace | Traces | Telemetry | Amplifiers | PaperRows:
    """Read a file. Its ending chooses the reader and, for a table, its columns say what it holds.

    Parameters
    ----------
    path : Path
        A file, or one trace of a file, as in `F007.bdr#ab_1550`.
    columns : dict, optional
        For a table, its own header for each of our column names.
    """
    suffix = path.suffix.lower()
    if suffix in hdf5.SUFFIXES:
        if hdf5.content_of(path) == "trace":
            return record_hdf5.read_trace(path)
        return record_hdf5.read_telemetry(path)
    if suffix in TABLE_SUFFIXES:
        return _read_table_record(path, columns)
    if member_of(path):
        return read_exfo(path)

    # Instruments give SOR files many endings, such as .001 or .trc. So any other file is tried as SOR first.
    if suffix in CONTAINER_SUFFIXES:
        with suppress(InputError):
            return read_sor(path)
        return read_exfo(path)
    if suffix in OTHER_FORMATS:
        require_file(path)
        with suppress(InputError):
            return read_sor(path)
        raise InputError(f"{path} {OTHER_FORMATS[suffix]}")
    return read_sor(path)


def _read_table_record(path: Path, columns: Columns | None) -> Trace | Telemetry | Amplifiers | PaperRows:
    table = find_table(path, columns)
    if "P1" in table.columns:
        return paper_csv.rows_from(table)
    has_features = any(name in table.columns for name in FEATURE_NAMES)
    has_levels = "level_db" in table.columns or "loss_db" in table.columns
    if has_levels and not has_features:
        return trace_csv.trace_from(table)
    is_name_given = "unit" in map(fold, columns or {})
    return telemetry_from(table, is_name_given)


def find_table(path: Path, columns: Columns | None = None) -> Table:
    """Find the table in a file, whichever kind of record it holds. The arguments are those of `read_record`."""
    given = telemetry_headers.expand_user_columns(columns or {})
    valid_names = (*telemetry_headers.COLUMNS, *trace_csv.COLUMNS)
    renamed = Renamed(given.headers, valid_names, given.units)

    def search(of_telemetry: Recognizer, of_traces: Recognizer) -> Table:
        def recognize(header: str) -> str | None:
            return paper_csv.recognize(header) or of_telemetry(header) or of_traces(header)

        return read_table(path, recognize, _EXPECTED_COLUMNS, MAX_CSV_MB, renamed=renamed)

    with suppress(NoTableError):
        return search(telemetry_headers.recognize, trace_csv.recognize)
    # Mean readings, and a trace's losses, are accepted only in a file that has nothing better.
    try:
        return search(telemetry_headers.recognize_with_means, trace_csv.recognize_with_loss)
    except NoTableError as error:
        raise NoTableError(f"{error}. {_how_to_name(error.first_row)}", error.first_row) from None


def _how_to_name(row: FirstRow | None) -> str:
    """Return advice on naming the columns of a table whose header was not recognized."""
    if row is None:
        return f"Others can be named with {argument('columns')}"
    if row.headers and all(row.headers):
        headers = [header[:40] for header in row.headers]
    else:
        headers = [str(index + 1) for index in range(len(row.cells))]
    if len(headers) == 2:
        option = column_option(distance_m=headers[0], level_db=headers[1])
        return f"If it is a trace, add {option}, with distance_km for kilometers"
    option = column_option(time=headers[0], pd1_dbm="INPUT", pd4_dbm="OUTPUT")
    return f"Name its columns as in {option}, choosing from {', '.join(headers[1:])[:300]}"


def write_record(
    path: Path,
    record: Trace | Telemetry | Amplifiers,
    force: bool = False,
    provenance: object = None,
    truth: Sequence[TrueEvent] = (),
) -> None:
    """Write a record whole or not at all.

    Parameters
    ----------
    path : Path
        Its ending chooses the format: .sor, .csv or .h5. Several amplifiers can be written only as .csv.
    record : Trace, Telemetry or Amplifiers
    force : bool
        Replace an existing file.
    provenance : object, optional
        How the record was made. Only HDF5 keeps it.
    truth : list of TrueEvent
        A simulated trace's own events. Only HDF5 keeps them.
    """
    suffix = path.suffix.lower()
    allowed = _suffixes_for(record)
    if suffix not in allowed:
        raise InputError(f"{path}: the name must end in one of {', '.join(allowed)}")
    if suffix in hdf5.SUFFIXES and isinstance(record, Trace):
        record_hdf5.write_trace(path, record, truth, provenance, force)
        return
    if suffix in hdf5.SUFFIXES and isinstance(record, Telemetry):
        record_hdf5.write_telemetry(path, record, provenance, force)
        return
    with atomic_output(path, force) as temporary:
        if not isinstance(record, Trace):
            write_telemetry_csv(temporary, record)
        elif suffix == ".csv":
            trace_csv.write_trace_csv(temporary, record)
        else:
            temporary.write_bytes(encode_sor(record))


def _suffixes_for(record: Trace | Telemetry | Amplifiers) -> tuple[str, ...]:
    if isinstance(record, Trace):
        return TRACE_SUFFIXES
    if isinstance(record, Telemetry):
        return TELEMETRY_SUFFIXES
    return (".csv",)


def left_out(record: Trace | Telemetry | Amplifiers, path: Path, has_truth: bool) -> list[str]:
    """Return, as phrases for a message, what is lost when a record is written to `path`.

    `has_truth` says whether the record comes with a simulation's truth and provenance.
    """
    suffix = path.suffix.lower()
    lost = []
    if has_truth and suffix not in hdf5.SUFFIXES:
        lost.append("the simulation's truth and provenance")
    if isinstance(record, Amplifiers) and record.unreadable:
        names = ", ".join(unit.unit for unit in record.unreadable)
        lost.append(f"the rows that could not be read, of {names[:200]}")
    if isinstance(record, Trace) and "maker_blocks" in record.stored:
        lost.append(f"the maker's own blocks ({record.stored['maker_blocks']})")
    if isinstance(record, Trace) and suffix == ".csv":
        if record.wavelength_nm or record.pulse_width_ns:
            lost.append("the wavelength, pulse width and index")
        if record.events:
            lost.append("the event table")
        if record.info or record.unix_time_s or record.stored:
            lost.append("the IDs, the date and the instrument's settings")
    return lost
