"""`fiberhil.read`"""

from fiberhil.core.files import PathLike
from fiberhil.datasets.loading import Record, load
from fiberhil.jobs.inputs import path_of


def read(path: PathLike) -> Record:
    """Read a trace, telemetry or a dataset.

    Parameters
    ----------
    path : str or Path
        A .sor, .csv or .h5 file, or a folder of shards.

    Returns
    -------
    Trace, Telemetry or Dataset
        Distances are in m, and levels in the OTDR's one-way dB. A dataset stays on disk, and is read as it is used.
        The papers' `OTDR_data.csv` gives its rows.

    Examples
    --------
    >>> fiberhil.write(fiberhil.simulate("link"), "link.sor")
    >>> fiberhil.read("link.sor").wavelength_nm
    1550
    """
    return load(path_of("path", path))
