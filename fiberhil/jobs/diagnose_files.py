"""`fiberhil.diagnose_files`"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal

from fiberhil.core.files import PathLike
from fiberhil.core.parallel import default_workers
from fiberhil.datasets.loading import Record
from fiberhil.jobs import inputs
from fiberhil.jobs.batch.run import Batch
from fiberhil.reports.progress import Progress
from fiberhil.reports.results.diagnosis import Diagnosis


def diagnose_files(
    paths: PathLike | Iterable[PathLike],
    reference: Record | PathLike | Sequence[Record | PathLike] | None = None,
    *,
    workers: int | None = None,
    samples: bool | Literal["pictures"] = True,
    progress: bool = True,
    **options: Any,
) -> Iterator[Diagnosis]:
    """Diagnose files and folders, yielding each result as soon as it is known. One bad file stops nothing.

    Files of one fiber, from its two ends or at two wavelengths, are combined.

    Parameters
    ----------
    paths : path, or a list of them
        Files, and folders of them.
    reference : record, path, list of traces or folder, optional
        Given a folder, each file finds its own reference there: by its name, by the IDs of its fiber, or by the names
        of its amplifiers.
    workers : int, optional
        How many processes work at once. By default that is one for each core on Linux, and one elsewhere. There, a
        script that asks for more needs the usual `if __name__ == "__main__":`.
    samples : bool or "pictures"
        Whether each result keeps its samples, so that it can be plotted. With "pictures", only those results keep
        them that a report would draw.
    progress : bool
        Whether to show progress, and to say which files are passed over.
    **options
        Those of `diagnose`.

    Yields
    ------
    Diagnosis
        One for each file, or each amplifier in it, in order.
        A file that cannot be read has the verdict "error". So has a folder that is empty, unreadable or a link.
        A reference that no file matches has the verdict "missing".

    Examples
    --------
    >>> fiberhil.write(fiberhil.simulate({"otdr": {}}), "today/f1.sor")
    >>> fiberhil.write(fiberhil.simulate(fault="dirty-connector"), "today/f2.sor")
    >>> [(result.file.name, result.verdict) for result in fiberhil.diagnose_files("today")]
    [('f1.sor', 'pass'), ('f2.sor', 'fail')]
    """
    # The arguments are checked at once, and not when the first result is asked for.
    given = [inputs.path_of("paths", path) for path in inputs.listed(paths)]
    inputs.check_placement(workers, None)
    if workers is None:
        workers = default_workers()
    return Batch(given, reference, Progress(progress), samples, options).results(workers)
