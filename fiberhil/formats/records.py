"""Read or write one record, in the format that its file's ending names."""

from collections.abc import Sequence
from pathlib import Path

from fiberhil.core.errors import InputError
from fiberhil.core.files import atomic_output
from fiberhil.core.telemetry import Telemetry
from fiberhil.core.trace import Trace, TrueEvent
from fiberhil.formats import hdf5, paper_csv, record_hdf5, telemetry_csv, trace_csv
from fiberhil.formats.paper_csv import PaperRows
from fiberhil.formats.sor import encode_sor, read_sor
from fiberhil.formats.table import read_table

MAX_CSV_MB = 200
TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
TELEMETRY_SUFFIXES = (".csv", *hdf5.SUFFIXES)
TRACE_SUFFIXES = (".sor", *TELEMETRY_SUFFIXES)
SUFFIXES = (".sor", *hdf5.SUFFIXES, *TEXT_SUFFIXES)
_COLUMNS = "distance_m and level_db (a trace), time_s and pd1_dbm (telemetry), or SNR, P1 to P30 and Class"


def read_record(path: Path) -> Trace | Telemetry | PaperRows:
    """Read a file by its ending and, for CSV, by its columns."""
    suffix = path.suffix.lower()
    if suffix in hdf5.SUFFIXES:
        if hdf5.content_of(path) == "trace":
            return record_hdf5.read_trace(path)
        return record_hdf5.read_telemetry(path)
    if suffix == ".toml":
        raise InputError(
            f"{path} holds settings, not data; `simulate`, `generate` and `bench` take such files"
        )
    if suffix not in TEXT_SUFFIXES:  # instruments give SOR files other endings too, such as .001
        return read_sor(path)
    table = read_table(
        path,
        lambda cell: paper_csv.recognize(cell) or telemetry_csv.recognize(cell) or trace_csv.recognize(cell),
        _COLUMNS,
        MAX_CSV_MB,
    )
    if "P1" in table.columns:
        return paper_csv.rows_from(table)
    return trace_csv.trace_from(table) if "level_db" in table.columns else telemetry_csv.telemetry_from(table)


def write_record(
    path: Path,
    record: Trace | Telemetry,
    force: bool = False,
    provenance: object = None,
    truth: Sequence[TrueEvent] = (),
) -> None:
    """Write a record. Only HDF5 keeps `provenance` and `truth`."""
    suffix = path.suffix.lower()
    allowed = TRACE_SUFFIXES if isinstance(record, Trace) else TELEMETRY_SUFFIXES
    if suffix not in allowed:
        raise InputError(f"{path}: the name must end in one of {', '.join(allowed)}")
    if suffix in hdf5.SUFFIXES:
        if isinstance(record, Trace):
            return record_hdf5.write_trace(path, record, truth, provenance, force)
        return record_hdf5.write_telemetry(path, record, provenance, force)
    with atomic_output(path, force) as temporary:
        if isinstance(record, Telemetry):
            telemetry_csv.write_telemetry_csv(temporary, record)
        elif suffix == ".csv":
            trace_csv.write_trace_csv(temporary, record)
        else:
            temporary.write_bytes(encode_sor(record))
