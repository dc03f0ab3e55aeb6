"""Open any file that fiberhil reads, and save a record in any format that it writes."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from fiberhil.core.errors import InputError
from fiberhil.core.files import atomic_output
from fiberhil.core.telemetry import Telemetry
from fiberhil.core.trace import Trace, TrueEvent
from fiberhil.datasets import hdf5, records
from fiberhil.datasets.partial import PARTIAL, partial_folder
from fiberhil.datasets.shards import is_sharded
from fiberhil.datasets.store import Dataset
from fiberhil.formats import paper_csv, telemetry_csv, trace_csv
from fiberhil.formats.paper_csv import PaperRows
from fiberhil.formats.sor import encode_sor, read_sor
from fiberhil.formats.table import read_table

MAX_CSV_MB = 200
TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
SUFFIXES = (".sor", *hdf5.SUFFIXES, *TEXT_SUFFIXES)
_COLUMNS = "distance_m and level_db (a trace), time_s and pd1_dbm (telemetry), or SNR, P1 to P30 and Class"

Record = Trace | Telemetry | PaperRows | Dataset


def load(path: str | Path) -> Record:
    """Read a file by its ending and, for CSV, by its columns. Close a `Dataset` after use."""
    path = Path(path)
    suffix = path.suffix.lower()
    if not path.exists() and partial_folder(path).exists():
        raise InputError(f"{path}: incomplete; run the command that was writing it again")
    if path.is_dir():
        return Dataset(path)
    if suffix in hdf5.SUFFIXES:
        readers = {"trace": records.read_trace, "telemetry": records.read_telemetry}
        return readers[content](path) if (content := hdf5.content_of(path)) in readers else Dataset(path)  # type: ignore[return-value]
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


def save(
    path: Path,
    record: Trace | Telemetry,
    force: bool = False,
    provenance: object = None,
    truth: Sequence[TrueEvent] = (),
) -> None:
    """Write a record in the format that the path's ending names. Only HDF5 keeps `provenance` and `truth`."""
    suffix = path.suffix.lower()
    allowed = (".sor",) * isinstance(record, Trace) + (".csv", *hdf5.SUFFIXES)
    if suffix not in allowed:
        raise InputError(f"{path}: the name must end in one of {', '.join(allowed)}")
    if suffix in hdf5.SUFFIXES:
        if isinstance(record, Trace):
            return records.write_trace(path, record, truth, provenance, force)
        return records.write_telemetry(path, record, provenance, force)
    with atomic_output(path, force) as temporary:
        if isinstance(record, Telemetry):
            telemetry_csv.write_telemetry_csv(temporary, record)
        elif suffix == ".csv":
            trace_csv.write_trace_csv(temporary, record)
        else:
            temporary.write_bytes(encode_sor(record))


def expand(paths: Iterable[Path]) -> tuple[dict[Path, Path], list[Path]]:
    """Open folders. Returns the files to read, each with its name within its folder, and the files passed over."""
    files, others = {}, []
    for path in paths:
        if not is_batch(path):
            files[path] = Path(path.name)
            continue
        found = []
        for folder, folders, names in os.walk(path):
            # Shards, finished or not, are no datasets of their own.
            whole = [name for name in folders if name.endswith(PARTIAL) or not is_batch(Path(folder, name))]
            folders[:] = [name for name in folders if name not in whole]
            found += [Path(folder, name) for name in names + whole]
        for entry in sorted(found):
            if (
                entry.suffix != PARTIAL
                and (entry.suffix.lower() in SUFFIXES or is_sharded(entry))
                and not entry.name.startswith(".")
            ):
                files[entry] = entry.relative_to(path)
            else:
                others.append(entry)
    return files, others


def is_batch(path: Path) -> bool:
    """Tell a folder of files from one that is a single dataset."""
    return path.is_dir() and not is_sharded(path)
