"""Open any file or folder that fiberhil reads."""

import os
from pathlib import Path

from fiberhil.core.errors import InputError
from fiberhil.core.protection import protect
from fiberhil.core.telemetry import Amplifiers, Telemetry
from fiberhil.core.trace import Trace, Traces
from fiberhil.datasets.listing import is_batch, why_it_is_not_listed
from fiberhil.datasets.partial import unfinished_work
from fiberhil.datasets.store import Dataset
from fiberhil.formats import hdf5
from fiberhil.formats.paper_csv import PaperRows
from fiberhil.formats.records import read_record
from fiberhil.formats.table import Columns

Record = Trace | Traces | Telemetry | Amplifiers | PaperRows | Dataset


def load(path: str | os.PathLike[str], columns: Columns | None = None) -> Record:
    """Read a record, or open a dataset, which is to be closed after use."""
    path = Path(path)
    protect(path)
    try:
        if is_batch(path):
            reason = why_it_is_not_listed(path)
            if reason:
                raise InputError(f"{path}: {reason}")
        if unfinished_work(path):
            raise InputError(
                f"{path}: incomplete; run the command that was writing it again, or look at it with `fiberhil inspect`"
            )
        is_folder = path.is_dir()
    except OSError as error:  # as in a folder that may be listed, and not entered
        raise InputError(f"{path}: {error.strerror}") from None
    if is_folder or (path.suffix.lower() in hdf5.SUFFIXES and hdf5.content_of(path) == "dataset"):
        return Dataset(path)
    return read_record(path, columns)
