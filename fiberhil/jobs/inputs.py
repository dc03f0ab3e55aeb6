"""Turn what users pass to public functions, such as names, paths and open datasets, into what the work needs.

Where a function here takes a `name`, it is that of the public function's argument, and is used in error messages.
"""

import contextlib
import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeGuard, TypeVar

from fiberhil.core.arguments import argument, either
from fiberhil.core.checks import in_range
from fiberhil.core.config import Config
from fiberhil.core.errors import InputError
from fiberhil.core.examples import file_or_example
from fiberhil.core.files import PathLike
from fiberhil.core.protection import protect
from fiberhil.core.trace import Trace, Traces
from fiberhil.datasets import paper_layout
from fiberhil.datasets.listing import is_batch, list_files, why_it_is_not_listed
from fiberhil.datasets.loading import Record, load
from fiberhil.datasets.store import Dataset
from fiberhil.datasets.writing import write_dataset
from fiberhil.formats import hdf5
from fiberhil.formats.paper_csv import PaperRows
from fiberhil.formats.table import Columns
from fiberhil.formats.toml import is_blank, read_config
from fiberhil.reports.progress import Progress

MAX_WORKERS = 1024

MOST_REFERENCE_SHOTS = 200  # a dozen are enough to show an instrument's drift

Kind = TypeVar("Kind", bound=Config)
Data = Dataset | PathLike | Iterable[Dataset | PathLike]
Settings = Config | dict[str, Any] | PathLike
Names = str | Iterable[str]


def _is_path(given: object) -> TypeGuard[PathLike]:
    return isinstance(given, str | os.PathLike)


def path_of(name: str, given: object) -> Path:
    """Return an argument as a path. In a string, a leading `~/` means the home folder."""
    if not _is_path(given):
        raise InputError(f"{argument(name)} must be a path, and is a {type(given).__name__}")
    if isinstance(given, str) and given.startswith("~/"):
        return Path(given).expanduser()
    return Path(given)


def record_of(name: str, given: object, columns: Columns | None = None) -> tuple[Path | None, Record]:
    """Accept a record, a simulation that holds one, or the path of its file.

    Parameters
    ----------
    name : str
    given : record, simulation or path
    columns : dict, optional
        For a table, its own header for each of our column names.

    Returns
    -------
    Path or None
        The file, if one was read.
    record
    """
    if not isinstance(given, Dataset):  # its `record` is a method, which returns one row
        given = getattr(given, "record", given)
    if isinstance(given, Record):
        return None, given
    if not _is_path(given):
        raise InputError(
            f"{argument(name)} must be a trace, telemetry or a path, and is a {type(given).__name__}"
        )
    path = path_of(name, given)
    return path, load(path, columns)


class Reference(NamedTuple):
    """The healthy record with which another is compared.

    Attributes
    ----------
    file : where it was read from, or None.
    record : None if no reference was given.
    other_shots : further healthy traces of the same fiber.
    """

    file: Path | None = None
    record: Record | None = None
    other_shots: tuple[Trace, ...] = ()


def reference_of(given: object, columns: Columns | None = None) -> Reference:
    """Accept None, anything that `record_of` accepts, or a list of several traces of one fiber."""
    items = list(given) if isinstance(given, list | tuple) else [given]
    if given is None or not items:
        return Reference()
    name = argument("reference")
    in_range(f"the number of shots in {name}", len(items), 1, MOST_REFERENCE_SHOTS)
    has_folder = any(_is_path(item) and Path(item).is_dir() for item in items)
    if has_folder and len(items) > 1:
        raise InputError(f"{name} takes one folder, or several shots of one fiber")

    files = []
    records = []
    for item in items:
        file, record = record_of("reference", item, columns)
        if isinstance(record, Traces):
            first_member = next(iter(record))
            raise InputError(f"{name} holds several traces; name one, as in FILE.bdr#{first_member}")
        files.append(file)
        records.append(record)
    if len(records) == 1:
        return Reference(files[0], records[0])
    traces = [record for record in records if isinstance(record, Trace)]
    if len(traces) < len(records):
        raise InputError(f"{name} may be several files only if they are traces of one fiber")
    return Reference(files[0], traces[0], tuple(traces[1:]))


def listed(given: Any) -> list[Any]:
    """Accept one thing or several, and return a list. A path or a dataset is one thing."""
    if _is_path(given) or isinstance(given, Dataset) or not isinstance(given, Iterable):
        return [given]
    return list(given)


def names(given: Names) -> list[str]:
    """Accept names in a list, or in one string with commas or spaces between them."""
    found = []
    for text in listed(given):
        found += str(text).replace(",", " ").split()
    return found


def whole_number(name: str, value: Any, low: int, high: int) -> int:
    """Return an argument as an integer from `low` to `high`, or refuse it."""
    if in_range(name, value, low, high) % 1:
        raise InputError(f"{name} = {value} must be a whole number")
    return int(value)


def config_of(name: str, given: Config | dict[str, Any] | PathLike, kind: type[Kind]) -> Kind:
    """Return settings of the class `kind`. Accept such an object, a dictionary, a TOML file, or an example's name."""
    if isinstance(given, kind):
        return given
    if isinstance(given, dict):
        return kind(**given)
    path = file_or_example(path_of(name, given))
    if is_blank(path):  # every key has a default, so it would be judged by limits that the user never chose
        raise InputError(f"{path} is empty; fill it in, or leave out {argument(name)} to use the defaults")
    return read_config(path, kind)


def check_placement(workers: int | None, scheduler: str | None) -> None:
    """Check where work is to run: in `workers` local processes, or on the Dask cluster at `scheduler`, but not both."""
    if workers is not None:
        whole_number("workers", workers, 1, MAX_WORKERS)
    if scheduler is not None and (workers or not scheduler.strip()):
        raise InputError(
            f"{argument('scheduler')} needs an address, and takes no {argument('workers')}: the cluster has its own"
        )


def files_in(paths: Iterable[Path], progress: Progress, may_be_empty: bool = False) -> dict[Path, Path]:
    """List the files to read, and protect them from being overwritten.

    Parameters
    ----------
    paths : list of Path
        Files, and folders to search.
    progress : Progress
        Is told of each file that is skipped.
    may_be_empty : bool
        Accept folders that hold no file to read. Otherwise `InputError` is raised if there is none at all.

    Returns
    -------
    dict
        For each file, its path relative to the folder that was given. An empty or unreadable folder, or a link to a
        folder, is listed like a file. Loading it then fails with the reason, so it gets a row in the results.
    """
    given = list(paths)
    listing = list_files(given)
    for path, reason in listing.skipped.items():
        progress.say(f"Skipped {path}: it {reason}")
    for path in listing.files:
        # An HDF5 file may be the dataset that this same job wrote last time, and may now replace.
        if path.suffix.lower() not in hdf5.SUFFIXES:
            protect(path)
    has_only_given_folders = all(path in given and is_batch(path) for path in listing.files)
    if has_only_given_folders and not may_be_empty:
        reasons = [f"{path}: {why_it_is_not_listed(path.resolve())}" for path in listing.files]
        raise InputError("; ".join(["no files to read", *reasons]))
    return listing.files


@contextlib.contextmanager
def opened(data: Data, scratch: Path | None = None) -> Iterator[list[Dataset]]:
    """Open one or several datasets for the length of the block.

    Parameters
    ----------
    data : Dataset, path, or a list of them
        A CSV file in the papers' layout is converted to a temporary dataset, as `convert` would convert it.
    scratch : Path, optional
        The folder for such temporary datasets. By default it is the system's.
    """
    with contextlib.ExitStack() as stack:
        datasets = []
        for given in listed(data):
            record = given if isinstance(given, Dataset) else load(path_of("data", given))
            if isinstance(record, PaperRows):
                record = _as_temporary_dataset(record, Path(given).name, scratch, stack)
            if not isinstance(record, Dataset):
                call = either("`fiberhil.convert` with `labels`", "`fiberhil convert --labels`")
                raise InputError(f"{given} is one record without labels; {call} makes a dataset of such")
            # This closes the caller's own dataset too. That is harmless, because it reopens when it is read.
            datasets.append(stack.enter_context(record))
        yield datasets


def _as_temporary_dataset(
    rows: PaperRows, name: str, scratch: Path | None, stack: contextlib.ExitStack
) -> Dataset:
    """Write the rows as a dataset, which is deleted when `stack` closes."""
    if scratch:
        scratch.mkdir(parents=True, exist_ok=True)
    folder = stack.enter_context(tempfile.TemporaryDirectory(dir=scratch, prefix=".fiberhil-"))
    description, arrays = paper_layout.import_rows(rows, name, "unknown", 0)
    path = Path(folder, name)
    write_dataset(path, description, [arrays])
    return Dataset(path)
