"""`fiberhil.inspect`"""

import os

from fiberhil.core.files import PathLike
from fiberhil.core.telemetry import Amplifiers, Telemetry
from fiberhil.core.trace import Trace, Traces
from fiberhil.datasets.loading import Record
from fiberhil.datasets.partial import unfinished_work
from fiberhil.datasets.summary import summarize
from fiberhil.formats.paper_csv import PaperRows
from fiberhil.formats.table import Columns
from fiberhil.jobs.inputs import path_of, record_of
from fiberhil.reports.results import summaries


def inspect(source: Record | PathLike, *, columns: Columns | None = None) -> summaries.Summary:
    """Check a file or a record, and say what it holds.

    Parameters
    ----------
    source : str, Path, record or Dataset
        All of a dataset is read, so that a damaged part is found. Of an output that is still being written,
        or was stopped, it gives the work so far.
    columns : dict, optional
        A table's own header for each of our names, such as `{"pd1_dbm": "InputPower", "unit": "ID", "time": "Date"}`.

    Returns
    -------
    Summary
        A trace's stored events, the range of each feature, or a dataset's classes and splits.

    Examples
    --------
    >>> fiberhil.inspect(fiberhil.simulate("amplifier").record).to_frame().shape
    (34, 5)
    """
    if isinstance(source, str | os.PathLike):
        work_folder = unfinished_work(path_of("source", source))
        if work_folder:
            from fiberhil.jobs.inspect_unfinished import unfinished

            return unfinished(work_folder)
    path, record = record_of("source", source, columns)
    if isinstance(record, Trace):
        return summaries.TraceSummary(path, record)
    if isinstance(record, Traces):
        return summaries.TracesSummary(path, record)
    if isinstance(record, Telemetry):
        return summaries.TelemetrySummary(path, record)
    if isinstance(record, Amplifiers):
        return summaries.AmplifiersSummary(path, record)
    if isinstance(record, PaperRows):
        return summaries.PaperRowsSummary(path, record)
    with record:
        return summaries.DatasetSummary(record.path, record, summarize(record))
