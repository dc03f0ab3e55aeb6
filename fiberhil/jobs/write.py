"""`fiberhil.write`"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from fiberhil.core.config import Config
from fiberhil.core.errors import InputError
from fiberhil.core.files import PathLike, check_target
from fiberhil.core.protection import protect, protecting_inputs
from fiberhil.core.telemetry import Amplifiers, Telemetry
from fiberhil.core.trace import Trace, Traces
from fiberhil.datasets import paper_layout
from fiberhil.datasets.store import Dataset
from fiberhil.datasets.writing import write_dataset
from fiberhil.diagnosis.job import Job
from fiberhil.diagnosis.job_writer import write_job
from fiberhil.diagnosis.learning.storage import save_model
from fiberhil.diagnosis.models.base import Model
from fiberhil.formats import hdf5
from fiberhil.formats.records import write_record
from fiberhil.formats.toml import write_toml
from fiberhil.jobs.inputs import path_of
from fiberhil.jobs.inspect import inspect
from fiberhil.reports.results.base import PLOT_SUFFIXES, Result
from fiberhil.reports.results.diagnosis import Diagnosis


@protecting_inputs()
def write(item: Any, path: PathLike, *, overwrite: bool = False) -> None:
    """Write a record, a dataset, a model or a result, whole or not at all.

    Parameters
    ----------
    item : record, Dataset, model, scenario, result, or several diagnoses
    path : str or Path
        Its ending chooses the format. A record or a simulation takes .sor, .csv or .h5. A twin or a scenario takes
        .toml. Diagnoses take .csv or .html. Any result takes .json, or .png, .svg or .pdf for its plot. A model is
        written to a folder.
    overwrite : bool
        Replace an existing file.

    Examples
    --------
    >>> run = fiberhil.simulate("link", fault="bend")
    >>> fiberhil.write(run.record, "bent.csv")
    >>> fiberhil.write(fiberhil.diagnose(run.record), "bent.html")
    """
    path = path_of("path", path)
    if isinstance(item, Dataset):
        protect(item.path)
    if isinstance(item, Trace | Telemetry | Amplifiers | Dataset) and path.suffix.lower() in PLOT_SUFFIXES:
        inspect(item).save(path, overwrite)
    elif isinstance(item, Trace | Telemetry | Amplifiers):
        write_record(path, item, overwrite)
    elif isinstance(item, Dataset):
        _write_dataset(item, path, overwrite)
    elif isinstance(item, Traces):
        raise InputError(
            f"these are several traces; write each by itself, as in traces[{next(iter(item))!r}]"
        )
    elif isinstance(item, Model):
        save_model(item, path, overwrite)
    elif isinstance(item, Job):
        check_target(path, [".toml"], overwrite)
        write_job(item, path, overwrite)
    elif isinstance(item, Config):
        check_target(path, [".toml"], overwrite)
        write_toml(path, item.to_tables(), overwrite)
    elif isinstance(item, Result) and not isinstance(item, Diagnosis):
        _save(item, path, overwrite)
    else:
        _write_diagnoses(item, path, overwrite)


def _write_dataset(dataset: Dataset, path: Path, overwrite: bool) -> None:
    check_target(path, [".csv", *hdf5.SUFFIXES], overwrite)
    with dataset:
        if path.suffix.lower() == ".csv":
            paper_layout.export_rows(dataset, path, overwrite)
        else:
            write_dataset(
                path, dataset.description, dataset.batches(), overwrite, first_sample=dataset.first_sample
            )


def _write_diagnoses(item: Any, path: Path, overwrite: bool) -> None:
    from fiberhil.reports.results.batch import Diagnoses

    results = tuple(item) if isinstance(item, Iterable) else (item,)
    if not results or not all(isinstance(result, Diagnosis) for result in results):
        raise InputError(
            f"a {type(item).__name__} is no record, dataset, model or result, so it cannot be written"
        )
    if len(results) == 1 and path.suffix.lower() in PLOT_SUFFIXES:
        _save(results[0], path, overwrite)
    else:
        _save(Diagnoses(results), path, overwrite)


def _save(result: Result, path: Path, overwrite: bool) -> None:
    for source in result.source_files():
        protect(source)
    result.save(path, overwrite)
