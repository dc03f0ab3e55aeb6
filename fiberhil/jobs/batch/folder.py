"""A folder of references, of traces or of amplifiers."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from fiberhil.core.errors import InputError
from fiberhil.core.telemetry import Amplifiers, Telemetry
from fiberhil.core.trace import Trace
from fiberhil.datasets.loading import load
from fiberhil.datasets.store import Dataset
from fiberhil.diagnosis.traces.fibers.references import References, outline
from fiberhil.formats.table import Columns
from fiberhil.reports.results.diagnosis import FailedFile


@dataclass(frozen=True)
class ReferenceFolder:
    """What a folder of references holds.

    Attributes
    ----------
    path : the folder.
    traces : the header of each trace. Its samples are read again when they are needed.
    amplifiers : each table of telemetry, and each recording of a bench.
    unreadable : the other files. Each may be the only sign of a fiber or an amplifier, so it gets a row.
    """

    path: Path
    traces: References
    amplifiers: dict[Path, Telemetry | Amplifiers | Dataset]
    unreadable: list[FailedFile]

    @property
    def is_of_amplifiers(self) -> bool:
        return bool(self.amplifiers) and not self.traces.traces

    @classmethod
    def read(cls, path: Path, files: Iterable[Path], columns: Columns | None) -> Self:
        """Read these files of the folder. `columns` is that of `diagnose`."""
        traces = {}
        amplifiers: dict[Path, Telemetry | Amplifiers | Dataset] = {}
        unreadable = []
        for file in files:
            try:
                record = load(file, columns)
                if isinstance(record, Trace):
                    traces[file] = outline(record)
                elif isinstance(record, Telemetry | Amplifiers):
                    amplifiers[file] = record
                elif isinstance(record, Dataset):
                    with record:  # this closes it, and it opens again when it is read
                        amplifiers[file] = record
                else:
                    raise InputError(f"{file} holds neither a trace nor telemetry")
            except InputError as error:
                unreadable.append(FailedFile(file, f"This reference cannot be used: {error}"))
        return cls(path, References(traces), amplifiers, unreadable)
