"""`fiberhil.read`"""

from fiberhil.core.files import PathLike
from fiberhil.datasets.loading import Record, load
from fiberhil.formats.table import Columns
from fiberhil.jobs.inputs import path_of


def read(path: PathLike, *, columns: Columns | None = None) -> Record:
    """Read a trace, telemetry or a dataset.

    Parameters
    ----------
    path : str or Path
        A .sor, .bdr, .trc, .csv, .xlsx or .h5 file, or a folder of shards. `"F1.bdr#ab_1550"` names one trace of a file.
    columns : dict, optional
        For a table whose headers are not recognized, its header for each of our column names, such as
        `{"pd1_dbm": "InputPower", "unit": "ID", "time": "Date"}`.

    Returns
    -------
    Trace, Telemetry or Dataset
        Distances are in m, and levels in the OTDR's one-way dB. A dataset stays on disk, and is read as it is used.
        A table of several amplifiers gives an object whose `units` are their telemetry. A file of several traces
        gives a mapping from their names, such as `ab_1550`, to the traces. The papers' `OTDR_data.csv` gives its rows.

    Examples
    --------
    >>> fiberhil.write(fiberhil.simulate("link"), "link.sor")
    >>> fiberhil.read("link.sor").wavelength_nm
    1550
    """
    return load(path_of("path", path), columns)
