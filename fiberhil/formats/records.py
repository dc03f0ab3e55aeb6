"""Read or write one record, in the format that its file's ending names."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from fiberhil.core.arguments import argument
from fiberhil.core.checks import fold, one_of
from fiberhil.core.errors import InputError
from fiberhil.core.files import atomic_output
from fiberhil.core.telemetry import Amplifiers, Telemetry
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
Columns = Mapping[str, str]  # a table's own header for each of our names
_NAMES = (*telemetry_csv.COLUMNS, "distance_m", "distance_km", "level_db")
_COLUMNS = "distance_m and level_db (a trace), time_s and pd1_dbm (telemetry), or SNR, P1 to P30 and Class"


def read_record(path: Path, columns: Columns | None = None) -> Trace | Telemetry | Amplifiers | PaperRows:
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
    named = {fold(header): one_of("column", name, _NAMES) for name, header in (columns or {}).items()}

    def recognize(cell: str) -> str | None:
        own = paper_csv.recognize(cell) or telemetry_csv.recognize(cell) or trace_csv.recognize(cell)
        return named.get(cell) or (None if own in named.values() else own)

    table = read_table(path, recognize, f"{_COLUMNS}; {argument('columns')} names others", MAX_CSV_MB)
    for name, header in (columns or {}).items():
        if named[fold(header)] not in table.columns:
            raise InputError(f"{path}: no column {header}, which {argument('columns')} gives for {name}")
    if "P1" in table.columns:
        return paper_csv.rows_from(table)
    return trace_csv.trace_from(table) if "level_db" in table.columns else telemetry_csv.telemetry_from(table)


def write_record(
    path: Path,
    record: Trace | Telemetry | Amplifiers,
    force: bool = False,
    provenance: object = None,
    truth: Sequence[TrueEvent] = (),
) -> None:
    """Write a record. Only HDF5 keeps `provenance` and `truth`."""
    suffix = path.suffix.lower()
    allowed: tuple[str, ...] = TRACE_SUFFIXES if isinstance(record, Trace) else TELEMETRY_SUFFIXES
    if isinstance(record, Amplifiers):
        allowed = (".csv",)
    if suffix not in allowed:
        raise InputError(f"{path}: the name must end in one of {', '.join(allowed)}")
    if suffix in hdf5.SUFFIXES and not isinstance(record, Amplifiers):
        if isinstance(record, Trace):
            return record_hdf5.write_trace(path, record, truth, provenance, force)
        return record_hdf5.write_telemetry(path, record, provenance, force)
    with atomic_output(path, force) as temporary:
        if not isinstance(record, Trace):
            telemetry_csv.write_telemetry_csv(temporary, record)
        elif suffix == ".csv":
            trace_csv.write_trace_csv(temporary, record)
        else:
            temporary.write_bytes(encode_sor(record))
