"""Open any file or folder that fiberhil reads."""

import os
from collections.abc import Iterable
from pathlib import Path

from fiberhil.core.errors import InputError
from fiberhil.core.telemetry import Amplifiers, Telemetry
from fiberhil.core.trace import Trace
from fiberhil.datasets.partial import PARTIAL, unfinished_work
from fiberhil.datasets.shards import is_sharded
from fiberhil.datasets.store import Dataset
from fiberhil.formats import hdf5
from fiberhil.formats.paper_csv import PaperRows
from fiberhil.formats.records import SUFFIXES, holds_only_notes, read_record
from fiberhil.formats.table import Columns

Record = Trace | Telemetry | Amplifiers | PaperRows | Dataset


def load(path: str | os.PathLike[str], columns: Columns | None = None) -> Record:
    """Read a record, or open a dataset, which is to be closed after use."""
    path = Path(path)
    if unfinished_work(path):
        raise InputError(
            f"{path}: incomplete; run the command that was writing it again, or look at it with `fiberhil inspect`"
        )
    if path.is_dir() or (path.suffix.lower() in hdf5.SUFFIXES and hdf5.content_of(path) == "dataset"):
        return Dataset(path)
    return read_record(path, columns)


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
                and not entry.name.startswith((".", "~$"))
                and not holds_only_notes(entry)
            ):
                files[entry] = entry.relative_to(path)
            else:
                others.append(entry)
    return files, others


def is_batch(path: Path) -> bool:
    """Tell a folder of files from one that is a single dataset."""
    return path.is_dir() and path.suffix != PARTIAL and not is_sharded(path)
