"""`fiberhil.inspect`"""

from fiberhil.core.files import PathLike
from fiberhil.core.telemetry import Amplifiers, Telemetry
from fiberhil.core.trace import Trace
from fiberhil.datasets.loading import Record
from fiberhil.datasets.summary import summarize
from fiberhil.formats.paper_csv import PaperRows
from fiberhil.formats.records import Columns
from fiberhil.jobs.inputs import record_of
from fiberhil.reports.results import summaries


def inspect(source: Record | PathLike, *, columns: Columns | None = None) -> summaries.Summary:
    """Check a file or a record, and say what it holds.

    Parameters
    ----------
    source : str, Path, record or Dataset
        All of a dataset is read, so that a damaged part is found.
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
    path, record = record_of("source", source, columns)
    if isinstance(record, Trace):
        return summaries.TraceSummary(path, record)
    if isinstance(record, Telemetry):
        return summaries.TelemetrySummary(path, record)
    if isinstance(record, Amplifiers):
        return summaries.AmplifiersSummary(path, record)
    if isinstance(record, PaperRows):
        return summaries.PaperRowsSummary(path, record)
    with record:
        return summaries.DatasetSummary(record.path, record, summarize(record))
